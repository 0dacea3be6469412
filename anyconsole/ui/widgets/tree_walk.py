"""Which records of a run are in sight, given its folds. Each step costs a few indexed reads."""

from anyruntime.model.record import Record, Totals
from anyruntime.store.records import Records


class TreeWalk:
    def __init__(self, records: Records) -> None:
        self.records = records
        self.folds_by_default = False
        self._toggled: set[int] = set()
        self.hides_closing = False
        """While a hold is open, its card takes the place of the run's last record."""
        self.latest: Record | None = None
        self._ends: dict[int, Record] = {}

    def catch_up(self) -> bool:
        """Look for new records, and say whether there are any."""
        earlier, self.latest = self.latest, self.records.last()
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

    def reveal(self, row: Record) -> Record:
        """Unfold down to `row`, and return the row that shows it."""
        if row.kind == "end" and not self._is_shown(row):
            row = self.records.row(row.pair or 0) or row
        for seq in self._enclosing(row):
            self.set_folded(seq, False)
        return row

    def end_of(self, span: Record) -> Record | None:
        if span.pair is None:
            return None
        if span.pair not in self._ends and (end := self.records.row(span.pair)):
            if len(self._ends) > 1000:
                self._ends.clear()
            self._ends[span.pair] = end
        return self._ends.get(span.pair)

    def totals_of(self, span: Record) -> Totals:
        return (self.end_of(span) or self.latest or span).totals.since(span.totals)

    def _is_shown(self, row: Record) -> bool:
        if row.kind == "end":
            return row.is_error and not row.is_forced_end
        return not (row.kind == "cell" and self.hides_closing)

    def _enclosing(self, row: Record) -> list[int]:
        if not (self._toggled or self.folds_by_default):
            return []
        own = [row.pair] if row.kind == "end" and row.pair else []
        return [span.seq for span in self.records.ancestors(row)] + own

    def _stand_in(self, row: Record) -> Record:
        """The outermost folded span around `row`, or else `row`."""
        folded = next(filter(self.is_folded, self._enclosing(row)), None)
        return (folded and self.records.row(folded)) or row

    def current(self, item: Record) -> Record | None:
        row = self.records.row(item.seq)
        row = row and self._stand_in(row)
        return row if row and self._is_shown(row) else None

    def after(self, item: Record | None, count: int) -> list[Record]:
        found: list[Record] = []
        while len(found) < count:
            seq = item.seq if item else 0
            if item and item.kind == "begin" and self.is_folded(seq):
                if item.pair is None:
                    break
                seq = item.pair
            page = self.records.select("seq > ?", seq, limit=count - len(found) + 4)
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
        if item is None and (last := self.records.last()):
            item = self._stand_in(last)
            found += [item] if self._is_shown(item) else []
        while item and len(found) < count:
            limit = count - len(found) + 4
            page = self.records.select("seq < ?", item.seq, limit=limit, backwards=True)
            for item in page:
                if item.kind == "end" and item.pair and self.is_folded(item.pair):
                    item = self.records.row(item.pair)
                    found += [item] if item else []
                    break
                if self._is_shown(item):
                    found.append(item)
            if not page:
                break
        return found[:count][::-1]


class Filtered:
    """The records that meet a condition, as a flat list."""

    def __init__(self, records: Records, where: str, *parameters: object) -> None:
        self._records = records
        self._where = where
        self._parameters = parameters

    def _select(self, test: str, seq: int, count: int, backwards: bool = False) -> list[Record]:
        where = f"{self._where} AND seq {test} ?"
        return self._records.select(where, *self._parameters, seq, limit=count, backwards=backwards)

    def after(self, item: Record | None, count: int) -> list[Record]:
        return self._select(">", item.seq if item else 0, count)

    def before(self, item: Record | None, count: int) -> list[Record]:
        return self._select("<", item.seq if item else 2**62, count, backwards=True)[::-1]

    def current(self, item: Record) -> Record | None:
        return next(iter(self._select("=", item.seq, 1)), None)
