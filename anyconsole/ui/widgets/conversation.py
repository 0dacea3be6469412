"""A chat's messages and cells, read from its top-level spans."""

from collections.abc import Iterator
from typing import NamedTuple

from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces, beside
from anyconsole.ui.widgets import record_rows
from anyconsole.ui.widgets.markdown import markdown_lines
from anyconsole.ui.widgets.nodes import highlighted
from anyconsole.ui.widgets.window import Listed, Window
from anyruntime.model.record import Record
from anyruntime.store.records import Records

_CODE_LINES = 12
_WRITES = 4
_SPANS = ("chat.message", "cell")


class Said(NamedTuple):
    seq: int
    part: int
    pieces: Pieces


class Conversation(Window[Said]):
    empty_text = ("Say what you want done. Every write waits for your approval.",)

    def __init__(self, records: Records) -> None:
        super().__init__(id="conversation")
        self._records = records
        self._lines: list[Said] = []
        self._read_up_to = 0
        self._running_cell: int | None = None
        self._made_for: object = None

    def reload(self) -> None:
        width = self.size.width - 2
        if width < 10:
            return
        is_at_end = not self.rows or self.rows[-1] == self._lines[-1]
        if self._made_for != (width, self.palette):
            self._made_for, self._lines, self._read_up_to = (width, self.palette), [], 0
            self._running_cell = None
        rows = (
            row
            for name in _SPANS
            for row in self._records.rows(
                "kind = 'begin' AND name = ?", name, after=self._read_up_to
            )
        )
        for row in sorted(rows, key=lambda row: row.seq):
            self._read_up_to = row.seq
            if not row.depth:
                self._finish_cell(width)
                self._running_cell = row.seq if row.name == "cell" else None
                gap: list[Pieces] = [[]] if self._lines else []
                lines = [*gap, *self._drawn(row, width)]
                self._lines += (Said(row.seq, part, line) for part, line in enumerate(lines))
        self._finish_cell(width)
        self.source = Listed(self._lines[:], key=lambda line: (line.seq, line.part))
        if is_at_end:
            self.to_last()
        else:
            super().reload()

    def _finish_cell(self, width: int) -> None:
        """Once a cell has ended, say under it what it wrote and how it failed."""
        if self._running_cell is None:
            return
        begin = self._records.row(self._running_cell)
        end = self._records.row(begin.pair) if begin and begin.pair else None
        if not begin or not end or end.is_forced_end:
            return
        self._running_cell, palette, lines = None, self.palette, []
        inside = "is_write AND seq BETWEEN ? AND ?"
        for row in self._records.select(inside, begin.seq, end.seq, limit=_WRITES + 1):
            notes = record_rows.effect_notes(row, palette)
            room = width - 2 - drawing.width_of(notes)
            body = record_rows.narrowed(row, record_rows.record_pieces(row, palette), room)
            lines.append(drawing.fit(body, min(room, drawing.width_of(body))) + notes)
        if len(lines) > _WRITES:
            lines[_WRITES] = [("… and more writes", palette.faint)]
        if end.error:
            failure = [(f"✗ {end.error}", palette.error)]
            lines.append(drawing.fit(failure, width - 2))
        marked = ([("└ " if line is lines[-1] else "├ ", palette.guide), *line] for line in lines)
        self._lines += (Said(end.seq, part, line) for part, line in enumerate(marked))

    def _drawn(self, row: Record, width: int) -> Iterator[Pieces]:
        palette, input = self.palette, self._records.record(row).get("input")
        match input:
            case {"code": str(code)}:
                lines = highlighted(code[:20_000], palette)
                if len(lines) > _CODE_LINES:
                    rest = f"… {len(lines) - _CODE_LINES} more lines in #{row.seq}"
                    lines[_CODE_LINES:] = [[(rest, palette.faint)]]
                yield from beside(("│ ", palette.guide), lines, width)
            case {"role": "assistant", "text": str(text)}:
                yield from markdown_lines(text, width, palette)
            case {"role": role, "text": str(text)}:
                is_user = role == "user"
                style = palette.strong if is_user else palette.tones["warning"]
                lines = [[(line, style)] for line in text.split("\n")]
                yield from beside(
                    ("▎ ", palette.accent) if is_user else ("┊ ", style), lines, width
                )

    def draw(self, item: Said, width: int) -> Pieces:
        return item.pieces

    @property
    def shows_cursor(self) -> bool:
        return self.has_focus
