"""A library's request as an `http.*` effect, and the effect's result as the library's response."""

import json
import re
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from http.client import RemoteDisconnected, responses
from typing import Any
from urllib.parse import urlsplit

from anyruntime.guest.blobs import OCTET_STREAM, Blob, blob
from anyruntime.guest.door import EffectError, effect
from anyruntime.guest.files import disk
from anyruntime.guest.launch import for_lack_of, launch
from anyruntime.guest.patches import tls

LONGEST_TIMEOUT_S = 86_400
LARGEST_TEXT_BYTES = 8 * 2**20
METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
NO_PROXIES = "a program cannot choose a proxy; set HTTPS_PROXY for anyconsole itself"

# The host undoes these, in order to take secrets out of the body.
_UNDONE_CODINGS = ("br", "deflate", "gzip", "x-gzip", "zstd")
_BOUNDARY = re.compile(r'multipart/.*;\s*boundary="?([^";]+)', re.IGNORECASE)
_PART_TYPE = re.compile(r"^content-type:\s*([^;\r]+)", re.IGNORECASE | re.MULTILINE)

Pairs = list[tuple[str, str]]
Result = dict[str, Any]
"""An effect's output, or `{"error": …}`, as in a slot of a batch."""


class Unreachable(ConnectionError):
    """The request failed, and has changed nothing."""


class ConnectTimeout(TimeoutError):
    """The server did not take the connection in time."""

    __module__ = "builtins"


ConnectTimeout.__name__ = ConnectTimeout.__qualname__ = "TimeoutError"


_ERRORS: dict[str, type[OSError]] = {
    "unknown": Unreachable,
    "name": socket.gaierror,
    "connect": ConnectionRefusedError,
    "connect_timeout": ConnectTimeout,
    "certificate": tls.SSLCertVerificationError,
    "tls": tls.SSLError,
    "timeout": TimeoutError,
    "deadline": TimeoutError,
    "broken": ConnectionResetError,
}
"""What a socket would have raised, for each cause that the host gives."""


def never_connected(error: OSError) -> bool:
    return not (type(error) is TimeoutError or isinstance(error, ConnectionResetError))


def cause_of(error: dict[str, Any]) -> str:
    if launch.is_strict and error.get("cause") in _ERRORS:
        return str(error["cause"])
    # Records of 0.2.0, and mocks that a program writes, have only these words of that release.
    message = error.get("message", "")
    if "timed out" in message:
        return "deadline" if "exceeded the total timeout" in message else "timeout"
    return "broken" if "may have happened" in message else "unknown"


@dataclass
class HttpCall:
    """An effect that is yet to be performed."""

    name: str
    payload: dict[str, Any]

    def perform(self) -> Result:
        try:
            output: Result = effect(self.name, self.payload)
        except EffectError as error:
            return {"error": {"type": error.type, "message": error.message, "cause": error.cause}}
        return output


def call_for(
    method: str,
    url: str,
    pairs: Iterable[tuple[str, str]],
    body: bytes,
    timeout: object,
    connect_timeout: object = None,
) -> HttpCall:
    """Header text is Latin-1, one character to a byte. `timeout` is the longest silence."""
    if method.upper() not in METHODS:
        why = f"a program cannot send {method}; the methods are {', '.join(METHODS)}"
        raise for_lack_of("socket", ValueError, why)
    if method.upper() == "DELETE":
        disk.save_before_destroying()
    spelled: dict[str, str] = {}
    headers: dict[str, str] = {}
    for name, value in pairs:
        first = spelled.setdefault(name.lower(), name)
        separator = "; " if name.lower() == "cookie" else ", "
        headers[first] = headers[first] + separator + value if first in headers else value
    has_body = body or "content-length" in spelled
    for name in ("content-length", "transfer-encoding"):
        headers.pop(spelled.get(name, ""), None)
    if "host" in spelled and _is_host_of(url, headers[spelled["host"]]):
        del headers[spelled["host"]]
    # The library follows redirects itself, with its own rules for cookies and keys.
    payload: dict[str, Any] = {"url": url, "headers": headers, "redirects": 0, "verbatim": True}
    content_type = headers.get(spelled.get("content-type", ""), "")
    if parts := _parts(body, content_type):
        payload["parts"] = parts
    elif has_body:
        payload["body"] = _text_or_blob(body, content_type.partition(";")[0])
    if isinstance(timeout, int | float) and timeout > 0:
        payload["timeout"] = {"idle": min(timeout, LONGEST_TIMEOUT_S)}
    is_apart = launch.is_strict and connect_timeout != timeout
    if is_apart and isinstance(connect_timeout, int | float) and connect_timeout > 0:
        payload.setdefault("timeout", {})["connect"] = min(connect_timeout, LONGEST_TIMEOUT_S)
    return HttpCall(f"http.{method.lower()}", payload)


