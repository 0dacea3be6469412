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

    def as_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "traceRef": self.run_id,
            "durationMs": self.duration_ms,
            "fuelUsed": self.fuel_used,
            "value": self.value,
            "error": self.error,
        }
