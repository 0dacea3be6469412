"""Writes in words."""

import pytest

from anyruntime.effects.http.routes import facts_of
from anyruntime.effects.mcp.calls import tool_facts
from anyruntime.model.errors import UsageError
from anyruntime.model.titles import title_of, title_of_input

ISSUE = "--owner o --repo r --number 7"
MINE = """
id = "mine"
base_url = "https://mine.example"
[[command]]
name = "things get"
route = "GET /things/{id}"
side_effect = false
[[command]]
name = "things paint"
route = "POST /things/{id}/paint"
side_effect = true
body.colour = {}
"""
UNDO = 'undo.by = "things paint"\nundo.look = "things get"\n'


@pytest.mark.parametrize(
    ("line", "text", "kind"),
    [
        (f"github issues label {ISSUE} --label bug", "Label o/r#7 bug", "Label"),
        (f"github issues update {ISSUE} --state closed", "Close o/r#7", "Close"),
        (f"github issues update {ISSUE} --title x", "Edit o/r#7", "Edit"),
        (
            f"github issues comment {ISSUE} --body {{number}}",
            "Comment on o/r#7: {number}",
            "Comment",
        ),
        ("gmail messages send --to a@b.example", "Send mail to a@b.example", "Send mail"),
        ("slack chat post-message --channel C1 --text hi", "Post in C1: hi", "Post"),
        ("github api --method PUT /x", "Send GitHub PUT /x", "Send GitHub"),
    ],
)
def test_a_command_line_has_a_title(shipped, line, text, kind):
    tool, *argv = line.split()
    assert title_of(facts_of(shipped.resolve(tool, argv)), None) == (text, kind)


def test_every_shipped_write_declares_a_title(shipped):
    leaves = [shipped.command_of(action)[1] for action in shipped.actions()]
    assert [leaf.action for leaf in leaves if leaf.side_effect and not leaf.spec.title] == []


def test_a_title_is_derived_where_none_is_declared(load):
    painted = facts_of(load(MINE).resolve("mine", ["things", "paint", "--id", "3"]))
    assert title_of(painted, None) == ("Things paint: 3", "Things paint")
    called = tool_facts("git", "createBranch", {"name": "topic", "from": {"a": 1}})
    assert title_of(called, None) == ("Create branch (git): topic", "Create branch (git)")
    assert title_of_input("fs.rename", {"path": "a", "to": "b"}) == ("Move a to b", "Move")
    assert title_of_input("http.post", {"url": "https://u:p@h/x"}) == ("POST h/x", "POST h")


@pytest.mark.parametrize(
    ("declared", "complaint"),
    [
        ('title = "Paint {color}"', "{color}, which is not one of its flags"),
        ('title = "Paint [{colour}"', "bracket with no partner"),
        ('title = "{id}"', "must begin with a word"),
        ('title_when."shade=red" = "Redden"', "FLAG=VALUE"),
        ('undo = { by = "things get", look = "things get" }', "undo.by must name"),
        ('undo = { by = "things paint", look = "things paint" }', "undo.look must name"),
        (UNDO, "undo needs adds, removes or sets"),
        (UNDO + 'undo.sets.shade = "colour"', '"shade", which is not one of its flags'),
        (UNDO + 'undo.adds.colour = "colours"', "must name a list"),
        (UNDO + 'undo.sets.colour = "c"\nundo.flags.id = "nope"', "neither one of its flags"),
        ('items = { of = "things get", flags = { id = "id" } }', "items is for a read"),
    ],
)
def test_a_title_or_an_inverse_that_makes_no_sense_is_refused(load, declared, complaint):
    with pytest.raises(UsageError) as raised:
        load(MINE + declared)
    assert complaint in str(raised.value) and "things paint" in str(raised.value)


def test_a_record_keeps_its_title_with_no_part_of_a_key(home, monkeypatch):
    key = "canary-" + "0123456789" * 8
    monkeypatch.setenv("MY_TOKEN", key)
    home.config('[credentials."local.key.x"]\nhosts = ["x.example"]\nenv = "MY_TOKEN"')
    argv = f"issues comment {ISSUE} --body".split()
    home.value(f"def main(args): tools.run('github', {argv} + ['see ' + {key!r}])", dry_run=True)
    meta = home.effects("tool.run")[0]["meta"]
    assert meta["title"].startswith("Comment on o/r#7: see ") and meta["titleKind"] == "Comment"
    assert "canary" not in meta["title"]
