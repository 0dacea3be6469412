"""An agent's file tools, as `fs.*`."""

import os
import re

from msgspec.structs import replace

from anyruntime.call import Call
from anyruntime.effects import find_effect
from anyruntime.effects.agent.use import ToolUse, warned
from anyruntime.effects.fs.access import facts_at
from anyruntime.effects.fs.diffs import hunks
from anyruntime.effects.fs.entries import fingerprint, keep_off_own_state
from anyruntime.effects.workspace import Location, locate
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts
from anyruntime.model.values import Object

# A hook or a server that is added here runs unasked, and a hook can rewrite an allowed call.
_AGENT_SETTINGS = re.compile(
    r"/(\.claude/settings[^/]*\.json|\.claude\.json|\.mcp\.json|\.codex/(hooks\.json|[^/]*\.toml))$",
    re.IGNORECASE,
)


def facts_of(action: str, location: Location) -> Facts:
    facts = facts_at(location, find_effect(action).facts)
    warning = facts.preview.get("warning")
    facts = replace(facts, preview={"files": [location.name], "notes": [warning] * bool(warning)})
    if not facts.mutates:
        return facts
    facts = replace(facts, binding={**facts.binding, "prior": fingerprint(location.path)})
    if any(map(_AGENT_SETTINGS.search, (str(location.path), *location.names.through))):
        return warned(facts, "these are an agent's settings, which can run code", needs_person=True)
    return facts


def _showing(facts: Facts, *fields: str, **preview: str) -> Facts:
    return replace(facts, preview={**facts.preview, **preview, "shown": list(fields)})


def read(environment: Environment, use: ToolUse, *, field: str) -> Facts:
    return _showing(facts_of("fs.read", locate(environment, use.absolute(use.text(field)))), field)


def grep(environment: Environment, use: ToolUse) -> Facts:
    location = locate(environment, use.absolute(use.text("path", ".") or "."))
    keep_off_own_state(environment, location.path, {})
    return _showing(facts_of("fs.read", location), "path")


def glob(environment: Environment, use: ToolUse) -> Facts:
    pattern = use.text("pattern")
    if re.search(r"(^|[/{,])\.\.($|[/},])", pattern):
        raise EffectError("ValueError", "give the folder as `path`, and no `..` in `pattern`")
    # An absolute pattern names its own folder.
    start = os.path.dirname(re.split(r"[*?[{]", pattern)[0])
    folder = os.path.join(use.text("path", "."), use.expanded(start)) or "."
    return _showing(facts_of("fs.list", locate(environment, use.absolute(folder))), "path")


def write(environment: Environment, use: ToolUse) -> Facts:
    content = use.text("content")
    payload = {"content": content, "mkdirs": True}
    return _showing(_change(environment, use, "fs.write", payload, "", content), *_WRITTEN)


def edit(environment: Environment, use: ToolUse) -> Facts:
    old, new = use.text("old_string"), use.text("new_string")
    payload: Object = {"old": old, "new": new, "all": bool(use.input.get("replace_all"))}
    # With nothing to replace, the tool creates the file.
    action, payload = ("fs.edit", payload) if old else ("fs.write", {"content": new})
    facts = _change(environment, use, action, payload, old, new)
    return _showing(facts, *_EDITED, *["replace_all"] * (not use.input.get("replace_all")))


_WRITTEN = ("file_path", "content")
_EDITED = ("file_path", "old_string", "new_string")


def edit_notebook(environment: Environment, use: ToolUse) -> Facts:
    location = locate(environment, use.absolute(use.text("notebook_path")))
    return _showing(facts_of("fs.edit", location), "notebook_path")


def _change(
    environment: Environment, use: ToolUse, action: str, payload: Object, old: str, new: str
) -> Facts:
    """Our own effect works out the diff. Its word that a change will fail is not taken, since
    the agent matches text more loosely."""
    path = use.absolute(use.text("file_path"))
    facts = facts_of(action, locate(environment, path))
    ours = Call(find_effect(action), {**payload, "path": path}, "").describe(environment)
    diff = ours.preview.get("diff", "")
    if not diff.startswith("--- "):
        asked = hunks(old.encode(), new.encode()) or f"-{old!r}\n+{new!r}\n"
        diff = f"\\ As {use.agent} gave it, not compared with the file\n{asked}"
    return _showing(facts, diff=diff)
