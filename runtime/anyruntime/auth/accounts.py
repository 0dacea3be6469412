"""Listing, connecting and disconnecting accounts. Needs no run; every method blocks."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec.structs import replace

from anyruntime.auth import keys, providers, refs
from anyruntime.auth.grants import Grants
from anyruntime.auth.providers import (
    Grant,
    OAuthClient,
    OAuthError,
    Provider,
    find_provider,
    parse_ref,
    ref_of,
)
from anyruntime.auth.vault import KeyringProblem, KeyringUnusable, keyring_problem
from anyruntime.config import UserConfig
from anyruntime.model.errors import UsageError
from anyruntime.model.values import Object
from anyruntime.places import Places

if TYPE_CHECKING:
    from anyruntime.auth.consent import ConsentPrompt

_SCOPE = re.compile(r"[!#-\[\]-~]{1,200}")
_MOST_SCOPES = 100


class Account(NamedTuple):
    """An OAuth account, and whether it is connected."""

    provider: str
    name: str | None
    """None for the provider's default account."""
    state: Literal["connected", "not connected", "expired", "unknown"]
    identity: str | None = None
    scopes: tuple[str, ...] = ()
    expires_at: float | None = None
    problem: str | None = None
    """Why the state is unknown."""

    @property
    def ref(self) -> str:
        return ref_of(self.provider, self.name)

    def as_json(self) -> Object:
        return {
            "provider": self.provider,
            "name": self.name,
            "ref": self.ref,
            "connected": self.state == "connected",
            "state": self.state,
            "account": self.identity,
            "scopes": list(self.scopes),
            "expiresAt": self.expires_at,
            "problem": self.problem,
        }


class Accounts:
    """Raises only UsageError, with a message fit to show."""

    def __init__(self, places: Places, config: UserConfig, *, uses_keyring: bool = True) -> None:
        self._places, self._config = places, config
        self.grants = Grants(places, uses_keyring=uses_keyring)

    def listing(self) -> list[Account]:
        """Every account, and one `not connected` row for each provider that has none."""
        found: list[Account] = []
        problem = None
        for provider, name in map(parse_ref, self.grants.stored_refs()):
            try:
                found += [] if problem else [self.status(provider, name)]
            except KeyringUnusable as error:
                problem = str(error)
            found += [Account(provider, name, "unknown", problem=problem)] if problem else []
        unused = set(providers.provider_names(self._config)) - {each.provider for each in found}
        found += [Account(provider, None, "not connected") for provider in unused]
        return sorted(found, key=lambda account: (account.provider, account.name or ""))

    def status(self, provider: str, account: str | None = None) -> Account:
        grant = self.grants.get(ref_of(provider, account))
        if grant is None:
            return Account(provider, account, "not connected")
        state: Literal["expired", "connected"] = "expired" if grant.needs_consent else "connected"
        return Account(
            provider, account, state, grant.identity, tuple(grant.scopes), grant.expires_at
        )

    def begin(
        self,
        provider: str,
        account: str | None = None,
        *,
        scopes: Iterable[str] | None = None,
        client_id: str | None = None,
        client_secret: str | None = None,
        timeout: float = 300,
        offers_memory: bool = False,
    ) -> "ConsentPrompt":
        """Start consent. Follow with the prompt's `wait` or `cancel`.

        Only a run can hold a grant in memory, so an unusable keyring is otherwise an error.
        """
        from anyruntime.auth.consent import ConsentPrompt

        found = find_provider(self._config, provider)
        asked = clean_scopes(found, scopes)
        problem = keyring_problem() if self.grants.uses_keyring else None
        if problem and not offers_memory:
            raise KeyringUnusable(problem)
        remembered = None if problem else self.grants.remembered_client(provider)
        earlier = None if problem else self.grants.get(ref_of(provider, account))
        if found.mcp_url:
            from anyruntime.auth import discovery

            found = self._with_keys(found)
            about, is_named = discovery.discover(found), client_id or found.client_id
            given = _client(found, client_id, client_secret, None) if is_named else None
            # A registration of our own goes with its grant, since its issuer may forget it.
            if remembered and remembered.issuer and remembered.issuer.redirect_uri:
                remembered = None
            known = [earlier.client if earlier else None, remembered]
            client = discovery.client_for(found, about, given, known)
            found, asked = found.at(client.issuer), asked or clean_scopes(found, about.scopes)
        else:
            client = _client(found, client_id, client_secret, remembered)
        if earlier and earlier.client.id == client.id:
            # The new grant replaces the old, and not every provider carries its scopes over.
            kept = [s for s in earlier.asked_scopes if earlier.covers([s], found)]
            asked = list(dict.fromkeys([*kept, *asked]))
        return ConsentPrompt(self.grants, found, account, client, asked, timeout, problem)

    def refresh(self, provider: Provider, ref: str) -> tuple[Grant, bool, KeyringProblem | None]:
        return self.grants.refresh(self._with_keys(provider), ref)

    def _with_keys(self, provider: Provider) -> Provider:
        """Put each key that its MCP server's headers name in the place of its ref."""
        headers = dict(provider.mcp_headers)
        named = {ref for server in self._config.mcp.values() for ref in server.key_refs}
        for name, ref in provider.mcp_headers.items():
            if ref in named:
                if not (key := keys.secret_of(self._places, self._config, ref)):
                    fix = f"Run `anyconsole secret set {ref}`."
                    raise OAuthError("not_configured", f"the header {name} has no key. {fix}")
                headers[name] = key
        return replace(provider, mcp_headers=headers)

    def disconnect(self, provider: str, account: str | None = None) -> bool | None:
        """Whether the provider confirmed the revocation; None if nothing was connected."""
        found = None
        # A grant must stay removable after its provider has left config.toml.
        with suppress(UsageError):
            found = self._with_keys(find_provider(self._config, provider))
        return self.grants.disconnect(found, ref_of(provider, account))


def clean_scopes(provider: Provider, scopes: Iterable[str] | None) -> list[str]:
    words = list(dict.fromkeys(" ".join(scopes or provider.default_scopes).split()))
    if len(words) > _MOST_SCOPES or not all(map(_SCOPE.fullmatch, words)):
        message = f"give at most {_MOST_SCOPES} scopes, each up to 200 plain ASCII characters."
        raise OAuthError("ValueError", message)
    return words


def _client(
    provider: Provider, given_id: str | None, secret: str | None, remembered: OAuthClient | None
) -> OAuthClient:
    client_id = given_id or provider.client_id or (remembered.id if remembered else None)
    if not client_id:
        raise OAuthError(
            "not_configured",
            f"{provider.name} needs the ID of an OAuth client that you have registered there. Run "
            f"`anyconsole auth connect {provider.name} --client-id ID`, or set client_id under "
            f"[oauth.{provider.name}] in config.toml.",
        )
    if provider.client_id in (None, client_id):
        secret = secret or refs.value_in(provider.client_secret_env)
    if remembered and remembered.id == client_id:
        secret = secret or remembered.secret
    return OAuthClient(client_id, secret)
