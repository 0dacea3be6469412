"""What a provider has granted, and when that needs renewing."""

import time

import msgspec

from anyruntime.auth.providers import Issuer, Provider

REQUEST_SECONDS = 30.0

# A provider may honour these and leave them out of its answer, or rename them.
_UNREPORTED_SCOPES = frozenset({"openid", "email", "profile", "offline_access"})


class Client(msgspec.Struct, frozen=True, omit_defaults=True):
    """The OAuth client that the user registered with a provider."""

    id: str
    secret: str | None = None
    issuer: Issuer | None = None

    def __repr__(self) -> str:
        return f"Client({self.id!r})"


class Grant(msgspec.Struct, frozen=True, kw_only=True):
    """One account's tokens, as the keyring holds them."""

    client: Client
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
