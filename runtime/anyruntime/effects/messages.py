"""Between a program and its person: the status line one way, mail the other."""

import time
from functools import partial
from typing import Any

import msgspec

from anyruntime.auth.scrub import Scrubber
from anyruntime.broker.performer import POLL_SECONDS
from anyruntime.broker.stop import Stop
from anyruntime.call import Call
from anyruntime.effects.registry import effect
from anyruntime.model import limits
from anyruntime.model.errors import EffectError, Halt
from anyruntime.model.front_end import FrontEnd, InputQuestion
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import Object
from anyruntime.store import mailbox, runs
from anyruntime.store.database import Store

STDIN_BYTES = 16 * limits.MIB
"""At most about this much of a pipe goes into one record."""

_END: Object = {"kind": "end"}


class StatusLine(msgspec.Struct):
    """The payload of `bao.status`."""

    line: object = None


class Drain(msgspec.Struct):
    """The payload of `mailbox.drain`."""

    wait: bool = False
    stdin: bool = False
    """The program reads its standard input, so what is piped or typed to us counts as mail."""
    prompt: str | None = None
    """What `input()` asks."""


@effect("bao.status", StatusLine, mutates=True, housekeeping=True)
def set_status(call: Call[StatusLine], store: Store, run: RunSummary, scrubber: Scrubber) -> Object:
    if not isinstance(call.payload.line, str):
        raise EffectError("ValueError", "bao.status takes {line: str}")
    line, at = scrubber.text(call.payload.line.strip()), time.time()
    shown = line[: limits.NAME_CHARACTERS]
    call.alongside.append(partial(runs.set_status_line, store, run.no, shown, at))
    return {"ok": True, "line": line, "at": at}


class StandardInput:
    """This process's standard input, as items of mail."""

    def __init__(self, front_end: FrontEnd) -> None:
        self._front_end = front_end
        self._has_given = False
        self.is_absent = False
        """It ended with nothing in it, as under cron, so it says nothing of what a person wants."""

    def take(self) -> list[Object]:
        data, piece = b"", self._front_end.read_stdin()
        while piece:
            data += piece
            piece = self._front_end.read_stdin() if len(data) < STDIN_BYTES else None
        self._has_given |= bool(data)
        self.is_absent = piece == b"" and not self._has_given
        items = [{"kind": "stdin", **_as_text(data)}] if data else []
        return items + ([_END] if piece == b"" and self._has_given else [])


def _as_text(data: bytes) -> Object:
    try:
        return {"text": data.decode()}
    except UnicodeDecodeError:
        return {"text": data.decode("latin-1"), "encoding": "latin-1"}


@effect("mailbox.drain", Drain, housekeeping=True, mockable=False)
def drain(
    call: Call[Drain],
    store: Store,
    run: RunSummary,
    front_end: FrontEnd,
    stop: Stop,
    stdin: StandardInput,
) -> Object:
    payload = call.payload

    def look() -> list[Any]:
        if mail := mailbox.unread(store, run.no):
            call.alongside.append(partial(mailbox.consume, store, run.no, max(mail)))
            return list(mail.values())
        return stdin.take() if payload.stdin else []

    items = look()
    if items or not payload.wait:
        return {"items": items}
    if payload.stdin:
        front_end.input_wanted(InputQuestion(payload.prompt or ""))
    with stop.waiting_for_person():
        while not items:
            # A script that put no question, and only filters its input, need not wait for nobody.
            is_a_filter = payload.stdin and payload.prompt is None
            if is_a_filter and stdin.is_absent and not front_end.takes_input:
                return {"items": [_END]}
            if front_end.on_ask != "wait" and (stdin.is_absent or not payload.stdin):
                what = "a line of input; `send` one" if payload.stdin else "mail; `send` some"
                raise Halt("parked", "Parked", f"the program waits for {what}, then resume")
            stop.sleep(POLL_SECONDS)
            items = look()
    front_end.input_wanted(None)
    return {"items": items}
