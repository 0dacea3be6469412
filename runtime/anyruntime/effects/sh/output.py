"""What a command prints, kept within a limit, and never cut so that a key slips through."""

import codecs
import threading
from typing import IO

from anyruntime.auth.scrub import Scrubber
from anyruntime.model import limits
from anyruntime.model.masks import MASK

STREAM_BYTES = limits.MIB
EXACT_STREAM_BYTES = 16 * limits.MIB

_PARTIALD_BYTES = 65_536
# Kept past each cut, to see whether it falls inside a secret.
_MARGIN = 32_768
# Less than this of a secret's start is most likely the end of a prompt, which someone waits for.
_SHORTEST_HELD_BACK = 4


class Stream:
    """The head and the tail of what came through a pipe since it was last taken."""

    def __init__(self, pipe: IO[bytes] | None, exact: bool) -> None:
        self._half = (EXACT_STREAM_BYTES if exact else STREAM_BYTES) // 2
        self._head, self._tail, self._dropped = bytearray(), bytearray(), 0
        self._given = self._held_back = b""
        self._lock = threading.Lock()
        self._decoder = codecs.getincrementaldecoder("latin-1" if exact else "utf-8")("replace")
        self.reader = threading.Thread(target=self._read, args=(pipe,), daemon=True)
        self.reader.start()

    def _read(self, pipe: IO[bytes] | None) -> None:
        if pipe is None:
            return
        most = self._half + _MARGIN
        with pipe:
            while piece := pipe.read(65536):
                with self._lock:
                    room = most - len(self._head)
                    self._head += piece[:room]
                    self._tail += piece[room:]
                    self._dropped += max(0, len(self._tail) - most)
                    del self._tail[:-most]

    def peek(self) -> bytes:
        """The latest of it, from the start of a line: a cut may have fallen inside a secret."""
        with self._lock:
            kept = bytes(self._tail if self._dropped else self._head + self._tail)
        if len(kept) <= _PARTIALD_BYTES:
            return kept
        return b"".join(kept[-_PARTIALD_BYTES:].splitlines(keepends=True)[1:])

    def take(self, scrubber: Scrubber, *, final: bool) -> tuple[str, bool]:
        """The new text, in which each secret is whole or absent, and whether it was shortened."""
        with self._lock:
            kept, dropped = self._held_back + self._head + self._tail, self._dropped
            self._head, self._tail, self._dropped = bytearray(), bytearray(), 0
        if is_long := len(kept) > 2 * self._half:
            kept = self._shortened(kept, dropped, scrubber)
        begun = 0 if final else scrubber.begun(kept)
        end = len(kept) - (begun if begun >= _SHORTEST_HELD_BACK else 0)
        kept, self._held_back = kept[:end], kept[end:]
        # The start of a short or an encoded one may have been given already.
        _, rest = scrubber.across(self._given, kept[:_MARGIN])
        self._given = (self._given + kept[-_MARGIN:])[-_MARGIN:]
        return self._decoder.decode(MASK.encode() * bool(rest) + kept[rest:], final), is_long

    def _shortened(self, kept: bytes, dropped: int, scrubber: Scrubber) -> bytes:
        def across(cut: int) -> tuple[int, int]:
            return scrubber.across(kept[cut - _MARGIN : cut], kept[cut : cut + _MARGIN])

        end, start = self._half, len(kept) - self._half
        end, start = end - across(end)[0], start + across(start)[1]
        gap = f"\n[… {dropped + start - end} bytes left out …]\n"
        return kept[:end] + gap.encode() + kept[start:]
