"""A line of the account of what runs have done to the world."""

from typing import Literal

import msgspec

from anyruntime.model.file_changes import ChangedFile
from anyruntime.model.plans import QueueState
from anyruntime.model.record import Approval, Envelope, Outcome, Record
from anyruntime.model.values import Object

Standing = Literal[Outcome, "pending", "approved"]
"""`approved`: decided, and not yet sent."""
Route = Literal["live", "skipped", "served"]
"""Where a write's answer came from: the gate and the world; a dry run, a plan that left it out or
a mock; or the record of another run."""

_LONGEST_COMPLAINT = 200


def route_of(write: Envelope) -> Route:
    meta, is_unmatched = write.meta, write.error and write.error.type == "mock_unmatched"
    if meta.mocked:
        return "served" if meta.mock is None else "skipped"
    return "skipped" if meta.dry_run or is_unmatched else "live"


def was_sent(write: Envelope, outcome: Outcome) -> bool:
    """Whether this run sent the write, or may have. One that failed with no answer never left."""
    if route_of(write) != "live" or outcome in ("refused", "queued"):
        return False
    return outcome != "failed" or write.error is None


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
    files: list[ChangedFile] | None = None
    """What it changed. None if the file history did not look."""
    queue: QueueState | None = None
    """Of a queued write. Once it is sent, the run that applied it has a write of its own."""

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
            **({"queue": self.queue} if self.queue else {}),
            **({"demo": True} if self.is_demo else {}),
            **({} if self.files is None else {"files": msgspec.to_builtins(self.files)}),
            "by": approval and approval.by,
            "via": approval and approval.via,
            "who": approval and approval.who,
            "decidedAt": approval and approval.at,
            "rule": approval and approval.rule,
        }


def shortened(complaint: str) -> str:
    """Scrub it first: a secret that is cut short would not be known later."""
    words = " ".join(complaint.split())
    return words[:_LONGEST_COMPLAINT] + "…" * (len(words) > _LONGEST_COMPLAINT)


def complaint_of(record: Record) -> str | None:
    """Why a write did not succeed, in the service's words or else by its status."""
    if record.meta.complaint or record.outcome not in ("failed", "unknown"):
        return record.meta.complaint
    match record.brief_output:
        case {"status": int(status)}:
            return f"{status} redirected" if 300 <= status < 400 else str(status)
        case {"isError": True, "content": [{"text": str(text)}, *_]}:
            return shortened(text)
    return None
