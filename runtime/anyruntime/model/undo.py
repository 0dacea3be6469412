"""What an undo is asked to do, and what taking back one write comes to."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from anyruntime.model.holds import PROMPTS, Question
from anyruntime.model.values import Object

UNDO_PROGRAM = "anyconsole:undo@v1"
NO_WAY_BACK = "This cannot be undone."
COMMAND_CAVEAT = "Only what it changes in the workspace can be undone; the rest cannot."
CHANGED = "it has changed since"
AS_IT_WAS = "it is as it was before already"


class UndoArgs(msgspec.Struct, frozen=True):
    """The args of an undo run."""

    run: str
    seqs: list[int] = []
    """Empty for all of the run's writes."""


class Send(NamedTuple):
    """One call that an undo makes."""

    effect: str
    payload: Object


class WayBack(NamedTuple):
    """The writes that take another back, and why any of it is left as it is."""

    writes: Sequence[Send] = ()
    why: str = ""


class Skip(Exception):
    """The write cannot be taken back without guessing. The message says why."""


def undo_caveat(question: Question) -> str:
    """What a card says about taking its write back. Nothing, if that will be possible."""
    facts = question.facts
    if not facts.mutates or facts.housekeeping or question.reason in PROMPTS:
        return ""
    return NO_WAY_BACK if facts.undo is None else facts.undo
