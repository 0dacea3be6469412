"""The list of runs: its filter language, its orders, and pages that cost the same anywhere."""

import os
import re
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

from anyruntime.model.errors import UsageError
from anyruntime.model.moments import SECONDS_IN
from anyruntime.model.record import Record
from anyruntime.model.runs import AWAITING_MESSAGE, Origin, RunSummary
from anyruntime.store import ledger
from anyruntime.store.database import Store
from anyruntime.store.records import Records
from anyruntime.store.runs import WORKSPACE, select_runs

SORTS = {
    "started": "started_at",
    "status": "status",
    "program": "program",
    "duration": "duration_ms",
    "calls": "effects",
    "writes": "sent",
    "cost": "cost",
}
"""Each order, and the indexed column behind it."""

STATUSES = ("running", "ok", "error", "parked", "interrupted", "diverged", "crashed", "incomplete")
FILTER_CHARACTERS = 500

_CHOICES = {"status": (*STATUSES, "waiting"), "origin": get_args(Origin)}
_TEXTS = ("program", "title", "id")
_SECONDS = {"ms": 0.001, "": 1, **SECONDS_IN}
_EXAMPLES = {"cost": "0.10", "writes": "0", "calls": "10", "duration": "5s", "age": "2d"}

_SYNONYMS = {"effects": "calls", "workspace": "folder"}

_WORD = re.compile(r'(?:"[^"]*"?|[^\s"])+')
_TERM = re.compile(r"([A-Za-z]+)(>=|<=|[:=<>])(.*)", re.DOTALL)
_AMOUNT = re.compile(r"\$?([0-9]+\.?[0-9]*|\.[0-9]+)([a-z]*)")

_WAITING = (
    f"status = 'running' AND (status_line = '{AWAITING_MESSAGE}' "
    "OR id IN (SELECT run FROM holds WHERE state = 'pending'))"
)
# Trimming every character but the slash from the right leaves the parent.
_FOLDER_NAME = f"substr({WORKSPACE}, length(rtrim({WORKSPACE}, replace({WORKSPACE}, '/', ''))) + 1)"
_MATCHED = "origin = 'replay' AND status = 'ok'"
_ENDED_SINCE = "(status IN ('running', 'crashed') OR coalesce(ended_at, ?1) >= ?1)"
_NOW = "(julianday('now') - 2440587.5) * 86400"
# A live run's totals are in its last record until it ends.
_LIVE = "coalesce((SELECT {} FROM records WHERE run = runs.no ORDER BY seq DESC LIMIT 1), 0)"


class RunFilter(NamedTuple):
    """A filter on runs, compiled."""

    where: str = "1"
    parameters: tuple[Any, ...] = ()


REPLAYS_FOLDED = RunFilter(
    f"NOT ({_MATCHED} AND EXISTS (SELECT 1 FROM runs AS o WHERE o.id = runs.parent "
    "AND o.origin <> 'replay'))"
)
"""Leaves out each replay that only repeats a listed run."""


def folded_replays(store: Store, run: RunSummary) -> int:
    query = f"SELECT count(*) FROM runs INDEXED BY replays WHERE {_MATCHED} AND parent = ?"
    return 0 if run.origin == "replay" else int(store.execute(query, (run.id,)).fetchone()[0])


def parse_filter(text: str) -> RunFilter:
    """All terms must hold. One that is still being typed, such as `cost>`, holds for any run."""
    if len(text) > FILTER_CHARACTERS:
        raise UsageError(f"a filter is at most {FILTER_CHARACTERS} characters; shorten it.")
    terms = [_term(word) for word in _WORD.findall(text.encode(errors="replace").decode())]
    terms = [term for term in terms if term != RunFilter()]
    return RunFilter(
        " AND ".join(f"({term.where})" for term in terms) or "1",
        tuple(parameter for term in terms for parameter in term.parameters),
    )


def _term(word: str) -> RunFilter:
    match = _TERM.fullmatch(word)
    if not match:
        return _containing(_TEXTS, word)
    name, operator, value = match[1].lower(), match[2], match[3]
    name = _SYNONYMS.get(name, name)
    if name in _EXAMPLES:
        return _comparison(name, operator.replace(":", "="), value.lower())
    if name not in (*_CHOICES, *_TEXTS, "folder"):
        names = ", ".join((*_CHOICES, *_TEXTS, "folder", *_EXAMPLES))
        raise UsageError(f'{name} is none of {names}. To look for the text, quote it: "{word}"')
    if operator not in ":=":
        raise UsageError(f"{name} is not a number; write {name}:{value}")
    if name == "folder":
        return _in_folder(value.replace('"', ""))
    return _choice(name, value.lower()) if name in _CHOICES else _containing((name,), value)


def _in_folder(text: str) -> RunFilter:
    """A path means that folder and those below it. A word is looked for in its name."""
    if not text.startswith((".", "/", "~")) or "\0" in text:
        return _containing((WORKSPACE if "/" in text else _FOLDER_NAME,), text)
    folder = os.path.realpath(os.path.expanduser(text)).rstrip("/")
    return RunFilter(f"instr({WORKSPACE} || '/', ?) = 1", (f"{folder}/",))


