"""The relay's two ends, and the client's `tools/call` requests, each taken through the pipeline.

What an end hears is posted to the run's thread, and it sends from there.
"""

import threading
from collections.abc import Callable
from functools import partial
from typing import IO, Any

from anyruntime.auth.scrub import Scrubber
from anyruntime.call import QUEUED, Call, Context
from anyruntime.drivers.call_loop import Caller, CallLoop
from anyruntime.effects.mcp import messages
from anyruntime.effects.mcp.calls import McpCall, ToolCall, pin_if_approved
from anyruntime.effects.mcp.connection import Access
from anyruntime.effects.mcp.messages import Closed, Event, Hear, Id, Link, Message, as_id
from anyruntime.effects.mcp.stdio import Outbox, read_messages
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.values import Object, canonical

_READ_AHEAD = 8
_FLUSH_SECONDS = 5
_PROGRESS_SECONDS = 5


class Intake:
    """Lets a reader get only a few messages ahead, so that a flood starves nothing else."""

    def __init__(self, call_loop: CallLoop, handle: Hear) -> None:
        self._call_loop, self._handle = call_loop, handle
        self._room = threading.Semaphore(_READ_AHEAD)
        self._is_closed = False

    def hear(self, event: Event) -> None:
        if not self._is_closed:
            self._room.acquire()
            self._call_loop.post(partial(self._take, event))

    def _take(self, event: Event) -> None:
        self._room.release()
        self._handle(event)

    def close(self) -> None:
        self._is_closed = True
        self._room.release(_READ_AHEAD)


class ClientEnd:
    """The client's pipes. No key gets through to it."""

    def __init__(
        self,
        pipes: tuple[IO[bytes], IO[bytes]],
        intake: Intake,
        scrubber: Scrubber,
        fail: Callable[[str], None],
    ) -> None:
        self._input, self._intake, self._scrubber, self._fail = pipes[0], intake, scrubber, fail
        self._outbox = Outbox(pipes[1], partial(intake.hear, Closed("the client left")))

    def open(self) -> None:
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        try:
            why = read_messages(self._input, messages.from_client, self._intake.hear)
        except OSError:
            why = None
        if why:
            self._fail(f"the client {why}")
        else:
            self._intake.hear(Closed("the client left"))

    def send(self, message: Message) -> None:
        if not self._outbox.put(self._scrubber.json(message.text)):
            size = limits.MCP_BACKLOG_BYTES // limits.MIB
            self._fail(f"the server sends faster than the client reads, and is {size} MiB ahead")

    def close(self) -> None:
        self._intake.close()
        self._outbox.close(_FLUSH_SECONDS)


class ServerEnd:
    """The link to the server, with the headers that each message needs on it."""

    def __init__(self, access: Access, intake: Intake, upkeep: Call[Any]) -> None:
        """A token that is refreshed for anything but a tool's call is refreshed for `upkeep`."""
        self.access, self._intake, self._upkeep = access, intake, upkeep
        self._link: Link | None = None

    def open(self, log: Callable[[str], None]) -> None:
        self._link = self.access.open(self._intake.hear, log)

    def send(self, message: Message, credentials: dict[str, str] | None = None) -> None:
        """Raises EffectError if it cannot sign in."""
        assert self._link is not None
        if credentials is None:
            credentials = self.access.credentials(self._upkeep)
        self._link.send(message, self.access.headers(message, credentials))

    def tell(self, message: Message) -> None:
        """For a message that has no answer, so that nobody can be told of a failure."""
        try:
            self.send(message)
        except EffectError:
            return

    def close(self) -> None:
        self._intake.close()
        if self._link:
            self._link.close()


class RelayedToolCall(McpCall):
    """`mcp.call` over the relay's own connection, which has listed the tools already."""

    learns = False

    def __init__(self, access: Access) -> None:
        super().__init__()
        self._access = access

    def waits_to_prepare(self, call: Call[ToolCall]) -> bool:
        return self._access.has_credential

    def prepare(self, call: Call[ToolCall], context: Context) -> None:
        call.attached = self._access.credentials(call)
        pin_if_approved(call, context.environment)


