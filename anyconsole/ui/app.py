"""The console: it polls the store, acts on messages, and is the one way between screens."""

import os
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, assert_never

from rich.text import Text
from textual import events
from textual.app import SystemCommand
from textual.screen import Screen

from anyconsole import alerts
from anyconsole.display import displayable
from anyconsole.ui import messages, theming
from anyconsole.ui.dialogs.help import HelpDialog
from anyconsole.ui.dialogs.leaving import LeavingDialog, writing_runs
from anyconsole.ui.keys import DECISIONS, GROUPS, SCREEN_GROUPS, in_latin
from anyconsole.ui.screens.accounts import AccountsScreen
from anyconsole.ui.screens.chat import ChatScreen
from anyconsole.ui.screens.compare import CompareScreen
from anyconsole.ui.screens.inbox import InboxScreen
from anyconsole.ui.screens.page import Page
from anyconsole.ui.screens.plan import PlanScreen
from anyconsole.ui.screens.run import RunScreen
from anyconsole.ui.screens.runs import RunsScreen
from anyconsole.ui.screens.search import SearchScreen
from anyconsole.ui.screens.trial import TrialScreen
from anyconsole.ui.screens.writes import WritesScreen
from anyconsole.ui.session import CLICK, ConsoleSession
from anyconsole.ui.textual_internals import RESTORE_TITLE, SAVE_TITLE, PatchedApp, window_title
from anyruntime.client import Client, StoreUnavailable
from anyruntime.client.starts import OwnRun, Start
from anyruntime.model.notifications import Bursts, Notification
from anyruntime.model.runs import RunSummary

_POLL_SECONDS = 0.1
_CRASH_CHECK_SECONDS = 1.0
_BUSY_SECONDS = 3
"""A person can press the key again; a frozen screen tells them nothing."""


class ConsoleAlerts:
    """Tells of any run's new holds, and of the end of each run that this console started."""

    def __init__(self, session: ConsoleSession) -> None:
        self._session = session
        self._events = session.client.settings.alerted_events()
        self._bursts = Bursts(session.client.holds.pending_runs())
        self._ended: set[str] = set()

    def due(self) -> list[str]:
        return [each.text for each in self._news() if each and each.event in self._events]

    def _news(self) -> Iterator[Notification | None]:
        session, client = self._session, self._session.client
        if ids := self._bursts.due(session.pending, time.monotonic()):
            holds = [hold for hold in client.holds.pending() if hold.id in ids]
            yield Notification.of_holds(client.runs.get(holds[0].run), holds) if holds else None
        for own in list(session.own_runs.by_id.values()):
            if own.result and own.run.id not in self._ended:
                self._ended.add(own.run.id)
                yield Notification.of_ending(own.run, own.result)


