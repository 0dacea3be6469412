"""A chat's messages, with their Markdown, and the field that the next one is written in."""

from collections.abc import Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from rich.style import Style
from textual import events
from textual.widgets import Input

from anyconsole.ui import drawing
from anyconsole.ui.drawing import PROSE, Pieces, beside, fit, width_of, wrap_pieces
from anyconsole.ui.theming import Palette
from anyconsole.ui.widgets import record_rows
from anyconsole.ui.widgets.outline import highlighted
from anyconsole.ui.widgets.window import Listed, Window
from anyconsole.views import labels, wording
from anyruntime.client.traces import Trace
from anyruntime.model.record import Record
from anyruntime.model.runs import PartialOutput

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_EMPHASIS = {"strong": Style(bold=True), "em": Style(italic=True), "s": Style(strike=True)}

_CODE_LINES = 12
_WRITES = 4
_OUTPUT_LINES = 5
_SPANS = ("chat.message", "cell")

_LINE_BREAK = "⏎"


def markdown_lines(text: str, width: int, palette: Palette) -> list[Pieces]:
    return list(_Renderer(palette).blocks(SyntaxTreeNode(_PARSER.parse(text)), width))


class _Renderer:
    """Walks Markdown's syntax tree, and yields lines."""

    def __init__(self, palette: Palette) -> None:
        self.palette = palette

    def blocks(self, parent: SyntaxTreeNode, width: int) -> Iterator[Pieces]:
        for index, node in enumerate(parent.children):
            if index and parent.type != "list_item":
                yield []
            yield from self._block(node, max(width, 8))

    def _block(self, node: SyntaxTreeNode, width: int) -> Iterator[Pieces]:
        palette = self.palette
        if node.type in ("fence", "code_block"):
            lines = [
                [(line.expandtabs(4), palette.read)] for line in node.content.rstrip().split("\n")
            ]
            is_python = node.info.strip() in ("python", "py")
            code = highlighted(node.content, palette) if is_python else lines
            yield from beside(("  ", palette.faint), code, width)
        elif node.type in ("bullet_list", "ordered_list"):
            for item in node.children:
                mark = f"{item.info}. " if node.type == "ordered_list" else "• "
                for line in self.blocks(item, width - len(mark)):
                    yield [(mark, palette.accent), *line]
                    mark = " " * len(mark)
        elif node.type == "blockquote":
            yield from ([("> ", palette.faint), *line] for line in self.blocks(node, width - 2))
        elif node.type == "table":
            yield from self._table(node, width)
        elif node.type == "hr":
            yield [("─" * width, palette.guide)]
        else:
            style = palette.key if node.type == "heading" else palette.plain
            yield from wrap_pieces(list(self._inline(node, style)), width)

    def _table(self, node: SyntaxTreeNode, width: int) -> Iterator[Pieces]:
        styles = {"th": self.palette.strong, "td": self.palette.plain}
        rows = [
            [list(self._inline(cell, styles[cell.type])) for cell in row.children]
            for part in node.children
            for row in part.children
        ]
        widths = [max(map(width_of, column)) + 2 for column in zip(*rows, strict=True)]
        for row in rows:
            cells = (fit(cell, room) for cell, room in zip(row[:-1], widths, strict=False))
            yield from wrap_pieces([piece for cell in cells for piece in cell] + row[-1], width, 2)

    def _inline(self, parent: SyntaxTreeNode, style: Style) -> Iterator[tuple[str, Style]]:
        for node in parent.children:
            if node.type in ("softbreak", "hardbreak"):
                yield " ", style
            elif node.children:
                yield from self._inline(node, style + _EMPHASIS.get(node.type, Style()))
            else:
                yield (
                    node.content,
                    self.palette.read if node.type == "code_inline" else style + PROSE,
                )
            if address := node.attrs.get("href") or node.attrs.get("src"):
                yield f" ({address})", self.palette.faint


class Said(NamedTuple):
    """One drawn line, and the record that it comes from."""

    seq: int
    part: int
    pieces: Pieces


class ConversationView(Window[Said]):
    """What was said and what each cell did, wrapped to the width."""

    empty_text = ("Say what you want done. Every write waits for your approval.",)

    def __init__(self, trace: Trace) -> None:
        super().__init__(id="conversation")
        self._trace = trace
        self._lines: list[Said] = []
        self.partial_output: PartialOutput | None = None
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
        shown = self._lines + [Said(0, *line) for line in enumerate(self._partial_lines(width))]
        self._last = shown[-1] if shown else None
        self.source = Listed(shown, key=lambda line: (line.seq, line.part))
        if is_at_end:
            self.to_last()
        else:
            super().reload()

    def _partial_lines(self, width: int) -> list[Pieces]:
        if self.partial_output is None:
            return []
        if self.partial_output.kind == "reply":
            return [[], *markdown_lines(self.partial_output.text, width, self.palette)]
        mark = ("┊ ", self.palette.accent)
        return [[mark, *line] for line in self._output(self.partial_output.text)]

    def _output(self, text: str) -> list[Pieces]:
        lines = labels.last_lines(text, _OUTPUT_LINES + 1)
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


class Composer(Input):
    """The field that a message is written in."""

    def __init__(self) -> None:
        super().__init__(id="composer", compact=True, select_on_focus=False)

    def on_paste(self, event: events.Paste) -> None:
        # Input's own handler comes next, and would drop all but the first line.
        event.text = _LINE_BREAK.join(event.text.splitlines())

    @property
    def message(self) -> str:
        return self.value.replace(_LINE_BREAK, "\n")
