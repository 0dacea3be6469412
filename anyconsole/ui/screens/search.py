"""Which run touched this? Full-text search over every run's records."""

from textual.app import ComposeResult

from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.messages import (
    OpenRun,
)
from anyconsole.ui.screens.page import Page
from anyconsole.ui.session import ConsoleSession
from anyconsole.ui.widgets import record_rows
from anyconsole.ui.widgets.base import caption
from anyconsole.ui.widgets.window import Listed, Window
from anyconsole.views import figures, labels
from anyconsole.views.copies import Folded, folded
from anyruntime.client import Client
from anyruntime.client.history import Hit

_MOST_HITS = 500


class Hits(Window[Folded]):
    empty_text = ("Words, an address, a path or a URL: whatever a record might hold.",)

    def draw(self, item: Folded, width: int) -> Pieces:
        palette, (run, record, snippet) = self.palette, item.hit
        where = drawing.fit(
            [
                (run.id.removeprefix("run_")[:6], palette.faint),
                (f" {labels.program_name(run)}", palette.strong),
                (f" #{record.seq}", palette.faint),
            ],
            22,
        )
        pieces = record_rows.record_pieces(record, palette)
        # On a narrow screen the words that matched matter more than the record's subject.
        room = width // 3 if width > 110 else 10
        name = pieces[: 2 if record.kind == "begin" else 1]
        pieces = drawing.fit(
            record_rows.narrowed(record, pieces, room) if room > 10 else name, room
        )
        left = [*where, (" ", palette.faint), *pieces, (f" {snippet}", palette.plain)]
        mark = [(f" {item.mark}", palette.accent)] if item.mark else []
        age = (f" {figures.short_age(run.started_at)}", palette.faint)
        return drawing.spread(left, [*mark, age], width)


class SearchScreen(Page):
    """A question, and the records that answer it."""

    KIND = "search"

    def __init__(self, session: ConsoleSession) -> None:
        self.hits = Hits(id="list-pane")
        super().__init__(session, self.hits)
        self._text = ""
        self._progress = ""

    def compose_body(self) -> ComposeResult:
        yield self.hits

    def on_mount(self) -> None:
        caption(self.hits, "Search every run")
        self.call_later(self.action_new_search)

    def heading(self) -> tuple[Pieces, Pieces]:
        return [(self._progress, self.palette.faint)], []

    def action_new_search(self) -> None:
        self.line.ask("Search every run", self._search, self._text)

    def _search(self, text: str) -> None:
        self._text = text
        self.hits.source, self.hits.empty_text = Listed([]), ("Searching…",)
        self.hits.to_first()
        caption(self.hits, f"Search · {text}")

        def note_progress(done: int, total: int) -> None:
            self._progress = f"indexing {done:,} of {total:,} runs"

        def find(client: Client) -> list[Hit]:
            is_closing = self.session.closing.is_set
            try:
                return client.history.search(
                    text, limit=_MOST_HITS, should_stop=is_closing, progress=note_progress
                )
            finally:
                self._progress = ""

        def show(hits: list[Hit]) -> None:
            if text == self._text:
                shown = folded(hits)
                self.hits.source, self.hits.empty_text = Listed(shown), ("No record holds that.",)
                self.hits.to_first()
                count = figures.counted(len(shown), "record")
                caption(
                    self.hits,
                    f"Search · {text}",
                    f"the newest {count}" if len(hits) == _MOST_HITS else count,
                )

        self.session.in_background(find, show)

    def on_window_chosen(self) -> None:
        self.action_open_item()

    def action_open_item(self) -> None:
        if item := self.hits.selected:
            self.session.post(OpenRun(item.hit.run, item.hit.record))
