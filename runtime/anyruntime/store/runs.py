"""The table of runs, and the lock that tells a live run from a crashed one."""

import secrets
import time
from typing import Any, Literal

import msgspec

from anyruntime.model.errors import UsageError
from anyruntime.model.options import Options
from anyruntime.model.values import Object, dumps, loads
from anyruntime.posix import FileLock
from anyruntime.store.database import Store
from anyruntime.store.records import Records, Totals

Origin = Literal["live", "fork", "replay", "import"]

STATUS_LINE_SECONDS = 90


class RunSummary(msgspec.Struct):
    totals: Totals
    no: int
    id: str
    program: str
    title: str | None
    origin: Origin
    parent: str | None
    status: str
    """running, ok, error, parked, interrupted, diverged, crashed, or (imported) incomplete."""
    error_type: str | None
    started_at: float
    ended_at: float | None
    duration_ms: int
    status_line: str
    status_at: float

    @property
    def is_live(self) -> bool:
        return self.status == "running"

    @property
    def elapsed_ms(self) -> int:
        return int((time.time() - self.started_at) * 1000) if self.is_live else self.duration_ms

    @property
    def current_status_line(self) -> str:
        is_stale = self.is_live and time.time() - self.status_at > STATUS_LINE_SECONDS
        return "" if is_stale else self.status_line


_COLUMNS = ", ".join((*Totals._fields, *RunSummary.__struct_fields__[1:]))


def new_run_id() -> str:
    return f"run_{secrets.token_hex(6)}"


def run_lock(store: Store, run_id: str) -> FileLock:
    return FileLock(store.places.locks / run_id)


def create_run(
    store: Store,
    header: Object,
    options: Options | None,
    *,
    origin: Origin,
    started_at: float,
    parent: str | None = None,
    title: str | None = None,
    status: str = "running",
) -> RunSummary:
    """`header` is the whole header record. A running run's creator holds its lock already."""
    about = header["run"]
    store.execute(
        "INSERT INTO runs (id, program, title, origin, parent, status, started_at, header, options)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            *(about["id"], about["program"], title, origin, parent),
            *(status, started_at, dumps(header), options and dumps(options)),
        ),
    )
    return get_run(store, about["id"])


def update_run(store: Store, run_no: int, **columns: Any) -> None:
    assignments = ", ".join(f"{column} = ?" for column in columns)
    store.execute(f"UPDATE runs SET {assignments} WHERE no = ?", (*columns.values(), run_no))


def select_runs(
    store: Store,
    where: str = "1",
    *parameters: Any,
    order: str = "started_at DESC, no DESC",
    limit: int = -1,
) -> list[RunSummary]:
    """`where` and `order` are SQL that we wrote; data goes in `parameters`."""
    rows = store.execute(
        f"SELECT {_COLUMNS} FROM runs WHERE {where} ORDER BY {order} LIMIT ?", (*parameters, limit)
    ).fetchall()
    runs = [RunSummary(Totals._make(row[:7]), *row[7:]) for row in rows]
    for run in runs:
        # A live run writes its totals here only when it ends; its last record has them.
        if run.is_live and (last := Records(store, run.no).last()):
            run.totals = last.totals
    return runs


def get_run(store: Store, run_id: str) -> RunSummary:
    found = select_runs(store, "id = ?", run_id)
    if not found:
        raise UsageError(f"no run is called {run_id}. `anyconsole trace ls` lists them.")
    return found[0]


def names_a_file(reference: str) -> bool:
    return "." in reference or "/" in reference


def find_run(store: Store, reference: str) -> RunSummary:
    """By id, by a unique prefix (with or without `run_`), or `last`."""
    notice_crashes(store)
    if reference == "last":
        found = select_runs(store, order="no DESC", limit=1)
        if not found:
            raise UsageError("there are no runs yet. Try `anyconsole demo`.")
        return found[0]
    if names_a_file(reference):
        raise UsageError(f"{reference} is no run's id. For a file, `trace import` prints one.")
    prefix = reference if reference.startswith("run_") else f"run_{reference}"
    found = select_runs(store, "id >= ? AND id < ?", prefix, prefix + "\x7f", order="id", limit=4)
    if len(found) > 1 and found[0].id != prefix:
        names = ", ".join(run.id for run in found)
        raise UsageError(f"{reference} begins several runs ({names}); give more of the id.")
    return found[0] if found and reference else get_run(store, reference)


def header_of(store: Store, run: RunSummary) -> Object:
    header: Object = loads(
        store.execute("SELECT header FROM runs WHERE no = ?", (run.no,)).fetchone()[0]
    )
    return header


def options_of(store: Store, run: RunSummary) -> Options | None:
    """None for an imported run, which brings no options with it."""
    (text,) = store.execute("SELECT options FROM runs WHERE no = ?", (run.no,)).fetchone()
    return msgspec.json.decode(text, type=Options) if text else None


def notice_crashes(store: Store) -> None:
    """Mark as crashed each run that says it is running while nobody holds its lock."""

    def abandoned() -> list[RunSummary]:
        live = select_runs(store, "status = 'running'", order="no")
        return [run for run in live if not run_lock(store, run.id).is_held()]

    if not abandoned():
        return
    # Looked at again under the write lock: a resume takes its run's lock before it writes.
    with store.transaction():
        for run in abandoned():
            last = Records(store, run.no).last()
            duration_ms = last.meta.get("t", 0) if last else 0
            update_run(
                store, run.no, status="crashed", duration_ms=duration_ms, **run.totals._asdict()
            )
