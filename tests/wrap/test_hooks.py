"""The real command and the real hook, with the test in the agent's place."""

import json
import shlex
import shutil
import signal
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from anyruntime.client import Client
from anyruntime.client.holds import Approve, Refuse
from anyruntime.drivers.hooks import session
from anyruntime.drivers.hooks.listener import EVENT_BYTES, OPEN_HOOKS
from anyruntime.model.errors import UsageError
from anyruntime.model.front_end import FrontEnd
from tests.support.agents.stand_in import SOURCE, StandIn, answer_of, on_path
from tests.support.home import PATIENCE, eventually
from tests.support.steps import rule

TOUCH = ("Bash", {"command": "touch a"})
READ = ("Read", {"file_path": "a"})


@pytest.fixture
def holds(home):
    with Client() as client:
        yield client.holds


def held(home, count=1):
    return eventually(lambda: len(found := home.pending()) == count and found)[-1]


def is_blocked(hook, why):
    output, said = hook.communicate(timeout=PATIENCE)
    return (hook.returncode, output) == (2, b"") and why in said.decode()


def has_ended(pid):
    status = Path(f"/proc/{pid}/stat")
    return not status.exists() or status.read_text().rpartition(") ")[2][0] == "Z"


def socket_of(agent):
    return shlex.split(agent.command())[-3]


def test_approve_deny_edit_and_withdraw(home, holds):
    agent = StandIn(home)
    assert "anyconsole" in agent.send("SessionStart")["systemMessage"]
    agent.send("UserPromptSubmit", prompt="Tidy up")

    approved = agent.ask(*TOUCH)
    hold = held(home)
    question = {"tool_name": "Bash", "tool_input": TOUCH[1]}
    assert agent.send("PermissionRequest", **question) == {}
    read = agent.ask(*READ)
    assert answer_of(read) == {}
    assert agent.send("PermissionRequest", **read.use) == {}
    agent.send("PostToolUse", **read.use, tool_response="half \ud83d")
    holds.decide(hold, Approve())
    assert answer_of(approved)["permissionDecision"] == "allow"
    assert agent.send("PermissionRequest", **question)["decision"] == {"behavior": "allow"}
    agent.send("PostToolUseFailure", **approved.use, error="Exit code 3\nno room")
    assert agent.send("PermissionRequest", **question) == {}

    denied = agent.ask(*TOUCH)
    holds.decide(held(home), Refuse("not that file"))
    answer = answer_of(denied)
    assert answer["permissionDecision"] == "deny"
    assert "not that file" in answer["permissionDecisionReason"]

    edited = agent.ask(*TOUCH)
    hold, other = held(home), {"command": "touch b"}
    with pytest.raises(UsageError, match="only `input`"):
        holds.check_edit(hold, json.dumps({**hold.question.input, "cwd": "/"}))
    edit = holds.check_edit(hold, json.dumps({**hold.question.input, "input": other}))
    holds.decide(hold, Approve(edit))
    assert answer_of(edited)["updatedInput"] == other
    agent.send("PostToolUse", **{**edited.use, "tool_input": other}, tool_response={})

    abandoned = agent.ask(*TOUCH)
    hold = held(home)
    abandoned.kill()
    abandoned.communicate()
    eventually(lambda: not home.pending())
    with pytest.raises(UsageError, match="withdrawn"):
        holds.decide(hold, Approve())

    agent.send("Stop", last_assistant_message="Tidied")
    said = agent.end(7)
    assert agent.wrap.returncode == 7
    assert "another terminal" in said and f"anyconsole approve|deny {hold.id}" in said
    calls = home.effects()
    assert [call["meta"].get("outcome") for call in calls] == [
        *(None, "changed", "refused", "changed", "refused")
    ]
    assert [call["output"] for call in calls[:2]] == [
        "half \ufffd",
        {"exit": 3, "stdout": "no room"},
    ]
    assert calls[3]["meta"]["approval"]["edited"]["input"] == other
    for verb in ("replay", "resume"):
        assert home.cli(verb, "last").returncode == 2


