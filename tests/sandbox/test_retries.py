"""A client that times out while its write is held: one card, and one send while a client waits."""

import threading

import pytest

from anyruntime.client import Client
from tests.sandbox.scenes import API, Running, python, requests_of
from tests.support import control
from tests.support.home import PATIENCE, eventually
from tests.support.steps import rule

# Each try ends when the test says so, as a timeout would end it.
TRIES = """
    import http.client, sys
    def send(body="pay", **headers):
        client = http.client.HTTPSConnection("api.example.com")
        client.request("POST", "/pay", body, headers)
        return client
    def give_up(client):
        sys.stdin.readline()
        client.close()
        print("left")
    def answer(client):
        response = client.getresponse()
        print(response.status, response.read().decode().strip())
"""
OK = '200 {"ok": true}\n'


def leave(running):
    running.go_on()
    assert running.line() == "left"


def outcomes(lab):
    return [each["meta"]["outcome"] for each in requests_of(lab)]


@pytest.mark.long
def test_curl_retries_and_is_approved_late(lab):
    retrying = ["--max-time", "3", "--retry", "60", "--retry-delay", "1"]
    running = Running(lab, "sh", "-c", f"curl -sS {' '.join(retrying)} -d pay {API}/pay 2>&1")
    assert "timed out" in running.line() and "timed out" in running.line()
    assert len(running.holds()) == 1
    running.approve()
    assert running.end().endswith('{"ok": true}')
    assert (running.cards, len(lab.server.hits), outcomes(lab)) == (1, 1, ["changed"])


def test_an_approval_waits_unspent_for_the_retry(lab):
    script = "give_up(send(Retry='0', RequestId='a')); sys.stdin.readline()"
    script += "; answer(send(Retry='1', RequestId='b'))"
    running = Running(lab, *python(f"{TRIES}\n    {script}"))
    hold = running.holds()[0]
    leave(running)
    control.approve(lab.store, hold)
    assert lab.cli("pending").returncode == 0 and not lab.server.hits
    running.go_on()
    assert running.end() == OK
    assert (running.cards, len(lab.server.hits)) == (1, 1)


def test_a_denial_waits_for_the_retry_too(lab):
    script = "give_up(send()); sys.stdin.readline(); answer(send())"
    running = Running(lab, *python(f"{TRIES}\n    {script}"))
    running.holds(), leave(running), running.deny("no"), running.go_on()
    assert running.end() == "403 anyconsole: http.post was denied: no\n"
    assert (running.cards, lab.server.hits) == (1, [])


def test_a_timeout_after_sending_gets_the_first_answer(lab):
    may_answer = threading.Event()
    lab.server.routes["/pay"] = lambda hit: {"ok": may_answer.wait(PATIENCE)}
    script = "give_up(send()); sys.stdin.readline(); answer(send())"
    running = Running(lab, *python(f"{TRIES}\n    {script}"))
    running.approve()
    eventually(lambda: lab.server.hits), leave(running), may_answer.set()
    eventually(lambda: requests_of(lab)), running.go_on()
    assert running.end() == OK
    assert (running.cards, len(lab.server.hits), outcomes(lab)) == (1, 1, ["changed"])


def test_a_retry_joins_an_allowed_write_that_is_still_on_its_way(lab):
    lab.allow("http.post")
    may_answer = threading.Event()
    lab.server.routes["/pay"] = lambda hit: {"ok": may_answer.wait(PATIENCE)}
    script = "give_up(send()); again = send(); print('again'); answer(again)"
    running = Running(lab, *python(f"{TRIES}\n    {script}"))
    eventually(lambda: lab.server.hits), leave(running), running.line(), may_answer.set()
    assert (running.end(), len(lab.server.hits)) == (OK, 1)


def test_nothing_is_sent_for_a_client_that_never_comes_back(lab):
    running = Running(lab, *python(f"{TRIES}\n    give_up(send()); sys.stdin.readline()"))
    running.holds(), leave(running), running.approve()
    assert not lab.cli("pending").returncode
    running.go_on(), running.end()
    assert (running.cards, lab.server.hits, outcomes(lab)) == (1, [], ["refused"])
    assert not lab.pending()


