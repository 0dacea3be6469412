"""A foldable outline of text, whose children are made only when they are opened."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from pygments.lexers.python import PythonLexer
from pygments.token import Token, is_token_subtype
from rich.style import Style

from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.theming import Palette
from anyconsole.ui.widgets.window import Listed, Window
from anyconsole.views import figures
from anyconsole.views.cards import Line
from anyruntime.model.values import is_blob_ref

_PAGE = 200
_NODES_SEARCHED = 20_000

_LONG_STRING = 200
_LONG_LINE = 1000
_OPEN_LEVELS = 2
_OPEN_ITEMS = 30
_HIGHLIGHTED_CHARACTERS = 200_000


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


class NodeTree(Window[Shown]):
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

    def find(self, text: str) -> None:
        """Unfold the way to the first node that shows `text`, and put the cursor on its line."""
        wanted, budget = text.lower(), iter(range(_NODES_SEARCHED))

        def search(nodes: list[Node]) -> Node | None:
            for node, _ in zip(nodes, budget, strict=False):
                if node.children and (inner := search(node.opened())):
                    node.is_open = True
                    return inner
                if wanted in "".join(piece for piece, _ in node.pieces).lower():
                    return node
            return None

        if found := search(self._roots):
            self.reload()
            lines = [line for line in self.source.after(None, 2**31) if line.node is found]
            holding = (it for it in lines if wanted in "".join(p for p, _ in it.pieces).lower())
            self.select(next(holding, lines[0]))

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


class Nodes:
    """Makes outline nodes in one palette."""

    def __init__(self, palette: Palette) -> None:
        self.palette = palette

    def section(
        self,
        title: str,
        children: Callable[[], Iterable[Node]],
        note: str = "",
        *,
        is_open: bool = True,
        value: Any = None,
    ) -> Node:
        heading = [(title, self.palette.key), (f" {note}", self.palette.faint)]
        return Node(heading, children, is_open, value)

    def fact(self, label: str, text: object, style: Style | None = None) -> Node:
        pieces = [(f"{label:<8} ", self.palette.faint), (str(text), style or self.palette.plain)]
        return Node(pieces, value=text, hang=9)

    def lines(self, lines: Iterable[Line]) -> Iterator[Node]:
        for line in lines:
            gutter = (line.gutter, self.palette.faint)
            hang = len(line.gutter) + 2 * (len(line.body) - len(line.body.lstrip()))
            yield Node([gutter, (line.body, self.palette.tones[line.tone])], hang=hang)

    def text(self, text: str, style: Style | None = None) -> Iterator[Node]:
        for line in text.removesuffix("\n").split("\n"):
            for start in range(0, len(line) or 1, _LONG_LINE):
                piece = line[start : start + _LONG_LINE].expandtabs(4)
                yield Node([(piece, style or self.palette.plain)], value=text)

    def code(self, source: str) -> Iterator[Node]:
        if len(source) > _HIGHLIGHTED_CHARACTERS:
            yield from self.text(source)
        else:
            yield from (
                Node(line, value=source, hang=4) for line in highlighted(source, self.palette)
            )

    def body(self, value: Any) -> Iterator[Node]:
        """A whole value, without a line spent on its outermost brackets."""
        if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
            try:
                value = json.loads(value)
            except (ValueError, RecursionError):
                return self.text(value)
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict | list) and value and not is_blob_ref(value):
            return self._members(value, 0)
        return iter([self._json([], value, 0)])

    def _members(self, value: dict[str, Any] | list[Any], level: int) -> Iterator[Node]:
        palette = self.palette
        if isinstance(value, dict):
            for key, item in value.items():
                yield self._json(
                    [(key[:_LONG_LINE], palette.read), (": ", palette.faint)], item, level
                )
        else:
            for index, item in enumerate(value):
                yield self._json([(f"{index}: ", palette.faint)], item, level)

    def _json(self, label: Pieces, value: Any, level: int) -> Node:
        palette = self.palette
        if is_blob_ref(value):
            facts = f"blob · {figures.size(value['bytes'])} · {value['mime']} · {value['__blob']}"
            return Node([*label, (facts, palette.denied)], value=value, hang=2)
        is_short = isinstance(value, list) and len(value) < 8 and all(map(_is_word, value))
        if isinstance(value, dict | list) and value and not is_short:
            count = f"{{{len(value)}}}" if isinstance(value, dict) else f"[{len(value)}]"
            is_open = level < _OPEN_LEVELS and len(value) <= _OPEN_ITEMS // (level + 1)
            members = partial(self._members, value, level + 1)
            return Node([*label, (count, palette.faint)], members, is_open, value)
        if isinstance(value, str) and ("\n" in value or len(value) > _LONG_STRING):
            size = (figures.counted(len(value), "character"), palette.faint)
            return Node([*label, size], partial(self.text, value, palette.ok), level == 0, value)
        style = palette.ok if isinstance(value, str) else palette.accent
        return Node([*label, (json.dumps(value, ensure_ascii=False), style)], value=value, hang=2)


def _is_word(value: Any) -> bool:
    return isinstance(value, int | float) or (isinstance(value, str) and len(value) < 20)


def highlighted(source: str, palette: Palette) -> list[Pieces]:
    styles = (
        (Token.Comment, palette.faint),
        (Token.Keyword, palette.denied),
        (Token.String, palette.ok),
        (Token.Number, palette.accent),
        (Token.Name.Function, palette.accent),
        (Token.Name.Builtin, palette.read),
    )
    lines: list[Pieces] = [[]]
    # The unprocessed stream keeps a carriage return visible, where the usual one makes it a break.
    for _, token, text in PythonLexer().get_tokens_unprocessed(source.rstrip("\n")):
        style = next(
            (style for kind, style in styles if is_token_subtype(token, kind)), palette.plain
        )
        for index, part in enumerate(text.split("\n")):
            if index:
                lines.append([])
            lines[-1].append((part.expandtabs(4), style))
    return lines
