"""OAuth providers, as shipped and as config.toml changes them, and what they grant."""

import re
import time
from functools import cache
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec

from anyruntime.auth import refs
from anyruntime.config import McpServer, UserConfig
from anyruntime.files import read_toml
from anyruntime.hosts import is_loopback, origin_of
from anyruntime.model.errors import UsageError

# These carry the flow's protection, so no setting may replace them.
_OWN_PARAMETERS = frozenset(
    {"response_type", "client_id", "redirect_uri", "scope", "state"}
    | {"code_challenge", "code_challenge_method"}
)
REQUEST_SECONDS = 30.0

# A provider may honour these and leave them out of its answer, or rename them.
_UNREPORTED_SCOPES = frozenset({"openid", "email", "profile", "offline_access"})


class OAuthError(UsageError):
    """`type` is what a program sees."""

    def __init__(self, type: str, message: str) -> None:
        super().__init__(message)
        self.type = type


class Issuer(msgspec.Struct, frozen=True):
    """Who issues the tokens of an MCP server, as discovery found it. It is kept with the grant."""

    id: str
    resource: str
    authorize_url: str
    token_url: str
    revoke_url: str | None
    client_auth: Literal["post_body", "basic", "none"]
    names_itself: bool = False
    """Its answers carry `iss`."""
    redirect_uri: str | None = None
    """The one that we registered ourselves with."""


class Provider(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An OAuth provider's endpoints, hosts and dialect."""

    name: str
    authorize_url: str
    token_url: str
    hosts: list[str] = []
    revoke_url: str | None = None
    client_id: str | None = None
    client_secret_env: str | None = None
    client_auth: Literal["post_body", "basic", "none"] = "post_body"
    default_scopes: list[str] = []
    auth_params: dict[str, str] = {}
    redirect_uri: str = "http://127.0.0.1:0/oauth/callback"
    """Port 0 stands for any free port."""
    revocation: Literal["rfc7009", "github"] = "rfc7009"
    scope_parameter: str = "scope"
    scope_separator: str = " "
    token_field: str | None = None
    """The object inside a token response that holds the user's token."""
    included_scopes: dict[str, list[str]] = {}
    """For a scope, the narrower ones that come with it and are left out of an answer."""
    mcp_url: str | None = None
    """The MCP server that it signs in to. Its endpoints are then empty until `at` an Issuer."""
    mcp_headers: dict[str, str] = {}
    """That server's `headers`, which go to its origin alone. A value may be the ref of a key."""

    def at(self, issuer: Issuer | None) -> "Provider":
        if issuer is None:
            return self
        return msgspec.structs.replace(
            self,
            authorize_url=issuer.authorize_url,
            token_url=issuer.token_url,
            revoke_url=issuer.revoke_url,
            client_auth=issuer.client_auth,
            redirect_uri=issuer.redirect_uri or self.redirect_uri,
            auth_params=self.auth_params | {"resource": issuer.resource},
        )


@cache
def _shipped() -> dict[str, Any]:
    return read_toml(Path(__file__).with_suffix(".toml"))


def provider_names(config: UserConfig) -> list[str]:
    return sorted({*_shipped(), *config.oauth, *_mcp_servers(config)})


def credential_of(config: UserConfig, server: str) -> str | None:
    """The ref that an MCP server signs in with: that of its table, or an account in its name."""
    settings = config.mcp.get(server)
    if settings and settings.url and not (settings.credential or _has_endpoints(config, server)):
        return ref_of(server, None)
    return settings.credential if settings else None


def account_called(config: UserConfig, name: str, account: str | None) -> tuple[str, str | None]:
    """`name` is a provider, or else an MCP server that signs in with an account of one."""
    ref = None if name in provider_names(config) else credential_of(config, name)
    if not (ref and refs.is_oauth(config, ref)):
        return name, account
    return parse_ref(ref)[0], account or parse_ref(ref)[1]


def _has_endpoints(config: UserConfig, name: str) -> bool:
    return name in _shipped() or bool(name in config.oauth and config.oauth[name].authorize_url)


def _mcp_servers(config: UserConfig) -> dict[str, McpServer]:
    """By provider, the MCP server whose endpoints are to be discovered."""
    servers: dict[str, McpServer] = {}
    for server, settings in config.mcp.items():
        ref = credential_of(config, server)
        if settings.url and ref and refs.is_oauth(config, ref):
            servers.setdefault(parse_ref(ref)[0], settings)
    return {name: each for name, each in servers.items() if not _has_endpoints(config, name)}


def find_provider(config: UserConfig, name: str) -> Provider:
    if name not in (names := provider_names(config)):
        raise OAuthError(
            "not_configured",
            f"no provider is called {name[:80]!r}. There are {', '.join(names)}; "
            "add others under [oauth.NAME] in config.toml.",
        )
    changes = msgspec.structs.asdict(config.oauth[name]) if name in config.oauth else {}
    given = {key: value for key, value in changes.items() if value is not None}
    if (server := _mcp_servers(config).get(name)) and (url := server.url):
        given = {"hosts": [url.split("/")[2]], "authorize_url": "", "token_url": "", **given}
        given |= {"mcp_url": url, "mcp_headers": server.headers}
    try:
        provider = msgspec.convert({**_shipped().get(name, {}), **given, "name": name}, Provider)
        _check(provider)
        return msgspec.structs.replace(provider, hosts=refs.clean_hosts(provider.hosts))
    except (msgspec.ValidationError, UsageError) as error:
        raise OAuthError("not_configured", f"config.toml, [oauth.{name}]: {error}") from None


def _check(provider: Provider) -> None:
    if not re.fullmatch(r"[\w-]+", provider.name):
        raise UsageError("a provider's name holds only letters, digits, `_` and `-`.")
    for key in ("authorize_url", "token_url", "revoke_url", "redirect_uri"):
        url = getattr(provider, key)
        if url and not is_protected(url):
            raise UsageError(f"{key} must be an https URL, or http to a loopback address.")
    if provider.mcp_url and not is_protected(provider.mcp_url):
        raise UsageError("no token goes over plain HTTP; give the MCP server an https url.")
    has_endpoints = provider.mcp_url or (provider.authorize_url and provider.token_url)
    if not (has_endpoints and provider.redirect_uri):
        raise UsageError("authorize_url, token_url and redirect_uri cannot be empty.")
    if taken := _OWN_PARAMETERS.intersection(provider.auth_params):
        raise UsageError(f"auth_params cannot set {min(taken)}; remove it.")


def is_protected(url: str) -> bool:
    if origin_of(url) is None:
        return False
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))


