"""Holds that ask for a key or for consent. What is typed never passes through the store."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from anyruntime.auth import keys
from anyruntime.broker.call import Call
from anyruntime.broker.context import Context
from anyruntime.config import load_config
from anyruntime.model.errors import UsageError
from anyruntime.model.values import Object
from anyruntime.store import holds
from anyruntime.store.database import Store
from anyruntime.store.holds import Decision, Hold, Reason


def wait_for(
    context: Context,
    call: Call[Any],
    reason: Reason,
    prompt: object,
    *,
    note: str,
    preview: Object,
    is_over: Callable[[], bool],
) -> Decision | None:
    """The answer given through the store, if that came before `is_over`."""
    gate, prompts, facts = context.pipeline.gate, context.front_end.prompts, call.facts
    call.facts = replace(facts, preview=preview)
    try:
        # A console that sees the hold must find its prompt.
        with context.store.transaction():
            hold = gate.place(call, reason, note)
            prompts[hold.id] = prompt
    finally:
        call.facts = facts
    try:
        return gate.wait(hold, is_over)
    finally:
        holds.close(context.store, hold.id)
        del prompts[hold.id]


def supply_secret(store: Store, hold: Hold, value: str, hosts: Iterable[str] | None = None) -> None:
    """Answer the secret hold of a run in another process: write the keyring, then mark it ready."""
    if holds.find_pending(store, hold.id).question.reason != "secret":
        raise UsageError(f"{hold.id} does not ask for a key.")
    shown = hold.question.facts.preview
    if shown.get("demo"):
        raise UsageError("the demo keeps out of the keyring; type the key in its own console.")
    chosen = keys.hosts_to_bind(shown["hosts"], shown["hostsAreBound"], hosts)
    keys.set_secret(store, load_config(store.places), shown["ref"], value, chosen)
    holds.decide_first(store, hold.id, Decision("approve"))
