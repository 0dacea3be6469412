"""Runs: their table, mail and partial output, and the lock that tells a live one from a crash."""

import secrets
import time
from typing import Any, Literal

import msgspec

from anyruntime.model.errors import UsageError
from anyruntime.model.options import Options
from anyruntime.model.record import Record, Totals
from anyruntime.model.runs import NEW_CHAT, Header, Origin, PartialOutput, RunSummary
from anyruntime.model.values import Object, dumps, loads
from anyruntime.posix.locks import FileLock
from anyruntime.store import holds, ledger, plans
from anyruntime.store.database import Store
from anyruntime.store.records import Records

_DRIVER = "coalesce(json_extract(header, '$.run.driver'), 'program')"
WORKSPACE = "json_extract(options, '$.workspace')"
_LONGEST_TITLE = 200
_LAST_SEQ = "SELECT coalesce(max(seq), 0) FROM records WHERE run = ?1"
_COLUMNS = ", ".join((*Totals._fields, *RunSummary.__struct_fields__[1:-2], _DRIVER, WORKSPACE))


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
        if run.is_live:
            last = Records(store, run.no).last()
            run.totals = last.totals if last else run.totals
            run.sent = ledger.count_sent(store, run.no)
    return runs


def live_or_parked(store: Store) -> list[RunSummary]:
    return select_runs(store, "status IN ('running', 'parked')", order="+no")


def with_queues(store: Store) -> list[tuple[RunSummary, int]]:
    """Give each run whose queued writes wait, oldest first, and how many do."""
    counts = plans.waiting(store)
    return [(run, counts[no]) for no in counts for run in select_runs(store, "no = ?", no)]


def run_called(store: Store, run_id: str) -> RunSummary | None:
    return next(iter(select_runs(store, "id = ?", run_id)), None)


def get_run(store: Store, run_id: str) -> RunSummary:
    if not (found := run_called(store, run_id)):
        raise UsageError(f"no run is called {run_id}. `anyconsole trace ls` lists them.")
    return found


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
    if run := run_called(store, reference):
        return run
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


def beginning_of(store: Store, run: RunSummary) -> Header:
    return msgspec.convert(header_of(store, run)["run"], Header)


def ancestors(store: Store, run: RunSummary) -> list[RunSummary]:
    """The runs that it was forked or replayed from, as far as they are stored, oldest first."""
    parents = select_runs(store, "id = ? AND no < ?", run.parent, run.no)
    return [*ancestors(store, parents[0]), parents[0]] if parents else []


def reopen(store: Store, run_no: int, options: Options) -> None:
    update_run(store, run_no, status="running", stop_requested=0, options=dumps(options))


def set_status(store: Store, run_no: int, status: str, error_type: str | None) -> None:
    update_run(store, run_no, status=status, error_type=error_type, **ledger.tally(store, run_no))


def end(store: Store, run_no: int, closing: Record) -> None:
    update_run(
        store,
        run_no,
        status=closing.status,
        error_type=closing.error and closing.error.type,
        ended_at=time.time(),
        duration_ms=closing.meta.t,
        **ledger.tally(store, run_no),
        **closing.totals._asdict(),
    )


def set_status_line(store: Store, run_no: int, line: str, at: float) -> None:
    """The first line also names a run that has no title."""
    store.execute(
        "UPDATE runs SET status_line = ?1, status_at = ?2, "
        "title = coalesce(title, nullif(?1, '')) WHERE no = ?3",
        (line, at, run_no),
    )


def name_after(store: Store, run_no: int, text: str) -> None:
    """Give a run that has no title the first line of `text`, which must be scrubbed."""
    title = text.strip()[:_LONGEST_TITLE].partition("\n")[0].strip()
    store.execute(
        "UPDATE runs SET title = ?1 WHERE no = ?2 AND ?1 <> '' AND coalesce(title, ?3) = ?3",
        (title.encode(errors="replace").decode(), run_no, NEW_CHAT),
    )


def request_stop(store: Store, run_no: int, *, gently: bool) -> None:
    """A second gentle request counts as one to stop now."""
    query = "UPDATE runs SET stop_requested = stop_requested + ? WHERE no = ?"
    store.execute(query, (1 if gently else 2, run_no))


def requested_stop(store: Store, run_no: int) -> Literal["gently", "now"] | None:
    query = "SELECT stop_requested FROM runs WHERE no = ? AND stop_requested"
    row = store.execute(query, (run_no,)).fetchone()
    return None if row is None else "gently" if row[0] == 1 else "now"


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
            if not run.abilities.can_resume:
                # Nothing will resume it, so nothing would act on a decision.
                holds.close_all(store, run.id)
            last = Records(store, run.no).last()
            duration_ms = int(last.meta.t or 0) if last else 0
            # The row also counts the model calls that were on their way.
            query = "SELECT max(unpriced, ?) FROM runs WHERE no = ?"
            (unpriced,) = store.execute(query, (run.totals.unpriced, run.no)).fetchone()
            counts = ledger.tally(store, run.no) | run.totals._replace(unpriced=unpriced)._asdict()
            update_run(store, run.no, status="crashed", duration_ms=duration_ms, **counts)


def keep_token(store: Store, run_no: int, stand_in: str, spelling: str) -> None:
    """Keep a token that a run was issued, for as long as the run. Nothing shows or exports it."""
    row = (stand_in, run_no, spelling)
    store.execute("INSERT OR IGNORE INTO issued_tokens VALUES (?, ?, ?)", row)


def kept_token(store: Store, stand_in: str) -> str | None:
    query = "SELECT spelling FROM issued_tokens WHERE stand_in = ?"
    return str(row[0]) if (row := store.execute(query, (stand_in,)).fetchone()) else None


def tokens_of(store: Store, run_no: int) -> list[str]:
    """Give the latest few, since each makes a search slower."""
    query = "SELECT spelling FROM issued_tokens WHERE run = ? ORDER BY rowid DESC LIMIT 100"
    return [spelling for (spelling,) in store.execute(query, (run_no,))]


def post_mail(store: Store, run_no: int, item: Object) -> None:
    store.execute("INSERT INTO mail (run, item) VALUES (?, ?)", (run_no, dumps(item)))


def unread_mail(store: Store, run_no: int) -> dict[int, Object]:
    rows = store.execute("SELECT id, item FROM mail WHERE run = ? ORDER BY id", (run_no,))
    return {mail_id: loads(item) for mail_id, item in rows}


def consume_mail(store: Store, run_no: int, up_to: int) -> None:
    store.execute("DELETE FROM mail WHERE run = ? AND id <= ?", (run_no, up_to))


def last_seq(store: Store, run_no: int) -> int:
    seq: int = store.execute(_LAST_SEQ, (run_no,)).fetchone()[0]
    return seq


def put_partial_output(store: Store, run_no: int, output: PartialOutput | None) -> None:
    if output:
        store.execute("REPLACE INTO partial_outputs VALUES (?, ?, ?, ?)", (run_no, *output))
    else:
        store.execute("DELETE FROM partial_outputs WHERE run = ?", (run_no,))


def partial_output_of(store: Store, run_no: int) -> PartialOutput | None:
    row = store.execute(
        "SELECT kind, text, after FROM partial_outputs JOIN runs ON no = run "
        f"WHERE run = ?1 AND status = 'running' AND after = ({_LAST_SEQ})",
        (run_no,),
    ).fetchone()
    return PartialOutput._make(row) if row else None
