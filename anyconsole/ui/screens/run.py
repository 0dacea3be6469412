"""One run, live or past: status line, tree, the card of any hold, and details."""

import time

from textual.app import ComposeResult
from textual.containers import Container, Vertical

from anyconsole.ui.details import HeldDetails, SummaryPage
from anyconsole.ui.drawing import Pieces, fit
from anyconsole.ui.hold_review import next_up
from anyconsole.ui.messages import (
    GoBack,
    StartRun,
)
from anyconsole.ui.parts.hold_keys import HoldKeys
from anyconsole.ui.parts.run_keys import RunKeys, asking
from anyconsole.ui.parts.trace_keys import TraceKeys
from anyconsole.ui.screens.page import Page
from anyconsole.ui.session import ConsoleSession
from anyconsole.ui.widgets.base import Bar, caption
from anyconsole.ui.widgets.outline import NodeTree
from anyconsole.ui.widgets.trace_tree import TraceTree
from anyconsole.views import figures, labels, wording
from anyruntime.model.front_end import InputQuestion
from anyruntime.model.holds import Hold
from anyruntime.model.record import Record
from anyruntime.model.runs import PartialOutput, RunSummary

_TREE_ROWS_KEPT = 3
_PARTIAL_ROWS = 5
_FLOOD_RECORDS = 50
_FLOOD_SECONDS = 0.4


