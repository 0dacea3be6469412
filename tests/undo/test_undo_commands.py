"""Taking back the commands of the shipped catalogs."""

import json

import pytest

from anyruntime.model.undo import undo_caveat
from tests.support import control
from tests.support.server import DROP, Reply

ISSUE = "/repos/o/r/issues/7"
PRELUDE = """
def issues(verb, *flags):
    return tools.run("github", ["issues", verb, "--owner", "o", "--repo", "r", *flags])
def issue(verb, *flags):
    return issues(verb, "--number", "7", *flags)
"""


@pytest.fixture
def github(home, server):
    """Issue 7, which the server keeps as GitHub would."""
    home.config(
        "".join(
            f'[tools.{tool}]\nbase_url = "{server.url}{path}"\ncredential = ""\n'
            for tool, path in {"github": "", "gmail": "/m", "calendar": "/c", "slack": "/s"}.items()
        )
    )
    issue = {"number": 7, "state": "open", "labels": [{"name": "Old"}, {"name": "kept"}]}

    def label(hit):
        had = [each["name"] for each in issue["labels"]]
        issue["labels"] += [{"name": name} for name in hit.json()["labels"] if name not in had]
        return issue["labels"]

    def unlabel(hit):
        name = hit.path.rpartition("/")[2].lower()
        issue["labels"] = [each for each in issue["labels"] if each["name"].lower() != name]
        return issue["labels"]

    server.routes |= {f"{ISSUE}/labels/{name}": unlabel for name in ("old", "bug", "kept", "ui")}
    server.routes[f"{ISSUE}/labels"] = label
    server.routes[ISSUE] = lambda hit: issue.update(json.loads(hit.body or "{}")) or issue
    server.routes["/repos/o/r/issues"] = lambda hit: [issue]
    return issue


def names(issue):
    return sorted(each["name"] for each in issue["labels"])


def whys(result):
    return [each["why"] for each in result.value["skipped"]]


def test_only_what_the_run_made_different_is_taken_back(home, server, github, undo):
    source = """
issues("list")
issue("label", "--label", "bug", "--label", "kept")
issue("label", "--label", "bug")
issue("unlabel", "--label", "old")
issue("update", "--state", "closed", "--state-reason", "completed")
issue("update", "--state", "open")
issue("update", "--state", "closed")
"""
    run = home.run(PRELUDE + source, control.approve).run_id
    dry = undo(run, dry_run=True)
    assert len(server.writes) == 6
    result = undo(run)
    assert result.value == dry.value
    assert (github["state"], names(github)) == ("open", ["Old", "kept"])
    assert whys(result) == ["it was so before, and this made no difference"]
    assert result.value["undone"][-1]["note"].startswith("kept: it was so before")
    github["labels"].append({"name": "bug"})
    assert undo(run).value["undone"] == [] and "bug" in names(github)


def test_an_inverse_left_out_of_a_plan_has_undone_nothing(home, client, github, undo):
    source = 'issue("get"); issue("label", "--label", "bug"); issue("update", "--state", "closed")'
    run = home.run(PRELUDE + source, control.approve).run_id
    plan = home.find(undo(run, dry_run=True).run_id)
    result = home.execute(client.plans.apply(plan, [client.plans.of(plan).steps[0].seq]), None)
    assert whys(result) == ["its inverse was left out of the plan"]
    assert github["state"] == "closed" and "bug" not in names(github)
    assert len(undo(run).value["undone"]) == 1 and github["state"] == "open"


def test_it_never_guesses(home, server, github, undo):
    server.routes[f"{ISSUE}/comments"] = Reply(status=422)
    source = """
issue("label", "--label", "ui")
issue("get")
issue("update", "--state", "closed")
issue("comment", "--body", "hello")
issue("update", "--milestone", "3")
issue("label", "--label", "bug")
"""
    run = home.run(PRELUDE + source, control.approve).run_id
    caveats = [undo_caveat(hold.question) for hold in home.person.asked]
    assert "has read" in caveats[0] and caveats[2:4] == ["", "This cannot be undone."]
    github["state"] = "locked"
    result = undo(run)
    expected = ["not read it first", "for --milestone", "it failed", "changed since", "not read"]
    assert all(part in why for part, why in zip(expected, whys(result), strict=True)), whys(result)
    assert len(server.writes) == 5


def test_two_parked_undos_send_once_and_a_doubtful_one_is_not_repeated(home, server, github, undo):
    source = PRELUDE + 'issue("get"); issue("label", "--label", "bug")'
    run = home.run(source, control.approve).run_id
    first, second = undo(run, decide=None), undo(run, decide=None)
    server.routes[f"{ISSUE}/labels/bug"] = lambda hit: DROP
    assert "may have happened" in whys(home.resume(first.run_id, control.approve))[0]
    assert whys(home.resume(second.run_id, control.approve)) == [
        f"{first.run_id} may have undone it already"
    ]
    assert [hit.method for hit in server.writes] == ["POST", "DELETE"]


