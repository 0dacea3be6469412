"""Commands that read before they send, through the real cage."""

import base64
import itertools
from email import message_from_bytes, policy

import pytest

from anyconsole.views.cards import describe_hold
from anyruntime.client import Client
from anyruntime.client.inspection import inspect
from anyruntime.model.errors import UsageError
from tests.support.server import Reply
from tests.support.steps import approve, paths, program, rule

MESSAGE, SEND, EVENT = (
    "/g/users/me/messages/m1",
    "/g/users/me/messages/send",
    "/c/calendars/primary/events/e1",
)
REPLY = "return tools.run('gmail', 'messages reply m1 --body Yes --all').status"
SENDING = "gmail.messages_send"
HEAD = {
    "From": "Ana M. Ruiz <ana@example.com>",
    "to": 'Me <ME@example.com>, "Bo, Jr" <bo@example.com>',
    "Cc": "ana@example.com, Zoë <zoe@example.com>",
    "Subject": "RE: re: Café",
    "Message-Id": "<2@example.com>",
    "References": "<1@example.com>",
}


def encoded(text):
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def letter(request):
    return message_from_bytes(base64.urlsafe_b64decode(request["raw"]), policy=policy.default)


@pytest.fixture
def google(home, server):
    home.config(
        "".join(
            f'[tools.{tool}]\nbase_url = "{server.url}/{tool[0]}"\ncredential = ""\n'
            for tool in ("gmail", "calendar")
        )
    )
    reads = itertools.count(1)

    def message(hit):
        """As at Gmail, attachments get new ids at each read."""
        parts = [{"mimeType": "text/plain", "body": {"data": encoded("Olá")}}]
        for name in ("a.txt", "b.txt"):
            id = f"{next(reads)}"
            server.routes[f"{MESSAGE}/attachments/{id}"] = {"data": encoded(f"in {name}?>")}
            parts.append({"mimeType": "text/plain", "filename": name, "body": {"attachmentId": id}})
        headers = [{"name": name, "value": value} for name, value in HEAD.items()]
        return {"threadId": "t1", "payload": {"headers": headers, "parts": parts}}

    server.routes[MESSAGE] = message
    server.routes["/g/users/me/profile"] = {"emailAddress": "me@example.com"}
    return server


def test_a_reply_parks_with_its_bytes_then_resumes_and_replays(home, google):
    assert home.run(program(REPLY)).status == "parked"
    (hold,) = home.pending()
    held = hold.question.facts.binding.request["json"]
    card = "\n".join(line.text for line in describe_hold(hold).lines)
    assert "bo@example.com" in card and "Re: Café" in card
    reads = [(it["meta"]["action"], it["meta"]["class"]) for it in home.effects("tool.run")]
    assert reads == [("gmail.messages_get", "read"), ("gmail.profile", "read")]
    approve(home.store, hold)
    assert home.resume().value == 200
    assert home.replay().value == 200
    assert paths(google.hits) == [MESSAGE, "/g/users/me/profile", SEND]
    assert google.writes[0].json() == held and held["threadId"] == "t1"
    sent = letter(held)
    assert [it.addr_spec for it in sent["to"].addresses] == ["ana@example.com"]
    assert [it.display_name for it in sent["cc"].addresses] == ["Bo, Jr", "Zoë"]
    assert (sent["subject"], sent["in-reply-to"]) == ("Re: Café", "<2@example.com>")
    assert sent["references"].split() == ["<1@example.com>", "<2@example.com>"]


def test_an_edit_may_change_the_text_and_not_the_message(home, google):
    home.run(program(REPLY))
    (hold,) = home.pending()
    words = ["messages", "reply", "--body", "No"]
    with pytest.raises(UsageError, match="depends on a read"):
        approve(home.store, hold, {"tool": "gmail", "argv": [*words, "m2"]})
    approve(home.store, hold, {"tool": "gmail", "argv": [*words, "m1"]})
    assert home.resume().value == 200
    sent = letter(google.writes[0].json())
    assert (sent.get_content(), sent["cc"]) == ("No", None)


def test_a_dry_run_reads_and_its_plan_sends(home, google):
    home.value(program(REPLY), dry_run=True)
    assert google.hits and not google.writes
    with Client() as client:
        assert home.execute(client.plans.apply(home.find(), [])).value == 200
    assert paths(google.writes) == [SEND]


