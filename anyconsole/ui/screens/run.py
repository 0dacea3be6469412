"""One run, live or past: status line, tree, the card of any hold, and details."""

import time

from textual.app import ComposeResult
from textual.containers import Container, Vertical

from anyconsole.ui.drawing import Pieces, fit
from anyconsole.ui.review import next_up
from anyconsole.ui.screens.acting import Acting
from anyconsole.ui.screens.browsing import Browsing
from anyconsole.ui.screens.deciding import Deciding
from anyconsole.ui.summary import SummaryPage
from anyconsole.ui.widgets.base import Bar, caption
from anyconsole.ui.widgets.outline import Outline
from anyconsole.ui.widgets.trace_tree import TraceTree
from anyconsole.views import figures, labels
from anyruntime.drivers import starts
from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary
from anyruntime.store import holds, intents
from anyruntime.store.records import Records
from anyruntime.store.runs import select_runs

_TREE_ROWS_KEPT = 3
_FLOOD_RECORDS = 50
_FLOOD_SECONDS = 0.4


class RunScreen(Deciding, Acting, Browsing):
    KIND = "run"

    def __init__(self, run: RunSummary, start_at: Record | None = None) -> None:
        super().__init__()
        self.run = run
        self.main = self.trace = TraceTree(Records(self.store, run.no), run)
        self.detail = Outline(id="detail")
        self.status_bar = Bar(id="status")
        self.trace_pane = Vertical(self.trace, self.card, id="trace-pane")
        self._start_at = start_at
        self._hold_ids: list[str] = []
        self._detailed: object = None
        self._is_stale = False
        self._rest_until = 0.0
        self._second = 0
        self._sending: list[str] = []

    @property
    def subject(self) -> RunSummary:
        return self.run

    def compose_body(self) -> ComposeResult:
        yield self.status_bar
        yield Container(self.trace_pane, self.detail, id="panes")

    def on_mount(self) -> None:
        self.trace.catch_up(self.run)
        if self._start_at:
            self.trace.go_to(self._start_at)

    def poll(self, is_changed: bool) -> None:
        self._is_stale |= is_changed
        is_resting = time.monotonic() < self._rest_until
        hold_ids = [hold for hold, run in self.console.pending.items() if run == self.run.id]
        if is_resting and hold_ids == self._hold_ids:
            return
        if self._is_stale and not self._catch_up():
            self.console.complain(f"{self.run.id} has been pruned.")
            self.console.go_back()
            return
        if self.run.is_live and self.run.elapsed_ms // 1000 != self._second:
            self._second = self.run.elapsed_ms // 1000
            self.trace.refresh()  # Open spans grow even while nothing is recorded.
        if hold_ids != self._hold_ids:
            self._hold_ids = hold_ids
            self.trace.walk.hides_closing = bool(hold_ids)
            self.show_holds(next_up(holds.pending(self.store, self.run.id)))
            self.trace.reload()
        self.fit_card()
        self.status_bar.show(self._status_line())
        super().poll(is_changed)

    def _catch_up(self) -> bool:
        """False when the run is gone."""
        if not (found := select_runs(self.store, "no = ?", self.run.no)):
            return False
        self._is_stale = False
        earlier = self.trace.walk.latest
        self.run = found[0]
        sending = intents.open_intents(self.store, self.run.no)
        self._sending = [labels.call_label(each.effect, each.input) for each in sending.values()]
        if self.trace.catch_up(self.run):
            self.caught_up()
        latest = self.trace.walk.latest
        # Painting takes the interpreter lock from the run, so a flood is painted less often.
        if self.run.is_live and earlier and latest and latest.seq - earlier.seq > _FLOOD_RECORDS:
            self._rest_until = time.monotonic() + _FLOOD_SECONDS
            self._is_stale = True
        return True

    def caught_up(self) -> None:
        self.show_detail()

    @property
    def state(self) -> str:
        return "waiting" if self.run.is_live and self._hold_ids else self.run.status

    def heading(self) -> tuple[Pieces, Pieces]:
        palette, run = self.console.palette, self.run
        kind = "" if run.origin == "live" else f" · {run.origin}"
        left = [(labels.program_name(run), palette.strong), (f"{kind} · {run.id}", palette.faint)]
        mark, style = palette.status(self.state)
        elapsed = f"{run.elapsed_ms // 1000} s" if run.is_live and run.elapsed_ms < 60_000 else None
        right = [(f" {mark} {self.state}", style)]
        return left, [*right, (f" {elapsed or figures.duration(run.elapsed_ms)}", palette.faint)]

    def _status_line(self) -> tuple[Pieces, Pieces]:
        palette, run, last = self.console.palette, self.run, self.trace.walk.latest
        result = self.console.host.results.get(run.id)
        error = result and result.error and labels.error_text(result.error)
        error = error or (str(last.error) if last and last.kind == "cell" and last.error else "")
        line = (f" {run.current_status_line}", palette.plain)
        if error and not run.is_live and not self._hold_ids:
            line = (f" {error}", palette.status(run.status)[1])
        if not self._sending or self._hold_ids:
            return [line], []
        if not run.is_live:
            resume = f"{self.console.keymap.shown('resume')} resumes, and asks "
            advice = [(resume, palette.faint)] if self.offers("resume") else []
            return [(f" ? may have happened: {self._sending[0]}", palette.held)], advice
        return [line], fit(
            [(f" ◆ under way: {self._sending[0]} ", palette.mutate)],
            min(self.size.width // 2, len(self._sending[0]) + 15),
        )

    def fit_card(self) -> None:
        """Put the card right under the newest record, indented as its row will be."""
        self.set_class(self.card.display, "held")
        self.set_class(self.focused is self.detail, "zoomed")
        width, height = self.trace_pane.size
        if not self.card.display or not height:
            self.trace.styles.height = "1fr"
            return
        depth = len(self.review.hold.question.spans) if self.review else 0
        indent = self.trace.number_width + 2 + len(self.trace.indent_of(depth))
        indent = min(indent, max(0, width - 78))
        self.card.styles.margin = (0, 0, 0, indent)
        rows = self.card.fit(width - indent, height - _TREE_ROWS_KEPT)
        self.trace.styles.height = max(1, len(self.trace.source.before(None, height - rows)))

    def on_descendant_focus(self) -> None:
        self.fit_card()

    def on_window_moved(self, message: TraceTree.Moved) -> None:
        if message.window is self.trace:
            self.show_detail()

    def on_window_chosen(self) -> None:
        self.trace.set_folded(None)

    def show_detail(self, *, whole_run: bool = False) -> None:
        row, palette = self.trace.selected, self.console.palette
        whole_run = whole_run or row is None or row.kind == "cell"
        shown = (self.run if whole_run else row, palette)
        # Someone who is reading a record must not have it swapped as the run goes on.
        if shown == self._detailed or (self.focused is self.detail and self.trace.is_following):
            return
        self._detailed = shown
        if whole_run or row is None:
            caption(self.detail, "Summary")
            self.detail.show(SummaryPage(palette).of_run(self.store, self.run))
        else:
            caption(self.detail, f"#{row.seq} {row.name or row.kind}")
            self.detail.show(SummaryPage(palette).of(self.trace.records, row))

    def restyle(self) -> None:
        self.show_detail()

    def action_summary(self) -> None:
        self.set_focus(self.trace)
        self.show_detail(whole_run=True)
        self.action_zoom()

    def action_zoom(self) -> None:
        if self.focused is self.detail:
            self.detail.set_folded(None)
            return
        self.add_class("zoomed")
        self.set_focus(self.detail)

    def offers(self, action: str) -> bool:
        if action == "follow":
            return self.run.is_live
        return not self.run.is_live if action == "fork" else super().offers(action)

    def action_fork(self) -> None:
        if row := self.trace.selected:

            def fork(program: str) -> None:
                plan = starts.fork(self.store, self.run, row.seq, program.strip() or None)
                self.console.launch(plan)

            self.ask(f"Fork at #{row.seq}: Enter for the recorded source, or name a file", fork)
