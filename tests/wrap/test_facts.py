"""An agent's tools take our actions and flags, so that one policy serves both."""

import os
from pathlib import Path

import pytest

from anyconsole.views.cards import describe_hold
from anyruntime.call import Call
from anyruntime.config import load_config
from anyruntime.effects import find_effect
from anyruntime.environment import Environment
from anyruntime.gate.policy import read_rules, user_rules
from anyruntime.gate.verdict import Judge
from anyruntime.model.errors import EffectError
from anyruntime.model.holds import Hold, Question
from anyruntime.model.options import Options
from anyruntime.model.titles import words_of

EXAMPLE = Path(__file__).parents[2] / "examples" / "read-only-commands.toml"


def described(home, tool, input, agent="claude", **more):
    options = Options(program=agent, workspace=str(home.workspace), driver="hooks", shell=True)
    payload = {"agent": agent, "tool": tool, "input": input, "cwd": str(home.workspace), **more}
    call = Call(find_effect("agent.call"), payload, "1")
    call.describe(Environment(home.places, load_config(home.places), options))
    return call


def verdict(home, *use, rules=None, **more):
    facts = described(home, *use, **more).facts
    return Judge(rules or user_rules(home.places), ()).verdict(facts).decision


def card(call):
    question = Question("agent.call", "approval", call.input, "", call.facts)
    shown = describe_hold(Hold("hold_1", "run_1", "1", 0, question))
    return "\n".join([shown.title, *(line.text for line in shown.lines)])


def patch(*lines):
    text = "\n".join(["*** Begin Patch", *lines, "*** End Patch"])
    return "apply_patch", {"command": text}, "codex"


def edit(path, old="one", new="two"):
    return "Edit", {"file_path": str(path), "old_string": old, "new_string": new}


@pytest.mark.parametrize(
    ("use", "action", "flags", "decision"),
    [
        (("Bash", {"command": "git status"}), "sh.run", {"argv": ["git", "status"]}, "ask"),
        (("Bash", {"command": "a | b"}, "codex"), "sh.run", {}, "ask"),
        (("Monitor", {"command": "make"}), "sh.run", {"argv": ["make"]}, "ask"),
        (("Read", {"file_path": "a"}), "fs.read", {"path": "a"}, "allow"),
        (("Read", {"file_path": "/etc/none"}), "fs.read", {"path": "/etc/none"}, "ask"),
        (("view_image", {"path": "~/a"}, "codex"), "fs.read", {"path": "~/a"}, "allow"),
        (("Grep", {"pattern": "x"}), "fs.read", {"path": "."}, "allow"),
        (("Glob", {"pattern": "src/**/*.py"}), "fs.list", {"path": "src"}, "allow"),
        (("Glob", {"pattern": "/usr/*"}), "fs.list", {"path": "/usr"}, "ask"),
        (("Write", {"file_path": "new/a", "content": ""}), "fs.write", {"path": "new/a"}, "ask"),
        (edit("missing"), "fs.edit", {"path": "missing"}, "ask"),
        (edit("made", old=""), "fs.write", {"path": "made"}, "ask"),
        (("NotebookEdit", {"notebook_path": "n.ipynb"}), "fs.edit", {"path": "n.ipynb"}, "ask"),
        (patch("*** Delete File: a"), "fs.remove", {"path": "a"}, "ask"),
        (
            ("WebFetch", {"url": "https://a.example/b", "prompt": ""}),
            "http.get",
            {"method": "GET", "host": "a.example", "path": "/b"},
            "allow",
        ),
        (("mcp__git__git_add", {"files": ["a"]}), "mcp.git.git_add", {"files": ["a"]}, "ask"),
        (("TodoWrite", {}), "claude.TodoWrite", {}, "allow"),
        (("Agent", {"isolation": "remote"}), "claude.Agent", {"isolation": "remote"}, "ask"),
        (("collaborationspawn_agent", {}, "codex"), "codex.spawn_agent", {}, "allow"),
        (("multi_agent_v1wait_agent", {}, "codex"), "codex.wait_agent", {}, "allow"),
        (("clocksleep", {}, "codex"), "codex.sleep", {}, "allow"),
        (("clockwind", {}, "codex"), "codex.clockwind", {}, "ask"),
        (("CronList", {}), "claude.CronList", {}, "allow"),
        (("CronCreate", {}), "claude.CronCreate", {}, "ask"),
        (("Monitor", {"ws": {"url": "u"}}), "claude.Monitor", {"ws": {"url": "u"}}, "ask"),
        (("Unheard", {}, "codex"), "codex.Unheard", {}, "ask"),
    ],
)
def test_each_tool_has_our_action_and_flags(home, use, action, flags, decision):
    facts = described(home, *use).facts
    assert (facts.action, {name: flag.value for name, flag in facts.flags.items()}) == (
        action,
        flags,
    )
    assert verdict(home, *use) == decision


