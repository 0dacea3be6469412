"""Every pending hold of every run, with the same card and keys as in the run itself; and below
those, what is approved and not yet sent."""

from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Vertical

from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.messages import (
    OpenRun,
    StartRun,
)
from anyconsole.ui.parts.hold_keys import HoldKeys
from anyconsole.ui.screens.page import Page
from anyconsole.ui.session import Session
from anyconsole.ui.widgets.base import caption
from anyconsole.ui.widgets.window import Listed, Window
from anyconsole.views import figures, labels, wording
from anyruntime.model.holds import Hold
from anyruntime.model.runs import RunSummary

_LIST_ROWS = 8


class Waiting(NamedTuple):
    """A hold, or a batch of them, and its run."""

    run: RunSummary
    holds: list[Hold]


class WaitingList(Window[Waiting]):
    """One line for each hold or batch."""

    empty_text = ("Nothing is waiting. Held writes of every run appear here.",)

    def draw(self, item: Waiting, width: int) -> Pieces:
        palette, first = self.palette, item.holds[0]
        verb, subject = wording.of_question(first.question)
        more = f" and {len(item.holds) - 1} more" if len(item.holds) > 1 else ""
        state = "live" if item.run.is_live else item.run.status
        more = " approved, not sent" if first.answer else more
        left = [
            *drawing.fit([(labels.program_name(item.run), palette.strong)], 16),
            (f" {'✓' if first.answer else '◆'} {verb} ", palette.mutate),
            (subject, palette.plain),
        ]
        right = [
            (more, palette.held),
            (f" {state} · {figures.age(first.created_at)}", palette.faint),
        ]
        return drawing.spread(left, right, width)


class InboxScreen(Page):
    """The list of what waits, over the card of the selected one."""

    KIND = "inbox"

    def __init__(self, session: Session) -> None:
        self.list = WaitingList()
        super().__init__(session, self.list)
        self.hold_keys = HoldKeys(session, self.list, self._fit_card, names_run=True)
        self.parts, self.card = [self.hold_keys], self.hold_keys.card
        self._pane = Vertical(self.list, self.card, id="list-pane")
        self._hold_ids: list[str] | None = None
        self._groups: list[list[Hold]] = []

    def compose_body(self) -> ComposeResult:
        yield self._pane

    def on_mount(self) -> None:
        caption(self._pane, "Inbox")

    def poll(self, is_changed: bool) -> None:
        if (hold_ids := [*self.session.pending, "", *self.session.approved]) != self._hold_ids:
            self._hold_ids, is_changed = hold_ids, True
            groups: dict[tuple[str, str], list[Hold]] = {}
            for hold in self.client.holds.pending():
                groups.setdefault((hold.run, hold.question.batch or hold.id), []).append(hold)
            self._groups = [*groups.values(), *([hold] for hold in self.client.holds.approved())]
        if is_changed:
            waiting = [Waiting(self.client.runs.get(group[0].run), group) for group in self._groups]
            self.list.source = Listed(
                waiting, key=lambda it: (it.holds[-1].id, not it.holds[-1].answer)
            )
            self.list.reload()
            self.on_window_moved()
        self._fit_card()
        super().poll(is_changed)

    def on_window_moved(self) -> None:
        self.hold_keys.show_holds(self.list.selected.holds if self.list.selected else [])

    def _fit_card(self) -> None:
        width, height = self._pane.size
        rows = min(len(self._groups), _LIST_ROWS, max(1, height // 4))
        self.list.styles.height = rows or "1fr"
        if self.card.display and height:
            self.card.fit(width, height - rows)

    def action_resume(self) -> None:
        if self.list.selected:
            with self.session.reporting():
                self.session.post(StartRun(self.client.starts.resume(self.list.selected.run)))

    def offers(self, key_id: str) -> bool:
        if key_id == "resume":
            item = self.list.selected
            return bool(item and item.holds[0].answer and not item.run.is_live)
        return bool(self._groups) if key_id == "open_item" else super().offers(key_id)

    def on_window_chosen(self) -> None:
        self.action_open_item()

    def action_open_item(self) -> None:
        if self.list.selected:
            self.session.post(OpenRun(self.list.selected.run))
