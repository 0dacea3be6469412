"""What an undo is asked to do, and what is kept of a file so that it can be put back."""

from typing import Literal

import msgspec

from anyruntime.model.holds import PROMPTS, Question

UNDO_PROGRAM = "anyconsole:undo@v1"
NO_WAY_BACK = "This cannot be undone."


class UndoArgs(msgspec.Struct, frozen=True):
    """The args of an undo run."""

    run: str
    seqs: list[int] = []
    """Empty for all of the run's writes."""


class FileState(msgspec.Struct, frozen=True):
    """What stands at a path."""

    kind: Literal["file", "dir", "symlink", "other"]
    mode: int
    digest: str | None = None


class FileChange(msgspec.Struct, frozen=True, omit_defaults=True):
    """What one write did at one path. A state is None where there was nothing."""

    path: str
    before: FileState | None
    after: FileState | None = None
    image: str | None = None
    """The blob that holds what the file held, with a stand-in in place of each key."""
    appended_at: int | None = None
    """In place of an image: the file held this many of the bytes that it starts with."""
    moved_from: str | None = None
    times: tuple[int, int] | None = None
    """When it was last changed, in nanoseconds, before and after a touch."""
    obstacle: str | None = None
    """Why it cannot be put back."""


def undo_caveat(question: Question) -> str:
    """What a card says about taking its write back. Nothing, if that will be possible."""
    facts = question.facts
    if not facts.mutates or facts.housekeeping or question.reason in PROMPTS:
        return ""
    # A wrapped agent changes the file itself, out of our sight.
    return (
        NO_WAY_BACK if question.effect == "agent.call" else facts.preview.get("undo", NO_WAY_BACK)
    )
