"""Finding who issues the tokens of an MCP server, and registering there as a client."""

import re
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import httpx
import msgspec
from msgspec.structs import replace

from anyruntime import proxies
from anyruntime.auth.providers import (
    REQUEST_SECONDS,
    Issuer,
    OAuthClient,
    OAuthError,
    Provider,
    is_protected,
)
from anyruntime.hosts import is_loopback, is_within, origin_of

T = TypeVar("T")

_RESPONSE_BYTES = 1 << 20
_METHODS = {"none": "none", "client_secret_basic": "basic", "client_secret_post": "post_body"}


class _Resource(msgspec.Struct):
    """A server's metadata (RFC 9728)."""

    resource: str
    authorization_servers: list[str]
    scopes_supported: list[str] | None = None


class _Authority(msgspec.Struct):
    """An authorization server's metadata (RFC 8414)."""

    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    registration_endpoint: str | None = None
    revocation_endpoint: str | None = None
    scopes_supported: list[str] | None = None
    code_challenge_methods_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    authorization_response_iss_parameter_supported: bool | None = None


class _Registered(msgspec.Struct):
    """The answer to a registration (RFC 7591)."""

    client_id: str
    client_secret: str | None = None
    token_endpoint_auth_method: str | None = None


class Discovered(NamedTuple):
    """What a server and its issuer say of themselves."""

    issuer: Issuer
    scopes: list[str]
    authority: _Authority


def discover(provider: Provider) -> Discovered:
    url = provider.mcp_url or ""
    challenge = _challenge(provider, url)
    named = _parameter(challenge, "resource_metadata")
    origin, path = _split(url)
    well_known = f"{origin}/.well-known/oauth-protected-resource"
    # A server with no such metadata is its own authorization server.
    about = _first([named] if named else [well_known + path, well_known], _Resource, provider)
    about = about or _Resource(url, [origin])
    if not (is_within(url, about.resource) and about.authorization_servers):
        raise _unusable(url, f"its metadata describes {about.resource[:200]}, or names no issuer")
    authority = _authority(about.authorization_servers[0], provider)
    methods = authority.token_endpoint_auth_methods_supported or ["client_secret_basic"]
    issuer = Issuer(
        authority.issuer,
        about.resource,
        authority.authorization_endpoint,
        authority.token_endpoint,
        authority.revocation_endpoint,
        "basic" if "client_secret_basic" in methods else "post_body",
        names_itself=bool(authority.authorization_response_iss_parameter_supported),
    )
    scopes = _parameter(challenge, "scope").split() or about.scopes_supported or []
    if scopes and "offline_access" in (authority.scopes_supported or ()):
        scopes = [*scopes, "offline_access"]
    return Discovered(issuer, scopes, authority)


def _authority(issuer: str, provider: Provider) -> _Authority:
    url = provider.mcp_url or ""
    origin, path = _split(_checked(issuer, url))
    places = [
        f"{origin}/.well-known/oauth-authorization-server{path}",
        f"{origin}/.well-known/openid-configuration{path}",
        f"{origin}{path}/.well-known/openid-configuration",
    ]
    if not (found := _first(places, _Authority, provider)):
        raise _unusable(url, f"{issuer[:200]} publishes no OAuth metadata")
    if found.issuer.rstrip("/") != issuer.rstrip("/"):
        raise _unusable(url, f"the metadata of {issuer[:200]} is that of {found.issuer[:200]}")
    if "S256" not in (found.code_challenge_methods_supported or ()):
        raise _unusable(url, f"{issuer[:200]} does not offer PKCE")
    optional = filter(None, (found.registration_endpoint, found.revocation_endpoint))
    for endpoint in (found.authorization_endpoint, found.token_endpoint, *optional):
        _checked(endpoint, url)
    return found


def client_for(
    provider: Provider,
    found: Discovered,
    given: OAuthClient | None,
    earlier: Iterable[OAuthClient | None],
) -> OAuthClient:
    """The client that the user names, or one that this issuer knows already, or a new one."""
    known = [c for c in earlier if c and c.issuer and c.issuer.id == found.issuer.id]
    if given:
        secret = given.secret or next((c.secret for c in known if c.id == given.id), None)
        return OAuthClient(given.id, secret, found.issuer)
    for client in known:
        assert client.issuer is not None
        uri = client.issuer.redirect_uri
        if uri is None or _with_free_port(uri):
            kept = {"redirect_uri": uri, "client_auth": client.issuer.client_auth}
            return replace(client, issuer=replace(found.issuer, **kept))
    return _register(provider, found)


