"""A dry run's writes as one list: read each card, leave some out, approve once."""

import time
from collections.abc import Collection, Mapping
from typing import Any

from textual.app import ComposeResult
from textual.containers import Container, Vertical

from anyconsole.ui import drawing
from anyconsole.ui.deliberate import when_meant
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.messages import GoBack, StartRun
from anyconsole.ui.screens.page import Page
from anyconsole.ui.session import Session
from anyconsole.ui.widgets.base import Bar, caption
from anyconsole.ui.widgets.hold_card import HoldCard
from anyconsole.ui.widgets.window import Listed, Window
from anyconsole.views import figures, labels, plans
from anyruntime.model.plans import Plan, Step
from anyruntime.model.titles import title_of

_BORDER = 2
_STEP_KEYS = ("next_item", "previous_item", "toggle_item", "toggle_raw", "card_down", "card_up")


class StepList(Window[Step]):
    """One line for each step, ticked unless it is left out."""

    empty_text = ("The dry run made no writes, so there is nothing to apply.",)

    def __init__(self, steps: list[Step], left_out: Collection[int]) -> None:
        super().__init__(Listed(steps, key=lambda step: step.seq))
        self.left_out = set(left_out)
        self._digits = len(str(steps[-1].seq)) if steps else 0

    def draw(self, item: Step, width: int) -> Pieces:
        palette, is_in = self.palette, item.seq not in self.left_out
        title = title_of(item.question.facts, item.question.input).text
        left = [
            ("[x] " if is_in else "[ ] ", palette.held if is_in else palette.faint),
            (f"#{item.seq:<{self._digits}} ", palette.faint),
            (title, palette.plain if is_in else palette.faint),
        ]
        is_notable = is_in and (item.telltale or item.spent_by or item.twins)
        mark = plans.mark(item) if is_in else "left out"
        right = [(mark and f" {mark}", palette.held if is_notable else palette.faint)]
        return drawing.spread(left, right, width)


class PlanScreen(Page):
    """The steps, and the card of the selected one."""

    KIND = "plan"
    DEFAULT_CSS = """
    PlanScreen #review { height: 1fr; }
    PlanScreen.wide #review { layout: horizontal; }
    PlanScreen HoldCard { width: 1fr; }
    """

    def __init__(
        self, session: Session, plan: Plan, left_out: Collection[int], settings: Mapping[str, Any]
    ) -> None:
        self.list = StepList(plan.steps, left_out)
        super().__init__(session, self.list)
        self.card = HoldCard(lambda text: None)
        self._plan, self._settings = plan, settings
        self._cautions = list(plans.cautions(plan))
        self._notes = Bar()
        self._pane = Vertical(self.list, id="list-pane")
        self._review = Container(self._pane, self.card, id="review")
        self._is_raw = False

    def compose_body(self) -> ComposeResult:
        self._notes.styles.height = len(self._cautions)
        yield from (self._notes, self._review)

    def on_screen_resume(self) -> None:
        self.card.disarm()

    @property
    def _kept(self) -> int:
        return len(self._plan.steps) - len(self.list.left_out)

    def heading(self) -> tuple[Pieces, Pieces]:
        palette, run = self.palette, self._plan.run
        name = labels.program_name(run)
        return [(f" {name} ", palette.strong), (f"{run.id} ", palette.faint)], [
            (f"planned {figures.age(run.started_at)}", palette.faint)
        ]

    def poll(self, is_changed: bool) -> None:
        steps, palette = self._plan.steps, self.palette
        self._notes.show(*(([(f" {text}", palette.held)], []) for text in self._cautions))
        caption(self._pane, f"Plan · {self._kept} of {figures.counted(len(steps), 'write')}")
        self._fit_card()
        self.card.keys.show((self._key_line(), self._unseen()))
        super().poll(is_changed)

    def _key_line(self) -> Pieces:
        palette, step = self.palette, self.list.selected
        is_armed = self.session.key_timing.is_armed(self.card.shown_at, time.monotonic())
        is_out = step and step.seq in self.list.left_out
        choices = {
            "approve": f"apply {self._kept}",
            "toggle_item": "take back" if is_out else "leave out",
            "toggle_raw": "meaning" if self._is_raw else "raw",
        }
        pieces = []
        for key_id, word in choices.items():
            is_lit = self.offers(key_id) and (is_armed or key_id != "approve")
            pieces += [
                (self.keymap.shown(key_id), palette.held if is_lit else palette.faint),
                (f" {word}  ", palette.plain if is_lit else palette.faint),
            ]
        return pieces

    def _unseen(self) -> Pieces:
        scroll = f"{self.keymap.shown('card_up')} {self.keymap.shown('card_down')}"
        text = f" {figures.counted(self.card.body.unseen, 'line')} unseen {scroll}"
        return [(text, self.palette.held)] if self.card.body.unseen else []

    def on_window_moved(self) -> None:
        if step := self.list.selected:
            self.card.show(*plans.describe_step(step, raw=self._is_raw))
            self.card.body.top = 0
            self._fit_card()

    def _fit_card(self) -> None:
        width, height = self._review.size
        if not (self.card.display and height):
            return
        # The list keeps its height from card to card, or its rows would jump under the cursor.
        rows = min(len(self._plan.steps), max(3, height // 3)) + _BORDER
        self._pane.styles.height = height if self.is_wide else rows
        if self.is_wide:
            self.card.fit(width // 2, height)
        else:
            self.card.fit(width, height - rows)

    def offers(self, key_id: str) -> bool:
        if key_id == "approve":
            return self._kept > 0 and bool(self.card.region)
        return self.list.selected is not None if key_id in _STEP_KEYS else super().offers(key_id)

    def action_approve(self) -> None:
        when_meant(self.session, self.card, self._apply)

    def _apply(self) -> None:
        start = self.client.plans.apply(self._plan.run, self.list.left_out, **self._settings)
        self.session.post(GoBack())
        self.session.post(StartRun(start))

    def action_next_item(self) -> None:
        self.list.move(1)

    def action_previous_item(self) -> None:
        self.list.move(-1)

    def action_toggle_item(self) -> None:
        if step := self.list.selected:
            self.list.left_out ^= {step.seq}
            self.list.refresh()

    def action_toggle_raw(self) -> None:
        self._is_raw = not self._is_raw
        self.on_window_moved()

    def action_card_down(self) -> None:
        self.card.body.scroll_pages(1)

    def action_card_up(self) -> None:
        self.card.body.scroll_pages(-1)
