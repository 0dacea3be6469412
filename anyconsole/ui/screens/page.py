"""What every full screen has: the top bar, its keys, a line to type in, and moving about."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar, cast

from textual.app import ComposeResult
from textual.screen import Screen
from textual.widgets import Input

from anyconsole.ui.drawing import Pieces, width_of
from anyconsole.ui.keys import SCREEN_GROUPS, Key, keys_in, textual_name
from anyconsole.ui.widgets.base import Bar
from anyconsole.ui.widgets.window import Window
from anyruntime.model.errors import EffectError, UsageError
from anyruntime.store.database import Store

if TYPE_CHECKING:
    from anyconsole.ui.app import ConsoleApp

WIDE_COLUMNS = 120

_WHILE_TYPING = ("back", "leave", "next_pane", "palette", "search", "stop", "ask_to_stop")


class Page(Screen[None], inherit_bindings=False):
    KIND: ClassVar[str]
    AUTO_FOCUS = ""

    main: Window[Any]
    """The list that has the focus unless something else asks for it."""

    def __init__(self) -> None:
        super().__init__()
        self.top = Bar(id="top")
        self.bottom = Bar(id="bottom")
        self.line = Input(id="line", compact=True, select_on_focus=False)
        self.line.display = False
        self._on_submit: Callable[[str], object] | None = None
        self._on_change: Callable[[str], object] | None = None
        for key in self.keys:
            for name in self.console.keymap.keys(key.id):
                # Handled as the key arrives, so that what is typed next finds the focus moved.
                self._bindings.bind(textual_name(name), key.id, key.help, priority=True)

    @property
    def console(self) -> "ConsoleApp":
        return cast("ConsoleApp", self.app)

    @property
    def store(self) -> Store:
        return self.console.store

    @property
    def keys(self) -> list[Key]:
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
        self.call_after_refresh(self.console.poll, True)

    def on_resize(self) -> None:
        self.set_class(self.is_wide, "wide")
        self.call_after_refresh(self.console.poll, True)

    def poll(self, is_changed: bool) -> None:
        """Called on a timer. `is_changed` says whether the store has been written since."""
        palette, waiting = self.console.palette, len(self.console.pending)
        inbox = (f"◆ inbox {waiting} ", palette.held) if waiting else ("inbox 0 ", palette.faint)
        left, right = self.heading()
        self.top.show(
            ([(" anyconsole ", palette.key), *left], [*right, ("  ", palette.faint), inbox])
        )
        # A value that is filled in hides the placeholder, which is the question.
        question = self.line.placeholder if self.line.display and self.line.value else ""
        self.bottom.show((self._hints(), [(question.partition(":")[0] + " ", palette.faint)]))

    def heading(self) -> tuple[Pieces, Pieces]:
        raise NotImplementedError

    def restyle(self) -> None:
        """The theme has changed: make again whatever holds styles of the old one."""

    def hint(self, key_id: str, text: str) -> Pieces:
        palette = self.console.palette
        return [
            (f" {self.console.keymap.shown(key_id)}", palette.key),
            (f" {text} ", palette.faint),
        ]

    def _hints(self) -> Pieces:
        if self.is_typing:
            palette = self.console.palette
            enter = [(" enter", palette.key), (" done ", palette.faint)]
            return enter + self.hint("back", "leave the field")
        offered = (key for key in self.keys if key.footer and self.check_action(key.id, ()))
        idle = {
            "back": self.KIND == "runs",
            "inbox": self.KIND == "inbox" or not self.console.pending,
        }
        hints = [self.hint(key.id, key.footer) for key in offered if not idle.get(key.id)]
        # Help and the way out come last, and are the last to go.
        while len(hints) > 2 and sum(map(width_of, hints)) > self.size.width:
            del hints[-3]
        return [piece for hint in hints for piece in hint]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self.console.is_closing():
            return False  # Keys typed after `q` would open screens that can no longer mount.
        return action in _WHILE_TYPING if self.is_typing else self.offers(action)

    def offers(self, action: str) -> bool:
        """Whether `action` makes sense now."""
        return True

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Show a refusal to the person, and show the store as it is afterwards."""
        try:
            yield
        except (UsageError, EffectError) as error:
            self.console.complain(str(error))
        except sqlite3.OperationalError as error:
            self.console.complain(f"Nothing was changed: {error}. Try again.")
        self.console.poll(True)

    def ask(
        self,
        placeholder: str,
        on_submit: Callable[[str], object],
        value: str = "",
        on_change: Callable[[str], object] | None = None,
    ) -> None:
        self._on_submit, self._on_change = on_submit, on_change
        self.line.placeholder, self.line.value, self.line.display = placeholder, value, True
        self.line.cursor_position = len(value)
        self.set_focus(self.line)

    def close_line(self) -> None:
        self._on_submit = self._on_change = None
        self.set_focus(self.main)
        self.line.display = False

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input is self.line and self._on_change:
            self._on_change(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is self.line and (submit := self._on_submit):
            self.close_line()
            with self.reporting():
                submit(event.value)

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
        if self.line.display:
            self.close_line()
        elif self.focused is not self.main:
            self.set_focus(self.main)
        else:
            self.console.go_back()

    def action_inbox(self) -> None:
        self.console.go_to("inbox")

    def action_search(self) -> None:
        self.console.go_to("search")

    def action_accounts(self) -> None:
        self.console.go_to("accounts")

    def action_next_theme(self) -> None:
        with self.reporting():
            self.console.next_theme()

    def action_palette(self) -> None:
        self.console.action_command_palette()

    def action_help(self) -> None:
        self.console.show_help(SCREEN_GROUPS[self.KIND])

    def action_leave(self) -> None:
        self.console.leave_soon()
        self.console.exit()
