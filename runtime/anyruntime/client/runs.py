"""Finding and listing runs, and reaching one from outside it."""

from typing import Any

from anyruntime.client.subject import Subject
from anyruntime.model.errors import UsageError
from anyruntime.model.plans import WaitingQueue
from anyruntime.model.runs import RESUMABLE, RunSummary
from anyruntime.store import holds, listing, runs
from anyruntime.store.database import Store

SORTS = tuple(listing.SORTS)


class RunListing:
    """The runs that pass a filter, in order. A page costs the same anywhere in the list."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._typed = listing.RunFilter()
        self.folds_replays = False
        """Without a filter, a replay that matched is left to `replays_in` the run it repeats."""
        self.sort = "started"
        """One of SORTS."""
        self.is_descending = True

    def filter_by(self, text: str) -> None:
        """`text` is what a person types, such as `status:parked cost>0.10`."""
        self._typed = listing.parse_filter(text)

    @property
    def _filter(self) -> listing.RunFilter:
        is_folded = self.folds_replays and self._typed == listing.RunFilter()
        return listing.REPLAYS_FOLDED if is_folded else self._typed

    def replays_in(self, run: RunSummary) -> int:
        is_folded = self._filter is listing.REPLAYS_FOLDED
        return listing.folded_replays(self._store, run) if is_folded else 0

    def count(self, at_most: int) -> int:
        return listing.count(self._store, self._filter, at_most)

    def after(self, item: RunSummary | None, count: int) -> list[RunSummary]:
        """From the top when `item` is None. A count of -1 takes all."""
        ordering = (self._store, self._filter, self.sort, self.is_descending)
        return listing.page(*ordering, after=item, limit=count)

    def before(self, item: RunSummary | None, count: int) -> list[RunSummary]:
        ordering = (self._store, self._filter, self.sort, self.is_descending)
        return listing.page(*ordering, before=item, last=item is None, limit=count)

    def current(self, item: RunSummary) -> RunSummary | None:
        return listing.current(self._store, item, self._filter)


class Runs(Subject):
    """Every run in the store, whichever process made it."""

    def find(self, reference: str) -> RunSummary:
        """By id, by a unique prefix, or `last`."""
        return runs.find_run(self._store, reference)

    def find_original(self, reference: str) -> RunSummary:
        """As `find`, but `last` passes over a replay that matched, to the run that it repeats."""
        run = self.find(reference)
        while reference == "last" and run.origin == "replay" and run.status != "diverged":
            if not (parent := runs.run_called(self._store, run.parent or "")):
                break
            run = parent
        return run

    def get(self, run_id: str) -> RunSummary:
        return runs.get_run(self._store, run_id)

    def current(self, run: RunSummary) -> RunSummary | None:
        """`run` as it is now; None once it has been pruned."""
        return listing.current(self._store, run, listing.RunFilter())

    def listing(self, filter: str = "") -> RunListing:
        found = RunListing(self._store)
        found.filter_by(filter)
        return found

    def with_prefix(self, prefix: str, limit: int) -> list[RunSummary]:
        return listing.with_prefix(self._store, prefix, limit)

    def cut_off_while_writing(self) -> list[RunSummary]:
        """The runs that will ask, once resumed, whether their last write happened."""
        return list(filter(self.can_resume, listing.cut_off_while_writing(self._store)))

    def with_queues(self) -> list[WaitingQueue]:
        """The runs with queued writes that were neither sent nor left out, oldest first."""
        return [WaitingQueue(run, count) for run, count in runs.with_queues(self._store)]

    def notice_crashes(self) -> None:
        runs.notice_crashes(self._store)

    def args(self, run: RunSummary) -> Any:
        return runs.beginning_of(self._store, run).args

    def is_demo(self, run: RunSummary) -> bool:
        options = runs.options_of(self._store, run)
        return bool(options and options.demo)

    def can_resume(self, run: RunSummary) -> bool:
        return not self._why_not_resumable(run)

    def _why_not_resumable(self, run: RunSummary) -> str | None:
        from anyruntime.drivers.starts import why_not_resumable

        return why_not_resumable(run, runs.options_of(self._store, run))

    def send(self, run: RunSummary, text: str) -> None:
        _require_unfinished(run)
        reads_now = run.awaits_message or (run.is_live and run.abilities.can_resume)
        if not reads_now and (why := self._why_not_resumable(run)):
            raise UsageError(f"{run.id} would never read that: {why}.")
        runs.post_mail(self._store, run.no, {"kind": "inject", "text": text})

    def stop(self, run: RunSummary, *, hard: bool, gently: bool = False) -> None:
        """A soft stop is mail, which the program may heed. A hard one ends the run at once,
        or `gently`, once the request that it is sending has its answer."""
        _require_unfinished(run)
        store = self._store
        with store.transaction():
            if not hard and run.abilities.can_resume:
                runs.post_mail(store, run.no, {"kind": "break", "hard": False})
            elif self.get(run.id).is_live:
                runs.request_stop(store, run.no, gently=gently)
            else:
                holds.close_all(store, run.id)
                holds.forget_edits(store, run.no)
                runs.set_status(store, run.no, "interrupted", "Interrupted")

    def prunable(self, *, older_than: float | None, keep: int | None) -> list[RunSummary]:
        """Those that ended over `older_than` seconds ago and are not among the newest `keep`."""
        from anyruntime.store import pruning

        return pruning.prunable(self._store, older_than=older_than, keep=keep)

    def prune(self, chosen: list[RunSummary]) -> tuple[list[RunSummary], int]:
        """The runs that were deleted, and the bytes that this freed."""
        from anyruntime.drivers.sandbox import conversations
        from anyruntime.store import pruning

        gone, freed = pruning.prune(self._store, chosen)
        return gone, freed + conversations.prune(self._store, gone)


def is_unfinished(run: RunSummary) -> bool:
    """It stopped short of its end. `Runs.can_resume` also looks at how it was started."""
    return run.abilities.can_resume and run.status in RESUMABLE


def _require_unfinished(run: RunSummary) -> None:
    if run.origin == "import" or not (run.is_live or is_unfinished(run)):
        raise UsageError(f"{run.id} has finished ({run.status}), so nothing would read that.")
