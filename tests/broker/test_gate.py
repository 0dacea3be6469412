import random
import threading

import pytest

from anyruntime.gate.rules import parse_rule
from anyruntime.model.errors import UsageError
from anyruntime.store.database import Store
from tests.support import control
from tests.support.server import Reply
from tests.support.steps import approve, deny, edit, in_turn, paths, program, rule


def posts(server, *targets):
    body = "return [attempt(lambda: http.post(U + p, json={'n': 1}).status) for p in P]"
    return program(body, U=server.url, P=targets)


def test_nothing_is_sent_before_the_decision_and_once_after(home, server):
    def look_then_approve(store, hold):
        assert not server.hits
        approve(store, hold)

    assert home.value(posts(server, "/a"), look_then_approve) == [200]
    assert paths(server.hits) == ["/a"] and not home.pending()
    approval = home.effects("http")[0]["meta"]["approval"]
    assert (approval["decision"], approval["by"]) == ("allow", "user")


def test_a_denial_carries_its_reason(home, server):
    source = program("http.post(U)", U=server.url)
    result = home.run(source, lambda store, hold: deny(store, hold, "wrong list"))
    assert result.error["message"] == "approval_denied: http.post was denied: wrong list"
    assert not server.hits


def test_the_same_write_twice_needs_two_approvals(home, server):
    home.run(posts(server, "/a", "/a"))
    (first,) = home.pending()
    approve(home.store, first)
    assert home.resume().status == home.resume().status == "parked"
    (second,) = home.pending()
    assert second.id != first.id and len(server.hits) == 1
    assert home.resume(decide=approve).value == [200, 200]
    assert len(server.hits) == 2


def test_an_approved_hold_runs_though_the_policy_changed(home, server):
    home.run(posts(server, "/a", "/a"))
    approve(home.store, home.pending()[0])
    home.policy(rule("http.post", "deny"))
    assert home.resume().value == [200, "policy_denied"]


@pytest.mark.parametrize(("decision", "outcome"), [("allow", 200), ("deny", "policy_denied")])
def test_a_new_rule_settles_a_waiting_hold(home, server, decision, outcome):
    home.run(posts(server, "/a"))
    home.policy(rule("http.post", decision))
    assert home.resume().value == [outcome]
    assert home.effects("http")[0]["meta"]["approval"]["by"] == "rule"
    assert not home.pending()


def test_the_first_decision_wins(home, server):
    home.run(posts(server, "/a"))
    (hold,) = home.pending()
    together, winners = threading.Barrier(6), []

    def race(decision):
        with Store(home.places) as store:
            together.wait()
            try:
                decision(store, hold)
                winners.append(decision)
            except UsageError as error:
                assert "already decided" in str(error)

    threads = [threading.Thread(target=race, args=(each,)) for each in [approve, deny] * 3]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    (winner,) = winners
    assert home.resume().value == [200 if winner is approve else "approval_denied"]


def test_an_edit_is_sent_with_its_masks_restored_and_replays(home, server):
    body = "return http.post(U, json='draft', headers={'Authorization': 'a-real-token'}).status"
    home.value(program(body, U=server.url), edit(json="final"))
    (hit,), (record,) = server.hits, home.effects("http")
    assert (hit.json(), hit.headers["Authorization"]) == ("final", "a-real-token")
    assert record["input"]["json"] == "draft"
    assert record["meta"]["approval"]["edited"] == {**record["input"], "json": "final"}
    assert home.replay().value == 200


def test_a_bad_edit_leaves_the_hold_open(home, server):
    home.config(f'[any]\nbase_url = "{server.url}"')
    home.policy(rule("http.post", "deny", 'path = { eq = "/never" }'))
    home.run(posts(server, "/a"), grants=["data.write"])
    for url, why in (("/never", "is denied by"), ("/query", "capability_denied"), ("\n", "URL")):
        with pytest.raises(UsageError, match=why):
            edit(url=server.url + url)(home.store, home.pending()[0])
    assert len(home.pending()) == 1


def test_the_run_checks_an_edit_again(home, server):
    home.run(posts(server, "/a"))
    edit(url=server.url + "/never")(home.store, home.pending()[0])
    home.policy(rule("http.post", "deny", 'path = { eq = "/never" }'))
    assert home.resume().value == ["policy_denied"]
    assert not server.hits


def test_a_pattern_lasts_for_its_run_alone(home, server):
    def allow_labels(store, hold):
        table = {"action": "http.post", "decision": "allow", "when": {"path": {"glob": "/l/*"}}}
        control.allow_pattern(store, hold, parse_rule(table, "this run", "this run"))

    source = posts(server, "/l/1", "/l/2", "/other", "/l/3")
    assert home.value(source, in_turn(allow_labels, deny)) == [200, 200, "approval_denied", 200]
    assert "this run" in home.effects("http")[3]["meta"]["approval"]["rule"]
    assert home.run(source).status == "parked"


