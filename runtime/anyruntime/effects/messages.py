"""Between a program and its person: the status line one way, mail the other."""

import time
from functools import partial
from typing import Any

import msgspec

from anyruntime.broker.call_runner import POLL_SECONDS
from anyruntime.call import Call, Context, Upkeep
from anyruntime.effects import declared
from anyruntime.model import limits
from anyruntime.model.errors import EffectError, Halt
from anyruntime.model.front_end import InputQuestion
from anyruntime.model.record import Record
from anyruntime.model.values import Object
from anyruntime.store import runs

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


@declared
class SetStatus(Upkeep[StatusLine]):
    name = "bao.status"
    payload = StatusLine
    mutates = True

    def run(self, call: Call[StatusLine], context: Context) -> Object:
        if not isinstance(call.payload.line, str):
            raise EffectError("ValueError", "bao.status takes {line: str}")
        line, at = context.scrubber.text(call.payload.line.strip()), time.time()
        where, shown = (context.store, context.run.no), line[: limits.NAME_CHARACTERS]
        call.alongside.append(partial(runs.set_status_line, *where, shown, at))
        return {"ok": True, "line": line, "at": at}


class StandardInput:
    """This process's standard input, as items of mail."""

    def __init__(self, context: Context) -> None:
        self._front_end = context.front_end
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


@declared
class DrainMailbox(Upkeep[Drain]):
    name = "mailbox.drain"
    payload = Drain
    mockable = False

    def is_news(self, call: Call[Drain]) -> bool:
        """A chat shows each message as a span of its own, so here it would stand twice."""
        items, is_chat = call.output["items"] if call.output else [], call.attached
        return any(not (is_chat and item.get("kind") == "inject") for item in items)

    def private_read(self, call: Call[Drain], record: Record, run_id: str) -> str | None:
        """What is piped in may be a file. A message is the task that its person gave the run."""
        return "its standard input" if '"kind":"stdin"' in call.output_json else None

    def run(self, call: Call[Drain], context: Context) -> Object:
        payload, store, run = call.payload, context.store, context.run
        call.attached = run.is_chat
        front_end, stop, stdin = context.front_end, context.stop, context.shared(StandardInput)

        def look() -> list[Any]:
            if mail := runs.unread_mail(store, run.no):
                call.alongside.append(partial(runs.consume_mail, store, run.no, max(mail)))
                return list(mail.values())
            return stdin.take() if payload.stdin else []

        items = look()
        if items or not payload.wait:
            return {"items": items}
        if payload.stdin:
            front_end.input_wanted(InputQuestion(payload.prompt or ""))
        with stop.waiting_for_person():
            while not items:
                # A script that asks nothing, and only filters its input, need not wait for nobody.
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
