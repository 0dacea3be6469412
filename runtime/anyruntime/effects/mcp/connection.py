"""A program's connections to MCP servers: made at first use, one request at a time."""

import itertools
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from anyruntime.auth.providers import credential_of
from anyruntime.broker.performer import Performer
from anyruntime.broker.stop import Stop
from anyruntime.call import Call
from anyruntime.effects.mcp import messages
from anyruntime.effects.mcp.access import Access
from anyruntime.effects.mcp.facts import settings_of
from anyruntime.effects.mcp.messages import Closed, Event, Lost, Message, Unreadable
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.errors import EffectError, Halt
from anyruntime.model.values import Object

_OLD_ERA, _NEW_ERA = "2025-11-25", "2026-07-28"
_ROUNDS = 10


class Connection:
    """We are the client here, and offer a server nothing: no sampling, roots or elicitation."""

    def __init__(self, access: Access, environment: Environment, stop: Stop) -> None:
        self._access, self._environment, self._stop = access, environment, stop
        self._ids = itertools.count(1)
        self._awaited = 0
        self._answer: Any = None
        self._meta: Object = {}
        self._credentials: dict[str, str] = {}
        self._is_greeted = False
        self._tools: list[Any] | None = None
        self.closed: str | None = None
        self._link = access.open(self._hear, lambda line: None)

    def ready_for(self, call: Call[Any]) -> None:
        self._credentials = self._access.credentials(call)
        if self._is_greeted:
            return
        us = {"name": "anyconsole", "version": version("anyconsole")}
        try:
            hello = {"protocolVersion": _OLD_ERA, "capabilities": {}, "clientInfo": us}
            self._request("initialize", hello)
            self._send(Message.of(method="notifications/initialized"))
        except EffectError as error:
            if error.type != "mcp_error":
                raise
            # A server that knows only the new era. Asked in the other order, old ones may crash.
            fields = {"protocolVersion": _NEW_ERA, "clientCapabilities": {}, "clientInfo": us}
            self._meta = {messages.RESERVED_META + name: each for name, each in fields.items()}
        self._is_greeted = True

    def tools(self, *, afresh: bool = False) -> list[Any]:
        tools = self._tools
        if afresh or tools is None:
            tools = self._tools = self._environment.scrubber.value(list(self._pages()))
            self._environment.mcp_tools.note(self._access.name, tools, is_whole=True)
        return list(tools)

    def _pages(self) -> Iterator[Any]:
        params: Object = {}
        for _ in range(limits.MCP_PAGES):
            page = self._request("tools/list", params)
            yield from page["tools"] if isinstance(page.get("tools"), list) else ()
            if not page.get("nextCursor"):
                return
            params = {"cursor": page["nextCursor"]}
        raise EffectError("mcp_error", f"its list of tools is over {limits.MCP_PAGES} pages long")

    def call(self, tool: str, arguments: Object) -> Object:
        params = {"name": tool, "arguments": arguments}
        for _ in range(_ROUNDS):
            result = self._request("tools/call", params)
            if result.get("resultType") != "input_required":
                return result
            if result.get("inputRequests") or "requestState" not in result:
                break
            params["requestState"] = result["requestState"]
        message = f"{tool} asks for input on the way, which only an MCP client can give"
        raise EffectError("mcp_error", message, uncertain=True)

    def _request(self, method: str, params: Object) -> Object:
        if self.closed:
            raise EffectError("mcp_unreachable", self.closed)
        self._awaited = id = next(self._ids)
        self._answer, seconds = None, self._access.settings.timeout
        params = params | ({"_meta": self._meta} if self._meta else {})
        self._send(Message.of(id=id, method=method, params=params))
        try:
            self._stop.wait_until(lambda: bool(self._answer is not None or self.closed), seconds)
        except Halt:
            self._send(messages.cancellation(id, "the run ended"))
            raise
        if isinstance(answer := self._answer, dict):
            return answer
        if isinstance(answer, EffectError):
            raise answer
        if not self.closed:
            self._send(messages.cancellation(id, "timed out"))
        why = self.closed or f"no answer in {seconds:g} s; `timeout` under [mcp.NAME] sets this"
        raise EffectError("mcp_unreachable", why, uncertain=True)

    def _send(self, message: Message) -> None:
        self._link.send(message, self._access.headers(message, self._credentials))

    def _hear(self, event: Event) -> None:
        match event:
            case Closed(why):
                self.closed = why
            case Lost(id, error) if id == self._awaited:
                self._answer = error
            case Unreadable(why, id=id, method=None) if id == self._awaited:
                text = f"the server's answer was dropped: {why}"
                self._answer = EffectError("mcp_error", text, uncertain=True)
            case Message(method="notifications/tools/list_changed"):
                self._tools = None
            case Message(method=None, id=id) if id == self._awaited:
                answer = messages.answer_of(event)
                odd = EffectError("mcp_error", "the result is not an object", uncertain=True)
                self._answer = answer if isinstance(answer, dict | EffectError) else odd
            case Message(method="ping", id=id) if id is not None:
                self._send(Message.of(id=id, result={}))
            case Message(method=str(), id=id) if id is not None:
                self._send(Message.error(id, messages.NO_SUCH_METHOD, "a program cannot answer"))
        self._stop.wake()

    def close(self) -> None:
        self._link.close()


class Connections:
    """The servers that one run has started or reached. They end with it."""

    def __init__(self, environment: Environment, stop: Stop, performer: Performer) -> None:
        self._environment, self._stop, self._parts = environment, stop, performer.pipeline.parts
        self._open: dict[str, Connection] = {}

    def to(self, server: str, call: Call[Any]) -> Connection:
        """One that has ended is made anew."""
        if server in self._open and self._open[server].closed:
            self._open.pop(server).close()
        if server not in self._open:
            access = Access(self._parts, server, settings_of(self._environment.config, server))
            self._open[server] = Connection(access, self._environment, self._stop)
        self._open[server].ready_for(call)
        return self._open[server]

    def recall_keys(self, server: str, *, was_sent: bool) -> None:
        config = self._environment.config
        in_variables = settings_of(config, server).env.values()
        for ref in filter(None, (*in_variables, credential_of(config, server))):
            from anyruntime.effects.http.credentials import Credentials

            self._parts.get(Credentials).recall(ref, was_sent=was_sent)

    def close(self) -> None:
        for connection in self._open.values():
            connection.close()
