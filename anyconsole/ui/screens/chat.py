"""A chat: the run's screen, with the conversation beside the tree and a field to write in."""

from textual.app import ComposeResult
from textual.containers import Container, Vertical
from textual.widgets import Input

from anyconsole.ui.messages import (
    RunAnswered,
)
from anyconsole.ui.screens.run import RunScreen
from anyconsole.ui.session import ConsoleSession
from anyconsole.ui.widgets.base import caption
from anyconsole.ui.widgets.conversation import Composer, ConversationView
from anyruntime.model.holds import Hold
from anyruntime.model.record import Record
from anyruntime.model.runs import PartialOutput, RunSummary

_FEWEST_ROWS = 4
_OTHER_ROWS = 11
"""The bars, the frames, the card's keys and a few rows of tree."""


class ChatScreen(RunScreen):
    """A run of the bundled agent."""

    def __init__(
        self, session: ConsoleSession, run: RunSummary, start_at: Record | None = None
    ) -> None:
        super().__init__(session, run, start_at)
        self.conversation = ConversationView(self.trace)
        self.composer = Composer()
        self._pane = Vertical(self.conversation, self.composer, id="chat-pane")
        self._awaited_since = 0.0
        self._has_lent_keys = False

    def compose_body(self) -> ComposeResult:
        yield self.status_bar
        with Container(id="chat"):
            yield self._pane
            yield Container(self.trace_pane, self.detail, id="panes")

    def on_mount(self) -> None:
        caption(self._pane, "Conversation")
        self.call_after_refresh(self.caught_up)

    def show_partial_output(self, partial_output: PartialOutput | None) -> None:
        self.conversation.partial_output = partial_output
        self.conversation.reload()

    def caught_up(self) -> None:
        super().caught_up()
        self.conversation.reload()
        self.composer.display = self.offers("message")
        if self.focused is self.composer and not self.composer.display:
            self.set_focus(self.tree_view)
        self._invite()
        # A quick turn can begin and end between two polls, so each wait is known by its time.
        if self.run.awaits_message and self.run.status_at != self._awaited_since:
            self._awaited_since = self.run.status_at
            if self.focused is self.tree_view:
                self.set_focus(self.composer)

    def on_descendant_focus(self) -> None:
        self._invite()

    def _invite(self) -> None:
        purpose = "steer" if self.run.is_live and not self.run.awaits_message else "go on"
        is_focused, key = self.focused is self.composer, self.keymap.shown("message")
        self.composer.placeholder = "Your message" if is_focused else f"{key} to {purpose}"

    def show_holds(self, shown: list[Hold]) -> None:
        """An empty field lends its keys to a card. One that is being typed in keeps them."""
        super().show_holds(shown)
        if shown and self.focused is self.composer and not self.composer.value:
            self._lend_keys()
        elif not shown and self._has_lent_keys:
            self._has_lent_keys = False
            if self.focused is self.tree_view and self.composer.display:
                self.set_focus(self.composer)

    def _lend_keys(self) -> None:
        self._has_lent_keys = True
        self.set_focus(self.tree_view)

    def fit_card(self) -> None:
        """Stacked on a narrow screen, the conversation has whatever the card leaves."""
        super().fit_card()
        card_rows = len(self.card.body.wrapped) if self.card.display else 0
        rows = max(_FEWEST_ROWS, self.size.height - _OTHER_ROWS - card_rows)
        self._pane.styles.height = "1fr" if self.is_wide else rows

    def restyle(self) -> None:
        super().restyle()
        self.conversation.reload()

    def action_message(self) -> None:
        self.set_focus(self.composer)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is self.composer and self.composer.message.strip():
            with self.session.reporting():
                self.client.runs.send(self.run, self.composer.message)
                self.composer.value = ""
                if self.card.display:
                    self._lend_keys()
                self.conversation.to_last()
                self.session.post(RunAnswered(self.run.id))