def _is_host_of(url: str, host: str) -> bool:
    parts = urlsplit(url)
    default = ":443" if parts.scheme == "https" else ":80"
    own = parts.netloc.rpartition("@")[2]
    return host.lower().removesuffix(default) == own.lower().removesuffix(default)


def _text_or_blob(data: bytes, mime: str) -> str | Blob:
    if len(data) <= LARGEST_TEXT_BYTES and b"\0" not in data:
        try:
            return data.decode()
        except UnicodeDecodeError:
            pass
    return blob.from_bytes(data, mime or OCTET_STREAM)


def _parts(body: bytes, content_type: str) -> list[dict[str, Any]]:
    """A multipart body without its boundary, which is random and differs in each retry.

    Empty unless the host would put the very same bytes together again.
    """
    if not (boundary := _BOUNDARY.match(content_type)):
        return []
    delimiter = b"--" + boundary[1].encode("latin-1")
    opening, closing = delimiter + b"\r\n", b"\r\n" + delimiter + b"--\r\n"
    if not (body.startswith(opening) and body.endswith(closing)):
        return []
    found = []
    for part in body[len(opening) : -len(closing)].split(b"\r\n" + opening):
        head, gap, content = part.partition(b"\r\n\r\n")
        text = head.decode(errors="replace")
        if not gap or delimiter in part or text.encode() != head:
            return []
        found.append((text, content))
    return [
        {"head": head, "body": _text_or_blob(content, "".join(_PART_TYPE.findall(head)[:1]))}
        for head, content in found
    ]


@dataclass
class LibraryResponse:
    """A response, with a body that is whole and no longer compressed."""

    status: int
    reason: str
    headers: Pairs
    body: bytes
    was_gzipped: bool = False

    def as_bytes(self) -> bytes:
        lines = [f"HTTP/1.1 {self.status} {self.reason}", *map(": ".join, self.headers), "", ""]
        return "\r\n".join(lines).encode("latin-1", "replace") + self.body

    def set_body(self, body: bytes) -> None:
        self.body = body
        self.headers = [
            (name, str(len(body)) if name.lower() == "content-length" else value)
            for name, value in self.headers
        ]


def answer_to(call: HttpCall, result: Result) -> LibraryResponse:
    """Raises the OSError that a socket would have."""
    if error := result.get("error"):
        if error["type"] == "URLError":
            kind = _ERRORS[cause_of(error)]
            is_broken = launch.is_strict and kind is ConnectionResetError
            raise (RemoteDisconnected if is_broken else kind)(error["message"])
        return _refusal(error["type"], error["message"])
    status, body = result["status"], result.get("body", "")
    reason = result.get("reason", responses.get(status, ""))
    answer = LibraryResponse(status, reason, [], b"")
    has_body = call.name != "http.head" and status not in (204, 304)
    for name, value in _header_lines(result):
        if name.lower() == "content-encoding" and has_body and not result.get("packed"):
            codings = [coding.strip().lower() for coding in value.split(",")]
            answer.was_gzipped = codings == ["gzip"]
            if any(coding in _UNDONE_CODINGS for coding in codings):
                continue
        if name.lower() != "transfer-encoding":
            answer.headers.append((name, value))
    if Blob.is_ref(body):
        answer.set_body(Blob.from_ref(body).read())
    elif has_body:
        answer.set_body((body if isinstance(body, str) else json.dumps(body)).encode())
    return answer


def _header_lines(output: Result) -> Pairs:
    headers = output.get("headers") or {}
    lines = {name.lower(): str(value).split("\n") for name, value in headers.items()}
    pairs = []
    # A mock gives no `names`, and may have changed the headers of an output that has them.
    for name in output.get("names", ()):
        if values := lines.get(name.lower()):
            pairs.append((name, values.pop(0)))
    return pairs + [(name, value) for name, values in lines.items() for value in values]


def _refusal(kind: str, message: str) -> LibraryResponse:
    """A 403, since clients retry an exception and would ask the person again."""
    reason = f"{kind}: {message}"
    # Each SDK looks for the reason in a place of its own.
    document = {"ok": False, "message": reason, "error": {"type": kind, "message": reason}}
    body = json.dumps(document).encode()
    headers = [
        ("Content-Type", "application/json"),
        ("Content-Length", str(len(body))),
        ("X-Should-Retry", "false"),
        ("X-Anyconsole-Error", kind),
    ]
    phrase = " ".join(reason.split())[:1000].encode("ascii", "backslashreplace").decode()
    return LibraryResponse(403, phrase, headers, body)
