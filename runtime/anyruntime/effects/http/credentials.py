"""From a request's `credential` and stand-ins to the secrets that it carries. After the gate."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import httpx

from anyruntime.auth import keys, refs
from anyruntime.auth.providers import find_provider, parse_ref
from anyruntime.auth.stand_ins import NO_REF, PATTERN, StandIn
from anyruntime.auth.vault import KeyringUnusable
from anyruntime.call import Call
from anyruntime.effects.accounts import RunAccounts, as_effect_errors
from anyruntime.effects.http import placing
from anyruntime.effects.http.keys import Keys, check_host
from anyruntime.effects.http.request import About, Credential, Request
from anyruntime.environment import Environment
from anyruntime.hosts import is_loopback
from anyruntime.model.errors import EffectError, Halt, UsageError
from anyruntime.store.database import Store

_STRUCTURAL_HEADERS = ("host", "content-length", "transfer-encoding", "connection")
_BEARER = ("authorization", "bearer ")


class Attachment:
    """The secret parts of a request. A plain class, so that no repr shows them."""

    def __init__(self, url: httpx.URL) -> None:
        self.url = url
        self.headers: dict[str, str] = {}
        self.on_rejected: list[Callable[[], None]] = []

    def rejected(self) -> None:
        """The server refused the credential. Safe on any thread."""
        for note in self.on_rejected:
            note()


class Credentials:
    """Attaches keys and tokens to a request, if its host may have them."""

    def __init__(
        self, environment: Environment, store: Store, api_keys: Keys, accounts: RunAccounts
    ) -> None:
        self._config = environment.config
        self._store = store
        self._keys = api_keys
        self._accounts = accounts
        self._recalled: set[str] = set()

    def attach(self, call: Call[Any], request: Request) -> Attachment:
        attachment = Attachment(request.url)
        if request.stand_ins:
            secrets = {each: self._secret(call, each, attachment) for each in request.stand_ins}

            def secret_for(match: re.Match[str]) -> str:
                return secrets[StandIn.of(match)]

            attachment.headers = placing.headers_with(request.headers, secret_for)
            attachment.url = placing.url_with(request.url, PATTERN, secret_for)
        if credential := request.payload.credential:
            self._attach_named(call, request, credential, attachment)
        return attachment

    def _attach_named(
        self, call: Call[Any], request: Request, credential: Credential, attachment: Attachment
    ) -> None:
        header, is_in_url = credential.header.lower(), credential.place == "url"
        if header in _STRUCTURAL_HEADERS:
            message = f"a credential cannot go in the {credential.header} header"
            raise EffectError("ValueError", message)
        if is_in_url and not call.is_hop and not placing.has_marker(request.url):
            message = 'a credential with "in": "url" needs {credential} in the path or the query'
            raise EffectError("ValueError", message)
        is_bearer = not is_in_url and (header, credential.prefix.lower()) == _BEARER
        secret = credential.prefix + self._secret(
            call, StandIn(credential.ref), attachment, credential.about, is_bearer=is_bearer
        )
        if is_in_url:
            attachment.url = placing.url_with(attachment.url, placing.MARKER, lambda _: secret)
        else:
            others = attachment.headers.items()
            attachment.headers = {name: value for name, value in others if name.lower() != header}
            attachment.headers[credential.header] = secret

    def _secret(
        self,
        call: Call[Any],
        wanted: StandIn,
        attachment: Attachment,
        about: About | None = None,
        *,
        is_bearer: bool = False,
    ) -> str:
        ref, url = wanted.ref, attachment.url
        try:
            refs.check_ref(ref)
        except UsageError as error:
            raise EffectError("ValueError", str(error)) from None
        if ref == NO_REF and wanted.tag:
            raise EffectError("secret_host_mismatch", f"{wanted} stands for no credential's key")
        if url.scheme != "https" and not is_loopback(url.host):
            message = f"{ref} is never sent over plain HTTP; use https"
            raise EffectError("secret_host_mismatch", message)
        if wanted.tag:
            return self._keys.other_value(wanted, url)
        if not refs.is_oauth(self._config, ref):
            attachment.on_rejected.append(partial(self._keys.rejected.add, ref))
            return self._keys.value(call, ref, about or About(), url)
        with as_effect_errors():
            check_host(ref, find_provider(self._config, parse_ref(ref)[0]).hosts, url)
            try:
                token = self._accounts.access_token(call, ref)
            except KeyringUnusable as error:
                self._keys.park_if_approved(call, error.problem, str(error))
                raise
        # Sent in any other way, a 401 says nothing about the token.
        if is_bearer:
            attachment.on_rejected.append(partial(self._accounts.rejected, ref, token))
        return token

    def recall(self, ref: str, *, was_sent: bool) -> None:
        """An earlier process of this run knew the secrets of `ref`, so this one must scrub them."""
        if ref in self._recalled:
            return
        problem = None
        try:
            if refs.is_oauth(self._config, ref):
                self._accounts.grant(ref)
            elif refs.variable_set_for(self._config, ref) or keys.is_stored(self._store, ref):
                problem = self._keys.load(ref)
        except KeyringUnusable as error:
            problem = error.problem
        except EffectError:
            pass  # What cannot be a key was never sent.
        if problem and was_sent:
            message = f"the run used {ref}, and needs it again to keep it off the record. {problem}"
            raise Halt("interrupted", "keyring_unavailable", message)
        if not problem:
            self._recalled.add(ref)
