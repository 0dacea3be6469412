"""Applying a plan: one single-use approval for each step that the person kept."""

from collections import defaultdict
from typing import Any

from anyruntime.auth.scrub import Scrubber
from anyruntime.call import Call
from anyruntime.gate.holds import RunHolds
from anyruntime.gate.planning import MarkOf, folders_above, lasting_binding, paths_of
from anyruntime.gate.verdict import Concern, Verdict
from anyruntime.model.errors import EffectError
from anyruntime.model.plans import PlanApproval
from anyruntime.model.record import Approval, Record
from anyruntime.store import plans, runs
from anyruntime.store.database import Store


class Applier:
    """Matches a run's writes to a plan's steps. As a safeguard, it asks about a write that a rule
    might let through though it was sent already, or is another form of one that was left out."""

    def __init__(
        self,
        store: Store,
        run_id: str,
        approval: PlanApproval,
        holds: RunHolds,
        scrubber: Scrubber,
        mark_of: MarkOf,
    ) -> None:
        self._store, self._run_id, self._approval = store, run_id, approval
        self._holds, self._scrubber, self._mark_of = holds, scrubber, mark_of
        self._plan_no = runs.get_run(store, approval.run).no
        plans.add_apply(store, self._plan_no, run_id)
        self._left_out = set(approval.left_out)
        self._terms = plans.terms(store, self._plan_no)
        self._ahead = set(self._terms)
        """The steps that this run has yet to come to."""
        self._by_digest: dict[str, list[int]] = defaultdict(list)
        self._steps_at: dict[str, list[int]] = defaultdict(list)
        self._paths_below: dict[str, set[str]] = defaultdict(set)
        self._expected: dict[str, str | None] = {}
        """Each file as the dry run saw it, or as the plan's own steps have left it since."""
        for seq, terms in self._terms.items():
            self._by_digest[terms.digest].append(seq)
            for path, mark in terms.footprint.items():
                self._expected.setdefault(path, mark)
                self._steps_at[path].append(seq)
                for folder in folders_above(path):
                    self._paths_below[folder].add(path)
        self._expected |= plans.aftermath(store, self._plan_no)

    def match(self, call: Call[Any]) -> None:
        """Equal steps are met in their order. Once more than planned, a left-out one stays out."""
        if call.is_write and not call.meta.hosted:
            same = self._by_digest.get(self._holds.digest_of(call.effect.name, call.literal), [])
            ahead = (seq for seq in same if seq in self._ahead)
            left_out = (seq for seq in same if seq in self._left_out)
            call.meta.step = next(ahead, None) or next(left_out, None)

    def settles(self, call: Call[Any], verdict: Verdict) -> bool:
        """Whether the plan decides the call, by leaving it out or by approving it."""
        if call.meta.step in self._left_out:
            # Answered as in the dry run: an error would keep most programs from their other steps.
            call.meta.assumed = call.meta.dry_run = True
            call.meta.approval = self._signed(Approval("deny", "user"))
            return True
        if not call.meta.step or verdict.refusal or verdict.is_safeguarded or self.difference(call):
            return False
        call.meta.approval = self._signed(Approval("allow", "user"))
        return True

    def _signed(self, approval: Approval) -> Approval:
        approval.via, approval.who, approval.at = "plan", self._approval.who, self._approval.at
        return approval

    def difference(self, call: Call[Any]) -> str:
        """Why the plan does not cover a write, in words for its card."""
        if (seq := call.meta.step) is None:
            return f"It is not in the plan of {self._approval.run}." if call.is_write else ""
        terms, binding = self._terms[seq], lasting_binding(call.facts, self._scrubber)
        if (terms.action, terms.binding) != (call.facts.action, binding):
            return f"It is #{seq} of the plan, but what it acts on has changed since the dry run."
        for path in terms.footprint:
            if self._mark_of(path) != self._expected[path]:
                return f"It is #{seq} of the plan, but {path} has changed since the dry run."
        return ""

    def concern(self, call: Call[Any], writes_ahead: int) -> Concern | None:
        if not call.is_write:
            return None
        if seq := call.meta.step:
            spent = plans.spending(self._store, self._plan_no, seq)
            if spent and spent != (self._run_id, call.position):
                return Concern(note=f"{spent.run} has used up #{seq} of the plan already.")
            return None
        for seq in sorted(self._left_out & self._ahead):
            if self._terms[seq].action == call.facts.action:
                return Concern(note=f"It may be another form of #{seq}, which you left out.")
        for other in plans.applies(self._store, self._plan_no):
            if other != self._run_id:
                return Concern(note=f"{other} applied this plan too, and may have made this write.")
        return None

    def spend(self, call: Call[Any]) -> None:
        """In the intent's transaction, whoever let the call through."""
        if (seq := call.meta.step) is None:
            return
        by = plans.Spending(self._run_id, call.position)
        if not plans.spend(self._store, self._plan_no, seq, by) and not call.hold:
            call.meta.approval = None
            message = f"another run used up #{seq} of the plan just now; nothing was done"
            raise EffectError("approval_stale", message)

    def follow_files(self, call: Call[Any]) -> None:
        """What a step does to the files of later steps is no change behind the plan's back."""
        if (seq := call.meta.step) is None:
            return
        near = {
            other
            for path in paths_of(call.facts)
            for other in (path, *folders_above(path), *self._paths_below.get(path, ()))
            if any(step != seq and step in self._ahead for step in self._steps_at.get(other, ()))
        }
        intact = [path for path in near if self._mark_of(path) == self._expected[path]]

        def keep() -> None:
            if call.meta.outcome == "changed":
                aftermath = {path: self._mark_of(path) for path in intact}
                plans.keep_aftermath(self._store, self._plan_no, seq, aftermath)
                self._expected |= aftermath

        if intact and call.edit is None and not self.difference(call):
            call.alongside.append(keep)

    def note(self, call: Call[Any], record: Record) -> None:
        # What a fork is served was another run's, and may name the steps of another plan.
        if record.meta.step and not record.meta.mocked:
            self._ahead.discard(record.meta.step)
