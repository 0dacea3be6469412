"""The card for a held call. It never takes focus; its screen passes the keys on."""

import math
import time
from collections.abc import Callable, Sequence

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Input

from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.keys import Keymap
from anyconsole.ui.session import NEXT_REPEAT_SECONDS, ConsoleSession
from anyconsole.ui.widgets.base import Bar, Drawn, caption, clickable
from anyconsole.views import figures
from anyconsole.views.cards import Line

_TAIL_LINES = 2
_FRAME_ROWS = 3
_FRAME_COLUMNS = 4
_GAP = "  "
_LEAST_NEEDED = ("toggle_raw", "deny_with_reason", "edit")


class CardBody(Drawn):
    """When the text is too long, its end stays in sight: that is where a surprise would hide."""

    def __init__(self) -> None:
        super().__init__()
        self.wrapped: list[Pieces] = []
        self.top = 0
        self.room = 1

    @property
    def _head_rows(self) -> int:
        return max(1, self.room - _TAIL_LINES - 1)

    @property
    def is_cut(self) -> bool:
        return self.top + self.room < len(self.wrapped)

    @property
    def unseen(self) -> int:
        shown = self.room - 1 if self.is_cut else self.room
        return max(0, len(self.wrapped) - shown)

    def scroll_to_line(self, line: int) -> None:
        self.top = max(0, min(line, len(self.wrapped) - self.room))
        self.refresh()

    def scroll_pages(self, pages: int) -> None:
        self.scroll_to_line(self.top + pages * self._head_rows)

    def pieces_at(self, y: int, width: int) -> Pieces:
        if self.is_cut and y == self._head_rows:
            hidden = len(self.wrapped) - self.top - self.room + 1
            return [(f"{'…':>7}  {figures.counted(hidden, 'more line')}", self.palette.held)]
        is_tail = self.is_cut and y > self._head_rows
        index = len(self.wrapped) - self.room + y if is_tail else self.top + y
        return self.wrapped[index] if index < len(self.wrapped) else []

    def on_mouse_scroll_down(self) -> None:
        self.scroll_to_line(self.top + 1)

    def on_mouse_scroll_up(self) -> None:
        self.scroll_to_line(self.top - 1)


class HoldCard(Vertical):
    """A frame around the text, a field that is hidden until needed, and the keys."""

    def __init__(self, when_submitted: Callable[[str], None]) -> None:
        super().__init__()
        self._when_submitted = when_submitted
        self.body = CardBody()
        self.field = Input(id="card-field", compact=True, select_on_focus=False)
        self.keys = Bar()
        self.display = self.field.display = False
        self.shown_at = math.inf
        self._lines: Sequence[Line] = ()
        self._starts: list[int] = []
        self._rows: list[list[Pieces]] = []
        """Each line, wrapped."""
        self._wrapped_for: object = None
        self._laid_out_for: int | None = None

    def compose(self) -> ComposeResult:
        yield from (self.body, self.field, self.keys)

    def show(self, title: str, lines: Sequence[Line], subtitle: str = "") -> None:
        caption(self, title, subtitle)
        if lines != self._lines:
            self.set_class(any(line.tone == "final" for line in lines), "final")
            self._lines, self._wrapped_for = lines, None
        self.display = True

    def key_hint(self, keymap: Keymap, key_id: str, word: str, *, is_lit: bool) -> Pieces:
        """One key for the card's last line. It can be clicked."""
        palette, click = self.body.palette, clickable(key_id)
        return [
            (keymap.shown(key_id), (palette.held if is_lit else palette.faint) + click),
            (f" {word}", (palette.plain if is_lit else palette.faint) + click),
            (_GAP, palette.plain),
        ]

    def show_keys(self, keymap: Keymap, keys: Pieces) -> None:
        """Fill the last line: `keys`, and how to scroll to the lines that do not fit."""
        held, scrolling = self.body.palette.held, []
        if unseen := self.body.unseen:
            scrolling.append((f" {figures.counted(unseen, 'line')} unseen", held))
            ways = [("card_up", "up", self.body.top), ("card_down", "down", self.body.is_cut)]
            for key_id, word, is_open in ways:
                if is_open:
                    scrolling.append((f"  {keymap.shown(key_id)} {word}", held + clickable(key_id)))
        # Those left out still work, and the help lists them.
        for key_id in _LEAST_NEEDED:
            if 0 < self.keys.size.width < drawing.width_of([*keys, *scrolling]) - len(_GAP):
                keys = _without(key_id, keys)
        self.keys.show((keys[:-1] if keys and keys[-1][0] == _GAP else keys, scrolling))

    def disarm(self) -> None:
        """The wait starts over, and only once the card has really been painted."""
        self.shown_at = math.inf
        self.screen.call_after_refresh(lambda: setattr(self, "shown_at", time.monotonic()))

    def fit(self, width: int, most_rows: int) -> int:
        """Lay the text out for this room, and return the rows that the card takes."""
        body, palette = self.body, self.body.palette
        frame = _FRAME_ROWS + self.field.display
        if self._wrapped_for != (width, palette):
            self._wrapped_for, self._laid_out_for = (width, palette), None
            columns = width - _FRAME_COLUMNS
            self._rows = [list(drawing.wrap_line(line, columns, palette)) for line in self._lines]
        if self._laid_out_for != most_rows - frame:
            self._laid_out_for, body.wrapped, self._starts = most_rows - frame, [], []
            is_short = sum(map(len, self._rows)) > most_rows - frame
            for line, rows in zip(self._lines, self._rows, strict=True):
                self._starts.append(len(body.wrapped))
                body.wrapped += [] if is_short and line.is_routine else rows
            body.refresh()
        room = max(1, min(len(body.wrapped), most_rows - frame))
        if room != body.room or body.top > len(body.wrapped) - room:
            body.room = room
            body.scroll_to_line(body.top)
        self.styles.height = room + frame
        return room + frame

    def reveal(self, line: int) -> None:
        self.body.scroll_to_line(self._starts[line] if line < len(self._starts) else 0)

    def ask(self, placeholder: str, *, is_secret: bool = False) -> None:
        self.field.placeholder, self.field.password = placeholder, is_secret
        self.field.value, self.field.display = "", True
        self.screen.set_focus(self.field)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if self.field.display:
            self._when_submitted(event.value)

    def close_field(self) -> None:
        self.field.value, self.field.display = "", False


def _without(key_id: str, keys: Pieces) -> Pieces:
    """A line of keys, less the pieces that `key_hint` made for one of them."""
    own = [at for at, (_, style) in enumerate(keys) if style.meta.get("key_id") == key_id]
    return [*keys[: own[0]], *keys[own[-1] + 2 :]] if own else keys


def when_meant(session: ConsoleSession, card: HoldCard, decide: Callable[[], object]) -> None:
    """Call `decide` only for a key that was pressed at this card, on purpose."""
    timing, shown_at = session.key_timing, card.shown_at
    pressed_at = timing.pressed_at

    def decide_if_still_quiet() -> None:
        if (timing.pressed_at, card.shown_at) == (pressed_at, shown_at):
            with session.reporting():
                decide()

    if not timing.was_armed(shown_at):
        return
    if timing.may_be_repeat:
        card.set_timer(NEXT_REPEAT_SECONDS, decide_if_still_quiet)
    else:
        decide_if_still_quiet()
