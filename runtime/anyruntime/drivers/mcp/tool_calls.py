"""A client's `tools/call` requests, each taken through the pipeline."""

import dataclasses
from functools import partial
from typing import Any

from anyruntime.call import Call
from anyruntime.drivers.mcp.ends import ClientEnd, ServerEnd
from anyruntime.drivers.switchboard import Caller, Switchboard
from anyruntime.effects import find_effect
from anyruntime.effects.mcp import messages
from anyruntime.effects.mcp.access import Access
from anyruntime.effects.mcp.calls import pin_if_approved
from anyruntime.effects.mcp.facts import ToolCall
from anyruntime.effects.mcp.messages import Id, Message, as_id
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.values import Object, canonical

_PROGRESS_SECONDS = 5


def _prepare(call: Call[ToolCall], environment: Environment, access: Access) -> None:
    call.attached = access.credentials(call)
    pin_if_approved(call, environment)


RELAYED = dataclasses.replace(find_effect("mcp.call"), learn=None, prepare=_prepare)
"""The same effect, over the relay's own connection."""


class RelayedCall(Caller):
    """One call, from the client's request to its answer."""

    def __init__(self, calls: "ToolCalls", request: Message, call: Call[Any]) -> None:
        self._calls, self._board = calls, calls.board
        self.request, self.call = request, call
        self.is_awaited = request.id is not None
        self.is_sent = False
        self.response: Message | None = None
        self.progress_sent = 0

    @property
    def token(self) -> Id | None:
        return as_id(self.request.meta.get("progressToken"))

    def held(self, call: Call[Any]) -> None:
        calls, seconds = self._calls, self._calls.hold_timeout
        if calls.client_left:
            self.withdraw(calls.client_left)
        elif self._board.held_count > limits.MCP_HELD_CALLS:
            self.withdraw(f"{limits.MCP_HELD_CALLS} calls wait for approval already")
        else:
            why = f"nobody approved it within {seconds:g} s (hold_timeout)"
            self._board.later(seconds, partial(self._time_out, why))
            self._report_progress()

    def _time_out(self, why: str) -> None:
        if self._board.is_held(self.call):
            self.withdraw(why)

    def _report_progress(self) -> None:
        if self.token is None or not self._board.is_held(self.call):
            return
        assert self.call.hold is not None
        params = {"progressToken": self.token, "progress": self.progress_sent}
        params["message"] = f"Waiting for approval in anyconsole ({self.call.hold.id})"
        self._calls.client.send(Message.of(method="notifications/progress", params=params))
        self.progress_sent += 1
        self._board.later(_PROGRESS_SECONDS, self._report_progress)

    def ready(self, call: Call[Any]) -> None:
        self.forward(call.attached)

    def forward(self, credentials: dict[str, str] | None) -> None:
        request, payload = self.request, self.call.payload
        if self.call.edit is not None:
            request = request.with_params(name=payload.tool, arguments=payload.arguments)
        self._calls.server.send(request, credentials)
        self.is_sent = True

    def withdraw(self, why: str) -> None:
        self._board.withdraw(self.call, why)

    def recorded(self, call: Call[Any]) -> None:
        self._calls.forget(self)
        if self.is_awaited:
            error = call.error
            text = f"{error.type}: {error.message}" if error else ""
            self._calls.client.send(self.response or refusal(self.request, text))


def refusal(request: Message, text: str) -> Message:
    """A result, and not an error, since only a result reaches the model."""
    result = {"content": [{"type": "text", "text": f"anyconsole: {text}"}], "isError": True}
    return Message.of(
        id=request.id, result=result | ({"resultType": "complete"} if request.version else {})
    )


