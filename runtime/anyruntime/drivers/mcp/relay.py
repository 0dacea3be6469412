"""One connection of an MCP client as one run. All but `tools/call` passes untouched."""

import re
import secrets
from functools import partial
from pathlib import Path
from typing import IO, Any

from msgspec.structs import replace

from anyruntime.auth.variables import secrets_in_command
from anyruntime.broker.call_runner import CallRunner
from anyruntime.broker.pipeline import Pipeline
from anyruntime.broker.spans import Spans
from anyruntime.call import Call
from anyruntime.config import MCP_NAME, McpServer
from anyruntime.drivers.call_loop import CallLoop, Work
from anyruntime.drivers.mcp.tool_calls import (
    ClientEnd,
    Intake,
    RelayedToolCall,
    ServerEnd,
    ToolCalls,
)
from anyruntime.drivers.session import Session
from anyruntime.drivers.starts import Start
from anyruntime.effects.mcp import messages
from anyruntime.effects.mcp.calls import RELAY_PREFIX
from anyruntime.effects.mcp.client_variables import with_clients_variables
from anyruntime.effects.mcp.connection import Access
from anyruntime.effects.mcp.messages import Closed, Event, Id, Lost, Message, Unreadable, as_id
from anyruntime.effects.mcp.stdio import find_program
from anyruntime.environment import Environment, started_by
from anyruntime.model import limits
from anyruntime.model.errors import EffectError, Halt, UsageError
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.result import Result
from anyruntime.model.values import Object
from anyruntime.places import Places
from anyruntime.store import runs

_GRACE_SECONDS = 10
_CLIENT_META = messages.RESERVED_META + "clientInfo"
_COMPLAINTS = 5
_PATIENCE_SECONDS = 30


class Relay:
    """One connection. Except for `fail`, its methods run on the run's thread."""

    def __init__(
        self, pipeline: Pipeline, access: Access, pipes: tuple[IO[bytes], IO[bytes]]
    ) -> None:
        self._pipeline = pipeline
        self._loop = loop = CallLoop(pipeline)
        from_client, from_server = (
            Intake(loop, self._from_client),
            Intake(loop, self._from_server),
        )
        self._client = ClientEnd(pipes, from_client, pipeline.scrubber, self.fail)
        self._server = ServerEnd(access, from_server, Call(RelayedToolCall(access), {}, "0"))
        self._calls = ToolCalls(loop, self._client, self._server)
        self._listing = ToolListing(pipeline.context.environment, self._server, loop)
        self._requests: dict[Id, Message] = {}
        """The client's other requests that the server has yet to answer."""
        self._complaints = 0
        self._is_named = False

    def run(self) -> None:
        self._loop.post(self._open)
        self._loop.run()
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

    def _name_the_run(self, message: Message) -> None:
        """Name it after its client, who says so in `initialize`, or else in each request."""
        match message.params.get("clientInfo") or message.meta.get(_CLIENT_META):
            case {"name": str(name)}:
                self._is_named, journal = True, self._pipeline.journal
                runs.name_after(journal.store, journal.run_no, self._pipeline.scrubber.text(name))

    def _from_client(self, event: Event) -> None:
        if isinstance(event, Message) and not self._is_named:
            self._name_the_run(event)
        match event:
            case Closed(why):
                self._calls.leave(why)
                self._loop.later(_GRACE_SECONDS, partial(self._loop.end, why))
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
                if self._pipeline.context.environment.options.queue:
                    response = _without_output_schemas(response)
            self._client.send(response)
        elif id == self._listing.request_id:
            self._listing.answered(response)

    def _lose(self, id: Id, error: EffectError) -> None:
        if (relayed := self._calls.by_id.get(id)) and relayed.is_sent:
            self._loop.finish(relayed.call, error)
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
                self._loop.end(why)


def _without_output_schemas(listing: Message) -> Message:
    """A client would reject the made-up result of a queued call, which fits no tool's schema."""
    if not isinstance(tools := listing.result.get("tools"), list):
        return listing
    plain = [
        {name: value for name, value in tool.items() if name != "outputSchema"}
        if isinstance(tool, dict)
        else tool
        for tool in tools
    ]
    return Message.of(**{**listing.fields, "result": listing.result | {"tools": plain}})


