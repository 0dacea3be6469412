"""Applying a plan: one single-use approval for each step that the person kept."""

import os
from collections import Counter, defaultdict
from typing import Any

from anyruntime.auth.scrub import Scrubber
from anyruntime.call import Call
from anyruntime.gate.footprints import Footprints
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
        self._holds, self._scrubber = holds, scrubber
        self._plan_no = runs.get_run(store, approval.run).no
        plans.add_apply(store, self._plan_no, run_id)
        self._left_out = set(approval.left_out)
        self._terms = plans.terms(store, self._plan_no)
        self._ahead = set(self._terms)
        """The steps that this run has yet to come to."""
        self._by_digest: dict[str, list[int]] = defaultdict(list)
        for seq, terms in self._terms.items():
            self._by_digest[terms.digest].append(seq)
        self._files = Footprints(self._terms, plans.aftermath(store, self._plan_no), mark_of)
        self._unplanned: Counter[str | None] = Counter()
        """By action, how many of the run's writes were no step."""

    def match(self, call: Call[Any]) -> None:
        """Find the step that a call is, and give the call that step's edit.

        Equal steps are met in their order. Once more than planned, a left-out one stays out.
        """
        if call.effect.housekeeping or call.meta.hosted:
            return
        # A queue has no program, and its sender says which step it sends.
        if self._approval.last_seq is None:
            same = self._by_digest.get(self._holds.digest_of(call.effect.name, call.literal), [])
            ahead = (seq for seq in same if seq in self._ahead)
            left_out = (seq for seq in same if seq in self._left_out)
            call.meta.step = next(ahead, None) or next(left_out, None)
        # A batch is matched ahead of its turn, when the call may have been another step.
        call.edit, call.sent = None, call.literal
        if edit := self._approval.edits.get(call.meta.step or 0):
            call.revise(edit.payload)

    def settles(self, call: Call[Any], verdict: Verdict) -> bool:
        """Whether the plan decides the call, by leaving it out or by approving it."""
        if call.meta.step in self._left_out:
            # Answered as in the dry run: an error would keep most programs from their other steps.
            call.meta.assumed = call.meta.dry_run = True
            call.meta.approval = self._signed(Approval("deny", "user"))
            return True
        if not call.meta.step or verdict.refusal or verdict.is_safeguarded or self.difference(call):
            return False
        edited = None if call.edit is None else call.shown
        call.meta.approval = self._signed(Approval("allow", "user", edited=edited))
        return True

    def _signed(self, approval: Approval) -> Approval:
        approval.via, approval.who, approval.at = "plan", self._approval.who, self._approval.at
        return approval

    def _named(self, seq: int) -> str:
        return f"#{seq} of the {self._approval.noun}"

    def difference(self, call: Call[Any]) -> str:
        """Why the plan does not cover a write, in words for its card."""
        if (seq := call.meta.step) is None:
            return (
                f"It is not in the {self._approval.noun} of {self._approval.run}."
                if call.is_write
                else ""
            )
        terms = self._terms[seq]
        reviewed = (terms.action, terms.binding)
        if edit := self._approval.edits.get(seq):
            reviewed = (edit.facts.action, lasting_binding(edit.facts, self._scrubber))
        if reviewed != (call.facts.action, lasting_binding(call.facts, self._scrubber)):
            return f"It is {self._named(seq)}, but what it acts on has changed meanwhile."
        for path in terms.footprint:
            if not self._files.is_intact(path):
                return f"It is #{seq} of the plan, but {path} has changed since the dry run."
        return ""

    def concern(self, call: Call[Any], writes_ahead: int) -> Concern | None:
        if not call.is_write:
            return None
        if self._left_out and (note := self._makes_left_out_folder(call)):
            return Concern(note=note)
        if seq := call.meta.step:
            spent = plans.spending(self._store, self._plan_no, seq)
            if spent and spent != (self._run_id, call.position):
                return Concern(note=f"{spent.run} has tried {self._named(seq)} already.")
            return None
        for seq in sorted(self._left_out & self._ahead):
            if self._terms[seq].action == call.facts.action:
                return Concern(note=f"It may be another form of #{seq}, which you left out.")
        noun = self._approval.noun
        for other in plans.applies(self._store, self._plan_no):
            if other != self._run_id:
                return Concern(note=f"{other} applied this {noun} too, and may have sent this.")
        return None

    def _makes_left_out_folder(self, call: Call[Any]) -> str | None:
        for folder in (it for path in paths_of(call.facts) for it in folders_above(path)):
            left_out = self._left_out.intersection(self._files.steps_at.get(folder, ()))
            if left_out and not os.path.lexists(folder):
                return f"It needs the folder {folder}, and you left out #{min(left_out)}."
        return None

    def spend(self, call: Call[Any]) -> None:
        """In the intent's transaction, whoever let the call through."""
        if (seq := call.meta.step) is None:
            return
        by = plans.Spending(self._run_id, call.position)
        if not plans.spend(self._store, self._plan_no, seq, by) and not call.hold:
            call.meta.approval = None
            message = f"another run took {self._named(seq)} just now; nothing was done"
            raise EffectError("approval_stale", message)

    def follow_files(self, call: Call[Any]) -> None:
        """What a step does to the files of later steps is no change behind the plan's back."""
        seq, paths = call.meta.step, paths_of(call.facts)
        if not (seq and paths) or call.edit is not None or self.difference(call):
            return
        after = self._files.follow(paths, lambda step: step != seq and step in self._ahead)

        def keep() -> None:
            if call.meta.outcome == "changed" and (aftermath := after()):
                plans.keep_aftermath(self._store, self._plan_no, seq, aftermath)

        call.alongside.append(keep)

    def note(self, call: Call[Any], record: Record) -> None:
        # What a fork is served was another run's, and may name the steps of another plan.
        if record.meta.mocked:
            return
        if record.meta.step:
            self._ahead.discard(record.meta.step)
        elif record.is_write and not call.is_hop:
            self._unplanned[record.meta.action] += 1

    def unreached(self) -> list[int]:
        """The kept steps that nobody has sent, less one for each unplanned write of that action.

        Such a write was judged by itself, and is most likely the step with a real id in it.
        """
        others, unreached = self._unplanned.copy(), []
        for seq in sorted(filter(self._approval.keeps, self._ahead)):
            if plans.spending(self._store, self._plan_no, seq):
                continue
            others[self._terms[seq].action] -= 1
            if others[self._terms[seq].action] < 0:
                unreached.append(seq)
        return unreached