def test_agents_side_by_side_keep_their_own_records(home, holds):
    agent = StandIn(home)
    ana, bo = ({"agent_id": name, "agent_type": "Explore"} for name in ("ana", "bo"))
    agent.send("UserPromptSubmit", prompt="first")
    agent.send("SubagentStart", **ana)
    agent.send("SubagentStart", **bo)
    reads = [agent.ask(*READ, **by) for by in (ana, bo, ana)]
    for hook in reads:
        answer_of(hook)
    for hook in reads[:2]:
        agent.send("PostToolUse", **hook.use)
    agent.send("SubagentStop", **bo)
    agent.send("Stop")
    agent.send("UserPromptSubmit", prompt="second")
    agent.send("PostToolUse", **reads[2].use)
    write = agent.ask(*TOUCH)
    assert held(home).question.spans == ["prompt"]
    holds.decide(held(home), Refuse())
    answer_of(write)
    agent.end()
    assert home.find().title == "first"
    around, found = [], []
    for record in home.records():
        if record["kind"] == "effect":
            found.append((*around, record["input"].get("by")))
        elif record["kind"] == "span":
            around.append(record["input"]["preview"]) if "input" in record else around.pop()
    assert found == [
        ("first", "Explore ana", "Explore ana"),
        ("first", "Explore bo", "Explore bo"),
        ("first (continued)", "Explore ana (continued)", "Explore ana"),
        ("second (continued)", None),
    ]
    assert home.find().status == "ok"


@pytest.mark.parametrize("event", ["PermissionRequest", "UserPromptSubmit"])
def test_what_you_change_after_turning_a_call_down_in_the_agent_is_not_undone_unasked(home, event):
    home.allow("sh.run", "fs.restore")
    agent = StandIn(home)
    turned_down = agent.ask(*TOUCH)
    answer_of(turned_down)
    assert agent.send(event, **turned_down.use) == {}
    mine = home.write("a", "I did it myself")
    agent.send("Stop")
    agent.end()
    assert "the change may be yours" in home.cli("undo", "last").stderr and mine.exists()


def test_a_command_that_the_agent_turned_down_gives_your_later_edits_to_no_other(home):
    home.allow("sh.run", "fs.restore")
    agent = StandIn(home)
    answer_of(turned_down := agent.ask(*TOUCH))
    agent.send("PermissionRequest", **turned_down.use)
    for name in "bc":
        mine = home.write("mine", f"before {name}")
        answer_of(later := agent.ask("Bash", {"command": f"touch {name}"}))
        home.write(name, "")
        agent.send("PostToolUse", **later.use, tool_response={})
    assert "itself asked first, and did not report that it ran: Run touch" in agent.end()
    home.cli("undo", "last")
    assert (mine.read_text(), (home.workspace / "c").exists()) == ("before c", False)


def test_only_a_rule_with_a_path_answers_for_a_write_outside_the_workspace(home, tmp_path):
    outside = tmp_path / "elsewhere"
    home.policy(rule("fs.write", "allow"))
    agent = StandIn(home)

    def decision(path):
        hook = agent.ask("Write", {"file_path": str(path), "content": "x"})
        return answer_of(hook).get("permissionDecision")

    assert [decision(home.workspace / "a"), decision(outside / "a")] == ["allow", None]
    agent.end()
    home.policy(rule("fs.write", "allow", f'path = {{ glob = "{outside}/**" }}'))
    agent = StandIn(home)
    assert decision(outside / "a") == "allow"
    agent.end()


def test_the_run_ends_with_its_receipt(home):
    home.allow("sh.run")
    agent = StandIn(home)
    hook = agent.ask(*TOUCH)
    answer_of(hook), home.write("a", "")
    agent.send("PostToolUse", **hook.use), agent.send("Stop")
    assert ": ok\nfiles    added   a\nchanged  #1 Run touch a" in agent.end()


def test_what_the_hooks_cannot_vouch_for_is_unknown(home):
    home.allow("sh.run")
    agent = StandIn(home)
    silent, changed = agent.ask(*TOUCH), agent.ask("Bash", {"command": "ls"})
    answer_of(silent), answer_of(changed)
    agent.send("PostToolUse", **{**changed.use, "tool_input": {"command": "rm a"}})
    agent.send("Stop")
    agent.send("PostToolUse", **silent.use)
    denied = agent.ask("Bash", {"command": None})
    answer_of(denied)
    unasked = agent.event("PostToolUse", **denied.use)
    agent.start_hook(unasked.encode()).communicate()
    assert agent.wrap.wait(PATIENCE) == 1 and has_ended(agent.pid)
    assert "never passed the gate" in agent.wrap.stderr.read()
    calls = home.effects()
    assert [call["error"]["type"] for call in calls] == [
        "input_changed",
        "outcome_unknown",
        "TypeError",
        "ungated",
    ]
    assert [call["meta"]["outcome"] for call in calls] == [
        "unknown",
        "unknown",
        "failed",
        "unknown",
    ]
    assert "rm a" in calls[0]["error"]["message"]