def _register(provider: Provider, found: Discovered) -> OAuthClient:
    authority, issuer = found.authority, found.issuer
    fix = f"Register one there, and run `anyconsole auth connect {provider.name} --client-id ID`."
    if not authority.registration_endpoint:
        raise OAuthError("not_configured", f"{issuer.id} registers no client by itself. {fix}")
    offered = authority.token_endpoint_auth_methods_supported or ["client_secret_basic"]
    method = next((each for each in _METHODS if each in offered), "none")
    # Many issuers compare the port too, so it is chosen now.
    uri = _with_free_port(provider.redirect_uri) or provider.redirect_uri
    request = {
        "client_name": "anyconsole",
        "application_type": "native",
        "redirect_uris": [uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    }
    reply, body = fetch(provider, "POST", authority.registration_endpoint, json=request)
    if not (answer := _decoded(reply, body, _Registered)):
        said = f"HTTP {reply.status_code}"
        raise OAuthError("not_configured", f"{issuer.id} refused to register us ({said}). {fix}")
    client_auth = _METHODS.get(answer.token_endpoint_auth_method or method, issuer.client_auth)
    issuer = replace(issuer, redirect_uri=uri, client_auth=client_auth)
    return OAuthClient(answer.client_id, answer.client_secret, issuer)


def _with_free_port(uri: str) -> str | None:
    """`uri` with a port for its port 0. None if its own is taken."""
    parts = urlsplit(uri)
    if parts.scheme != "http":
        return uri
    host = "127.0.0.1" if parts.hostname == "localhost" else parts.hostname or ""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with suppress(OSError), socket.create_server((host, parts.port or 0), family=family) as probe:
        netloc = f"{re.sub(r':[0-9]+$', '', parts.netloc)}:{probe.getsockname()[1]}"
        return parts._replace(netloc=netloc).geturl()
    return None


def _challenge(provider: Provider, url: str) -> str:
    request = {"jsonrpc": "2.0", "id": 0, "method": "tools/list", "params": {}}
    headers = {"Accept": "application/json, text/event-stream"}
    reply, _ = fetch(provider, "POST", url, reads_body=False, json=request, headers=headers)
    return str(reply.headers.get("www-authenticate", ""))


def _parameter(challenge: str, name: str) -> str:
    found = re.search(rf'(?:^|[\s,]){name}\s*=\s*(?:"([^"]*)"|([^\s,]+))', challenge)
    return (found[1] or found[2] or "") if found else ""


def _first(places: list[str], shape: type[T], provider: Provider) -> T | None:
    for place in dict.fromkeys(places):
        answer = fetch(provider, "GET", _checked(place, provider.mcp_url or ""))
        if found := _decoded(*answer, shape):
            return found
    return None


def _decoded(reply: httpx.Response, body: bytes, shape: type[T]) -> T | None:
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        return msgspec.json.decode(body, type=shape) if reply.is_success else None
    return None


def fetch(
    provider: Provider, method: str, url: str, reads_body: bool = True, **request: Any
) -> tuple[httpx.Response, bytes]:
    """Send one request of a sign-in. It follows no redirect, and outlives a stopped run."""
    body, deadline = b"", time.monotonic() + REQUEST_SECONDS
    try:
        is_the_server = provider.mcp_url and origin_of(url) == origin_of(provider.mcp_url)
        headers = httpx.Headers({"Accept": "application/json", "User-Agent": "anyconsole"})
        headers.update(provider.mcp_headers if is_the_server else {})
        # A proxy would read a token that travels in the clear.
        proxy = proxies.proxy_for(httpx.URL(url)) if url.lower().startswith("https:") else None
        with (
            proxies.new_client(proxy, timeout=REQUEST_SECONDS, headers=headers) as client,
            client.stream(method, url, **request) as reply,
        ):
            for piece in reply.iter_bytes() if reads_body else ():
                body += piece
                if len(body) > _RESPONSE_BYTES or time.monotonic() > deadline:
                    raise ValueError("its answer does not end")
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, ImportError) as error:
        # A protocol error quotes what was sent.
        cause = type(error).__name__ if isinstance(error, httpx.ProtocolError) else error
        message = f"no answer from {_shown(url)}: {cause}"
        raise OAuthError("token_exchange_failed", message) from None
    return reply, body


def _checked(address: str, url: str) -> str:
    """A server elsewhere must not send us to a service on this machine."""
    is_local = is_protected(address) and is_loopback(urlsplit(address).hostname or "")
    if not is_protected(address) or (is_local and not is_loopback(urlsplit(url).hostname or "")):
        raise _unusable(url, f"it points to {address[:200]}, which is no remote https URL")
    return address


def _split(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/")


def _shown(url: str) -> str:
    """A server's query may hold its key."""
    return url.partition("?")[0]


def _unusable(url: str, why: str) -> OAuthError:
    fix = "If it takes a key, name that as its `credential`; or give its endpoints in [oauth.NAME]."
    return OAuthError("not_configured", f"cannot sign in to {_shown(url)}: {why}. {fix}")
