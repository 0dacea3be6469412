"""Which proxy the environment names for a URL. httpx's own reading fails on common settings."""

import ipaddress
import os
import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx

from anyruntime.hosts import DEFAULT_PORTS, canonical_host, is_loopback, split_port

C = TypeVar("C")

_SETTING = re.compile(r"(?:https?|all)_proxy|ssl_cert_(?:file|dir)", re.IGNORECASE)
_NAME = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*")

_Network = ipaddress.IPv4Network | ipaddress.IPv6Network


class SettingsError(ValueError):
    """The proxy or CA variables cannot be used."""


def _variable(name: str) -> str:
    return (os.environ.get(name) or os.environ.get(name.upper(), "")).strip()


def proxy_of_scheme(scheme: str) -> str | None:
    proxy = _variable(f"{scheme}_proxy") or _variable("all_proxy")
    return (proxy if "://" in proxy else f"http://{proxy}") if proxy else None


def proxy_for(url: httpx.URL) -> str | None:
    """A loopback address always goes direct: to a proxy it would mean another machine."""
    proxy = proxy_of_scheme(url.scheme)
    host = canonical_host(url.raw_host.decode()) if proxy else ""
    if not proxy or is_loopback(host):
        return None
    port = str(url.port or DEFAULT_PORTS.get(url.scheme))
    for entry in filter(None, map(_exemption, _entries())):
        if entry[1] in ("", port) and _covers(entry[0], host):
            return None
    return proxy


def unreadable_exemptions() -> list[str]:
    """The entries of NO_PROXY that are skipped."""
    return [entry for entry in _entries() if _exemption(entry) is None]


def _entries() -> list[str]:
    return _variable("no_proxy").replace(",", " ").split()


def _exemption(entry: str) -> tuple[str | _Network, str] | None:
    """A domain or a range of addresses, and its port or ""."""
    host, port = split_port(re.sub(r"^\w+://", "", entry))
    if port and not port.isdecimal():
        return None
    try:
        return ipaddress.ip_network(re.sub(r"[\[\]]", "", host), strict=False), port
    except ValueError:
        domain = canonical_host(host.removeprefix("*.").removeprefix("."))
        return (domain, port) if domain == "*" or _NAME.fullmatch(domain) else None


def _covers(exempt: str | _Network, host: str) -> bool:
    if isinstance(exempt, str):
        return exempt in ("*", host) or host.endswith(f".{exempt}")
    try:
        return ipaddress.ip_address(host) in exempt
    except ValueError:
        return False


def new_client(proxy: str | None, **options: Any) -> httpx.Client:
    """A client that takes nothing from the environment but the certificates to trust."""
    return _new(httpx.Client, proxy, options)


def pool_settings(
    proxy: str | None, *, uses_tls: bool
) -> tuple[httpx.Proxy | None, ssl.SSLContext | None]:
    """Loading the certificates takes as long as a hundred requests, so plain HTTP goes without."""
    with _explained():
        through = httpx.Proxy(proxy) if proxy else None
        return through, httpx.create_ssl_context() if proxy or uses_tls else None


def new_client_for(url: str, kind: Callable[..., C], **options: Any) -> C:
    """As `new_client`, of any class that takes httpx's options, with the proxy for `url`."""
    with _explained():
        proxy = proxy_for(httpx.URL(url))
    return _new(kind, proxy, options)


def _new(kind: Callable[..., C], proxy: str | None, options: dict[str, Any]) -> C:
    with _explained():
        return kind(proxy=proxy, verify=httpx.create_ssl_context(), trust_env=False, **options)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
        named = ", ".join(filter(_SETTING.fullmatch, os.environ))
        message = f"cannot use the proxy or CA settings ({error}); check {named}"
        raise SettingsError(message) from None
