"""What did my agents change, and who let them? Every real write of every run."""

from textual.app import ComposeResult
from textual.containers import Vertical

from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.messages import OpenRun, StartRun
from anyconsole.ui.screens.page import Page
from anyconsole.ui.session import ConsoleSession
from anyconsole.ui.widgets.base import Bar, caption
from anyconsole.ui.widgets.window import Window
from anyconsole.views import figures, labels
from anyconsole.views import writes as words
from anyruntime.model.errors import UsageError
from anyruntime.model.moments import parse_moment
from anyruntime.model.writes import Write

_WIDE = 110
_FILTERS = ("since", "run", "action")


class WriteList(Window[Write]):
    empty_text = ("No writes. Whatever a run sends, or waits to send, appears here.",)

    def draw(self, item: Write, width: int) -> Pieces:
        palette, is_wide = self.palette, width > _WIDE
        outcome = words.outcome(item)
        is_faint = outcome in ("refused", "failed", "applied", "left out")
        style = palette.mutate if outcome == "changed" else palette.held
        left = [
            *drawing.fit([(outcome, palette.faint if is_faint else style)], 9),
            (words.title(item), palette.faint if is_faint else palette.plain),
        ]
        who = words.decider(item, briefly=not is_wide)
        program = drawing.fit([(f" {words.program(item)}", palette.strong)], 22) if is_wide else []
        when = words.when(item) if is_wide else figures.short_age(item.at)
        right = [
            *drawing.fit([(f" {who}", palette.faint)], 28 if is_wide else 10),
            *program,
            (f" {when:>3}", palette.faint),
        ]
        return drawing.spread(left, right, width)


class WritesScreen(Page):
    """The writes, newest first, over a line about the selected one."""

    KIND = "writes"

    def __init__(self, session: ConsoleSession) -> None:
        self.list = WriteList(session.client.writes.listing())
        super().__init__(session, self.list)
        self._about = Bar()
        self._pane = Vertical(self.list, self._about, id="list-pane")
        self._filter = ""
        self._top: tuple[float, int, int] | None = None

    def compose_body(self) -> ComposeResult:
        yield self._pane

    def on_mount(self) -> None:
        self.list.styles.height, self._about.styles.height = "1fr", 3
        caption(self._pane, "Writes")

    def poll(self, is_changed: bool) -> None:
        if is_changed:
            rows = self.list.rows
            # At the very top it stays at the top, where new writes appear.
            if self.list.cursor == 0 and rows and rows[0].place == self._top:
                self.list.to_first()
            else:
                self.list.reload()
            self._top = next((it.place for it in self.list.source.after(None, 1)), None)
            self.on_window_moved()
        super().poll(is_changed)

    def on_window_moved(self) -> None:
        about = decision = ""
        if write := self.list.selected:
            place = f"{write.run} #{write.seq}" if write.seq else write.run
            about = f" {write.action} · {words.program(write)} · {place}"
            approval = write.approval
            how = (
                words.decider(write)
                if approval and approval.by == "user"
                else labels.approver(approval)
            )
            told = (
                words.when(write),
                how and f"decided by {how}",
                approval.reason if approval else "",
            )
            decision = " " + " · ".join(filter(None, told))
        self._about.show(*(([(text, self.palette.faint)], []) for text in ("", about, decision)))

    def offers(self, key_id: str) -> bool:
        write = self.list.selected
        if key_id == "undo_write":
            return write is not None and write.outcome == "changed"
        return write is not None if key_id == "open_item" else super().offers(key_id)

    def action_filter_writes(self) -> None:
        self.line.ask("Filter: since:7d run:ID action:github.*", self._filter_by, self._filter)

    def _filter_by(self, text: str) -> None:
        given = {}
        for word in text.split():
            name, _, value = word.partition(":")
            if name not in _FILTERS or not value:
                raise UsageError(f"{word} is no filter. Write since:7d, run:ID or action:GLOB.")
            given[name] = value
        since, run, action = map(given.get, _FILTERS)
        self.list.source = self.client.writes.listing(
            parse_moment(since) if since else None,
            self.client.runs.find(run) if run else None,
            action,
        )
        self._filter = text.strip()
        self.list.to_first()
        caption(self._pane, f"Writes · {self._filter}" if self._filter else "Writes")

    def on_window_chosen(self) -> None:
        self.action_open_item()

    def action_open_item(self) -> None:
        if write := self.list.selected:
            with self.session.reporting():
                trace = self.client.traces.find(write.run)
                self.session.post(OpenRun(trace.run, trace.at(write.seq) if write.seq else None))

    def action_undo_write(self) -> None:
        if (write := self.list.selected) and write.seq:
            with self.session.reporting():
                run = self.client.runs.find(write.run)
                self.session.post(StartRun(self.client.writes.undo(run, [write.seq])))
