"""Reading a dry run's plan, and applying it."""

import time
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from anyruntime.client.subject import Subject
from anyruntime.drivers import applying
from anyruntime.drivers.starts import Start
from anyruntime.gate.twins import with_twins
from anyruntime.model.holds import Hold
from anyruntime.model.plans import Plan, PlanApproval, Step
from anyruntime.model.runs import RunSummary
from anyruntime.posix.system import login_name
from anyruntime.store import plans, runs


class Plans(Subject):
    """A dry run is a plan. Applying it runs the program again, live, as a new run."""

    def exists(self, run: RunSummary) -> bool:
        store = self._store
        return plans.has_steps(store, run.no) and not applying.why_no_plan(store, run)

    def of(self, run: RunSummary, skip: Iterable[int] = ()) -> Plan:
        """Raises UsageError if `run` has no plan, or `skip` names no step of it."""
        store = self._store
        applying.require_plan(store, run)
        applying.check_steps(store, run, list(skip))
        applies = (runs.run_called(store, each) for each in plans.applies(store, run.no))
        steps = list(map(self._with_twins, plans.steps(store, run.no)))
        return Plan(run, steps, list(filter(None, applies)))

    def _with_twins(self, step: Step) -> Step:
        as_held = Hold("", step.spent_by or "", "", 0, step.question)
        return replace(step, twins=with_twins(self._store, as_held).twins)

    def apply(self, run: RunSummary, skip: Iterable[int] = (), **settings: Any) -> Start:
        """Approve every step but those in `skip`. Nothing runs until the Start is claimed."""
        approval = PlanApproval(run.id, sorted(set(skip)), login_name(), round(time.time(), 3))
        return applying.apply(self._store, run, approval, **settings)