def test_a_dry_run_reads_and_only_lists_the_writes(home, server):
    home.policy(rule("*", "allow") + rule("http.delete", "deny"))
    body = """
        bao.status("Trying")
        config.set("a", 1)
        statuses = http.get(U).status, http.post(U).status
        return *statuses, attempt(http.delete, U), attempt(config.get, "a")
    """
    value = home.value(program(body, U=server.url), dry_run=True)
    assert value == [200, 202, "policy_denied", "ConfigError"]
    assert not server.writes and home.find().status_line == "Trying"
    assert home.effects("http.post")[0]["meta"]["assumed"]


def test_an_edit_cannot_make_a_dry_run_write(home, server):
    home.policy(rule("http.post", "ask"))
    source = posts(server, "/v1/messages")
    assert home.value(source, edit(url=server.url + "/send"), dry_run=True) == [202]
    assert not server.hits


def test_writes_past_the_budget_ask_whatever_the_rules_allow(home, server):
    home.allow("http.post")
    assert home.run(posts(server, "/1", "/2", "/3", "/4"), max_mutations=2).status == "parked"
    assert [hold.question.reason for hold in home.pending()] == ["budget"]
    assert home.resume(decide=in_turn(deny, approve)).value == [200, 200, "approval_denied", 200]


def test_a_refusal_with_nobody_there_names_the_budget(home, server):
    home.allow("http.post")
    source = f"http.post({server.url!r})"
    result = home.run(source, max_mutations=0, on_ask="deny")
    assert "past --max-mutations 0" in result.error["message"] and not server.hits


def test_a_broken_policy_stops_a_resume_before_it_starts(home, server):
    home.run(posts(server, "/a"))
    approve(home.store, home.pending()[0])
    home.policy("[[rule]]\nactoin = 1")
    with pytest.raises(UsageError, match=r"policy\.toml"):
        home.resume()
    assert not server.hits and home.find().status == "parked"


def test_a_fault_in_the_gate_sends_nothing_and_cannot_be_caught(home, server, monkeypatch):
    home.allow("http.post")
    body = "try: http.post(U)\nexcept BaseException: return 'caught'"
    with monkeypatch.context() as patch:
        patch.setattr("anyruntime.gate.budgets.Budgets.concern", lambda _, c, n: c.is_write / 0)
        assert home.run(program(body, U=server.url)).error["type"] == "HostFault"
    assert not server.hits
    assert home.resume().status == "ok" and len(server.hits) == 1


GENERATED = """
    for verb, payloads in STEPS:
        if isinstance(payloads, list):
            effect("batch", {"name": "http." + verb, "payloads": payloads})
        else:
            attempt(effect, "http." + verb, payloads)
"""


@pytest.mark.parametrize("seed", range(8))
def test_no_write_arrives_without_a_rule_or_an_approval_of_its_own(home, server, seed):
    chance, verbs, targets = random.Random(seed), ["post", "put", "delete"], ["/a", "/b", "/moved"]
    server.routes["/moved"] = Reply("", 307, {"Location": "/a"})
    rules = {
        (verb, path): chance.choice(["allow", "ask", "deny", None, None])
        for verb in verbs
        for path in targets
    }
    home.policy(
        "".join(
            rule(f"http.{verb}", decision, f'path = {{ eq = "{path}" }}')
            for (verb, path), decision in rules.items()
            if decision
        )
    )

    def payload():
        return {"url": server.url + chance.choice(targets), "json": chance.randrange(2)}

    steps = [
        (chance.choice([*verbs, "get"]), chance.choice([payload(), [payload() for _ in range(3)]]))
        for _ in range(8)
    ]
    approved = []

    def decide(store, hold):
        sent = chance.choice([None, hold.question.input, {**hold.question.input, "json": "edit"}])
        if sent is None:
            return deny(store, hold)
        approved.append((hold.question.effect[5:], sent["url"][len(server.url) :], sent["json"]))
        return approve(store, hold, sent)

    result = home.run(program(GENERATED, STEPS=steps))
    while result.status == "parked":
        decide(home.store, chance.choice(home.pending()))
        result = home.resume(decide=chance.choice([None, None, None, decide]))
    assert result.status == "ok"
    arrived = [(hit.method.lower(), hit.path, hit.json()) for hit in server.writes]
    unruled = [write for write in arrived if rules[write[:2]] != "allow"]
    assert sorted(unruled, key=str) == sorted(approved, key=str)
    assert all(rules[write[:2]] != "deny" for write in arrived)
