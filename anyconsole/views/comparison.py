"""How two runs differ, as plain displayable lines and as JSON."""

from collections import Counter
from collections.abc import Iterator

from anyconsole.display import displayable
from anyconsole.views import labels, text_diffs, wording
from anyruntime.client.comparisons import AlignedPair, differences
from anyruntime.client.traces import Trace
from anyruntime.model.values import Object, dumps

_FIELDS_SHOWN = 20
_CONTEXT = 40
_DIFF_LINES = 60
_MARKS = {"added": "+", "dropped": "-", "changed": "~"}


def step_json(a: Trace, b: Trace, step: AlignedPair) -> Object:
    record = step.b or step.a
    assert record is not None
    return {
        "change": step.change,
        "a": step.a and step.a.seq,
        "b": step.b and step.b.seq,
        "kind": record.kind,
        "name": record.name,
        "differences": differences(a, b, step),
    }


def comparison(a: Trace, b: Trace, steps: list[AlignedPair]) -> Iterator[str]:
    unlike = [step for step in steps if step.change != "same"]
    if not unlike:
        yield f"No differences in {len(steps):,} records."
        return
    yield "First difference:"
    yield _summary(unlike[0])
    fields = differences(a, b, unlike[0])
    for field in fields[:_FIELDS_SHOWN]:
        yield from map(displayable, _field_lines(field))
    if len(fields) > _FIELDS_SHOWN:
        yield f"    and {len(fields) - _FIELDS_SHOWN:,} more fields; --json lists them"
    counts = Counter(step.change for step in steps)
    for change in filter(counts.__contains__, _MARKS):
        yield ""
        yield f"{change.capitalize()}:"
        yield from (_summary(step) for step in unlike if step.change == change)
    yield ""
    yield ", ".join(f"{counts[change]:,} {change}" for change in sorted(counts))


def _summary(step: AlignedPair) -> str:
    record = step.b or step.a
    assert record is not None
    sides = (("A", step.a), ("B", step.b))
    places = " ".join(f"{name}#{side.seq}" for name, side in sides if side)
    lead = {"end": f"end of {record.name}: ", "cell": "end: "}.get(record.kind, "")
    label, earlier = wording.row(record), wording.row(step.a or record)
    was = "" if earlier == label else f" (A: {earlier})"
    return displayable(f"  {_MARKS[step.change]} {places} {lead}{label}{was}")


def _field_lines(field: Object) -> list[str]:
    if diff := [f"      {line.body}" for line in text_diffs.line_diff(field)]:
        if (more := len(diff) - _DIFF_LINES) > 0:
            diff[_DIFF_LINES:] = [f"      and {more:,} more lines; --json has both texts"]
        return [f"    {field['path']} (- A, + B)", *diff]
    texts = [dumps(field[side]) if side in field else "nothing" for side in ("expected", "actual")]
    # Long values are shown from just before the place where they part.
    parted = (at for at, (x, y) in enumerate(zip(*texts, strict=False)) if x != y)
    skipped = max(0, next(parted, 0) - _CONTEXT)
    a, b = (("…" if skipped else "") + labels.compact(text[skipped:]) for text in texts)
    return [f"    {field['path']}", f"      A: {a}", f"      B: {b}"]
