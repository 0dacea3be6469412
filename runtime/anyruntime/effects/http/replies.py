"""Replies that arrive as a stream of events: reading them, and keeping secrets out of them.

There are four formats: server-sent events, lines of JSON, Gemini's one long JSON array, and the
binary frames of AWS.
"""

import base64
import json
import re
import struct
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, Literal

from anyruntime.auth.scrub import HARMLESS_START, LOOKED_BACK, Scrubber, masked, refused, starred
from anyruntime.auth.stand_ins import Found
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.masks import MASK
from anyruntime.model.values import Object

SERVER_SENT_EVENTS = "text/event-stream"
AWS_EVENTS = "application/vnd.amazon.eventstream"
JSON_LINES = ("application/x-ndjson", "application/ndjson", "application/jsonl")

Framing = Literal["lines", "array", "frames"]
"""How a stream is cut into events."""

_TEXT = re.compile(r"text/.*|.*[/+](json|xml)|application/(javascript|x-www-form-urlencoded)|")
_PARTIALD_CHARACTERS = 20_000
_LINE = re.compile(rb"(?:\xef\xbb\xbf)?(data: ?)?([^\r\n]*)[\r\n]*")
_BEFORE_AN_ELEMENT = re.compile(r"[\s\[,]*")
# The frame's length, that of its headers, and a checksum. Another checksum ends the frame.
_PRELUDE = struct.Struct(">III")
_MOST_STRANDS = 1000
# What providers call the strings that a model writes. Others, such as an id, repeat in each event.
_WRITTEN = re.compile(
    r"text|(\w+_)?content|delta|response|thinking|reasoning|arguments|partial_json"
)
_EVENTS_AWAITED = 4


def at(value: Any, *path: str | int) -> Any:
    """Give what lies at `path`, or None if the value has another shape."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


class ReplyEvent:
    """One line or frame of a stream, and the JSON or the text that it carries."""

    def __init__(self, raw: bytes, start: int, end: int, *, is_data: bool = False) -> None:
        self.raw, self._start, self._end, self.is_data = raw, start, end, is_data
        self.payload = raw[start:end]
        self.value: Any = _json_in(self.payload)
        self.is_json = self.value is not None
        if is_data and not self.is_json:
            self.value = {"text": self.payload.decode(errors="replace")}

    def rewrite(self) -> None:
        """Bring `raw` up to date with a change to `value`."""
        text = json.dumps(self.value) if self.is_json else self.value["text"]
        self.raw = self.raw[: self._start] + text.encode() + self.raw[self._end :]


class EventReader:
    """Cuts a stream into events as its bytes arrive. Joined, their `raw` is the stream."""

    def __init__(self, framing: Framing = "lines") -> None:
        self._framing = framing
        self.unread = bytearray()

    def feed(self, piece: bytes, *, is_last: bool = False) -> list[ReplyEvent]:
        self.unread += piece
        if self._framing == "frames":
            return list(self._frames())
        if self._framing == "array":
            return list(self._elements()) if b"}" in piece else []
        if not (is_last or b"\n" in piece or b"\r" in piece):
            return []
        end = len(self.unread) if is_last else max(map(self.unread.rfind, b"\r\n")) + 1
        lines = (line for line in _LINE.finditer(self._take(end)) if line[0])
        return [
            ReplyEvent(line[0], *(i - line.start() for i in line.span(2)), is_data=bool(line[1]))
            for line in lines
        ]

    def _frames(self) -> Iterator[ReplyEvent]:
        while len(self.unread) >= _PRELUDE.size:
            length, headers, _ = _PRELUDE.unpack_from(self.unread)
            if not _PRELUDE.size < length <= len(self.unread):
                return
            event = ReplyEvent(self._take(length), _PRELUDE.size + headers, length - 4)
            # InvokeModel wraps each event of the model's own format once more.
            with suppress(TypeError, ValueError):
                event.value = _json_in(base64.b64decode(at(event.value, "bytes")))
            yield event

    def _elements(self) -> Iterator[ReplyEvent]:
        # Read as Latin-1, each character is one byte.
        text, done = self.unread.decode("latin-1"), 0
        with suppress(ValueError, RecursionError):
            while before := _BEFORE_AN_ELEMENT.match(text, done):
                _, end = json.JSONDecoder().raw_decode(text, before.end())
                yield ReplyEvent(self._take(end - done), before.end() - done, end - done)
                done = end

    def _take(self, size: int) -> bytes:
        taken = bytes(self.unread[:size])
        del self.unread[:size]
        return taken


def _json_in(data: bytes) -> Object | list[Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(data), dict | list):
            return value
    return None


def documents_in(body: object) -> list[Object]:
    """Give the objects of a whole body, be it JSON or a stream of events."""
    data = body.encode(errors="replace") if isinstance(body, str) else body
    if not isinstance(data, bytes):
        return []
    if (whole := _json_in(data)) is not None:
        return _objects([whole])
    values, lines = [], []
    for event in EventReader("frames" if data[:1] == b"\0" else "lines").feed(data, is_last=True):
        if event.is_data:
            lines.append(event.payload)
        # An event's JSON may take several lines, and some servers put no blank one between events.
        if event.is_json and len(lines) <= 1:
            values.append(event.value)
            lines = []
        elif lines and event.raw.replace(b"\r\n", b"\n").endswith((b"\n\n", b"\r\r")):
            values += _values_of(lines)
            lines = []
    return _objects(values + _values_of(lines))


def _values_of(lines: list[bytes]) -> list[Any]:
    whole = _json_in(b"\n".join(lines))
    return [whole] if whole else list(map(_json_in, lines))


def _objects(values: list[Any]) -> list[Object]:
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in items if isinstance(item, dict)]


class ArrivingReply:
    """A reply's words so far. One thread adds the bytes, and another asks what they say."""

    def __init__(self, scrubber: Scrubber) -> None:
        self._scrubber = scrubber
        self._pieces: deque[bytes] = deque()
        self._reader = EventReader()
        self._text = self._shown = ""

    def add(self, piece: bytes) -> None:
        self._pieces.append(piece)

    def so_far(self) -> str:
        if self._pieces:
            new = b"".join(self._pieces.popleft() for _ in range(len(self._pieces)))
            self._text += "".join(_words_in(event.value) for event in self._reader.feed(new))
            self._shown = self._scrubber.unfinished(self._text)[-_PARTIALD_CHARACTERS:]
        return self._shown


