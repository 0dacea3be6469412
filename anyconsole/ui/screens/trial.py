"""What a draft policy would have judged otherwise, the most important first."""

import os
from pathlib import Path

from textual.app import ComposeResult
from textual.containers import Vertical

from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.messages import OpenRun
from anyconsole.ui.screens.page import Page
from anyconsole.ui.session import ConsoleSession
from anyconsole.ui.widgets.base import Bar, caption
from anyconsole.ui.widgets.window import Listed, Window
from anyconsole.views import labels, trials
from anyruntime.model.trials import Change, Trial


class ChangeList(Window[Change]):
    empty_text = ("Name a policy file, to see the past calls that it would judge otherwise.",)

    def draw(self, item: Change, width: int) -> Pieces:
        palette = self.palette
        style = palette.held if item.now == "allow" else palette.plain
        left = [
            (f"{item.was:>5} → {item.now:<5} ", style),
            (trials.call(item), palette.mutate if item.record.is_write else palette.plain),
        ]
        denied = [(f" {trials.history(item)}", palette.held)] if item.you_denied else []
        where = f" {labels.program_name(item.run)} #{item.record.seq}"
        return drawing.spread(left, [*denied, (where, palette.faint)], width)


class TrialScreen(Page):
    """The changes, over the rule behind the selected one."""

    KIND = "trial"

    def __init__(self, session: ConsoleSession) -> None:
        self.list = ChangeList()
        super().__init__(session, self.list)
        self._pane, self._notes = Vertical(self.list, id="list-pane"), Bar()
        self._file = self._summary = ""

    def compose_body(self) -> ComposeResult:
        self._notes.styles.height = 2
        yield from (self._pane, self._notes)

    def on_mount(self) -> None:
        self.call_after_refresh(self.action_choose_draft)

    def action_choose_draft(self) -> None:
        self.line.ask("Policy file to try in place of yours", self._try, self._file)

    def _try(self, name: str) -> None:
        self._file, self._summary, self.list.source = name.strip(), "", Listed([])
        self.list.to_first()
        if self._file:
            path, tried = Path(os.path.expanduser(self._file)), self._file
            self.session.in_background(
                lambda client: client.policy.trial(path), lambda trial: self._show(tried, trial)
            )

    def _show(self, tried: str, trial: Trial) -> None:
        if tried == self._file and self.is_attached:
            self._summary = trials.summary(trial)
            self.list.source, self.list.empty_text = Listed(trial.changes), ("",)
            self.list.to_first()

    def poll(self, is_changed: bool) -> None:
        palette, change = self.palette, self.list.selected
        caption(self._pane, " · ".join(filter(None, ("Try a policy", self._file))))
        rule = f" by {change.rule or 'no rule: reads pass and writes ask'}" if change else ""
        self._notes.show(
            ([(rule, palette.faint)], []), ([(f" {self._summary}", palette.plain)], [])
        )
        super().poll(is_changed)

    def offers(self, key_id: str) -> bool:
        return bool(self.list.rows) if key_id == "open_item" else super().offers(key_id)

    def on_window_chosen(self) -> None:
        self.action_open_item()

    def action_open_item(self) -> None:
        if (change := self.list.selected) and (run := self.client.runs.current(change.run)):
            self.session.post(OpenRun(run, change.record))
