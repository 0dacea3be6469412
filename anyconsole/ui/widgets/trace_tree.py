"""A run's records as a tree by span, drawn from the store a screenful at a time."""

from textual.widget import Widget

from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.session import ConsoleSession
from anyconsole.ui.widgets import record_rows
from anyconsole.ui.widgets.base import caption
from anyconsole.ui.widgets.window import Window
from anyconsole.views import figures
from anyruntime.client.traces import Only, Trace
from anyruntime.model.record import Record, Totals
from anyruntime.model.runs import RunSummary

_GUIDES_SHOWN = 8


class TreeWalk:
    """The source of a tree's lines: every record that is neither folded away nor hidden upkeep."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.shows_upkeep = False
        self.folds_by_default = False
        self._toggled: set[int] = set()
        self.hides_closing = False
        """While a hold is open, its card takes the place of the run's last record."""
        self.latest: Record | None = None
        self._ends: dict[int, Record] = {}

    @property
    def _only(self) -> Only:
        return "all" if self.shows_upkeep else "no upkeep"

    def is_hidden_upkeep(self, record: Record) -> bool:
        if self.shows_upkeep or record.kind != "effect":
            return False
        return not self.trace.between(record.seq - 1, record.seq + 1, 1, "no upkeep")

    def catch_up(self) -> bool:
        """Look for new records, and say whether there are any."""
        earlier, self.latest = self.latest, self.trace.last()
        if earlier and earlier.kind == "cell" and earlier != self.latest:
            self._ends.clear()  # A resume has reopened the spans that were closed for it.
        return earlier != self.latest

    def is_folded(self, seq: int) -> bool:
        return self.folds_by_default != (seq in self._toggled)

    def set_folded(self, seq: int, folded: bool) -> None:
        if folded != self.is_folded(seq):
            self._toggled ^= {seq}

    def toggle_all(self) -> None:
        self.folds_by_default = not self.folds_by_default
        self._toggled.clear()

    def reveal(self, record: Record) -> Record:
        """Unfold down to `record`, and return the row that shows it."""
        if record.kind == "end" and not self._is_shown(record):
            record = self.trace.at(record.pair or 0) or record
        self.shows_upkeep |= self.is_hidden_upkeep(record)
        for seq in self._enclosing(record):
            self.set_folded(seq, False)
        return record

    def end_of(self, span: Record) -> Record | None:
        if span.pair is None:
            return None
        if span.pair not in self._ends and (end := self.trace.at(span.pair)):
            if len(self._ends) > 1000:
                self._ends.clear()
            self._ends[span.pair] = end
        return self._ends.get(span.pair)

    def totals_of(self, span: Record) -> Totals:
        return (self.end_of(span) or self.latest or span).totals.since(span.totals)

    def _is_shown(self, record: Record) -> bool:
        if record.kind == "end":
            return record.is_error and not record.is_forced_end
        return not (record.kind == "cell" and self.hides_closing)

    def _enclosing(self, record: Record) -> list[int]:
        if not (self._toggled or self.folds_by_default):
            return []
        own = [record.pair] if record.kind == "end" and record.pair else []
        return [span.seq for span in self.trace.ancestors(record)] + own

    def _stand_in(self, record: Record) -> Record:
        """The outermost folded span around `record`, or else `record`."""
        folded = next(filter(self.is_folded, self._enclosing(record)), None)
        return (folded and self.trace.at(folded)) or record

    def current(self, item: Record) -> Record | None:
        record = self.trace.at(item.seq)
        record = record and self._stand_in(record)
        is_shown = record and self._is_shown(record) and not self.is_hidden_upkeep(record)
        return record if is_shown else None

    def after(self, item: Record | None, count: int) -> list[Record]:
        found: list[Record] = []
        while len(found) < count:
            seq = item.seq if item else 0
            if item and item.kind == "begin" and self.is_folded(seq):
                if item.pair is None:
                    break
                seq = item.pair
            page = self.trace.after(seq, count - len(found) + 4, self._only)
            for item in page:
                if self._is_shown(item):
                    found.append(item)
                if item.kind == "begin" and self.is_folded(item.seq):
                    break
            if not page:
                break
        return found[:count]

    def before(self, item: Record | None, count: int) -> list[Record]:
        found: list[Record] = []
        if item is None and (last := self.trace.before(None, 1, self._only)):
            item = self._stand_in(last[0])
            found += [item] if self._is_shown(item) else []
        while item and len(found) < count:
            limit = count - len(found) + 4
            page = self.trace.before(item.seq, limit, self._only)
            for item in page:
                if item.kind == "end" and item.pair and self.is_folded(item.pair):
                    item = self.trace.at(item.pair)
                    found += [item] if item else []
                    break
                if self._is_shown(item):
                    found.append(item)
            if not page:
                break
        return found[:count][::-1]


