"""What every hand-drawn widget shares."""

from textual.content import Content
from textual.strip import Strip
from textual.widget import Widget

from anyconsole.display import displayable
from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.theming import Palette, palette_of


class Drawn(Widget):
    """Drawn line by line, from pieces that are made displayable on their way out."""

    ALLOW_SELECT = False

    @property
    def palette(self) -> Palette:
        return palette_of(self)

    def pieces_at(self, y: int, width: int) -> Pieces:
        raise NotImplementedError

    def render_line(self, y: int) -> Strip:
        width = self.size.width
        return drawing.strip(self.pieces_at(y, width), width, self.rich_style)


class Bar(Drawn):
    """A few lines, each with a part on the left and a part on the right."""

    lines: tuple[tuple[Pieces, Pieces], ...] = ()

    def show(self, *lines: tuple[Pieces, Pieces]) -> None:
        if lines != self.lines:
            self.lines = lines
            self.refresh()

    def pieces_at(self, y: int, width: int) -> Pieces:
        return drawing.spread(*self.lines[y], width) if y < len(self.lines) else []


def caption(widget: Widget, title: str, subtitle: str = "") -> None:
    """Set the text on a border. A plain string would be parsed as markup."""
    for attribute, text in (("border_title", title), ("border_subtitle", subtitle)):
        shown = Content(displayable(text))
        # Setting it repaints the whole widget, even when nothing has changed.
        if (getattr(widget, attribute) or "") != shown.markup:
            setattr(widget, attribute, shown if text else None)
