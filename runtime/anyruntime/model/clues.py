"""What a run's earlier records show about a write that waits. No verdict depends on it."""

import re
from typing import Literal, NamedTuple

from anyruntime.model.record import Record
from anyruntime.model.values import Object

Where = Literal["user", "field", "text"]
"""In the user's own words or program; as a whole value of a result; or inside a longer one."""


class FirstSeen(NamedTuple):
    """Where an address, an account number or a URL first appeared in a run, if it did."""

    value: str
    where: Where | None = None
    record: Record | None = None
    """None for the run's arguments."""

    @property
    def address(self) -> str:
        """The part that was looked for. That of a URL has no scheme, query or last slash."""
        is_url = re.match(r"(?i)https?://|www\.", self.value)
        return re.sub(r"(?i)^https?://|/?[?#].*|/$", "", self.value) if is_url else self.value

    def as_json(self) -> Object:
        # The arguments come before every record, so they count with the first.
        seq = self.record.seq if self.record else 1 if self.where else None
        return {"value": self.value, "seq": seq, "where": self.where}


class NamedId(NamedTuple):
    """An id that a write gives, and the name that an earlier result shows beside it."""

    id: str
    name: str
    seq: int


class Clues(NamedTuple):
    """All that a card adds from its run's earlier records."""

    sources: tuple[FirstSeen, ...] = ()
    names: tuple[NamedId, ...] = ()
    has_read_item: bool | None = None
    """Set where an undo needs the item's earlier state: whether the run has read that."""
    is_pending: bool = False
    """They are still being looked for."""

    @property
    def has_records(self) -> bool:
        return any(source.record for source in self.sources)
