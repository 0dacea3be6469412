"""Codex's `apply_patch`: one call that may add, change, move and remove many files."""

import os
import re

from msgspec.structs import replace

from anyruntime.effects.agent.files import facts_of
from anyruntime.effects.agent.use import ToolUse
from anyruntime.effects.fs.entries import locate_entry
from anyruntime.effects.workspace import locate
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts

MOST_FILES = 1000

_HEADING = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to):(.*)")
_FRAME = ("*** Begin Patch", "*** End Patch")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def apply(environment: Environment, use: ToolUse) -> Facts:
    """Codex forgives space around a heading, so any line that could be one counts as one."""
    parts: list[Facts] = []
    shown, updated, is_understood = [], None, True
    for line in use.text("command").split("\n"):
        bare = line.strip(" \t\r")
        if line not in _FRAME:
            shown.append(line)
        if not (heading := _HEADING.fullmatch(line.strip())):
            is_understood &= not line.startswith("***") or bare in (*_FRAME, "*** End of File")
            continue
        if _CONTROL.search(bare) or len(parts) >= MOST_FILES:
            message = f"a patch has up to {MOST_FILES:,} files, with no control character in a name"
            raise EffectError("ValueError", message)
        verb, path = heading[1], use.absolute(heading[2].strip())
        parts += _changes(environment, verb, path, updated)
        updated = path if verb == "Update File" else updated
        if verb in ("Add File", "Move to") and os.path.lexists(path):
            shown.append("\\ It replaces the file that is there")
    if not parts:
        raise EffectError("ValueError", "the patch names no file")
    return _as_one(parts, "\n".join(shown).strip("\n") + "\n", is_understood)


def _changes(environment: Environment, verb: str, path: str, updated: str | None) -> list[Facts]:
    if verb == "Delete File":
        return [_removal(environment, path)]
    action = "fs.edit" if verb == "Update File" else "fs.write"
    change = facts_of(action, locate(environment, path))
    if verb != "Move to" or updated is None:
        return [change]
    # Under its new name the file may be one that the agent can read.
    source = locate(environment, updated)
    return [change, _removal(environment, updated), facts_of("fs.read", source)]


def _removal(environment: Environment, path: str) -> Facts:
    """A deny of `fs.write` stops it, as it stops our own `fs.remove`."""
    location = locate_entry(environment, path)
    return replace(facts_of("fs.remove", location), also=(facts_of("fs.write", location),))


def _as_one(parts: list[Facts], diff: str, is_understood: bool) -> Facts:
    first, *others = parts
    preview = {
        key: list(dict.fromkeys(item for part in parts for item in part.preview[key]))
        for key in ("files", "notes")
    }
    return replace(
        first,
        parsed=is_understood and all(part.parsed for part in parts),
        parts=tuple(replace(part, preview={}) for part in others),
        binding={"files": [part.binding for part in parts]} if others else first.binding,
        preview={**preview, "diff": diff, "shown": ["command"]},
    )
