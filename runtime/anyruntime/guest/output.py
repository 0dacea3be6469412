"""print(), sys.stdout and sys.stderr: each becomes a `print` record, and a value of the cell."""

import builtins
import codecs
import io
import sys
from typing import Any

from anyruntime.guest.door import clip, effect, stable_repr
from anyruntime.guest.launch import launch

MAX_PRINT_BYTES = 65536

captures: list[list[Any]] = []
"""What each running cell has printed, innermost last."""

_python_print = builtins.print


class _Bytes(io.BufferedIOBase):
    """`sys.stdout.buffer`. A record holds text, so bytes that are not UTF-8 are spelled out."""

    def __init__(self, stream: "_StandardStream") -> None:
        self._stream, self.name = stream, stream.name
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._stream.fileno()

    def write(self, data: Any) -> int:
        self._stream.write(self._decoder.decode(content := bytes(memoryview(data))))
        return len(content)

    def close(self) -> None:
        """It outlives a wrapper that the program puts around it."""


class _StandardStream(io.TextIOBase):
    """`sys.stdout` or `sys.stderr`: a line at a time, and never a terminal."""

    encoding = "utf-8"
    errors = "backslashreplace"
    line_buffering = True
    mode = "w"

    def __init__(self, descriptor: int, name: str) -> None:
        self._descriptor, self.name = descriptor, name
        self.buffer = _Bytes(self)
        self._unfinished = ""
        self._uncaptured = False

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        if not launch.is_like_python:
            raise io.UnsupportedOperation("fileno")
        return self._descriptor

    def reconfigure(self, **options: Any) -> None:
        """There is nothing to choose."""

    def detach(self) -> Any:
        return self.buffer

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        self.send(text, capture=True)
        return len(text)

    def send(self, text: str, *, capture: bool) -> None:
        """Emit the lines that `text` completes, as one record."""
        lines, newline, rest = text.rpartition("\n")
        if newline:
            self._uncaptured |= capture
            self._emit(self._unfinished + lines)
        if rest:
            self._uncaptured |= capture
            self._unfinished += rest
            if len(self._unfinished) > MAX_PRINT_BYTES:
                self.flush()

    def flush(self) -> None:
        if self._unfinished:
            self._emit(self._unfinished)

    def close(self) -> None:
        self.flush()

    def _emit(self, text: str) -> None:
        if self._uncaptured and captures:
            captures[-1].append(text)
        self._unfinished, self._uncaptured = "", False
        effect("print", {"text": clip(text, MAX_PRINT_BYTES)})


_stdout, _stderr = _StandardStream(1, "<stdout>"), _StandardStream(2, "<stderr>")


def print(
    *values: Any,
    sep: str | None = None,
    end: str | None = None,
    file: Any = None,
    flush: bool = False,
    **ignored: Any,
) -> None:
    """Python's print. In a cell the value is also kept, for `values.get`."""
    stream = sys.stdout if file is None else file
    if not isinstance(stream, _StandardStream):
        _python_print(*values, sep=sep, end=end, file=stream, flush=flush)
        return
    text = (" " if sep is None else sep).join(map(str, values))
    if captures:
        captures[-1].append(values[0] if len(values) == 1 else " ".join(map(as_text, values)))
    stream.send(text + ("\n" if end is None else end), capture=False)
    if flush:
        stream.flush()


def as_text(value: object) -> str:
    return value if isinstance(value, str) else stable_repr(value)


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        # The program's own wrapper around `buffer` may be holding text back.
        if isinstance(stream, io.TextIOWrapper) and not stream.closed:
            stream.flush()
    _stdout.flush()
    _stderr.flush()


def install() -> None:
    vars(sys).update(stdout=_stdout, __stdout__=_stdout, stderr=_stderr, __stderr__=_stderr)
