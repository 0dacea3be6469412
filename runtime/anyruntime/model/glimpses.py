"""What a call has produced before it has a record."""

from typing import Literal, NamedTuple

Kind = Literal["reply", "output"]


class Glimpse(NamedTuple):
    """A model's reply so far, or a command's latest output. No record or replay depends on it."""

    kind: Kind
    text: str
    after: int
    """The run's last record when this was taken. The next one makes it stale."""