class Filtered:
    """Some of a run's records, as a flat list."""

    def __init__(self, trace: Trace, only: Only) -> None:
        self._trace, self._only = trace, only

    def after(self, item: Record | None, count: int) -> list[Record]:
        return self._trace.after(item.seq if item else 0, count, self._only)

    def before(self, item: Record | None, count: int) -> list[Record]:
        return self._trace.before(item.seq if item else None, count, self._only)[::-1]

    def current(self, item: Record) -> Record | None:
        return next(iter(self._trace.between(item.seq - 1, item.seq + 1, 1, self._only)), None)


class TraceTree(Window[Record]):
    """Follows the newest record until the cursor is moved."""

    def __init__(self, session: ConsoleSession, run: RunSummary) -> None:
        self.trace = session.client.traces.of(run)
        self.walk = TreeWalk(self.trace)
        super().__init__(self.walk, id="tree")
        self._session = session
        self.run = run
        self.is_following = True
        self.filter_name = ""
        self.has_card = False
        self._seen_up_to = 0
        self._first_assumed: int | None = None
        self._writes_scanned = 0

    @property
    def is_at_card(self) -> bool:
        """A held call is the newest step of the run, so following it ends there."""
        return self.has_card and self.is_following and not self.filter_name

    @property
    def shows_cursor(self) -> bool:
        return not self.is_at_card

    @property
    def errors(self) -> Only:
        return "errors" if self.walk.shows_upkeep else "errors, no upkeep"

    def toggle_upkeep(self) -> None:
        self.walk.shows_upkeep = not self.walk.shows_upkeep
        self.reload()

    def catch_up(self, run: RunSummary) -> bool:
        """Take in new records, and say whether they or the run's state changed anything."""
        is_changed = self.walk.catch_up() or run != self.run
        self.run = run
        if is_changed:
            self._find_assumed()
            self.reload()
        return is_changed

    def _find_assumed(self) -> None:
        """Off this thread, since a run may have a great many writes to look through."""
        newest = self.trace.before(None, 1, "writes")
        if self._first_assumed or not newest or newest[0].seq == self._writes_scanned:
            return
        after, self._writes_scanned = self._writes_scanned, newest[0].seq

        def note(found: list[Record]) -> None:
            if found:
                self._first_assumed = min(found[0].seq, self._first_assumed or found[0].seq)
                self.refresh()

        self._session.in_background(
            lambda client: client.traces.of(self.run).after(after, 1, "assumed writes"), note
        )

    def reload(self) -> None:
        if self.is_following:
            self.to_last()
        else:
            super().reload()
        self._caption_again()

    def move(self, by: int) -> None:
        earlier = self.selected
        super().move(by + (self.is_at_card and by < 0))
        if self.has_card and by > 0 and self.selected == earlier:
            self.to_last()
        else:
            self._stop_following()

    def to_first(self) -> None:
        super().to_first()
        self._stop_following()

    def to_last(self) -> None:
        self._follow(True)
        super().to_last()
        self._seen_up_to = self.walk.latest.seq if self.walk.latest else 0
        self._caption_again()

    def toggle_following(self) -> None:
        if self.is_following:
            self._stop_following()
        else:
            self.to_last()

    def _stop_following(self) -> None:
        self._follow(False)
        self._caption_again()

    def _follow(self, is_following: bool) -> None:
        if self.has_card and is_following != self.is_following:
            self.post_message(self.Moved(self))
            self.refresh()
        self.is_following = is_following

    def _caption_again(self) -> None:
        latest = self.walk.latest.seq if self.walk.latest else 0
        parts = [f"#{self.selected.seq:,} of {latest:,}"] if self.selected else []
        if self.is_at_card:
            parts = [f"held after #{latest:,}" if latest else "held"]
        elif self.run.is_live:
            unseen = latest - self._seen_up_to
            parts.append(
                "following"
                if self.is_following
                else f"{unseen:,} new since you paused"
                if unseen
                else "paused"
            )
        applied = self._session.client.plans.count_sent(self.run)
        tally = " · ".join(figures.run_tally(self.run, applied))
        if not self.filter_name:
            key = self._session.keymap.shown("toggle_upkeep")
            self.empty_text = (f"Nothing but upkeep yet. {key} shows it.",) if latest else ()
            parts.insert(0, f"{key} {'hides' if self.walk.shows_upkeep else 'shows'} upkeep")
        if isinstance(self.parent, Widget):
            caption(self.parent, self.filter_name or tally, " · ".join(parts))

    def show_only(self, name: str, only: Only) -> None:
        self.filter_name, self.source = name, Filtered(self.trace, only)
        self.empty_text = ("No such records. Esc shows them all again.",)
        self.reload()

    def show_all(self) -> None:
        self.filter_name, self.source, self.empty_text = "", self.walk, ()
        if self.selected and not self.is_following:
            self.go_to(self.selected)
        self.reload()

    def go_to(self, record: Record) -> None:
        if self.source.current(record) is None:
            self.filter_name, self.source = "", self.walk
        self.select(self.walk.reveal(record) if self.source is self.walk else record)
        self._stop_following()

    def jump(self, only: Only, *, backwards: bool) -> bool:
        """Go to the next record of these, wrapping around at the end."""
        matching = Filtered(self.trace, only)
        step = matching.before if backwards else matching.after
        found = step(None if self.is_at_card else self.selected, 1) or step(None, 1)
        if found:
            self.go_to(found[0])
        return bool(found)

    def set_folded(self, folded: bool | None) -> None:
        """None toggles. Away from an open span's own row, folding goes to the span around it."""
        record = self.selected
        if record is None or self.source is not self.walk:
            return
        is_span = record.kind == "begin"
        if is_span and folded != self.walk.is_folded(record.seq):
            self.walk.set_folded(record.seq, not self.walk.is_folded(record.seq))
            self.select(record, self.cursor)
        elif folded is not False:
            enclosing = record.pair if record.kind == "end" else record.parent
            if parent := self.trace.at(enclosing or 0):
                self.walk.set_folded(parent.seq, folded is None)
                above = [shown.seq for shown in self.rows]
                self.select(parent, above.index(parent.seq) if parent.seq in above else 0)
        self._stop_following()

    def toggle_all(self) -> None:
        self.walk.toggle_all()
        self.reload()

    def indent_of(self, depth: int) -> str:
        if depth <= _GUIDES_SHOWN:
            return "│ " * depth
        return f"…{depth} ".rjust(6) + "│ " * (_GUIDES_SHOWN - 3)

    @property
    def number_width(self) -> int:
        return max(2, len(str(self.walk.latest.seq if self.walk.latest else 0)))

    def draw(self, item: Record, width: int) -> Pieces:
        palette, walk, record = self.palette, self.walk, item
        ended_ms = record.meta.t
        length_ms = record.meta.dur_ms if record.kind == "effect" else None
        if record.kind == "begin":
            end, is_folded = walk.end_of(record), walk.is_folded(record.seq)
            mark = "▫" if record.pair == record.seq + 1 else "▸" if is_folded else "▾"
            body = record_rows.span_title(record, palette, mark)
            notes = record_rows.span_notes(record, end, walk.totals_of(record), is_folded, palette)
            if end:
                ended_ms, length_ms = end.meta.t, end.meta.dur_ms
            elif ended_ms is not None:
                ended_ms, length_ms = self.run.elapsed_ms, max(0, self.run.elapsed_ms - ended_ms)
        else:
            body = record_rows.record_pieces(record, palette)
            notes = record_rows.effect_notes(record, palette) if record.kind == "effect" else []
        is_timed = length_ms is not None and (length_ms or record.kind == "begin")
        notes.append((f" {figures.duration(length_ms or 0) if is_timed else '':>7}", palette.faint))
        if width >= 70 and ended_ms is not None:
            bar_width = 6 if width < 84 else width // 8
            # A served record keeps its duration, but took none of this run's time.
            took_ms = 0 if record.meta.mocked else length_ms or 0
            lead, bar, trail = record_rows.waterfall(
                ended_ms - took_ms, took_ms, self.run.elapsed_ms, bar_width
            )
            notes += [(f" {lead}", palette.guide), (bar, body[0][1]), (trail, palette.guide)]
        # What follows an assumed write rests on that assumption.
        rests = self._first_assumed is not None and record.seq > self._first_assumed
        depth = record.depth + (record.kind == "end") if self.source is walk else 0
        left = [
            (f"{record.seq:>{self.number_width}}", palette.faint),
            ("~" if rests else " ", palette.held),
            (self.indent_of(depth), palette.guide),
        ]
        body = record_rows.narrowed(record, body, width - drawing.width_of(left + notes))
        return drawing.spread(left + body, notes, width)