def _containing(columns: tuple[str, ...], text: str) -> RunFilter:
    # GLOB with a class for each letter, because LIKE ignores the case of ASCII letters only.
    def any_case(letter: str) -> str:
        cases = {case for case in (letter, letter.lower(), letter.upper()) if len(case) == 1}
        return f"[{''.join(sorted(cases))}]" if len(cases) > 1 or letter in "*?[" else letter

    pattern = "".join(map(any_case, text.replace('"', "")))
    if not pattern:
        return RunFilter()
    where = " OR ".join(f"{column} GLOB ?" for column in columns)
    return RunFilter(where, (f"*{pattern}*",) * len(columns))


def _choice(name: str, value: str) -> RunFilter:
    chosen: list[str] = []
    for start in filter(None, value.split(",")):
        found = [choice for choice in _CHOICES[name] if choice.startswith(start)]
        if not found:
            raise UsageError(f"{name}:{start} is none of {', '.join(_CHOICES[name])}.")
        chosen += found
    if not chosen:
        return RunFilter()
    # Most runs are ok, so walking the order's own index finds a page of them soonest.
    column = f"+{name}" if "ok" in chosen else name
    where = f"{column} IN ({', '.join('?' * len(chosen))})"
    return RunFilter(f"{where} OR {_WAITING}" if "waiting" in chosen else where, tuple(chosen))


def _comparison(name: str, operator: str, value: str) -> RunFilter:
    if value in ("", ".", "$", "$."):
        return RunFilter()
    match = _AMOUNT.fullmatch(value)
    units = _SECONDS if name in ("duration", "age") else {"": 1}
    if not match or match[2] not in units:
        hint = " Units are ms, s, m, h, d and w." if units is _SECONDS else ""
        raise UsageError(f"{name} takes an amount, as in {name}>{_EXAMPLES[name]}.{hint}")
    amount = float(match[1]) * units[match[2]]
    if name == "age":
        reverse = operator.translate(str.maketrans("<>", "><")) if operator != "=" else ">="
        return RunFilter(f"started_at {reverse} ?", (time.time() - amount,))
    live = ledger.SENT if name == "writes" else _LIVE.format(SORTS[name])
    if name == "duration":
        live, amount = f"({_NOW} - started_at) * 1000", amount * 1000
    return RunFilter(f"iif(status = 'running', {live}, {SORTS[name]}) {operator} ?", (amount,))


def page(
    store: Store,
    filter: RunFilter,
    sort: str = "started",
    descending: bool = True,
    *,
    after: RunSummary | None = None,
    before: RunSummary | None = None,
    last: bool = False,
    limit: int,
) -> list[RunSummary]:
    """In display order: the first rows, those just `after` or `before` a run, or the `last`."""
    column, anchor = SORTS[sort], after or before
    backwards = last or before is not None
    direction, beyond = ("DESC", "<") if descending != backwards else ("ASC", ">")

    def select(where: str, *parameters: Any, room: int) -> list[RunSummary]:
        order = f"{column} {direction}, no {direction}"
        where = f"{where} AND {filter.where}"
        return select_runs(store, where, *parameters, *filter.parameters, order=order, limit=room)

    if anchor is None:
        found = select("1", room=limit)
    else:
        # Two seeks: SQLite would answer a comparison of pairs by scanning all the ties.
        value = _stored(store, anchor, column)
        found = select(f"{column} = ? AND no {beyond} ?", value, anchor.no, room=limit)
        found += select(f"{column} {beyond} ?", value, room=limit - len(found))
    return found[::-1] if backwards else found


def _stored(store: Store, run: RunSummary, column: str) -> Any:
    if column not in (*run.totals._fields, "sent"):
        return getattr(run, column)
    # A live run shows its latest totals, but is placed by those that the table has.
    row = store.execute(f"SELECT {column} FROM runs WHERE no = ?", (run.no,)).fetchone()
    shown = run.sent if column == "sent" else getattr(run.totals, column)
    return row[0] if row and run.is_live else shown


def count(store: Store, filter: RunFilter, at_most: int = 1000) -> int:
    found: int = store.execute(
        f"SELECT count(*) FROM (SELECT 1 FROM runs WHERE {filter.where} LIMIT ?)",
        (*filter.parameters, at_most),
    ).fetchone()[0]
    return found


def current(store: Store, run: RunSummary, filter: RunFilter) -> RunSummary | None:
    """`run` as it is now, if it is still there and still passes `filter`."""
    found = select_runs(store, f"no = ? AND {filter.where}", run.no, *filter.parameters)
    return found[0] if found else None


def with_prefix(store: Store, prefix: str, limit: int) -> list[RunSummary]:
    return select_runs(store, "instr(id, ?) = 1", prefix, limit=limit)


def cut_off_while_writing(store: Store) -> list[RunSummary]:
    where = f"status IN ('crashed', 'interrupted') AND {ledger.HAS_OPEN_INTENT}"
    return select_runs(store, where)


def runs_since(store: Store, since: float | None) -> list[RunSummary]:
    """Newest first. A replay is left out, since nothing in it was judged."""
    return select_runs(store, f"origin != 'replay' AND {_ENDED_SINCE}", since or 0)


def judged_calls(
    records: Records, run: RunSummary, since: float | None, *, only_writes: bool = False
) -> Iterator[Record]:
    """The calls that the gate judged: not those that a mock or another run's record answered."""
    for record in records.writes() if only_writes else records.effects():
        is_recent = since is None or run.started_at + (record.meta.t or 0) / 1000 >= since
        if is_recent and not record.meta.mocked and not record.is_boot:
            yield record
