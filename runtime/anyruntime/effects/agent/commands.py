"""An agent's shell tool, as `sh.run`."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from anyruntime.effects.agent.use import ToolUse, warned
from anyruntime.effects.sh import COMMAND_BYTES
from anyruntime.effects.sh.words import plain_argv
from anyruntime.effects.workspace import OUTSIDE, OffLimits, locate, own_paths
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts, Flag

_UNCONFINED = "unconfined: it can reach your keyring and anyconsole's own files"
_HIDDEN_BY_CODEX = "codex may run it in another folder, and may type more into it unseen"
_WORD = re.compile(r"""[^\s'"`|&;<>()=\0]+""")
_LONGEST_PATH = 4096


def run(environment: Environment, use: ToolUse, *, is_posix: bool = True) -> Facts:
    command, cwd = use.text("command"), locate(environment, use.cwd)
    if len(command.encode()) > COMMAND_BYTES:
        message = f"a command takes up to {COMMAND_BYTES:,} bytes; put more in a file"
        raise EffectError("ValueError", message)
    argv = plain_argv(command) if is_posix else None
    facts = Facts(
        "sh.run",
        True,
        "sh.run",
        flags={"argv": Flag(argv)} if argv else {},
        parsed=argv is not None,
        target=("argv",),
        binding={"cwd": str(cwd.path)},
        preview={"cmd": command, "shown": ["command"], "notes": [_UNCONFINED]},
    )
    if use.agent == "codex":
        facts = warned(facts, _HIDDEN_BY_CODEX)
    if not cwd.is_inside:
        facts = warned(facts, OUTSIDE, needs_person=True)
    words = {*(argv or ()), *_WORD.findall(" ".join(argv or [os.path.expandvars(command)]))}
    if (near := _near_own_state(environment, cwd.path, words)) and argv:
        facts = warned(facts, f"{near} leads to anyconsole's own state", needs_person=True)
    return facts


def _near_own_state(environment: Environment, cwd: Path, words: Iterable[str]) -> Path | None:
    """Refuses a word that names our files. Returns one that names a way to them."""
    off_limits, own, near = OffLimits(environment.places), own_paths(environment.places), None
    workspace = os.path.realpath(environment.workspace)
    for word in sorted(word for word in words if len(word) <= _LONGEST_PATH):
        path = Path(os.path.realpath(cwd / os.path.expanduser(word)))
        if path.is_relative_to("/proc"):
            near = path
            continue
        off_limits.check(path)
        is_above = any(ours.is_relative_to(path) for ours in own)
        if is_above and not path.is_relative_to(workspace):
            near = path
    return near
