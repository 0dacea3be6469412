"""What a wrapped agent's tools come to in our terms: files as `fs.*`, and a shell as `sh.run`."""

import os
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path, PurePath
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from anyruntime.call import Call
from anyruntime.effects import find_effect
from anyruntime.effects.fs.access import facts_at
from anyruntime.effects.fs.diffs import hunks
from anyruntime.effects.fs.entries import fingerprint, keep_off_own_state, locate_entry
from anyruntime.effects.mcp.calls import targets_among, tool_facts
from anyruntime.effects.sh import COMMAND_BYTES, ShRun
from anyruntime.effects.sh.commands import beyond_its_text, describe_line, paths_of
from anyruntime.effects.sh.words import Word
from anyruntime.effects.workspace import OUTSIDE, Location, OffLimits, locate, own_paths
from anyruntime.effects.worktrees import names_with_worktree
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Binding, CommandFacts, Facts, FileAccess, Flag, ShellCommand
from anyruntime.model.runs_later import runs_later
from anyruntime.model.values import Object

# These change nothing outside the agent. What a sub-agent does comes through the hooks in its turn.
_READS = {
    "claude": {
        *("Agent", "AskUserQuestion", "CronList", "EnterPlanMode", "ExitPlanMode", "ListAgents"),
        *("ListMcpResourcesTool", "ReadMcpResourceDir", "ReadMcpResourceDirTool"),
        *("ReadMcpResourceTool", "ReadNotifications", "RefreshMcpTools", "ReportFindings"),
        *("ScheduleWakeup", "StructuredOutput", "TaskCreate", "TaskGet", "TaskList", "TaskOutput"),
        *("TaskUpdate", "TodoWrite", "ToolSearch", "WebSearch"),
    },
    "codex": {
        *("close_agent", "create_goal", "curr_time", "followup_task", "get_goal"),
        *("interrupt_agent", "list_agent_models", "list_agents", "list_mcp_resource_templates"),
        *("list_mcp_resources", "read_mcp_resource", "request_user_input"),
        *("request_user_input_async", "resume_agent", "send_input", "send_message"),
        *("send_message_to_user_async", "sleep", "spawn_agent", "tool_search", "update_goal"),
        *("update_plan", "wait_agent"),
    },
}
_NAMESPACE = re.compile(r"(clock|collaboration|goals|message_user|multi_agent_v\d+)(.+)")
# A hook or a server that is added here runs unasked, and a hook can rewrite an allowed call.
_AGENT_SETTINGS = re.compile(
    r"/(\.claude/settings[^/]*\.json|\.claude\.json|\.mcp\.json|\.codex/(hooks\.json|[^/]*\.toml))$",
    re.IGNORECASE,
)
_WRITTEN = ("file_path", "content")
_EDITED = ("file_path", "old_string", "new_string")
MOST_FILES = 1000

_HEADING = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to):(.*)")
_FRAME = ("*** Begin Patch", "*** End Patch")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_HIDDEN_BY_CODEX = "codex may run it in another folder, and may type more into it unseen"
_WORD = re.compile(r"""[^\s'"`|&;<>()=\0]+""")
_LONGEST_PATH = 4096
_MOST_MOVES, _MOST_GLOBS = 8, 20


