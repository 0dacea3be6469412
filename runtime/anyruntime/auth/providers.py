"""OAuth providers: those that ship, changed and added to by config.toml."""

import re
from functools import cache
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec

from anyruntime.auth import refs
from anyruntime.config import Config
from anyruntime.files import read_toml
from anyruntime.hosts import is_loopback, origin_of
from anyruntime.model.errors import UsageError

# These carry the flow's protection, so no setting may replace them.
_OWN_PARAMETERS = frozenset(
    {"response_type", "client_id", "redirect_uri", "scope", "state"}
    | {"code_challenge", "code_challenge_method"}
)


class OAuthError(UsageError):
    """`type` is what a program sees."""

    def __init__(self, type: str, message: str) -> None:
        super().__init__(message)
        self.type = type


class Provider(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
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


@cache
def _shipped() -> dict[str, Any]:
    return read_toml(Path(__file__).with_suffix(".toml"))


def provider_names(config: Config) -> list[str]:
    return sorted({*_shipped(), *config.oauth})


def find_provider(config: Config, name: str) -> Provider:
    if name not in (names := provider_names(config)):
        raise OAuthError(
            "not_configured",
            f"no provider is called {name[:80]!r}. There are {', '.join(names)}; "
            "add others under [oauth.NAME] in config.toml.",
        )
    changes = msgspec.structs.asdict(config.oauth[name]) if name in config.oauth else {}
    given = {key: value for key, value in changes.items() if value is not None}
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
        if url and not _is_protected(url):
            raise UsageError(f"{key} must be an https URL, or http to a loopback address.")
    if not (provider.authorize_url and provider.token_url and provider.redirect_uri):
        raise UsageError("authorize_url, token_url and redirect_uri cannot be empty.")
    if taken := _OWN_PARAMETERS.intersection(provider.auth_params):
        raise UsageError(f"auth_params cannot set {min(taken)}; remove it.")


def _is_protected(url: str) -> bool:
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
