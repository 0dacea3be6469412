"""What a person who has walked away is told, and when."""

from collections.abc import Collection
from typing import Literal, Self

import msgspec

from anyruntime.model.holds import Hold
from anyruntime.model.result import Result
from anyruntime.model.runs import RunSummary

Event = Literal["hold", "error", "done"]

BURST_SECONDS = 30.0


class Notification(msgspec.Struct, frozen=True):
    """It names the run and the action, and never the payload: it may travel to a phone."""

    event: Event
    run: str
    program: str
    hold: str | None
    action: str | None
    text: str

    @classmethod
    def of_holds(cls, run: RunSummary, holds: list[Hold]) -> Self:
        first, action = holds[0], holds[0].question.facts.action
        more = f" and {len(holds) - 1:,} more" if holds[1:] else ""
        text = f"{run.program} waits for you: {action}{more} ({run.id})"
        return cls("hold", run.id, run.program, first.id, action, text)

    @classmethod
    def of_queue(cls, run: RunSummary, count: int) -> Self:
        writes = "1 queued write" if count == 1 else f"{count:,} queued writes"
        text = f"{run.program} has {writes} for you to review ({run.id})"
        return cls("hold", run.id, run.program, None, None, text)

    @classmethod
    def of_ending(cls, run: RunSummary, result: Result) -> Self | None:
        """None for a run that someone stopped, or that waits."""
        if result.status == "ok":
            return cls("done", run.id, run.program, None, None, f"{run.program} is done ({run.id})")
        if result.status in ("parked", "interrupted"):
            return None
        # Not the message, which may quote anything that the run has read.
        text = f"{run.program} failed with {(result.error or {}).get('type', '')[:80]} ({run.id})"
        return cls("error", run.id, run.program, None, None, text)


class Bursts:
    """Picks the holds to tell of: the first at once, and one that follows on its heels only if it
    is left waiting, since whoever answered the last is probably still there."""

    def __init__(self, known: Collection[str] = ()) -> None:
        self._told = set(known)
        self._untold_since: float | None = None
        self._quiet_from = float("-inf")

    def due(self, pending: Collection[str], now: float) -> list[str]:
        """Call at each look, with the ids of the holds that wait."""
        self._told.intersection_update(pending)
        untold = self.untold(pending)
        if not untold:
            self._untold_since = None
        elif self._untold_since is None:
            self._untold_since = now if now < self._quiet_from else now - BURST_SECONDS
        if pending:
            self._quiet_from = now + BURST_SECONDS
        if self._untold_since is None or now < self._untold_since + BURST_SECONDS:
            return []
        self._told.update(untold)
        self._untold_since = None
        return untold

    def untold(self, pending: Collection[str]) -> list[str]:
        return [hold for hold in pending if hold not in self._told]
