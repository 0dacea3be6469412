"""What taking back one write comes to."""

from collections.abc import Sequence
from typing import NamedTuple

from anyruntime.model.values import Object

CHANGED = "it has changed since"
AS_IT_WAS = "it is as it was before already"


class Send(NamedTuple):
    """An ordinary call."""

    effect: str
    payload: Object


class Step(NamedTuple):
    """The writes that take another back, and why any of it is left as it is."""

    writes: Sequence[Send] = ()
    why: str = ""


class Skip(Exception):
    """The write cannot be taken back without guessing. The message says why."""
