"""The console: owns the store connection, the embedded runs, and the way between screens."""

import os
import sqlite3
import threading
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

from rich.text import Text
from textual import events
from textual.app import App, SystemCommand
from textual.driver import Driver
from textual.screen import Screen

from anyconsole.display import displayable
from anyconsole.ui import terminal, theming
from anyconsole.ui.arming import KeyTiming
from anyconsole.ui.hosting import Host
from anyconsole.ui.keys import DECISIONS, GROUPS, Keymap
from anyconsole.ui.screens.accounts import AccountsScreen
from anyconsole.ui.screens.chat import ChatScreen
from anyconsole.ui.screens.help import HelpScreen
from anyconsole.ui.screens.inbox import InboxScreen
from anyconsole.ui.screens.page import Page
from anyconsole.ui.screens.run import RunScreen
from anyconsole.ui.screens.runs import RunsScreen
from anyconsole.ui.screens.search import SearchScreen
from anyconsole.views.labels import is_chat
from anyruntime.config import load_config
from anyruntime.drivers import starts
from anyruntime.drivers.program.runner import Runner
from anyruntime.model.errors import EffectError, UsageError
from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary
from anyruntime.places import Places
from anyruntime.store import holds, runs
from anyruntime.store.database import Store

T = TypeVar("T")

_POLL_SECONDS = 0.1
_CRASH_CHECK_SECONDS = 1.0
_SCREENS = {"inbox": InboxScreen, "search": SearchScreen, "accounts": AccountsScreen}


