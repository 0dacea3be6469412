"""A run, seen from outside."""

import time
from typing import Any, Literal

import msgspec

from anyruntime.model.record import Record, Totals

RESUMABLE = ("parked", "interrupted", "crashed")
Origin = Literal["live", "fork", "replay", "import"]
Driver = Literal["program", "mcp", "hooks"]
"""Who makes a run's calls: a program in the cage, an MCP client, or a wrapped agent."""

STATUS_LINE_SECONDS = 90
AWAITING_MESSAGE = "Waiting for your message"
"""The status line of a chat between turns."""


class RunSummary(msgspec.Struct):
    """A run as a list shows it: what it is, how it stands and what it has done."""

    totals: Totals
    no: int
    id: str
    program: str
    title: str | None
    origin: Origin
    parent: str | None
    status: str
    """running, ok, error, parked, interrupted, diverged, crashed, or (imported) incomplete."""
    error_type: str | None
    started_at: float
    ended_at: float | None
    duration_ms: int
    status_line: str
    status_at: float
    unsent: int = 0
    """How many of `totals.writes` a record, a mock or a dry run answered."""
    driver: Driver = "program"

    @property
    def is_program(self) -> bool:
        """Only then is there something to run again, or to read mail."""
        return self.driver == "program"

    @property
    def is_live(self) -> bool:
        return self.status == "running"

    @property
    def sent(self) -> int:
        """The writes that really went out."""
        return max(0, self.totals.writes - self.unsent)

    def is_copy(self, record: Record) -> bool:
        """Whether this record of the run only repeats another run's."""
        return self.origin == "replay" or (record.meta.mocked is True and record.meta.mock is None)

    @property
    def awaits_message(self) -> bool:
        return self.is_live and self.status_line == AWAITING_MESSAGE

    @property
    def elapsed_ms(self) -> int:
        return int((time.time() - self.started_at) * 1000) if self.is_live else self.duration_ms

    @property
    def current_status_line(self) -> str:
        is_stale = self.is_live and time.time() - self.status_at > STATUS_LINE_SECONDS
        return "" if is_stale else self.status_line


class Header(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """What a run began with, and what an export carries of it."""

    id: str
    program: str
    driver: Driver = "program"
    host: str | None = None
    started_at: float | None = None
    seed: str | None = None
    args: Any = msgspec.field(default_factory=dict)
    args_given: bool = False
    argv: list[str] = []
    edition: int = 1
    clock: float | None = None
    """The time that the cage's clock starts at, where that is an earlier run's."""
    mock: Any = None
    packages: Any = None
    """The lock of its packages. It is checked when it is used: an import may have brought it."""
    replay_of: str | None = None
    fork_of: str | None = None
    fork_at: int | None = None
    reloads_sources: bool = False
    """A fork or replay that runs another program than the recorded one."""
