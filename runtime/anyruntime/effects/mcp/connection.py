"""Reaching a configured MCP server with its keys, and a program's connections to such servers."""

import itertools
import os
import re
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

from anyruntime.auth import refs
from anyruntime.auth.providers import credential_of
from anyruntime.auth.variables import secrets_in, secrets_in_command
from anyruntime.call import Call, Context
from anyruntime.config import McpServer, UserConfig
from anyruntime.effects.mcp import messages
from anyruntime.effects.mcp.client_variables import as_when_queued
from anyruntime.effects.mcp.messages import (
    Closed,
    Event,
    Hear,
    Link,
    Lost,
    Message,
    Unreadable,
    routing_headers,
)
from anyruntime.effects.mcp.stdio import ProcessLink
from anyruntime.environment import Environment
from anyruntime.hosts import is_within
from anyruntime.model import limits
from anyruntime.model.errors import EffectError, Halt, UsageError
from anyruntime.model.values import Object
from anyruntime.stop import Background, Stop

if TYPE_CHECKING:
    import httpx2

# The first six are what the MCP SDKs pass on.
_INHERITED = ("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LANG", "LC_ALL", "TMPDIR", "TZ")
_NAMES_A_SECRET = re.compile(r"(?i)auth|cookie|key|password|secret|token")
_OLD_ERA, _NEW_ERA = "2025-11-25", "2026-07-28"
_ROUNDS = 10


class Access:
    """A run's way to one server. Its methods belong to the run's thread."""

    def __init__(self, context: Context, name: str, settings: McpServer) -> None:
        self._context, self._environment = context, context.environment
        self.name, self.settings = name, settings
        self._on_rejected: dict[str, Callable[[], None]] = {}
        """By the header that a credential made."""

    def open(self, hear: Hear, log: Callable[[str], None]) -> Link:
        if command := self.settings.command:
            variables = self._variables()
            self._learn_keys_of_command(command, variables)
            return ProcessLink(command, variables, self._environment.workspace, hear, log)
        from anyruntime.effects.mcp.http import HttpLink

        url = self.settings.url or ""
        self._learn_keys_of_url(url)
        return HttpLink(url, self._own_headers(), hear, self._refused)

    def _learn_keys_of_command(self, command: list[str], variables: dict[str, str]) -> None:
        scrubber, keys = self._environment.scrubber, list(secrets_in_command(command))
        if self._environment.options.is_relayed:
            # They are the client's own, and it needs whole a file that it edits through its server.
            scrubber = scrubber.for_record
            for name, value in variables.items():
                keys += secrets_in(name, value, by_looks=False)
        for key in keys:
            scrubber.add(key)

    def _learn_keys_of_url(self, url: str) -> None:
        """A random part of the path may as well be an id, so it stays in the server's results."""
        scrubber, parts = self._environment.scrubber, urlsplit(url)
        for name, value in parse_qsl(parts.query):
            for key in secrets_in(name, value, by_looks=False):
                scrubber.add(key)
        for part in parts.path.split("/"):
            for key in secrets_in("", part):
                scrubber.for_record.add(key)

    def _own_headers(self) -> dict[str, str]:
        headers = dict(self.settings.headers)
        for name, value in headers.items():
            if value in self.settings.key_refs:
                headers[name] = self._key(value)
            if _NAMES_A_SECRET.search(name):
                self._learn_keys_in(name, headers[name])
        return headers

    def _learn_keys_in(self, header: str, value: str) -> None:
        cookies = re.findall(r"=([^;]+)", value) if header.lower() == "cookie" else []
        for key in cookies or [value.rpartition(" ")[2]]:
            self._environment.scrubber.add(key)

    def _variables(self) -> dict[str, str]:
        """A client chose the relay's environment for its server. Nobody chose a program's, or that
        of the `apply` which sends a relay's queue: that one passes on what the client named."""
        config, options = self._environment.config, self._environment.options
        inherited = dict(os.environ)
        if options.driver != "mcp":
            names = {*_INHERITED, *config.env.allow, *options.env}
            names -= refs.secret_variables(config).keys()
            names.update(options.env if options.is_relayed else ())
            inherited = {name: value for name, value in inherited.items() if name in names}
            if options.queued_by == "mcp":
                inherited = as_when_queued(self._context, self.name, inherited)
        return inherited | {name: self._key(ref) for name, ref in self.settings.env.items()}

    def _key(self, ref: str) -> str:
        from anyruntime.auth.keys import secret_of

        environment = self._environment
        try:
            read = partial(secret_of, environment.places, environment.config, ref)
            key: str | None = Background(self._context.stop, read).result()
        except UsageError as error:
            raise EffectError("keyring_unavailable", f"{ref}: {error}") from None
        if not key:
            fix = f"Run `anyconsole secret set {ref}`."
            raise EffectError("SecretMissing", f'no secret for credential ref "{ref}". {fix}')
        environment.scrubber.add(key, ref, is_own=True)
        return key

    @property
    def has_credential(self) -> bool:
        return bool(self.settings.url and credential_of(self._environment.config, self.name))

    def credentials(self, call: Call[Any]) -> dict[str, str]:
        """The header that signs in to an HTTP server. A token is refreshed on behalf of `call`."""
        url = self.settings.url
        if not url or not (ref := credential_of(self._environment.config, self.name)):
            return {}
        from anyruntime.effects.http.credentials import Credentials
        from anyruntime.effects.http.request import Credential, OutgoingRequest, Payload

        if refs.is_oauth(self._environment.config, ref) and not self._has_grant(ref):
            return {}
        header = self.settings.header
        credential = Credential(ref, header, "Bearer " if header.lower() == "authorization" else "")
        request = OutgoingRequest("POST", Payload(url, credential=credential))
        attachment = self._context.shared(Credentials).attach(call, request)
        self._on_rejected[attachment.headers[header]] = attachment.rejected
        return attachment.headers

    def _has_grant(self, ref: str) -> bool:
        """Where the table names no credential, the server may well need none."""
        from anyruntime.effects.accounts import RunAccounts, as_effect_errors

        with as_effect_errors():
            grant = self._context.shared(RunAccounts).grant(ref)
        if (
            grant
            and grant.client.issuer
            and not is_within(self.settings.url or "", grant.client.issuer.resource)
        ):
            message = f"{ref} is for {grant.client.issuer.resource}, which is not this server. "
            raise EffectError(
                "not_connected", f"{message}Run `anyconsole auth connect {self.name}`."
            )
        return bool(self.settings.credential or grant)

    def headers(self, message: Message, credentials: dict[str, str]) -> dict[str, str]:
        if not self.settings.url:
            return {}
        name = message.params.get("name") if message.method == "tools/call" else None
        schema = self._environment.mcp_tools.find(self.name, name).schema if name else {}
        return routing_headers(message, schema) | credentials

    def _refused(self, reply: "httpx2.Response") -> str:
        sent = reply.request.headers.get(self.settings.header, "")
        if reply.status_code == 401 and sent in self._on_rejected:
            self._on_rejected[sent]()
        config = self._environment.config
        if not (ref := credential_of(config, self.name)):
            return f"Name a `credential` under [mcp.{self.name}] in config.toml."
        if not refs.is_oauth(config, ref):
            return f"Check the key, and replace it with `anyconsole secret set {ref}`."
        provider, _, account = ref.removeprefix(refs.OAUTH_PREFIX).partition(".")
        words = [provider, *(["--account", account] if account else [])]
        challenge = reply.headers.get("www-authenticate", "")
        if "insufficient_scope" in challenge:
            wanted = re.search(r'\bscope="([\w:./ -]+)"', challenge)
            words += [f"--scope {scope}" for scope in (wanted[1].split() if wanted else ())]
        again = "Try again, or run" if sent and reply.status_code == 401 else "Run"
        return f"{again} `anyconsole auth connect {' '.join(words)}`."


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
        hello = {"protocolVersion": _OLD_ERA, "capabilities": {}, "clientInfo": us}
        try:
            self._request("initialize", hello)
            self._send(Message.of(method="notifications/initialized"))
        except EffectError as refusal:
            if refusal.type != "mcp_error" or refusal.uncertain:
                raise
            # It may know only the new era. Asked in the other order, old servers may crash.
            fields = {"protocolVersion": _NEW_ERA, "clientCapabilities": {}, "clientInfo": us}
            self._meta = {messages.RESERVED_META + name: each for name, each in fields.items()}
            try:
                self.tools()
            except EffectError as error:
                self._meta = {}
                message = f"{refusal.message}; asked as of {_NEW_ERA}: {error.message}"
                raise EffectError(error.type, message) from None
        self._is_greeted = True

    def tools(self, *, afresh: bool = False) -> list[Any]:
        tools = self._tools
        if afresh or tools is None:
            tools = self._tools = self._environment.scrubber.value(self._list_tools())
            self._environment.mcp_tools.note(self._access.name, tools, is_whole=True)
        return list(tools)

    def _list_tools(self) -> list[Any]:
        pages = messages.ToolPages()
        while pages.next_params is not None:
            try:
                pages.add(self._request("tools/list", pages.next_params))
            except EffectError as error:
                if error.type != "mcp_error" or not pages.may_have_ended:
                    raise
                break
        if pages.is_cut_short:
            message = f"its list of tools is over {limits.MCP_PAGES} pages long"
            raise EffectError("mcp_error", message)
        return pages.tools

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


