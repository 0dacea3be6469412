"""The first screen: every run, with a preview of the selected one."""

from textual.app import ComposeResult
from textual.containers import Container, Vertical

from anyconsole.ui.drawing import Pieces
from anyconsole.ui.screens.acting import Acting
from anyconsole.ui.screens.compare import CompareScreen
from anyconsole.ui.summary import SummaryPage
from anyconsole.ui.widgets.base import Bar, caption
from anyconsole.ui.widgets.outline import Outline
from anyconsole.ui.widgets.run_list import RunList
from anyconsole.views import figures, labels
from anyruntime.model.errors import UsageError
from anyruntime.model.runs import RunSummary
from anyruntime.store import listing

_COUNTED = 1_000
_HOW_TO_START = (
    "No runs yet. In a terminal, try:",
    "",
    "  anyconsole demo               a guided run; needs no account",
    "  anyconsole run agent.py       a program of your own",
    '  anyconsole chat --shell "…"   an LLM agent in this directory',
)


class RunsScreen(Acting):
    KIND = "runs"

    def __init__(self, start_at: RunSummary | None = None) -> None:
        super().__init__()
        self.main = self.list = RunList(self.store)
        self.list.empty_text = _HOW_TO_START
        self.preview = Outline(id="detail")
        self._headings = Bar()
        self._pane = Vertical(self._headings, self.list, id="list-pane")
        self._filter_text = ""
        self._complaint = ""
        self._count = 0
        self._previewed: object = None
        self._start_at = start_at

    @property
    def subject(self) -> RunSummary | None:
        return self.list.selected

    def compose_body(self) -> ComposeResult:
        yield Container(self._pane, self.preview, id="panes")

    def on_mount(self) -> None:
        if self._start_at and self.list.pages.before(self._start_at, 1):
            self.list.is_pinned_to_top = False
            self.list.select(self._start_at)

    def poll(self, is_changed: bool) -> None:
        if is_changed:
            self._count = listing.count(self.store, self.list.pages.filter, _COUNTED)
            self.list.reload()
            self.restyle()
        elif any(run.is_live for run in self.list.rows):
            self.list.refresh()
        has_runs = bool(self._count or self._filter_text)
        self.preview.display = self._headings.display = has_runs
        self._headings.show((self.list.headings(self.list.size.width), []))
        count = figures.counted(self._count, "run").replace(f"{_COUNTED:,}", f"{_COUNTED:,}+")
        caption(self._pane, f"Runs · {self._filter_text}" if self._filter_text else "Runs", count)
        super().poll(is_changed)

    def heading(self) -> tuple[Pieces, Pieces]:
        return [(self._complaint, self.console.palette.error)], []

    def on_window_moved(self, message: RunList.Moved) -> None:
        if message.window is self.list:
            self.restyle()

    def restyle(self) -> None:
        run, palette = self.list.selected, self.console.palette
        if (shown := (run, palette, self.console.pending)) != self._previewed:
            self._previewed = shown
            caption(self.preview, f"{labels.program_name(run)} · {run.id}" if run else "")
            self.preview.show(SummaryPage(palette).of_run(self.store, run) if run else [])

    def offers(self, action: str) -> bool:
        if action in ("open_run", "mark", "cycle_sort"):
            return self.subject is not None
        return bool(self.list.marked) if action == "compare" else super().offers(action)

    def on_window_chosen(self) -> None:
        self.action_open_run()

    def action_open_run(self) -> None:
        if self.focused is self.preview:
            self.preview.set_folded(None)
        elif run := self.subject:
            self.console.open_run(run)

    def action_filter_runs(self) -> None:
        example = "Filter: words, status:parked, program:triage, cost>0.10, writes>0, age<2d"
        self.ask(example, self._filter, self._filter_text, on_change=self._filter)

    def _filter(self, text: str) -> None:
        try:
            self.list.pages.filter = listing.parse_filter(text)
            self._filter_text, self._complaint = text.strip(), ""
        except UsageError as error:
            self._complaint = str(error)
        self.list.empty_text = ("No run matches.",) if self._filter_text else _HOW_TO_START
        self._start_over()

    def _start_over(self) -> None:
        self.list.to_first()
        self.poll(True)

    def action_back(self) -> None:
        if self.focused is not self.preview:
            self._filter("")
        super().action_back()

    def action_cycle_sort(self) -> None:
        pages, sorts = self.list.pages, list(listing.SORTS)
        pages.sort = sorts[(sorts.index(pages.sort) + 1) % len(sorts)]
        pages.is_descending = pages.sort not in ("status", "program")
        self._start_over()

    def action_reverse_sort(self) -> None:
        self.list.pages.is_descending = not self.list.pages.is_descending
        self._start_over()

    def action_mark(self) -> None:
        if run := self.subject:
            others = [marked for marked in self.list.marked if marked.id != run.id]
            self.list.marked = others if others != self.list.marked else [*others[-1:], run]
            self.list.refresh()

    def action_compare(self) -> None:
        """With one run marked, the other is the one under the cursor."""
        runs = {run.id: run for run in (*self.list.marked, self.subject) if run}
        if len(runs) < 2:
            self.console.say("Mark a second run, or move to it.")
        else:
            self.app.push_screen(
                CompareScreen(*sorted(list(runs.values())[:2], key=lambda r: r.no))
            )
