"""Comparing servers by address."""

import ipaddress
import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote, urlsplit

DEFAULT_PORTS = {"http": 80, "https": 443}

# Where AWS and Google over IPv6, Alibaba, Azure and Oracle serve a machine's credentials.
_METADATA_ADDRESSES = (
    *("fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254"),
    *("100.100.100.200", "168.63.129.16", "192.0.0.192"),
)
_METADATA_NAME = re.compile(
    r"metadata(\.google\.internal|\.goog|\.tencentyun\.com|\.platformequinix\.com|\.packet\.net)?"
    r"|instance-data(\.[a-z0-9.-]*internal)?|api\.metadata\.cloud\.ibm\.com"
)
# The prefixes of an IPv4 address that is written as IPv6: compatible, translated, and NAT64.
_BEFORE_AN_IPV4 = (0, 0xFFFF0000, 0x64FF9B << 64)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


@lru_cache(maxsize=256)
def is_link_local(host: str) -> bool:
    """Say whether `host` spells a link-local address, or another that serves cloud metadata."""
    name = canonical_host(host.strip("[]"))
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return bool(_METADATA_NAME.fullmatch(name))
    if isinstance(address, ipaddress.IPv6Address) and int(address) >> 32 in _BEFORE_AN_IPV4:
        address = ipaddress.IPv4Address(address.packed[-4:])
    return address.is_link_local or str(address) in _METADATA_ADDRESSES


def origin_of(url: str) -> str | None:
    """`scheme://host[:port]` in one spelling, or None if `url` has none."""
    try:
        parts = urlsplit(url)
        port = "" if parts.port in (None, DEFAULT_PORTS.get(parts.scheme)) else f":{parts.port}"
    except ValueError:
        return None
    return f"{parts.scheme}://{parts.hostname.rstrip('.')}{port}" if parts.hostname else None


def is_within(url: str, base: str) -> bool:
    """Whether `url` is `base`, or under its path."""
    if origin_of(url) is None or origin_of(url) != origin_of(base):
        return False
    return f"{urlsplit(url).path}/".startswith(f"{urlsplit(base).path.rstrip('/')}/")


def split_port(text: str) -> tuple[str, str]:
    """A host without its brackets, and its port or "". Either may hold a glob's wildcards."""
    found = re.fullmatch(r"\[([^\]]*:[^\]]*)\](?::(.*))?|([^:]*):([\d*?\[\]!-]*)", text)
    if not found:
        return text, ""
    return found[1] or found[3], (found[2] or found[4] or "")


def ascii_name(name: str) -> str:
    """In lower case, with each international label as DNS has it."""
    labels = re.split("[.。]", unicodedata.normalize("NFKC", unquote(name)).lower())
    return ".".join(
        label if label.isascii() else "xn--" + label.encode("punycode").decode() for label in labels
    )


def unicode_name(name: str) -> str:
    """The reverse of `ascii_name`."""
    with suppress(UnicodeError):
        return ".".join(
            label[4:].encode().decode("punycode") if label.startswith("xn--") else label
            for label in name.split(".")
        )
    return name


@lru_cache(maxsize=256)
def canonical_host(host: str) -> str:
    """Equal for every spelling of one name or one address. Nothing is looked up."""
    if ":" in host:
        with suppress(ValueError):
            address = ipaddress.IPv6Address(host.partition("%")[0])
            return str(address.ipv4_mapped or address)
    name = ascii_name(host).rstrip(".")
    # The system's resolver also takes 127.1, 0x7f.0.0.1 and 2130706433.
    if re.fullmatch(r"\d[\da-fx.]*", name):
        import socket

        with suppress(OSError):
            return socket.inet_ntoa(socket.inet_aton(name))
    return name
