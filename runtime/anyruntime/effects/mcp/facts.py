"""What a rule sees of a call to an MCP tool, whoever makes it."""

from anyruntime.model.facts import Facts, Flag
from anyruntime.model.values import Object


def tool_facts(server: str, tool: str, arguments: Object, *, mutates: bool = True) -> Facts:
    action = f"mcp.{server}.{tool}"
    flags = {name: Flag(value) for name, value in arguments.items()}
    return Facts(action, mutates, action, flags)
