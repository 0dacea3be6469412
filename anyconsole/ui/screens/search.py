"""Which run touched this? Full-text search over every run's records."""

from textual.app import ComposeResult

from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.screens.page import Page
from anyconsole.ui.widgets import record_rows
from anyconsole.ui.widgets.base import caption
from anyconsole.ui.widgets.window import Listed, Window
from anyconsole.views import figures, labels
from anyruntime.analysis import search
from anyruntime.analysis.search import Hit
from anyruntime.store.database import Store

_MOST_HITS = 500


class Hits(Window[Hit]):
    empty_text = ("Words, an address, a path or a URL: whatever a record might hold.",)

    def draw(self, item: Hit, width: int) -> Pieces:
        palette, run = self.palette, item.run
        where = drawing.fit(
            [
                (run.id.removeprefix("run_")[:6], palette.faint),
                (f" {labels.program_name(run)}", palette.strong),
                (f" #{item.row.seq}", palette.faint),
            ],
            22,
        )
        record = record_rows.record_pieces(item.row, palette)
        # On a narrow screen the words that matched matter more than the record's subject.
        room = width // 3 if width > 110 else 10
        name = record[: 2 if item.row.kind == "begin" else 1]
        record = drawing.fit(
            record_rows.narrowed(item.row, record, room) if room > 10 else name, room
        )
        left = [*where, (" ", palette.faint), *record, (f" {item.snippet}", palette.plain)]
        return drawing.spread(
            left, [(f" {figures.short_age(run.started_at)}", palette.faint)], width
        )


class SearchScreen(Page):
    KIND = "search"

    def __init__(self) -> None:
        super().__init__()
        self.main = self.hits = Hits(id="list-pane")
        self._text = ""
        self._progress = ""

    def compose_body(self) -> ComposeResult:
        yield self.hits

    def on_mount(self) -> None:
        caption(self.hits, "Search every run")
        self.call_later(self.action_new_search)

    def heading(self) -> tuple[Pieces, Pieces]:
        return [(self._progress, self.console.palette.faint)], []

    def action_new_search(self) -> None:
        self.ask("Search every run", self._search, self._text)

    def _search(self, text: str) -> None:
        self._text = text
        self.hits.source, self.hits.empty_text = Listed([]), ("Searching…",)
        self.hits.to_first()
        caption(self.hits, f"Search · {text}")

        def note_progress(done: int, total: int) -> None:
            self._progress = f"indexing {done:,} of {total:,} runs"

        def find(store: Store) -> list[Hit]:
            search.catch_up(store, self.console.is_closing, note_progress)
            self._progress = ""
            return search.search(store, text, limit=_MOST_HITS)

        def show(hits: list[Hit]) -> None:
            if text == self._text:
                self.hits.source, self.hits.empty_text = Listed(hits), ("No record holds that.",)
                self.hits.to_first()
                count = figures.counted(len(hits), "record")
                caption(
                    self.hits,
                    f"Search · {text}",
                    f"the newest {count}" if len(hits) == _MOST_HITS else count,
                )

        self.console.in_background(find, show)

    def on_window_chosen(self) -> None:
        self.action_open_item()

    def action_open_item(self) -> None:
        if hit := self.hits.selected:
            self.console.open_run(hit.run, hit.row)
