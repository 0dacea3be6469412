"""Two runs side by side: which steps correspond, and how they differ."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec

from anyruntime.model.differences import differences
from anyruntime.model.record import OUTPUT_FIELD, Record
from anyruntime.model.values import Object, canonical, loads
from anyruntime.store.records import Records

Change = Literal["same", "changed", "added", "dropped"]

_READINGS = frozenset({"kernel.boot", "time.now", "uuid4", "fuel.state"})
_INCIDENTAL_OUTPUT = {
    "sh.run": ("pid", "durationMs"),
    "bao.status": ("at",),
    "module.resolve": ("sourceHash",),
    "oauth.refresh": ("expiresAt",),
}
_TELLING_META = ("class", "action", "assumed", "uncertain")
_TELLING_APPROVAL = ("decision", "reason", "edited")

_Pair = tuple[int, int]


class AlignedPair(NamedTuple):
    """One line of a comparison: a record of either run, or of both."""

    change: Change
    a: Record | None
    b: Record | None


def align(a: Records, b: Records) -> list[AlignedPair]:
    """Every row of both runs, in order. `added` is only in `b`, `dropped` only in `a`."""
    left, right = list(a.rows()), list(b.rows())
    steps: list[AlignedPair] = []
    # First the same calls; then, between those, calls of the same name with another input.
    for gap_a, gap_b, same in _walk(left, right, exact=True):
        for dropped, added, namesakes in _walk(gap_a, gap_b, exact=False):
            steps += (AlignedPair("dropped", row, None) for row in dropped)
            steps += (AlignedPair("added", None, row) for row in added)
            steps += [_compared(a, b, *namesakes)] if namesakes else []
        steps += [_compared(a, b, *same)] if same else []
    return steps


def step_differences(a: Records, b: Records, step: AlignedPair) -> list[Object]:
    """`{path, expected, actual}` for each field of a changed step; `expected` is from `a`."""
    if step.a is None or step.b is None:
        return []
    return list(differences(_comparable(a, step.a), _comparable(b, step.b)))


def _compared(a: Records, b: Records, left: Record, right: Record) -> AlignedPair:
    is_same = (a.store is b.store and _stored(left) == _stored(right)) or (
        canonical(_comparable(a, left)) == canonical(_comparable(b, right))
    )
    return AlignedPair("same" if is_same else "changed", left, right)


def _stored(row: Record) -> tuple[object, ...]:
    return (row.input_json, row.input_chunks, row.output_json, row.output_chunks, _verdict(row))


def _verdict(row: Record) -> Object:
    meta = msgspec.to_builtins(row.meta)
    approval = meta.get("approval", {})
    return {
        "ok": row.ok,
        "error": row.error and {"type": row.error.type, "message": row.error.message},
        "meta": {
            **{name: meta[name] for name in _TELLING_META if name in meta},
            "approval": {name: approval[name] for name in _TELLING_APPROVAL if name in approval},
        },
    }


def _comparable(records: Records, row: Record) -> Object:
    """The record without what differs between any two runs."""
    if row.kind == "effect" and row.name in _READINGS:
        return _verdict(row)
    output = loads(records.output_json(row) or "null")
    if isinstance(output, dict):
        for name in _INCIDENTAL_OUTPUT.get(row.name, ()) if row.kind == "effect" else ():
            output.pop(name, None)
        if "status" in output and isinstance(output.get("headers"), dict):
            output["headers"].pop("date", None)
    input = loads(records.input_json(row) or "null")
    return {"input": input, OUTPUT_FIELD.get(row.kind, "output"): output, **_verdict(row)}


def _walk(
    left: list[Record], right: list[Record], *, exact: bool
) -> Iterator[tuple[list[Record], list[Record], tuple[Record, Record] | None]]:
    """Each matched pair of rows, after the unmatched rows that come before it on either side."""

    def token(row: Record) -> Hashable:
        detail = row.output_json if row.kind == "print" else row.key
        return (row.kind, row.name, exact and detail)

    i = j = 0
    for x, y in _matches([*map(token, left)], [*map(token, right)]) if left and right else ():
        yield left[i:x], right[j:y], (left[x], right[y])
        i, j = x + 1, y + 1
    yield left[i:], right[j:], None


def _matches(a: Sequence[Hashable], b: Sequence[Hashable]) -> Iterator[_Pair]:
    """A patience diff. difflib is quadratic on a run that repeats one call many times."""
    i = j = 0
    for x, y in [*_anchors(a, b), (len(a), len(b))]:
        while found := _nearest(a, b, i, j, x, y):
            yield found
            i, j = found[0] + 1, found[1] + 1
        if x < len(a):
            yield x, y
        i, j = x + 1, y + 1


def _anchors(a: Sequence[Hashable], b: Sequence[Hashable]) -> list[_Pair]:
    """The longest chain, in order on both sides, of tokens that each side has once."""
    in_a, in_b = Counter(a), Counter(b)
    place_in_b = {token: y for y, token in enumerate(b) if in_a[token] == in_b[token] == 1}
    tails: list[int] = []
    before: dict[int, tuple[int, int]] = {}
    for x, token in enumerate(a):
        if (y := place_in_b.get(token)) is not None:
            length = bisect_left(tails, y)
            tails[length : length + 1] = [y]
            before[y] = (x, tails[length - 1] if length else -1)
    chain, y = [], tails[-1] if tails else -1
    while y >= 0:
        chain.append((before[y][0], y))
        y = before[y][1]
    return chain[::-1]


def _nearest(
    a: Sequence[Hashable], b: Sequence[Hashable], i: int, j: int, end_a: int, end_b: int
) -> _Pair | None:
    """The first place from (i, j) on where the sides agree again."""
    seen_a: dict[Hashable, int] = {}
    seen_b: dict[Hashable, int] = {}
    for ahead in range(max(end_a - i, end_b - j) if i < end_a and j < end_b else 0):
        x, y = i + ahead, j + ahead
        if x < end_a:
            if a[x] in seen_b:
                return x, seen_b[a[x]]
            seen_a.setdefault(a[x], x)
        if y < end_b:
            if b[y] in seen_a:
                return seen_a[b[y]], y
            seen_b.setdefault(b[y], y)
    return None
