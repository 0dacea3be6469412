"""The keys that decide a hold at its card, and the guard on them."""

import time
from collections.abc import Callable

from textual.widget import Widget
from textual.widgets import Input

from anyconsole.ui.dialogs.editors import PatternEditor, PayloadEditor
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.hold_review import ClueSearch, HoldReview
from anyconsole.ui.keys import DECISIONS
from anyconsole.ui.messages import (
    OpenDialog,
    RunAnswered,
)
from anyconsole.ui.parts import ScreenPart
from anyconsole.ui.parts.prompt_cards import PromptCard, prompt_card_for
from anyconsole.ui.session import ConsoleSession
from anyconsole.ui.theming import palette_of
from anyconsole.ui.widgets.hold_card import HoldCard, when_meant
from anyruntime.client.clues import END, Asked
from anyruntime.client.holds import Answer, MarkDone, Refuse
from anyruntime.model.clues import Clues
from anyruntime.model.facts import McpTool
from anyruntime.model.holds import Hold


class HoldKeys(ScreenPart):
    """A card, what is on it, and its keys. The screen places `card`, again at each `refit`."""

    def __init__(
        self,
        session: ConsoleSession,
        home: Widget,
        refit: Callable[[], None],
        *,
        names_run: bool = False,
    ) -> None:
        """`home` gets the focus back when the card's field closes."""
        self.session, self.keymap = session, session.keymap
        self.card = HoldCard(self._submit_field)
        self.review: HoldReview | None = None
        self.prompt: PromptCard | None = None
        self._home, self._refit, self._names_run = home, refit, names_run
        self._revision: object = None
        self._clues = ClueSearch(session)

    @property
    def _is_typing(self) -> bool:
        return isinstance(self.card.screen.focused, Input)

    def show_holds(self, shown: list[Hold]) -> None:
        earlier = self.review.holds if self.review else []
        if [(h.id, h.answer) for h in shown] == [(h.id, h.answer) for h in earlier]:
            return
        self.review = HoldReview(shown, self.review) if shown else None
        self._look_for_clues()
        self.show_prompt(prompt_card_for(self.session, shown[0]) if shown else None)

    def _look_for_clues(self) -> None:
        review = self.review
        shown = [review.as_shown(hold) for hold in review.holds] if review else []
        self._clues.ask(shown[0].run if shown else "", [Asked(it.question, END) for it in shown])
        if review:
            review.add_clues(self._clues.take() or [Clues(is_pending=True)] * len(shown))

    def _follow_clues(self) -> None:
        """Clues that come late and change the card are worth a new look."""
        if self.review and (clues := self._clues.take()):
            earlier = self.review.card()
            self.review.add_clues(clues)
            if self.review.card() != earlier:
                self.card.disarm()
                self._redraw()

    def show_prompt(self, prompt: PromptCard | None) -> None:
        """Whatever is on the card now is new, so no earlier key may answer it."""
        self.prompt = prompt
        self._close_field()
        self.card.body.top = 0
        self.card.disarm()
        self._redraw()

    def _redraw(self) -> None:
        if self.prompt:
            self.card.show(*self.prompt.card(), self._subtitle())
        elif self.review:
            self.card.show(*self.review.card(in_its_run=not self._names_run), self._subtitle())
        else:
            self.card.display = False
        self._refit()

    def _subtitle(self) -> str:
        if not self.review:
            return ""
        hold = self.review.hold
        return f"{hold.run} · {hold.id}" if self._names_run else hold.id

    def uncovered(self) -> None:
        self.card.disarm()

    def poll(self) -> None:
        if not self.card.display:
            return
        self._follow_duplicates()
        self._follow_clues()
        is_armed = self.session.key_timing.is_armed(self.card.shown_at, time.monotonic())
        if self.prompt:
            self._redraw()
        self.card.show_keys(self.keymap, self._key_line(is_armed and not self._is_typing))

    def _follow_duplicates(self) -> None:
        """Another run may send the same write while the card is up. That is worth a new look."""
        earlier, self._revision = self._revision, self.session.client.revision()
        if self._revision != earlier and self.review and self.review.renew(self.session.client):
            self.card.disarm()
            self._redraw()

    def _choices(self) -> dict[str, str]:
        """The card's keys, by id, with the word for each."""
        if self.prompt or not (review := self.review):
            return self.prompt.choices() if self.prompt else {}
        question = review.hold.question
        if review.hold.answer:
            return {"toggle_raw": "meaning" if review.is_raw else "raw"}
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
        if question.facts.can_be_allowed and question.reason == "approval":
            choices["allow_pattern"] = "allow…"
        if self._marking_server() and self.keymap.keys("trust_marks"):
            choices["trust_marks"] = "trust marks"
        return {**choices, "toggle_raw": "meaning" if review.is_raw else "raw"}

    def _key_line(self, is_armed: bool) -> Pieces:
        palette, keymap = palette_of(self.card), self.keymap
        if self.card.field.display:
            word = "save" if self.prompt else "deny"
            enter = [("enter", palette.held), (f" {word}  ", palette.plain)]
            return enter + self.card.key_hint(keymap, "back", "back", is_lit=True)
        pieces = [(f"{keymap.shown('back')}, then ", palette.held)] if self._is_typing else []
        for key_id, word in self._choices().items():
            pieces += self.card.key_hint(keymap, key_id, word, is_lit=is_armed)
        if self.offers("go_to_source") and keymap.keys("go_to_source"):
            pieces += self.card.key_hint(keymap, "go_to_source", "source", is_lit=True)
        return pieces

    def offers(self, key_id: str) -> bool:
        if not self.card.display or not self.card.region:
            return False
        if key_id == "go_to_source":
            clues = self.review and self.review.hold.clues
            return bool(clues and clues.has_records)
        if key_id in ("card_down", "card_up") or key_id in self._choices():
            return True
        if self.prompt or not self.review or self.review.hold.answer:
            return False
        if key_id in ("next_item", "previous_item", "toggle_item"):
            return self.review.is_batch
        return key_id in (*DECISIONS, "toggle_raw") and key_id not in ("mark_done", "trust_marks")

    def _when_meant(self, decide: Callable[[], object]) -> None:
        when_meant(self.session, self.card, decide)

    def _decide(self, answer: Callable[[HoldReview, Hold], Answer]) -> None:
        if review := self.review:
            answers = ((hold, answer(review, hold)) for hold in review.holds)
            self.session.client.holds.decide_together(answers)
            self.session.post(RunAnswered(review.hold.run))

    def action_approve(self) -> None:
        if self.prompt:
            self._when_meant(self.prompt.accept)
        else:
            self._when_meant(lambda: self._decide(HoldReview.approval))

    def action_deny(self) -> None:
        self._when_meant(self._deny if self.review or not self.prompt else self.prompt.cancel)

    def _deny(self, reason: str | None = None) -> None:
        self._decide(lambda review, hold: Refuse(reason))

    def action_mark_done(self) -> None:
        self._when_meant(self._mark_done)

    def _mark_done(self) -> None:
        if review := self.review:
            self.session.client.holds.decide(review.hold, MarkDone())
            self.session.post(RunAnswered(review.hold.run))

    def action_deny_with_reason(self) -> None:
        self._when_meant(lambda: self.card.ask("Why not? The program is told."))

    def action_edit(self) -> None:
        if self.prompt:
            self.prompt.edit()
            self._open_field(self.prompt)
        else:
            self._when_meant(lambda: self._open(PayloadEditor))

    def action_allow_pattern(self) -> None:
        if self.prompt:
            self._when_meant(self.prompt.accept_always)
        else:
            self._when_meant(lambda: self._open(PatternEditor))

    def _marking_server(self) -> str | None:
        """The MCP server whose untrusted mark calls the held tool read-only."""
        question = self.review and self.review.as_shown(self.review.hold).question
        match question and question.reason == "approval" and question.facts.subject:
            case McpTool(server, has_untrusted_mark=True):
                return server
        return None

    def action_trust_marks(self) -> None:
        self._when_meant(self._trust_marks)

    def _trust_marks(self) -> None:
        if server := self._marking_server():
            self.session.client.mcp.trust_marks(server)
            self._decide(HoldReview.approval)

    def _open(self, editor: type[PayloadEditor | PatternEditor]) -> None:
        if self.review:
            dialog = editor(self.session, self.review)
            self.session.post(OpenDialog(dialog, self._after_editing))

    def _after_editing(self, _: None) -> None:
        self._look_for_clues()
        self._redraw()

    def action_go_to_source(self) -> None:
        if self.review:
            self._clues.go_to_next(self.review.hold.run, self.review.hold.clues)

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
        if self.prompt:
            self.prompt.ask_for_secret()
            self._open_field(self.prompt)

    def _open_field(self, prompt: PromptCard) -> None:
        self.card.ask(prompt.placeholder, is_secret=prompt.is_secret)
        self._refit()

    def swallows(self, key_id: str) -> bool:
        """Keys typed ahead must not open a secret's field, nor a key's letters act as commands."""
        timing = self.session.key_timing
        if not (self.prompt and self.prompt.expects_paste and timing.is_character):
            return False
        if self._is_typing:
            return False
        # The first letter of a key looks deliberate, and many keys start with an s.
        return key_id in ("stop", "ask_to_stop") or not timing.was_armed(self.card.shown_at)

    def pasted(self, text: str) -> None:
        if self.prompt and self.prompt.expects_paste and not self.swallows("type_secret"):
            self.action_type_secret()
            self.card.field.insert_text_at_cursor(text.strip())

    def action_open_browser(self) -> None:
        if self.prompt:
            self.prompt.open_browser()

    def action_copy_url(self) -> None:
        if self.prompt:
            self.prompt.copy_url()

    def _submit_field(self, text: str) -> None:
        self._close_field()
        with self.session.reporting():
            if self.prompt:
                self.prompt.submit(text)
            else:
                self._deny(text)

    def _close_field(self) -> None:
        if self.card.field.display:
            self.card.screen.set_focus(self._home)
            self.card.close_field()
            self._refit()

    def step_back(self) -> bool:
        was_open = self.card.field.display
        self._close_field()
        return was_open
