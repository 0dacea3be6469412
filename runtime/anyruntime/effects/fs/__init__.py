"""Files on the user's machine: the `fs.*` effects."""

from anyruntime.effects.fs import moving, reading, status, upkeep, writing

__all__ = ["moving", "reading", "status", "upkeep", "writing"]
