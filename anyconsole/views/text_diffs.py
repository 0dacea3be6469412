"""Two texts of several lines, compared line by line. All text here is displayable."""

import difflib
from collections.abc import Iterator

from anyconsole.views.cards import Line, diff_lines, text_lines
from anyruntime.model.record import Failure
from anyruntime.model.values import Object, dumps

_CONTEXT_LINES = 2
_MOST_LINES = 2_000
"""Of each side, from the first difference on: matching takes quadratic time at worst."""


def line_diff(difference: Object) -> list[Line]:
    """Empty unless both sides are texts, and one has a line break."""
    a, b = difference.get("expected"), difference.get("actual")
    if not (isinstance(a, str) and isinstance(b, str) and "\n" in a + b):
        return []
    sides = [a.split("\n"), b.split("\n")]
    parted = (at for at, (x, y) in enumerate(zip(*sides, strict=False)) if x != y)
    start = max(0, next(parted, min(map(len, sides))) - _CONTEXT_LINES)
    old, new = (side[start : start + _MOST_LINES] for side in sides)
    lines = []
    for hunk in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
        lines.append(f"@@ line {start + hunk[0][1] + 1:,}")
        for change, *ends in hunk:
            before, after = old[ends[0] : ends[1]], new[ends[2] : ends[3]]
            if change == "equal":
                lines += (f" {line}" for line in before)
            else:
                lines += [*(f"-{line}" for line in before), *(f"+{line}" for line in after)]
    if max(map(len, sides)) > start + _MOST_LINES:
        lines.append(f"@@ not compared past line {start + _MOST_LINES:,}")
    return diff_lines("\n".join(lines))


def divergence(error: Failure) -> Iterator[Line]:
    """Its message, with a line diff wherever that would quote a text of several lines."""
    yield from text_lines("", str(error).partition("\n")[0], "removed")
    for difference in error.differences or ():
        if diff := line_diff(difference):
            yield from text_lines("", f"  {difference['path']}: - expected, + got")
            yield from (line._replace(body=f"    {line.body}") for line in diff)
        else:
            expected, got = (
                dumps(difference[side]).replace("\\n", "⏎") if side in difference else "nothing"
                for side in ("expected", "actual")
            )
            yield from text_lines("", f"  {difference['path']}: expected {expected}, got {got}")