def test_an_asyncio_client_that_only_says_goodbye_in_tls_has_left(lab):
    script = """
        import asyncio, sys
        async def main():
            _, writer = await asyncio.open_connection("api.example.com", 443, ssl=True)
            writer.write(b"POST /pay HTTP/1.1\\r\\nHost: api.example.com\\r\\n\\r\\n")
            await asyncio.to_thread(sys.stdin.readline)
            writer.close()
            await asyncio.sleep(0.05)
            print("left")
            await asyncio.to_thread(sys.stdin.readline)
        asyncio.run(main())
    """
    running = Running(lab, *python(script))
    running.holds(), leave(running), running.approve()
    assert not lab.cli("pending").returncode
    running.go_on(), running.end()
    assert not lab.server.hits


def test_two_equal_writes_at_once_are_two(lab):
    running = Running(lab, *python(f"{TRIES}\n    list(map(answer, [send(), send()]))"))
    for hold in running.holds(2):
        control.approve(lab.store, hold)
    assert (running.end(), running.cards, len(lab.server.hits)) == (OK * 2, 2, 2)


def test_equal_writes_in_turn_are_each_sent(lab):
    lab.allow("http.post")
    assert lab.wrap(*python(f"{TRIES}\n    answer(send()); answer(send())")).stdout == OK * 2
    assert len(lab.server.hits) == 2


def test_tries_that_each_have_a_new_id_are_never_sent(lab):
    script = "[give_up(send(f'id={n}')) for n in range(3)]; sys.stdin.readline()"
    running = Running(lab, *python(f"{TRIES}\n    {script}"))
    for count in (1, 2, 3):
        running.holds(count), leave(running)
    for hold in running.holds(3):
        control.approve(lab.store, hold)
    assert not lab.cli("pending").returncode
    running.go_on(), running.end()
    assert (running.cards, lab.server.hits) == (3, [])


@pytest.mark.parametrize(
    ("header", "first", "second"), [("Target", "UpdateA", "UpdateB"), ("Account", "1001", "2002")]
)
def test_a_write_that_differs_in_a_telling_header_is_no_retry(lab, header, first, second):
    script = f"give_up(send({header}={first!r})); answer(send({header}={second!r}))"
    running = Running(lab, *python(f"{TRIES}\n    {script}"))
    running.holds(), leave(running)
    for hold in running.holds(2):
        control.approve(lab.store, hold)
    assert running.end() == OK
    assert [hit.headers[header] for hit in lab.server.hits] == [second]


def test_a_write_on_its_way_when_the_command_ends_gets_its_outcome(lab):
    lab.allow("http.post")
    may_answer = threading.Event()
    lab.server.routes["/pay"] = lambda hit: {"ok": may_answer.wait(PATIENCE)}
    running = Running(lab, *python(f"{TRIES}\n    give_up(send())"))
    eventually(lambda: lab.server.hits), leave(running)
    threading.Timer(0.3, may_answer.set).start()
    running.end()
    assert outcomes(lab) == ["changed"] and "its client left before the answer" in running.stderr


def test_a_gentle_stop_lets_a_write_on_its_way_end_and_withdraws_one_that_is_held(lab):
    lab.policy(rule("http.post", "allow", 'path = { eq = "/pay" }'))
    may_answer = threading.Event()
    lab.server.routes["/pay"] = lambda hit: {"ok": may_answer.wait(PATIENCE)}
    running = Running(lab, "sh", "-c", f"curl -d x {API}/pay & curl -d x {API}/other; sleep 60")
    running.holds(), eventually(lambda: lab.server.hits)
    with Client(lab.places) as client:
        client.runs.stop(lab.find(), hard=True, gently=True)
    threading.Timer(0.5, may_answer.set).start()
    running.end()
    assert (outcomes(lab), len(lab.server.hits)) == (["changed", "refused"], 1)
    assert lab.find().status == "interrupted" and not lab.pending()


@pytest.mark.long
def test_a_card_is_withdrawn_when_no_retry_comes(lab):
    running = Running(lab, *python(f"{TRIES}\n    give_up(send()); sys.stdin.readline()"))
    running.holds(), leave(running)
    (record,) = eventually(lambda: requests_of(lab))
    assert "its client left" in record["error"]["message"] and not lab.pending()


@pytest.mark.long
def test_the_user_hears_that_a_held_write_outlasted_its_client(lab):
    done = lab.wrap("curl", "--max-time", "3", "-d", "pay", f"{API}/pay")
    assert "/pay was not sent: its client left first" in done.stderr
