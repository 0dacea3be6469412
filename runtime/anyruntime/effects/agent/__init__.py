"""Declares `agent.call`: a wrapped agent's use of one of its own tools, in the terms of ours."""

import re
from collections.abc import Callable
from functools import partial

import msgspec
from msgspec.structs import replace

from anyruntime.call import Call, Effect
from anyruntime.effects import declared, find_effect
from anyruntime.effects.agent import tools
from anyruntime.effects.agent.tools import ToolUse, facts_by_name, warned
from anyruntime.effects.mcp.calls import McpCall
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts, FileAccess, McpTool, ShellCommand
from anyruntime.model.file_changes import WORKSPACE, Scope
from anyruntime.model.outcome import outcome_of_result
from anyruntime.model.record import Outcome, Record
from anyruntime.model.undo import COMMAND_CAVEAT
from anyruntime.model.values import Object


def _fetch(environment: Environment, use: ToolUse) -> Facts:
    if environment.options.sandbox:
        # The request itself comes to the gate. As a sensitive read this gets the sandbox's allow,
        # and so the agent does not ask either.
        return replace(facts_by_name(use), mutates=False, sensitive=True)
    facts = Call(find_effect("http.get"), {"url": use.text("url")}, "").describe(environment)
    return replace(facts, agent_fields=("url",))


_Describe = Callable[[Environment, ToolUse], Facts]
_LIKE_OURS: dict[str, dict[str, tuple[str, _Describe]]] = {
    "claude": {
        "Bash": ("sh.run", tools.run_command),
        "Edit": ("fs.edit", tools.edit),
        "Glob": ("fs.list", tools.glob),
        "Grep": ("fs.read", tools.grep),
        "LSP": ("fs.read", partial(tools.read, field="filePath")),
        "Monitor": ("sh.run", tools.run_command),
        "NotebookEdit": ("fs.edit", tools.edit_notebook),
        "PowerShell": ("sh.run", partial(tools.run_command, is_posix=False)),
        "Read": ("fs.read", partial(tools.read, field="file_path")),
        "WebFetch": ("http.get", _fetch),
        "Write": ("fs.write", tools.write),
    },
    "codex": {
        "Bash": ("sh.run", tools.run_command),
        "apply_patch": ("fs.edit", tools.apply_patch),
        "view_image": ("fs.read", partial(tools.read, field="path")),
    },
}
# These give back only what the agent or its person put in, or what anyone could find.
_READS_NOTHING_PRIVATE = {
    *("Agent", "AskUserQuestion", "EnterPlanMode", "StructuredOutput", "TaskCreate", "TaskUpdate"),
    *("TodoWrite", "ToolSearch", "WebSearch", "spawn_agent", "tool_search", "update_plan"),
    *("ReportFindings", "ScheduleWakeup", "curr_time", "send_message_to_user_async", "sleep"),
}

_DETACHES = re.compile(r"(?<![&<>|])&(?![&>])|\b(setsid|coproc)\b")


@declared
class AgentCall(Effect[ToolUse]):
    """The agent carries the call out itself, once its hook has our verdict."""

    name = "agent.call"
    payload = ToolUse

    def describe(self, environment: Environment, payload: ToolUse) -> Facts:
        if environment.options.driver != "hooks":
            raise EffectError(
                "unavailable", "only an agent under `anyconsole wrap` makes this call"
            )
        use, like_ours = payload, _like_ours(payload)
        facts = like_ours[1](environment, use) if like_ours else facts_by_name(use)
        if environment.options.sandbox and not use.remote:
            facts = _in_the_sandbox(facts)
        elif use.masked:
            facts = warned(facts, "it holds one of your keys, shown as ***", needs_person=True)
        if use.remote:
            facts = warned(facts, "it acts on another machine's files", needs_person=True)
        return replace(
            facts,
            subject=environment.scrubber.value(facts.subject),
            summary=f"{use.agent}'s {use.tool}",
            undo=_undo_caveat(environment, facts),
            agent_fields=facts.agent_fields or (),
        )

    def may_change(self, call: Call[ToolUse]) -> Scope:
        binding = call.facts.binding
        paths = [each.path for each in binding.files or [binding] if each.path]
        # A patch that we do not fully understand may touch any file.
        if paths and call.facts.parsed:
            return Scope(paths)
        use, subject = call.payload, call.facts.subject
        is_detached = isinstance(subject, ShellCommand) and _DETACHES.search(subject.line)
        goes_on = is_detached or use.input.get("run_in_background") or use.tool == "Monitor"
        return WORKSPACE._replace(goes_on=bool(goes_on))

    def outcome(self, call: Call[ToolUse]) -> Outcome:
        if isinstance(call.facts.subject, McpTool):
            return outcome_of_result(call.output)
        is_untold = isinstance(call.output, dict) and call.output.get("exit", 0) is None
        return "unknown" if is_untold else "changed"

    def private_read(self, call: Call[ToolUse], record: Record, run_id: str) -> str | None:
        if isinstance(call.facts.subject, McpTool):
            return McpCall.private_as
        agent, tool = call.sent["agent"], call.sent["tool"]
        if like_ours := _LIKE_OURS[agent].get(tool):
            return find_effect(like_ours[0]).private_read(call, record, run_id)
        return None if tool in _READS_NOTHING_PRIVATE else f"the result of {tool}"

    def check_edit(self, original: Object, edited: Object) -> None:
        """The agent takes a new input from a hook, and nothing else."""
        use = msgspec.convert(original, ToolUse)
        if {**edited, "input": use.input} != original:
            raise EffectError("ValueError", f"of a call by {use.agent}, only `input` can be edited")
        if use.masked:
            message = "a call that holds a key can only be approved or denied"
            raise EffectError("ValueError", message)
        if use.agent == "codex" and not use.tool.startswith("mcp__"):
            given = edited.get("input")
            if not (isinstance(given, dict) and given.keys() == use.input.keys() == {"command"}):
                raise EffectError("ValueError", "codex takes an edit of `command` alone")


def _in_the_sandbox(facts: Facts) -> Facts:
    """What a tool sends is a request with a verdict of its own, and what it changes can be put
    back. That leaves the workspace's files that run later, which no mount can keep from being made.
    """
    is_outside = facts.file and not facts.file.resolved.startswith(f"{facts.file.workspace}/")
    if facts.command and facts.command.unsandboxed:
        return facts
    is_plain = not facts.protected and (facts.parsed or facts.command)
    parts = tuple(map(_in_the_sandbox, facts.parts))
    return replace(facts, contained=bool(is_outside or is_plain), parts=parts)


def _undo_caveat(environment: Environment, facts: Facts) -> str | None:
    if isinstance(facts.subject, FileAccess):
        return None if environment.options.no_snapshot else ""
    return COMMAND_CAVEAT if environment.keeps_history else None


def facts_of_tool(use: ToolUse) -> Facts:
    """What the tool's name alone tells: enough to record a call whose input is refused."""
    like_ours = _like_ours(use)
    return find_effect(like_ours[0]).facts if like_ours else facts_by_name(use)


def _like_ours(use: ToolUse) -> tuple[str, _Describe] | None:
    """Monitor runs a command, unless it is given a WebSocket to open."""
    opens_a_socket = use.tool == "Monitor" and "ws" in use.input
    return None if opens_a_socket else _LIKE_OURS[use.agent].get(use.tool)
