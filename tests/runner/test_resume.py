import sqlite3
import threading
import time

import pytest

from anyruntime.drivers import starts
from anyruntime.drivers.program.runner import Runner
from anyruntime.gate.gate import Gate
from anyruntime.model.errors import UsageError
from anyruntime.model.front_end import FrontEnd
from anyruntime.store import ledger
from tests.support import control
from tests.support.home import eventually
from tests.support.server import Reply
from tests.support.steps import approve, deny, edit, in_turn, program, rule

SEND = "return [attempt(lambda: http.post(U, json='draft').status) for _ in range(N)]"


def cut_off(home, server, plan):
    """Run `plan`, and stop it once the server has its next write."""
    runner = Runner(home.places, plan, FrontEnd())
    server.routes["/"] = lambda hit: runner.interrupt() or server.stall(hit)
    assert runner.execute().status == "interrupted"
    server.routes["/"] = Reply()


@pytest.fixture
def in_flight(home, server):
    home.allow("http.post")
    cut_off(home, server, home.plan(program(SEND, U=server.url, N=2)))


def test_a_crash_after_the_send_asks_and_never_sends_again(home, server):
    server.routes["/"] = server.stall
    home.run(program(SEND, U=server.url, N=1))
    approve(home.store, home.pending()[0])
    process = home.start("resume", "last")
    eventually(lambda: server.hits)
    process.kill()
    process.wait()
    assert home.find().status == "crashed"
    home.allow("http.post")
    assert home.resume().status == home.resume().status == "parked"
    (hold,) = home.json("pending", "--json")
    assert hold["reason"] == "outcome_unknown"
    assert home.cli("approve", hold["id"], "--done").returncode == 0
    assert home.resume().value == [202] and len(server.hits) == 1
    assert home.effects("http")[0]["meta"]["assumed"]
    assert not ledger.open_intents(home.store, home.find().no)


def test_sending_again(home, server, in_flight):
    assert home.resume(decide=in_turn(approve)).value == [200, 200]
    assert len(server.hits) == 3


@pytest.mark.parametrize(
    ("decision", "first"), [(approve, "policy_denied"), (control.mark_done, 202)]
)
def test_a_deny_refuses_a_second_sending_but_not_marking_it_done(
    home, server, in_flight, decision, first
):
    home.policy(rule("http.post", "deny"))
    assert home.resume(decide=in_turn(decision)).value == [first, "policy_denied"]
    assert len(server.hits) == 1
    assert home.effects("http")[0]["meta"]["outcome"] == ("assumed" if first == 202 else "unknown")


def test_failing_it_makes_the_retry_ask(home, server, in_flight):
    assert home.resume(decide=in_turn(deny, deny)).value == ["outcome_unknown", "approval_denied"]
    assert "uncertain" in home.person.asked[1].question.note
    assert len(server.hits) == 1


def test_a_resend_that_never_left_is_still_uncertain(home, server, in_flight, monkeypatch):
    server.shutdown()
    server.server_close()
    assert home.resume(decide=in_turn(approve, deny)).value == ["URLError", "approval_denied"]
    assert home.effects("http")[0]["meta"]["uncertain"]


def test_a_fork_asks_about_a_write_that_its_parent_had_in_flight(home, server, in_flight):
    assert home.fork(1).status == "parked"
    assert "may have made" in home.pending()[0].question.note


def test_sending_again_sends_the_edit(home, server):
    home.run(program(SEND, U=server.url, N=1))
    edit(json="final")(home.store, home.pending()[0])
    cut_off(home, server, starts.resume(home.store, home.find()))
    assert home.resume(decide=approve).value == [200]
    assert home.person.asked[0].question.input["json"] == "final"
    assert [hit.json() for hit in server.hits] == ["final", "final"]


def test_a_write_cut_off_by_the_time_limit_is_on_record(home, server, monkeypatch):
    home.allow("http.post")
    server.routes["/"] = server.stall
    clock = property(lambda stop: 99 if server.hits else 0)
    monkeypatch.setattr("anyruntime.stop.Stop.active_seconds", clock)
    result = home.run(program(SEND, U=server.url, N=2), timeout=1)
    (record,) = home.effects("http")
    assert record["error"]["type"] == "outcome_unknown" and record["meta"]["uncertain"]
    assert result.error["type"] == "Timeout" == home.replay().error["type"]


