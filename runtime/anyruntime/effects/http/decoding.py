"""Reading a response: its headers and body as text, and its Content-Encoding in small steps.

httpx expands each piece whole, and a few kilobytes of a hostile one can fill the memory. httpx2
bounds its steps, but takes a deflate or brotli body that is cut short for a whole one.
"""

import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from email.message import Message
from functools import lru_cache
from itertools import chain
from urllib.parse import quote_from_bytes

import brotli  # type: ignore[import-untyped]
import httpx
import zstandard

from anyruntime.model.values import Object

_MARKUP = re.compile(r"[^;]*(?:html|xml)", re.IGNORECASE)
_HIGH_BYTES = re.compile(rb"[\x80-\xff]+")

_STEP = 256 * 1024
# zstandard cannot cap its output. This much input gives 8 MiB at most.
_ZSTD_INPUT = 256
_MOST_LAYERS = 4

_Pieces = Iterator[bytes]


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
        value = escaped_high_bytes(value)
    return value.decode("latin-1")


def escaped_high_bytes(url: bytes) -> bytes:
    return _HIGH_BYTES.sub(lambda run: quote_from_bytes(run[0]).encode(), url)


def known_codings(codings: list[str]) -> list[str]:
    return [name for coding in codings if (name := coding.strip().lower()) in _DECODERS]


def decompressed(pieces: _Pieces, codings: list[str]) -> _Pieces:
    """Yields at every step, even with nothing to show, so that the reader can give up."""
    known = known_codings(codings)
    if len(known) > _MOST_LAYERS:
        raise httpx.DecodingError(f"the body is compressed {len(known)} times over")
    try:
        for coding in reversed(known):
            pieces = _DECODERS[coding](pieces)
        yield from pieces
    except (zlib.error, brotli.error, zstandard.ZstdError, EOFError) as error:
        raise httpx.DecodingError(f"the compressed body is damaged: {error}") from None


def _inflate(pieces: _Pieces, wbits: int) -> _Pieces:
    stream = None
    for data in pieces:
        yield b""
        # Some servers pad the end with zeros.
        while data := data.lstrip(b"\0") if stream and stream.eof else data:
            if stream is None or stream.eof:
                stream = zlib.decompressobj(wbits)
            yield stream.decompress(data, _STEP)
            data = stream.unused_data if stream.eof else stream.unconsumed_tail
    if stream:
        yield stream.flush()
        _require_end(stream.eof)


def _gzip(pieces: _Pieces) -> _Pieces:
    return _inflate(pieces, zlib.MAX_WBITS | 16)


def _deflate(pieces: _Pieces) -> _Pieces:
    """The name stands for zlib's format, but many servers leave out its header."""
    start = b""
    while len(start) < 2 and (piece := next(pieces, None)) is not None:
        start += piece
        yield b""
    has_header = len(start) > 1 and start[0] & 0x0F == 8 and int.from_bytes(start[:2]) % 31 == 0
    yield from _inflate(chain([start], pieces), zlib.MAX_WBITS * (1 if has_header else -1))


def _brotli(pieces: _Pieces) -> _Pieces:
    stream, has_begun = brotli.Decompressor(), False
    for data in pieces:
        yield b""
        has_begun = has_begun or bool(data)
        while (output := stream.process(data, output_buffer_limit=_STEP)) or (
            not stream.can_accept_more_data()
        ):
            yield output
            data = b""
    _require_end(stream.is_finished() or not has_begun)


def _zstd(pieces: _Pieces) -> _Pieces:
    decompressor, frame = zstandard.ZstdDecompressor(), None
    for piece in pieces:
        yield b""
        for start in range(0, len(piece), _ZSTD_INPUT):
            data = piece[start : start + _ZSTD_INPUT]
            while data:
                if frame is None or frame.eof:
                    frame = decompressor.decompressobj()
                if output := frame.decompress(data):
                    yield output
                data = frame.unused_data
    _require_end(frame is None or frame.eof)


def _require_end(has_ended: bool) -> None:
    if not has_ended:
        raise EOFError("it ends too early")


_DECODERS: dict[str, Callable[[_Pieces], _Pieces]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "br": _brotli,
    "zstd": _zstd,
}