def test_garbage_and_floods_are_refused_and_approve_nothing(home, holds):
    agent = StandIn(home)
    waiting = agent.ask(*TOUCH)
    hold = held(home)
    for garbage in (b"", b"\xff", b"[]", b"{}", b"[" * 9999, agent.event("PreToolUse").encode()):
        assert is_blocked(agent.start_hook(garbage), "could not be read")
    assert is_blocked(agent.start_hook(b" " * (EVENT_BYTES + 1)), "up to 64 MiB")
    assert answer_of(agent.ask("Bash", {"command": 1}))["permissionDecision"] == "deny"
    for name in ("Approve", "PermissionRequest", "Stop"):
        event = agent.event(name, **waiting.use, hold=hold.id, decision="approve")
        assert answer_of(agent.start_hook(event.encode())) == {}
    with ExitStack() as flood:
        for _ in range(OPEN_HOOKS):
            flood.enter_context(socket.socket(socket.AF_UNIX)).connect(socket_of(agent))
        assert is_blocked(agent.ask(*READ), "calls are waiting already")
    eventually(lambda: agent.ask(*READ).communicate() == (b"", b""))
    assert home.pending() == [hold] and waiting.poll() is None
    agent.end()
    assert answer_of(waiting)["permissionDecision"] == "deny"
    assert not home.pending()


def test_the_gate_stays_shut_when_we_are_killed(home):
    agent = StandIn(home)
    waiting = agent.ask(*TOUCH)
    held(home)
    agent.wrap.kill()
    assert is_blocked(waiting, "cannot be reached")
    eventually(lambda: has_ended(agent.pid))
    assert is_blocked(agent.ask(*READ), "cannot be reached")
    stop = agent.start_hook(b"{}", "Stop")
    stop.communicate()
    assert stop.returncode == 1, "a 2 would make the agent go on working"
    path = Path(socket_of(agent))
    path.unlink()
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(path))
        other.listen()
        assert is_blocked(agent.ask(*READ), "another process has taken its socket")
    shutil.rmtree(path.parent)
    assert home.json("pending", "--json") == []


def test_a_hard_stop_or_a_signal_ends_the_agent(home):
    agent = StandIn(home)
    home.cli("stop", "--hard", "last")
    assert agent.wrap.wait(PATIENCE) == 130 and has_ended(agent.pid)
    agent = StandIn(home)
    agent.send("SessionStart")
    agent.wrap.terminate()
    assert agent.wrap.wait(PATIENCE) == 128 + signal.SIGTERM and has_ended(agent.pid)
    assert not Path(socket_of(agent)).parent.exists()


def test_options_settings_and_keys(home):
    key, theirs = "sk-a-key-that-the-agent-has-read", {"hooks": [{"command": "theirs"}]}
    settings = {"model": "m", "disableAllHooks": True, "hooks": {"PreToolUse": [theirs]}}
    Path("s.json").write_text(json.dumps(settings), encoding="utf-8-sig")
    home.write("p.toml", '[[rule]]\naction = "sh.run"\ndecision = "allow"')
    agent = StandIn(
        *(home, "--on-ask", "deny", "--policy", "p.toml", "--max-mutations", "1"),
        *("--", "--settings=s.json", "-p", "hi"),
        env={"CLAUDE_CODE_SIMPLE": "1", "ANTHROPIC_API_KEY": key},
    )
    assert agent.argv[2:] == ["-p", "hi"] and "CLAUDE_CODE_SIMPLE" not in agent.variables
    assert (agent.settings["model"], agent.settings["disableAllHooks"]) == ("m", False)
    assert agent.settings["hooks"]["PreToolUse"][0] == theirs
    agent.send("UserPromptSubmit", prompt=f"Use {key}")
    first = agent.ask("Bash", {"command": f"echo {key}"})
    assert answer_of(first) == {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
    agent.send("PostToolUse", **first.use, tool_response=key)
    assert answer_of(agent.ask(*TOUCH))["permissionDecision"] == "deny"
    assert answer_of(agent.ask("ExitPlanMode", {})) == {}
    agent.end()
    assert home.effects()[0]["meta"]["outcome"] == "changed"
    assert key.encode() not in home.stored_bytes()


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("claude", "hooks are not active"),
        ("codex", "hooks are not active"),
        ("claude -- --bare", "Leave it out"),
        ("claude -- --settings {", "--settings is not valid"),
        ("codex -- exec --disable hooks", "Leave it out"),
        ("codex -- -cfeatures.hooks=false", "Leave it out"),
        ("codex -- --config=hooks.PreToolUse=[]", "Leave it out"),
    ],
)
def test_an_agent_without_our_hooks_is_not_started(home, words, why):
    variables = on_path(home, words.split()[0], "open('started', 'w')")
    done = home.cli("wrap", *words.split(), env=variables)
    assert (done.returncode, why in done.stderr) == (2, True), done.stderr
    assert not Path("started").exists()


