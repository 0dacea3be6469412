"""Between a program and its person: the status line one way, mail the other."""

import time
from functools import partial

import msgspec

from anyruntime.broker.call import Call
from anyruntime.broker.context import Context
from anyruntime.broker.gatekeeper import POLL_SECONDS
from anyruntime.broker.registry import effect
from anyruntime.model import limits
from anyruntime.model.errors import EffectError, Halt
from anyruntime.model.values import Object
from anyruntime.store import mailbox


class StatusLine(msgspec.Struct):
    line: object = None


class Drain(msgspec.Struct):
    wait: bool = False


@effect("bao.status", StatusLine, mutates=True, housekeeping=True)
def set_status(context: Context, call: Call[StatusLine]) -> Object:
    if not isinstance(call.payload.line, str):
        raise EffectError("ValueError", "bao.status takes {line: str}")
    line, at = call.payload.line.strip(), time.time()
    call.alongside.append(
        partial(
            context.store.execute,
            "UPDATE runs SET status_line = ?1, status_at = ?2, "
            "title = coalesce(title, nullif(?1, '')) WHERE no = ?3",
            (line[: limits.NAME_CHARACTERS], at, context.run.no),
        )
    )
    return {"ok": True, "line": line, "at": at}


@effect("mailbox.drain", Drain, housekeeping=True, mockable=False)
def drain(context: Context, call: Call[Drain]) -> Object:
    store, run_no = context.store, context.run.no
    mail = mailbox.unread(store, run_no)
    if call.payload.wait and not mail:
        if context.front_end.on_ask != "wait":
            raise Halt("parked", "Parked", "the program waits for mail; `send` some, then resume")
        with context.stop.waiting_for_person():
            while not (mail := mailbox.unread(store, run_no)):
                context.stop.sleep(POLL_SECONDS)
    if mail:
        call.alongside.append(partial(mailbox.consume, store, run_no, max(mail)))
    return {"items": list(mail.values())}
