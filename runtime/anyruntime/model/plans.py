"""A plan, which is a dry run's writes or a run's queue, and what a person chose to apply of it."""

from collections.abc import Container
from typing import Literal, NamedTuple

import msgspec

from anyruntime.model.facts import Binding, Facts, FileAccess
from anyruntime.model.holds import Question
from anyruntime.model.runs import RunSummary
from anyruntime.model.undo import UNDO_PROGRAM
from anyruntime.model.values import Object

Footprint = dict[str, str | None]
"""By absolute path, a mark that changes when the entry does. None where there is no entry."""
QueueState = Literal["waiting", "left out", "sent"]

STEPS_NOT_SENT = "StepsNotSent"
"""The error of an apply that ended with approved steps unsent."""
_MOST_NAMED = 20


class Terms(msgspec.Struct, frozen=True):
    """All that a step's approval is bound to."""

    digest: str
    action: str
    binding: Binding
    """Less the state of its files, which earlier steps may change."""
    footprint: Footprint
    duplicate_key: str | None = None
    """Of a queued step: what the same write has in any other run."""


class StepEdit(msgspec.Struct, frozen=True):
    """What a person wrote in place of a step's payload, and the facts that its card then showed."""

    payload: Object
    facts: Facts


class Step(msgspec.Struct, frozen=True):
    """A write that a dry run skipped or a run queued, as a review shows it."""

    seq: int
    """Of its record in the run that planned it."""
    question: Question
    after_assumed: bool = False
    """The answer to an earlier step was made up, and this one may rest on it."""
    telltale: str | None = None
    """What in the payload looks as if it came from a made-up answer."""
    follows: int | None = None
    """The latest earlier step that changes one of this one's files."""
    replaces: bool = False
    """It has a destination, and something is there."""
    same_as: int | None = None
    """An earlier step of the queue with the very same payload."""
    can_edit: bool = False
    edit: StepEdit | None = None
    state: QueueState | None = None
    """None for a dry run's step."""
    is_left_out: bool = False
    """An earlier review left it out, or it is doubtful and no review has taken it in."""
    spent_by: str | None = None
    """The run that has sent it, or may have."""
    duplicates: str = ""
    """In words, any other runs that have sent the same write or hold it."""

    @property
    def files(self) -> FileAccess:
        subject = self.question.facts.subject
        return subject if isinstance(subject, FileAccess) else FileAccess()

    @property
    def shown(self) -> Question:
        """Its question, with any edit."""
        if self.edit is None:
            return self.question
        edited = {"input": self.edit.payload, "facts": self.edit.facts}
        return msgspec.structs.replace(self.question, **edited)


class Plan(NamedTuple):
    """A run and its steps. Of a queue, those that were sent are not among them."""

    run: RunSummary
    steps: list[Step]
    applies: list[RunSummary]
    """The runs that have applied it, as far as they are stored."""
    is_queue: bool = False
    sent: int = 0
    """How many steps of a queue were sent already."""

    @property
    def left_out_before(self) -> list[int]:
        return [step.seq for step in self.steps if step.is_left_out]

    def blocked_by(self, left_out: Container[int]) -> dict[int, int]:
        """The steps of an undo that cannot go without one of `left_out`, each with that one.

        A file or a repository goes back through each of its states in turn."""
        blocked, stuck = {}, dict[str, int]()
        for step in self.steps if self.run.program == UNDO_PROGRAM else ():
            cause = step.seq if step.seq in left_out else None
            if not cause and (shared := stuck.keys() & step.files.names):
                cause = blocked[step.seq] = min(stuck[name] for name in shared)
            if cause and not step.spent_by:
                stuck |= dict.fromkeys(step.files.names, cause)
        return blocked


class WaitingQueue(NamedTuple):
    """A run whose queued writes wait for a review."""

    run: RunSummary
    waiting: int


class PlanApproval(msgspec.Struct, frozen=True):
    """A person's one approval of a plan. It belongs to the run that applies it."""

    run: str
    """The run that made the plan."""
    left_out: list[int]
    who: str
    at: float
    edits: dict[int, StepEdit] = {}
    last_seq: int | None = None
    """Of the last step that was reviewed, since a live run may go on adding to its queue."""

    @property
    def noun(self) -> str:
        """What a person calls the list that was approved."""
        return "plan" if self.last_seq is None else "queue"

    def keeps(self, seq: int) -> bool:
        return seq not in self.left_out and (self.last_seq is None or seq <= self.last_seq)


def writes_in_words(seqs: list[int]) -> str:
    """Such as "2 writes (#4, #7)"."""
    listed = ", ".join(f"#{seq}" for seq in seqs[:_MOST_NAMED])
    more = ", …" if len(seqs) > _MOST_NAMED else ""
    return f"{len(seqs):,} write{'' if len(seqs) == 1 else 's'} ({listed}{more})"