def settings_of(config: UserConfig, server: str) -> McpServer:
    """Of a server that a program may start or reach."""
    settings = config.mcp.get(server)
    if settings and settings.is_reachable:
        return settings
    names = [name for name, each in config.mcp.items() if each.is_reachable]
    raise EffectError(
        "not_configured",
        f"no MCP server is called {server[:80]!r}. Give it a command or a url under [mcp.NAME] "
        f"in config.toml{'; there are ' + ', '.join(names) if names else ''}.",
    )


class Connections:
    """The servers that one run has started or reached. They end with it."""

    def __init__(self, context: Context) -> None:
        self._context, self._environment, self._stop = context, context.environment, context.stop
        self._open: dict[str, Connection] = {}
        context.closing.callback(self.close)

    def to(self, server: str, call: Call[Any]) -> Connection:
        """One that has ended is made anew."""
        if server in self._open and self._open[server].closed:
            self._open.pop(server).close()
        if server not in self._open:
            access = Access(self._context, server, settings_of(self._environment.config, server))
            self._open[server] = Connection(access, self._environment, self._stop)
        self._open[server].ready_for(call)
        return self._open[server]

    def recall_keys(self, server: str, *, was_sent: bool) -> None:
        config = self._environment.config
        own = settings_of(config, server).key_refs
        for ref in filter(None, (*own, credential_of(config, server))):
            from anyruntime.effects.http.credentials import Credentials

            self._context.shared(Credentials).recall(ref, was_sent=was_sent)

    def close(self) -> None:
        for connection in self._open.values():
            connection.close()
