"""`--max-mutations` and `--max-cost`."""

from typing import Any

from anyruntime.call import Call
from anyruntime.gate.verdict import Concern
from anyruntime.model.options import Options
from anyruntime.model.record import Record
from anyruntime.store.journal import Journal


class Budgets:
    """Asks about each write or model call past its limit."""

    def __init__(self, options: Options, journal: Journal, *, can_resume: bool) -> None:
        self._options = options
        self._journal = journal
        self._why = ": the run was cut off during a model call"
        self._way_on = " `resume --max-cost` sets a new limit." if can_resume else ""

    def concern(self, call: Call[Any], writes_ahead: int) -> Concern | None:
        totals, most, cost = (
            self._journal.totals,
            self._options.max_mutations,
            self._options.max_cost,
        )
        if call.is_write and most is not None and totals.writes + writes_ahead >= most:
            return Concern("budget", f"This write is past --max-mutations {most}.")
        if cost is not None and (call.facts.is_model_call or call.facts.is_billed):
            budget = f"--max-cost ${cost:g}"
            if totals.cost >= cost:
                spent = f"${totals.cost:.4f} is spent, which uses up {budget}"
                return Concern("budget", f"{spent}, so each model call asks.{self._way_on}")
            if totals.unpriced:
                unknown = f"The cost so far is unknown, so {budget} cannot be kept{self._why}."
                return Concern("budget", unknown)
        return None

    def note(self, call: Call[Any], record: Record) -> None:
        """Note why a cost is unknown. The journal keeps the totals."""
        if (usage := record.meta.usage) and usage.cost_usd is None and not record.meta.mocked:
            self._why = f": {usage.unpriced}" if usage.unpriced else ""