class ToolUse(msgspec.Struct, omit_defaults=True):
    """One use of an agent's own tool, as its hook reported it."""

    agent: Literal["claude", "codex"]
    tool: Annotated[str, msgspec.Meta(min_length=1, max_length=limits.NAME_CHARACTERS)]
    input: Object
    cwd: str
    by: str | None = None
    """The sub-agent that makes the call."""
    masked: bool = False
    """The input held a key. The agent runs it with the key, and we keep it without."""
    remote: bool = False
    namespace: str = ""
    """Codex reports it joined to the tool's name, as in `collaborationspawn_agent`."""

    def __post_init__(self) -> None:
        joined = _NAMESPACE.fullmatch(self.tool) if self.agent == "codex" else None
        if joined and joined[2] in _READS["codex"]:
            self.namespace, self.tool = joined.groups()

    def text(self, field: str, default: str | None = None) -> str:
        value = self.input.get(field)
        if not isinstance(value := default if value is None else value, str):
            raise EffectError("TypeError", f"{self.tool} needs text as its `{field}`")
        return value

    def expanded(self, written: str) -> str:
        """To Codex, `~` is a name like any other."""
        means_home = self.agent == "claude" and written.partition("/")[0] == "~"
        return os.path.expanduser(written) if means_home else written

    def absolute(self, written: str) -> str:
        """The agents drop `..` before they follow links, and the system does so after."""
        if not written or "\0" in written + self.cwd:
            raise EffectError("TypeError", "a path is not empty, and holds no NUL")
        path = os.path.join(self.cwd or ".", self.expanded(written))
        is_padded = written != written.strip().strip("\ufeff")
        if is_padded or os.path.realpath(path) != os.path.realpath(os.path.normpath(path)):
            message = f"{written!r} could mean two files; write it without `..` or outer spaces"
            raise EffectError("ValueError", message)
        return path


def facts_by_name(use: ToolUse) -> Facts:
    """Describe a tool that is like none of ours."""
    match use.tool.split("__", 2):
        case ["mcp", server, tool]:
            return tool_facts(server, tool, use.input)
    action, flags = f"{use.agent}.{use.tool}", {name: Flag(it) for name, it in use.input.items()}
    # An isolated sub-agent gets a new git worktree, or another machine.
    is_read = use.tool in _READS[use.agent] and not use.input.get("isolation")
    facts = Facts(action, not is_read, action, flags, target=targets_among(use.input))
    if not use.namespace:
        return facts
    # An ask or a deny may have been written on the name as it is reported.
    reported = replace(facts, action=f"{use.agent}.{use.namespace}{use.tool}", for_rules_on=())
    return replace(facts, also=(reported,))


def warned(facts: Facts, warning: str, *, needs_person: bool = False) -> Facts:
    """With one more warning on its card. No narrow rule allows a call that `needs_person`."""
    return (beyond_its_text(facts) if needs_person else facts).warning_of(warning)


def facts_of(action: str, location: Location) -> Facts:
    names = names_with_worktree(location)
    facts = facts_at(location._replace(names=names), find_effect(action).facts)
    if not facts.mutates:
        return facts
    facts = replace(facts, binding=replace(facts.binding, prior=fingerprint(location.path)))
    if any(map(_AGENT_SETTINGS.search, (str(location.path), *location.names.through))):
        return warned(facts, "these are an agent's settings, which can run code", needs_person=True)
    if name := _protected_name(location):
        warning = f"what is in {name} can run later, so a rule must name it to allow this"
        return replace(facts, protected=name).warning_of(warning)
    return facts


def _protected_name(location: Location) -> str:
    """The file or folder on the way that an agent, left alone, would ask about changing."""
    for name in (location.names.resolved, *location.names.through):
        parts = PurePath(name.removeprefix(f"{location.names.workspace}/").casefold()).parts
        if ".git" in parts:
            return ".git"
        if runs_later("/".join(parts)):
            # From the end, since a worktree lies in `.claude` and is not protected by that.
            starts = reversed(range(len(parts)))
            return next(parts[at] for at in starts if runs_later("/".join(parts[at:])))
    return ""


def _showing(facts: Facts, *fields: str) -> Facts:
    return replace(facts, agent_fields=fields)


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
    shown = _EDITED if use.input.get("replace_all") else (*_EDITED, "replace_all")
    return _showing(facts, *shown)


def edit_notebook(environment: Environment, use: ToolUse) -> Facts:
    location = locate(environment, use.absolute(use.text("notebook_path")))
    return _showing(facts_of("fs.edit", location), "notebook_path")


