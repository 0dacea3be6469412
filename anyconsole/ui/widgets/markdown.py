"""A model's Markdown as lines. A link shows its address, and nothing in it can be clicked."""

from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from rich.style import Style

from anyconsole.ui.drawing import PROSE, Pieces, beside, fit, width_of, wrap_pieces
from anyconsole.ui.theming import Palette
from anyconsole.ui.widgets.nodes import highlighted

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_EMPHASIS = {"strong": Style(bold=True), "em": Style(italic=True), "s": Style(strike=True)}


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
