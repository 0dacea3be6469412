"""The functions that a compiled statement calls, on one connection.

`$regex` is matched in a child process. A pattern can take for ever, and `re` holds the
interpreter's lock while it does, so no thread could stop it. A process can be killed.
"""

import itertools
import json
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from anyruntime.analysis import stats
from anyruntime.analysis.query import expressions, statement
from anyruntime.analysis.query.expressions import make_test
from anyruntime.analysis.query.statement import (
    ABSENT,
    VALUE_BYTES,
    QueryError,
    is_number,
    order_key,
    shown,
)
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.values import dumps, loads
from anyruntime.store import chunks
from anyruntime.store.database import Store
from anyruntime.store.runs import select_runs

# faulthandler's timer needs no lock, so the child ends on time even if its parent has died.
_CHILD = """
import faulthandler, json, re, sys
faulthandler.dump_traceback_later(float(sys.argv[1]), exit=True)
for line in sys.stdin:
    pattern, flags, texts = json.loads(line)
    try:
        compiled = re.compile(pattern, sum({re.RegexFlag[flag.upper()] for flag in flags}))
        answer = any(map(compiled.search, texts))
    except Exception as error:
        answer = str(error)
    print(json.dumps(answer), flush=True)
"""
_REMEMBERED_CHARACTERS = 200


class Matcher:
    """Matches a query's regular expressions, within a time limit."""

    def __init__(self, patterns: list[tuple[str, str]], seconds: float) -> None:
        self._patterns = patterns
        self._remembered = lru_cache(4096)(self._ask)
        self._child = None
        if patterns:
            self._child = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _CHILD, str(seconds + 1)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                encoding="ascii",
            )

    def check_patterns(self) -> None:
        for pattern, flags in self._patterns:
            self._ask(pattern, flags, ())

    def search(self, pattern: str, flags: str, texts: list[str]) -> bool:
        ask = self._remembered if sum(map(len, texts)) <= _REMEMBERED_CHARACTERS else self._ask
        return bool(texts) and ask(pattern, flags, tuple(texts))

    def _ask(self, pattern: str, flags: str, texts: tuple[str, ...]) -> bool:
        child = self._child
        assert child and child.stdin and child.stdout
        with suppress(BrokenPipeError):
            print(json.dumps([pattern, flags, texts]), file=child.stdin, flush=True)
        answer = json.loads(child.stdout.readline() or '"matching it was cut short"')
        if not isinstance(answer, bool):
            raise QueryError(f"the $regex {shown(pattern)} failed: {answer}")
        return answer

    def kill(self) -> None:
        if self._child:
            self._child.kill()

    def close(self) -> None:
        if self._child:
            with suppress(BrokenPipeError), self._child:
                self._child.kill()


ACCUMULATORS = ("$sum", "$avg", "$min", "$max", "$count", "$first", "$last", "$push", "$addToSet")
GATHERED_BYTES = 32 * limits.MIB


def _value(text: str | None) -> Any:
    return None if text is None else loads(text)


def _weight(value: Any, path: list[str]) -> int:
    """At most how many copies assigning to `path` makes, since it enters each array's members."""
    if isinstance(value, list) and path:
        return sum(max(1, _weight(item, path)) for item in value)
    return _weight(value.get(path[0]), path[1:]) if isinstance(value, dict) and path else 1


class _Accumulator:
    """The state of one `$group` accumulator, as an SQLite aggregate."""

    def __init__(self) -> None:
        self._name = ""
        self._count = self._size = 0
        self._total: float = 0
        self._best: tuple[Any, str] | None = None
        self._gathered: dict[Any, tuple[int, str]] = {}

    def step(self, name: str, place: int, text: str | None) -> None:
        self._name = name
        if name == "$count":
            self._total += 1
        elif name in ("$sum", "$avg"):
            if is_number(number := _value(text)):
                self._total, self._count = self._total + number, self._count + 1
        elif name in ("$first", "$last"):
            self._compete(place, text or "null")
        elif text is not None and name in ("$push", "$addToSet"):
            self._gather(place if name == "$push" else order_key(loads(text)), place, text)
        elif text is not None and text != "null":
            self._compete(order_key(loads(text)), text)

    def _compete(self, rank: Any, text: str) -> None:
        wants_least = self._name in ("$first", "$min")
        if self._best is None or (rank < self._best[0] if wants_least else rank > self._best[0]):
            self._best = rank, text

    def _gather(self, identity: Any, place: int, text: str) -> None:
        if identity not in self._gathered:
            self._gathered[identity] = place, text
            self._size += len(text) + 16
            if self._size > GATHERED_BYTES:
                limit = GATHERED_BYTES // limits.MIB
                raise QueryError(f"{self._name} gathers more than {limit} MiB in one group")

    def finalize(self) -> str:
        if self._name in ("$push", "$addToSet"):
            return f"[{','.join(text for _, text in sorted(self._gathered.values()))}]"
        if self._name in ("$sum", "$count"):
            return dumps(self._total)
        if self._name == "$avg":
            return dumps(self._total / self._count if self._count else None)
        return self._best[1] if self._best else "null"


