"""The small widgets of every screen: its bars, and the line in which a question is answered."""

from collections.abc import Callable
from functools import cache

from rich.style import Style
from textual import events
from textual.content import Content
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input

from anyconsole.display import displayable
from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.session import ConsoleSession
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


@cache
def clickable(key_id: str) -> Style:
    """Added to the style of a piece in a `Bar`, so that a click on it presses that key."""
    return Style.from_meta({"key_id": key_id})


class Bar(Drawn):
    """A few lines, each with a part on the left and a part on the right."""

    class KeyClicked(Message):
        """The left button went down on a key, and came up on the same one."""

        def __init__(self, key_id: str) -> None:
            super().__init__()
            self.key_id = key_id

    lines: tuple[tuple[Pieces, Pieces], ...] = ()
    _pressed: str | None = None

    @property
    def key_ids(self) -> list[str]:
        styles = (style for left, right in self.lines for _, style in (*left, *right))
        return [style.meta["key_id"] for style in styles if "key_id" in style.meta]

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._pressed = event.style.meta.get("key_id") if event.button == 1 else None

    def on_click(self, event: events.Click) -> None:
        key_id, self._pressed = self._pressed, None
        if key_id and key_id == event.style.meta.get("key_id"):
            self.post_message(self.KeyClicked(key_id))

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


class QuestionLine(Input):
    """Hidden until it asks. When it closes, the focus goes back to `home`."""

    def __init__(self, session: ConsoleSession, home: Widget) -> None:
        super().__init__(id="line", compact=True, select_on_focus=False)
        self.display = False
        self._session, self._home = session, home
        self._when_submitted: Callable[[str], object] | None = None
        self._when_changed: Callable[[str], object] | None = None

    def ask(
        self,
        question: str,
        when_submitted: Callable[[str], object],
        value: str = "",
        when_changed: Callable[[str], object] | None = None,
    ) -> None:
        self._when_submitted, self._when_changed = when_submitted, when_changed
        self.placeholder, self.value, self.display = question, value, True
        self.cursor_position = len(value)
        self.screen.set_focus(self)

    def close(self) -> None:
        self._when_submitted = self._when_changed = None
        self.screen.set_focus(self._home)
        self.display = False

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._when_changed:
            self._when_changed(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if submit := self._when_submitted:
            self.close()
            with self._session.reporting():
                submit(event.value)
