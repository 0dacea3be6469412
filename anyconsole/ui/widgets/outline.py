"""A foldable outline of text, whose children are made only when they are opened."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.widgets.window import Listed, Window

_PAGE = 200


@dataclass(eq=False)
class Node:
    """One entry of an outline, which may wrap and may have children."""

    pieces: Pieces
    children: Callable[[], Iterable["Node"]] | None = None
    is_open: bool = False
    value: Any = None
    """What copying this line copies."""
    hang: int = 0
    """How far in its wrapped lines start."""
    is_more: bool = False
    """It stands for the next page of its siblings, and gives way to them when opened."""
    _made: list["Node"] | None = None

    def opened(self) -> list["Node"]:
        if self._made is None:
            self._made = paged(iter(self.children())) if self.children else []
        return self._made


def paged(nodes: Iterator[Node]) -> list[Node]:
    page = list(islice(nodes, _PAGE))
    if len(page) == _PAGE:
        page.append(Node([], lambda: nodes, is_more=True))
    return page


class Shown(NamedTuple):
    """One drawn line of a node."""

    node: Node
    part: int
    pieces: Pieces


class Outline(Window[Shown]):
    """A list of nodes that fold."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._roots: list[Node] = []

    def show(self, nodes: Iterable[Node]) -> None:
        self._roots = paged(iter(nodes))
        self.rows = []
        self.reload()

    def reload(self) -> None:
        lines = list(self._lines(self._roots, 0, max(20, self.size.width - 2)))
        self.source = Listed(lines, key=lambda line: (id(line.node), line.part))
        super().reload()

    def _lines(self, nodes: list[Node], depth: int, width: int) -> Iterator[Shown]:
        palette, indent = self.palette, "  " * min(depth, width // 4)
        for node in nodes:
            if node.is_more and node.is_open:
                yield from self._lines(node.opened(), depth, width)
                continue
            mark = "" if node.children is None else "▾ " if node.is_open else "▸ "
            pieces = [("more…", palette.accent)] if node.is_more else node.pieces
            lead = indent + mark
            for part, line in enumerate(drawing.wrap_pieces(pieces, width - len(lead), node.hang)):
                yield Shown(node, part, [(" " * len(lead) if part else lead, palette.faint), *line])
            if node.is_open:
                yield from self._lines(node.opened(), depth + 1, width)

    def set_folded(self, folded: bool | None) -> None:
        if (line := self.selected) and line.node.children:
            line.node.is_open = not (line.node.is_open if folded is None else folded)
            self.reload()

    def draw(self, item: Shown, width: int) -> Pieces:
        return item.pieces

    @property
    def shows_cursor(self) -> bool:
        return self.has_focus

    def on_window_chosen(self, message: Window.Chosen) -> None:
        message.stop()
        self.set_folded(None)
