"""A run, seen from outside."""

import time
from typing import Any, Literal, NamedTuple

import msgspec

from anyruntime.model.record import Record, Totals

RESUMABLE = ("parked", "interrupted", "crashed")
Origin = Literal["live", "fork", "replay", "import"]
Driver = Literal["program", "mcp", "hooks", "sandbox", "queue"]
"""Who makes a run's calls: a program in the cage, an MCP client, an agent's hooks, a command in
the sandbox, or the queue of another run. An agent with hooks is "hooks" in the sandbox too."""


class Abilities(NamedTuple):
    """What can be done later with a driver's runs."""

    can_replay: bool = False
    """It can be run again from its records, as a replay, a fork or a dry run's `apply` does."""
    can_resume: bool = False
    """It can stop and go on later, and so it also reads the messages that are sent to it."""
    can_undo: bool = False


_ABILITIES: dict[Driver, Abilities] = {
    "program": Abilities(can_replay=True, can_resume=True, can_undo=True),
    "sandbox": Abilities(can_undo=True),
    "hooks": Abilities(can_undo=True),
    "mcp": Abilities(),
    "queue": Abilities(can_resume=True, can_undo=True),
}

NEW_CHAT = "Chat"
"""The title of a chat until its first message."""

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
    sent: int = 0
    """How many writes went out, or may have, by the ledger."""
    hidden_variables: str = ""
    """The environment variables that its program asked for and was not given, between spaces."""
    driver: Driver = "program"
    workspace: str | None = None
    """The folder that it ran in. An import has none."""

    @property
    def about_hidden_variables(self) -> str:
        """Warn that the program may have used a default in place of the user's value."""
        if not (names := self.hidden_variables.split()):
            return ""
        options = " ".join(f"--env {name}" for name in names)
        fix = f"To pass a value that is no key, run it with {options}."
        listed, were = ", ".join(names), "were" if names[1:] else "was"
        return f"{listed} {were} hidden from the script, which may have used a default. {fix}"

    @property
    def abilities(self) -> Abilities:
        return _ABILITIES[self.driver]

    @property
    def is_chat(self) -> bool:
        return self.program.rpartition(":")[2].startswith("toolcaller@v")

    @property
    def is_live(self) -> bool:
        return self.status == "running"

    @property
    def unsent(self) -> int:
        """How many writes were neither refused nor sent, such as those of a dry run."""
        return max(0, self.totals.writes - self.sent)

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
    guest_version: int = msgspec.field(default=1, name="edition")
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


def prompt_in(span: str, input: Any) -> str | None:
    """What the user typed, if this is the span of an agent's prompt or of a chat's message."""
    match span, input:
        case ("prompt", {"prompt": str(text)}) | (
            "chat.message",
            {"role": "user", "text": str(text)},
        ):
            return text
    return None


PartialKind = Literal["reply", "output"]


class PartialOutput(NamedTuple):
    """A model's reply so far, or a command's latest output. No record or replay depends on it."""

    kind: PartialKind
    text: str
    after: int
    """The run's last record when this was taken. The next one makes it stale."""
