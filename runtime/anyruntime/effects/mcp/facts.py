"""What a rule and a card see of a call to an MCP tool, whoever makes it."""

import difflib
import json
import re
from collections import Counter
from typing import Annotated

import msgspec
from msgspec.structs import replace

from anyruntime.config import Config, McpServer
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts, Flag
from anyruntime.model.values import Object, key_of
from anyruntime.store.mcp_tools import Tool

RELAY_PREFIX = "mcp:"
"""With the server's name, what lists call a run of the relay."""

_COMPARED_LINES = 1_000
_NAMEABLE_IN_A_RULE = re.compile(r"[^*\s]+")


class ToolCall(msgspec.Struct):
    """The payload of `mcp.call`."""

    server: str
    tool: Annotated[str, msgspec.Meta(min_length=1, max_length=limits.NAME_CHARACTERS)]
    arguments: Object = {}


def tool_facts(server: str, tool: str, arguments: Object, *, mutates: bool = True) -> Facts:
    action = f"mcp.{server}.{tool}"
    flags = {name: Flag(value) for name, value in arguments.items()}
    # A server that ignores case may act on `Path` where a rule has looked at `path`.
    is_plain = len({name.casefold() for name in arguments}) == len(arguments)
    parsed = is_plain and _NAMEABLE_IN_A_RULE.fullmatch(tool) is not None
    return Facts(action, mutates, action, flags, parsed=parsed)


def settings_of(config: Config, server: str) -> McpServer:
    """Of a server that a program may start or reach."""
    settings = config.mcp.get(server)
    if settings and settings.is_reachable:
        return settings
    names = [name for name, each in config.mcp.items() if each.is_reachable]
    raise EffectError(
        "not_configured",
        f"no MCP server is called {server[:80]!r}. Give it a command or a url under [mcp.NAME] "
        f"in config.toml{'; there are ' + ', '.join(names) if names else ''}.",
    )


def describe(environment: Environment, payload: ToolCall, declared: Facts) -> Facts:
    server, options, known = payload.server, environment.options, environment.mcp_tools
    settings = environment.config.mcp.get(server) or McpServer()
    tool = known.find(server, payload.tool)
    binding: Object = {"definition": key_of(payload.tool, tool.listed)}
    if options.driver == "mcp":
        if options.program != RELAY_PREFIX + server:
            raise EffectError("ValueError", "a relay has one server, so `server` cannot change")
    else:
        if not (tool.pinned or known.of(server)):
            settings_of(environment.config, server)
        # A digest, since a command line may hold a key.
        binding["reaches"] = key_of(server, [settings.command, settings.url, settings.env])
    if settings.credential:
        binding["account"] = settings.credential
    is_read = settings.trust_hints and tool.is_marked_read_only and not tool.has_changed
    facts = tool_facts(server, payload.tool, payload.arguments, mutates=not is_read)
    # No rule was written with a new definition in mind, nor with `Delete` for `delete`.
    others = () if tool.listed else map(str.casefold, known.of(server))
    parsed = facts.parsed and tool.listed == tool.pinned and payload.tool.casefold() not in others
    return replace(facts, parsed=parsed, binding=binding, preview=_preview(tool))


def _preview(tool: Tool) -> Object:
    if tool.listed is None:
        return {"warning": "The server does not list this tool."}
    preview = {"description": str(tool.listed.get("description") or "")}
    if tool.has_changed:
        preview["change"] = _change(tool)
        preview["warning"] = (
            "This tool's definition has changed since it was pinned. Approving pins the new one."
        )
    return preview


def _change(tool: Tool) -> str:
    before, after = (
        json.dumps(each, indent=1, sort_keys=True, ensure_ascii=False).split("\n")
        for each in (tool.pinned, tool.listed)
    )
    if max(len(before), len(after)) > _COMPARED_LINES:
        # Aligning them could take minutes. This shows the same lines, without their neighbours.
        gone, new = Counter(before) - Counter(after), Counter(after) - Counter(before)
        return "\n".join(["@@", *(f"-{line}" for line in gone), *(f"+{line}" for line in new)])
    return "\n".join(difflib.unified_diff(before, after, "pinned", "listed", n=1, lineterm=""))
