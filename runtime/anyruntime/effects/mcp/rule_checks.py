"""Checking rules on `mcp.NAME.TOOL`. Only a server knows its tools, so we go by its last list."""

from difflib import get_close_matches

from anyruntime.environment import Environment
from anyruntime.gate.rules import Rule, covers

# A tool that is not listed today may be tomorrow, so only a near miss counts as a slip.
_NEAR_MISS = 0.9


def is_on_a_tool(rule: Rule) -> bool:
    return rule.action.startswith("mcp.") and rule.action != "mcp.tools"


def tool_actions(environment: Environment) -> dict[str, set[str]]:
    """The action and flags of each tool that any server has listed."""
    known = environment.mcp_tools
    return {
        f"mcp.{server}.{name}": tool.parameters
        for server in known.servers()
        for name, tool in known.of(server).items()
    }


def fault(rule: Rule, environment: Environment) -> str | None:
    """Why a run refuses the rule."""
    server, _, tool = rule.action.removeprefix("mcp.").partition(".")
    is_restriction = rule.decision != "allow"
    if not tool and server != "*" and is_restriction:
        meant = "mcp.*" if server == "call" else f"mcp.{server}.*"
        return f"a tool's action is mcp.NAME.TOOL, so this would never apply. Did you mean {meant}?"
    tools = environment.mcp_tools.of(server)
    if tool in tools:
        flags = tools[tool].parameters
        takes_others = not flags or tools[tool].schema.get("additionalProperties")
        if not takes_others and (unknown := [name for name in rule.when if name not in flags]):
            return f"{rule.action} has no flag `{unknown[0]}`. It has {', '.join(sorted(flags))}."
    elif is_restriction and (close := get_close_matches(tool.lower(), tools, 1, _NEAR_MISS)):
        return (
            f"there is no action {rule.action}, so this {rule.decision} would never apply. "
            f"Did you mean mcp.{server}.{close[0]}?"
        )
    return None


def doubt(rule: Rule, environment: Environment) -> str | None:
    """Why the rule may not be meant."""
    server, actions = rule.action.split(".")[1], tool_actions(environment)
    covered = [flags for action, flags in actions.items() if covers(rule.action, action)]
    if covered:
        unknown = [name for name in rule.when if not any(name in flags for flags in covered)]
        return f"no tool that is known has the flag `{unknown[0]}`" if unknown else None
    is_listed = bool(environment.mcp_tools.of(server))
    if server == "*" or (server in environment.config.mcp and not is_listed):
        return None
    close = get_close_matches(
        rule.action, [*actions, *(f"mcp.{n}.*" for n in environment.config.mcp)], 1
    )
    hint = f"; did you mean {close[0]}?" if close else ""
    if is_listed:
        return f"{server} has not listed this tool{hint}"
    return f"no MCP server called {server} is configured or has been used{hint}"
