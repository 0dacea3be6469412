"""Every pending hold of every run, with the same card and keys as in the run itself; and below
those, what is approved and not yet sent, and one entry for each run that has a queue."""

from collections.abc import Sequence
from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Vertical

from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.messages import (
    OpenRun,
    ReviewPlan,
    StartRun,
)
from anyconsole.ui.parts.hold_keys import HoldKeys
from anyconsole.ui.screens.page import Page
from anyconsole.ui.session import ConsoleSession
from anyconsole.ui.widgets.base import Bar, caption
from anyconsole.ui.widgets.window import Listed, Window
from anyconsole.views import figures, labels, plans, wording
from anyruntime.model.holds import Hold
from anyruntime.model.runs import RunSummary

_LIST_ROWS = 8
_PREVIEWED = 10
_NEEDS = {"secret": " needs a key", "consent": " needs consent"}


class Waiting(NamedTuple):
    """A hold, or a batch of them, and its run. With no holds, a place kept for the run's next."""

    run: RunSummary
    holds: list[Hold]
    queued: int = 0
    """Where it stands for the run's queue, how many writes wait there."""

    def identity(self) -> tuple[str, bool]:
        if self.holds:
            return self.holds[-1].id, not self.holds[-1].answer
        return self.run.id, bool(self.queued)


class WaitingList(Window[Waiting]):
    """One line for each hold or batch."""

    empty_text: Sequence[str] = ("Nothing is waiting. Held writes of every run appear here.",)

    def draw(self, item: Waiting, width: int) -> Pieces:
        palette = self.palette
        name = drawing.fit([(labels.run_name(item.run), palette.strong)], min(48, width // 3))
        if item.queued:
            writes = figures.counted(item.queued, "queued write")
            right = [
                (" enter reviews", palette.held),
                (f" · {figures.age(item.run.started_at)}", palette.faint),
            ]
            return drawing.spread([*name, (f" ◆ {writes}", palette.mutate)], right, width)
        if not item.holds:
            return [*name, (" Its next hold will stand here.", palette.plain)]
        first = item.holds[0]
        verb, subject = wording.of_question(first.question)
        more = f" and {len(item.holds) - 1} more" if len(item.holds) > 1 else ""
        state = "live" if item.run.is_live else item.run.status
        more = " approved, not sent" if first.answer else _NEEDS.get(first.question.reason, more)
        left = [
            *name,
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

    def __init__(self, session: ConsoleSession) -> None:
        self.list = WaitingList()
        super().__init__(session, self.list)
        self.hold_keys = HoldKeys(session, self.list, self._fit_card, names_run=True)
        self.parts, self.card = [self.hold_keys], self.hold_keys.card
        self._queue_preview = Bar()
        self._pane = Vertical(self.list, self.card, self._queue_preview, id="list-pane")
        self._hold_ids: list[str] | None = None
        self._groups: list[list[Hold]] = []
        self._listed: Listed[Waiting] = Listed([])
        self._runs = session.client.runs.listing()
        self._filter_text = ""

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
            self._list_again()
            self.on_window_moved()
        self._fit_card()
        super().poll(is_changed)

    def _list_again(self) -> None:
        """The cursor stays with its run, or a second `y` meant for it would answer another's."""
        waiting = [Waiting(self.client.runs.get(group[0].run), group) for group in self._groups]
        waiting += [Waiting(run, [], count) for run, count in self.session.queues]
        waiting = [each for each in waiting if self._runs.current(each.run)]
        earlier, successor = self.list.selected, None
        if earlier and waiting and earlier.identity() not in map(Waiting.identity, waiting):
            successor = next((each for each in waiting if each.run.id == earlier.run.id), None)
            run = None if successor else self.client.runs.current(earlier.run)
            # One that was parked is about to be resumed.
            if run and run.status in ("running", "parked") and self._runs.current(run):
                waiting.insert(self._listed.index(earlier), successor := Waiting(run, []))
        self.list.source = self._listed = Listed(waiting, key=Waiting.identity)
        if successor:
            self.list.select(successor, self._listed.index(successor))
        else:
            self.list.reload()

    def on_window_moved(self) -> None:
        item = self.list.selected
        self.hold_keys.show_holds(item.holds if item else [])
        titles = self._first_queued(item) if item and item.queued else []
        self._queue_preview.show(*(([(f"   {it}", self.palette.faint)], []) for it in titles))
        self._queue_preview.styles.height = len(titles)

    def _first_queued(self, item: Waiting) -> list[str]:
        steps = self.client.plans.waiting(item.run)
        titles, rest = plans.row_titles(steps[:_PREVIEWED]).items(), len(steps[_PREVIEWED:])
        lines = ["", *(f"#{seq} {title}" for seq, title in sorted(titles))]
        return [*lines, f"and {rest:,} more"] if rest else lines

    def _fit_card(self) -> None:
        width, height = self._pane.size
        rows = min(len(self._listed.items), _LIST_ROWS, max(1, height // 4))
        self.list.styles.height = rows or "1fr"
        if self.card.display and height:
            self.card.fit(width, height - rows)

    def action_filter_holds(self) -> None:
        example = "Filter: words, folder:app, program:claude"
        self.line.ask(example, self._filter, self._filter_text)

    def _filter(self, text: str) -> None:
        self._runs.filter_by(text)
        self._filter_text = text.strip()
        caption(self._pane, f"Inbox · {self._filter_text}" if self._filter_text else "Inbox")
        self.list.empty_text = (
            ("No hold matches.",) if self._filter_text else WaitingList.empty_text
        )
        self.poll(True)

    def action_back(self) -> None:
        if self._filter_text and not self.is_typing:
            self._filter("")
        else:
            super().action_back()

    def action_resume(self) -> None:
        if self.list.selected:
            with self.session.reporting():
                self.session.post(StartRun(self.client.starts.resume(self.list.selected.run)))

    def offers(self, key_id: str) -> bool:
        if key_id == "resume":
            item = self.list.selected
            return bool(item and item.holds and item.holds[0].answer and not item.run.is_live)
        if key_id in ("open_item", "filter_holds"):
            return bool(self._groups or self.session.queues)
        return super().offers(key_id)

    def on_window_chosen(self) -> None:
        self.action_open_item()

    def action_open_item(self) -> None:
        if (item := self.list.selected) and item.queued:
            with self.session.reporting():
                self.session.post(ReviewPlan(self.client.plans.of(item.run), (), {}))
        elif item:
            self.session.post(OpenRun(item.run))
