"""Reading a plan, which is a dry run's writes or a run's queue, and applying it."""

import time
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from anyruntime.client.holds import Edit
from anyruntime.client.subject import Subject
from anyruntime.config import load_config
from anyruntime.drivers import applying
from anyruntime.drivers.starts import Start
from anyruntime.effects import find_effect
from anyruntime.environment import Environment
from anyruntime.gate import duplicates
from anyruntime.model.errors import UsageError
from anyruntime.model.plans import Plan, PlanApproval, QueueState, Step, StepEdit
from anyruntime.model.runs import RunSummary
from anyruntime.posix.system import login_name
from anyruntime.store import plans, runs


class Plans(Subject):
    """Applying a dry run runs its program again, live. Applying a queue sends its writes."""

    def exists(self, run: RunSummary) -> bool:
        store = self._store
        return plans.has_steps(store, run.no) and not applying.why_no_plan(store, run)

    def of(self, run: RunSummary, skip: Iterable[int] = ()) -> Plan:
        """Raises UsageError if `run` has no plan, or `skip` names no step of it."""
        plan = self._read(run, skip)
        return plan._replace(steps=[self._with_duplicates(plan.run, it) for it in plan.steps])

    def waiting(self, run: RunSummary) -> list[Step]:
        """The steps of its queue that were neither sent nor left out."""
        return [step for step in plans.steps(self._store, run.no) if step.state == "waiting"]

    def count_sent(self, run: RunSummary) -> int:
        """How many writes of its queue an apply has sent."""
        return plans.count_sent(self._store, run.no) if run.unsent else 0

    def _read(self, run: RunSummary, skip: Iterable[int]) -> Plan:
        store, options = self._store, runs.options_of(self._store, run)
        if options and options.plan and options.queued_by:
            # So that `apply last` can be given again, when the last run is the earlier apply.
            run = runs.get_run(store, options.plan.run)
        applying.require_plan(store, run)
        applying.check_steps(store, run, list(skip))
        options, every = runs.options_of(store, run), plans.steps(store, run.no)
        steps = [step for step in every if step.state != "sent"]
        is_queue = bool(options and options.queue)
        return Plan(run, steps, applying.applies_of(store, run), is_queue, len(every) - len(steps))

    def _with_duplicates(self, run: RunSummary, step: Step) -> Step:
        store, question = self._store, step.shown
        key = duplicates.key_of_question(store, find_effect(question.effect), question)
        words = duplicates.in_words(store, key, step.spent_by or "", question, run.id)
        return replace(step, duplicates=words)

    def edit(self, run: RunSummary, step: Step, edit: Edit | None) -> Step:
        """Keep an edit that `Holds.check_edit` accepted, or with None drop it. Nothing is sent."""
        self._require_no_live_apply(run)
        if edit and self._holds_secret(run, step, edit):
            raise UsageError(
                "the edit was not accepted: it has a secret in it, which is never stored. "
                "Leave each *** in its place, or name a credential."
            )
        edited = replace(step, edit=edit and StepEdit(*edit))
        plans.keep_edit(self._store, run.no, step.seq, edited.edit)
        return self._with_duplicates(run, edited)

    def leave_out(self, run: RunSummary, step: Step, *, is_out: bool) -> None:
        """Keep a step out of every later apply, or take it back. Nothing is sent."""
        self._require_no_live_apply(run)
        kept: QueueState | None = "waiting" if step.state else None
        plans.set_state(self._store, run.no, step.seq, "left out" if is_out else kept)

    def _require_no_live_apply(self, run: RunSummary) -> None:
        """An apply keeps to the list that it started with, whatever a review shows by then."""
        for each in applying.applies_of(self._store, run):
            if each.is_live:
                raise UsageError(f"{each.id} is applying this list now. Stop it first.")

    def _holds_secret(self, run: RunSummary, step: Step, edit: Edit) -> bool:
        options = runs.options_of(self._store, run)
        assert options is not None
        places = self._places.for_run(options)
        scrubber = Environment(places, load_config(places), options).scrubber
        return (
            scrubber.value(find_effect(step.question.effect).masked(edit.payload)) != edit.payload
        )

    def apply(self, run: RunSummary, skip: Iterable[int] = (), **settings: Any) -> Start:
        """Approve every step but those in `skip`, and those that a review left out."""
        skip = list(skip)
        plan = self._read(run, skip)
        return self.apply_reviewed(plan, [*skip, *plan.left_out_before], **settings)

    def apply_reviewed(self, plan: Plan, left_out: Iterable[int], **settings: Any) -> Start:
        """Approve the steps as `plan` has them. Nothing runs until the Start is claimed."""
        reviewed, left_out = {step.seq: step for step in plan.steps}, set(left_out)
        seqs = set(reviewed)
        for step in plans.steps(self._store, plan.run.no):
            if (seen := reviewed.get(step.seq)) is None or step.seq in left_out:
                continue
            if (step.is_left_out and not seen.is_left_out) or step.edit != seen.edit:
                raise UsageError(
                    f"#{step.seq} was left out or edited in another review, so nothing was sent. "
                    "Open this list again."
                )
        approval = PlanApproval(
            plan.run.id,
            sorted(seqs & left_out | plan.blocked_by(left_out).keys()),
            login_name(),
            round(time.time(), 3),
            {step.seq: step.edit for step in plan.steps if step.edit},
            max(seqs, default=0) if plan.is_queue else None,
        )
        start = applying.send_queue if plan.is_queue else applying.apply
        return start(self._store, plan.run, approval, **settings)
