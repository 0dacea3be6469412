"""The first screen: every run, with a preview of the selected one."""

from textual.app import ComposeResult
from textual.containers import Container, Vertical

from anyconsole.ui import drawing
from anyconsole.ui.details import SummaryPage
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.messages import (
    CompareRuns,
    OpenRun,
)
from anyconsole.ui.parts.run_keys import RunKeys
from anyconsole.ui.screens.page import Page
from anyconsole.ui.session import ConsoleSession
from anyconsole.ui.widgets.base import Bar, caption
from anyconsole.ui.widgets.outline import NodeTree
from anyconsole.ui.widgets.window import Window
from anyconsole.views import figures, labels
from anyruntime.client.runs import SORTS
from anyruntime.model.errors import UsageError
from anyruntime.model.runs import RunSummary

_FIGURES = {"started": 5, "duration": 10, "calls": 8, "writes": 8, "cost": 9}
_STATUS_COLUMNS = 14
_ROOM_FOR_ALL = 90

_COUNTED = 1_000
_HOW_TO_START = (
    "No runs yet. In a terminal, try:",
    "",
    "  anyconsole demo               a guided run; needs no account",
    "  anyconsole run agent.py       a program of your own",
    '  anyconsole chat --shell "…"   an LLM agent in this directory',
)


class RunList(Window[RunSummary]):
    """One line for each run, in columns."""

    def __init__(self, session: ConsoleSession) -> None:
        self._session = session
        self.listing = session.client.runs.listing()
        self.listing.folds_replays = True
        super().__init__(self.listing, id="runs")
        self.marked: list[RunSummary] = []
        self.is_pinned_to_top = True
        """Until the cursor is moved it stays on the first row, where new runs appear."""

    def reload(self) -> None:
        if self.is_pinned_to_top:
            self.select(None)
        else:
            super().reload()

    def move(self, by: int) -> None:
        super().move(by)
        self.is_pinned_to_top = False

    def to_first(self) -> None:
        self.is_pinned_to_top = True
        super().to_first()

    def to_last(self) -> None:
        self.is_pinned_to_top = False
        super().to_last()

    def headings(self, width: int) -> Pieces:
        palette, listing = self.palette, self.listing

        def heading(name: str) -> Pieces:
            word = "age" if name == "started" else name
            if name != listing.sort:
                return [(word, palette.faint)]
            return [(word + ("↓" if listing.is_descending else "↑"), palette.key)]

        cells = {name: heading(name) for name in (*SORTS, "title")}
        if _is_narrow(width - 2):
            cells["title"] = []
        return [(" ", palette.faint), *_columns(cells, width - 2, listing.sort)]

    def draw(self, item: RunSummary, width: int) -> Pieces:
        palette, run, totals = self.palette, item, item.totals
        state = labels.run_state(run, self._session.pending.values())
        mark, style = palette.status(state)
        is_marked = any(marked.id == run.id for marked in self.marked)
        title = (
            run.is_live and not run.awaits_message and run.current_status_line
        ) or labels.run_title(run)
        folder = labels.folder_name(run)
        replays = self.listing.replays_in(run)
        folded = f"+{figures.counted(replays, 'replay')} " if replays else ""
        queued = sum(each.waiting for each in self._session.queues if each.run.id == run.id)
        name_style = palette.faint if run.origin == "replay" else palette.strong
        cells = {
            "status": [(f"{mark} {state}", style)],
            "program": [
                ("= " if is_marked else "", palette.held),
                (labels.program_name(run), name_style),
            ],
            "title": [
                (folded + (folder and f"{folder}/ "), palette.faint),
                (f"◆ {queued:,} queued " if queued else "", palette.held),
                (title, palette.plain),
            ],
            "started": [(figures.short_age(run.started_at), palette.faint)],
            "duration": [(figures.duration(run.elapsed_ms), palette.faint)],
            "calls": [(f"{totals.effects:,}", palette.faint)],
            "writes": [(f"{run.sent:,}" if run.sent else "", palette.mutate)],
            "cost": [("unknown" if totals.unpriced else figures.cost(totals), palette.plain)],
        }
        return _columns(cells, width, self.listing.sort)


def _is_narrow(width: int) -> bool:
    """Then a title follows its program, in one column."""
    return width - _STATUS_COLUMNS - sum(_FIGURES.values()) < 56


def _columns(cells: dict[str, Pieces], width: int, sort: str) -> Pieces:
    # On a narrow screen, a run's folder and title are worth more than these.
    dropped = {"duration", "calls"} - {sort} if width < _ROOM_FOR_ALL else set()
    shown = {name: room for name, room in _FIGURES.items() if name not in dropped}
    right = [piece for name in shown for piece in drawing.spread([], cells[name], shown[name])]
    room = width - _STATUS_COLUMNS - drawing.width_of(right)
    status, space = drawing.fit(cells["status"], _STATUS_COLUMNS), drawing.fit([], 1)
    if _is_narrow(width):
        return status + drawing.fit(cells["program"] + space + cells["title"], room) + right
    named = drawing.fit(cells["program"], 20) + space + drawing.fit(cells["title"], room - 21)
    return status + named + right


