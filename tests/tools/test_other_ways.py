"""Other routes to an action, and other spellings of its flags. Nothing here is sent."""

import base64
import json

import pytest

from anyruntime.client.inspection import inspect_effect
from anyruntime.effects.http.routes import facts_of
from anyruntime.gate.policy import Policy, user_rules
from anyruntime.model.errors import UsageError
from tests.support.steps import rule

REPO = "https://api.github.com/repos/o/r"
ISSUE = f"{REPO}/issues/7"
GMAIL = "https://gmail.googleapis.com/gmail/v1/users/me"
CALENDAR = "https://www.googleapis.com/calendar/v3/calendars/primary"
SHIP, ANA = 'label.eq = "ship"', 'assignee.eq = "ana"'


@pytest.fixture
def decision(home, raw):
    def decision(rules, line, body):
        home.policy(rules)
        return Policy(user_rules(home.places)).judge(facts_of(raw(line, body))).decision

    return decision


@pytest.mark.parametrize(
    ("action", "when", "line", "body"),
    [
        ("github.pulls_merge", "", f"PUT {REPO}/pulls/7/merge-async", {}),
        ("github.pulls_merge", "", f"POST {REPO}/merges", {"base": "a", "head": "b"}),
        (
            "github.pulls_review",
            'event.eq = "APPROVE"',
            f"POST {REPO}/pulls/7/reviews/1/events",
            {"event": "APPROVE"},
        ),
        ("github.issues_label", SHIP, f"POST {ISSUE}/labels", {"labels": [{"name": "Ship"}]}),
        ("github.issues_label", SHIP, f"POST {ISSUE}/labels", ["a", {"name": "ship"}]),
        ("github.issues_label", SHIP, f"PUT {ISSUE}/labels", {"labels": ["ship"]}),
        ("github.issues_label", SHIP, f"PATCH {ISSUE}", {"labels": [{"name": "ship"}]}),
        ("github.issues_update", ANA, f"PATCH {ISSUE}", {"assignee": "ana"}),
        ("github.issues_update", ANA, f"POST {ISSUE}/assignees", {"assignees": [{"login": "ana"}]}),
        ("github.issues_assign", ANA, f"POST {REPO}/issues", {"title": "t", "assignee": "Ana"}),
        ("gmail.messages_trash", "", f"POST {GMAIL}/threads/1/modify", {"addLabelIds": ["TRASH"]}),
        ("gmail.messages_delete", "", f"POST {GMAIL}/messages/batchDelete", {"ids": ["1"]}),
        ("gmail.messages_send", "", f"POST {GMAIL}/drafts/send", {"id": "1"}),
        ("calendar.events_delete", "", f"PATCH {CALENDAR}/events/1", {"status": "cancelled"}),
        ("calendar.acl_create", 'role.eq = "owner"', f"PATCH {CALENDAR}/acl/1", {"role": "owner"}),
        (
            "slack.chat_post-message",
            "",
            "GET https://slack-gov.com/api/chat.postMessage?channel=C1",
            None,
        ),
        (
            "slack.chat_post-message",
            "",
            "POST https://a.slack-gov.com/api/chat.meMessage",
            {"channel": "C1"},
        ),
        (
            "slack.conversations_archive",
            'channel.eq = "C1"',
            "POST https://slack.com/api/admin.conversations.archive",
            {"channel_id": "C1"},
        ),
    ],
)
def test_a_deny_rule_covers_another_way_to_its_action(decision, action, when, line, body):
    assert decision(rule("*", "allow") + rule(action, "deny", when), line, body) == "deny"


def test_a_narrow_allow_survives_the_rules_of_what_it_resembles(decision):
    label = (f"POST {ISSUE}/labels", {"labels": [{"name": "bug", "color": "f00"}]})
    allowed = rule("github.issues_label", "allow")
    assert decision(allowed + rule("github.issues_update", "deny"), *label) == "allow"
    edits = rule("github.*", "ask") + rule("github.issues_update", "allow")
    assert decision(edits, f"PATCH {ISSUE}", {"labels": ["bug"]}) == "allow"
    edits += rule("github.issues_label", "deny")
    assert decision(edits, f"PATCH {ISSUE}", {"state": "closed"}) == "allow"