class ToolCalls:
    """The calls that are open, by the id of their request."""

    def __init__(self, board: Switchboard, client: ClientEnd, server: ServerEnd) -> None:
        self.board, self.client, self.server = board, client, server
        self.hold_timeout = server.access.settings.hold_timeout
        self.client_left: str | None = None
        self.by_id: dict[Id | None, RelayedCall] = {}
        self._by_token: dict[Id | None, RelayedCall] = {}
        self._paused: dict[RelayedCall, bytes] = {}
        """Calls that the server has handed back for input, with the state that it gave each."""

    def admit(self, request: Message, flaw: EffectError | None = None) -> RelayedCall:
        """The call is known from here on, and waits to be begun."""
        params, arguments = request.params, request.params.get("arguments")
        payload = {"server": self.server.access.name, "tool": params.get("name")}
        payload["arguments"] = {} if arguments is None else arguments
        relayed = RelayedCall(self, request, self.board.new_call(RELAYED, payload))
        if request.id is None:
            flaw = flaw or EffectError("ValueError", "a call needs an id")
        elif len(self.by_id) >= limits.MCP_OPEN_REQUESTS:
            flaw = EffectError("too_many_calls", f"{len(self.by_id):,} calls are open already")
        relayed.call.flaw = flaw
        self._index(relayed)
        return relayed

    def _index(self, relayed: RelayedCall) -> None:
        if relayed.request.id is not None:
            self.by_id[relayed.request.id] = relayed
        if relayed.token is not None:
            self._by_token[relayed.token] = relayed

    def forget(self, relayed: RelayedCall) -> None:
        self._paused.pop(relayed, None)
        for index, key in ((self.by_id, relayed.request.id), (self._by_token, relayed.token)):
            if index.get(key) is relayed:
                del index[key]

    def begin(self, relayed: RelayedCall) -> None:
        self.board.submit(relayed.call, relayed)

    def answered(self, relayed: RelayedCall, response: Message) -> None:
        if response.result.get("resultType") != "input_required":
            relayed.response = response
            self.board.finish(relayed.call, messages.answer_of(response))
            return
        # The client asks its user and sends the call again. It is still the one call.
        self.forget(relayed)
        relayed.is_awaited = False
        self._paused[relayed] = canonical(response.result.get("requestState"))
        self.client.send(response)
        self.board.later(
            self.hold_timeout, partial(self._abandon, relayed, relayed.request, response.result)
        )

    def _abandon(self, relayed: RelayedCall, request: Message, result: Object) -> None:
        if relayed.request is request:
            self.board.finish(relayed.call, result)

    def go_on(self, request: Message) -> bool:
        """Whether `request` is the next round of a call, which is then sent on unasked."""
        params = request.params
        if request.id is None or not ("requestState" in params or "inputResponses" in params):
            return False
        wanted = (canonical(params.get("requestState")), _what_is_called(request))
        paused = self._paused.items()
        found = (each for each, state in paused if (state, _what_is_called(each.request)) == wanted)
        if (relayed := next(found, None)) is None:
            return False
        del self._paused[relayed]
        if as_id(request.meta.get("progressToken")) != relayed.token:
            relayed.progress_sent = 0
        relayed.request, relayed.is_awaited = request, True
        self._index(relayed)
        try:
            relayed.forward(None)
        except EffectError as error:
            relayed.withdraw(error.message)
        return True

    def cancel(self, relayed: RelayedCall) -> None:
        """A cancelled request gets no answer."""
        relayed.is_awaited, why = False, "the client cancelled it"
        if self.board.is_open(relayed.call):
            relayed.withdraw(why)
        else:
            self.withdraw_unbegun(relayed, why)

    def withdraw_unbegun(self, relayed: RelayedCall, why: str) -> None:
        relayed.call.flaw = EffectError("withdrawn", f"the call was not sent: {why}")

    def leave(self, why: str) -> None:
        self.client_left = why
        for relayed in [*self.by_id.values(), *self._paused]:
            if self.board.is_held(relayed.call) or relayed in self._paused:
                relayed.withdraw(why)

    def progress(self, message: Message) -> Message:
        """Progress must rise, so the server's goes on from where that of the hold stopped."""
        relayed = self._by_token.get(as_id(message.params.get("progressToken")))
        if not (relayed and relayed.progress_sent):
            return message
        numbers = ((name, message.params.get(name)) for name in ("progress", "total"))
        offset = relayed.progress_sent
        return message.with_params(
            **{k: n + offset for k, n in numbers if isinstance(n, int | float)}
        )


def _what_is_called(request: Message) -> bytes:
    return canonical([request.params.get("name"), request.params.get("arguments") or {}])