def test_a_deny_holds_however_an_agent_spells_an_mcp_tool(home):
    for action in ("mcp.my-notes.add-note", "mcp.my-notes.*", "mcp.my_notes.add.note"):
        home.policy(f'[[rule]]\naction = "{action}"\ndecision = "deny"')
        assert verdict(home, "mcp__my_notes__add_note", {}, "codex") == "deny"
        assert verdict(home, "mcp__my_notes2__add_note", {}, "codex") == "ask"


def test_every_file_of_a_patch_must_be_allowed(home):
    home.policy("""
        [[rule]]
        action = "fs.*"
        when.path.prefix = "src"
        decision = "allow"
        [[rule]]
        action = "fs.write"
        when.path.glob = "*.lock"
        decision = "deny"
    """)
    first = ("*** Update File: src/a", "@@", "-one", "+two")
    for rest, decision in {
        ("*** Add File: src/b", "+*** Add File: only-text"): "allow",
        ("*** Add File: b", "+x"): "ask",
        ("  *** Delete File: b\r",): "ask",
        ("*** Move to: b",): "ask",
        ("*** Add File: src/../b", "+x"): "ask",
        ("*** Something New: src/b",): "ask",
        ("*** Add File: src/b.lock", "+x"): "deny",
        ("*** Delete File: src/b.lock",): "deny",
        ("*** Update File: src/b.lock", "*** Move to: src/c"): "deny",
    }.items():
        assert verdict(home, *patch(*first, *rest)) == decision, rest


def test_an_approval_binds_every_file_of_a_patch(home):
    use = patch("*** Add File: a", "+x", "*** Delete File: b")
    before = described(home, *use).facts.binding
    home.write("b", "written in the meantime")
    assert described(home, *use).facts.binding != before


def test_our_own_state_is_off_limits(home):
    policy = home.places.policy_file
    home.allow("*", "sh.run")
    os.symlink(policy.parent, "link")
    for use in (
        ("Read", {"file_path": str(policy)}),
        ("Write", {"file_path": "link/policy.toml", "content": ""}),
        edit(policy),
        ("Grep", {"pattern": "x", "path": str(policy.parent.parent)}),
        ("Glob", {"pattern": f"{policy.parent}/*"}),
        patch("*** Add File: a", "+x", f"*** Delete File: {policy}"),
        patch("*** Update File: a", "*** Move to: link/policy.toml"),
        ("Bash", {"command": "cat link/policy.toml"}),
        ("Bash", {"command": f"dd of={policy}"}),
        ("Bash", {"command": "echo >$ANYCONSOLE_HOME/policy.toml"}),
    ):
        with pytest.raises(EffectError, match="off limits"):
            described(home, *use)


def test_a_path_that_could_mean_two_files_is_refused(home):
    os.symlink("/usr/bin", "link")
    for path in ("link/../a", " a", "a\n", "", "a\0"):
        with pytest.raises(EffectError):
            described(home, "Read", {"file_path": path})


def test_no_rule_allows_a_change_to_an_agents_settings(home):
    home.allow("fs.*")
    assert verdict(home, *edit("a")) == "allow"
    for path in (".claude/settings.local.json", ".mcp.json", ".codex/config.toml"):
        assert verdict(home, *edit(path)) == "ask"
        assert verdict(home, *patch("*** Add File: a", "+x", f"*** Add File: {path}")) == "ask"