class RelayedCall(Caller):
    """One call, from the client's request to its answer."""

    def __init__(self, calls: "ToolCalls", request: Message, call: Call[Any]) -> None:
        self._calls, self._loop = calls, calls.loop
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
        elif self._loop.held_count > limits.MCP_HELD_CALLS:
            self.withdraw(f"{limits.MCP_HELD_CALLS} calls wait for approval already")
        else:
            why = f"nobody approved it within {seconds:g} s (hold_timeout)"
            self._loop.later(seconds, partial(self._time_out, why))
            self._report_progress()

    def _time_out(self, why: str) -> None:
        if self._loop.is_held(self.call):
            self.withdraw(why)

    def _report_progress(self) -> None:
        if self.token is None or not self._loop.is_held(self.call):
            return
        assert self.call.hold is not None
        params = {"progressToken": self.token, "progress": self.progress_sent}
        params["message"] = f"Waiting for approval in anyconsole ({self.call.hold.id})"
        self._calls.client.send(Message.of(method="notifications/progress", params=params))
        self.progress_sent += 1
        self._loop.later(_PROGRESS_SECONDS, self._report_progress)

    def ready(self, call: Call[Any]) -> None:
        self.forward(call.attached)

    def forward(self, credentials: dict[str, str] | None) -> None:
        request, payload = self.request, self.call.payload
        if self.call.edit is not None:
            request = request.with_params(name=payload.tool, arguments=payload.arguments)
        self._calls.server.send(request, credentials)
        self.is_sent = True

    def withdraw(self, why: str) -> None:
        self._loop.withdraw(self.call, why)

    def recorded(self, call: Call[Any]) -> None:
        self._calls.forget(self)
        if self.is_awaited:
            error = call.error
            text = f"{error.type}: {error.message}" if error else ""
            made_up = call.output if call.meta.outcome == "queued" else None
            self._calls.client.send(self.response or own_answer(self.request, text, made_up))


def own_answer(request: Message, refusal: str, made_up: Object | None = None) -> Message:
    """Answer a call that did not run. It is a result, since only a result reaches the model. But a
    client that asked for a task can read only a task or an error."""
    if request.params.get("task") is not None:
        return Message.error(request.id, messages.INTERNAL_ERROR, refusal or QUEUED)
    text = f"anyconsole: {refusal}"
    result = made_up or {"content": [{"type": "text", "text": text}], "isError": True}
    return Message.of(
        id=request.id, result=result | ({"resultType": "complete"} if request.version else {})
    )


class ToolCalls:
    """The calls that are open, by the id of their request."""

    def __init__(self, loop: CallLoop, client: ClientEnd, server: ServerEnd) -> None:
        self.loop, self.client, self.server = loop, client, server
        self._effect = RelayedToolCall(server.access)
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
        relayed = RelayedCall(self, request, self.loop.new_call(self._effect, payload))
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
        self.loop.submit(relayed.call, relayed)

    def answered(self, relayed: RelayedCall, response: Message) -> None:
        if response.result.get("resultType") != "input_required":
            relayed.response = response
            self.loop.finish(relayed.call, messages.answer_of(response))
            return
        # The client asks its user and sends the call again. It is still the one call.
        self.forget(relayed)
        relayed.is_awaited = False
        self._paused[relayed] = canonical(response.result.get("requestState"))
        self.client.send(response)
        self.loop.later(
            self.hold_timeout, partial(self._abandon, relayed, relayed.request, response.result)
        )

    def _abandon(self, relayed: RelayedCall, request: Message, result: Object) -> None:
        if relayed.request is request:
            self.loop.finish(relayed.call, result)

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
        if self.loop.is_open(relayed.call):
            relayed.withdraw(why)
        else:
            self.withdraw_unbegun(relayed, why)

    def withdraw_unbegun(self, relayed: RelayedCall, why: str) -> None:
        relayed.call.flaw = EffectError("withdrawn", f"the call was not sent: {why}")

    def leave(self, why: str) -> None:
        self.client_left = why
        for relayed in [*self.by_id.values(), *self._paused]:
            if self.loop.is_held(relayed.call) or relayed in self._paused:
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
