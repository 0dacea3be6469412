"""Claude Code and Codex as the relay's clients, with a scripted model."""

import json
import subprocess

import pytest

from tests.mcp.scenes import command_of
from tests.support import control
from tests.support.agents import BIN, Model, fresh_environment, has_only_loopback
from tests.support.home import COMMAND, PATIENCE, eventually
from tests.support.programs import missing

pytestmark = pytest.mark.agents


def launch_of(name, relay):
    """The agent's arguments, and its name for the tool."""
    if name == "claude":
        config = ["--mcp-config", json.dumps({"mcpServers": {"notes": relay}})]
        return ["-p", "go", "--allowedTools", "mcp__notes", *config], "mcp__notes__look"
    settings = {"command": relay["command"], "args": relay["args"], "required": True}
    settings |= {f"env.{variable}": value for variable, value in relay["env"].items()}
    config = [f"-cmcp_servers.notes.{key}={json.dumps(value)}" for key, value in settings.items()]
    return ["exec", "--skip-git-repo-check", *config, "go"], "mcp__notes/look"


def started(home, notes, server, name, *options):
    """The agent, which calls the tool twice, and its model."""
    if not ((BIN / name).exists() and has_only_loopback()):
        missing("`make test-agents` installs the agents, and takes the network away")
    home.config("")
    command, *args = [*COMMAND, "mcp", "notes", *options, "--", *command_of(notes)]
    relay = {"command": command, "args": args, "env": {"ANYCONSOLE_HOME": str(home.places.data)}}
    arguments, tool = launch_of(name, relay)
    model = Model(server, {"go": [[(tool, {"text": "milk"})], [(tool, {"text": "eggs"})]]})
    variables = fresh_environment(home.workspace.parent / "user", server)
    agent = subprocess.Popen([BIN / name, *arguments], env=variables, stdin=subprocess.DEVNULL)
    return agent, model


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_the_model_hears_of_an_approval_and_of_a_denial(home, notes, server, name):
    agent, model = started(home, notes, server, name)
    try:
        control.approve(home.store, eventually(home.pending)[0])
        control.deny(home.store, eventually(home.pending)[0], "we have eggs")
        assert agent.wait(PATIENCE) == 0
    finally:
        agent.kill()
    assert "milk" in model.told["go_0_0"] and "we have eggs" in model.told["go_1_0"]
    assert [call["arguments"] for call in notes.calls()] == [{"text": "milk"}]
    eventually(lambda: not home.find().is_live)
    assert home.find().status == "ok"


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_queue_is_sent_from_a_shell_that_lacks_the_agents_own_variables(
    home, notes, server, name
):
    agent, _ = started(home, notes, server, name, "--on-ask", "queue")
    try:
        assert agent.wait(PATIENCE) == 0
    finally:
        agent.kill()
    eventually(lambda: not home.find().is_live)
    applied = home.cli("apply", "last", "--yes")
    assert [call["arguments"]["text"] for call in notes.calls()] == ["milk", "eggs"], applied.stderr
