"""What a catalog knows about one call."""

from dataclasses import dataclass, field
from typing import Any

from anyruntime.model.facts import Flag


@dataclass(frozen=True, kw_only=True)
class Invocation:
    """What a command line or a raw request amounts to, in a catalog's words."""

    action: str | None
    """None for a request to a known service that none of its commands describes."""
    side_effect: bool = True
    runnable: bool = True
    parsed: bool = True
    """False when `flags` may not tell the whole story, so that no rule may allow the call."""
    help: bool = False
    flags: dict[str, Flag] = field(default_factory=dict)
    usage: str | None = None
    """Help, or the parse error with usage. Set exactly when argv yields no request."""
    summary: str = ""
    wording: str = ""
    """The template of its title."""
    method: str | None = None
    request: dict[str, Any] | None = None
    """The `http.*` payload that argv stands for. A raw call has its own."""
    target: tuple[str, ...] = ()
    """The flags that a narrow allow rule should pin."""
    also: tuple["Invocation", ...] = ()
    """Other commands that the same request amounts to."""
    for_rules_on: tuple[str, ...] | None = None
    """Set on a command that the call only counts as. See `Facts.for_rules_on`."""
    unread: list[str] | None = None
    """The command line that must be read next. Until then `request` is only an outline."""
    problem: str | None = None
    """Why what was read rules the command out."""
    answer: dict[str, Any] | None = None
    """Of a read that is put together from other reads, and sends nothing itself."""
