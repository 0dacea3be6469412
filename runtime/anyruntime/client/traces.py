"""Reading one run's records, a page at a time, whether it is live or past."""

import time
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property

from anyruntime.client.subject import Subject
from anyruntime.model.file_changes import ChangedFile, FileChange, combined, listed
from anyruntime.model.holds import Hold, Intent
from anyruntime.model.plans import Step
from anyruntime.model.record import Record
from anyruntime.model.runs import PartialOutput, RunSummary
from anyruntime.model.undo import UNDO_PROGRAM
from anyruntime.model.values import Object
from anyruntime.store import file_history, holds, ledger, plans, runs
from anyruntime.store.contents import Contents
from anyruntime.store.database import Store
from anyruntime.store.ledger import Section, SectionRecords
from anyruntime.store.records import END, Only, Records

__all__ = ["Only", "Section", "SectionRecords", "Trace", "Traces"]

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
        return self.between(seq, END, count, only)

    def between(self, after: int, before: int, count: int, only: Only = "all") -> list[Record]:
        return self._records.between(after, before, only, count)

    def before(self, seq: int | None, count: int, only: Only = "all") -> list[Record]:
        """Nearest first; from the end when `seq` is None."""
        before = END if seq is None else seq
        return self._records.between(0, before, only, count, backwards=True)

    def ancestors(self, record: Record) -> list[Record]:
        """The begins of the spans around `record`, outermost first."""
        return self._records.ancestors(record)

    def spans(self, name: str, after: int = 0) -> list[Record]:
        return list(self._records.spans_named(name, after))

    def last_span(self, name: str) -> Record | None:
        return self._records.last_span_named(name)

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

    def writes_by_outcome(self, limit: int) -> dict[Section, SectionRecords]:
        """The first `limit` of each section of the receipt, and every write that is `unknown`."""
        return ledger.receipt(self._records, limit)

    @cached_property
    def _changes_by_call(self) -> list[file_history.CallChanges]:
        return file_history.changes_by_call(self._store, self.run.no)

    @cached_property
    def _net_change(self) -> dict[ChangedFile, FileChange]:
        calls = self._changes_by_call
        changes = combined(change for call in calls for change in call.changes)
        return listed(calls[0].workspace, changes) if calls else {}

    def changed_files(self) -> list[ChangedFile]:
        """The files that the run has left otherwise than it found them."""
        return list(self._net_change)

    def doubtful_files(self) -> set[ChangedFile]:
        """Those of them that a person may have changed, and not the run."""
        doubtful = (call for call in self._changes_by_call if call.is_doubtful)
        paths = {change.path for call in doubtful for change in call.changes}
        return {file for file, change in self._net_change.items() if change.path in paths}

    def not_undone(self) -> list[tuple[str, str]]:
        """Of an undo that has ended: the title of each write that it had to leave, and why."""
        if self.run.program != UNDO_PROGRAM or not (last := self.last()):
            return []
        match self.as_json(last).get("value"):
            case {"skipped": list(skipped), "undone": list(undone)}:
                return [(it["title"], it["why"]) for it in skipped] + [
                    (it["title"], f"in part, {it['note']}") for it in undone if "note" in it
                ]
        return []

    def diff(self, *, briefly: bool = False) -> Iterator[str]:
        """A unified diff of each of those files. `briefly` has a name in place of git's heading."""
        if self._net_change:
            from anyruntime.auth.scrub import Scrubber
            from anyruntime.effects.fs.diffs import file_diffs

            tokens = Scrubber().including(runs.tokens_of(self._store, self.run.no))
            with closing(Contents(self._store.places)) as contents:
                for diff in file_diffs(self._net_change, contents):
                    yield tokens.text(diff.under_its_name if briefly else diff.heading + diff.hunks)

    def unsettled_writes(self) -> list[Intent]:
        """Those being sent now, or when the run ended."""
        if self.run.is_live:
            return ledger.under_way(self._store, self.run.no)
        return list(ledger.open_intents(self._store, self.run.no).values())

    def partial_output(self) -> PartialOutput | None:
        """What the call that is under way has said or printed so far."""
        return runs.partial_output_of(self._store, self.run.no)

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
        over = {write.meta.step for write in self._records.writes()}
        unspent = plans.steps(store, plan.no, unspent=True)
        return [each for each in unspent if approval.keeps(each.seq) and each.seq not in over]

    def count_queued(self) -> int:
        """How many of its queued writes still wait for a review."""
        return plans.waiting(self._store).get(self.run.no, 0)

    def applied_by(self) -> list[str]:
        """The ids of the runs that have applied its plan or its queue, oldest first."""
        return plans.applies(self._store, self.run.no)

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
