"""`mcp --adopt`, on the configs of real clients."""

import json
import os
import subprocess
import tomllib

import pytest

from tests.mcp.scenes import Peer, command_of, over_http, table, text_of
from tests.support.home import PATIENCE

GIT = '"command": "uvx", "args": ["mcp-server-git"]'
CONFIGS = {
    "claude_desktop_config.json": '{\n\t"mcpServers": {\n\t\t"git": {GIT}\n\t}\n}\n',
    ".claude.json": '{"projects": {"/é": {"mcpServers": {"git": {"type": "stdio", GIT}}}}}',
    "mcp.json": """\ufeff// mine\r
{"servers": {"git": {\r
  "command": "uvx", /* fast */\r
  "args": [\r
    "mcp-server-git", // see https://example.com/"a"\r
  ],\r
},},}""",
    "settings.json": '{"mcp": {"servers": {"git": {GIT, "env": {"A": "//b"}}}}}',
    "zed.json": '{"context_servers": {"git": {"command": {"path": "uvx", "args": []}}}}',
    "opencode.json": '{"mcp": {"git": {"type": "local", "command": ["uvx", "--port", 80]}}}',
    "config.toml": '# mine\r\n[mcp_servers.git]\r\ncommand = "uvx" # fast\r\n\r\n[tui]\r\na=1\r\n',
}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_is_adopted_once_and_comes_back_byte_for_byte(home, name):
    path, before = home.workspace / name, CONFIGS[name].replace("GIT", GIT).encode()
    path.write_bytes(before)
    assert "behind the relay: git" in home.cli("mcp", "--adopt", name).stdout
    adopted = path.read_bytes()
    assert b'"mcp", "git", "--", "uvx"' in adopted
    assert adopted.count(b"\r\n") in (0, adopted.count(b"\n"))
    assert all(note in adopted for note in (b"mine", b"fast", b"// see") if note in before)
    [backup] = home.workspace.glob("*backup*")
    assert (backup.read_bytes(), backup.stat().st_mode & 0o777) == (before, 0o600)
    assert "already" in home.cli("mcp", "--adopt", name).stdout and path.read_bytes() == adopted
    assert home.cli("mcp", "--adopt", name, "--revert").returncode == 0
    assert path.read_bytes() == before


def look_through(entry):
    """Start the entry as a client would, with few variables."""
    variables = {"PATH": os.environ["PATH"], **entry["env"]}
    pipe = subprocess.PIPE
    command = [entry["command"], *entry["args"]]
    with subprocess.Popen(command, env=variables, stdin=pipe, stdout=pipe) as process:
        said = text_of(
            Peer(process.stdin, process.stdout).greet().call("look", text="tok-12345678")
        )
        process.stdin.close()
        process.wait(PATIENCE)
    return said


def test_adopted_servers_work_and_later_changes_survive_a_revert(home, notes, server):
    server.routes["/mcp"] = over_http(notes)
    home.config("# mine\n" + table("web", command=["another"], trust_hints=True))
    home.allow("mcp.*")
    program, *arguments = command_of(notes)
    headers = {"Authorization": "Bearer tok-12345678", "X-Team": "blue"}
    servers = {
        "My notes": {"command": program, "args": arguments},
        "web": {"type": "http", "url": f"{server.url}/mcp", "headers": headers},
        "old": {"type": "sse", "url": f"{server.url}/sse"},
    }
    path = home.write("mcp.json", json.dumps({"mcpServers": servers}, indent=2))
    assert "old: the relay speaks streamable HTTP" in home.cli("mcp", "--adopt", path).stdout
    adopted = json.loads(path.read_text())["mcpServers"]
    assert look_through(adopted["My notes"]) == '{"text": "tok-12345678"}'
    assert home.effects()[0]["meta"]["action"] == "mcp.My-notes.look"
    assert look_through(adopted["web"]) == '{"text": "***"}'
    assert home.effects()[0]["meta"]["action"] == "mcp.web-2.look"
    assert {name: server.hits[0].headers[name] for name in headers} == headers
    config = home.places.config_file.read_text()
    assert config.startswith("# mine\n") and "tok-" not in config

    adopted["My notes"]["args"].append("--more")
    servers["My notes"]["args"].append("--more")
    adopted["web"]["disabled"] = servers["web"]["disabled"] = True
    adopted["web"]["env"]["MCP_WEB_2_AUTHORIZATION"] = headers["Authorization"] = "Bearer newer"
    adopted["new"] = servers["new"] = {"command": "new"}
    path.write_text(json.dumps({"mcpServers": adopted}))
    home.cli("mcp", "--adopt", path)
    home.cli("mcp", "--adopt", path, "--revert")
    assert json.loads(path.read_text()) == {"mcpServers": servers}


def test_on_a_new_machine_the_relay_is_told_of_the_consoles_folders(home, tmp_path):
    folders = {name: str(tmp_path / name) for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME")}
    before = '{"mcpServers": {"web": {"url": "https://a.example/mcp"}, "git": {' + GIT + "}}}"
    path, env = home.write("mcp.json", before), {"ANYCONSOLE_HOME": "", **folders}
    assert home.cli("mcp", "--adopt", path, env=env).returncode == 0
    assert [it["env"] for it in json.loads(path.read_text())["mcpServers"].values()] == [
        folders
    ] * 2
    ours = tmp_path / "XDG_CONFIG_HOME/anyconsole/config.toml"
    assert "anyconsole's own config" in home.cli("mcp", "--adopt", ours, env=env).stderr
    assert tomllib.loads(ours.read_text()) == {"mcp": {"web": {"url": "https://a.example/mcp"}}}
    home.cli("mcp", "--adopt", path, "--revert", env=env)
    assert path.read_text() == before


def test_codexs_token_variable_is_bound_to_its_server(home):
    text = '[mcp_servers.web]\nurl = "https://a.example/mcp"\nbearer_token_env_var = "WEB"\n'
    path = home.write("config.toml", text)
    home.cli("mcp", "--adopt", path)
    entry = tomllib.loads(path.read_text())["mcp_servers"]["web"]
    assert (entry["args"][-2:], entry["env_vars"], "url" in entry) == (
        ["mcp", "web"],
        ["WEB"],
        False,
    )
    assert tomllib.loads(home.places.config_file.read_text()) == {
        "credentials": {"mcp.key.web": {"env": "WEB", "hosts": ["a.example"]}},
        "mcp": {"web": {"url": "https://a.example/mcp", "credential": "mcp.key.web"}},
    }


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'{"mcpServers": {', "is not valid JSON"),
        (b"extensions:\n  git: {}", "is not valid JSON"),
        (b"[1]", "has no MCP servers"),
        ('{"mcpServers": {}}'.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_file_that_is_no_config_is_left_alone(home, content, said):
    (path := home.workspace / "mcp.json").write_bytes(content)
    done = home.cli("mcp", "--adopt", path)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr
    assert list(home.workspace.iterdir()) == [path] and path.read_bytes() == content


@pytest.mark.parametrize("words", [[], ["--revert"], ["git", "--adopt", "a.json"]])
def test_a_name_or_a_file_is_needed_and_not_both(home, words):
    done = home.cli("mcp", *words)
    assert (done.returncode, "--adopt FILE" in done.stderr) == (2, True)
