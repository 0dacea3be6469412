"""Filters and pipelines over the store, compiled to parameterized, read-only SQL.

SQLite scans, groups, sorts and limits. A value travels through it as JSON text, with NULL for a
field that is absent, and what a value means is left to functions of ours: SQLite's own JSON
functions round large numbers, cut strings at a NUL and cannot name every key.
Each query runs on a thread and a read-only connection of its own, within bounds.
"""

import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from typing import Any

from anyruntime.analysis.query.functions import Functions, Matcher
from anyruntime.analysis.query.stages import compile_pipeline
from anyruntime.analysis.query.statement import VALUE_BYTES, QueryError, Statement
from anyruntime.model import limits
from anyruntime.model.values import Object, parse
from anyruntime.places import Places
from anyruntime.store.database import Store

__all__ = ["RESULT_ROWS", "QueryError", "run_query"]


SECONDS = 60.0
RESULT_ROWS = 100_000
RESULT_BYTES = 32 * limits.MIB

_WATCH_SECONDS = 0.05
_TOO_COMPLEX = ("parser stack overflow", "too large", "too many", "variable number", "Recursion")


def run_query(
    places: Places,
    pipeline: Any,
    collection: str = "records",
    *,
    check_stop: Callable[[], None] = lambda: None,
    seconds: float = SECONDS,
) -> list[Object]:
    """Raises QueryError, or whatever `check_stop` raises to end the query early."""
    statement = compile_pipeline(pipeline, collection)
    deadline = time.monotonic() + seconds
    with closing(Matcher(statement.patterns, seconds)) as matcher, ThreadPoolExecutor(1) as thread:
        query = _Query(statement, matcher)
        future = thread.submit(query.fetch, places)
        try:
            while not wait([future], _WATCH_SECONDS).done:
                check_stop()
                if time.monotonic() > deadline:
                    raise QueryError(
                        f"the query took more than {seconds:g} s; begin it with a $match on "
                        "runId or effect, or simplify its $regex"
                    )
        finally:
            # Repeated, because SQLite forgets an interrupt that comes before the statement.
            while not future.done():
                query.interrupt()
                wait([future], _WATCH_SECONDS)
        return future.result()


class _Query:
    """One compiled query, running on a thread that can be stopped."""

    def __init__(self, statement: Statement, matcher: Matcher) -> None:
        self._statement = statement
        self._matcher = matcher
        self._connection: sqlite3.Connection | None = None
        self._closing = threading.Lock()

    def interrupt(self) -> None:
        self._matcher.kill()
        with self._closing:
            if self._connection:
                self._connection.interrupt()

    def fetch(self, places: Places) -> list[Object]:
        self._matcher.check_patterns()
        with Store(places) as store:
            store.execute("PRAGMA query_only = ON")
            store.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, VALUE_BYTES)
            functions = Functions(store, self._matcher)
            self._connection = store.connection
            try:
                return self._rows(store)
            except sqlite3.Error as error:
                raise _explained(functions.failure or error) from None
            finally:
                with self._closing:
                    self._connection = None

    def _rows(self, store: Store) -> list[Object]:
        rows: list[Object] = []
        size = 0
        with closing(store.execute(self._statement.sql, self._statement.parameters)) as cursor:
            for (doc,) in cursor:
                size += len(doc.encode())
                if size > RESULT_BYTES or len(rows) == RESULT_ROWS:
                    raise QueryError(
                        f"the result is more than {RESULT_ROWS:,} rows or "
                        f"{RESULT_BYTES // limits.MIB} MiB; add a $limit, or $project fewer fields"
                    )
                try:
                    # A record is one level deeper than the deepest value that it may hold.
                    rows.append(parse(doc, limits.NESTING + 1))
                except ValueError as error:
                    raise QueryError(f"a row of the result cannot be given: {error}") from None
        return rows


def _explained(error: Exception) -> Exception:
    if isinstance(error, OverflowError | sqlite3.DataError):
        return QueryError(
            f"the query builds a number too large, or a row over {VALUE_BYTES // limits.MIB} MiB"
        )
    if not isinstance(error, QueryError) and any(sign in repr(error) for sign in _TOO_COMPLEX):
        return QueryError(f"the query is too complex ({error}); split it into smaller stages")
    return error
