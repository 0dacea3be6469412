"""The state of a path, for a plan to be bound to."""

import secrets
from pathlib import Path

from anyruntime.effects.fs.entries import fingerprint, status_of, tree_of
from anyruntime.model.errors import EffectError


def mark_of(name: str) -> str | None:
    """Changes when the entry, its mode or anything below it does. None if there is no entry."""
    path = Path(name)
    try:
        status = status_of(path)
        return status and f"{status.st_mode:o} {fingerprint(path, tree_of(path))}"
    except EffectError:
        # Equal to no other mark, so that a step on what cannot be seen asks.
        return secrets.token_hex()
