"""The three ways in which work is refused or ended."""

from typing import Any, Literal

Status = Literal["ok", "error", "parked", "diverged", "interrupted"]
NetworkCause = Literal[
    "name", "connect", "connect_timeout", "certificate", "tls", "timeout", "deadline", "broken"
]
"""Why a request got no response. `timeout` is a long silence, and `deadline` the total time."""


class UsageError(Exception):
    """Bad input from the user. The message names the cause and the fix."""


class AlreadyWaiting(UsageError):
    """`--unless-waiting` found another run of the program, and nothing was started."""

    def __init__(self, run_id: str, status: str) -> None:
        super().__init__(f"{run_id}, a run of this program here, is {status}; nothing was started")
        self.run_id, self.status = run_id, status


class StoreFault(UsageError):
    """The store cannot be used, as on a full disk. It ends a run, which may be resumed."""


class StoreLost(StoreFault):
    """The store's file is gone from under a run, so there is nothing to resume."""


class EffectError(Exception):
    """A failed effect: recorded, then raised in the program, which may catch it."""

    def __init__(
        self, type: str, message: str, *, uncertain: bool = False, cause: NetworkCause | None = None
    ) -> None:
        super().__init__(f"{type}: {message}")
        self.type = type
        self.message = message
        self.cause = cause
        self.uncertain = uncertain
        """The write may have taken effect all the same."""

    def as_json(self) -> dict[str, Any]:
        return {"type": self.type, "message": self.message}


class Halt(BaseException):
    """Ends the run. The program cannot catch it, and no handler should."""

    def __init__(self, status: Status, type: str, message: str, **detail: Any) -> None:
        super().__init__(f"{type}: {message}")
        self.status: Status = status
        self.error = {"type": type, "message": message, **detail}
