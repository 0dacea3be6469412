"""Every pending hold of every run, with the same card and keys as in the run itself."""

from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Vertical

from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.screens.deciding import Deciding
from anyconsole.ui.widgets.base import caption
from anyconsole.ui.widgets.window import Listed, Window
from anyconsole.views import figures, labels
from anyruntime.model.holds import Hold
from anyruntime.model.runs import RunSummary
from anyruntime.store import holds
from anyruntime.store.runs import get_run

_LIST_ROWS = 8


class Waiting(NamedTuple):
    run: RunSummary
    holds: list[Hold]


class WaitingList(Window[Waiting]):
    empty_text = ("Nothing is waiting. Held writes of every run appear here.",)

    def draw(self, item: Waiting, width: int) -> Pieces:
        palette, first = self.palette, item.holds[0]
        verb, subject = labels.call_parts(first.question.effect, first.question.input)
        more = f" and {len(item.holds) - 1} more" if len(item.holds) > 1 else ""
        state = "live" if item.run.is_live else item.run.status
        left = [
            *drawing.fit([(labels.program_name(item.run), palette.strong)], 16),
            (f" ◆ {verb} ", palette.mutate),
            (subject, palette.plain),
        ]
        right = [
            (more, palette.held),
            (f" {state} · {figures.age(first.created_at)}", palette.faint),
        ]
        return drawing.spread(left, right, width)


class InboxScreen(Deciding):
    KIND = "inbox"

    def __init__(self) -> None:
        super().__init__()
        self.main = self.list = WaitingList()
        self._pane = Vertical(self.list, self.card, id="list-pane")
        self._hold_ids: list[str] | None = None
        self._groups: list[list[Hold]] = []

    def compose_body(self) -> ComposeResult:
        yield self._pane

    def on_mount(self) -> None:
        caption(self._pane, "Inbox")

    def heading(self) -> tuple[Pieces, Pieces]:
        return [], []

    def poll(self, is_changed: bool) -> None:
        if list(self.console.pending) != self._hold_ids:
            self._hold_ids, is_changed = list(self.console.pending), True
            groups: dict[tuple[str, str], list[Hold]] = {}
            for hold in holds.pending(self.store):
                groups.setdefault((hold.run, hold.question.batch or hold.id), []).append(hold)
            self._groups = list(groups.values())
        if is_changed:
            waiting = [Waiting(get_run(self.store, group[0].run), group) for group in self._groups]
            self.list.source = Listed(waiting, key=lambda item: item.holds[-1].id)
            self.list.reload()
            self.on_window_moved()
        self.fit_card()
        super().poll(is_changed)

    def on_window_moved(self) -> None:
        self.show_holds(self.list.selected.holds if self.list.selected else [])

    def card_subtitle(self) -> str:
        return f"{self.review.hold.run} · {self.review.hold.id}" if self.review else ""

    def fit_card(self) -> None:
        width, height = self._pane.size
        rows = min(len(self._groups), _LIST_ROWS, max(1, height // 4))
        self.list.styles.height = rows or "1fr"
        if self.card.display and height:
            self.card.fit(width, height - rows)

    def offers(self, action: str) -> bool:
        return bool(self._groups) if action == "open_item" else super().offers(action)

    def on_window_chosen(self) -> None:
        self.action_open_item()

    def action_open_item(self) -> None:
        if self.list.selected:
            self.console.open_run(self.list.selected.run)