def test_other_spellings_give_the_same_flags(raw):
    for usual, other in [
        ({"labels": ["ship"]}, {"labels": [{"name": "ship"}]}),
        ({"assignees": ["ana"]}, {"assignee": "ana"}),
        ({"assignees": []}, {"assignee": None}),
        ({"type": "Bug"}, {"type": {"value": "Bug"}}),
    ]:
        found = raw(f"PATCH {ISSUE}", other)
        assert found.parsed and found.flags == raw(f"PATCH {ISSUE}", usual).flags
    for unclear in ({"id": 1}, {"id": 1, "name": "a"}, {}, {"color": "f00"}):
        assert not raw(f"PATCH {ISSUE}", {"labels": [unclear]}).parsed


def test_the_root_folder_can_be_listed(shipped, raw):
    argv = ["contents", "get", "--owner", "o", "--repo", "r"]
    for more in ([], *(["--path", it] for it in ("", "/", ".", "./"))):
        assert shipped.resolve("github", argv + more).request["url"] == f"{REPO}/contents"
    for end in ("", "/"):
        found = raw(f"GET {REPO}/contents{end}")
        assert (found.action, found.parsed, found.side_effect) == (
            "github.contents_get",
            True,
            False,
        )
    assert raw(f"PUT {REPO}/contents", {}) is None


@pytest.mark.parametrize("name", ["Ana M. Ruiz", "J.R.R. Tolkien", "Acme Inc.", "José M. Ruiz"])
def test_a_name_may_have_a_period(shipped, raw, name):
    to = f"{name} <ana@example.com>"
    built = shipped.resolve("gmail", ["messages", "send", "--to", to])
    wire = base64.urlsafe_b64decode(built.request["json"]["raw"]).decode()
    assert f'To: "{name}" <' in wire or not name.isascii()
    message = base64.urlsafe_b64encode(f"To: {to}\r\n\r\nhi".encode()).decode()
    for found in (built, raw(f"POST {GMAIL}/messages/send", {"raw": message})):
        assert found.parsed and found.flags["recipients"].value == ["ana@example.com"]


@pytest.mark.parametrize(
    ("header", "is_parsed"),
    [
        ("X-Mailer: notes", True),
        ("X-Tag: a\r\nX-Tag: b", True),
        ("User-Agent: notes\r\nImportance: high", True),
        ("X-Rcpt-To: eve", False),
        ("X-MC-BccAddress: eve", False),
        ("X-Copy: eve@example.com", False),
        ("X-Copy: =?utf-8?q?eve=40example.com?=", False),
        ("Apparently-To: eve", False),
        ("Resent-Bcc: eve@example.com", False),
    ],
)
def test_only_a_header_that_could_add_a_recipient_is_unparsed(raw, header, is_parsed):
    text = f"To: a@example.com\r\n{header}\r\n\r\nhi"
    body = {"message": {"raw": base64.urlsafe_b64encode(text.encode()).decode()}}
    assert raw(f"POST {GMAIL}/drafts", body).parsed is is_parsed


def test_help_keeps_the_flags(shipped):
    for line in (
        "calendar events create --attendee A@b.com --no-guests-can-modify",
        "gmail messages send --to a@b.com",
        "gmail messages reply m1 --body x",
        "github api /x --method put",
    ):
        tool, *argv = line.split()
        found = shipped.resolve(tool, [*argv, "--help"])
        assert found.help and found.parsed and found.request is None
        assert found.flags == shipped.resolve(tool, argv).flags
    partial = shipped.resolve("github", ["issues", "get", "-h", "--owner", "O"])
    assert partial.parsed and partial.flags["owner"] == ("o", True)
    broken = shipped.resolve("github", ["issues", "get", "--number", "x", "--help"])
    assert (broken.parsed, broken.flags) == (False, {})


def test_one_setting_declares_a_graphql_endpoint(home, load):
    url = "https://api.example.com/graphql"

    def inspected(query):
        return inspect_effect("http.post", {"url": url, "json": {"query": query}})

    assert inspected("{ a }").decision == "ask" and f'graphql = "{url}"' in inspected("{ a }").hint
    assert inspected("mutation { a }").hint is inspected("red shoes").hint is None
    body = json.dumps({"query": "{ a }"})
    assert "[tools.NAME]" in home.cli("inspect", "--http", "POST", url, "--body", body).stdout
    home.config(f'[tools.tracker]\ngraphql = "{url}"')
    found = [inspected(it) for it in ("{ a }", "mutation { a }")]
    assert [(it.action, it.decision) for it in found] == [
        ("tracker.graphql", "allow"),
        ("tracker.graphql", "ask"),
    ]
    for wrong in ('[tools.x]\ngraphql = "example.com"', f'[tools.github]\ngraphql = "{url}"'):
        with pytest.raises(UsageError, match="graphql"):
            load(config=wrong)
