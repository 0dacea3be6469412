"""Moving, copying and removing: what the gate knows of them, and what they refuse."""

import os

import pytest

from anyconsole.views.cards import describe_hold
from tests.support.steps import approve, deny, program, rule

EACH = """
    return [attempt(lambda: effect(name, payload) and "done") for name, payload in CALLS]
"""


def outcomes(home, calls, decide=None):
    return home.value(program(EACH, CALLS=calls), decide, shell=True)


def move(path, to, name="fs.rename"):
    return name, {"path": path, "to": to}


def test_no_move_or_copy_gets_round_a_deny(home):
    for name in ("vault/deep/key", "fixed/deep/text", "free/deep/text", "note"):
        home.write(name, name)
    (home.workspace / "alias").symlink_to("vault")
    home.policy(
        rule("fs.*", "allow")
        + rule("fs.read", "deny", 'path = { eq = "vault/deep/key" }')
        + rule("fs.write", "deny", 'path = { glob = "*ed/deep/text" }')
        + rule("fs.list", "deny", 'path = { prefix = "vault/" }')
    )
    calls = [
        move("vault/deep/key", "out"),
        move("vault/deep/key", "out", "fs.copy"),
        move("alias/deep/key", "out", "fs.copy"),
        move("alias/deep", "out"),
        move("vault", "out"),
        move("note", "fixed/deep/text"),
        move("note", "fixed/deep/text", "fs.copy"),
        move("fixed", "out"),
        move("free", "guarded"),
        ("fs.remove", {"path": "fixed/deep/text"}),
        ("fs.remove", {"path": "fixed", "recursive": True}),
        ("fs.chmod", {"path": "fixed/deep/text", "mode": 0}),
        ("fs.touch", {"path": "fixed/deep/text"}),
        ("fs.stat", {"path": "alias/deep/key"}),
    ]
    allowed = [move("fixed/deep/text", "copy", "fs.copy"), move("free", "elsewhere")]
    assert outcomes(home, calls + allowed) == ["policy_denied"] * len(calls) + ["done"] * 2


@pytest.mark.parametrize("folder", ["out", "~/workspace/out"])
def test_an_allow_must_cover_both_paths(home, monkeypatch, folder):
    monkeypatch.setenv("HOME", str(home.workspace.parent))
    home.write("out/a", "a"), home.write("other", "b")
    home.policy(rule("fs.*", "allow", f'path = {{ prefix = "{folder}" }}'))
    calls = [move("out/a", "out/b"), move("out/b", "c"), move("other", "out/c", "fs.copy")]
    assert outcomes(home, calls, deny) == ["done", "approval_denied", "approval_denied"]


def test_own_state_cannot_be_moved_or_replaced_under_any_name(home):
    own = home.places.config
    home.allow("fs.*")
    home.write("note", "")
    (home.workspace / "links").mkdir()
    (home.workspace / "links" / "up").symlink_to(own.parent)
    policy = str(home.places.policy_file)
    calls = [
        move(policy, "stolen", "fs.copy"),
        move("note", policy),
        move("note", f"links/up/{own.name}/policy.toml", "fs.copy"),
        move(str(own), "away"),
        move("links/up", "away"),
        ("fs.remove", {"path": "links", "recursive": True}),
        ("fs.remove", {"path": policy}),
        ("fs.stat", {"path": policy, "follow": False}),
        ("fs.mkdir", {"path": f"{own}/tools"}),
    ]
    assert outcomes(home, calls) == ["PermissionError"] * len(calls)


def test_the_cards_say_what_is_lost(home):
    home.write("new", "a\nc\n"), home.write("old", "a\nb\n"), home.write("tree/leaf", "")
    calls = [move("new", "old"), ("fs.remove", {"path": "tree", "recursive": True})]
    assert outcomes(home, calls, approve) == ["done", "done"]
    renamed, removed = (
        [line.text.split() for line in describe_hold(hold).lines] for hold in home.person.asked
    )
    assert ["to", str(home.workspace / "old")] in renamed and renamed[-2:] == [["-b"], ["+c"]]
    assert removed[-1] == ["-leaf"]
    assert sorted(os.listdir()) == ["agent.py", "old"]


def test_an_approval_is_void_once_either_side_changes(home):
    home.write("a", "a"), home.write("tree/leaf", "")
    meddlings = iter(["b", "a", "tree/precious"])

    def meddle(store, hold):
        home.write(next(meddlings), "changed")
        approve(store, hold)

    calls = [move("a", "b"), move("a", "c", "fs.copy")]
    calls.append(("fs.remove", {"path": "tree", "recursive": True}))
    assert outcomes(home, calls, meddle) == ["approval_stale"] * 3
    assert sorted(os.listdir()) == ["a", "agent.py", "b", "tree"]


def test_a_change_that_cannot_succeed_asks_nobody(home):
    home.write("tree/leaf", "")
    calls = [
        move("absent", "b"),
        move("tree", "tree/leaf"),
        ("fs.mkdir", {"path": "tree"}),
        ("fs.remove", {"path": "tree"}),
        ("fs.remove", {"path": "tree", "folder": True}),
    ]
    expected = ["FileNotFoundError", "OSError", "FileExistsError", "OSError", "OSError"]
    assert outcomes(home, calls) == expected