def test_a_new_thing_is_removed_unless_it_has_changed_even_during_the_hold(
    home, server, github, undo
):
    comment, event = {"id": 5, "body": "hi"}, {"id": "e1", "etag": "1", "status": "confirmed"}
    draft, posted = {"id": "d1", "message": {"id": "m1"}}, {"ts": "1.2", "text": "hi"}
    for made, shown, thing in (
        (f"{ISSUE}/comments", "/repos/o/r/issues/comments/5", comment),
        ("/c/calendars/primary/events", "/c/calendars/primary/events/e1", event),
        ("/m/users/me/drafts", "/m/users/me/drafts/d1", draft),
    ):
        server.routes[made] = server.routes[shown] = thing
    sent = {"ok": True, "channel": "C1", "ts": "1.2", "message": posted}
    server.routes["/s/chat.postMessage"] = sent
    server.routes["/s/conversations.replies"] = {"ok": True, "messages": [posted]}
    source = f"""
http.post("{server.url}{ISSUE}/comments", json={{"body": "hi"}})
tools.run("calendar", ["events", "create", "--summary", "Lunch"])
tools.run("gmail", ["drafts", "create", "--to", "a@b.example"])
tools.run("slack", ["chat", "post-message", "--channel", "#general", "--text", "hi"])
"""
    run = home.run(source, control.approve).run_id

    def approve_after_an_edit(store, hold):
        if hold.question.facts.action == "calendar.events_delete":
            event["etag"] = "2"
        control.approve(store, hold)

    result = undo(run, decide=approve_after_an_edit)
    assert whys(result) == ["it has changed since"]
    assert [(hit.method, hit.path) for hit in server.writes[4:]] == [
        ("POST", "/s/chat.delete"),
        ("DELETE", "/m/users/me/drafts/d1"),
        ("DELETE", "/repos/o/r/issues/comments/5"),
    ]
    assert server.writes[4].json() == {"channel": "C1", "ts": "1.2"}
    assert home.replay(result.run_id).value == result.value


def test_the_guests_are_told_of_the_cancellation_as_they_were_of_the_event(
    home, server, github, undo
):
    events = "/c/calendars/primary/events"
    for path in (events, f"{events}/quickAdd", f"{events}/e1"):
        server.routes[path] = {"id": "e1", "etag": "1", "status": "confirmed"}
    source = """
for flags in ("create --send-updates all", "quick-add --text x --send-notifications", "create"):
    tools.run("calendar", f"events {flags}")
"""
    undo(home.run(source, control.approve).run_id)
    queries = [hit.target.partition("?")[2] for hit in server.writes[3:]]
    assert queries == ["", "sendNotifications=true", "sendUpdates=all"]


def test_an_issue_gets_back_its_reason_and_its_lack_of_a_body(home, server, github, undo):
    def edit(hit):
        reason = {"open": "reopened", "closed": "completed"}.get(
            (sent := json.loads(hit.body or "{}")).get("state")
        )
        return github.update(({"state_reason": reason} if reason else {}) | sent) or github

    server.routes[ISSUE] = edit
    github.update(state="closed", state_reason="not_planned", body=None)
    began = dict(github)
    source = """
issue("get")
for flags in ("--state open", "--state closed", "--body Hello"):
    issue("update", *flags.split())
"""
    assert whys(undo(home.run(PRELUDE + source, control.approve).run_id)) == []
    assert github == began


@pytest.mark.parametrize(
    ("labels", "flags"),
    [
        (["INBOX", "UNREAD"], "--add-label TRASH"),
        ([], "--add-label STARRED"),
        (["INBOX"], "--remove-label INBOX"),
    ],
)
def test_a_message_gets_back_each_label_that_it_lost(home, server, github, undo, labels, flags):
    has = set(labels)

    def message(hit):
        sent = json.loads(hit.body or "{}")
        has.update(added := sent.get("addLabelIds", []))
        has.difference_update(sent.get("removeLabelIds", []), ["INBOX"] if "TRASH" in added else [])
        return {"id": "m1"} | ({"labelIds": sorted(has)} if has else {})

    server.routes["/m/users/me/messages/m1"] = message
    server.routes["/m/users/me/messages/m1/modify"] = message
    source = f"""
tools.run("gmail", "messages get --id m1")
tools.run("gmail", "messages modify --id m1 {flags}")
"""
    assert whys(undo(home.run(source, control.approve).run_id)) == []
    assert has == set(labels) and len(server.writes) > 1


def test_a_read_of_some_fields_does_not_show_that_a_message_had_no_labels(
    home, server, github, undo
):
    starred = {"id": "m1", "labelIds": ["STARRED"]}
    server.routes["/m/users/me/messages/m1"] = lambda hit: (
        {"id": "m1"} if "fields" in hit.target else starred
    )
    server.routes["/m/users/me/messages/m1/modify"] = starred
    source = f"""
http.get("{server.url}/m/users/me/messages/m1?fields=id")
tools.run("gmail", "messages modify --id m1 --add-label STARRED")
"""
    assert "not read it first" in whys(undo(home.run(source, control.approve).run_id))[0]


