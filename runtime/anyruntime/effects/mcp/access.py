"""Reaching a configured server, with the keys that its table names."""

import os
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from anyruntime.auth import refs
from anyruntime.auth.providers import credential_of
from anyruntime.broker.parts import Parts
from anyruntime.broker.stop import Background, Stop
from anyruntime.call import Call
from anyruntime.config import McpServer
from anyruntime.effects.mcp.headers import routing_headers
from anyruntime.effects.mcp.messages import Hear, Link, Message
from anyruntime.effects.mcp.stdio import ProcessLink
from anyruntime.environment import Environment
from anyruntime.hosts import is_within
from anyruntime.model.errors import EffectError, UsageError

if TYPE_CHECKING:
    import httpx


class Access:
    """A run's way to one server. Its methods belong to the run's thread."""

    def __init__(self, parts: Parts, name: str, settings: McpServer) -> None:
        self._parts, self._environment = parts, parts.get(Environment)
        self.name, self.settings = name, settings
        self._on_rejected: dict[str, Callable[[], None]] = {}
        """By the header that a credential made."""

    def open(self, hear: Hear, log: Callable[[str], None]) -> Link:
        if command := self.settings.command:
            return ProcessLink(command, self._variables(), self._environment.workspace, hear, log)
        from anyruntime.effects.mcp.http import HttpLink

        return HttpLink(self.settings.url or "", hear, self._refused)

    def _variables(self) -> dict[str, str]:
        """A client chose the relay's environment for its server. Nobody chose a program's."""
        environment = self._environment
        is_relay = environment.options.driver == "mcp"
        hidden = {} if is_relay else refs.secret_variables(environment.config)
        inherited = {name: value for name, value in os.environ.items() if name not in hidden}
        return inherited | {name: self._key(ref) for name, ref in self.settings.env.items()}

    def _key(self, ref: str) -> str:
        from anyruntime.auth.vault import Vault

        environment = self._environment
        value = refs.value_in(refs.variable_set_for(environment.config, ref))
        try:
            read = partial(Vault(environment.places).get, ref)
            key: str | None = value or Background(self._parts.get(Stop), read).result()
        except UsageError as error:
            raise EffectError("keyring_unavailable", f"{ref}: {error}") from None
        if not key:
            fix = f"Run `anyconsole secret set {ref}`."
            raise EffectError("SecretMissing", f'no secret for credential ref "{ref}". {fix}')
        environment.scrubber.add(key, ref, is_own=True)
        return key

    def credentials(self, call: Call[Any]) -> dict[str, str]:
        """The header that signs in to an HTTP server. A token is refreshed on behalf of `call`."""
        url = self.settings.url
        if not url or not (ref := credential_of(self._environment.config, self.name)):
            return {}
        from anyruntime.effects.http.credentials import Credentials
        from anyruntime.effects.http.request import Credential, Payload, Request

        if refs.is_oauth(self._environment.config, ref) and not self._has_grant(ref):
            return {}
        header = self.settings.header
        credential = Credential(ref, header, "Bearer " if header.lower() == "authorization" else "")
        request = Request("POST", Payload(url, credential=credential))
        attachment = self._parts.get(Credentials).attach(call, request)
        self._on_rejected[attachment.headers[header]] = attachment.rejected
        return attachment.headers

    def _has_grant(self, ref: str) -> bool:
        """Where the table names no credential, the server may well need none."""
        from anyruntime.effects.accounts import RunAccounts, as_effect_errors

        with as_effect_errors():
            grant = self._parts.get(RunAccounts).grant(ref)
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

    def _refused(self, reply: "httpx.Response") -> str:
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