class ConsoleApp(App[None], inherit_bindings=False):
    CSS_PATH = "console.tcss"
    TITLE = "anyconsole"

    def __init__(self, places: Places, run_id: str | None = None) -> None:
        super().__init__()
        self.places = places
        self.config = load_config(places)
        self.keymap = Keymap(self.config.keys)
        self.store = Store(places)
        # A person can press the key again; a frozen screen tells them nothing.
        self.store.execute("PRAGMA busy_timeout = 3000")
        self.host = Host(places)
        self.key_timing = KeyTiming()
        self.pending: dict[str, str] = {}
        """The run of each pending hold, by hold id."""
        self._first_run_id = run_id
        self._first_runner: Runner | None = None
        self._data_version = -1
        self._has_left = threading.Event()
        self._themes = theming.find_themes(places.themes)
        self._install_themes()

    def embed(self, runner: Runner) -> None:
        """Start this run as the app opens, and open on it."""
        self._first_runner, self._first_run_id = runner, runner.run.id

    def _install_themes(self) -> None:
        stock = set(self.available_themes)
        for name, theme in self._themes.by_name.items():
            self.register_theme(theme.for_textual(name))
        chosen = self.store.setting("theme")
        self.theme = chosen if chosen in self._themes.by_name else theming.DEFAULT
        self.palette = theming.Palette(self._themes.by_name[self.theme].colors)
        for name in stock - set(self._themes.by_name):
            self.unregister_theme(name)

    def on_mount(self) -> None:
        self._write(terminal.SAVE_TITLE)
        self._write(terminal.title(len(self.pending)))
        if self._first_runner:
            self.host.start(self._first_runner)
        first = runs.get_run(self.store, self._first_run_id) if self._first_run_id else None
        self.push_screen(RunsScreen(first))
        if first:
            self.open_run(first)
        for fault in self._themes.faults:
            self.complain(fault)
        self.set_interval(_POLL_SECONDS, self.poll)
        self.set_interval(_CRASH_CHECK_SECONDS, self._notice_crashes)
        self._notice_crashes()

    def on_unmount(self) -> None:
        self._write(terminal.RESTORE_TITLE)
        self.leave()

    def leave(self) -> None:
        self._has_left.set()
        self.host.leave()

    def leave_soon(self) -> None:
        """Safe in a signal handler: the next poll does the leaving."""
        self._has_left.set()

    def is_closing(self) -> bool:
        return self._has_left.is_set()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self.key_timing.note(getattr(event, "key", "paste"), event.time)
        await super().on_event(event)

    def poll(self, is_changed: bool = False) -> None:
        # A terminal can be closed without its hang-up signal reaching us.
        if self.is_closing() or not (self.is_headless or os.isatty(0)):
            self.exit()
            return
        version = self.store.data_version()
        is_changed, self._data_version = is_changed or version != self._data_version, version
        if is_changed:
            earlier, self.pending = self.pending, holds.pending_runs(self.store)
            if self.pending.keys() - earlier.keys():
                self.bell()
            if len(self.pending) != len(earlier):
                self._write(terminal.title(len(self.pending)))
        if self.screen_stack and isinstance(page := self.screen, Page) and page.is_mounted:
            page.poll(is_changed)

    def _notice_crashes(self) -> None:
        changes = self.store.connection.total_changes
        with suppress(sqlite3.OperationalError):
            runs.notice_crashes(self.store)
        if self.store.connection.total_changes != changes:
            self.poll(True)

    def _build_driver(self, *args: Any, **kwargs: Any) -> Driver:
        driver: Any = super()._build_driver(*args, **kwargs)
        if not driver.is_headless:
            driver._file = terminal.ForgivingOutput(driver._file)
        return cast(Driver, driver)

    def _write(self, sequence: str) -> None:
        if self._driver and not self.is_headless:
            self._driver.write(sequence)

    def open_run(self, run: RunSummary, row: Record | None = None) -> None:
        self.push_screen((ChatScreen if is_chat(run) else RunScreen)(run, row))

    def go_to(self, name: str) -> None:
        if not isinstance(self.screen, _SCREENS[name]):
            self.push_screen(_SCREENS[name]())

    def go_back(self) -> None:
        if not isinstance(self.screen, RunsScreen):
            self.pop_screen()

    def show_help(self, groups: Iterable[str]) -> None:
        self.push_screen(HelpScreen(groups, self.keymap, self.palette))

    def launch(self, plan: starts.Start, *, shows: bool = True) -> None:
        def start(store: Store) -> RunSummary:
            runner = self.host.claim(plan, self.say)
            self.host.start(runner)
            return runner.run

        def show(run: RunSummary) -> None:
            if shows and not (isinstance(self.screen, RunScreen) and self.screen.run.id == run.id):
                self.open_run(run)

        self.in_background(start, show)

    def go_on_with(self, run_id: str) -> None:
        """Resume a run that has just been answered, unless it is live and will notice."""
        run = runs.find_run(self.store, run_id)
        if not starts.why_not_resumable(run, runs.options_of(self.store, run)):
            self.launch(starts.resume(self.store, run), shows=False)

    def in_background(
        self, work: Callable[[Store], T], then: Callable[[T], object] = lambda result: None
    ) -> None:
        """`work` gets a connection of its own; `then` gets its result, back on this thread."""

        def attempt() -> None:
            try:
                with Store(self.places) as store:
                    self.call_later(then, work(store))
            except (UsageError, EffectError, sqlite3.OperationalError) as error:
                self.complain(str(error))
            except Exception as error:
                self.call_later(self._handle_exception, error)

        # A daemon, so that a keyring that hangs cannot keep the console from closing.
        threading.Thread(target=attempt, daemon=True).start()

    def say(self, text: str) -> None:
        self.notify(displayable(text), markup=False)

    def complain(self, text: str) -> None:
        self.notify(displayable(text), severity="error", timeout=8, markup=False)

    def copy(self, text: str) -> None:
        self.copy_to_clipboard(text)
        self.say(f"Copied {len(text):,} characters.")

    def next_theme(self) -> None:
        names = list(self._themes.by_name)
        self.choose_theme(names[(names.index(self.theme) + 1) % len(names)])
        self.clear_notifications()
        self.screen.query("ToastHolder").remove()  # Clearing leaves each one's row behind.
        self.say(f"Theme: {self.theme}")

    def choose_theme(self, name: str) -> None:
        self.theme, self.palette = name, theming.Palette(self._themes.by_name[name].colors)
        self.store.remember("theme", name)
        if isinstance(self.screen, Page):
            self.screen.restyle()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        # A decision is made at its card, where it can be seen, and never by Enter.
        unlisted = {*DECISIONS, "palette", *(key.id for key in GROUPS["Moving"])}
        if isinstance(screen, Page):
            for key in screen.keys:
                if key.id not in unlisted and screen.offers(key.id):
                    action = partial(self.run_action, key.id, screen)
                    yield SystemCommand(key.help, f"key: {self.keymap.shown(key.id)}", action)
        for name in self._themes.by_name:
            if name.replace("-", "_").isidentifier():
                yield SystemCommand(f"Theme: {name}", "", partial(self.choose_theme, name))

    def _handle_exception(self, error: Exception) -> None:
        """Textual's own report prints every frame's locals, and a local may be a token."""
        self._return_code = 1
        if self._exception is None:
            self._exception = error
            self._exception_event.set()
        report = "".join(traceback.format_exception(error))
        advice = "The console failed. No hold was decided by that; `anyconsole` opens it again."
        self.panic(Text(displayable(report + advice, multiline=True)))
