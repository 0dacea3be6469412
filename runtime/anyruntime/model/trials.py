"""What rules that are not in force would have made of the past."""

from typing import NamedTuple

from anyruntime.model.facts import Ruling
from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import Object


class Change(NamedTuple):
    """A past call that a draft judges otherwise than the rules of its day did."""

    run: RunSummary
    record: Record
    action: str
    was: Ruling
    now: Ruling
    rule: str | None
    """The rule that would decide; None when reads pass and writes ask."""

    @property
    def you_denied(self) -> bool:
        return was_denied_by_a_person(self.record)

    @property
    def rank(self) -> tuple[int, bool, bool, bool]:
        """Lowest for what matters most: a write that was refused, and would pass unasked."""
        is_looser = self.was == "deny"
        direction = 0 if self.now == "allow" else 1 if is_looser else 2 if self.now == "deny" else 3
        return direction, not self.record.is_write, not self.you_denied, not is_looser

    def as_json(self) -> Object:
        return {
            "run": self.run.id,
            "seq": self.record.seq,
            "action": self.action,
            "was": self.was,
            "now": self.now,
            "rule": self.rule,
            "write": self.record.is_write,
            "youDenied": self.you_denied,
        }


class Trial(NamedTuple):
    """A draft, tried on the past."""

    changes: list[Change]
    """The most important first, and then the newest."""
    judged: int
    unjudged: int
    """Calls that kept no facts, and whose facts cannot be worked out again with certainty."""


class Coverage(NamedTuple):
    """The past calls that a pattern would have allowed."""

    calls: int
    denied: int
    """Those of them that a person denied, or left out of a plan."""
    is_whole: bool
    """False when only the newest calls were looked at."""


def was_denied_by_a_person(record: Record) -> bool:
    approval = record.approval
    if approval is None or (approval.by, approval.decision) != ("user", "deny"):
        return False
    # At an uncertain write, a denial says only not to send it again.
    return not record.meta.uncertain
