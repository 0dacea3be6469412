"""Checking `--grant` against the capabilities that exist."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from anyruntime.effects import DECLARED, all_effects, import_family
from anyruntime.environment import Environment
from anyruntime.gate.rules import covers

_OF_REQUESTS = ("net.http", "llm.chat", "data.read", "data.write")


def idle_grants(grants: Iterable[str], environment: Environment) -> Iterator[str]:
    """A warning for each grant that allows nothing."""
    for grant in grants:
        import_family(grant)  # This spares the other families when the grant is right.
        if any(covers(grant, name) for name in _capabilities(DECLARED)):
            continue
        if any(grant.startswith(f"mcp.{server}.") for server in environment.config.mcp):
            continue
        requests = ("http.get", "tool.run", *environment.catalogs.actions())
        if grant.startswith("http.") or any(covers(grant, action) for action in requests):
            nearest = "net.http"
        elif any(covers(grant, name) for name in _capabilities(all_effects())):
            continue
        else:
            nearest = get_close_matches(grant, _capabilities(all_effects()), 1, cutoff=0)[0]
        yield f"warning: --grant {grant} matches no capability. Did you mean {nearest}?"


def _capabilities(effects: Iterable[str]) -> list[str]:
    """An effect's capability is its name, unless it is a request or goes to an MCP server."""
    named = (name for name in effects if not name.startswith(("http.", "mcp.", "tool.run")))
    return [*_OF_REQUESTS, "mcp.*", *named]
