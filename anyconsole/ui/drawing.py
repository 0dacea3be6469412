"""Turning styled pieces of text into lines of exactly the right width."""

from collections.abc import Iterable, Iterator

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.content import Content
from textual.strip import Strip
from textual.style import Style as TextualStyle

from anyconsole.display import displayable
from anyconsole.ui.theming import Palette
from anyconsole.views.cards import Line

Piece = tuple[str, Style]
Pieces = list[Piece]

PROSE = Style.from_meta({"prose": True})
"""Added to the style of a piece whose joiners are to be drawn, and not escaped."""


def _shown(text: str, style: Style) -> Piece:
    has_joiner = "\u200c" in text or "\u200d" in text
    return displayable(text, prose=has_joiner and "prose" in style.meta), style


def width_of(pieces: Iterable[Piece]) -> int:
    return sum(cell_len(text) for text, _ in pieces)


def fit(pieces: Iterable[Piece], width: int) -> Pieces:
    """Make displayable, then cut with an ellipsis or pad to `width`."""
    shown = [_shown(text[: width * 4 + 1], style) for text, style in pieces]
    room = width - width_of(shown)
    if room >= 0:
        return [*shown, (" " * room, Style())]
    fitted: Pieces = []
    room = width
    for text, style in shown:
        if cell_len(text) >= room:
            return [*fitted, (set_cell_size(text, room - 1) + "…" if room > 0 else "", style)]
        fitted.append((text, style))
        room -= cell_len(text)
    return fitted


def elided(text: str, width: int) -> str:
    """Without its middle if it is too long, since a row's end is what tells it from the next."""
    if len(text) <= width:
        return text
    head = max(1, width * 2 // 5)
    return f"{text[:head]}…{text[len(text) - max(0, width - head - 1) :]}"


def spread(left: Pieces, right: Pieces, width: int) -> Pieces:
    """`left` gives way to `right`, which ends at the edge."""
    right = fit(right, min(width, sum(cell_len(displayable(text)) for text, _ in right)))
    return fit(left, width - width_of(right)) + right


def strip(pieces: Iterable[Piece], width: int, base: Style) -> Strip:
    return Strip([Segment(text, base + style) for text, style in fit(pieces, width)], width)


def content(pieces: Iterable[Piece]) -> Content:
    """For Textual's own widgets, which would parse a plain string as markup."""
    return Content.assemble(
        *((displayable(text), TextualStyle.from_rich_style(style)) for text, style in pieces)
    )


def wrap(text: str, width: int) -> Iterator[str]:
    """Break at spaces where one is near, and lose no character."""
    width, start = max(width, 2), 0
    while True:
        window = text[start : start + width]
        if not window.isascii():
            window = chop_cells(window, width)[0]
        if start + len(window) >= len(text):
            yield window
            return
        if (space := window.rfind(" ")) > len(window) // 2:
            window = window[: space + 1]
        yield window
        start += len(window) or 1


def wrap_line(line: Line, width: int, palette: Palette) -> Iterator[Pieces]:
    """A continuation is marked, so that wrapping cannot pass for a line break."""
    style, gutter = palette.tones[line.tone], line.gutter
    for text in wrap(line.body, width - cell_len(gutter)):
        yield [(gutter, palette.faint), (text, style)]
        gutter = "↪ ".rjust(cell_len(line.gutter))


def wrap_pieces(pieces: Pieces, width: int, hang: int = 0) -> Iterator[Pieces]:
    pieces = [_shown(text, style) for text, style in pieces]
    whole = "".join(text for text, _ in pieces)
    if cell_len(whole) <= width:
        yield pieces
        return
    hang = min(hang, width // 2)
    first = next(wrap(whole, width))
    start = 0
    for text in (first, *wrap(whole[len(first) :], width - hang)):
        line: Pieces = [(" " * hang, pieces[0][1])] if start else []
        end, at = start + len(text), 0
        for piece, style in pieces:
            if at < end and at + len(piece) > start:
                line.append((piece[max(0, start - at) : end - at], style))
            at += len(piece)
        yield line
        start = end


def beside(mark: Piece, lines: Iterable[Pieces], width: int) -> Iterator[Pieces]:
    for line in lines:
        yield from ([mark, *part] for part in wrap_pieces(line, width - cell_len(mark[0])))
