"""Reading one run's records, a page at a time, whether it is live or past."""

import time
from collections.abc import Iterator

from anyruntime.client.subject import Subject
from anyruntime.model.glimpses import Glimpse
from anyruntime.model.holds import Hold, Intent
from anyruntime.model.plans import Step
from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import Object
from anyruntime.store import glimpses, holds, intents, paging, plans, receipts, runs
from anyruntime.store.database import Store
from anyruntime.store.paging import Only
from anyruntime.store.receipts import Entries, Section
from anyruntime.store.records import Records

__all__ = ["Entries", "Only", "Section", "Trace", "Traces"]

_PAGE = 256
_POLL_SECONDS = 0.1


class Trace:
    """A run's records in order. In a Record, a large input or output is only a likeness."""

    def __init__(self, store: Store, run: RunSummary) -> None:
        self.run = run
        """As it was when this was made."""
        self._store = store
        self._records = Records(store, run.no)

    def __iter__(self) -> Iterator[Record]:
        return self._records.rows()

    def each(self, only: Only) -> Iterator[Record]:
        seen = 0
        while page := self.after(seen, _PAGE, only):
            yield from page
            seen = page[-1].seq

    def at(self, seq: int) -> Record | None:
        return self._records.row(seq)

    def last(self) -> Record | None:
        return self._records.last()

    def after(self, seq: int, count: int, only: Only = "all") -> list[Record]:
        return self.between(seq, paging.END, count, only)

    def between(self, after: int, before: int, count: int, only: Only = "all") -> list[Record]:
        return paging.between(self._records, after, before, only, count)

    def before(self, seq: int | None, count: int, only: Only = "all") -> list[Record]:
        """Nearest first; from the end when `seq` is None."""
        before = paging.END if seq is None else seq
        return paging.between(self._records, 0, before, only, count, backwards=True)

    def ancestors(self, record: Record) -> list[Record]:
        """The begins of the spans around `record`, outermost first."""
        return self._records.ancestors(record)

    def spans(self, name: str, after: int = 0) -> list[Record]:
        return paging.spans(self._records, name, after)

    def last_span(self, name: str) -> Record | None:
        return next(iter(paging.spans(self._records, name, limit=1, backwards=True)), None)

    def as_json(self, record: Record) -> Object:
        """The whole record, in the trace format."""
        return self._records.record(record)

    def follow(self, only: Only = "all") -> Iterator[Record]:
        """Each record as it is made, until the run ends."""
        seen = 0
        while True:
            # Asked before reading, so that the last records cannot slip in between.
            is_live = runs.find_run(self._store, self.run.id).is_live
            # A resume replaces the closing records of the attempt before it.
            last = self._records.last_before_closing() if is_live else self.last()
            while last and (page := self.between(seen, last.seq + 1, _PAGE, only)):
                yield from page
                seen = page[-1].seq
            if not is_live:
                return
            time.sleep(_POLL_SECONDS)

    def writes_by_outcome(self, limit: int) -> dict[Section, Entries]:
        """The first `limit` of each section of the receipt, and every write that is `unknown`."""
        return receipts.sections(self._records, limit)

    def unsettled_writes(self) -> list[Intent]:
        """Those being sent now, or when the run ended."""
        return list(intents.open_intents(self._store, self.run.no).values())

    def glimpse(self) -> Glimpse | None:
        """What the call that is under way has said or printed so far."""
        return glimpses.current(self._store, self.run.no)

    def pending_holds(self) -> list[Hold]:
        return holds.pending(self._store, self.run.id)

    def approved_holds(self) -> list[Hold]:
        """Approved, and not yet sent."""
        return holds.approved(self._store, self.run.id)

    def unsent_steps(self) -> list[Step]:
        """What this run has yet to come to, of the steps that were kept in the plan it applies."""
        store, options = self._store, runs.options_of(self._store, self.run)
        approval = options.plan if options else None
        if not (approval and (plan := runs.run_called(store, approval.run))):
            return []
        over = {*approval.left_out, *(write.meta.step for write in self._records.writes())}
        return [each for each in plans.steps(store, plan.no, unspent=True) if each.seq not in over]

    def stats(self) -> Object:
        """Tokens and cost, turn by turn, as `trace stats --json` prints them."""
        from anyruntime.analysis.stats import run_stats

        return run_stats(self._store, self.run)

    def overview(self) -> Object:
        """The run as `trace ls --json` prints it."""
        from anyruntime.analysis.stats import run_row

        return run_row(self._store, self.run)


class Traces(Subject):
    """The records of each run, and the blobs that they name."""

    def of(self, run: RunSummary) -> Trace:
        return Trace(self._store, run)

    def find(self, reference: str) -> Trace:
        """By a run's id, by a unique prefix, or `last`."""
        return self.of(runs.find_run(self._store, reference))

    def require_blob(self, ref: Object) -> None:
        self._store.blobs.path(ref["__blob"])

    def read_blob(self, ref: Object) -> Iterator[bytes]:
        return self._store.blobs.pieces(ref["__blob"])
