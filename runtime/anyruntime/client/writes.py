"""The account of every real write, and taking a run's writes back."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from anyruntime.client.subject import Subject
from anyruntime.client.traces import Trace
from anyruntime.environment import Environment
from anyruntime.model.errors import UsageError
from anyruntime.model.runs import RunSummary
from anyruntime.model.undo import UNDO_PROGRAM
from anyruntime.model.writes import Write
from anyruntime.store import ledger, runs, writes
from anyruntime.store.database import Store
from anyruntime.store.records import Records

if TYPE_CHECKING:
    from anyruntime.drivers.starts import Start

_PAGE = 500


class WriteListing:
    """The writes that pass a filter, newest first."""

    def __init__(self, store: Store, wanted: writes.WriteFilter) -> None:
        self._store, self._wanted = store, wanted

    def __iter__(self) -> Iterator[Write]:
        last = None
        while found := self.after(last, _PAGE):
            yield from found
            last = found[-1]

    def after(self, item: Write | None, count: int) -> list[Write]:
        return self._page(item.place if item else None, count)

    def before(self, item: Write | None, count: int) -> list[Write]:
        return self._page(item.place if item else None, count, older=False)[::-1]

    def current(self, item: Write) -> Write | None:
        at, run_no, seq = item.place
        found = self._page((at, run_no, seq + 1), 1)
        return found[0] if found and found[0].place == item.place else None

    def _page(
        self, beyond: tuple[float, int, int] | None, count: int, *, older: bool = True
    ) -> list[Write]:
        return [
            replace(write, queue=ledger.queue_state(self._store, *write.place[1:]))
            if write.outcome == "queued"
            else write
            for write in writes.page(self._store, self._wanted, beyond, count, older=older)
        ]


class Writes(Subject):
    """What all runs have really sent, or wait to send."""

    def listing(
        self, since: float | None = None, run: RunSummary | None = None, action: str | None = None
    ) -> WriteListing:
        runs.notice_crashes(self._store)
        return WriteListing(self._store, writes.WriteFilter(since, run, action))

    def changes(self, run: RunSummary) -> Trace:
        """The run's trace, once it also accounts for the files of a call that a kill cut off."""
        from anyruntime.history.looking import Keeper
        from anyruntime.history.recording import settle_cut_off
        from anyruntime.store.contents import Contents

        if not run.is_live and (options := runs.options_of(self._store, run)):
            environment = Environment(self._places, self._load_config(), options)
            with closing(Contents(self._places)) as contents:
                settle_cut_off(self._store, run.no, Keeper(environment, contents))
        return Trace(self._store, run)

    def undo(self, run: RunSummary, seqs: Sequence[int] = (), **settings: Any) -> "Start":
        """A run that takes back the writes at `seqs`, or else all. `settings` are any run's."""
        from anyruntime.drivers import starts

        if why := self.why_not_undoable(run):
            raise UsageError(f"{run.id} cannot be undone: {why}.")
        for seq in seqs:
            record = Records(self._store, run.no).row(seq) if 0 < seq < 2**63 else None
            if not record or not record.is_write or record.meta.mocked:
                listed = f"`anyconsole writes --run {run.id}` lists them"
                raise UsageError(f"#{seq} is not a write that {run.id} made. {listed}.")
        options = runs.options_of(self._store, run)
        assert options is not None
        start = starts.fresh(
            self._store,
            UNDO_PROGRAM,
            args={"run": run.id, "seqs": sorted(set(seqs))},
            title=f"reverts {'an undo' if run.program == UNDO_PROGRAM else run.program} ({run.id})",
            workspace=options.workspace,
            files=True,
            demo=options.demo,
            config_folder=options.config_folder,
            **settings,
        )
        return replace(start, options=replace(start.options, entry=None))

    def why_not_undoable(self, run: RunSummary) -> str | None:
        options = runs.options_of(self._store, run)
        if options is None:
            return "it was imported, so its writes were not made here"
        if run.origin == "replay":
            return f"it is a replay, which sent nothing. Undo {run.parent}"
        if not run.abilities.can_undo:
            return "the calls of an MCP client have no inverse"
        if options.dry_run:
            return "it is a dry run, which sent nothing"
        if run.is_live:
            return "it is still running. Wait for it to end, or stop it"
        if options.demo and not Path(options.config_folder or "").is_dir():
            return "the demo's service ended with it. Start `anyconsole demo` again"
        return None
