"""Stands in for `ssl`. The host makes and verifies every connection, so settings are only kept."""

import enum
from types import SimpleNamespace
from typing import Any, NoReturn

from anyruntime.guest.launch import for_lack_of

OPENSSL_VERSION = "OpenSSL 3.0.0 (the host's TLS is used)"
OPENSSL_VERSION_INFO = (3, 0, 0, 0, 0)
OPENSSL_VERSION_NUMBER = 0x30000000


class SSLError(OSError):
    """Stands for `ssl.SSLError`."""

    __module__ = "ssl"


class SSLCertVerificationError(SSLError, ValueError):
    """Stands for `ssl.SSLCertVerificationError`."""

    __module__ = "ssl"


CertificateError = SSLCertVerificationError
for _kind in ("EOF", "Syscall", "WantRead", "WantWrite", "ZeroReturn"):
    globals()[f"SSL{_kind}Error"] = type(f"SSL{_kind}Error", (SSLError,), {"__module__": "ssl"})

Purpose = enum.Enum("Purpose", "SERVER_AUTH CLIENT_AUTH")
TLSVersion = enum.IntEnum(
    "TLSVersion", "MINIMUM_SUPPORTED SSLv3 TLSv1 TLSv1_1 TLSv1_2 TLSv1_3 MAXIMUM_SUPPORTED"
)


class VerifyMode(enum.IntEnum):
    """Stands for `ssl.VerifyMode`."""

    CERT_NONE = 0
    CERT_OPTIONAL = 1
    CERT_REQUIRED = 2


CERT_NONE, CERT_OPTIONAL, CERT_REQUIRED = VerifyMode
PROTOCOL_TLS = PROTOCOL_SSLv23 = 2
PROTOCOL_TLS_CLIENT, PROTOCOL_TLS_SERVER = 16, 17
Options = VerifyFlags = _SSLMethod = int


def _no_tls(*args: Any, **options: Any) -> NoReturn:
    raise for_lack_of(
        "socket",
        SSLError,
        "a program cannot speak TLS itself; an https:// URL works with urllib, requests and httpx",
    )


class SSLSocket:
    """Exists for annotations and isinstance, as do the three names after it."""

    __init__ = _no_tls


SSLObject = SSLSession = MemoryBIO = SSLSocket
get_server_certificate = _no_tls


class SSLContext:
    """Takes every setting, and applies none."""

    check_hostname = hostname_checks_common_name = True
    verify_mode = CERT_REQUIRED
    options = verify_flags = 0
    minimum_version, maximum_version = TLSVersion.TLSv1_2, TLSVersion.MAXIMUM_SUPPORTED
    keylog_filename = post_handshake_auth = None
    wrap_socket = wrap_bio = _no_tls

    def __init__(self, protocol: int = PROTOCOL_TLS_CLIENT, *args: Any, **options: Any) -> None:
        self.protocol = protocol

    def load_cert_chain(self, *args: Any, **options: Any) -> NoReturn:
        raise no_client_certificates()

    def _ignore(self, *args: Any, **options: Any) -> None:
        pass

    load_default_certs = load_verify_locations = set_default_verify_paths = _ignore
    set_alpn_protocols = set_ciphers = set_ecdh_curve = _ignore


def no_client_certificates() -> SSLError:
    return SSLError("a program cannot present a client certificate: the host connects for it")


def create_default_context(*args: Any, **options: Any) -> SSLContext:
    return SSLContext()


_create_default_https_context = _create_unverified_context = create_default_context
_create_stdlib_context = create_default_context


def get_default_verify_paths() -> SimpleNamespace:
    return SimpleNamespace(cafile=None, capath=None, openssl_cafile="", openssl_capath="")


def __getattr__(name: str) -> int:
    if name.startswith("HAS_"):
        return True
    if name.startswith(("OP_", "PROTOCOL_", "SSL_ERROR_", "VERIFY_")):
        return 0
    raise AttributeError(f"module 'ssl' has no attribute {name!r} in the cage")
