"""Which addresses a sandboxed command may reach, and the option that would lend any other."""

import ipaddress
import os
import re
import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

from anyruntime.auth.variables import SDK_ADDRESSES
from anyruntime.environment import Environment
from anyruntime.hosts import DEFAULT_PORTS, canonical_host, is_link_local, split_port
from anyruntime.model.errors import EffectError, UsageError

WEB_PORTS = (80, 443)
LOOPBACK = "localhost"
OUT_OF_REACH = "out_of_reach"

_OLLAMA_PORT = 11434
_MODEL_VARIABLES = (
    *SDK_ADDRESSES,
    *("AZURE_OPENAI_ENDPOINT", "GOOGLE_GEMINI_BASE_URL", "GROQ_BASE_URL", "OLLAMA_API_BASE"),
)
_SERVICES = {22: "SSH", 25: "SMTP", 465: "SMTP", 587: "SMTP", 143: "IMAP", 993: "IMAP"}
_HOST = re.compile(r"[a-z0-9_.:-]{1,253}")


class Reach:
    """Ports 80 and 443 of other machines, and whatever was lent."""

    def __init__(self, lent: Iterable[str | int], model_servers: Iterable[str] = ()) -> None:
        self._by_user = set(map(_parsed, lent))
        self._lent = self._by_user | set(_addresses_in(model_servers))

    @classmethod
    def for_run(cls, environment: Environment) -> "Reach":
        config = environment.config
        servers = [os.environ.get(name, "") for name in _MODEL_VARIABLES]
        if ollama := os.environ.get("OLLAMA_HOST"):
            host, port = split_port(ollama)
            host = f"[{host}]" if ":" in host else host or LOOPBACK
            servers.append(ollama if "://" in ollama else f"http://{host}:{port or _OLLAMA_PORT}")
        lent = [*config.sandbox.connect, *environment.options.connect]
        return cls(lent, [*servers, *config.llm.origins])

    @property
    def ports(self) -> list[int]:
        return sorted({*WEB_PORTS, *(port for _, port in self._lent)})

    def takes_any_protocol(self, host: str, port: int) -> bool:
        """Whether the user lent this address. A model server is lent for HTTP alone."""
        return (_plain(host), port) in self._by_user

    def refusal(self, host: str, port: int) -> EffectError | None:
        """Judge an address without a look-up, which could itself carry data past the gate."""
        if _ip(_plain(host)) or is_own(host) or is_link_local(host):
            return self.refusal_at(host, port, host)
        # The name may yet turn out to lead to an address that was lent.
        lent_hosts = (lent for lent, lent_port in self._lent if lent_port == port)
        if port in WEB_PORTS or any(
            lent in (LOOPBACK, _plain(host)) or _ip(lent) for lent in lent_hosts
        ):
            return None
        return closed_port(host, port)

    def refusal_at(self, host: str, port: int, address: str) -> EffectError | None:
        """Judge `host` by an `address` that it resolves to."""
        if {(_plain(host), port), (_plain(address), port)} & self._lent:
            return None
        if is_own(address):
            what = "is on this machine's loopback"
        elif is_link_local(address):
            what = "is an address at which cloud machines keep their credentials"
        else:
            return None if port in WEB_PORTS else closed_port(host, port)
        return not_lent(host, port, f"{named(host, port)} {what}, out of the sandbox's reach")

    def addresses_of(self, host: str, port: int) -> list[str]:
        """Look `host` up, and give those of its addresses that are within reach."""
        if refusal := self.refusal(host, port):
            raise refusal
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        refusals = {str(each[4][0]): self.refusal_at(host, port, str(each[4][0])) for each in found}
        if within := [address for address, refusal in refusals.items() if not refusal]:
            return within
        raise next(filter(None, refusals.values()))


def closed_port(host: str, port: int) -> EffectError:
    service = f" ({_SERVICES[port]})" if port in _SERVICES else ""
    why = f"{named(host, port)}{service} is out of the sandbox's reach"
    return not_lent(host, port, why)


def not_lent(host: str, port: int, why: str) -> EffectError:
    lent = port if is_own(host) else named(host, port)
    return EffectError(OUT_OF_REACH, f"{why}; lend it with --connect {lent}")


def named(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_own(host: str) -> bool:
    """Whether `host` is a spelling of the loopback."""
    return _plain(host) == LOOPBACK


def is_host(text: str) -> bool:
    return bool(_HOST.fullmatch(text))


@lru_cache(maxsize=256)
def _plain(host: str) -> str:
    """One spelling for each host, and one for the whole of the loopback."""
    host = canonical_host(host)
    if ip := _ip(host):
        # Linux takes a connection to the unspecified address for one to the loopback.
        return LOOPBACK if ip.is_loopback or ip.is_unspecified else host
    return LOOPBACK if host.endswith(f".{LOOPBACK}") else host


@lru_cache(maxsize=256)
def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(host)
    return None


def _parsed(lent: str | int) -> tuple[str, int]:
    text = str(lent).strip()
    host, port = (LOOPBACK, text) if text.isdecimal() else split_port(text)
    if not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536 and is_host(_plain(host))):
        raise UsageError(
            f"cannot lend {text!r}. `--connect`, and `connect` under [sandbox], take a port on "
            "this machine, such as 5432, or a host and a port, such as db.example.com:5432."
        )
    return _plain(host), int(port)


def _addresses_in(urls: Iterable[str]) -> Iterator[tuple[str, int]]:
    for url in urls:
        # What is no address is for the SDK that reads it to complain about.
        with suppress(ValueError):
            parts = urlsplit(url.strip())
            if parts.hostname and parts.scheme in DEFAULT_PORTS:
                yield _plain(parts.hostname), parts.port or DEFAULT_PORTS[parts.scheme]
