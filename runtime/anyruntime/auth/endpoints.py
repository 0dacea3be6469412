"""A provider's endpoints, through authlib's OAuth 2 client. Slow to import."""

import base64
import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, quote

import httpx
import msgspec
from authlib.oauth2 import ClientAuth, OAuth2Client, OAuth2Error

from anyruntime.auth.discovery import fetch
from anyruntime.auth.providers import Grant, OAuthClient, OAuthError, Provider
from anyruntime.auth.scrub import Scrubber

_REFRESH_MARGIN_SECONDS = 120
_DEAD_GRANT = (
    *("invalid_grant", "bad_refresh_token", "invalid_refresh_token"),  # RFC 6749, GitHub, Slack
    *("interaction_required", "consent_required", "login_required"),  # OpenID Connect, Microsoft
)
_AUTH_METHODS = {"post_body": "client_secret_post", "basic": "client_secret_basic", "none": "none"}


class _Session:
    """authlib's transport."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider

    def post(self, url: str, data: Any, headers: Any, auth: ClientAuth) -> httpx.Response:
        _, headers, form = auth.prepare("POST", url, dict(headers), str(httpx.QueryParams(data)))
        return self.send("POST", url, headers, content=form)

    def send(self, method: str, url: str, headers: Any, **request: Any) -> httpx.Response:
        """The answer as the standard has it: JSON, with `error` if it is a failure."""
        headers = {**headers, "Accept": "application/json"}
        reply, body = fetch(self._provider, method, url, headers=headers, **request)
        answer = _fields(body.decode(errors="replace"), self._provider.token_field)
        if not reply.is_success:
            answer.setdefault("error", f"HTTP {reply.status_code}")
        return httpx.Response(200, content=json.dumps(answer))


def _fields(body: str, token_field: str | None) -> dict[str, str]:
    """As text, and without what authlib would trip on."""
    try:
        answer = json.loads(body)
    except (ValueError, RecursionError):
        answer = dict(parse_qsl(body.strip()))
    if not isinstance(answer, dict):
        return {}
    if isinstance(nested := answer.get(token_field), dict) and "access_token" in nested:
        answer = nested
    fields = {name: value for name, value in answer.items() if value and isinstance(value, str)}
    fields |= {"error": str(answer["error"])} if answer.get("error") else {}
    lifetime = re.fullmatch(r"([0-9]{1,10})(\.[0-9]+)?", str(answer.get("expires_in")))
    return fields | {"expires_at": "", "expires_in": lifetime[1] if lifetime else ""}


def _oauth(provider: Provider, client: OAuthClient) -> OAuth2Client[Any, httpx.Response]:
    method = _AUTH_METHODS[provider.client_auth if client.secret else "none"]
    return OAuth2Client(
        _Session(provider), client.id, client.secret, method, method, code_challenge_method="S256"
    )


def consent_url(
    provider: Provider, asked: Grant, state: str, verifier: str, redirect_uri: str
) -> str:
    scopes = {provider.scope_parameter: provider.scope_separator.join(asked.scopes)}
    url, _ = _oauth(provider, asked.client).create_authorization_url(
        provider.authorize_url, state, verifier, redirect_uri=redirect_uri
    )
    more = {name: value for name, value in (scopes | provider.auth_params).items() if value}
    return str(httpx.URL(url).copy_merge_params(more))


def redeem(provider: Provider, asked: Grant, code: str, verifier: str, redirect_uri: str) -> Grant:
    try:
        token = _oauth(provider, asked.client).fetch_token(
            provider.token_url,
            code=code,
            code_verifier=verifier,
            redirect_uri=redirect_uri,
            **_resource(asked),
        )
    except OAuth2Error as error:
        said = _refusal(provider, error, [*asked.secrets, code, verifier])
        raise OAuthError("token_exchange_failed", said) from None
    return _updated(asked, token)


def _resource(grant: Grant) -> dict[str, Any]:
    return {"resource": grant.client.issuer.resource} if grant.client.issuer else {}


def refresh(provider: Provider, grant: Grant) -> Grant:
    provider = provider.at(grant.client.issuer)
    try:
        token = _oauth(provider, grant.client).refresh_token(
            provider.token_url, grant.refresh_token, **_resource(grant)
        )
    except OAuth2Error as error:
        kind = "oauth_reconsent_required" if error.error in _DEAD_GRANT else "token_exchange_failed"
        raise OAuthError(kind, _refusal(provider, error, grant.secrets)) from None
    return _updated(grant, token)


def revoke(provider: Provider, grant: Grant) -> bool:
    """Best effort: whether the provider confirmed it."""
    provider = provider.at(grant.client.issuer)
    url, client = provider.revoke_url, grant.client
    if not url:
        return False
    try:
        if provider.revocation == "github":
            url = url.replace("{client_id}", quote(client.id, safe=""))
            body, auth = {"access_token": grant.access_token}, (client.id, client.secret or "")
            answers = [_Session(provider).send("DELETE", url, {}, json=body, auth=auth)]
        else:
            # Not every provider takes the access token down with the refresh token.
            tokens = {"refresh_token": grant.refresh_token, "access_token": grant.access_token}
            oauth = _oauth(provider, client)
            answers = [oauth.revoke_token(url, each, hint) for hint, each in tokens.items() if each]
    except OAuthError:
        return False
    return "error" not in answers[0].json()


def _refusal(provider: Provider, error: OAuth2Error, sent: list[str]) -> str:
    said = ": ".join(filter(None, [error.error, error.description]))
    scrubber = Scrubber().including([*sent, *provider.mcp_headers.values()])
    return f"{provider.name} gave no token ({scrubber.text(said)[:300]})."


def _updated(earlier: Grant, token: dict[str, Any]) -> Grant:
    if not re.fullmatch(r"[!-~]+", token.get("access_token", "")):
        raise OAuthError("token_exchange_failed", "the provider's answer holds no access token.")
    expires_at, refresh_at = token.get("expires_at") or None, None
    if expires_at:
        # A token that lives for less than the margin would be refreshed at every call.
        refresh_at = expires_at - min(_REFRESH_MARGIN_SECONDS, int(token["expires_in"]) / 2)
    return msgspec.structs.replace(
        earlier,
        access_token=token["access_token"],
        refresh_token=token.get("refresh_token"),
        scopes=token.get("scope", "").replace(",", " ").split() or earlier.scopes,
        identity=_email_in(token.get("id_token", "")) or earlier.identity,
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