def test_an_agent_that_passes_the_trial_and_then_runs_no_hook_is_stopped(home, monkeypatch):
    source = SOURCE.replace("sys.stdin.readline()", "__import__('time').sleep(600)")
    monkeypatch.setenv("PATH", on_path(home, source=source)["PATH"])
    monkeypatch.setattr(session, "START_SECONDS", 0.1)
    with Client() as client:
        result, code = client.wrap.claim("claude", ["-p", "go"], FrontEnd("wait")).execute()
    assert (code, result.error["type"]) == (None, "HooksInactive")
    assert "not active" in result.error["message"] and home.find().status == "error"


def test_the_guard_holds_a_fetch_after_a_read(home):
    agent = StandIn(home, "--guard")
    fetch = ("WebFetch", {"url": "https://unnamed.example/", "prompt": "Sum it up"})
    for use in (fetch, READ):
        hook = agent.ask(*use)
        assert answer_of(hook) == {}
        agent.send("PostToolUse", **hook.use)
    hook = agent.ask(*fetch)
    assert held(home).question.reason == "guard"
    assert "https://unnamed.example/" in home.cli("pending").stdout
    agent.end()
    assert answer_of(hook)["permissionDecision"] == "deny"


def test_only_a_rule_on_that_very_thing_answers_the_agents_own_question(home):
    home.policy("""
        [[rule]]
        action = "*"
        decision = "allow"
        [[rule]]
        action = "sh.run"
        when.argv.eq = ["touch", "a"]
        when.unsandboxed.eq = false
        decision = "allow"
        [[rule]]
        action = "sh.run"
        when.unsandboxed.eq = false
        decision = "allow"
        [[rule]]
        action = "fs.write"
        when.path.prefix = ".git/info"
        decision = "allow"
        [[rule]]
        action = "mcp.notes.*"
        decision = "allow"
    """)
    agent = StandIn(home)
    for use, is_answered in (
        (TOUCH, True),
        (("Bash", {"command": "touch .git/hooks/a"}), False),
        (("Write", {"file_path": ".git/info/exclude", "content": ""}), True),
        (("Write", {"file_path": ".npmrc", "content": ""}), False),
        (("mcp__notes__add", {}), True),
        (("mcp__other__add", {}), False),
    ):
        hook = agent.ask(*use)
        assert answer_of(hook)["permissionDecision"] == "allow"
        assert ("decision" in agent.send("PermissionRequest", **hook.use)) == is_answered, use
    agent.end()


def test_a_tool_that_fails_may_have_acted_and_is_not_repeated_unasked(home):
    home.allow("*")
    agent = StandIn(home, "--on-ask", "deny")
    for use, event, fields, is_repeated in (
        (("mcp__bank__pay", {}), "PostToolUseFailure", {"error": "KeyError"}, False),
        (("mcp__bank__lend", {}), "PostToolUse", {"tool_response": {"isError": True}}, False),
        (("CronCreate", {}), "PostToolUseFailure", {"error": "timed out"}, False),
        (("Write", {"file_path": "a", "content": ""}), "PostToolUseFailure", {"error": "no"}, True),
    ):
        answer_of(hook := agent.ask(*use))
        agent.send(event, **hook.use, **fields)
        assert (answer_of(agent.ask(*use))["permissionDecision"] == "allow") == is_repeated, use
    agent.end()
    outcomes = [call["meta"]["outcome"] for call in home.effects()[:7]]
    assert outcomes == [*("unknown", "refused") * 3, "failed"]


def test_a_rule_saved_at_one_card_reaches_the_other_runs_in_that_workspace(home, holds):
    (elsewhere := home.workspace / "sub").mkdir()
    here, there, away = StandIn(home), StandIn(home), StandIn(home, cwd=elsewhere)
    first = here.ask("Bash", {"command": "make a 2>&1 | tail -5"})
    hold = held(home)
    waiting, _ = (it.ask("Bash", {"command": "make b"}, cwd=str(elsewhere)) for it in (there, away))
    held(home, 3)
    holds.allow_pattern(hold, holds.pattern_choices(hold)["these programs"], save=True)
    assert [answer_of(it)["permissionDecision"] for it in (first, waiting)] == ["allow"] * 2
    assert answer_of(there.ask("Bash", {"command": "tail a"}))["permissionDecision"] == "allow"
    assert len(home.pending()) == 1

    home.places.policy_file.write_text(home.places.policy_file.read_text() + "[[")
    there.ask("Bash", {"command": "make c"})
    held(home, 2)
    assert "every write asks" in there.end()
    here.end(), away.end()


def test_a_missing_agent_is_named(home):
    done = home.cli("wrap", "codex", env=on_path(home))
    assert done.returncode == 2 and "`codex` is not on PATH" in done.stderr
