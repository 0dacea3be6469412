"""A dry run's writes or a run's queue as one list: read, edit or leave out each, approve once."""

import time
from collections.abc import Collection, Mapping
from typing import Any

from textual.app import ComposeResult
from textual.containers import Container, Vertical

from anyconsole.ui import drawing
from anyconsole.ui.dialogs.editors import PayloadEditor
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.hold_review import ClueSearch, HoldReview
from anyconsole.ui.messages import GoBack, OpenDialog, StartRun
from anyconsole.ui.screens.page import Page
from anyconsole.ui.session import ConsoleSession
from anyconsole.ui.widgets.base import Bar, caption
from anyconsole.ui.widgets.hold_card import HoldCard, when_meant
from anyconsole.ui.widgets.window import Listed, Window
from anyconsole.views import figures, labels, plans
from anyruntime.client.clues import Asked
from anyruntime.client.holds import Edit
from anyruntime.model.clues import Clues
from anyruntime.model.holds import Hold
from anyruntime.model.plans import Plan, Step

_BORDER = 2
_LEAST_TEXT = 10
_STEP_KEYS = ("next_item", "previous_item", "toggle_item", "toggle_raw", "card_down", "card_up")


class StepList(Window[Step]):
    """One line for each step, ticked unless it is left out."""

    empty_text = ("No write waits here, so there is nothing to apply.",)

    def __init__(self, steps: list[Step], left_out: Collection[int]) -> None:
        super().__init__(Listed(steps, key=lambda step: step.seq))
        self.left_out = set(left_out)
        self.blocked: dict[int, int] = {}
        self.sources: dict[int, Clues] = {}
        self._title_rows(steps)
        self._digits = len(str(steps[-1].seq)) if steps else 0

    def show(self, steps: list[Step]) -> None:
        self.source = Listed(steps, key=lambda step: step.seq)
        self._title_rows(steps)
        self.reload()

    def _title_rows(self, steps: list[Step]) -> None:
        self._titles = plans.row_titles(steps)
        self._telling = plans.telling_starts(self._titles.values())
        self._texts: dict[int, str] = {}

    def draw(self, item: Step, width: int) -> Pieces:
        palette, needed = self.palette, self.blocked.get(item.seq)
        is_in = not needed and item.seq not in self.left_out
        why_out = f"needs #{needed}" if needed else "left out"
        mark = plans.mark(item, self.sources.get(item.seq)) if is_in else why_out
        is_notable = is_in and mark and mark != "may differ"
        right = [(mark and f" {mark}", palette.held if is_notable else palette.faint)]
        left = [
            ("[x] " if is_in else "[ ] ", palette.held if is_in else palette.faint),
            (f"#{item.seq:<{self._digits}} ", palette.faint),
        ]
        title, room = self._titles[item.seq], width - drawing.width_of(left + right)
        # The start names the target, so the middle goes only where the end is needed too.
        if self._telling.get(title, room) >= room:
            title = drawing.elided(title, room)
        left.append((title, palette.plain if is_in else palette.faint))
        if width - drawing.width_of(left + right) >= _LEAST_TEXT:
            if item.seq not in self._texts:
                self._texts[item.seq] = plans.start_of_text(item, self._titles[item.seq])
            left.append((f"  {self._texts[item.seq]}", palette.faint))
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
        self,
        session: ConsoleSession,
        plan: Plan,
        left_out: Collection[int],
        settings: Mapping[str, Any],
    ) -> None:
        self.list = StepList(plan.steps, [*left_out, *plan.left_out_before])
        self.list.blocked = plan.blocked_by(self.list.left_out)
        super().__init__(session, self.list)
        self.card = HoldCard(lambda text: None)
        self._plan, self._settings = plan, settings
        self._cautions = list(plans.cautions(plan))
        self._notes = Bar()
        self._pane = Vertical(self.list, id="list-pane")
        self._review = Container(self._pane, self.card, id="review")
        self._is_raw = False
        self._search = ClueSearch(session)
        self._clues: Clues | None = None

    def compose_body(self) -> ComposeResult:
        yield from (self._notes, self._review)

    def on_mount(self) -> None:
        run, steps = self._plan.run, self._plan.steps
        writes = [Asked(step.shown, step.seq) for step in steps]

        def mark(found: list[Clues]) -> None:
            self.list.sources = {step.seq: it for step, it in zip(steps, found, strict=True)}
            self.list.refresh()

        self.session.in_background(lambda client: client.clues.sources(run, writes), mark)

    def on_screen_resume(self) -> None:
        self.card.disarm()

    @property
    def _kept(self) -> int:
        out = self.list.left_out | self.list.blocked.keys()
        return sum(step.seq not in out for step in self._plan.steps)

    def heading(self) -> tuple[Pieces, Pieces]:
        palette, run = self.palette, self._plan.run
        name = labels.program_name(run)
        return [(name, palette.strong), (f" · {run.id} ", palette.faint)], [
            (
                f"{'queued' if self._plan.is_queue else 'planned'} {figures.age(run.started_at)}",
                palette.faint,
            )
        ]

    def poll(self, is_changed: bool) -> None:
        steps, palette = self._plan.steps, self.palette
        notes = [
            line
            for text in self._cautions
            for line in drawing.wrap_pieces([(f" {text}", palette.held)], self.app.size.width, 3)
        ]
        self._notes.show(*((line, []) for line in notes))
        self._notes.styles.height = len(notes)
        kind = "Queue" if self._plan.is_queue else "Plan"
        caption(self._pane, f"{kind} · {self._kept} of {figures.counted(len(steps), 'write')}")
        if found := self._search.take():
            self._clues = found[0]
            self._draw_card()
        self._fit_card()
        self.card.show_keys(self.keymap, self._key_line())
        super().poll(is_changed)

    def _key_line(self) -> Pieces:
        step = self.list.selected
        is_armed = self.session.key_timing.is_armed(self.card.shown_at, time.monotonic())
        is_out = step and step.seq in self.list.left_out
        sending = f"send {self._kept}" if self._kept else "send none"
        choices = {
            "approve": sending if self._plan.is_queue else f"apply {self._kept}",
            "toggle_item": "take back" if is_out else "leave out",
            **({"edit": "edit"} if self.offers("edit") else {}),
            "toggle_raw": "meaning" if self._is_raw else "raw",
        }
        if self.offers("go_to_source"):
            choices["go_to_source"] = "source"
        pieces = []
        for key_id, word in choices.items():
            is_lit = self.offers(key_id) and (is_armed or key_id != "approve")
            pieces += self.card.key_hint(self.keymap, key_id, word, is_lit=is_lit)
        return pieces

    def on_window_moved(self) -> None:
        if step := self.list.selected:
            self._search.ask(self._plan.run.id, [Asked(step.shown, step.seq)])
            self._clues = next(iter(self._search.take()), Clues(is_pending=True))
            self.card.body.top = 0
            self._draw_card()

    def _draw_card(self) -> None:
        if step := self.list.selected:
            # On a narrow screen the row just above has the title, and the text needs the room.
            card = plans.describe_step(
                step, raw=self._is_raw, clues=self._clues, with_title=self.is_wide
            )
            self.card.show(*card)
            self._fit_card()
            self.card.show_keys(self.keymap, self._key_line())

    def action_go_to_source(self) -> None:
        self._search.go_to_next(self._plan.run.id, self._clues)

    def _fit_card(self) -> None:
        width, height = self._review.size
        if not (self.card.display and height):
            return
        # The list keeps its height from card to card, or its rows would jump under the cursor.
        rows = min(len(self._plan.steps), max(3, height // 4)) + _BORDER
        self._pane.styles.height = height if self.is_wide else rows
        if self.is_wide:
            self.card.fit(width // 2, height)
        else:
            self.card.fit(width, height - rows)

    def offers(self, key_id: str) -> bool:
        if key_id == "go_to_source":
            return bool(self._clues and self._clues.has_records)
        if key_id == "approve":
            # Sending none of a queue is how it is put away.
            return (self._kept > 0 or self._plan.is_queue) and bool(self.card.region)
        if key_id == "toggle_item" and (step := self.list.selected):
            return step.seq not in self.list.blocked
        if key_id == "edit":
            return bool(self.list.selected and self.list.selected.can_edit)
        return self.list.selected is not None if key_id in _STEP_KEYS else super().offers(key_id)

    def action_approve(self) -> None:
        when_meant(self.session, self.card, self._apply)

    def _apply(self) -> None:
        start = self.client.plans.apply_reviewed(self._plan, self.list.left_out, **self._settings)
        self.session.post(GoBack())
        self.session.post(StartRun(start))

    def action_edit(self) -> None:
        if (step := self.list.selected) is None:
            return
        review = HoldReview([Hold("", self._plan.run.id, "", 0, step.question)])
        review.is_raw = self._is_raw
        review.edit(Edit(step.edit.payload, step.edit.facts) if step.edit else None)

        def keep(_: None) -> None:
            with self.session.reporting():
                edited = self.client.plans.edit(self._plan.run, step, review.edits.get(""))
                steps = [edited if it.seq == step.seq else it for it in self._plan.steps]
                self._plan = self._plan._replace(steps=steps)
                self.list.show(steps)
                self.on_window_moved()

        self.session.post(OpenDialog(PayloadEditor(self.session, review), keep))

    def action_next_item(self) -> None:
        self.list.move(1)

    def action_previous_item(self) -> None:
        self.list.move(-1)

    def action_toggle_item(self) -> None:
        if step := self.list.selected:
            with self.session.reporting():
                is_out = step.seq not in self.list.left_out
                self.client.plans.leave_out(self._plan.run, step, is_out=is_out)
                self.list.left_out ^= {step.seq}
                self.list.blocked = self._plan.blocked_by(self.list.left_out)
                self.list.refresh()

    def action_toggle_raw(self) -> None:
        self._is_raw = not self._is_raw
        self.on_window_moved()

    def action_card_down(self) -> None:
        self.card.body.scroll_pages(1)

    def action_card_up(self) -> None:
        self.card.body.scroll_pages(-1)