def _change(
    environment: Environment, use: ToolUse, action: str, payload: Object, old: str, new: str
) -> Facts:
    """Our own effect works out the diff. Its word that a change will fail is not taken, since
    the agent matches text more loosely."""
    path = use.absolute(use.text("file_path"))
    location = locate(environment, path)
    facts = facts_of(action, location)
    diff = ""
    # Outside the workspace, the sandbox's file of that name is not the one that we would read.
    if location.is_inside or not environment.options.sandbox:
        ours = Call(find_effect(action), {**payload, "path": path}, "").describe(environment)
        diff = ours.diff or ""
    if not diff.startswith("--- "):
        asked = hunks(old.encode(), new.encode()) or f"-{old!r}\n+{new!r}\n"
        diff = f"\\ As {use.agent} gave it, not compared with the file\n{asked}"
    return replace(facts, subject=FileAccess((location.name,), diff))


def apply_patch(environment: Environment, use: ToolUse) -> Facts:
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
    changes = (part.subject for part in parts if isinstance(part.subject, FileAccess))
    names = dict.fromkeys(name for change in changes for name in change.names)
    return replace(
        first,
        parsed=is_understood and all(part.parsed for part in parts),
        parts=tuple(replace(part.as_judged(), binding=part.binding) for part in others),
        binding=Binding(files=tuple(part.binding for part in parts)) if others else first.binding,
        subject=FileAccess(tuple(names), diff),
        agent_fields=("command",),
    ).warning_of(*(warning for part in others for warning in part.warnings))


def run_command(environment: Environment, use: ToolUse, *, is_posix: bool = True) -> Facts:
    command, cwd = use.text("command"), locate(environment, use.cwd)
    if len(command.encode()) > COMMAND_BYTES:
        message = f"a command takes up to {COMMAND_BYTES:,} bytes; put more in a file"
        raise EffectError("ValueError", message)
    facts = replace(
        find_effect(ShRun.name).facts,
        binding=Binding(cwd=str(cwd.path)),
        subject=ShellCommand(command),
        agent_fields=("command",),
    )
    if is_posix:
        facts = describe_line(environment, facts, command, cwd.path)
    else:
        facts = replace(facts, parsed=False, command=CommandFacts(command, known_words=0))
    if facts.command and use.input.get("dangerouslyDisableSandbox"):
        facts = replace(facts, command=replace(facts.command, unsandboxed=True))
        facts = facts.warning_of("it leaves the agent's own sandbox")
    if use.agent == "codex":
        facts = warned(facts, _HIDDEN_BY_CODEX)
    if environment.options.sandbox:
        return facts
    if not cwd.is_inside:
        facts = warned(facts, OUTSIDE, needs_person=True)
    if near := _near_own_state(environment, cwd.path, _words_in(facts, command, cwd.path)):
        facts = warned(facts, f"{near} leads to anyconsole's own state", needs_person=True)
    return facts


def _words_in(facts: Facts, command: str, cwd: Path) -> set[str]:
    """Whatever in a command may be a path, with its variables and globs filled in. A `cd` counts
    as the folder of every word."""
    programs = [it for it in (*facts.also, *facts.and_parts()) if "argv" in it.flags]
    argvs = [it.flags["argv"].value for it in programs]
    written = {word for argv in argvs for word in argv}
    text = os.path.expandvars(command)
    words = {*written, *_WORD.findall(" ".join(written)), *_WORD.findall(text)}
    # The slash of `a / b` in a message, or of `tr / _`, is not the root folder.
    acting = (it for it in programs if not (it.command and it.command.read_only))
    operands = {word for it in acting for word in it.flags["argv"].value}
    words = {word for word in words if word.strip("/.~*") or word in operands}
    if "argv" in facts.flags and facts.command and facts.command.known_words is None:
        return {word for word in words if "\0" not in word}
    folders = {"", *(argv[-1] for argv in argvs[:_MOST_MOVES] if argv[0] == "cd")}
    words = {os.path.join(folder, word) for folder in folders for word in words if "\0" not in word}
    globs = islice((word for word in sorted(words) if "*" in word or "?" in word), _MOST_GLOBS)
    return words | {str(path) for word in globs for path in paths_of(Word(word, "pattern"), cwd)}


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
