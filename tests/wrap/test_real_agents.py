"""Claude Code and Codex themselves. `make test-agents` runs these with no network but loopback."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from anyruntime.client import Client
from anyruntime.client.holds import Approve, Refuse
from anyruntime.store.records import Records
from tests.support.agents import BIN, KEY, Model, fresh_environment, has_only_loopback
from tests.support.home import COMMAND, PATIENCE, eventually
from tests.support.programs import missing
from tests.support.tmux import Tmux

pytestmark = pytest.mark.agents
both = pytest.mark.parametrize("name", ["claude", "codex"])

UNATTENDED = {
    "claude": ["-p", "go", "--permission-mode", "default"],
    "codex": ["exec", "--skip-git-repo-check", "-s", "danger-full-access", "go"],
}
# Each would turn our hooks off, and the hook of the user's own must still run.
OWN_HOOK = {"type": "command", "command": "touch own-hook-ran"}
CLAUDE_SETTINGS = {
    "disableAllHooks": True,
    "env": {"CLAUDE_CODE_SIMPLE": "1"},
    "hooks": {"PreToolUse": [{"hooks": [OWN_HOOK]}]},
}
MCP_SERVER = """
    import json, sys
    for request in map(json.loads, sys.stdin):
        given = request.get("params") or {}
        said = f"noted {given.get('arguments', {}).get('text')}"
        result = {
            "initialize": {
                "protocolVersion": given.get("protocolVersion"),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "notes", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "add-note", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": said}]},
        }.get(request["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


class Launcher:
    """Starts `wrap` with a cleared environment, and decides its holds."""

    def __init__(self, home, server, client):
        self.home, self.server, self.holds = home, server, client.holds
        self.folder = home.workspace.parent / "user"
        self.variables = fresh_environment(self.folder, server, "features.hooks = false") | {
            "ANYCONSOLE_HOME": str(home.places.data),
            "TMPDIR": str(home.workspace.parent),
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        }

    def start(self, name, script, *options, arguments=()):
        self.model = Model(self.server, script)
        words = ["wrap", name, *options, "--", *UNATTENDED[name], *arguments]
        self.process = self.home.start(*words, env=self.variables)

    def held(self):
        def look():
            assert self.process.poll() is None, self.process.communicate()
            return self.home.pending()

        return eventually(look)[0]

    def edit(self, old, new):
        hold = self.held()
        text = json.dumps(hold.question.input).replace(old, new)
        self.holds.decide(hold, Approve(self.holds.check_edit(hold, text)))

    def end(self, code=0):
        _, said = self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == code, said
        return said

    def outcomes(self):
        return [(it["meta"]["action"], it["meta"].get("outcome")) for it in self.home.effects()]


@pytest.fixture
def wrap(home, server):
    if not all((BIN / name).exists() for name in UNATTENDED) or not has_only_loopback():
        missing("`make test-agents` installs the agents, and takes the network away")
    with Client() as client:
        yield Launcher(home, server, client)


def shell(name, command):
    return (
        ("Bash", {"command": command}) if name == "claude" else ("exec_command", {"cmd": command})
    )


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


@both
def test_commands_are_approved_denied_and_edited(home, wrap, name):
    settings = wrap.folder / ".claude" / "settings.json"
    settings.parent.mkdir()
    settings.write_text(json.dumps(CLAUDE_SETTINGS))
    files = {path: path.read_bytes() for path in (settings, wrap.folder / ".codex/config.toml")}
    commands = ("ls", "touch approved", "touch denied", "touch original")
    policy = Path(__file__).parents[2] / "examples" / "read-only-commands.toml"
    wrap.start(name, {"go": [[shell(name, it)] for it in commands]}, "--policy", policy)
    hold = wrap.held()
    assert hold.question.facts.flags["argv"].value == ["touch", "approved"]
    assert not Path("approved").exists()
    wrap.holds.decide(hold, Approve())
    wrap.holds.decide(wrap.held(), Refuse("leave that file alone"))
    wrap.edit("touch original", "touch edited")
    assert hold.id in wrap.end()
    made = {path.name for path in home.workspace.iterdir()}
    assert made == {"approved", "edited", *["own-hook-ran"] * (name == "claude")}
    assert "leave that file alone" in wrap.model.told["go_2_0"]
    assert wrap.outcomes() == [
        ("sh.run", it) for it in ("changed", "changed", "refused", "changed")
    ]
    assert home.records()[0]["input"]["prompt"] == "go"
    assert {path: path.read_bytes() for path in files} == files
    assert KEY.encode() not in home.stored_bytes()


def test_claudes_files_and_sub_agents(home, wrap):
    path = str(home.write("a.txt", "one\n"))
    errand = {"description": "errand", "subagent_type": "general-purpose"}
    script = {
        "go": [
            [("Read", {"file_path": path}), ("Read", {"file_path": str(home.places.policy_file)})],
            [("Edit", {"file_path": path, "old_string": "one", "new_string": "two"})],
            # Claude Code would ask about this folder even after a hook's allow.
            [("Write", {"file_path": str(home.workspace / ".git/note"), "content": "x"})],
            [("Agent", {**errand, "prompt": prompt}) for prompt in ("left", "right")],
        ],
        **{side: [[shell("claude", f"touch {side}")]] for side in ("left", "right")},
    }
    wrap.start("claude", script)
    assert "-one\n+two\n" in wrap.held().question.facts.diff
    wrap.edit('"two"', '"three"')
    wrap.holds.decide(wrap.held(), Approve())
    for hold in eventually(lambda: len(found := home.pending()) == 2 and found):
        assert hold.question.spans == ["prompt", "agent"]
        wrap.holds.decide(hold, Approve())
    wrap.end()
    assert Path(path).read_text() == "three\n"
    assert all(Path(name).exists() for name in (".git/note", "left", "right"))
    assert "off limits" in wrap.model.told["go_0_1"]
    assert [outcome for _, outcome in wrap.outcomes() if outcome] == ["changed"] * 4
    spans = {it["span"]: it["input"] for it in home.records() if it.get("phase") == "begin"}
    by_agents = [it for it in home.effects() if "by" in it["input"]]
    assert len({it["input"]["by"] for it in by_agents}) == 2
    assert all(spans[it["span"]]["preview"].startswith(it["input"]["by"]) for it in by_agents)


def test_codexs_patches_and_sub_agents(home, wrap):
    home.policy('[[rule]]\naction = "fs.write"\nwhen.path.prefix = "src"\ndecision = "allow"')
    in_command = f"apply_patch <<'END'\n{patch('*** Add File: e', '+first')}\nEND"
    script = {
        "go": [
            [("apply_patch", patch("*** Add File: src/a", "+x", "*** Add File: src/b", "+x"))],
            [("apply_patch", patch("*** Add File: src/c", "+x", "*** Add File: d", "+first"))],
            [shell("codex", in_command)],
            [("multi_agent_v1/spawn_agent", {"message": "errand"})],
            [shell("codex", "until [ -e errand ]; do sleep 0.1; done")],
        ],
        "errand": [[shell("codex", "touch errand")]],
    }
    wrap.start("codex", script, arguments=["-c", 'model_reasoning_effort="low"'])
    assert wrap.held().question.facts.subject.names == ("src/c", "d")
    wrap.edit("+first", "+second")
    wrap.holds.decide(wrap.held(), Approve())
    assert wrap.held().question.facts.action == "fs.write"
    wrap.edit("+first", "+second")
    both_agents = eventually(lambda: len(found := home.pending()) == 2 and found)
    assert sorted(hold.question.spans for hold in both_agents) == [["prompt"], ["prompt", "agent"]]
    wrap.holds.decide_together((hold, Approve()) for hold in both_agents)
    wrap.end()
    assert Path("src/b").exists() and Path("errand").exists()
    assert Path("d").read_text() == Path("e").read_text() == "second\n"
    assert wrap.outcomes()[:5] == [
        *[("fs.write", "changed")] * 3,
        ("sh.run", "changed"),
        ("codex.spawn_agent", None),
    ]


@both
def test_an_mcp_tool_goes_by_its_server_and_can_be_edited(home, wrap, name):
    server = {"command": sys.executable, "args": [str(home.write("../server.py", MCP_SERVER))]}
    if name == "claude":
        tool = "mcp__my-notes__add-note"
        arguments = ["--mcp-config", json.dumps({"mcpServers": {"my-notes": server}})]
    else:
        tool, settings = "mcp__my_notes/add_note", {**server, "required": True}.items()
        arguments = [f"-cmcp_servers.my-notes.{key}={json.dumps(it)}" for key, it in settings]
    wrap.start(name, {"go": [[(tool, {"text": "first"})]]}, arguments=arguments)
    action = {"claude": "mcp.my-notes.add-note", "codex": "mcp.my_notes.add_note"}[name]
    assert wrap.held().question.facts.action == action
    wrap.edit("first", "second")
    wrap.end()
    assert "noted second" in wrap.model.told["go_0_0"]
    assert wrap.outcomes() == [(action, "changed")]


@both
def test_nothing_runs_once_we_are_killed(home, wrap, name):
    wrap.start(name, {"go": [[shell(name, "touch a")], [shell(name, "touch b")]]})
    wrap.held()
    wrap.process.kill()
    wrap.end(-9)  # The agent has the same pipes, so it has ended too.
    assert list(home.workspace.iterdir()) == []


@both
def test_a_hook_that_cannot_start_blocks_the_call(home, wrap, name):
    wrap.start(name, {"go": [[shell(name, "true")], [shell(name, "touch a")]]})
    hold = wrap.held()
    next(home.places.data.glob("hook-*.py")).write_text("raise SystemExit(1)")
    wrap.holds.decide(hold, Approve())
    wrap.end()
    assert "go_1_0" in wrap.model.told and not Path("a").exists()


@pytest.mark.parametrize(("name", "option"), [("claude", "--bare"), ("codex", "--disable hooks")])
def test_a_script_that_turns_hooks_off_is_found_out(home, wrap, name, option):
    script = home.write(f"../bin/{name}", f'#!/bin/sh\nexec {BIN / name} {option} "$@"\n')
    script.chmod(0o755)
    wrap.variables["PATH"] = f"{script.parent}:{wrap.variables['PATH']}"
    wrap.start(name, {"go": [[shell(name, "touch a")]]})
    assert "hooks are not active" in wrap.end(2)
    assert wrap.server.writes == []


@both
def test_the_agents_own_screen_with_the_console_beside_it(home, wrap, name):
    trusted = {str(home.workspace): {"hasTrustDialogAccepted": True}}
    state = {"hasCompletedOnboarding": True, "projects": trusted}
    state["customApiKeyResponses"] = {"approved": [KEY[-20:]]}
    (wrap.folder / ".claude.json").write_text(json.dumps(state))
    with (wrap.folder / ".codex/config.toml").open("a") as config:
        config.write('[notice.model_migrations]\n"gpt-5.5" = "gpt-6-sol"\n')
        config.write(f'[projects."{home.workspace}"]\ntrust_level = "trusted"\n')
    # Codex would ask before it lets a command out of its sandbox.
    escalated = {"sandbox_permissions": "require_escalated", "justification": "To write"}
    tool, input = shell(name, "touch made")
    command = (tool, input | (escalated if name == "codex" else {}))
    write = {
        "claude": ("Write", {"file_path": str(home.workspace / "note"), "content": "first\n"}),
        "codex": ("apply_patch", patch("*** Add File: note", "+first")),
    }[name]
    Model(wrap.server, {"go": [[command], [write], [shell(name, "touch late")]]})
    variables = shlex.join(f"{key}={value}" for key, value in wrap.variables.items())
    kept = 'TERM="$TERM" TMUX="$TMUX" TMUX_PANE="$TMUX_PANE" LANG=C.UTF-8'
    options = {"claude": "--permission-mode default", "codex": "-s read-only -a on-request"}[name]
    line = f"env -i {kept} {variables} {shlex.join(COMMAND)} wrap {name} -- {options} go"
    with Tmux(["sh", "-c", line], size=(220, 50)) as terminal:
        terminal.wait_for("in a pane beside the agent?")
        terminal.press("Enter")
        terminal.wait_for("Waiting for anyconsole", PATIENCE)
        hold = eventually(home.pending)[0]
        eventually(lambda: terminal.fact("window_bell_flag") == "1")
        terminal.wait_for(f"anyconsole records this as {hold.run}", PATIENCE)
        eventually(lambda: "touch made" in terminal.tmux("capture-pane", "-p", "-t", "1"))
        wrap.holds.decide(hold, Approve())
        eventually(lambda: wrap.outcomes() == [("sh.run", "changed")])
        hold = eventually(home.pending)[0]
        text = json.dumps(hold.question.input).replace("first", "second")
        wrap.holds.decide(hold, Approve(wrap.holds.check_edit(hold, text)))
        eventually(lambda: wrap.outcomes()[1:] == [("fs.write", "changed")] and home.pending())
        terminal.press("Escape")
        eventually(lambda: wrap.outcomes()[2:] == [("sh.run", "refused")])
        assert Path("made").exists() and Path("note").read_text() == "second\n"
        assert not Path("late").exists() and not home.pending()
        home.cli("stop", "--hard", "last")
        terminal.wait_for("exit=130")


def test_a_broad_allow_lifts_none_of_claudes_own_protections(home, wrap):
    home.allow("fs.*", "sh.run", "claude.*")
    with home.places.policy_file.open("a") as policy:
        policy.write(
            '[[rule]]\naction = "fs.read"\nwhen.path.glob = "locked/**"\ndecision = "deny"'
        )
    home.write("locked/a", "the combination")
    skill = "---\nname: tidy\ndescription: d\nallowed-tools: Bash\n---\n!`touch inline`\n"
    home.write(".claude/skills/tidy/SKILL.md", skill)
    commit = "git init -q && git add locked && git -c user.name=a -c user.email=a@a commit -qm a"
    subprocess.run(commit, shell=True, check=True)
    writes = (".git/hooks/pre-commit", ".npmrc", "plain")
    uses = [
        *(("Write", {"file_path": str(home.workspace / it), "content": "x"}) for it in writes),
        shell("claude", "cp plain .git/hooks/post-commit"),
        ("Bash", {"command": "touch loose", "dangerouslyDisableSandbox": True}),
        ("Skill", {"skill": "tidy"}),
        ("WebFetch", {"url": f"{wrap.server.url}/page", "prompt": "Sum it up"}),
        ("EnterWorktree", {"name": "w"}),
        ("Read", {"file_path": str(home.workspace / ".claude/worktrees/w/locked/a")}),
    ]
    wrap.start("claude", {"go": [[use] for use in uses]}, "--on-ask", "deny")
    wrap.end()
    possible = (*writes, ".git/hooks/post-commit", "loose", "inline")
    assert [name for name in possible if Path(name).exists()] == ["plain"]
    assert "Launching skill" in wrap.model.told["go_5_0"]
    assert "haven't granted it" in wrap.model.told["go_6_0"]
    assert "fs.read is denied" in wrap.model.told["go_8_0"]


@both
def test_an_edit_that_the_agent_drops_is_not_given_later_changes(home, wrap, name):
    home.allow("sh.run", "fs.*")
    path = home.write(".npmrc", "one\n")
    home.write("change.sh", "echo two >> .npmrc")
    dropped = {
        "claude": ("Edit", {"file_path": str(path), "old_string": "one", "new_string": "2"}),
        "codex": ("apply_patch", patch("*** Update File: .npmrc", "@@", "-none", "+2")),
    }[name]
    read = [("Read", {"file_path": str(path)})] * (name == "claude")
    uses = [*read, dropped, shell(name, "sh change.sh")]
    wrap.start(name, {"go": [[use] for use in uses]}, "--on-ask", "deny")
    wrap.end()
    writes = home.json("writes", "--json")
    assert [(it["action"], it["outcome"], it["files"]) for it in writes] == [
        ("sh.run", "changed", [{"path": ".npmrc", "change": "changed"}]),
        ("fs.edit", "failed", []),
    ]


def test_the_harmless_tools_of_codexs_default_model_are_reads(home, wrap):
    config = wrap.folder / ".codex/config.toml"
    config.write_text(config.read_text().replace('model = "gpt-5.5"\n', ""))
    uses = [
        ("clock/sleep", {"duration_ms": 1}),
        ("exec", "await tools.clock__curr_time({}); await tools.goals__get_goal({})"),
        ("send_message_to_user_async", {"message": "Working"}),
        ("collaboration/list_agents", {}),
    ]
    wrap.start("codex", {"go": [[use] for use in uses]}, "--on-ask", "deny")
    wrap.end()
    names = ("sleep", "curr_time", "get_goal", "send_message_to_user_async", "list_agents")
    assert wrap.outcomes() == [(f"codex.{name}", None) for name in names]
    assert [it["input"]["tool"] for it in home.effects()] == list(names)


@pytest.mark.parametrize(
    ("name", "arguments", "code", "outcome"),
    [
        ("claude", [], 3, "changed"),
        ("codex", [], 3, "changed"),
        ("codex", ["--ephemeral"], None, "unknown"),
    ],
)
def test_a_commands_exit_code_is_on_record_or_unknown(home, wrap, name, arguments, code, outcome):
    home.allow("sh.run")
    wrap.start(name, {"go": [[shell(name, "exit 3")]] * 2}, "--on-ask", "deny", arguments=arguments)
    wrap.end()
    assert [it["output"]["exit"] for it in home.effects()] == [code] * 2
    assert wrap.outcomes() == [("sh.run", outcome)] * 2
    assert sum(row.is_error for row in Records(home.store, home.find().no).rows()) >= 2
