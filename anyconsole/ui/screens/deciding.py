"""A screen with a card on it: the keys that decide a hold, and the guard on them."""

import time
from collections.abc import Callable

from textual.widgets import Input

from anyconsole.ui import arming
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.keys import DECISIONS, GROUPS
from anyconsole.ui.prompting import Prompting, prompting_for
from anyconsole.ui.review import Review
from anyconsole.ui.screens.editors import PatternEditor, PayloadEditor
from anyconsole.ui.screens.page import Page
from anyconsole.ui.widgets.hold_card import HoldCard
from anyconsole.views import figures
from anyruntime.client import control
from anyruntime.model.holds import Hold

_CARD_ACTIONS = {
    key.id for group in ("At a hold", "At a key or consent card") for key in GROUPS[group]
}


class Deciding(Page):
    def __init__(self) -> None:
        super().__init__()
        self.card = HoldCard()
        self.review: Review | None = None
        self.prompting: Prompting | None = None

    def show_holds(self, shown: list[Hold]) -> None:
        if [hold.id for hold in shown] == [
            hold.id for hold in (self.review.holds if self.review else [])
        ]:
            return
        self.review = Review(shown, self.review) if shown else None
        self.show_prompt(prompting_for(self.console, shown[0]) if shown else None)

    def show_prompt(self, prompting: Prompting | None) -> None:
        """Whatever is on the card now is new, so no earlier key may answer it."""
        self.prompting = prompting
        self._close_field()
        self.card.body.top = 0
        self.card.disarm()
        self._redraw()

    def _redraw(self) -> None:
        if shown := self.prompting or self.review:
            self.card.show(*shown.card(), self.card_subtitle())
        else:
            self.card.display = False
        self.fit_card()

    def card_subtitle(self) -> str:
        return self.review.hold.id if self.review else ""

    def fit_card(self) -> None:
        raise NotImplementedError

    def on_screen_resume(self) -> None:
        self.card.disarm()

    def poll(self, is_changed: bool) -> None:
        super().poll(is_changed)
        if not self.card.display:
            return
        is_armed = self.console.key_timing.is_armed(self.card.shown_at, time.monotonic())
        if prompting := self.prompting:
            # A key is pasted without looking, so its field must be ready before that happens.
            if prompting.wants_field and is_armed and not self.is_typing:
                self.action_type_secret()
            self._redraw()
        palette, unseen = self.console.palette, self.card.body.unseen
        scroll = f"{self.console.keymap.shown('card_up')} {self.console.keymap.shown('card_down')}"
        right = (
            [(f" {figures.counted(unseen, 'line')} unseen {scroll}", palette.held)]
            if unseen
            else []
        )
        self.card.keys.show((self._key_line(is_armed and not self.is_typing), right))

    def _choices(self) -> dict[str, str]:
        """The card's keys, by id, with the word for each."""
        if self.prompting or not (review := self.review):
            return self.prompting.choices() if self.prompting else {}
        question = review.hold.question
        if question.reason == "outcome_unknown":
            return {
                "approve": "send again",
                "mark_done": "mark done",
                "deny": "fail",
                "toggle_raw": "raw",
            }
        if review.is_batch:
            choices = {"approve": f"approve {review.included}", "deny": "deny all"}
            return {**choices, "next_item": "next", "toggle_item": "leave out", "edit": "edit"}
        choices = {
            "approve": "approve",
            "deny": "deny",
            "deny_with_reason": "reason",
            "edit": "edit",
        }
        if question.facts.parsed and question.reason == "approval":
            choices["allow_pattern"] = "allow…"
        return {**choices, "toggle_raw": "meaning" if review.is_raw else "raw"}

    def _key_line(self, is_armed: bool) -> Pieces:
        palette, keymap = self.console.palette, self.console.keymap
        if self.card.field.display:
            choices = [
                ("enter", "save" if self.prompting else "deny"),
                (keymap.shown("back"), "back"),
            ]
        else:
            choices = [(keymap.shown(name), word) for name, word in self._choices().items()]
        is_lit = is_armed or self.card.field.display
        key_style, word_style = (palette.held, palette.plain) if is_lit else (palette.faint,) * 2
        is_away = self.is_typing and not self.card.field.display
        pieces = [(f"{keymap.shown('back')}, then ", palette.held)] if is_away else []
        for key, word in choices:
            pieces += [(key, key_style), (f" {word}  ", word_style)]
        return pieces

    def offers(self, action: str) -> bool:
        if action not in _CARD_ACTIONS:
            return super().offers(action)
        if not self.card.display or not self.card.region:
            return False
        if action in ("card_down", "card_up") or action in self._choices():
            return True
        if self.prompting or not self.review:
            return False
        if action in ("next_item", "previous_item", "toggle_item"):
            return self.review.is_batch
        return action in (*DECISIONS, "toggle_raw") and action != "mark_done"

    def _when_meant(self, decide: Callable[[], object]) -> None:
        """Call `decide` only for a key that was pressed at this card, on purpose."""
        timing, shown_at = self.console.key_timing, self.card.shown_at
        pressed_at = timing.pressed_at

        def decide_if_still_quiet() -> None:
            if (timing.pressed_at, self.card.shown_at) == (pressed_at, shown_at):
                with self.reporting():
                    decide()

        if not timing.was_armed(shown_at):
            return
        if timing.may_be_repeat:
            self.set_timer(arming.NEXT_REPEAT_SECONDS, decide_if_still_quiet)
        else:
            decide_if_still_quiet()

    def _decide(self, decision: Callable[[Review], object]) -> None:
        if review := self.review:
            decision(review)
            self.console.go_on_with(review.hold.run)

    def action_approve(self) -> None:
        if self.prompting:
            self._when_meant(self.prompting.accept)
        else:
            self._when_meant(lambda: self._decide(lambda review: review.approve(self.store)))

    def action_deny(self) -> None:
        self._when_meant(self._deny if self.review or not self.prompting else self.prompting.cancel)

    def _deny(self, reason: str | None = None) -> None:
        self._decide(lambda review: review.deny(self.store, reason))

    def action_mark_done(self) -> None:
        self._when_meant(lambda: self._decide(lambda r: control.mark_done(self.store, r.hold)))

    def action_deny_with_reason(self) -> None:
        self._when_meant(lambda: self.card.ask("Why not? The program is told."))

    def action_edit(self) -> None:
        if self.prompting:
            self.prompting.edit()
            self.action_type_secret()
            return
        self._when_meant(
            lambda: self.review and self.app.push_screen(PayloadEditor(self.review), self._edited)
        )

    def _edited(self, result: None) -> None:
        self._redraw()

    def action_allow_pattern(self) -> None:
        self._when_meant(lambda: self.review and self.app.push_screen(PatternEditor(self.review)))

    def action_toggle_raw(self) -> None:
        if self.review:
            self.review.is_raw = not self.review.is_raw
            self._redraw()
            self.card.reveal(0)

    def action_card_down(self) -> None:
        self.card.body.scroll_pages(1)

    def action_card_up(self) -> None:
        self.card.body.scroll_pages(-1)

    def action_next_item(self) -> None:
        self._step(1)

    def action_previous_item(self) -> None:
        self._step(-1)

    def _step(self, by: int) -> None:
        if review := self.review:
            review.cursor = (review.cursor + by) % len(review.holds)
            self._redraw()
            self.card.reveal(review.item_starts[review.cursor])

    def action_toggle_item(self) -> None:
        if review := self.review:
            review.left_out ^= {review.hold.id}
            self._step(0)

    def action_type_secret(self) -> None:
        if self.prompting:
            self.prompting.wants_field = False
            self.card.ask(self.prompting.placeholder, is_secret=self.prompting.is_secret)
            self.fit_card()

    def action_open_browser(self) -> None:
        if self.prompting:
            self.prompting.open_browser()

    def action_copy_url(self) -> None:
        if self.prompting:
            self.prompting.copy_url()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is not self.card.field or not self.card.field.display:
            return
        self._close_field()
        with self.reporting():
            if self.prompting:
                self.prompting.submit(event.value)
            else:
                self._deny(event.value)

    def _close_field(self) -> None:
        if self.card.field.display:
            self.set_focus(self.main)
            self.card.close_field()
            self.fit_card()

    def action_back(self) -> None:
        if self.card.field.display:
            self._close_field()
        else:
            super().action_back()
