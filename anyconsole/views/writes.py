"""A line of the account of writes. The text is raw: whoever shows it makes it displayable."""

import time

from anyconsole.views import labels
from anyruntime.model.undo import UNDO_PROGRAM
from anyruntime.model.writes import Write

_PLACES = {
    "console": "in the console",
    "cli": "by command",
    "api": "by callback",
    "plan": "in the list",
}


def program(write: Write) -> str:
    return "undo" if write.program == UNDO_PROGRAM else write.program


def outcome(write: Write) -> str:
    """A queued write is called so only while it waits."""
    return {"sent": "applied", "left out": "left out"}.get(write.queue or "", write.outcome)


def title(write: Write) -> str:
    text = f"{write.title} → {write.complaint}" if write.complaint else write.title
    return f"(demo) {text}" if write.is_demo else text


def when(write: Write) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(write.at))


def decider(write: Write, *, briefly: bool = False) -> str:
    """Who or what decided, and how."""
    approval = write.approval
    if approval and briefly:
        return "a rule" if approval.by == "rule" else approval.who or "you"
    if approval is None or approval.by == "rule":
        return labels.approver(approval, briefly=True)
    return f"{approval.who or 'you'} {_PLACES.get(approval.via or '', '')}".rstrip()
