"""A write that went through, or may have, is not sent again unasked because its caller failed."""

import itertools

import pytest

from anyruntime.store import runs
from tests.support.server import DROP, Reply
from tests.support.steps import deny, paths, program

RETRYING = """
    seen = []
    for _ in range(3):
        reply = attempt(http.post, U + "/pay", json=5, **OPTIONS)
        seen.append(getattr(reply, "status", reply))
        if WAITS:
            mailbox.drain(wait=True)
    return seen
"""


def to(path, status):
    return Reply("", status, {"Location": path})


def fresh_address(counter=itertools.count()):  # noqa: B008
    return lambda hit: to(f"/next?{next(counter)}", 307)


DOUBTFUL = {
    "504": ({"/pay": Reply(status=504)}, 504),
    "500": ({"/pay": Reply(status=500)}, 500),
    "503": ({"/pay": Reply(status=503)}, 503),
    "303, then lost": ({"/pay": to("/next", 303), "/next": DROP}, "URLError"),
    "303, then 404": ({"/pay": to("/next", 303), "/next": Reply(status=404)}, 404),
    "302, 302, 500": ({"/pay": to("/a", 302), "/a": to("/b", 302), "/b": Reply(status=500)}, 500),
    "303 for ever": ({"/pay": to("/next", 303), "/next": to("/next", 302)}, 302),
    "307, then 502": ({"/pay": fresh_address(), "/next": Reply(status=502)}, 502),
    "307, then lost": ({"/pay": fresh_address(), "/next": DROP}, "URLError"),
    "307, 303, lost": ({"/pay": fresh_address(), "/next": to("/b", 303), "/b": DROP}, "URLError"),
}
PLAIN = {
    "200": ({}, 200, "changed"),
    "409": ({"/pay": Reply(status=409)}, 409, "failed"),
    "503, come back": ({"/pay": Reply("", 503, {"Retry-After": "1"})}, 503, "failed"),
    "303, then 200": ({"/pay": to("/next", 303)}, 200, "changed"),
    "307, then 429": ({"/pay": to("/next", 307), "/next": Reply(status=429)}, 429, "failed"),
}


def retrying(server, waits=False, **options):
    return program(RETRYING, U=server.url, OPTIONS=options, WAITS=waits)


@pytest.mark.parametrize(("routes", "first"), DOUBTFUL.values(), ids=DOUBTFUL)
def test_a_retry_is_held(home, server, routes, first):
    home.allow("http.post")
    server.routes.update(routes)
    assert home.value(retrying(server), deny) == [first, "approval_denied", "approval_denied"]
    assert paths(server.hits).count("/pay") == 1
    assert "the same write" in home.person.asked[0].question.note


@pytest.mark.parametrize("case", ["504", "303, then lost", "307, then 502"])
def test_a_retry_is_held_after_a_resume_too(home, server, case):
    home.allow("http.post")
    server.routes.update(DOUBTFUL[case][0])
    assert home.run(retrying(server, waits=True)).status == "parked"
    runs.post_mail(home.store, home.find().no, {"kind": "inject", "text": "go on"})
    assert home.resume().status == "parked"
    assert "the same write" in home.pending()[0].question.note
    assert paths(server.hits).count("/pay") == 1


@pytest.mark.parametrize(("routes", "status", "outcome"), PLAIN.values(), ids=PLAIN)
def test_a_plain_success_or_failure_may_be_repeated(home, server, routes, status, outcome):
    home.allow("http.post")
    server.routes.update(routes)
    assert home.value(retrying(server)) == [status] * 3
    assert {each["meta"]["outcome"] for each in home.effects("http.post")} == {outcome}


@pytest.mark.parametrize(("answer", "sent"), [(Reply(), 3), (Reply(status=500), 1)])
def test_a_program_may_follow_the_redirect_itself(home, server, answer, sent):
    home.allow("http.post")
    server.routes.update({"/pay": to("/next", 303), "/next": answer})
    body = """
        for _ in range(3):
            attempt(http.post, U + "/pay", redirects=0)
            http.get(U + "/next")
    """
    home.value(program(body, U=server.url), deny)
    assert len(server.writes) == sent


def test_a_command_that_timed_out_is_held_and_one_that_failed_is_not(home):
    home.allow("sh.run")
    body = """
        calls = [{"cmd": "false"}] * 2 + [{"cmd": "sleep 60", "timeout_s": 0.05}] * 2
        return [attempt(lambda: effect("sh.run", call)["timedOut"]) for call in calls]
    """
    assert home.value(program(body), deny, shell=True) == [False, False, True, "approval_denied"]
