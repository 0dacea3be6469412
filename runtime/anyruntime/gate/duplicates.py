"""Telling a person that another run has sent the same write, or holds it. It never asks."""

import time
from typing import Any

from msgspec.structs import replace

from anyruntime.call import Effect
from anyruntime.model.facts import Facts
from anyruntime.model.holds import PROMPTS, Hold, Question
from anyruntime.model.values import key_of
from anyruntime.store import holds, ledger, plans
from anyruntime.store.database import Store

_MOST_NAMED = 3


def duplicate_key(signature: str, facts: Facts) -> str:
    """Make a signature good across runs, whose workspaces and accounts may differ."""
    binding = facts.binding
    whereabouts = [it or None for it in (binding.account, binding.path, binding.to, binding.cwd)]
    return key_of(signature, whereabouts).rpartition(":")[2][:32]


def key_of_question(store: Store, effect: Effect[Any], question: Question) -> str | None:
    if not question.facts.mutates or question.reason in PROMPTS:
        return None
    return duplicate_key(effect.repeat_key(question.input, store.blobs), question.facts)


def with_duplicates(store: Store, hold: Hold) -> Hold:
    """Look them up afresh, as is done whenever a hold is shown: another run may come later."""
    return replace(hold, duplicates=in_words(store, hold.duplicate_key, hold.run, hold.question))


def in_words(
    store: Store, key: str | None, but_run: str, question: Question, own_queue: str = ""
) -> str:
    """Name the other runs that have sent the write with this key, hold it or have queued it."""
    if key is None:
        return ""
    sent = ledger.sendings(store, key, but_run, _MOST_NAMED + 1)
    held = holds.holders(store, key, but_run, _MOST_NAMED + 1)
    notes = [_sent(each) for each in sent[:_MOST_NAMED] if each.run not in question.note]
    for run_id, is_approved in held[:_MOST_NAMED]:
        state = ", approved and not yet sent" if is_approved else ""
        notes.append(f"{run_id} holds this same write{state}.")
    queued = plans.queuers(store, key, (but_run, own_queue))
    notes += [f"{run_id} has this same write in its queue." for run_id in queued[:_MOST_NAMED]]
    if max(len(held), len(queued)) > _MOST_NAMED:
        notes.append("So do other runs.")
    if len(sent) > _MOST_NAMED:
        notes.append("Earlier runs sent it too.")
    return " ".join(notes)


def _sent(sending: ledger.Sending) -> str:
    verb = "sent" if sending.outcome == "changed" else "may have sent"
    where = f" at #{sending.seq}" if sending.seq else ""
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(sending.at))
    return f"{sending.run} {verb} this same write{where}, on {when}."