class RunScreen(Page):
    """Keeps up with its run, and lays the card out in the tree."""

    KIND = "run"

    def __init__(
        self, session: ConsoleSession, run: RunSummary, start_at: Record | None = None
    ) -> None:
        self.tree_view = TraceTree(session, run)
        super().__init__(session, self.tree_view)
        self.run, self.trace = run, self.tree_view.trace
        self.detail = NodeTree(id="detail")
        self.hold_keys = HoldKeys(session, self.tree_view, self._card_changed)
        self.card = self.hold_keys.card
        self._run_keys = RunKeys(session, self.line, lambda: self.run)
        self.parts = [
            self.hold_keys,
            self._run_keys,
            TraceKeys(session, self.line, self.tree_view, self.detail),
        ]
        self.status_bar = Bar(id="status")
        self._partial_output_bar = Bar()
        self._partial_output_bar.display = False
        self._partial_output: PartialOutput | None = None
        self.trace_pane = Vertical(
            self.tree_view, self._partial_output_bar, self.card, id="trace-pane"
        )
        self._start_at = start_at
        self._hold_ids: list[str] = []
        self._detailed: object = None
        self._details_a_hold = False
        self._last_held = ""
        self._is_stale = False
        self._rest_until = 0.0
        self._second = 0
        self._sending: list[str] = []
        self._question: InputQuestion | None = None

    def compose_body(self) -> ComposeResult:
        yield self.status_bar
        yield Container(self.trace_pane, self.detail, id="panes")

    def on_mount(self) -> None:
        self.tree_view.catch_up(self.run)
        if self._start_at:
            self.tree_view.go_to(self._start_at)
        self.call_after_refresh(self.show_detail)

    def poll(self, is_changed: bool) -> None:
        self._is_stale |= is_changed
        is_resting = time.monotonic() < self._rest_until
        hold_ids = [hold for hold, run in self.session.pending.items() if run == self.run.id]
        if is_resting and hold_ids == self._hold_ids:
            return
        if self._is_stale and not self._catch_up():
            self.session.complain(f"{self.run.id} has been pruned.")
            self.session.post(GoBack())
            return
        if self.run.is_live and self.run.elapsed_ms // 1000 != self._second:
            self._second = self.run.elapsed_ms // 1000
            self.tree_view.refresh()  # Open spans grow even while nothing is recorded.
        if hold_ids != self._hold_ids:
            self._hold_ids = hold_ids
            self.tree_view.walk.hides_closing = self.tree_view.has_card = bool(hold_ids)
            self.show_holds(next_up(self.client.holds.pending(self.run.id)))
            self.tree_view.reload()
            self.show_detail()
        self._follow_question()
        self.fit_card()
        self.status_bar.show(self._status_line())
        super().poll(is_changed)

    def _follow_question(self) -> None:
        """Open the line once for each `input()`, and close it if that was answered elsewhere."""
        earlier, self._question = self._question, self.session.own_runs.question(self.run.id)
        if self._question is earlier:
            return
        if earlier and self.line.display and self.line.placeholder == asking(earlier):
            self.line.close()
        if self._question and not self.is_typing:
            self._run_keys.action_message()

    def _catch_up(self) -> bool:
        """False when the run is gone."""
        if not (found := self.client.runs.current(self.run)):
            return False
        self._is_stale = False
        earlier = self.tree_view.walk.latest
        self.run = found
        sending = self.client.traces.of(found).unsettled_writes()
        self._sending = [str(wording.of_intent(each)) for each in sending]
        if self.tree_view.catch_up(self.run):
            self.caught_up()
        if (partial_output := self.trace.partial_output()) != self._partial_output:
            self._partial_output = partial_output
            self.show_partial_output(partial_output)
        latest = self.tree_view.walk.latest
        # Painting takes the interpreter lock from the run, so a flood is painted less often.
        if self.run.is_live and earlier and latest and latest.seq - earlier.seq > _FLOOD_RECORDS:
            self._rest_until = time.monotonic() + _FLOOD_SECONDS
            self._is_stale = True
        return True

    def show_holds(self, shown: list[Hold]) -> None:
        self.hold_keys.show_holds(shown)

    def show_partial_output(self, partial_output: PartialOutput | None) -> None:
        """Under the tree, whose next record it will be."""
        bar, palette = self._partial_output_bar, self.palette
        lines = labels.last_lines(partial_output.text, _PARTIAL_ROWS) if partial_output else []
        bar.show(*(([(" ┊ ", palette.accent), (line, palette.faint)], []) for line in lines))
        bar.display, bar.styles.height = bool(lines), len(lines)

    def caught_up(self) -> None:
        self.show_detail()

    @property
    def state(self) -> str:
        is_waiting = self._hold_ids or self._question or self.run.awaits_message
        return "waiting" if self.run.is_live and is_waiting else self.run.status

    def heading(self) -> tuple[Pieces, Pieces]:
        palette, run = self.palette, self.run
        kind = "" if run.origin == "live" else f" · {run.origin}"
        about = f"{kind} · {run.id} · {labels.folder_name(run)}".removesuffix(" · ")
        left = [(labels.program_name(run), palette.strong), (about, palette.faint)]
        mark, style = palette.status(self.state)
        elapsed = f"{run.elapsed_ms // 1000} s" if run.is_live and run.elapsed_ms < 60_000 else None
        right = [(f" {mark} {self.state}", style)]
        return left, [*right, (f" {elapsed or figures.duration(run.elapsed_ms)}", palette.faint)]

    def _status_line(self) -> tuple[Pieces, Pieces]:
        palette, run, last = self.palette, self.run, self.tree_view.walk.latest
        result = self.session.own_runs.result(run.id)
        error = wording.failure(last.error) if last and last.kind == "cell" and last.error else ""
        if result and result.error and not (last and last.error and last.error.differences):
            error = " ".join(labels.error_text(result.error).split())
        line = (f" {run.current_status_line}", palette.plain)
        if error and not run.is_live and not self._hold_ids:
            line = (f" {error}", palette.status(run.status)[1])
        if self._question:
            key = [] if self.is_typing else self.hint("message", "answers")
            return [(f" {asking(self._question)}", palette.held)], key
        if not self._sending or self._hold_ids:
            return [line], []
        if not run.is_live:
            resume = f"{self.keymap.shown('resume')} resumes, and asks "
            advice = [(resume, palette.faint)] if self.offers("resume") else []
            return [(f" ? may have happened: {self._sending[0]}", palette.held)], advice
        return [line], fit(
            [(f" ◆ under way: {self._sending[0]} ", palette.mutate)],
            min(self.size.width // 2, len(self._sending[0]) + 15),
        )

    def _card_changed(self) -> None:
        self.fit_card()
        self.show_detail()

    def fit_card(self) -> None:
        """Put the card right under the newest record, indented as its row will be."""
        self.set_class(self.card.display, "held")
        self.set_class(self.focused is self.detail, "zoomed")
        width, height = self.trace_pane.size
        if not self.card.display or not height:
            self.tree_view.styles.height = "1fr"
            return
        review = self.hold_keys.review
        depth = len(review.hold.question.spans) if review else 0
        indent = self.tree_view.number_width + 2 + len(self.tree_view.indent_of(depth))
        indent = min(indent, max(0, width - 78))
        self.card.styles.margin = (0, 0, 0, indent)
        is_squeezed = self.focused is self.detail and not self.is_wide
        if not (is_squeezed or self.is_wide):
            # The details are about to give way. Without this the card's first frame is cut short.
            height += self.detail.region.height
        rows = self.card.fit(width - indent, height - (1 if is_squeezed else _TREE_ROWS_KEPT))
        above = len(self.tree_view.source.before(None, max(1, height - rows)))
        self.tree_view.styles.height = max(1, above)

    def on_descendant_focus(self) -> None:
        self.fit_card()
        if self.focused is self.tree_view and self.tree_view.is_at_card:
            self.show_detail()

    def on_window_moved(self, message: TraceTree.Moved) -> None:
        if message.window is self.tree_view:
            self.show_detail()

    def on_window_chosen(self) -> None:
        self.tree_view.set_folded(None)

    def show_detail(self, *, whole_run: bool = False) -> None:
        record, palette = self.tree_view.selected, self.palette
        review = self.hold_keys.review if self.tree_view.is_at_card and not whole_run else None
        held = review.as_shown(review.hold) if review else None
        whole_run = whole_run or record is None or record.kind == "cell"
        shown = (held or (self.run if whole_run else record), palette)
        # Someone who is reading a record must not have it swapped as the run goes on. A held call
        # is another matter: the details must never show one while the keys decide the next.
        is_reading = self.focused is self.detail and self.tree_view.is_following
        is_new_hold = held is not None and held.id != self._last_held
        if shown == self._detailed or (is_reading and not (is_new_hold or self._details_a_hold)):
            return
        self._detailed, self._details_a_hold = shown, held is not None
        if held:
            self._last_held = held.id
            caption(self.detail, f"Held call · {held.id}")
            self.detail.show(HeldDetails(palette).of(held))
        elif whole_run or record is None:
            caption(self.detail, "Summary")
            self.detail.show(SummaryPage(palette).of_run(self.client, self.run))
        else:
            caption(self.detail, f"#{record.seq} {_name_of(record)}")
            self.detail.show(SummaryPage(palette).of(self.trace, record))

    def restyle(self) -> None:
        self.show_detail()

    def action_summary(self) -> None:
        self.set_focus(self.tree_view)
        self.show_detail(whole_run=True)
        self._enter_detail()

    def action_zoom(self) -> None:
        if self.focused is self.detail:
            self.detail.set_folded(None)
        else:
            self.show_detail()  # Word of the cursor's last move may still be on its way.
            self._enter_detail()

    def reveal(self, record: Record, sought: str) -> None:
        """Open a record's details at the first line that holds `sought`."""
        self.set_focus(self.tree_view)
        self.tree_view.go_to(record)
        self.show_detail()
        self._enter_detail()
        self.call_after_refresh(self.detail.find, sought)

    def _enter_detail(self) -> None:
        self.add_class("zoomed")
        self.set_focus(self.detail)

    def is_worth_a_hint(self, key_id: str) -> bool:
        if key_id == "next_error":
            return self.run.status == "error"
        if key_id == "undo":
            return not self.session.client.writes.why_not_undoable(self.run)
        if key_id == "summary":
            record = self.tree_view.selected
            return not (self.run.is_live or (record and record.is_closing))
        return True

    def offers(self, key_id: str) -> bool:
        if key_id == "follow":
            return self.run.is_live
        if key_id == "fork":
            return self.run.abilities.can_replay and not self.run.is_live
        return super().offers(key_id)

    def action_fork(self) -> None:
        if record := self.tree_view.selected:

            def fork(program: str) -> None:
                start = self.client.starts.fork(self.run, record.seq, program.strip() or None)
                self.session.post(StartRun(start))

            self.line.ask(
                f"Fork at #{record.seq}: Enter for the recorded source, or name a file", fork
            )


def _name_of(record: Record) -> str:
    """An outside call goes by its action, since one effect carries them all."""
    is_outside = record.name in ("agent.call", "mcp.call")
    return (is_outside and record.meta.action) or record.name or record.kind
