"""Questions about many runs at once, and moving runs in and out of the store."""

import warnings
from collections.abc import Callable, Generator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from anyruntime.client.subject import Subject
from anyruntime.model.errors import UsageError
from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary
from anyruntime.store import runs

if TYPE_CHECKING:
    from anyruntime.analysis.importing import Imported


class Hit(NamedTuple):
    """A record that a search found, with the words around the match."""

    run: RunSummary
    record: Record
    snippet: str


class ExportFailed(Exception):
    """The collector could not be reached, or refused the run."""


class RunArchive(Subject):
    """Search, queries, export and import. Each loads its machinery only when it is called."""

    def search(
        self,
        text: str,
        *,
        run: RunSummary | None = None,
        limit: int,
        should_stop: Callable[[], bool] = lambda: False,
        progress: Callable[[int, int], object] = lambda done, total: None,
    ) -> list[Hit]:
        """The records with every word of `text`: newest first, copies last. Indexes new runs."""
        from anyruntime.analysis import search

        search.catch_up(self._store, should_stop, progress)
        hits = search.search(self._store, text, run_no=run.no if run else None, limit=limit)
        return list(map(Hit._make, hits))

    def query(self, stages: Any, collection: str) -> Any:
        """The rows that an aggregation pipeline gives."""
        from anyruntime.analysis.query import QueryError, run_query

        runs.notice_crashes(self._store)
        try:
            return run_query(self._places, stages, collection)
        except QueryError as error:
            raise UsageError(str(error)) from error

    def export(
        self, run: RunSummary, warn: Callable[[str], None] = warnings.warn
    ) -> Generator[str, None, None]:
        """JSON Lines, with the run's blobs. Close it if you stop early."""
        from anyruntime.analysis.exporting import export_lines

        return export_lines(self._store, run, warn)

    def send_to_collector(self, run: RunSummary, url: str, *, bodies: bool) -> int:
        """Send `run` over OTLP/HTTP, and count the spans."""
        from anyruntime.analysis.otlp import SendFailed, send_run

        try:
            return send_run(self._store, run, url, bodies=bodies)
        except SendFailed as error:
            raise ExportFailed(str(error)) from error

    def import_file(self, path: Path) -> "Imported":
        from anyruntime.analysis.importing import import_file

        return import_file(self._store, path)

    def import_stream(self, file: IO[bytes], name: str) -> "Imported":
        from anyruntime.analysis.importing import import_stream

        return import_stream(self._store, file, name)


def names_a_file(reference: str) -> bool:
    """Whether what stands where a run's id may is an export's name instead."""
    return runs.names_a_file(reference)
