"""A run's tree as plain text, one displayable line a record."""

from anyconsole.display import displayable
from anyconsole.views import figures, labels
from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary
from anyruntime.store.records import Records

_DEEPEST_INDENT = 24


def heading(run: RunSummary) -> str:
    origin = {"live": "", "import": "imported"}.get(run.origin, f"{run.origin} of {run.parent}")
    parts = [run.id, run.program, run.status, origin, figures.duration(run.elapsed_ms)]
    return displayable(" · ".join(filter(None, parts + figures.tally(run.totals))))


class Outline:
    """Give it a run's rows in order."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._assumed_at: int | None = None

    def line(self, row: Record) -> str:
        notes = self._effect_notes(row) if row.kind == "effect" else self._span_notes(row)
        if self._assumed_at:
            notes.append(f"rests on assumed #{self._assumed_at}")
        elif row.meta.assumed:
            self._assumed_at = row.seq
        lead = {"begin": "▾ ", "end": f"└ {row.name} ", "cell": "end: "}.get(row.kind, "")
        indent = "  " * min(row.depth, _DEEPEST_INDENT)
        text = " · ".join(filter(None, [lead + labels.row_label(row), *notes]))
        return f"{f'#{row.seq}':>6} {indent}{displayable(text)}"

    @staticmethod
    def _effect_notes(row: Record) -> list[str]:
        meta = row.meta
        return [
            "write" if row.is_write else "",
            labels.approver(meta.approval),
            ("mocked" if meta.mock is not None else "served") if meta.mocked else "",
            figures.duration(meta.dur_ms) if meta.dur_ms else "",
        ]

    def _span_notes(self, row: Record) -> list[str]:
        if row.pair is None or (other := self._records.row(row.pair)) is None:
            return []
        begin, end = (row, other) if row.kind == "begin" else (other, row)
        inside, notes = end.totals.since(begin.totals), []
        if row.kind == "end":
            notes = [*figures.tally(inside), figures.duration(end.meta.dur_ms or 0)]
        if inside.writes and "getter" in (begin.meta.kind, end.meta.kind):
            notes.append("a getter that writes")
        return notes