def test_neither_building_nor_waiting_counts_against_the_time_limit(home, server, monkeypatch):
    class Clock:
        skipped = 0

        def monotonic(self):
            return time.monotonic() + self.skipped

    clock = Clock()
    monkeypatch.setattr("anyruntime.stop.time", clock)

    class Slow(FrontEnd):
        def held(self, hold):
            clock.skipped += 1000
            approve(home.store, hold)

    plan = home.plan(program("http.post(U)", U=server.url), timeout=500)
    runner = Runner(home.places, plan, Slow("wait"))
    clock.skipped += 1000
    assert runner.execute().status == "ok" and runner.stop.active_seconds < 500


def test_resume_keeps_id_source_and_options_and_supersedes_the_closing_records(home, server):
    body = "with span('s'):\n    print('once')\n    return args, http.post(U).status"
    parked = home.run(program(body, U=server.url), args={"a": 1})
    assert [record["kind"] for record in home.records()[-2:]] == ["span", "cell"]
    home.write("agent.py", "raise SystemExit(9)")
    result = home.resume(decide=approve)
    assert (result.run_id, result.value) == (parked.run_id, [{"a": 1}, 200])
    records = home.records()
    assert [r["kind"] for r in records[3:]] == ["span", "print", "effect", "span", "cell"]
    assert [r["seq"] for r in records] == list(range(1, 9)) and records[-2]["ok"]
    assert home.person.prints == []


def test_a_resume_that_stops_among_its_records_loses_none(home, server):
    home.run(program("[now() for _ in range(3)]; http.post(U)", U=server.url))
    before = home.records()
    assert home.execute(starts.resume(home.store, home.find(), fuel=1000)).status == "error"
    assert (home.records(), home.find().status) == (before, "parked")
    assert home.execute(starts.resume(home.store, home.find(), fuel=10**9), approve).status == "ok"


def test_what_cannot_be_resumed(home):
    waiting = program("mailbox.drain(wait=True)")
    home.run(waiting)
    plan = starts.resume(home.store, home.find())
    runner = Runner(home.places, plan, FrontEnd("wait"))
    thread = threading.Thread(target=runner.execute)
    thread.start()
    with pytest.raises(UsageError, match="running now"):
        home.execute(plan)
    control.send(home.store, home.find(), "go")
    thread.join()
    with pytest.raises(UsageError, match="finished in the meantime"):
        home.execute(plan)
    home.run(waiting, dry_run=True)
    with pytest.raises(UsageError, match="dry run"):
        home.resume()


@pytest.mark.parametrize("trouble", ["full", "locked"])
def test_a_store_that_cannot_be_written_stops_the_write(home, server, monkeypatch, trouble):
    monkeypatch.setattr("anyruntime.store.database.BUSY_SECONDS", 0.05)
    home.allow("http.post")
    plan = home.plan(program("return http.post(U, json=['x' * 999] * 6).status", U=server.url))
    other = sqlite3.connect(home.places.store, isolation_level=None)
    admit = Gate.admit
    filler = f"INSERT INTO ledger VALUES (9999, ?{', 0' * 7}{', NULL' * 3})"

    def admit_then_break(gate, call):
        is_admitted = admit(gate, call)
        if call.is_write and trouble == "locked":
            other.execute("BEGIN IMMEDIATE")
        elif call.is_write:
            # SQLite's own quota gives the error of a full disk. The filler takes up every page.
            execute = gate._store.execute
            execute("PRAGMA max_page_count = 1")
            with pytest.raises(sqlite3.OperationalError, match="full"):
                for position in range(10_000):
                    execute(filler, (position,))
        return is_admitted

    with monkeypatch.context() as patch:
        patch.setattr(Gate, "admit", admit_then_break)
        error = home.execute(plan).error
    other.close()
    assert error["type"] == "StoreError" and trouble in error["message"]
    assert not server.hits
    assert home.resume().value == 200 and len(server.hits) == 1


def test_a_record_that_fails_while_the_run_is_stopping_leaves_the_outcome_open(
    home, server, monkeypatch
):
    home.allow("http.post")
    runner = Runner(home.places, home.plan(program(SEND, U=server.url, N=1)), FrontEnd())

    def fail(*_):
        runner.interrupt()
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(ledger.Ledger, "complete", fail)
        runner.execute()
    assert home.find().status == "crashed" and not home.effects("http")
    assert home.resume(decide=control.mark_done).value == [202] and len(server.hits) == 1