def _words_in(event: Any) -> str:
    """Give the text that an event adds, in the formats of Anthropic, OpenAI, Gemini and Ollama."""
    words = (
        at(event, "delta", "text")
        or at(event, "choices", 0, "delta", "content")
        or at(event, "candidates", 0, "content", "parts", 0, "text")
        or at(event, "message", "content")
    )
    if at(event, "type") == "response.output_text.delta":
        words = event.get("delta")
    return words if isinstance(words, str) else ""


def framing_of(mime: str, *, is_model_reply: bool) -> Framing | None:
    """Say how a body is cut into events whose texts a client joins, if it may be."""
    if mime in (SERVER_SENT_EVENTS, AWS_EVENTS):
        return "frames" if mime == AWS_EVENTS else "lines"
    # Parsing each line or element would make a large download of JSON crawl.
    if is_model_reply and mime in (*JSON_LINES, "application/json"):
        return "lines" if mime in JSON_LINES else "array"
    return None


def scrubbed_body(
    scrubber: Scrubber,
    pieces: Iterable[bytes],
    mime: str,
    *,
    is_model_reply: bool = False,
    keeps_length: bool = False,
    is_file: bool = False,
    note: Callable[[Found], object] = lambda found: None,
) -> Iterator[bytes]:
    """Scrub a response's body as it arrives, passing on at once whatever can begin no secret.

    In text a secret becomes a mask, of its own length if `keeps_length`. A file or binary data
    would be corrupted by that, so there a secret raises `key_in_data` before any of it is given.
    Either way, `note` hears of it first.
    """
    can_change = not is_file and (_TEXT.fullmatch(mime) or mime in JSON_LINES)

    def cover(found: Found, spelling: bytes) -> bytes:
        note(found)
        return (refused if not can_change else starred if keeps_length else masked)(found, spelling)

    framing = framing_of(mime, is_model_reply=is_model_reply)
    pieces = without_split_secrets(
        scrubber, pieces, framing, keeps_length=keeps_length, can_wait=is_model_reply
    )
    return scrubber.stream(pieces, cover)


