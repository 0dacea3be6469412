"""A run's tree as plain text, one displayable line a record."""

from anyconsole.display import displayable
from anyconsole.views import figures, labels, wording
from anyruntime.client.traces import Trace
from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary

_DEEPEST_INDENT = 24


def heading(run: RunSummary, applied: int = 0) -> str:
    origin = {"live": "", "import": "imported"}.get(run.origin, f"{run.origin} of {run.parent}")
    parts = [
        run.id,
        run.program,
        labels.run_state(run, ()),
        origin,
        figures.duration(run.elapsed_ms),
    ]
    return displayable(" · ".join(filter(None, parts + figures.run_tally(run, applied))))


class PrintedTree:
    """Give it a run's rows in order."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._has_assumed = False

    def line(self, record: Record) -> str:
        notes = self._effect_notes(record) if record.kind == "effect" else self._span_notes(record)
        if record.meta.assumed and not self._has_assumed:
            notes.append("the first made-up answer, on which later calls may rest")
            self._has_assumed = True
        lead = {"begin": "▾ ", "end": f"└ {record.name} ", "cell": "end: "}.get(record.kind, "")
        indent = "  " * min(record.depth, _DEEPEST_INDENT)
        text = " · ".join(filter(None, [lead + wording.row(record), *notes]))
        return f"{f'#{record.seq}':>6} {indent}{displayable(text)}"

    @staticmethod
    def _effect_notes(record: Record) -> list[str]:
        meta = record.meta
        return [
            "write" if record.is_write else "",
            labels.approver(meta.approval),
            ("mocked" if meta.mock is not None else "served") if meta.mocked else "",
            figures.duration(meta.dur_ms) if meta.dur_ms else "",
        ]

    def _span_notes(self, record: Record) -> list[str]:
        if record.pair is None or (other := self._trace.at(record.pair)) is None:
            return []
        begin, end = (record, other) if record.kind == "begin" else (other, record)
        inside, notes = end.totals.since(begin.totals), []
        if record.kind == "end":
            notes = [*figures.tally(inside), figures.duration(end.meta.dur_ms or 0)]
        if inside.writes and "getter" in (begin.meta.kind, end.meta.kind):
            notes.append("a getter that writes")
        return notes