class Functions:
    """The Python functions that compiled queries call."""

    def __init__(self, store: Store, matcher: Matcher) -> None:
        self.failure: Exception | None = None
        """sqlite3 reports only that a function failed; this is why."""
        self._store = store
        # A step reads its document once for each field that it names.
        self._doc = lru_cache(2)(loads)
        self._constant = lru_cache(None)(loads)
        self._test = lru_cache(None)(lambda text: make_test(matcher.search, *loads(text)))
        self._register()

    def _register(self) -> None:
        functions: dict[str, Callable[..., Any]] = {
            "apply": lambda name, *texts: dumps(expressions.apply(name, list(map(_value, texts)))),
            "arrival": itertools.count().__next__,
            "assign": self._assign,
            "blob_bytes": self._blob_bytes,
            "field": self._field,
            "inflated": self._inflated,
            "is_true": lambda text: _value(text) not in (None, False),
            "keep": lambda doc, paths: dumps(statement.kept(self._doc(doc), self._constant(paths))),
            "list_of": lambda *texts: f"[{','.join(text or 'null' for text in texts)}]",
            "members": self._members,
            "metered": self._metered,
            "order_key": lambda text: order_key(_value(text)),
            "passes": self._passes,
            "run_row": self._run_row,
            "unwound": self._unwound,
        }
        for name, function in functions.items():
            self._store.connection.create_function(name, -1, self._reporting(function))
        methods = {
            name: self._reporting(getattr(_Accumulator, name)) for name in ("step", "finalize")
        }
        self._store.connection.create_aggregate("accumulate", 3, type("", (_Accumulator,), methods))

    def _reporting(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            try:
                return function(*arguments)
            except Exception as error:
                self.failure = self.failure or error
                raise

        return call

    def _field(self, doc: str, path: str) -> str | None:
        found = statement.read(self._doc(doc), self._constant(path))
        return None if found is ABSENT else dumps(found)

    def _passes(self, doc: str, path: str, test: str) -> bool:
        return self._test(test)(list(statement.reached(self._doc(doc), self._constant(path))))

    def _assign(self, doc: str, paths: str, *texts: str | None) -> str:
        value, size = self._doc(doc), 0
        for path, text in zip(self._constant(paths), texts, strict=True):
            size += len(text or "") * _weight(value, path)
            if size > VALUE_BYTES:
                raise OverflowError
            value = statement.assigned(value, path, ABSENT if text is None else loads(text))
        return dumps(value)

    def _members(self, doc: str, path: str, keeps_empty: int) -> str:
        """For json_each, a string for each row: `[index, member]`, or `[null]` for no member."""
        found = statement.read(self._doc(doc), self._constant(path), spread=False)
        if isinstance(found, list) and found:
            return dumps([dumps(pair) for pair in enumerate(found)])
        return '["[null]"]' if keeps_empty or found not in (ABSENT, None, []) else "[]"

    def _unwound(self, doc: str, path: str, pair: str, index_path: str) -> str:
        value, parts = self._doc(doc), self._constant(path)
        index, member = [*loads(pair), ABSENT][:2]
        if index is not None or statement.read(value, parts, spread=False) == []:
            value = statement.assigned(value, parts, member)
        if numbered := self._constant(index_path):
            value = statement.assigned(value, numbered, index)
        return dumps(value)

    def _inflated(self, doc: str, name: str, packed: bytes) -> str:
        separator = "" if doc == "{}" else ","
        return f'{doc[:-1]}{separator}"{name}":{chunks.unpack(self._store, packed)}}}'

    def _run_row(self, no: int) -> str:
        return dumps(stats.plain_fields(select_runs(self._store, "no = ?", no)[0]))

    def _metered(self, doc: str, no: int) -> str:
        run = select_runs(self._store, "no = ?", no)[0]
        return dumps(loads(doc) | stats.metered_fields(self._store, run))

    def _blob_bytes(self, hash: str) -> int | None:
        try:
            return self._store.blobs.size(hash)
        except EffectError:
            return None
