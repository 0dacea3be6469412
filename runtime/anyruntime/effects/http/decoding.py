"""A response's headers and body as text."""

import re
from contextlib import suppress
from email.message import Message
from functools import lru_cache
from urllib.parse import quote_from_bytes

from anyruntime.model.values import Object

_MARKUP = re.compile(r"[^;]*(?:html|xml)", re.IGNORECASE)
_HIGH_BYTES = re.compile(rb"[\x80-\xff]+")


def text_of(data: bytes, content_type: str, *, lossy: bool) -> str | None:
    """As a browser reads it. None if it has bad bytes, unless it may be `lossy`."""
    # Only markup names its own encoding. In JSON, a `<meta>` is just data.
    is_markup = _MARKUP.match(content_type)
    charset = _charset_in(content_type) or (None if is_markup else "utf-8")
    if charset == "utf-8":
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig")
    from w3lib.encoding import html_to_unicode

    _, text = html_to_unicode(f"text/html; charset={charset}" if charset else None, data)
    return text if lossy or "\ufffd" not in text else None


@lru_cache(maxsize=16)
def _charset_in(content_type: str) -> str | None:
    message = Message()
    message["content-type"] = content_type
    return message.get_content_charset()


def exact_text_of(data: bytes) -> str | None:
    """Text whose UTF-8 is `data`, if there is any."""
    with suppress(UnicodeDecodeError):
        return None if b"\0" in data else data.decode()
    return None


def headers_of(received: list[tuple[bytes, bytes]], *, verbatim: bool) -> Object:
    """Verbatim, they can be taken apart again: a line to a value, and a character to a byte."""
    values: dict[str, list[str]] = {}
    for raw_name, value in received:
        name = raw_name.decode("latin-1").lower()
        text = value.decode("latin-1") if verbatim else _header_text(name, value)
        values.setdefault(name, []).append(text)
    return {
        name: ("\n" if verbatim or name == "set-cookie" else ", ").join(lines)
        for name, lines in values.items()
    }


def _header_text(name: str, value: bytes) -> str:
    with suppress(UnicodeDecodeError):
        return value.decode()
    if name == "location":
        # The next hop must ask for these very bytes.
        value = _HIGH_BYTES.sub(lambda run: quote_from_bytes(run[0]).encode(), value)
    return value.decode("latin-1")
