"""Other makers' MCP servers, clients and tests, which `make mcp-parts` installs."""

from pathlib import Path

from tests.support.programs import missing, require

FOLDER = Path(__file__).parent
_PYTHON = FOLDER.parents[2] / ".venv-mcp" / "bin" / "python"
_NODE = FOLDER.parents[2] / ".venv-node" / "bin" / "node"


def _installed(path):
    return str(path) if path.exists() else missing(f"{path.name} is missing: run make mcp-parts")


def python(*words):
    """A command for the Python that has the official SDK and mcp-server-git."""
    return [_installed(_PYTHON), *map(str, words)]


def node(program, *words):
    """The conformance suite needs Node 22, which `make test-long` installs."""
    runtime = str(_NODE) if _NODE.exists() else require("node")
    return [runtime, _installed(FOLDER / "node_modules" / ".bin" / program), *map(str, words)]