def scrubbed_blob(scrubber: Scrubber, pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Scrub a body for a program, whatever its type. A secret in binary data is refused."""
    is_binary = False

    def watched() -> Iterator[bytes]:
        nonlocal is_binary
        for piece in pieces:
            is_binary = is_binary or b"\0" in piece
            yield piece

    def cover(found: Found, spelling: bytes) -> bytes:
        return (refused if is_binary else masked)(found, spelling)

    return scrubber.stream(watched(), cover)


def without_split_secrets(
    scrubber: Scrubber,
    pieces: Iterable[bytes],
    framing: Framing | None,
    *,
    keeps_length: bool = False,
    can_wait: bool = False,
) -> Iterator[bytes]:
    """Mask each secret that only shows when the texts of several events are joined.

    Many words end as some secret begins. So a start of a few characters is held back only where
    the stream `can_wait`, as a model's can: its next event comes without an answer to this one.
    """
    if framing == "array":
        rest = iter(pieces)
        first = next(filter(None, rest), b"")
        pieces = chain([first], rest)
        framing = framing if first.lstrip().startswith(b"[") else None
    if framing:
        pieces = _settled_events(scrubber, pieces, framing, keeps_length, can_wait)
    yield from pieces


def text_without_split_secrets(scrubber: Scrubber, body: str, framing: Framing | None) -> str:
    if not (scrubber and framing):
        return body
    pieces = without_split_secrets(scrubber, [body.encode(errors="surrogatepass")], framing)
    return b"".join(pieces).decode(errors="surrogatepass")


class _Strand:
    """The strings that a client joins into one text, such as the deltas of a reply."""

    def __init__(self) -> None:
        self._given = b""
        self.waiting: list[tuple[ReplyEvent, Object, str]] = []
        """For each string: its event, the object that holds it, and its name there."""
        self.awaited_until = 0
        """Up to this many events into the stream, even one character of a secret waits."""

    def settle(
        self, scrubber: Scrubber, count: int, is_last: bool
    ) -> list[tuple[ReplyEvent, Found]]:
        """Mask the secrets that span strings, unless the last may begin one. Give what changed."""
        texts = [holder[name].encode(errors="surrogatepass") for _, holder, name in self.waiting]
        data = b"".join([self._given, *texts])
        may_pass = 0 if count < self.awaited_until else HARMLESS_START
        if not is_last and scrubber.begun(data) > may_pass:
            return []
        hits, changed, end = scrubber.find(data), [], len(self._given)
        for (event, holder, name), text in zip(self.waiting, texts, strict=True):
            start, end = end, end + len(text)
            for found in (each for each in reversed(hits) if each.start < end and each.end > start):
                # A secret within one string is left to the scrubbing of the bytes.
                if found.start < start or found.end > end:
                    mask = MASK.encode() if start <= max(found.start, len(self._given)) else b""
                    text = text[: max(0, found.start - start)] + mask + text[found.end - start :]
                    holder[name] = text.decode(errors="replace")
                    changed.append((event, found))
        self._given, self.waiting = data[-LOOKED_BACK:], []
        return changed


def _settled_events(
    scrubber: Scrubber,
    pieces: Iterable[bytes],
    framing: Framing,
    keeps_length: bool,
    can_wait: bool,
) -> Iterator[bytes]:
    """Pass on whole events, which wait only while one of their texts ends as a secret begins."""
    reader, held, held_bytes, count = EventReader(framing), list[ReplyEvent](), 0, 0
    strands: dict[tuple[str, ...], _Strand] = {}
    unsettled: set[_Strand] = set()

    def settle(which: Iterable[_Strand], *, is_last: bool) -> None:
        changes = [each for strand in which for each in strand.settle(scrubber, count, is_last)]
        for event, found in dict(changes).items():
            if framing == "frames" or keeps_length:
                refused(found, b"")
            event.rewrite()

    def read(events: list[ReplyEvent]) -> set[_Strand]:
        nonlocal count
        touched = set()
        for event in events if scrubber else ():
            count += event.is_json or event.raw.startswith(b":")
            with suppress(RecursionError):
                for path, holder, name in _strings_in(event.value, ()):
                    touched.add(strand := strands.setdefault(path, _Strand()))
                    strand.waiting.append((event, holder, name))
                    if can_wait and _WRITTEN.fullmatch(name):
                        strand.awaited_until = count + _EVENTS_AWAITED
        held.extend(events)
        return touched

    for piece in pieces:
        unsettled |= read(reader.feed(piece))
        settle(unsettled, is_last=False)
        unsettled = {strand for strand in unsettled if strand.waiting}
        held_bytes += len(piece)
        if held and not unsettled:
            yield b"".join(event.raw for event in held)
            held.clear()
            held_bytes = len(reader.unread)
            while len(strands) > _MOST_STRANDS:
                del strands[next(iter(strands))]
        elif held_bytes > limits.TEXT_RESPONSE_BYTES:
            message = f"an event is over {limits.TEXT_RESPONSE_BYTES // limits.MIB} MiB"
            raise EffectError("response_too_large", message, uncertain=True)
    settle(unsettled | read(reader.feed(b"", is_last=True)), is_last=True)
    yield b"".join(event.raw for event in held) + reader.unread


def _strings_in(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Object, str]]:
    """Give each string with its strand: the names above it, and the indexes beside those."""
    if isinstance(value, list):
        for item in value:
            yield from _strings_in(item, path)
    elif isinstance(value, dict):
        indexes = [str(item) for name, item in value.items() if name.endswith(("index", "Index"))]
        for name, item in value.items():
            if isinstance(item, str):
                yield (*path, *indexes, name), value, name
            else:
                yield from _strings_in(item, (*path, *indexes, name))
