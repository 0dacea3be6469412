"""`input()` and `sys.stdin`. What a person types, sends or pipes in arrives as mail."""

import builtins
import io
import sys
from typing import Any

from anyruntime.guest import output
from anyruntime.guest.door import effect, given


class _Mail(io.RawIOBase):
    """Each message is a line. What was piped in is taken as it is."""

    name = "<stdin>"

    def __init__(self) -> None:
        self._waiting = io.BytesIO()
        self._has_ended = False
        self.prompt: str | None = None
        """What input() is asking."""

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def readinto(self, buffer: Any) -> int:
        while not (count := self._waiting.readinto(buffer)):
            # A chat's mail is for its model, and not for the cell that the model wrote.
            if self._has_ended or output.captures:
                return 0
            output.flush()
            payload = given(wait=True, stdin=True, prompt=self.prompt)
            items = effect("mailbox.drain", payload)["items"]
            self._waiting = io.BytesIO(b"".join(map(self._take, items)))
        return count

    def _take(self, item: dict[str, Any]) -> bytes:
        if item["kind"] == "stdin":
            return str(item["text"]).encode(item.get("encoding", "utf-8"))
        if item["kind"] == "inject":
            return str(item["text"]).removesuffix("\n").encode() + b"\n"
        self._has_ended = True
        return b""


_mail = _Mail()
_stdin = io.TextIOWrapper(io.BufferedReader(_mail), "utf-8", "surrogateescape", newline=None)


def input(prompt: object = "") -> str:
    """Python's input. The run waits, or parks, until somebody answers."""
    sys.stdout.write(str(prompt))
    _mail.prompt = str(prompt)
    try:
        line = sys.stdin.readline()
    finally:
        _mail.prompt = None
    if not line:
        raise EOFError("EOF when reading a line")
    return line.removesuffix("\n")


def boot() -> None:
    vars(builtins)["input"] = input
    vars(sys).update(stdin=_stdin, __stdin__=_stdin)