@pytest.mark.parametrize(
    ("path", "named"),
    [
        (".git/hooks/pre-commit", ".git/hooks/*"),
        ("vendor/x/.GIT/info/attributes", "**/.GIT/**"),
        (".vscode/tasks.json", ".vscode/**"),
        (".claude/skills/a/SKILL.md", ".claude/skills/**"),
        (".claude/worktrees/w/.envrc", "**/.envrc"),
        ("hooks/pre-commit", ".git/hooks/*"),
    ],
)
def test_a_file_that_runs_later_needs_a_rule_that_names_it(home, path, named):
    os.symlink(".git/hooks", "hooks")
    rule = '[[rule]]\naction = "fs.*"\ndecision = "allow"\n'
    for when, decision in {
        "": "ask",
        'when.path.prefix = "."': "ask",
        'when.path.glob = "**"': "ask",
        f'when.path.glob = "{named}"': "allow",
    }.items():
        home.policy(rule + when)
        assert verdict(home, "Write", {"file_path": path, "content": ""}) == decision, when
        assert verdict(home, *patch(f"*** Delete File: {path}")) == decision, when
    home.policy(rule)
    assert verdict(home, *edit(".claude/worktrees/w/a")) == "allow"


@pytest.mark.parametrize("root", [".claude/worktrees/w", "../beside"])
def test_relative_rules_hold_from_the_root_of_a_worktree(home, root):
    home.write(f"{root}/.git", f"gitdir: {home.workspace}/.git/worktrees/w\n")
    home.policy("""
        [[rule]]
        action = "fs.read"
        when.path.glob = "locked/**"
        decision = "deny"
        [[rule]]
        action = "fs.edit"
        when.path.prefix = "src"
        decision = "allow"
    """)
    assert verdict(home, "Read", {"file_path": f"{root}/locked/a"}) == "deny"
    assert verdict(home, "Grep", {"pattern": "x", "path": f"{root}/locked"}) == "deny"
    assert verdict(home, "Bash", {"command": f"wc < {root}/locked/a"}) == "deny"
    assert verdict(home, *edit(f"{root}/src/a")) == ("ask" if ".." in root else "allow")
    assert verdict(home, *edit(f"{root}/a")) == "ask"
    assert verdict(home, "Read", {"file_path": "docs/locked/a"}) == "allow"


def test_a_deny_of_a_codex_tool_holds_under_either_name(home):
    for name in ("spawn_agent", "collaborationspawn_agent"):
        home.policy(f'[[rule]]\naction = "codex.{name}"\ndecision = "deny"')
        assert verdict(home, "collaborationspawn_agent", {}, "codex") == "deny"


def test_the_example_policy_allows_only_plain_reading(home):
    def of(command, **more):
        return verdict(home, "Bash", {"command": command}, rules=read_rules(EXAMPLE), **more)

    assert {of(it) for it in ("ls -la", "cat 'a b'", "tail -n 5 log", "pwd")} == {"allow"}
    others = ("cat a > b", "ls; rm a", "cat $(rm a)", "./ls", "git status", "find . -delete")
    assert {of(it) for it in (*others, "cat /proc/1/environ", "ls -R /")} == {"ask"}
    assert of("ls", cwd="/usr") == "ask"
    assert home.cli("policy", "check", EXAMPLE).returncode == 0


def test_cards_show_the_change_and_what_hooks_cannot_promise(home):
    home.write("a", "one\nkept\n")
    call = described(home, *edit(home.workspace / "a"), by="Explore 1a2b3c")
    assert str(words_of("agent.call", call.input)) == "Edit a"
    for text in ("fs.edit · claude's Edit", "by       Explore 1a2b3c", "-one\n", "+two\n", " kept"):
        assert text in card(call)
    assert "not compared with the file" in card(described(home, *edit("a", old="absent")))

    call = described(home, *patch("*** Add File: a", "+x", "*** Delete File: b"))
    assert str(words_of("agent.call", call.input)) == "apply_patch a, b"
    for text in ("file     a", "file     b", "It replaces the file", "+x"):
        assert text in card(call)

    shown = card(described(home, "Bash", {"command": "sh \x1b[2J"}, "codex"))
    assert "unconfined" in shown and "may type more into it unseen" in shown
    assert "\x1b" not in shown
    loose = {"command": "ls", "dangerouslyDisableSandbox": True}
    assert "dangerouslyDisableSandbox: true" in card(described(home, "Bash", loose))
