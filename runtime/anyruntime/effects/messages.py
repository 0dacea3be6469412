"""Between a program and its person: the status line one way, mail the other."""

import time
from functools import partial

import msgspec

from anyruntime.broker.performer import POLL_SECONDS
from anyruntime.broker.stop import Stop
from anyruntime.call import Call
from anyruntime.effects.registry import effect
from anyruntime.model import limits
from anyruntime.model.errors import EffectError, Halt
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import Object
from anyruntime.store import mailbox, runs
from anyruntime.store.database import Store


class StatusLine(msgspec.Struct):
    line: object = None


class Drain(msgspec.Struct):
    wait: bool = False


@effect("bao.status", StatusLine, mutates=True, housekeeping=True)
def set_status(call: Call[StatusLine], store: Store, run: RunSummary) -> Object:
    if not isinstance(call.payload.line, str):
        raise EffectError("ValueError", "bao.status takes {line: str}")
    line, at = call.payload.line.strip(), time.time()
    shown = line[: limits.NAME_CHARACTERS]
    call.alongside.append(partial(runs.set_status_line, store, run.no, shown, at))
    return {"ok": True, "line": line, "at": at}


@effect("mailbox.drain", Drain, housekeeping=True, mockable=False)
def drain(
    call: Call[Drain], store: Store, run: RunSummary, front_end: FrontEnd, stop: Stop
) -> Object:
    mail = mailbox.unread(store, run.no)
    if call.payload.wait and not mail:
        if front_end.on_ask != "wait":
            raise Halt("parked", "Parked", "the program waits for mail; `send` some, then resume")
        with stop.waiting_for_person():
            while not (mail := mailbox.unread(store, run.no)):
                stop.sleep(POLL_SECONDS)
    if mail:
        call.alongside.append(partial(mailbox.consume, store, run.no, max(mail)))
    return {"items": list(mail.values())}