def ref_of(provider: str, account: str | None) -> str:
    if account is not None and not re.fullmatch(r"[\w.@+-]{1,100}", account):
        raise OAuthError("ValueError", "an account's name is 1 to 100 letters, digits and `_.@+-`.")
    return refs.OAUTH_PREFIX + provider + (f".{account}" if account else "")


def parse_ref(ref: str) -> tuple[str, str | None]:
    provider, _, account = ref.removeprefix(refs.OAUTH_PREFIX).partition(".")
    return provider, account or None


def connect_command(provider: str, account: str | None) -> str:
    return f"`anyconsole auth connect {provider}{f' --account {account}' if account else ''}`"


class OAuthClient(msgspec.Struct, frozen=True, omit_defaults=True):
    """The OAuth client that the user registered with a provider."""

    id: str
    secret: str | None = None
    issuer: Issuer | None = None

    def __repr__(self) -> str:
        return f"OAuthClient({self.id!r})"


class Grant(msgspec.Struct, frozen=True, kw_only=True):
    """One account's tokens, as the keyring holds them."""

    client: OAuthClient
    access_token: str = ""
    refresh_token: str | None = None
    scopes: list[str] = []
    asked_scopes: list[str] = []
    identity: str | None = None
    """The email address in the ID token: for display, never for a decision."""
    expires_at: float | None = None
    refresh_at: float | None = None
    is_rejected: bool = False
    """A server answered the access token with 401."""

    def __repr__(self) -> str:
        return f"Grant(scopes={self.scopes})"

    @property
    def secrets(self) -> list[str]:
        return list(filter(None, [self.access_token, self.refresh_token, self.client.secret]))

    @property
    def needs_refresh(self) -> bool:
        return bool(self.refresh_token) and (self.is_rejected or _has_passed(self.refresh_at))

    @property
    def needs_consent(self) -> bool:
        return not (self.refresh_token or self.is_live)

    @property
    def is_live(self) -> bool:
        return not (self.is_rejected or _has_passed(self.expires_at))

    def covers(self, scopes: list[str], provider: Provider) -> bool:
        included = provider.included_scopes
        narrower = (scope for granted in self.scopes for scope in included.get(granted, ()))
        unreported = _UNREPORTED_SCOPES.intersection(self.asked_scopes)
        return set(scopes) <= {*self.scopes, *narrower, *unreported}


def _has_passed(moment: float | None) -> bool:
    return moment is not None and moment <= time.time()
