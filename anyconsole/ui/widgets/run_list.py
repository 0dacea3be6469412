"""The list of runs, read from the store a screenful at a time."""

from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.session import Session
from anyconsole.ui.widgets.window import Window
from anyconsole.views import figures, labels
from anyruntime.client.runs import SORTS
from anyruntime.model.runs import RunSummary

_FIGURES = {"started": 5, "duration": 10, "effects": 9, "writes": 8, "cost": 9}
_STATUS_COLUMNS = 14


class RunList(Window[RunSummary]):
    """One line for each run, in columns."""

    def __init__(self, session: Session) -> None:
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
        return [(" ", palette.faint), *_columns(cells, width - 2)]

    def draw(self, item: RunSummary, width: int) -> Pieces:
        palette, run, totals = self.palette, item, item.totals
        state = labels.run_state(run, self._session.pending.values())
        mark, style = palette.status(state)
        is_marked = any(marked.id == run.id for marked in self.marked)
        title = (run.is_live and run.current_status_line) or labels.run_title(run)
        replays = self.listing.replays_in(run)
        folded = f"+{figures.counted(replays, 'replay')} " if replays else ""
        name_style = palette.faint if run.origin == "replay" else palette.strong
        cells = {
            "status": [(f"{mark} {state}", style)],
            "program": [
                ("= " if is_marked else "", palette.held),
                (labels.program_name(run), name_style),
            ],
            "title": [(folded, palette.faint), (title, palette.plain)],
            "started": [(figures.short_age(run.started_at), palette.faint)],
            "duration": [(figures.duration(run.elapsed_ms), palette.faint)],
            "effects": [(f"{totals.effects:,}", palette.faint)],
            "writes": [(f"{run.sent:,}" if run.sent else "", palette.mutate)],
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
