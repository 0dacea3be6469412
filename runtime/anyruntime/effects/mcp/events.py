"""Server-sent events, read with a bound on their size."""

import re
from collections.abc import Iterator

from anyruntime.model import limits

_LINE_END = re.compile(rb"\r\n|\r|\n")


class TooLong(Exception):
    """A message is past the limit."""


class EventStream:
    """The data of each event, and what it takes to resume the stream after the last."""

    def __init__(self) -> None:
        self.last_id: str | None = None
        self.retry_seconds = 1.0
        self.restart()

    def restart(self) -> None:
        """A connection that broke may have left half an event."""
        self._line, self._data, self._id = bytearray(), bytearray(), self.last_id
        self._is_message, self._ended_in_return = True, False

    def feed(self, piece: bytes) -> Iterator[bytes]:
        piece = piece.removeprefix(b"\n") if self._ended_in_return else piece
        self._ended_in_return = piece.endswith(b"\r")
        for index, part in enumerate(_LINE_END.split(piece)):
            if index:
                line, self._line = bytes(self._line), bytearray()
                yield from self._take(line)
            self._line += part
            if len(self._line) + len(self._data) > limits.MCP_MESSAGE_BYTES:
                raise TooLong

    def _take(self, line: bytes) -> Iterator[bytes]:
        name, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        value = value.removeprefix(b" ")
        if not line:
            data, is_message = bytes(self._data), self._is_message
            self._data, self._is_message, self.last_id = bytearray(), True, self._id
            if is_message and data.strip():
                yield data
        elif name == b"data":
            self._data += value + b"\n"
        elif name == b"event":
            self._is_message = value in (b"", b"message")
        elif name == b"id" and re.fullmatch(rb"[ -~]{1,1000}", value):
            self._id = value.decode()
        elif name == b"retry" and re.fullmatch(rb"\d{1,6}", value):
            self.retry_seconds = max(0.05, int(value) / 1000)
