import dataclasses

import pytest

from anyruntime.client.inspection import inspect
from anyruntime.model.errors import UsageError

POLICY = """
    [[rule]]
    action = "calendar.*"
    decision = "allow"
    [[rule]]
    action = "calendar.events_create"
    when = { attendee = { set = true } }
    decision = "ask"
"""


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        ("events list", (False, True, True, False, "read", "allow")),
        ("events create --summary a", (True, True, True, False, "mutate", "allow")),
        ("events create --attendee a@b.c", (True, True, True, False, "mutate", "ask")),
        ("events create --bogus", (True, True, False, False, "mutate", "ask")),
        ("events create --help", (True, True, True, True, "read", "allow")),
        ("events", (True, False, True, False, "read", "allow")),
    ],
)
def test_facts_and_verdict(home, argv, expected):
    it = inspect("calendar", argv.split(), policy=home.write("p.toml", POLICY))
    facts = (it.side_effect, it.runnable, it.parsed, it.help)
    assert (*facts, it.effect_class, it.decision) == expected


def test_the_result_is_frozen_and_another_home_is_left_untouched(home, tmp_path):
    home.policy(POLICY)
    it = inspect("calendar", ["events", "create"], home=tmp_path / "other")
    assert (it.decision, it.rule) == ("ask", None)
    assert not (tmp_path / "other").exists()
    with pytest.raises(dataclasses.FrozenInstanceError):
        it.decision = "allow"
    with pytest.raises(UsageError, match="list of words"):
        inspect("calendar", "events list")


def test_both_doors_give_one_verdict_and_nothing_is_sent(home, server):
    home.policy(POLICY)
    home.config(f'[tools.calendar]\nbase_url = "{server.url}"')
    words = ("calendar", "events", "create", "--attendee", "a@b.c")
    by_words = home.json("inspect", "--json", "--", *words)
    url, body = f"{server.url}/calendars/primary/events", '{"attendees": [{"email": "a@b.c"}]}'
    assert home.json("inspect", "--json", "--http", "post", url, "--body", body) == by_words
    assert by_words.pop("flags")["attendee"] == {"value": ["a@b.c"], "set": True}
    assert by_words == {
        "action": "calendar.events_create",
        "sideEffect": True,
        "runnable": True,
        "parsed": True,
        "help": False,
        "class": "mutate",
        "capability": "net.http",
        "decision": "ask",
        "rule": "policy.toml #2: ask calendar.events_create when attendee set true",
    }
    assert not server.hits


def test_help_lists_a_commands_flags(home):
    shown = home.cli("inspect", "--", "github", "issues", "label", "--help").stdout
    assert "\nUsage: github issues label" in shown and "--label" in shown
    assert "label" in inspect("github", ["issues"]).usage


def test_a_command_is_shown_and_not_run(home):
    shown = home.cli("inspect", "--sh", "touch x\u202e").stdout
    assert 'argv = ["touch", "x' in shown
    assert "\u202e" not in shown
    assert "ask (no rule can allow" in home.cli("inspect", "--sh", "ls > x").stdout
    assert not list(home.workspace.iterdir())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give one of"),
        (["--sh", "ls", "--body", "x"], "goes with --http"),
        (["--sh", "ls \udcff"], "UTF-8"),
        (["--http", "FETCH", "http://127.0.0.1/"], "not a method"),
        (["--http", "GET", "nowhere"], "bad URL"),
        (["--", "nosuch"], "the tools are"),
        (["--policy", "missing.toml", "--sh", "ls"], "missing.toml"),
    ],
)
def test_bad_usage(home, arguments, cause):
    done = home.cli("inspect", *arguments)
    assert done.returncode == 2
    assert cause in done.stderr