class ToolListing:
    """Reads the lists that pass by. Where they do not tell, it asks the server itself."""

    def __init__(self, environment: Environment, server: ServerEnd, loop: CallLoop) -> None:
        self._environment, self._server, self._loop = environment, server, loop
        self._current: set[str] = set()
        """The tools that were listed since the server last said that its list had changed."""
        self._is_whole = False
        self._waiting: list[Work] = []
        self.request_id: Id | None = None
        self._pages = messages.ToolPages()
        self._meta: Object = {}

    def when_known(self, request: Message, work: Work) -> None:
        """Calls keep their order."""
        name = request.params.get("name")
        is_known = self._is_whole or not isinstance(name, str) or name in self._current
        fields = request.meta.items() if request.version else ()
        self._meta = {k: v for k, v in fields if k.startswith(messages.RESERVED_META)}
        if is_known and not self._waiting:
            work()
            return
        self._waiting.append(work)
        if self.request_id is None:
            self._ask({})

    def changed(self) -> None:
        self._current, self._is_whole = set(), False
        # An approval is for the definition that its card showed.
        if self._loop.held_count and self.request_id is None:
            self._ask({})

    def passed_by(self, request: Message, response: Message) -> None:
        if isinstance(tools := response.result.get("tools"), list):
            cursors = (request.params.get("cursor"), response.result.get("nextCursor"))
            self._note(tools, is_whole=cursors == (None, None))

    def answered(self, response: Message | None) -> None:
        """To our own request. Where the list cannot be had, what is not on it is a write."""
        self._pages.add(response.result if response else {})
        if self._pages.next_params is not None:
            self._ask(self._pages.next_params)
        else:
            self._conclude(will_ask_again=response is None)

    def _ask(self, params: Object) -> None:
        self.request_id = id = f"anyconsole-{secrets.token_hex(8)}"
        params = params | ({"_meta": self._meta} if self._meta else {})
        self._loop.later(_PATIENCE_SECONDS, partial(self._give_up, id))
        try:
            self._server.send(Message.of(id=id, method="tools/list", params=params))
        except EffectError:
            self.answered(None)

    def _give_up(self, id: Id) -> None:
        if self.request_id == id:
            self._conclude(will_ask_again=False)

    def _conclude(self, *, will_ask_again: bool) -> None:
        pages, self._pages, self.request_id = self._pages, messages.ToolPages(), None
        self._note(pages.tools, is_whole=True)
        self._is_whole = not will_ask_again
        while self._waiting:
            self._waiting.pop(0)()

    def _note(self, tools: list[Any], is_whole: bool) -> None:
        environment, server = self._environment, self._server.access.name
        tools = environment.scrubber.value(tools)
        names = environment.mcp_tools.note(server, tools, is_whole=is_whole)
        self._current.update(names)
        self._is_whole = self._is_whole or is_whole


class RelaySession(Session):
    """`command`, if any, stands in for that of the server's table."""

    def __init__(
        self,
        places: Places,
        start: Start,
        front_end: FrontEnd,
        command: list[str],
        pipes: tuple[IO[bytes], IO[bytes]],
    ) -> None:
        self._name = start.options.program.removeprefix(RELAY_PREFIX)
        self._command, self._pipes = command, pipes
        self._relay: Relay | None = None
        if start.options.queue:
            # So that `apply` starts the server as the client did.
            options = replace(start.options, servers={self._name: command} if command else {})
            start = replace(start, options=with_clients_variables(places, options))
        super().__init__(places, start, front_end)

    def prepare(self) -> None:
        name, environment = self._name, self.environment
        if not re.search(MCP_NAME, name):
            raise UsageError("a server's name is at most 64 letters, digits, `_` and `-`.")
        settings = environment.config.mcp.get(name) or McpServer()
        if self._command:
            settings = started_by(environment.config, name, self._command)
        if environment.options.queue and any(secrets_in_command(self._command)):
            raise UsageError(
                "a queue stores its server's command line, and this one holds a key. Give the "
                f"command under [mcp.{name}] in {environment.places.config_file} instead."
            )
        if not settings.is_reachable:
            raise UsageError(
                f"{name} has no command or url. Give one under [mcp.{name}] in "
                f"{environment.places.config_file}, or run `anyconsole mcp {name} -- COMMAND...`."
            )
        try:
            if settings.command:
                find_program(settings.command[0], Path.cwd())
        except EffectError as error:
            raise UsageError(error.message) from None
        self._settings = settings

    def drive(self, runner: CallRunner, spans: Spans) -> Result:
        access = Access(runner.pipeline.context, self._name, self._settings)
        self._relay = Relay(runner.pipeline, access, self._pipes)
        self._relay.run()
        halt = self.stop.halt
        if halt is None or halt.status == "ok":
            return Result("ok", self.run.id, 0, 0, None, None)
        return Result(halt.status, self.run.id, 0, 0, None, halt.error)

    def leave(self) -> None:
        """A signal is how most clients say goodbye."""
        self.stop.request(Halt("ok", "Left", "the client left"))

    def execute(self) -> Result:
        try:
            return super().execute()
        finally:
            # After the closing record: a client that finds the server slow to end kills us.
            if self._relay:
                self._relay.close()
