"""The one verdict. The pipeline, `inspect`, an edit and "send again" all ask for it here."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec

from anyruntime.call import Call
from anyruntime.gate.policy import Policy
from anyruntime.gate.rules import Rule, covers
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts, Ruling
from anyruntime.model.holds import Reason
from anyruntime.model.record import Record
from anyruntime.store import holds
from anyruntime.store.database import Store


class Concern(NamedTuple):
    """Why a person is asked, and the note that their card shows."""

    reason: Reason = "approval"
    note: str = ""


class Safeguard(Protocol):
    """A reason to ask that comes from the run so far, and that no allow rule overrides."""

    def concern(self, call: Call[Any], writes_ahead: int) -> Concern | None:
        """`writes_ahead` will be made before this call, and are not on record yet."""

    def note(self, call: Call[Any], record: Record) -> None:
        """Called for each call of the run in turn, live or served."""


class Verdict(NamedTuple):
    """Allow, ask or deny, and why."""

    decision: Ruling
    rule: Rule | None = None
    concern: Concern = Concern()
    refusal: EffectError | None = None
    """What the caller of a denied call is told."""
    is_safeguarded: bool = False
    """A safeguard asks, so that neither a rule nor a plan may answer."""


class Judge:
    """Gives the verdict on a call from its facts: grants first, then rules, then safeguards."""

    def __init__(
        self, rules: Iterable[Rule], grants: Sequence[str], safeguards: Sequence[Safeguard] = ()
    ) -> None:
        self._policy = Policy(rules)
        self._grants = grants
        self._safeguards = safeguards

    def verdict(
        self, facts: Facts, call: Call[Any] | None = None, writes_ahead: int = 0
    ) -> Verdict:
        """Safeguards speak only of a `call` in a run."""
        if refusal := self.lacking_capability(facts, call):
            return Verdict("deny", refusal=refusal)
        decision, rule = self._policy.judge(facts)
        if decision == "deny" and rule:
            message = f"{facts.action} is denied by {rule.label}"
            return Verdict("deny", rule, refusal=EffectError("policy_denied", message))
        if call and not (facts.housekeeping or facts.exempt):
            for safeguard in self._safeguards:
                if concern := safeguard.concern(call, writes_ahead):
                    return Verdict("ask", rule, concern, is_safeguarded=True)
        if decision == "allow":
            return Verdict("allow", rule)
        notes = (
            call and call.is_hop and "The server redirected the last request here.",
            rule and f"Asked by {rule.label}",
        )
        return Verdict("ask", rule, Concern(note=" ".join(note for note in notes if note)))

    def lacking_capability(self, facts: Facts, call: Call[Any] | None) -> EffectError | None:
        """Apart, because it also stops a call that a mock would answer."""
        grants = self._grants
        # The grant for a request covers the host's own calls in its service.
        if not grants or facts.exempt or (call and call.meta.hosted):
            return None
        if any(covers(grant, facts.capability) for grant in grants):
            return None
        return EffectError(
            "capability_denied",
            f"{facts.action} needs the capability {facts.capability}, which this run lacks; "
            f"add --grant {facts.capability}",
        )


def run_rules(store: Store, run_id: str) -> list[Rule]:
    return msgspec.convert(holds.run_rules(store, run_id), list[Rule])
