"""What every full screen has: the top bar, its keys, a line to type in, and moving about."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.screen import Screen
from textual.widgets import Input

from anyconsole.ui.drawing import Pieces, width_of
from anyconsole.ui.keys import SCREEN_GROUPS, KeyBinding, keys_in
from anyconsole.ui.messages import (
    GoBack,
    Reload,
)
from anyconsole.ui.parts import ScreenPart
from anyconsole.ui.session import ConsoleSession
from anyconsole.ui.textual_internals import bind_first
from anyconsole.ui.theming import Palette, palette_of
from anyconsole.ui.widgets.base import Bar, QuestionLine, clickable
from anyconsole.ui.widgets.window import Window

WIDE_COLUMNS = 120

_WHILE_TYPING = ("back", "leave", "next_pane", "palette", "search", "stop", "ask_to_stop")


class Page(Screen[None], inherit_bindings=False):
    """A full screen. A key goes to an `action_` method: its own, a part's, or else the app's."""

    KIND: ClassVar[str]
    """Its entry in SCREEN_GROUPS."""
    AUTO_FOCUS = ""

    parts: Sequence[ScreenPart] = ()

    def __init__(self, session: ConsoleSession, main: Window[Any]) -> None:
        super().__init__()
        self.session, self.client, self.keymap = session, session.client, session.keymap
        self.main = main
        """The list that has the focus unless something else asks for it."""
        self.top = Bar(id="top")
        self.bottom = Bar(id="bottom")
        self.line = QuestionLine(session, main)
        for key in self.keys:
            for name in self.keymap.keys(key.id):
                bind_first(self, name, key.action, key.help)

    @property
    def palette(self) -> Palette:
        return palette_of(self)

    @property
    def keys(self) -> list[KeyBinding]:
        return keys_in(SCREEN_GROUPS[self.KIND])

    @property
    def is_wide(self) -> bool:
        return self.app.size.width >= WIDE_COLUMNS

    @property
    def is_typing(self) -> bool:
        return isinstance(self.focused, Input)

    def compose(self) -> ComposeResult:
        yield self.top
        yield from self.compose_body()
        yield self.line
        yield self.bottom

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def on_mount(self) -> None:
        self.set_focus(self.main)

    def on_screen_resume(self) -> None:
        for part in self.parts:
            part.uncovered()
        self.call_after_refresh(self.session.post, Reload())

    def on_resize(self) -> None:
        self.set_class(self.is_wide, "wide")
        self.call_after_refresh(self.session.post, Reload())

    def poll(self, is_changed: bool) -> None:
        """Called on a timer. `is_changed` says whether the store has been written since."""
        palette, waiting = self.palette, len(self.session.pending)
        inbox = (f"◆ inbox {waiting} ", palette.held) if waiting else ("inbox 0 ", palette.faint)
        unsent = len(self.session.approved)
        approved = [(f"· {unsent} to send ", palette.held)] if unsent else []
        if queued := sum(queue.waiting for queue in self.session.queues):
            approved.append((f"· {queued:,} queued ", palette.held))
        left, right = self.heading()
        self.top.show(
            (
                [(" anyconsole ", palette.key), *left],
                [*right, ("  ", palette.faint), inbox, *approved],
            )
        )
        # A value that is filled in hides the placeholder, which is the question.
        question = self.line.placeholder if self.line.display and self.line.value else ""
        self.bottom.show((self._hints(), [(question.partition(":")[0] + " ", palette.faint)]))
        for part in self.parts:
            part.poll()

    def heading(self) -> tuple[Pieces, Pieces]:
        """The left and the right of the top bar."""
        return [], []

    def restyle(self) -> None:
        """The theme has changed: make again whatever holds styles of the old one."""

    def hint(self, key_id: str, text: str) -> Pieces:
        palette, click = self.palette, clickable(key_id)
        return [
            (f" {self.keymap.shown(key_id)}", palette.key + click),
            (f" {text} ", palette.faint + click),
        ]

    def keys_in_sight(self) -> list[KeyBinding]:
        """The keys that the card and the footer offer now, in that order."""
        by_id = {key.id: key for key in self.keys}
        bars = (bar for bar in self.query(Bar) if bar.region)
        shown = dict.fromkeys(key_id for bar in bars for key_id in bar.key_ids)
        return [by_id[key_id] for key_id in shown if key_id in by_id and key_id != "help"]

    def _hints(self) -> Pieces:
        if self.is_typing:
            palette = self.palette
            enter = [(" enter", palette.key), (" done ", palette.faint)]
            return enter + self.hint("back", "leave the field")
        offered = (key for key in self.keys if key.footer and self._takes(key.id))
        offered = (key for key in offered if self.is_worth_a_hint(key.id))
        idle = {
            "back": self.KIND == "runs",
            "inbox": self.KIND == "inbox"
            or not (self.session.pending or self.session.approved or self.session.queues),
        }
        hints = [self.hint(key.id, key.footer) for key in offered if not idle.get(key.id)]
        # Help and the way out come last, and are the last to go.
        while len(hints) > 2 and sum(map(width_of, hints)) > self.size.width:
            del hints[-3]
        return [piece for hint in hints for piece in hint]

    def is_worth_a_hint(self, key_id: str) -> bool:
        """Of a key that is offered. The footer has room for few."""
        return True

    def offers(self, key_id: str) -> bool:
        """Whether the key makes sense now."""
        return all(part.offers(key_id) for part in self.parts if hasattr(part, f"action_{key_id}"))

    def _takes(self, key_id: str) -> bool:
        if self.session.closing.is_set():
            return False  # Keys typed after `q` would open screens that can no longer mount.
        return key_id in _WHILE_TYPING if self.is_typing else self.offers(key_id)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action == "press" and self._takes(str(parameters[0]))

    def handler_of(self, key_id: str) -> Callable[[], None]:
        name = f"action_{key_id}"
        owner = next((each for each in (self, *self.parts) if hasattr(each, name)), self.app)
        handler: Callable[[], None] = getattr(owner, name)
        return handler

    def action_press(self, key_id: str) -> None:
        if not any(part.swallows(key_id) for part in self.parts):
            self.handler_of(key_id)()

    def on_bar_key_clicked(self, click: Bar.KeyClicked) -> None:
        """Treat the click as its key, so that a decision has the same guard on it."""
        if self.is_active and self.session.key_timing.is_click and self._takes(click.key_id):
            self.action_press(click.key_id)

    def on_paste(self, event: events.Paste) -> None:
        for part in () if self.is_typing else self.parts:
            part.pasted(event.text)

    @property
    def _window(self) -> Window[Any]:
        return self.focused if isinstance(self.focused, Window) else self.main

    def action_down(self) -> None:
        self._window.move(1)

    def action_up(self) -> None:
        self._window.move(-1)

    def action_page_down(self) -> None:
        self._window.move(self._window.capacity)

    def action_page_up(self) -> None:
        self._window.move(-self._window.capacity)

    def action_first(self) -> None:
        self._window.to_first()

    def action_last(self) -> None:
        self._window.to_last()

    def action_next_pane(self) -> None:
        self.focus_next()

    def action_back(self) -> None:
        if any(part.step_back() for part in self.parts):
            return
        if self.line.display:
            self.line.close()
        elif self.focused is not self.main:
            self.set_focus(self.main)
        else:
            self.session.post(GoBack())