class ConsoleApp(PatchedApp, inherit_bindings=False):
    """Opens on the list of runs, or on one run. Its `action_` methods are keys of every screen."""

    CSS_PATH = "console.tcss"
    TITLE = "anyconsole"

    def __init__(
        self, client: Client, run_id: str | None = None, opening: messages.Message | None = None
    ) -> None:
        super().__init__()
        self.client = client
        self.session = ConsoleSession(client, self._act_on, self.call_later)
        client.wait_at_most(_BUSY_SECONDS)
        self._first_run_id, self._opening = run_id, opening
        self._embedded: OwnRun | None = None
        self._revision: object = None
        self._alerts = ConsoleAlerts(self.session)
        self._themes = theming.find_themes(client.places.themes)
        self._install_themes()

    def embed(self, start: Start, progress: Callable[[str], None] | None = None) -> OwnRun:
        """Claim this run now. It begins as the app opens, on it."""
        self._embedded = self.session.own_runs.claim(self.client, start, progress)
        self._first_run_id = self._embedded.run.id
        return self._embedded

    def _install_themes(self) -> None:
        stock = set(self.available_themes)
        for name, theme in self._themes.by_name.items():
            self.register_theme(theme.for_textual(name))
        chosen = self.client.settings.theme()
        self.theme = chosen if chosen in self._themes.by_name else theming.DEFAULT
        for name in stock - set(self._themes.by_name):
            self.unregister_theme(name)

    def on_mount(self) -> None:
        self.write_to_terminal(SAVE_TITLE + window_title(0))
        if self._embedded:
            self.session.own_runs.begin(self._embedded)
        first = self.client.runs.get(self._first_run_id) if self._first_run_id else None
        self.push_screen(RunsScreen(self.session, first))
        if first:
            self._act_on(messages.OpenRun(first))
        if self._opening:
            self._act_on(self._opening)
        for fault in self._themes.faults:
            self.session.complain(fault)
        self.set_interval(_POLL_SECONDS, self._poll)
        self.set_interval(_CRASH_CHECK_SECONDS, self._notice_crashes)
        self._notice_crashes()

    def on_unmount(self) -> None:
        self.write_to_terminal(RESTORE_TITLE)
        self.leave()

    def leave(self) -> None:
        self.leave_soon()
        self.session.own_runs.leave()

    def leave_soon(self) -> None:
        """Safe in a signal handler: the next poll does the leaving."""
        self.session.closing.set()

    async def on_event(self, event: events.Event) -> None:
        timing = self.session.key_timing
        match event:
            case events.Key(is_forwarded=False):
                self._allow_for_layout(event)
                timing.note(event.key, event.time)
            case events.Paste(is_forwarded=False):
                timing.note("paste", event.time)
            # The click that brings the window to the front must not also decide a hold.
            case events.MouseDown(is_forwarded=False) | events.AppFocus():
                timing.note(CLICK, event.time)
        await super().on_event(event)

    def _allow_for_layout(self, event: events.Key) -> None:
        """Translate a Ctrl key of another alphabet. A plain letter could decide, so gets a hint."""
        if self.session.keymap.binds(event.key):
            return
        event.key = in_latin(event.key)
        letter = event.key.rpartition("+")[2]
        is_command = (
            self.screen_stack and isinstance(self.screen, Page) and not self.screen.is_typing
        )
        if is_command and letter.isalpha() and not letter.isascii():
            self.remove_toasts()
            self.session.say("The keys here are Latin. Switch your keyboard layout.")

    def _poll(self, is_changed: bool = False) -> None:
        session = self.session
        # A terminal can be closed without its hang-up signal reaching us.
        if session.closing.is_set() or not (self.is_headless or os.isatty(0)):
            self.exit()
            return
        revision = self.client.revision()
        is_changed, self._revision = is_changed or revision != self._revision, revision
        if is_changed:
            earlier, session.pending = session.pending, self.client.holds.pending_runs()
            session.approved = self.client.holds.approved_ids()
            session.queues = self.client.runs.with_queues()
            if session.pending.keys() - earlier.keys():
                self.bell()
            if len(session.pending) != len(earlier):
                self.write_to_terminal(window_title(len(session.pending)))
        for text in self._alerts.due():
            self.write_to_terminal(alerts.sequence(text))
        if self.screen_stack and isinstance(page := self.screen, Page) and page.is_mounted:
            page.poll(is_changed)

    def _notice_crashes(self) -> None:
        with suppress(StoreUnavailable):
            self.client.runs.notice_crashes()

    def _act_on(self, message: messages.Message) -> None:
        match message:
            case messages.OpenRun(run, record, sought):
                shown = self.screen if isinstance(self.screen, RunScreen) else None
                if not (record and shown and shown.run.id == run.id):
                    screen = ChatScreen if run.is_chat else RunScreen
                    self.push_screen(shown := screen(self.session, run, record))
                if record and sought:
                    shown.call_after_refresh(shown.reveal, record, sought)
            case messages.CompareRuns(a, b):
                self.push_screen(CompareScreen(self.session, a, b))
            case messages.ReviewPlan(plan, left_out, settings):
                self.push_screen(PlanScreen(self.session, plan, left_out, settings))
            case messages.OpenDialog(dialog, when_closed):
                self.push_screen(dialog, when_closed)
            case messages.GoBack():
                if not isinstance(self.screen, RunsScreen):
                    self.pop_screen()
            case messages.StartRun(start):
                self.session.in_background(partial(self._begin, start), self._show_run)
            case messages.RunAnswered(run_id):
                if self.client.runs.can_resume(run := self.client.runs.find(run_id)):
                    self.session.in_background(partial(self._begin, self.client.starts.resume(run)))
            case messages.Reload():
                self._poll(True)
            case messages.ShowNotice(text, is_error):
                if is_error:
                    self.notify(displayable(text), severity="error", timeout=8, markup=False)
                else:
                    self.notify(displayable(text), markup=False)
            case messages.Copy(text):
                self.copy_to_clipboard(text)
            case _:
                assert_never(message)

    def _begin(self, start: Start, client: Client) -> RunSummary:
        own = self.session.own_runs.claim(client, start, self.session.say)
        self.session.own_runs.begin(own)
        return own.run

    def _show_run(self, run: RunSummary) -> None:
        if not (isinstance(self.screen, RunScreen) and self.screen.run.id == run.id):
            self._act_on(messages.OpenRun(run))

    def _go_to(
        self, screen: type[InboxScreen | WritesScreen | TrialScreen | SearchScreen | AccountsScreen]
    ) -> None:
        if not isinstance(self.screen, screen):
            self.push_screen(screen(self.session))

    def action_inbox(self) -> None:
        self._go_to(InboxScreen)

    def action_writes(self) -> None:
        self._go_to(WritesScreen)

    def action_search(self) -> None:
        self._go_to(SearchScreen)

    def action_accounts(self) -> None:
        self._go_to(AccountsScreen)

    def action_try_policy(self) -> None:
        self._go_to(TrialScreen)

    def action_palette(self) -> None:
        self.action_command_palette()

    def action_help(self) -> None:
        if isinstance(page := self.screen, Page):
            first = page.keys_in_sight()
            groups = {"Here and now": first}
            for name in SCREEN_GROUPS[page.KIND]:
                if rest := [key for key in GROUPS[name] if key not in first]:
                    groups[name] = rest
            self.push_screen(HelpDialog(groups, page.keymap, page.palette))

    def action_leave(self) -> None:
        if writing_runs(self.session):
            self.push_screen(LeavingDialog(self.session))
        else:
            self.leave_soon()
            self.exit()

    def action_next_theme(self) -> None:
        names = list(self._themes.by_name)
        with self.session.reporting():
            self.choose_theme(names[(names.index(self.theme) + 1) % len(names)])
            self.remove_toasts()
            self.session.say(f"Theme: {self.theme}")

    def choose_theme(self, name: str) -> None:
        self.theme = name
        self.client.settings.remember_theme(name)
        if isinstance(self.screen, Page):
            self.screen.restyle()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        # A decision is made at its card, where it can be seen, and never by Enter.
        unlisted = {*DECISIONS, "palette", *(key.id for key in GROUPS["Moving"])}
        if isinstance(screen, Page):
            for key in screen.keys:
                if key.id not in unlisted and screen.offers(key.id):
                    action = partial(self.run_action, key.action, screen)
                    yield SystemCommand(key.help, f"key: {screen.keymap.shown(key.id)}", action)
        for name in self._themes.by_name:
            if name.replace("-", "_").isidentifier():
                yield SystemCommand(f"Theme: {name}", "", partial(self.choose_theme, name))

    def crash_report(self, error: Exception) -> Text:
        """Textual's own prints every frame's locals, and a local may be a token."""
        report = "".join(traceback.format_exception(error))
        advice = "The console failed. No hold was decided by that; `anyconsole` opens it again."
        return Text(displayable(report + advice, multiline=True))
