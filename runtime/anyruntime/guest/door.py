"""The one crossing to the host, and the JSON that travels through it."""

import re
from _json import encode_basestring, make_encoder
from json import JSONDecoder
from typing import Any

from wit_world import door

MAX_MESSAGE_BYTES = 64 * 2**20


class EffectError(Exception):
    """A failed or refused effect. Its text is `<type>: <message>`."""

    __module__ = "builtins"

    type = "EffectError"
    message = ""
    seq: int | None = None
    cause: str | None = None
    """Where a request that got no response failed, such as "connect" or "timeout"."""

    def __init__(self, *args: object) -> None:
        # Programs also raise it themselves, with the text alone.
        super().__init__(*args)
        kind, separator, message = str(self).partition(": ")
        self.type, self.message = (kind, message) if separator else (self.type, kind)


def effect_error(error: dict[str, Any]) -> EffectError:
    failure = EffectError(f"{error['type']}: {error['message']}")
    failure.type, failure.message, failure.seq = error["type"], error["message"], error.get("seq")
    if "cause" in error:
        failure.cause = error["cause"]
    return failure


class WriteWasLost(BaseException):
    """Ends the program. It is no Exception, which a loop over files would catch."""

    __module__ = "builtins"


class _LostWrite:
    """A file that could not be written, at a moment when the script could not be told.

    Nothing more is done after that, since the script may go on to remove the only other copy.
    """

    error: BaseException | None = None

    def note(self, error: BaseException, *, is_heard: bool) -> None:
        vars(error)["_is_of_a_save"] = True
        if not is_heard:
            self.note_unheard(error)

    def note_unheard(self, error: BaseException) -> None:
        if self.error is None and vars(error).get("_is_of_a_save"):
            error.add_note("The script took this file to be written, so nothing more was done.")
            self.error = error

    def take(self) -> BaseException | None:
        error, self.error = self.error, None
        return error


lost_write = _LostWrite()


class Referenced:
    """A value that crosses as a reference to something that the host holds."""

    def ref(self) -> dict[str, Any]:
        raise NotImplementedError


def _reference(value: object) -> dict[str, Any]:
    if isinstance(value, Referenced):
        return value.ref()
    is_binary = isinstance(value, bytes | bytearray | memoryview)
    advice = "wrap it with blob.from_bytes()" if is_binary else "convert it first"
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form; {advice}")


_open_containers: dict[int, Any] = {}
_encode = make_encoder(
    _open_containers, _reference, encode_basestring, None, ":", ",", False, False, False
)
_scan = JSONDecoder().scan_once  # type: ignore[attr-defined]


def to_json(value: object, subject: str) -> str:
    """`value` as JSON, or an error about `subject` if it would not arrive as it is."""
    try:
        text = "".join(_encode(value, 0))
        size = len(text) if text.isascii() else len(text.encode())
    except UnicodeEncodeError:
        raise ValueError(f"{subject} is not JSON: a string holds a lone surrogate") from None
    except BaseException as error:
        _open_containers.clear()
        if isinstance(error, TypeError | ValueError):
            raise type(error)(f"{subject} is not JSON: {error}") from None
        raise
    if size > MAX_MESSAGE_BYTES - len(subject) - 1:
        raise ValueError(f"{subject} is larger than 64 MiB as JSON; pass large data as a Blob")
    return text


def cross(request: str) -> str:
    reply: str = door(request)
    if reply[0] == "#":
        # The bindings do not check their allocations, so prove that a large reply has room.
        bytes(2 * int(reply[1:]))
        reply = door("#")
    return reply


def effect(name: str, payload: Any = None) -> Any:
    """Perform the effect `name` and return its output, or raise EffectError."""
    if not (isinstance(name, str) and name.isprintable()):
        raise TypeError(f"an effect's name is a string such as 'http.get', not {name!r}")
    if lost_write.error and name not in ("print", "span.end"):
        raise WriteWasLost(str(lost_write.error))
    body = "{}" if payload is None else to_json(payload, f"the payload of {name}")
    reply = cross(f"{name}\n{body}")
    if reply[0] == "*":
        # The results of a large batch come one at a time, which spares copies of them all.
        return {"results": [_scan(cross("*"), 0)[0] for _ in range(int(reply[1:]))]}
    content = _scan(reply, 1)[0]
    if reply[0] == "+":
        return content
    raise effect_error(content)


def given(**options: Any) -> dict[str, Any]:
    """The options that are set: an absent field and a null one have different keys."""
    return {name: value for name, value in options.items() if value is not None}


_ADDRESS = re.compile(r" at 0x[0-9a-f]+(?=[>,;])")


def clip(text: str, limit: int) -> str:
    """At most `limit` bytes of UTF-8, with lone surrogates spelled out and any cut marked."""
    if len(text) <= limit and text.isascii():
        return text
    encoded = text[: limit + 1].encode(errors="backslashreplace")
    if len(encoded) <= limit:
        return encoded.decode()
    marker = f"… [clipped: {len(text):,} characters in all]"
    return encoded[: limit - len(marker.encode())].decode(errors="ignore") + marker


def stable_repr(value: object) -> str:
    """A repr that cannot fail, without the addresses that another build would change."""
    try:
        return _ADDRESS.sub("", repr(value))
    except Exception:
        return f"<{type(value).__name__}>"
