"""The list of runs, read from the store a screenful at a time."""

from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.widgets.window import Window
from anyconsole.views import figures, labels
from anyruntime.model.runs import RunSummary
from anyruntime.store import listing
from anyruntime.store.database import Store
from anyruntime.store.runs import select_runs

_FIGURES = {"started": 5, "duration": 10, "effects": 9, "writes": 8, "cost": 9}
_STATUS_COLUMNS = 14


class RunPages:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.filter = listing.RunFilter()
        self.sort = "started"
        self.is_descending = True

    def after(self, item: RunSummary | None, count: int) -> list[RunSummary]:
        ordering = (self.store, self.filter, self.sort, self.is_descending)
        return listing.page(*ordering, after=item, limit=count)

    def before(self, item: RunSummary | None, count: int) -> list[RunSummary]:
        ordering = (self.store, self.filter, self.sort, self.is_descending)
        return listing.page(*ordering, before=item, last=item is None, limit=count)

    def current(self, item: RunSummary) -> RunSummary | None:
        where = f"no = ? AND {self.filter.where}"
        return next(iter(select_runs(self.store, where, item.no, *self.filter.parameters)), None)


class RunList(Window[RunSummary]):
    def __init__(self, store: Store) -> None:
        self.pages = RunPages(store)
        super().__init__(self.pages, id="runs")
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
        palette, pages = self.palette, self.pages

        def heading(name: str) -> Pieces:
            word = "age" if name == "started" else name
            if name != pages.sort:
                return [(word, palette.faint)]
            return [(word + ("↓" if pages.is_descending else "↑"), palette.key)]

        cells = {name: heading(name) for name in (*listing.SORTS, "title")}
        if _is_narrow(width - 2):
            cells["title"] = []
        return [(" ", palette.faint), *_columns(cells, width - 2)]

    def draw(self, item: RunSummary, width: int) -> Pieces:
        palette, run, totals = self.palette, item, item.totals
        state = labels.run_state(run, self.console.pending.values())
        mark, style = palette.status(state)
        is_marked = any(marked.id == run.id for marked in self.marked)
        title = (run.is_live and run.current_status_line) or labels.run_title(run)
        cells = {
            "status": [(f"{mark} {state}", style)],
            "program": [
                ("= " if is_marked else "", palette.held),
                (labels.program_name(run), palette.strong),
            ],
            "title": [(title, palette.plain)],
            "started": [(figures.short_age(run.started_at), palette.faint)],
            "duration": [(figures.duration(run.elapsed_ms), palette.faint)],
            "effects": [(f"{totals.effects:,}", palette.faint)],
            "writes": [(f"{totals.writes:,}" if totals.writes else "", palette.mutate)],
            "cost": [("unknown" if totals.unpriced else figures.cost(totals), palette.plain)],
        }
        return _columns(cells, width)


def _is_narrow(width: int) -> bool:
    """Then a title follows its program, in one column."""
    return width - _STATUS_COLUMNS - sum(_FIGURES.values()) < 56


def _columns(cells: dict[str, Pieces], width: int) -> Pieces:
    right = [
        piece for name, room in _FIGURES.items() for piece in drawing.spread([], cells[name], room)
    ]
    room = width - _STATUS_COLUMNS - drawing.width_of(right)
    status, space = drawing.fit(cells["status"], _STATUS_COLUMNS), drawing.fit([], 1)
    if _is_narrow(width):
        return status + drawing.fit(cells["program"] + space + cells["title"], room) + right
    named = drawing.fit(cells["program"], 20) + space + drawing.fit(cells["title"], room - 21)
    return status + named + right