@pytest.mark.parametrize(
    ("look", "why"),
    [
        ({"ok": False, "error": "missing_scope"}, "answered missing_scope"),
        ({"ok": True, "messages": [{"ts": "1.2", "text": "hi", "blocks": ["new"]}]}, "changed"),
    ],
)
def test_a_slack_post_that_is_left_has_the_true_reason(home, server, github, undo, look, why):
    posted = {"ts": "1.2", "text": "hi", "blocks": ["old"]}
    server.routes["/s/chat.postMessage"] = {
        "ok": True,
        "channel": "C1",
        "ts": "1.2",
        "message": posted,
    }
    server.routes["/s/conversations.replies"] = look
    source = 'tools.run("slack", "chat post-message --channel C1 --text hi")'
    assert why in whys(undo(home.run(source, control.approve).run_id))[0]
    assert len(server.writes) == 1


def test_an_inverse_goes_as_whoever_made_the_write(home, server, undo, monkeypatch):
    keys = "".join(
        f'[credentials."local.key.{who}"]\nhosts = ["{server.host}"]\nenv = "KEY_{who}"\n'
        for who in ("ana", "bob")
    )
    home.config(f'{keys}[tools.github]\nbase_url = "{server.url}"\ncredential = "local.key.ana"')
    for who in ("ana", "bob"):
        monkeypatch.setenv(f"KEY_{who}", f"key-of-{who}")
    server.routes[f"{ISSUE}/comments"] = lambda hit: {"id": hit.json()["body"], "body": "hi"}
    for number in range(6):
        server.routes[f"/repos/o/r/issues/comments/{number}"] = {"id": number, "body": "hi"}
    source = f"""
import os
ana, bob = ("Bearer " + os.environ[name] for name in ("KEY_ana", "KEY_bob"))
for number, headers in enumerate([
    {{"Authorization": ana}},
    {{"Authorization": bob}},
    {{"Authorization": ana, "Sudo": "cy", "Idempotency-Key": "once"}},
    {{"Authorization": "Bearer typed-into-the-script"}},
    {{"Authorization": bob, "Cookie": "session=of-someone-else"}},
    {{"Private-Token": "typed-into-the-script"}},
]):
    http.post("{server.url}{ISSUE}/comments", json={{"body": str(number)}}, headers=headers)
"""
    run = home.run(source, control.approve).run_id
    caveats = [undo_caveat(hold.question) for hold in home.person.asked]
    assert caveats == [""] * 3 + ["This cannot be undone."] * 3
    assert ["another account" in why for why in whys(undo(run))] == [True] * 3
    names = ("authorization", "sudo", "idempotency-key")
    assert [(hit.path[-1], *map(hit.headers.get, names)) for hit in server.writes[6:]] == [
        ("2", "Bearer key-of-ana", "cy", None),
        ("1", "Bearer key-of-bob", None, None),
        ("0", "Bearer key-of-ana", None, None),
    ]


def test_a_prune_keeps_an_undo_while_its_run_stays_so_no_inverse_goes_twice(
    home, server, github, undo, client
):
    events = "/c/calendars/primary/events"
    server.routes[events] = server.routes[f"{events}/e"] = {"id": "e", "etag": "1"}
    home.allow("calendar.*")
    source = "tools.run('calendar', ['events', 'create', '--summary', 's']); http.post(%r)"
    run = home.run(source % server.url).run_id
    first = undo(run)
    assert len(first.value["undone"]) == 1
    client.runs.prune(client.runs.prunable(older_than=None, keep=0))
    assert whys(undo(run)) == [f"{first.run_id} has undone it already"]
    assert [hit.method for hit in server.writes] == ["POST", "DELETE"]


def test_a_write_from_before_its_catalog_is_undone_or_skipped_for_that_reason(
    home, server, undo, monkeypatch
):
    key = f'[credentials."local.key.ana"]\nhosts = ["{server.host}"]\nenv = "KEY"\n'
    home.config(key)
    monkeypatch.setenv("KEY", "key-of-ana")
    comment = server.routes[f"{ISSUE}/comments"] = {"id": 1, "body": "hi"}
    server.routes["/repos/o/r/issues/comments/1"] = comment
    source = f"""
import os
for key in (os.environ["KEY"], "not-on-record"):
    http.post("{server.url}{ISSUE}/comments", json={{"body": "hi"}},
        headers={{"Authorization": key}})
"""
    run = home.run(source, control.approve).run_id
    home.config(f'{key}[tools.github]\nbase_url = "{server.url}"\ncredential = "local.key.ana"')
    assert ["no catalog when it was sent" in why for why in whys(undo(run))] == [True]
    assert server.writes[-1].method == "DELETE"
