"""Telling a person that another run has sent the same write, or holds it. It never asks."""

import time
from typing import Any

from msgspec.structs import replace

from anyruntime.call import Call
from anyruntime.model.facts import Facts
from anyruntime.model.holds import PROMPTS, Hold, Question
from anyruntime.model.values import key_of
from anyruntime.store import twins
from anyruntime.store.database import Store
from anyruntime.store.journal import Journal

# A retry that differs only in these is still the same write.
_INCIDENTAL = ("timeout", "timeout_s", "headers", "redirects", "response", "stream", "timed")
_WHEREABOUTS = ("account", "path", "to", "cwd")
_MOST_NAMED = 3


def signature(name: str, masked_input: Any) -> str:
    """Equal for two calls of one run that would make the same change."""
    if isinstance(masked_input, dict):
        masked_input = {key: item for key, item in masked_input.items() if key not in _INCIDENTAL}
    return key_of(name, masked_input)


def twin_key(same: str, facts: Facts) -> str:
    """A signature made good across runs, whose workspaces and accounts may differ."""
    whereabouts = [facts.binding.get(name) for name in _WHEREABOUTS]
    return key_of(same, whereabouts).rpartition(":")[2][:32]


def key_of_question(question: Question) -> str | None:
    if not question.facts.mutates or question.reason in PROMPTS:
        return None
    return twin_key(signature(question.effect, question.input), question.facts)


def note_sending(journal: Journal, call: Call[Any], same: str) -> None:
    """With the call's intent, and again with its record, which has the outcome."""
    store, where = journal.store, (twin_key(same, call.facts), journal.run_no, call.position)
    twins.note_sending(store, *where, None, "unknown")

    def settle() -> None:
        if (outcome := call.meta.outcome) in ("changed", "unknown"):
            twins.note_sending(store, *where, journal.seq, outcome)
        else:
            twins.forget_sending(store, *where)

    call.alongside.append(settle)


def with_twins(store: Store, hold: Hold) -> Hold:
    """Looked up whenever a hold is shown, since the other run may come later."""
    key = hold.twin_key or key_of_question(hold.question)
    if key is None:
        return hold
    sent = twins.sendings(store, key, hold.run, _MOST_NAMED + 1)
    held = twins.holders(store, key, hold.run, _MOST_NAMED + 1)
    notes = [_sent(each) for each in sent[:_MOST_NAMED] if each.run not in hold.question.note]
    notes += [
        f"{run_id} holds this same write{', approved and not yet sent' * is_approved}."
        for run_id, is_approved in held[:_MOST_NAMED]
    ]
    notes += ["So do other runs."] * (len(held) > _MOST_NAMED)
    notes += ["Earlier runs sent it too."] * (len(sent) > _MOST_NAMED)
    return replace(hold, twin_key=key, twins=" ".join(notes))


def _sent(sending: twins.Sending) -> str:
    verb = "sent" if sending.outcome == "changed" else "may have sent"
    where = f" at #{sending.seq}" if sending.seq else ""
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(sending.at))
    return f"{sending.run} {verb} this same write{where}, on {when}."