class RunsScreen(Page):
    """The list, its filter and its order."""

    KIND = "runs"

    def __init__(self, session: ConsoleSession, start_at: RunSummary | None = None) -> None:
        self.list = RunList(session)
        super().__init__(session, self.list)
        self.parts = [RunKeys(session, self.line, lambda: self.list.selected)]
        self.list.empty_text = _HOW_TO_START
        self.preview = NodeTree(id="detail")
        self._headings = Bar()
        self._complaint_bar = Bar()
        self._pane = Vertical(self._complaint_bar, self._headings, self.list, id="list-pane")
        self._filter_text = ""
        self._complaint = ""
        self._count = 0
        self._previewed: object = None
        self._start_at = start_at

    def compose_body(self) -> ComposeResult:
        yield Container(self._pane, self.preview, id="panes")

    def on_mount(self) -> None:
        if self._start_at and self._start_at.origin == "replay":
            self.list.listing.folds_replays = False
        if self._start_at and self.list.listing.before(self._start_at, 1):
            self.list.is_pinned_to_top = False
            self.list.select(self._start_at)

    def poll(self, is_changed: bool) -> None:
        if is_changed:
            self._count = self.list.listing.count(_COUNTED)
            self.list.reload()
            self.restyle()
        elif any(run.is_live for run in self.list.rows):
            self.list.refresh()
        has_runs = bool(self._count or self._filter_text)
        self.preview.display = self._headings.display = has_runs
        self._headings.show((self.list.headings(self.list.size.width), []))
        count = figures.counted(self._count, "run").replace(f"{_COUNTED:,}", f"{_COUNTED:,}+")
        if any(map(self.list.listing.replays_in, self.list.rows)):
            count = f"{self.keymap.shown('toggle_replays')} shows replays · {count}"
        caption(self._pane, f"Runs · {self._filter_text}" if self._filter_text else "Runs", count)
        self._show_complaint()
        super().poll(is_changed)

    def _show_complaint(self) -> None:
        bar, said = self._complaint_bar, [(f" {self._complaint}", self.palette.error)]
        lines = list(drawing.wrap_pieces(said, max(20, self._pane.size.width), 1))
        bar.show(*((line, []) for line in lines))
        bar.display, bar.styles.height = bool(self._complaint), len(lines)

    def action_toggle_replays(self) -> None:
        self.list.listing.folds_replays = not self.list.listing.folds_replays
        self.poll(True)

    def on_window_moved(self, message: RunList.Moved) -> None:
        if message.window is self.list:
            self.restyle()

    def restyle(self) -> None:
        run, palette = self.list.selected, self.palette
        if (shown := (run, palette, self.session.pending, self.session.queues)) != self._previewed:
            self._previewed = shown
            caption(self.preview, f"{labels.program_name(run)} · {run.id}" if run else "")
            self.preview.show(SummaryPage(palette).of_run(self.client, run) if run else [])

    def is_worth_a_hint(self, key_id: str) -> bool:
        run = self.list.selected
        return not (key_id == "undo" and run and self.session.client.writes.why_not_undoable(run))

    def offers(self, key_id: str) -> bool:
        if key_id in ("open_run", "mark", "cycle_sort"):
            return self.list.selected is not None
        return bool(self.list.marked) if key_id == "compare" else super().offers(key_id)

    def on_window_chosen(self) -> None:
        self.action_open_run()

    def action_open_run(self) -> None:
        if self.focused is self.preview:
            self.preview.set_folded(None)
        elif run := self.list.selected:
            self.session.post(OpenRun(run))

    def action_filter_runs(self) -> None:
        example = "Filter: words, folder:app, status:parked, cost>0.10, writes>0, age<2d"
        self.line.ask(example, self._filter, self._filter_text, when_changed=self._filter)

    def _filter(self, text: str) -> None:
        try:
            self.list.listing.filter_by(text)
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
        listing = self.list.listing
        listing.sort = SORTS[(SORTS.index(listing.sort) + 1) % len(SORTS)]
        listing.is_descending = listing.sort not in ("status", "program")
        self._start_over()

    def action_reverse_sort(self) -> None:
        self.list.listing.is_descending = not self.list.listing.is_descending
        self._start_over()

    def action_mark(self) -> None:
        if run := self.list.selected:
            others = [marked for marked in self.list.marked if marked.id != run.id]
            self.list.marked = others if others != self.list.marked else [*others[-1:], run]
            self.list.refresh()

    def action_compare(self) -> None:
        """With one run marked, the other is the one under the cursor."""
        runs = {run.id: run for run in (*self.list.marked, self.list.selected) if run}
        if len(runs) < 2:
            self.session.say("Mark a second run, or move to it.")
        else:
            a, b = sorted(list(runs.values())[:2], key=lambda run: run.no)
            self.session.post(CompareRuns(a, b))
