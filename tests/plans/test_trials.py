"""`policy try`: the past, judged again by a draft."""

import json
import re

import pytest

from anyruntime.call import Call
from anyruntime.catalogs.openapi import draft_catalog
from anyruntime.client import Client
from anyruntime.client.inspection import offline_environment
from anyruntime.effects import find_effect
from anyruntime.gate.patterns import propose
from tests.support.steps import approve, deny, in_turn, program, rule

BODY = """
    http.get(U + "/read")
    for path in ("/free", "/yes", "/no", "/never"): attempt(http.post, U + path)
    attempt(effect, "http.post", {"url": 1})
    fs.write("a.txt", "text")
    fs.read("link.txt")
"""
POLICY = rule("http.post", "allow", 'path = "/free"') + rule("http.post", "deny", 'path = "/never"')
POLICY = POLICY.replace('"/free"', '{ eq = "/free" }').replace('"/never"', '{ eq = "/never" }')
DRAFT = (
    rule("http.post", "allow")
    + rule("http.post", "ask", 'path = { eq = "/free" }')
    + rule("http.get", "deny")
    + rule("fs.write", "deny", 'path = { eq = "a.txt" }')
)
EXPECTED = [
    ("/no", "ask", "allow"),
    ("/never", "deny", "allow"),
    ("/yes", "ask", "allow"),
    ("a.txt", "ask", "deny"),
    ("/read", "allow", "deny"),
    ("/free", "allow", "ask"),
]


def tried(home, server, text, since=None):
    with Client() as client:
        trial = client.policy.trial(home.write("draft.toml", text), since)
    inputs = (change.record.brief_input for change in trial.changes)
    subjects = [(each.get("url") or each["path"]).removeprefix(server.url) for each in inputs]
    rows = zip(subjects, trial.changes, strict=True)
    return [(subject, change.was, change.now) for subject, change in rows], trial.unjudged


@pytest.mark.long
def test_changes_come_most_important_first_with_or_without_kept_facts(home, server):
    home.policy(POLICY)
    (home.workspace / "link.txt").symlink_to(home.write("one.txt", ""))
    run = home.run(program(BODY, U=server.url), in_turn(approve, deny, approve), files=True)
    home.replay()
    hits = len(server.hits)
    assert tried(home, server, POLICY) == ([], 0)
    assert tried(home, server, DRAFT) == (EXPECTED, 0)
    assert tried(home, server, DRAFT, home.find().started_at) == ([], 0)

    first, *_ = home.json("policy", "try", "draft.toml", "--json", "--since", "1h")
    assert first.items() >= {"run": run.run_id, "seq": 7, "action": "http.post"}.items()
    assert first["rule"] == "draft.toml #1: allow http.post"
    lines = home.cli("policy", "try", "draft.toml").stdout.splitlines()
    assert lines[0] == "Writes that it would newly allow: 3" and "you denied it" in lines[2]

    # As in the records of 0.1.0. The link has been pointed elsewhere since.
    home.store.execute("UPDATE records SET facts = NULL")
    (home.workspace / "link.txt").unlink()
    (home.workspace / "link.txt").symlink_to(home.write("two.txt", ""))
    assert tried(home, server, DRAFT) == (EXPECTED, 1)
    done = home.cli("policy", "try", "draft.toml", "--json")
    assert len(json.loads(done.stdout)) == 6 and "1 more could not be judged" in done.stderr
    assert len(server.hits) == hits
    home.write("draft.toml", "[[rule]]\naction = 1")
    assert home.cli("policy", "try", "draft.toml").returncode == 2


def test_what_a_budget_a_plan_or_a_pattern_decided_is_no_difference(home, server):
    def allow_pattern(store, hold):
        with Client() as client:
            client.holds.allow_pattern(hold, client.holds.propose_pattern(hold))

    home.allow("http.post")
    source = program("http.post(U + '/a')", U=server.url)
    home.run(source, approve, max_mutations=0)
    home.run(source, on_ask="deny", max_mutations=0)
    dry = home.find(home.run(source, dry_run=True).run_id)
    with Client() as client:
        home.execute(client.plans.apply(dry))
    source = program("for n in '123': attempt(http.put, U + '/' + n)", U=server.url)
    home.run(source, in_turn(deny, allow_pattern))
    assert tried(home, server, rule("http.post", "allow")) == ([], 0)
    assert tried(home, server, "") == ([("/a", "allow", "ask")] * 4, 0)


def test_an_imported_catalog_pins_the_place_and_not_the_item(home):
    routes = {
        "/repos/{owner}/{repo}/issues/{index}/labels": ["owner", "repo"],
        "/projects/{id}/merge_requests/{merge_request_iid}": ["id"],
        "/calendars/{calendarId}/events/{eventId}": ["calendar-id"],
        "/pets/{petId}": [],
        "/repos/{owner}/{repo}": ["owner", "repo"],
    }
    paths = {route: {"post": {"operationId": f"op{n}"}} for n, route in enumerate(routes)}
    spec = {"openapi": "3.0.0", "servers": [{"url": "https://api.example.com"}], "paths": paths}
    draft = draft_catalog(home.write("spec.json", json.dumps(spec)), "shop")
    home.places.tools.mkdir()
    (home.places.tools / "shop.toml").write_text(draft.toml)
    environment = offline_environment(home.places)
    for route, expected in routes.items():
        url = "https://api.example.com" + re.sub("{.*?}", "7", route)
        facts = Call(find_effect("http.post"), {"url": url}, "").describe(environment)
        assert facts.action.startswith("shop.") and list(propose(facts).when) == expected


def test_a_step_that_was_left_out_of_a_plan_is_called_that(home, server):
    run = home.run(program("http.post(U)", U=server.url), dry_run=True)
    with Client(home.places) as client:
        plan = home.find(run.run_id)
        home.execute(client.plans.apply(plan, [client.plans.of(plan).steps[0].seq]))
    home.write("draft.toml", rule("http.post", "allow"))
    shown = home.cli("policy", "try", "draft.toml").stdout
    assert "you left it out" in shown and "you denied it" not in shown