@pytest.mark.parametrize(
    ("rules", "result", "reads"),
    [
        (rule("gmail.messages_get", "deny"), "policy_denied", 0),
        (
            rule(SENDING, "deny", 'recipients.eq = "zoe@example.com"'),
            "policy_denied",
            2,
        ),
        (rule(SENDING, "deny", 'recipients.eq = "x@example.com"'), 200, 2),
    ],
)
def test_rules_see_the_read_and_the_real_recipients(home, google, rules, result, reads):
    home.policy(rule("*", "allow") + rules)
    body = "return attempt(lambda: tools.run('gmail', 'messages reply m1 --body Y --all').status)"
    assert home.value(program(body)) == result
    assert len(google.hits) - len(google.writes) == reads and len(google.writes) == (result == 200)


def test_a_forward_is_a_new_thread_with_the_text_alone(home, google):
    body = "tools.run('gmail', 'messages forward m1 --to c@example.com --body See')"
    home.value(program(body), approve)
    page = "<style>p{}</style><p>a &amp; b</p>c"
    head = [{"name": "Subject", "value": "FW: Fwd: x"}]
    google.routes[MESSAGE] = {
        "payload": {"mimeType": "text/html", "headers": head, "body": {"data": encoded(page)}}
    }
    home.value(program(body), approve)
    assert [list(hit.json()) for hit in google.writes] == [["raw"]] * 2
    first, second = (letter(hit.json()) for hit in google.writes)
    assert (first["to"], first["subject"]) == ("c@example.com", "Fwd: RE: re: Café")
    text = first.get_content()
    assert text.startswith("See") and f"From: {HEAD['From']}" in text and text.endswith("\nOlá")
    assert second["subject"] == "Fwd: x" and second.get_content().endswith("\r\na & b\r\nc")


def test_attachments_come_by_the_ids_of_one_read_though_each_parks(home, google):
    home.policy(rule("gmail.attachments_get", "ask"))
    body = "return tools.run('gmail', 'messages attachments m1').json()['attachments']"
    result = home.run(program(body))
    for _ in range(2):
        approve(home.store, *home.pending())
        result = home.resume()
    files = [(it["index"], it["name"], base64.b64decode(it["data"])) for it in result.value]
    assert files == [(1, "a.txt", b"in a.txt?>"), (2, "b.txt", b"in b.txt?>")]
    assert len(google.hits) == 3
    home.policy("")
    body = """
        get = lambda more: tools.run('gmail', 'messages attachments m1 ' + more).json()
        names = [get(it)['attachments'][0]['name'] for it in ('--index 2', '--name a.txt')]
        return names + [attempt(get, '--index 3'), tools.run('gmail', 'labels get L1').status]
    """
    assert home.value(program(body)) == ["b.txt", "a.txt", "tool_failed", 200]
    assert google.hits[-1].path == "/g/users/me/labels/L1"


def test_a_response_changes_only_the_own_attendee(home, google):
    others = [{"email": "a@example.com", "responseStatus": "accepted", "organizer": True}]
    me = {"email": "me@example.com", "self": True, "responseStatus": "needsAction"}
    answers = [
        {"attendees": [*others, me], "etag": '"7"'},
        {},
        {"attendees": others},
        Reply({}, 404),
    ]
    google.routes[EVENT] = lambda hit: answers.pop(0)
    argv = "events respond e1 --status declined --comment Sorry"
    body = "return [attempt(lambda: tools.run('calendar', ARGV).status) for _ in 'abc']"
    assert home.value(program(body, ARGV=argv), approve) == [200, "tool_failed", "tool_failed"]
    (patch,) = google.writes
    assert (patch.method, patch.target) == ("PATCH", EVENT + "?sendUpdates=all")
    mine = {**me, "responseStatus": "declined", "comment": "Sorry"}
    assert patch.json() == {"attendees": [*others, mine]} and patch.headers["If-Match"] == '"7"'
    assert len(home.person.asked) == 1


def test_inspect_reads_nothing(google):
    found = inspect("calendar", ["events", "respond", "e1", "--status", "accepted"])
    assert (found.action, found.side_effect, found.parsed) == (
        "calendar.events_respond",
        True,
        True,
    )
    assert found.flags["status"].value == "accepted" and "events get" in found.hint
    assert not inspect("gmail", ["messages", "attachments", "m1"]).side_effect
    for wrong in ("--body x", "m1 --id m2 --body x", "m1 --body x --to c@example.com"):
        assert not inspect("gmail", ["messages", "reply", *wrong.split()]).parsed
    assert not inspect("calendar", ["events", "respond", "e1", "--status", "maybe"]).parsed
    assert google.hits == []
