"""Every view of a run's writes reads one ledger, so they agree with each other and the server."""

import random
from collections import Counter

import pytest

from anyconsole.views.receipt import receipt
from anyruntime.client import Client
from tests.support import control
from tests.support.home import eventually
from tests.support.server import DROP, Reply
from tests.support.steps import program, rule

# By path, what the server answers, and what becomes of a write to it.
ANSWERS = {
    "/ok": (Reply(), "changed"),
    "/gone": (Reply(status=404), "failed"),
    "/busy": (Reply(status=502), "unknown"),
    "/lost": (DROP, "unknown"),
}
REFUSED = ("/ruled-out", "/denied")
SENDING = """
    for number, path in enumerate(PATHS):
        attempt(http.post, U + path, json=number)
        http.get(U + "/ok")
"""


@pytest.fixture
def client(home, server):
    server.routes |= {path: answer for path, (answer, _) in ANSWERS.items()}
    server.routes["/stall"] = server.stall
    home.policy(
        rule("http.post", "allow")
        + rule("http.post", "deny", 'path = { eq = "/ruled-out" }')
        + rule("http.post", "ask", 'path = { eq = "/denied" }')
    )
    with Client() as client:
        yield client


def decide(store, hold):
    (control.deny if hold.question.input["url"].endswith("/denied") else control.approve)(
        store, hold
    )


def check(client, run_id, hits):
    """`hits` are the writes that the server got from this run."""
    run = client.runs.find(run_id)
    trace, listed = client.traces.of(run), list(client.writes.listing(run=run))
    sent = [write for write in listed if write.outcome != "refused"]
    assert trace.overview()["writes"] == len(sent) == len(hits)
    expected = [ANSWERS.get(hit.path, (None, "unknown"))[1] for hit in hits]
    assert [write.outcome for write in reversed(sent)] == expected
    sections = Counter({name: it.total for name, it in trace.writes_by_outcome(3).items()})
    sections["unknown"] += len(trace.unsettled_writes())
    assert sections.pop("not sent", 0) + sections.pop("served", 0) >= run.unsent
    if not listed:
        # A dry run's refusals are on its receipt, though it meant nothing for the world.
        del sections["refused"]
    assert +sections == Counter(write.outcome for write in listed)
    assert run in client.runs.listing(f"writes={len(hits)}").after(None, -1)


@pytest.mark.parametrize("seed", range(3))
def test_the_list_the_receipt_the_writes_and_the_server_agree(home, server, client, seed):
    chance = random.Random(seed)

    def source(*more):
        paths = chance.choices([*ANSWERS, *REFUSED], k=chance.randint(3, 7))
        return program(SENDING, U=server.url, PATHS=[*paths, *more])

    def checked(start):
        before = len(server.writes)
        run_id = start()
        check(client, run_id, server.writes[before:])
        return run_id

    def killed():
        process = home.start("run", home.write("killed.py", source("/stall")), "--on-ask", "deny")
        eventually(lambda: any(hit.path == "/stall" for hit in server.writes))
        process.kill()
        process.wait()
        return client.runs.find("last").id

    first = source()
    live = checked(lambda: home.run(first, decide).run_id)
    at = chance.choice(home.effects("http", live))["seq"]
    checked(lambda: home.fork(at, live, decide=decide).run_id)
    checked(lambda: home.replay(live).run_id)
    checked(lambda: home.run(source(), dry_run=True).run_id)
    checked(lambda: home.run(first, mock=live).run_id)
    checked(lambda: home.run(source(), decide, mock=live).run_id)
    checked(lambda: home.run(source(), decide, mock=live, unmatched="live").run_id)
    checked(lambda: home.run(source(), on_ask="deny").run_id)
    checked(killed)
    every = [write for write in client.writes.listing() if write.outcome != "refused"]
    assert len(every) == len(server.writes)


def test_a_write_marked_done_is_assumed_in_every_view(home, server, client):
    process = home.start("run", home.write("a.py", f"http.post('{server.url}/stall')"))
    eventually(lambda: server.writes)
    process.kill()
    process.wait()
    assert home.resume(decide=control.mark_done).status == "ok"
    trace = client.traces.find("last")
    assert [write.outcome for write in client.writes.listing()] == ["assumed"]
    assert [line.label for line in receipt(trace)] == ["assumed"]
    assert trace.run.sent == len(server.writes) == 1


def test_a_write_that_never_left_is_not_counted_as_sent(home, server, client):
    source = program("attempt(http.post, U, credential={'ref': 'local.key.none'})", U=server.url)
    run = home.find(home.run(source).run_id)
    assert [write.outcome for write in client.writes.listing()] == ["failed"]
    assert (run.sent, run.unsent, server.hits) == (0, 1, [])
