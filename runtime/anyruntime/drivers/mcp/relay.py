"""Passing messages between a client and its server, untouched except for `tools/call`."""

from functools import partial
from typing import IO

from anyruntime.broker.pipeline import Pipeline
from anyruntime.call import Call
from anyruntime.drivers.mcp.ends import ClientEnd, Intake, ServerEnd
from anyruntime.drivers.mcp.listing import Listing
from anyruntime.drivers.mcp.tool_calls import RELAYED, ToolCalls
from anyruntime.drivers.switchboard import Switchboard
from anyruntime.effects.mcp import messages
from anyruntime.effects.mcp.access import Access
from anyruntime.effects.mcp.messages import Closed, Event, Id, Lost, Message, Unreadable, as_id
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.errors import EffectError, Halt

_GRACE_SECONDS = 10
_COMPLAINTS = 5


class Relay:
    """One connection. Except for `fail`, its methods run on the run's thread."""

    def __init__(
        self, pipeline: Pipeline, access: Access, pipes: tuple[IO[bytes], IO[bytes]]
    ) -> None:
        self._pipeline = pipeline
        self._board = board = Switchboard(pipeline)
        from_client, from_server = (
            Intake(board, self._from_client),
            Intake(board, self._from_server),
        )
        self._client = ClientEnd(pipes, from_client, pipeline.scrubber, self.fail)
        self._server = ServerEnd(access, from_server, Call(RELAYED, {}, "0"))
        self._calls = ToolCalls(board, self._client, self._server)
        self._listing = Listing(pipeline.parts.get(Environment), self._server, board)
        self._requests: dict[Id, Message] = {}
        """The client's other requests that the server has yet to answer."""
        self._complaints = 0

    def run(self) -> None:
        self._board.post(self._open)
        self._board.run()
        stop = self._pipeline.stop
        why = stop.halt.error["message"] if stop.halt else "the client left"
        if not stop.is_fault:
            for relayed in list(self._calls.by_id.values()):
                self._calls.withdraw_unbegun(relayed, why)
                self._calls.begin(relayed)
        unanswered = [id for id, relayed in self._calls.by_id.items() if relayed.is_awaited]
        for id in (*unanswered, *self._requests):
            self._client.send(Message.error(id, messages.INTERNAL_ERROR, why))

    def close(self) -> None:
        self._client.close()
        self._server.close()

    def fail(self, why: str) -> None:
        self._pipeline.stop.request(Halt("error", "RelayError", self._pipeline.scrubber.text(why)))

    def _open(self) -> None:
        try:
            self._server.open(self._say)
        except EffectError as error:
            self.fail(error.message)
        else:
            self._client.open()

    def _say(self, text: str) -> None:
        self._pipeline.front_end.notice(self._pipeline.scrubber.text(text))

    def _from_client(self, event: Event) -> None:
        match event:
            case Closed(why):
                self._calls.leave(why)
                self._board.later(_GRACE_SECONDS, partial(self._board.end, why))
            case Unreadable():
                self._refuse(event)
            case Message(method=str(), id=id) if id in self._requests or id in self._calls.by_id:
                # With its id, the error would pass for the answer to the first request.
                why = f"the id {id!r} is that of a request which is still open"
                self._refuse(Unreadable(why, "", None, event.method))
            case Message(method="tools/call"):
                self._call(event)
            case Message(method="notifications/cancelled"):
                self._cancel(event)
            case Message(method=str(), id=id) if id is not None:
                self._request(event, id)
            case Message():
                self._server.tell(event)
        self._end_if_done()

    def _refuse(self, line: Unreadable) -> None:
        text = f"the message was not relayed: {line.why}"
        if line.method == "tools/call":
            flaw = EffectError("ValueError", text)
            self._calls.begin(self._calls.admit(Message.of(method=line.method), flaw))
        is_open = line.id in self._requests or line.id in self._calls.by_id
        code = messages.INVALID_REQUEST if line.method else messages.PARSE_ERROR
        self._client.send(Message.error(None if is_open else line.id, code, text))

    def _call(self, request: Message) -> None:
        if not self._calls.go_on(request):
            relayed = self._calls.admit(request)
            if relayed.call.flaw:
                self._calls.begin(relayed)
            else:
                self._listing.when_known(request, partial(self._calls.begin, relayed))

    def _cancel(self, notification: Message) -> None:
        id = as_id(notification.params.get("requestId"))
        if relayed := self._calls.by_id.get(id):
            self._calls.cancel(relayed)
        elif id is not None:
            self._requests.pop(id, None)
        if not relayed or relayed.is_sent:
            self._server.tell(notification)

    def _request(self, request: Message, id: Id) -> None:
        try:
            if len(self._requests) >= limits.MCP_OPEN_REQUESTS:
                raise EffectError("too_many_calls", f"{len(self._requests):,} requests are open")
            self._server.send(request)
        except EffectError as error:
            self._client.send(Message.error(id, messages.INTERNAL_ERROR, error.message))
        else:
            self._requests[id] = request

    def _from_server(self, event: Event) -> None:
        match event:
            case Closed(why):
                self.fail(why)
            case Lost(id, error):
                self._lose(id, error)
            case Unreadable(why, _, id, method):
                self._complain(event)
                if id is not None and method:
                    self._server.tell(Message.error(id, messages.INVALID_REQUEST, why))
                elif id is not None:
                    text = f"the server's answer was dropped: {why}"
                    self._lose(id, EffectError("mcp_error", text, uncertain=True))
            case Message(method=None, id=id) if id is not None:
                self._respond(event, id)
            case Message(method="notifications/progress"):
                self._client.send(self._calls.progress(event))
            case Message():
                if event.method == "notifications/tools/list_changed":
                    self._listing.changed()
                self._client.send(event)
        self._end_if_done()

    def _respond(self, response: Message, id: Id) -> None:
        """An answer to anything but an open request is dropped, since it is on no record."""
        if (relayed := self._calls.by_id.get(id)) and relayed.is_sent:
            self._calls.answered(relayed, response)
        elif request := self._requests.pop(id, None):
            if request.method == "tools/list":
                self._listing.passed_by(request, response)
            self._client.send(response)
        elif id == self._listing.request_id:
            self._listing.answered(response)

    def _lose(self, id: Id, error: EffectError) -> None:
        if (relayed := self._calls.by_id.get(id)) and relayed.is_sent:
            self._board.finish(relayed.call, error)
        elif self._requests.pop(id, None):
            self._client.send(Message.error(id, messages.INTERNAL_ERROR, error.message))
        elif id == self._listing.request_id:
            self._listing.answered(None)

    def _complain(self, line: Unreadable) -> None:
        self._complaints += 1
        if self._complaints <= _COMPLAINTS:
            start = self._pipeline.scrubber.text(line.start)[:80]
            self._say(f"anyconsole: dropped a line from the server ({line.why}): {start}")

    def _end_if_done(self) -> None:
        """Once the client has left, only for as long as an answer is still to come."""
        if (why := self._calls.client_left) and not self._calls.by_id:
            methods = {request.method for request in self._requests.values()}
            if methods <= {"subscriptions/listen"}:
                self._board.end(why)
