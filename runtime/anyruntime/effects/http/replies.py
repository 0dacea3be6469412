"""A model's reply that arrives in pieces, as server-sent events."""

import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from anyruntime.auth.scrub import Scrubber
from anyruntime.effects.http.usage import at, documents_in
from anyruntime.model.values import Object

_GLIMPSED_CHARACTERS = 20_000
_DATA = re.compile(r"(?<![^\r\n])(data: ?)([^\r\n]*)")
_Place = tuple[Any, str]
"""A container, and the name of a string in it."""


class ArrivingReply:
    """One thread adds the bytes as they come, and another asks what they say."""

    def __init__(self, scrubber: Scrubber) -> None:
        self._scrubber = scrubber
        self._pieces: deque[bytes] = deque()
        self._unfinished_line = b""
        self._text = self._shown = ""

    def add(self, piece: bytes) -> None:
        self._pieces.append(piece)

    def so_far(self) -> str:
        if self._pieces:
            new = b"".join(self._pieces.popleft() for _ in range(len(self._pieces)))
            whole, _, self._unfinished_line = (self._unfinished_line + new).rpartition(b"\n")
            self._text += "".join(map(_words_in, documents_in(whole.decode(errors="replace"))))
            self._shown = self._scrubber.unfinished(self._text)[-_GLIMPSED_CHARACTERS:]
        return self._shown


def _words_in(event: Object) -> str:
    """In Anthropic's format, in chat completions, or in OpenAI's responses."""
    words = at(event, "delta", "text") or at(event, "choices", 0, "delta", "content")
    if event.get("type") == "response.output_text.delta":
        words = event.get("delta")
    return words if isinstance(words, str) else ""


def without_split_secrets(stream: str, scrubber: Scrubber) -> str:
    """Where joining the pieces shows a secret, the first carries the whole text, scrubbed."""
    if not scrubber:
        return stream
    events: dict[int, Any] = {}
    strands: dict[tuple[str, ...], list[_Place]] = {}
    for line in _DATA.finditer(stream):
        with suppress(ValueError, RecursionError):
            events[line.start()] = event = json.loads(line[2])
            for path, place in _strings_in(event, ()):
                strands.setdefault(path, []).append(place)
    is_clean = True
    for places in strands.values():
        joined = "".join(holder[name] for holder, name in places)
        if len(places) > 1 and (scrubbed := scrubber.text(joined)) != joined:
            is_clean = False
            for holder, name in places:
                holder[name], scrubbed = scrubbed, ""

    def rewritten(line: re.Match[str]) -> str:
        return line[1] + json.dumps(events[line.start()]) if line.start() in events else line[0]

    return stream if is_clean else _DATA.sub(rewritten, stream)


def _strings_in(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], _Place]]:
    """Pieces of one text have the same names above them, and the same `index` at each level."""
    if isinstance(value, list):
        for item in value:
            yield from _strings_in(item, path)
    elif isinstance(value, dict):
        for name, item in value.items():
            inner = (*path, str(value.get("index")), name)
            if isinstance(item, str):
                yield inner, (value, name)
            else:
                yield from _strings_in(item, inner)
