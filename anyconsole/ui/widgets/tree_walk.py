"""Which records of a run are in sight, given its folds. Each step costs a few indexed reads."""

from anyruntime.client.traces import Only, Trace
from anyruntime.model.record import Record, Totals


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
        return "all" if self.shows_upkeep else "story"

    def is_hidden_upkeep(self, record: Record) -> bool:
        if self.shows_upkeep or record.kind != "effect":
            return False
        return not self.trace.between(record.seq - 1, record.seq + 1, 1, "story")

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
