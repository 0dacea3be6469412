"""Files on the user's machine: the `fs.*` effects."""

from anyruntime.effects.fs import arranging, reading, writing

__all__ = ["arranging", "reading", "writing"]
