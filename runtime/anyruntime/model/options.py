"""How a run was started. Stored with it, so that a resume goes on the same way."""

from typing import Any, Literal

import msgspec

from anyruntime.model import limits
from anyruntime.model.plans import PlanApproval
from anyruntime.model.runs import Driver

GUEST_VERSION = 3
"""How the guest behaves in a new run. It was 1 in release 0.1.0, and 2 in 0.2.0."""


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """All that a run was started with."""

    program: str
    """A file's name, a spec such as `triage@v2`, or what another driver calls its run."""
    workspace: str
    driver: Driver = "program"
    entry: str | None = None
    """The absolute path of the program's file; None for a spec."""
    programs: str | None = None
    args: Any = {}
    args_given: bool = False
    """Whether `main(args)` is to be called even in a file that has a `__main__` block."""
    argv: list[str] = []
    guest_version: int = msgspec.field(default=1, name="edition")
    """The one that the run began with, and keeps."""
    packages: list[str] = []
    """The requirements of `--with` and `--requirements`. The header has what they came to."""
    title: str | None = None
    rules: list[dict[str, Any]] = []
    """The rules of `--policy` as they stood at the start: the program may write to that file."""
    policy_file: str | None = None
    """Where they came from, for a command that runs the script again."""
    grants: list[str] = []
    shell: bool = False
    files: bool = False
    sandbox: bool = False
    read: list[str] = []
    """Absolute paths that the sandbox may read, besides those of `[sandbox]` in the config."""
    write: list[str] = []
    """Likewise, to read and write."""
    connect: list[str] = []
    """Likewise, each `[HOST:]PORT` that it may reach."""
    env: list[str] = []
    """Variables that keep their real value, besides those of `[env] allow`."""
    no_snapshot: bool = False
    mock: str | None = None
    unmatched: Literal["fail", "live"] = "fail"
    dry_run: bool = False
    queue: bool = False
    """A request or an MCP call that would ask joins the run's plan."""
    queued_keys: dict[str, str] = {}
    """The fingerprint of each key that a queue was filled with: by ref, those that a sandbox had a
    stand-in for, and by variable, those in a relay's environment."""
    queued_settings: dict[str, str] = {}
    """Likewise of each variable that a relay's client set, or its value if that is harmless."""
    plan: PlanApproval | None = None
    """Of a run that applies a plan."""
    queued_by: Driver | None = None
    """In a run that sends a queue, the driver of the run that queued."""
    servers: dict[str, list[str]] = {}
    """By name, the command that a queueing relay was given, so that `apply` can start it again."""
    fuel: int = limits.DEFAULT_FUEL
    memory: int = limits.DEFAULT_MEMORY_MIB
    timeout: float | None = None
    guard: bool = False
    max_cost: float | None = None
    max_mutations: int | None = None
    demo: bool = False
    """Its service ends with its process, and it keeps away from the keyring."""
    config_folder: str | None = None
    """The demo's own config, policy and catalogs, which stand in for the user's while it lasts."""

    @property
    def is_relayed(self) -> bool:
        """Whether its calls are an MCP client's."""
        return (self.queued_by or self.driver) == "mcp"

    @property
    def has_files(self) -> bool:
        return self.files or self.shell
