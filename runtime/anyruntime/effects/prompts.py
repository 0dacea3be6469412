"""Holds that ask for a key or for consent. What is typed never passes through the store."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from anyruntime.auth import keys
from anyruntime.broker.performer import Performer
from anyruntime.call import Call
from anyruntime.config import load_config
from anyruntime.gate.holds import RunHolds
from anyruntime.gate.verdict import Concern
from anyruntime.model.errors import UsageError
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.holds import Decision, Hold, Reason
from anyruntime.model.values import Object
from anyruntime.store import holds
from anyruntime.store.database import Store


class Prompts:
    """Asks the person, in the middle of a call, for something that the call needs."""

    def __init__(
        self, store: Store, run_holds: RunHolds, front_end: FrontEnd, performer: Performer
    ) -> None:
        self._store = store
        self._holds = run_holds
        self._prompts = front_end.prompts
        self._performer = performer

    def wait_for(
        self,
        call: Call[Any],
        reason: Reason,
        prompt: object,
        *,
        note: str,
        preview: Object,
        is_over: Callable[[], bool],
    ) -> Decision | None:
        """The answer given through the store, if that came before `is_over`."""
        facts, call.facts = call.facts, replace(call.facts, preview=preview)
        try:
            # A console that sees the hold must find its prompt.
            with self._store.transaction():
                hold = self._holds.place(call, Concern(reason, note))
                self._prompts[hold.id] = prompt
        finally:
            call.facts = facts
        try:
            return self._performer.wait(hold, is_over)
        finally:
            holds.close(self._store, hold.id)
            del self._prompts[hold.id]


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
