"""Adding a checked trace to the store. It brings records, and no option, rule or hold."""

import hashlib
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from anyruntime.analysis.trace_file import RUN_ID_CHARACTERS, StagedTrace
from anyruntime.model import limits
from anyruntime.model.errors import UsageError
from anyruntime.model.holds import Intent
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import Object, canonical, dumps
from anyruntime.store import ledger, pruning, runs, search_index
from anyruntime.store.database import Store
from anyruntime.store.faults import explaining
from anyruntime.store.journal import Journal
from anyruntime.store.records import Records

# What one transaction writes, so that live runs get their turn.
_BATCH_RECORDS = 500
_BATCH_BYTES = 2 * limits.MIB


class Imported(NamedTuple):
    """The run that a file became, and what was odd about the file."""

    run: RunSummary
    warnings: list[str]


def import_file(store: Store, path: Path) -> Imported:
    try:
        file = path.open("rb")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    with file:
        return import_stream(store, file, str(path), path)


def import_stream(store: Store, file: IO[bytes], name: str, path: Path | None = None) -> Imported:
    folder = store.places.data
    with (
        explaining(folder),
        tempfile.TemporaryFile(dir=folder) as records,
        tempfile.TemporaryFile(dir=folder) as blobs,
    ):
        stage = StagedTrace(records, blobs, path)
        stage.read(file, name)
        with pruning.upkeep_lock(store):
            run = _same_run(store, stage) or _add(store, stage)
            return Imported(runs.get_run(store, run.id), stage.warnings)


def _same_run(store: Store, stage: StagedTrace) -> RunSummary | None:
    """The run, if it is here already. If another has its id, the staged one is given a new id."""
    about = stage.header["run"]
    first_id, digest = about["id"], None
    while found := runs.select_runs(store, "id = ?", about["id"]):
        digest = digest or _digest(stage.header, (record for record, _ in stage.records()))
        records = Records(store, found[0].no)
        if digest == _digest(runs.header_of(store, found[0]), map(records.record, records.rows())):
            _add_blobs(store, stage, found[0].no)
            break
        suffix = hashlib.sha256(f"{about['id']}{digest}".encode()).hexdigest()[:8]
        about["id"] = f"{first_id[: RUN_ID_CHARACTERS - 9]}-{suffix}"
    if about["id"] != first_id:
        stage.warnings.append(
            f"{first_id} is here already with other records, so this copy is {about['id']}."
        )
    return found[0] if found else None


def _digest(header: Object, records: Iterable[Object]) -> str:
    digest = hashlib.sha256(canonical({**header["run"], "id": None}))
    for record in records:
        # The journal lists a record's blobs where the file did not.
        digest.update(canonical({**record, "blobs": None}))
    return digest.hexdigest()


def _add(store: Store, stage: StagedTrace) -> RunSummary:
    """The records go in under a number that no run has yet, so the run appears whole or never."""
    with store.transaction():
        run_no = _create(store, stage).no
        store.execute("DELETE FROM runs WHERE no = ?", (run_no,))
    try:
        journal = Journal(store, run_no)
        for batch in _batches(stage):
            with store.transaction():
                for record in batch:
                    journal.append_record(record)
        # Naming a hash must not lay claim to a blob that another run left here.
        store.execute("DELETE FROM run_blobs WHERE run = ?", (run_no,))
        _add_blobs(store, stage, run_no)
        with store.transaction():
            for line in stage.intents:
                intent = msgspec.convert({**line, "edited": None}, Intent)
                journal.ledger.declare(line["position"], intent, None, again=True)
            run, last = _create(store, stage), Records(store, run_no).last()
            closing = stage.closing or {}
            last_ms = (last.meta.t or 0) if last else 0
            duration_ms = max(0, int(closing.get("metrics", {}).get("duration_ms", last_ms)))
            runs.update_run(
                store,
                run.no,
                no=run_no,
                error_type=(closing.get("error") or {}).get("type"),
                duration_ms=duration_ms,
                ended_at=run.started_at + duration_ms / 1000 if closing else None,
                **ledger.tally(store, run_no),
                **journal.totals._asdict(),
            )
    except BaseException:
        pruning.sweep(store)
        raise
    if run.no > run_no + 1:
        # A later run began meanwhile, so the search index may have passed this number by.
        search_index.forget(store.places)
    return run


def _create(store: Store, stage: StagedTrace) -> RunSummary:
    started_at = stage.header["run"].get("startedAt", time.time())
    status = _status(stage.closing)
    return runs.create_run(
        store, stage.header, None, origin="import", started_at=started_at, status=status
    )


def _status(closing: Object | None) -> str:
    if closing is None:
        return "incomplete"
    plain = "interrupted" if closing.get("interrupted") else "ok" if closing["ok"] else "error"
    return str(closing.get("status", plain))


def _batches(stage: StagedTrace) -> Iterator[list[Object]]:
    batch: list[Object] = []
    batch_bytes = 0
    for record, size in stage.records():
        batch.append(record)
        batch_bytes += size
        if len(batch) >= _BATCH_RECORDS or batch_bytes >= _BATCH_BYTES:
            yield batch
            batch, batch_bytes = [], 0
    yield batch


def _add_blobs(store: Store, stage: StagedTrace, run_no: int) -> None:
    hashes = stage.raw_blobs
    for hash in hashes:
        store.blobs.put(stage.blobs.pieces(hash), "")
    store.execute(
        "INSERT OR IGNORE INTO run_blobs SELECT ?, value FROM json_each(?)", (run_no, dumps(hashes))
    )
