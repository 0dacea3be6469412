"""What waits for a person, what they answer, and the writes that are on their way."""

import time
from typing import Any, Literal

import msgspec

from anyruntime.model.clues import Clues
from anyruntime.model.facts import Binding, Facts
from anyruntime.model.record import Approval, Title, Via
from anyruntime.model.values import Object

Reason = Literal["approval", "outcome_unknown", "budget", "guard", "secret", "consent"]

PROMPTS = ("secret", "consent")
"""Reasons that ask for something other than a judgment, and last only as long as the process."""


class Question(msgspec.Struct, frozen=True):
    """What a hold asks, with all that a person needs in order to answer."""

    effect: str
    reason: Reason
    input: Any
    """Masked. `digest` binds the literal."""
    digest: str
    facts: Facts
    note: str = ""
    """Why it asks, when that is not just because it writes."""
    spans: list[str] = []
    batch: str | None = None
    behind_masks: Object = {}
    """The fields of `input` in which a mask hides a stand-in, with the stand-in in its place.
    They tell another process as which account an edit would be sent."""


class Decision(msgspec.Struct, frozen=True):
    """The answer to a hold. `done` says that an uncertain write did happen."""

    decision: Literal["approve", "deny", "done"]
    reason: str | None = None
    edited: Object | None = None
    edited_binding: Binding | None = None
    rule: str | None = None
    """Set when a rule or an option answered, not a person."""
    at: float = msgspec.field(default_factory=time.time)
    via: Via | None = None
    who: str | None = None


class Hold(msgspec.Struct, frozen=True):
    """A call that waits for a person, bound to one position of one run."""

    id: str
    run: str
    position: str
    created_at: float
    question: Question
    answer: Decision | None = None
    duplicate_key: str | None = None
    """Equal for the same write in any run."""
    duplicates: str = ""
    """In words, the other runs that have sent this write or hold it."""
    clues: Clues | None = None
    """None until a front end has looked them up."""

    @property
    def note(self) -> str:
        return f"{self.question.note} {self.duplicates}".strip()

    def as_json(self) -> Object:
        question = self.question
        return {
            "id": self.id,
            "run": self.run,
            "effect": question.effect,
            "action": question.facts.action,
            "input": question.input,
            "reason": question.reason,
            "note": self.note,
            "createdAt": self.created_at,
            "sources": [source.as_json() for source in (self.clues or Clues()).sources],
        }


class Intent(msgspec.Struct, frozen=True):
    """A write that is about to be sent. Until a record settles it, its outcome is unknown."""

    effect: str
    action: str
    input: Any
    """The program's payload, masked and cut down to a brief."""
    signature: str
    approval: Approval | None
    edited: Object | None
    """What was sent in its place, as the person typed it, so that it can be sent again."""
    title: Title | None = None
    at: float | None = None
    """Seconds since the epoch. Like `title`, it is None where release 0.1.0 declared it."""
