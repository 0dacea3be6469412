"""A chat's messages and cells, read from its top-level spans."""

from collections.abc import Iterator
from typing import NamedTuple

from anyconsole.ui import drawing
from anyconsole.ui.drawing import PROSE, Pieces, beside
from anyconsole.ui.widgets import record_rows
from anyconsole.ui.widgets.markdown import markdown_lines
from anyconsole.ui.widgets.nodes import highlighted
from anyconsole.ui.widgets.window import Listed, Window
from anyconsole.views import printed, wording
from anyruntime.client.traces import Trace
from anyruntime.model.glimpses import Glimpse
from anyruntime.model.record import Record

_CODE_LINES = 12
_WRITES = 4
_OUTPUT_LINES = 5
_SPANS = ("chat.message", "cell")


class Said(NamedTuple):
    """One drawn line, and the record that it comes from."""

    seq: int
    part: int
    pieces: Pieces


class Conversation(Window[Said]):
    """What was said and what each cell did, wrapped to the width."""

    empty_text = ("Say what you want done. Every write waits for your approval.",)

    def __init__(self, trace: Trace) -> None:
        super().__init__(id="conversation")
        self._trace = trace
        self._lines: list[Said] = []
        self.glimpse: Glimpse | None = None
        self._last: Said | None = None
        self._read_up_to = 0
        self._running_cell: int | None = None
        self._made_for: object = None

    def reload(self) -> None:
        width = self.size.width - 2
        if width < 10:
            return
        is_at_end = not self.rows or self.rows[-1] == self._last
        if self._made_for != (width, self.palette):
            self._made_for, self._lines, self._read_up_to = (width, self.palette), [], 0
            self._running_cell = None
        begins = (record for name in _SPANS for record in self._trace.spans(name, self._read_up_to))
        for record in sorted(begins, key=lambda record: record.seq):
            self._read_up_to = record.seq
            if not record.depth:
                self._finish_cell(width)
                self._running_cell = record.seq if record.name == "cell" else None
                gap: list[Pieces] = [[]] if self._lines else []
                lines = [*gap, *self._drawn(record, width)]
                self._lines += (Said(record.seq, part, line) for part, line in enumerate(lines))
        self._finish_cell(width)
        shown = self._lines + [Said(0, *line) for line in enumerate(self._glimpsed(width))]
        self._last = shown[-1] if shown else None
        self.source = Listed(shown, key=lambda line: (line.seq, line.part))
        if is_at_end:
            self.to_last()
        else:
            super().reload()

    def _glimpsed(self, width: int) -> list[Pieces]:
        if self.glimpse is None:
            return []
        if self.glimpse.kind == "reply":
            return [[], *markdown_lines(self.glimpse.text, width, self.palette)]
        mark = ("┊ ", self.palette.accent)
        return [[mark, *line] for line in self._output(self.glimpse.text)]

    def _output(self, text: str) -> list[Pieces]:
        lines = printed.last_lines(text, _OUTPUT_LINES + 1)
        if len(lines) > _OUTPUT_LINES:
            lines[0] = "…"
        return [[(line, self.palette.faint)] for line in lines]

    def _printed_by(self, record: Record) -> list[Pieces]:
        match record.name == "sh.run" and self._trace.as_json(record).get("output"):
            case {"stdout": str(out), "stderr": str(err)}:
                return self._output(f"{out.rstrip()}\n{err}".lstrip("\n"))
        return []

    def _finish_cell(self, width: int) -> None:
        """Under a cell that has ended: what it wrote, what that printed, and how it failed."""
        if self._running_cell is None:
            return
        begin = self._trace.at(self._running_cell)
        end = self._trace.at(begin.pair) if begin and begin.pair else None
        if not begin or not end or end.is_forced_end:
            return
        self._running_cell, palette = None, self.palette
        lines: list[Pieces] = []
        outputs: dict[int, list[Pieces]] = {}
        for record in self._trace.between(begin.seq, end.seq, _WRITES + 1, "writes"):
            notes = record_rows.effect_notes(record, palette)
            room = width - 2 - drawing.width_of(notes)
            body = record_rows.narrowed(record, record_rows.record_pieces(record, palette), room)
            outputs[len(lines)] = self._printed_by(record) if len(lines) < _WRITES else []
            lines.append(drawing.fit(body, min(room, drawing.width_of(body))) + notes)
        if len(lines) > _WRITES:
            lines[_WRITES] = [("… and more writes", palette.faint)]
        if end.error:
            failure = [(f"✗ {wording.failure(end.error)}", palette.error)]
            lines.append(drawing.fit(failure, width - 2))
        marked: list[Pieces] = []
        for index, line in enumerate(lines):
            branch, trunk = ("└ ", "    ") if line is lines[-1] else ("├ ", "│   ")
            marked.append([(branch, palette.guide), *line])
            marked += ([(trunk, palette.guide), *each] for each in outputs.get(index, ()))
        self._lines += (Said(end.seq, part, line) for part, line in enumerate(marked))

    def _drawn(self, record: Record, width: int) -> Iterator[Pieces]:
        palette, input = self.palette, self._trace.as_json(record).get("input")
        match input:
            case {"code": str(code)}:
                lines = highlighted(code[:20_000], palette)
                if len(lines) > _CODE_LINES:
                    rest = f"… {len(lines) - _CODE_LINES} more lines in #{record.seq}"
                    lines[_CODE_LINES:] = [[(rest, palette.faint)]]
                yield from beside(("│ ", palette.guide), lines, width)
            case {"role": "assistant", "text": str(text)}:
                yield from markdown_lines(text, width, palette)
            case {"role": role, "text": str(text)}:
                is_user = role == "user"
                style = palette.strong if is_user else palette.tones["warning"]
                lines = [[(line, style + PROSE)] for line in text.split("\n")]
                yield from beside(
                    ("▎ ", palette.accent) if is_user else ("┊ ", style), lines, width
                )

    def draw(self, item: Said, width: int) -> Pieces:
        return item.pieces

    @property
    def shows_cursor(self) -> bool:
        return self.has_focus
