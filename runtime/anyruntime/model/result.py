"""How a run ended."""

from dataclasses import dataclass
from typing import Any

from anyruntime.model.errors import Status


@dataclass(frozen=True)
class Result:
    """How a run ended, and its value."""

    status: Status
    run_id: str
    duration_ms: int
    fuel_used: int
    value: Any
    error: dict[str, Any] | None
    """`{type, message, traceback?}`"""
    queued: int | None = None
    """How many writes it has queued. None unless it was told to queue."""

    def as_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "traceRef": self.run_id,
            "durationMs": self.duration_ms,
            "fuelUsed": self.fuel_used,
            "value": self.value,
            "error": self.error,
            **({} if self.queued is None else {"queued": self.queued}),
        }
