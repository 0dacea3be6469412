"""Declares `agent.call`: a wrapped agent's use of one of its own tools, in the terms of ours."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import msgspec
from msgspec.structs import replace

from anyruntime.call import Call
from anyruntime.effects import find_effect
from anyruntime.effects.agent import commands, files, patches
from anyruntime.effects.agent.use import ToolUse, warned
from anyruntime.effects.mcp.facts import tool_facts
from anyruntime.effects.registry import effect
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts, Flag
from anyruntime.model.values import Object


def _fetch(environment: Environment, use: ToolUse) -> Facts:
    facts = Call(find_effect("http.get"), {"url": use.text("url")}, "").describe(environment)
    return replace(facts, preview={**facts.preview, "shown": ["url"]})


_Describe = Callable[[Environment, ToolUse], Facts]
_LIKE_OURS: dict[str, dict[str, tuple[str, _Describe]]] = {
    "claude": {
        "Bash": ("sh.run", commands.run),
        "Edit": ("fs.edit", files.edit),
        "Glob": ("fs.list", files.glob),
        "Grep": ("fs.read", files.grep),
        "LSP": ("fs.read", partial(files.read, field="filePath")),
        "Monitor": ("sh.run", commands.run),
        "NotebookEdit": ("fs.edit", files.edit_notebook),
        "PowerShell": ("sh.run", partial(commands.run, is_posix=False)),
        "Read": ("fs.read", partial(files.read, field="file_path")),
        "WebFetch": ("http.get", _fetch),
        "Write": ("fs.write", files.write),
    },
    "codex": {
        "Bash": ("sh.run", commands.run),
        "apply_patch": ("fs.edit", patches.apply),
        "view_image": ("fs.read", partial(files.read, field="path")),
    },
}
# These change nothing outside the agent. What a sub-agent does comes through the hooks in its turn.
_READS = {
    "claude": {
        *("Agent", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "ListAgents"),
        *("ListMcpResourcesTool", "ReadMcpResourceTool", "StructuredOutput", "TaskCreate"),
        *("TaskGet", "TaskList", "TaskOutput", "TaskUpdate", "TodoWrite", "ToolSearch"),
        "WebSearch",
    },
    "codex": {
        *("close_agent", "list_agent_models", "list_agents", "list_mcp_resource_templates"),
        *("list_mcp_resources", "read_mcp_resource", "request_user_input", "resume_agent"),
        *("send_input", "spawn_agent", "tool_search", "update_plan", "wait_agent"),
    },
}


def _describe(environment: Environment, use: ToolUse, declared: Facts) -> Facts:
    if environment.options.driver != "hooks":
        _refuse()
    like_ours = _LIKE_OURS[use.agent].get(use.tool)
    facts = like_ours[1](environment, use) if like_ours else _by_name(use)
    if use.masked:
        facts = warned(facts, "it holds one of your keys, shown as ***", needs_person=True)
    if use.remote:
        facts = warned(facts, "it acts on another machine's files", needs_person=True)
    preview = {**facts.preview, "summary": f"{use.agent}'s {use.tool}"}
    return replace(facts, preview=environment.scrubber.value(preview))


def facts_of_tool(use: ToolUse) -> Facts:
    """What the tool's name alone tells: enough to record a call whose input is refused."""
    like_ours = _LIKE_OURS[use.agent].get(use.tool)
    return find_effect(like_ours[0]).facts if like_ours else _by_name(use)


def _by_name(use: ToolUse) -> Facts:
    match use.tool.split("__", 2):
        case ["mcp", server, tool]:
            return tool_facts(server, tool, use.input)
    action = f"{use.agent}.{use.tool}"
    # An isolated sub-agent gets a new git worktree, or another machine.
    is_read = use.tool in _READS[use.agent] and not use.input.get("isolation")
    return Facts(action, not is_read, action, {name: Flag(it) for name, it in use.input.items()})


def _check_edit(original: Object, edited: Object) -> None:
    """The agent takes a new input from a hook, and nothing else."""
    use = msgspec.convert(original, ToolUse)
    if {**edited, "input": use.input} != original:
        raise EffectError("ValueError", f"of a call by {use.agent}, only `input` can be edited")
    if use.masked:
        raise EffectError("ValueError", "a call that holds a key can only be approved or denied")
    if use.agent == "codex" and not use.tool.startswith("mcp__"):
        given = edited.get("input")
        if not (isinstance(given, dict) and given.keys() == use.input.keys() == {"command"}):
            raise EffectError("ValueError", "codex takes an edit of `command` alone")


def _refuse(call: Call[Any] | None = None) -> NoReturn:
    raise EffectError("unavailable", "only an agent under `anyconsole wrap` makes this call")


effect(
    "agent.call",
    ToolUse,
    describe=_describe,
    check_edit=_check_edit,
    leaves_process=True,
)(_refuse)
