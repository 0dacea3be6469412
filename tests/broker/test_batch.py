import threading

import pytest

from anyruntime.drivers.program.runner import Runner
from anyruntime.model import limits
from anyruntime.model.front_end import FrontEnd
from tests.support.server import DROP, Reply
from tests.support.steps import approve, deny, in_turn, paths, program, rule

SLOTS = """
    slots = effect("batch", {"name": NAME, "payloads": [{"url": U + p} for p in P]})["results"]
    return [slot["error"]["type"] if "error" in slot else slot["status"] for slot in slots]
"""
READ = "/v1/messages"


def batch(server, *targets, name="http.post"):
    return program(SLOTS, NAME=name, U=server.url, P=targets)


def test_reads_are_in_flight_together_and_land_in_order(home, server):
    count = limits.BATCH_CONCURRENCY
    together = threading.Barrier(count, timeout=60)
    server.routes["/"] = lambda hit: (together.wait(), hit.target)[1]
    targets = [f"/?{n}" for n in range(2 * count)]
    body = "return [r.text for r in http.get_many(U + p for p in P)]"
    assert home.value(program(body, U=server.url, P=targets)) == targets
    records = home.effects("http")
    assert [record["output"]["body"] for record in records] == targets
    assert [record["meta"]["batch"]["i"] for record in records] == list(range(2 * count))
    assert not home.effects("batch")
    assert home.replay().value == targets


def test_a_failure_is_a_value_in_its_slot(home, server):
    server.routes.update({"/drop": DROP, "/moved": Reply("", 302, {"Location": "/ok"})})
    body = """
        items = [U + "/drop", "nonsense", {"url": U, "timeout": "x"}, U + "/moved"]
        return [getattr(r, "type", None) or r.url for r in http.get_many(items)], http.get_many([])
    """
    slots = ["URLError", "URLError", "TypeError", server.url + "/ok"]
    assert home.value(program(body, U=server.url)) == [slots, []] == home.replay().value


def test_a_bad_batch_fails_whole(home):
    body = """
        asked = [("nope", [{}]), ("batch", [{}]), ("print", [{}]), ("uuid4", [{}] * (N + 1))]
        return [attempt(effect, "batch", {"name": n, "payloads": p}) for n, p in asked]
    """
    value = home.value(program(body, N=limits.BATCH_ITEMS))
    assert value == ["unknown_effect"] * 3 + ["TypeError"] == home.replay().value


def test_past_the_limit_on_results_no_more_is_sent(home, server, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_RESULT_BYTES", 1000)
    server.routes["/1"] = "x" * 1000
    value = home.value(batch(server, "/1", "/2", READ), in_turn(approve))
    assert value == [200] + ["response_too_large"] * 2 == home.replay().value
    assert paths(server.hits) == ["/1"] and not home.pending()


def test_a_write_is_a_barrier(home, server):
    def look_then_approve(store, hold):
        assert paths(server.hits) == [READ, READ]
        assert len(home.effects("http")) == 2
        approve(store, hold)

    assert home.value(batch(server, READ, READ, "/write", READ), look_then_approve) == [200] * 4
    assert paths(server.hits) == [READ, READ, "/write", READ]


def test_holds_come_as_one_list_and_items_can_be_left_out(home, server):
    assert home.run(batch(server, "/1", "/2", "/3")).status == "parked"
    first, second, third = home.pending()
    assert first.question.batch and first.question.batch == third.question.batch
    approve(home.store, third)
    deny(home.store, second)
    assert home.resume().status == "parked"
    assert not server.hits and home.pending() == [first]
    approve(home.store, first)
    assert home.resume().value == [200, "approval_denied", 200]
    assert paths(server.hits) == ["/1", "/3"]


def test_the_write_budget_counts_items(home, server):
    home.allow("http.post")
    home.run(batch(server, "/1", "/2", "/3"), max_mutations=1)
    assert paths(server.hits) == ["/1"]
    assert [hold.question.reason for hold in home.pending()] == ["budget"] * 2


def test_resume_goes_live_in_mid_batch(home, server):
    home.run(batch(server, READ, "/1", READ, "/2", READ))
    approve(home.store, home.pending()[0])
    assert home.resume().status == "parked"
    assert home.resume(decide=in_turn(approve)).value == [200] * 5
    assert paths(server.hits) == [READ, "/1", READ, "/2", READ]


def test_fork_goes_live_in_mid_batch(home, server):
    home.value(batch(server, "/1", "/2", "/3"), approve)
    server.hits.clear()
    fork = home.fork(home.effects("http")[1]["seq"], decide=in_turn(deny, approve))
    assert fork.value == [200, "approval_denied", 200]
    assert paths(server.hits) == ["/3"]


def test_a_mocked_batch_neither_sends_nor_asks(home, server):
    home.value(batch(server, "/1", READ), approve)
    assert home.value(batch(server, READ, "/1", "/2"), mock="last") == [200, 200, "mock_unmatched"]
    assert len(server.hits) == 2 and not home.pending()


@pytest.mark.parametrize("parks", [1, 2])
def test_reads_sent_early_are_on_record_when_the_run_parks_and_are_not_sent_again(
    home, server, parks
):
    home.policy(rule("http.get", "ask", 'path = { eq = "/asked" }'))
    server.routes.update({"/moved": Reply("", 302, {"Location": "/asked"}), "/late": "late"})
    body = "return [r.text for r in http.get_many(U + p for p in ['/moved', '/late', '/late?2'])]"
    home.run(program(body, U=server.url))
    for _ in range(parks - 1):
        assert home.resume().status == "parked"
    assert len(home.effects("http")) == len(server.hits) == 3
    assert home.resume(decide=approve).value[1:] == ["late", "late"] == home.replay().value[1:]
    assert len(home.effects("http")) == len(server.hits) == 4


def test_reads_on_their_way_when_the_run_is_stopped_are_on_record(home, server):
    runner = Runner(home.places, home.plan(batch(server, "/a", "/a", name="http.get")), FrontEnd())
    both = threading.Barrier(2, runner.interrupt, timeout=60)
    server.routes["/a"] = lambda hit: (both.wait(), server.stall(hit))[1]
    assert runner.execute().status == "interrupted"
    assert [each["error"]["type"] for each in home.effects("http")] == ["Interrupted"] * 2
    server.routes.clear()
    assert home.resume().value == [200, 200]
