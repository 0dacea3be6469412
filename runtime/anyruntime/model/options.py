"""How a run was started. Stored with it, so that a resume goes on the same way."""

from typing import Any, Literal

import msgspec

from anyruntime.model import limits
from anyruntime.model.plans import PlanApproval
from anyruntime.model.runs import Driver

EDITION = 2
"""The rules of loading that a new run gets. Those of release 0.1.0 are edition 1."""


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
    edition: int = 1
    """The rules of loading that the run began with."""
    packages: list[str] = []
    """The requirements of `--with` and `--requirements`. The header has what they came to."""
    title: str | None = None
    rules: list[dict[str, Any]] = []
    """The rules of `--policy` as they stood at the start: the program may write to that file."""
    grants: list[str] = []
    shell: bool = False
    files: bool = False
    mock: str | None = None
    unmatched: Literal["fail", "live"] = "fail"
    dry_run: bool = False
    plan: PlanApproval | None = None
    """Of a run that applies a dry run's plan."""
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
    def has_files(self) -> bool:
        return self.files or self.shell
