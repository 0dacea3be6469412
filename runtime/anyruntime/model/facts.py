"""What is true of a call before anyone judges it."""

from typing import Any, Literal, NamedTuple

import msgspec

Ruling = Literal["allow", "ask", "deny"]


class Flag(NamedTuple):
    """One thing about a call that a rule can test."""

    value: Any
    set: bool = True
    """False when `value` is only the default."""


class Address(msgspec.Struct, frozen=True):
    """Where an HTTP request goes, whatever its action is called."""

    methods: tuple[str, ...]
    """The one that is sent, then any that the request asks its server to use instead."""
    host: str
    port: int
    path: str
    """As it goes on the wire."""


class FileNames(msgspec.Struct, frozen=True):
    """The absolute names by which a call reaches its file."""

    workspace: str
    resolved: str
    through: tuple[str, ...] = ()
    """As asked for, and after each link on the way."""


class Facts(msgspec.Struct, frozen=True):
    """All that the gate knows of a call. A rule is matched against nothing else."""

    action: str
    mutates: bool
    capability: str
    flags: dict[str, Flag] = {}
    parsed: bool = True
    """False when the flags do not tell the whole story, so that no rule may allow the call."""
    housekeeping: bool = False
    """The run's own upkeep, which wildcard rules, dry runs and write budgets leave alone."""
    exempt: bool = False
    """The call can reach nothing (usage text, the run's own opening), so nothing gates it."""
    sensitive: bool = False
    """A read that asks as a write does, such as one outside the workspace."""
    futile: bool = False
    """A write that is known to fail. Nobody is asked about it, and its handler refuses it."""
    target: tuple[str, ...] = ()
    """The flags that a narrow pattern for this call would pin."""
    also: tuple["Facts", ...] = ()
    """Other actions that the same request amounts to. Their deny and ask rules apply too."""
    for_rules_on: tuple[str, ...] | None = None
    """Set on one of `also` that the call only counts as. A rule that covers the call itself has
    had its say; of the others, if flags are named, only those apply that test one of them."""
    parts: tuple["Facts", ...] = ()
    """Further changes that the call makes, such as a patch's other files. Each must be allowed."""
    binding: dict[str, Any] = {}
    """What gives the payload its meaning: account, resolved path, prior hash. An approval
    is void once this changes."""
    preview: dict[str, Any] = {}
    """What a card shows beyond the payload: a diff, a title, confinement."""
    address: Address | None = None
    file: FileNames | None = None
