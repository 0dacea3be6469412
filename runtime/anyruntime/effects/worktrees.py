"""Git worktrees, whose files answer to the same relative rules as the workspace's own."""

import os
import re
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from anyruntime.effects.fs.access import regular_file
from anyruntime.effects.workspace import Location
from anyruntime.files import repository_top
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import FileNames

_LONGEST_PATH = 4096


def names_with_worktree(location: Location) -> FileNames:
    return replace(location.names, in_worktree=_name_in_worktree(location))


def _name_in_worktree(location: Location) -> str:
    """The name of the workspace's file of which this one is another git worktree's copy."""
    workspace = Path(location.names.workspace)
    for root in (location.path, *location.path.parents):
        if workspace.is_relative_to(root):
            break
        with suppress(EffectError), regular_file(root / ".git") as pointer:
            if re.match(rb"gitdir: .*/worktrees/[^/\n]+$", pointer.read(_LONGEST_PATH)):
                original = (repository_top(workspace) or workspace) / location.path.relative_to(
                    root
                )
                return (
                    os.path.relpath(original, workspace)
                    if original.is_relative_to(workspace)
                    else ""
                )
    return ""
