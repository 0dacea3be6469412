"""Other makers' MCP servers, clients and tests, which `make mcp-parts` installs."""

from pathlib import Path

from tests.support.programs import missing

FOLDER = Path(__file__).parent
_PYTHON = FOLDER.parents[2] / ".venv-mcp" / "bin" / "python"


def _installed(path):
    return str(path) if path.exists() else missing(f"{path.name} is missing: run make mcp-parts")


def python(*words):
    """A command for the Python that has the official SDK and mcp-server-git."""
    return [_installed(_PYTHON), *map(str, words)]


def node(program, *words):
    """The conformance suite needs a newer Node than Debian's, so one is installed beside it."""
    programs = FOLDER / "node_modules" / ".bin"
    return [_installed(programs / "node"), _installed(programs / program), *map(str, words)]
