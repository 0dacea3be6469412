"""A dry run's writes as a plan, and what a person chose to apply of it."""

from typing import NamedTuple

import msgspec

from anyruntime.model.holds import Question
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import Object

Footprint = dict[str, str | None]
"""By absolute path, a mark that changes when the entry does. None where there is no entry."""


class Terms(msgspec.Struct, frozen=True):
    """All that a step's approval is bound to."""

    digest: str
    action: str
    binding: Object
    """Less the state of its files, which earlier steps may change."""
    footprint: Footprint


class Step(msgspec.Struct, frozen=True):
    """A write that a dry run skipped, as a review shows it."""

    seq: int
    """Of its record in the dry run."""
    question: Question
    after_assumed: bool = False
    """The answer to an earlier step was made up, and this one may rest on it."""
    telltale: str | None = None
    """What in the payload looks as if it came from a made-up answer."""
    follows: int | None = None
    """The latest earlier step that changes one of this one's files."""
    replaces: bool = False
    """It has a destination, and something is there."""
    spent_by: str | None = None
    """The run that has sent it, or may have."""
    twins: str = ""
    """In words, any other runs that have sent the same write or hold it."""


class Plan(NamedTuple):
    """A dry run and its steps."""

    run: RunSummary
    steps: list[Step]
    applies: list[RunSummary]
    """The runs that have applied it, as far as they are stored."""


class PlanApproval(msgspec.Struct, frozen=True):
    """A person's one approval of a plan. It belongs to the run that applies it."""

    run: str
    """The dry run."""
    left_out: list[int]
    who: str
    at: float
