"""A line of the account of what runs have done to the world."""

from typing import Literal

import msgspec

from anyruntime.model.record import Approval, Outcome
from anyruntime.model.values import Object

Standing = Literal[Outcome, "pending", "approved"]
"""`approved`: decided, and not yet sent."""


class Write(msgspec.Struct, frozen=True):
    """One real write, sent or still to be."""

    place: tuple[float, int, int]
    """Its time, then what orders those of one instant."""
    run: str
    program: str
    seq: int | None
    """None until it is on record."""
    action: str
    title: str
    outcome: Standing
    approval: Approval | None
    complaint: str | None = None
    is_demo: bool = False
    """It went to the demo's made-up service."""

    @property
    def at(self) -> float:
        return self.place[0]

    def as_json(self) -> Object:
        approval = self.approval
        return {
            "run": self.run,
            "seq": self.seq,
            "at": round(self.at, 3),
            "action": self.action,
            "title": self.title,
            "outcome": self.outcome,
            **({"complaint": self.complaint} if self.complaint else {}),
            **({"demo": True} if self.is_demo else {}),
            "by": approval and approval.by,
            "via": approval and approval.via,
            "who": approval and approval.who,
            "decidedAt": approval and approval.at,
            "rule": approval and approval.rule,
        }
