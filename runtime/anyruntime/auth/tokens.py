"""Talking to a provider's token and revocation endpoints."""

import base64
import json
import re
import time
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus

import httpx
import msgspec

from anyruntime.auth.providers import OAuthError, Provider
from anyruntime.auth.scrub import Scrubber
from anyruntime.model.values import Object

REQUEST_SECONDS = 30.0

_REFRESH_MARGIN_SECONDS = 120
_RESPONSE_BYTES = 1 << 20
# The standard's name for a dead refresh token, then GitHub's and Slack's.
_DEAD_GRANT = ("invalid_grant", "bad_refresh_token", "invalid_refresh_token")
# A provider may honour these and leave them out of its answer, or rename them.
_UNREPORTED_SCOPES = frozenset({"openid", "email", "profile", "offline_access"})
_SECRET_FIELDS = ("code", "code_verifier", "refresh_token", "token")


class Client(msgspec.Struct, frozen=True):
    id: str
    secret: str | None = None

    def __repr__(self) -> str:
        return f"Client({self.id!r})"


class Grant(msgspec.Struct, frozen=True, kw_only=True):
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

    def covers(self, scopes: list[str]) -> bool:
        return set(scopes) <= {*self.scopes, *_UNREPORTED_SCOPES.intersection(self.asked_scopes)}


def _has_passed(moment: float | None) -> bool:
    return moment is not None and moment <= time.time()


def redeem(provider: Provider, asked: Grant, code: str, verifier: str, redirect_uri: str) -> Grant:
    form = {"code": code, "code_verifier": verifier, "redirect_uri": redirect_uri}
    return _request_tokens(provider, asked, {"grant_type": "authorization_code", **form})


def refresh(provider: Provider, grant: Grant) -> Grant:
    form = {"grant_type": "refresh_token", "refresh_token": grant.refresh_token or ""}
    return _request_tokens(provider, grant, form)


def revoke(provider: Provider, grant: Grant) -> bool:
    """Best effort: whether the provider confirmed it."""
    url, client = provider.revoke_url, grant.client
    if not url:
        return False
    try:
        if provider.revocation == "github":
            url = url.replace("{client_id}", quote(client.id, safe=""))
            body, auth = {"access_token": grant.access_token}, (client.id, client.secret or "")
            return _is_success(*_send("DELETE", url, json=body, auth=auth))
        tokens = {"refresh_token": grant.refresh_token, "access_token": grant.access_token}
        # Not every provider takes the access token down with the refresh token.
        confirmed = [
            _is_success(*_post(provider, url, client, {"token": token, "token_type_hint": hint}))
            for hint, token in tokens.items()
            if token
        ]
        return confirmed[0]
    except OAuthError:
        return False


def _is_success(status: int, answer: Object) -> bool:
    return 200 <= status < 300 and not answer.get("error")


def _request_tokens(provider: Provider, earlier: Grant, form: dict[str, str]) -> Grant:
    status, answer = _post(provider, provider.token_url, earlier.client, form)
    if not _is_success(status, answer):
        sent = [*earlier.secrets, *(form[name] for name in _SECRET_FIELDS if name in form)]
        said = Scrubber().including(sent).text(complaint(answer))[:300] or f"HTTP {status}"
        is_dead = "refresh_token" in form and answer.get("error") in _DEAD_GRANT
        kind = "oauth_reconsent_required" if is_dead else "token_exchange_failed"
        raise OAuthError(kind, f"{provider.name} gave no token ({said}).")
    nested = answer.get(provider.token_field or "")
    return _updated(
        earlier, nested if isinstance(nested, dict) and "access_token" in nested else answer
    )


def complaint(answer: Object) -> str:
    return ": ".join(str(answer[key]) for key in ("error", "error_description") if answer.get(key))


def _updated(earlier: Grant, answer: Object) -> Grant:
    def text(key: str) -> str:
        return answer[key] if isinstance(answer.get(key), str) else ""

    if not re.fullmatch(r"[!-~]+", text("access_token")):
        raise OAuthError("token_exchange_failed", "the provider's answer holds no access token.")
    expires_at = refresh_at = None
    if re.fullmatch(r"\d{1,10}(\.\d+)?", str(answer.get("expires_in"))):
        lifetime = float(answer["expires_in"])
        expires_at = int(time.time() + lifetime)
        # A token that lives for less than the margin would be refreshed at every call.
        refresh_at = expires_at - min(_REFRESH_MARGIN_SECONDS, lifetime / 2)
    return msgspec.structs.replace(
        earlier,
        access_token=text("access_token"),
        refresh_token=text("refresh_token") or earlier.refresh_token,
        scopes=text("scope").replace(",", " ").split() or earlier.scopes,
        identity=_email_in(text("id_token")) or earlier.identity,
        expires_at=expires_at,
        refresh_at=refresh_at,
        is_rejected=False,
    )


def _email_in(id_token: str) -> str | None:
    with suppress(ValueError, IndexError, msgspec.DecodeError):
        match msgspec.json.decode(base64.urlsafe_b64decode(id_token.split(".")[1] + "==")):
            case {"email": str(email)}:
                return email
    return None


def _post(provider: Provider, url: str, client: Client, form: dict[str, str]) -> tuple[int, Object]:
    if client.secret and provider.client_auth == "basic":
        auth = (quote_plus(client.id), quote_plus(client.secret))
        return _send("POST", url, data=form, auth=auth)
    form = {**form, "client_id": client.id}
    if client.secret and provider.client_auth == "post_body":
        form["client_secret"] = client.secret
    return _send("POST", url, data=form)


def _send(method: str, url: str, **request: Any) -> tuple[int, Object]:
    """Never follows a redirect, and has its own connection, which outlives a stopped run's."""
    headers = {"Accept": "application/json", "User-Agent": "anyconsole"}
    body, deadline = b"", time.monotonic() + REQUEST_SECONDS
    try:
        with (
            # A proxy would read a token that travels in the clear.
            httpx.Client(trust_env=httpx.URL(url).scheme == "https") as client,
            client.stream(
                method, url, headers=headers, timeout=REQUEST_SECONDS, **request
            ) as reply,
        ):
            for piece in reply.iter_bytes():
                body += piece
                if len(body) > _RESPONSE_BYTES or time.monotonic() > deadline:
                    raise ValueError("its answer does not end")
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, ImportError) as error:
        # A protocol error quotes what the server sent.
        cause = type(error).__name__ if isinstance(error, httpx.ProtocolError) else error
        raise OAuthError("token_exchange_failed", f"no answer from {url}: {cause}") from None
    return reply.status_code, _parsed(body.decode(errors="replace"))


def _parsed(body: str) -> Object:
    try:
        answer = json.loads(body)
    except (ValueError, RecursionError):
        return dict(parse_qsl(body.strip()))
    return answer if isinstance(answer, dict) else {}
