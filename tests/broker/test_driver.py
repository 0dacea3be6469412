"""The pipeline needs no cage: a driver of a few lines holds two calls at once."""

import threading

import pytest

from anyruntime.broker.call_runner import POLL_SECONDS
from anyruntime.broker.pipeline import Next
from anyruntime.call import Call
from anyruntime.drivers.call_loop import Caller, CallLoop
from anyruntime.drivers.session import Session
from anyruntime.effects import find_effect
from anyruntime.model.errors import Halt
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.holds import Decision
from anyruntime.model.result import Result
from anyruntime.model.values import dumps
from tests.support.home import PATIENCE
from tests.support.keyrings import Memory
from tests.support.steps import approve, deny, program


class TwoAtOnce(Session):
    def drive(self, runner, spans):
        pipeline, post = runner.pipeline, find_effect("http.post")
        first, second = (Call(post, {"url": f"https://a.example/{n}"}, n) for n in "12")
        assert pipeline.begin(first) is pipeline.begin(second) is Next.HELD
        approve(pipeline.journal.store, second.hold)
        assert (pipeline.begin(first), pipeline.begin(second)) == (Next.HELD, Next.READY)
        pipeline.finish(second, {"status": 201})
        deny(pipeline.journal.store, first.hold)
        assert pipeline.begin(first) is Next.DONE
        pipeline.finish(first)
        return Result("ok", self.run.id, 0, 0, None, None)


def test_a_held_call_blocks_no_other(home):
    result = TwoAtOnce(home.places, home.plan(""), FrontEnd("wait")).execute()
    assert result.status == "ok", result.error
    seen = [(each["input"]["url"][-1], each["meta"]["outcome"]) for each in home.effects()]
    assert seen == [("2", "changed"), ("1", "refused")]
    assert not home.pending()


class LeftAtItsHold(Session):
    def drive(self, runner, spans):
        call = Call(find_effect("http.post"), {"url": "https://a.example/"}, "1")
        assert runner.begin(call) is Next.HELD
        self.leave()
        with pytest.raises(Halt) as halt:
            runner.perform(call)
        return Result(halt.value.status, self.run.id, 0, 0, None, halt.value.error)


def test_a_run_that_is_left_between_its_hold_and_its_wait_parks(home):
    result = LeftAtItsHold(home.places, home.plan(""), FrontEnd("wait")).execute()
    assert result.status == "parked", result.error
    assert len(home.pending()) == 1


class Noting(Caller):
    """Answers its call at once, and notes that in `sent`."""

    is_waiting = True

    def __init__(self, loop, sent, then=lambda: None):
        self.loop, self.sent, self.then = loop, sent, then

    def ready(self, call):
        self.sent.append(call.sent["url"])
        self.loop.finish(call, {"status": 200})
        self.then()


class ManyAtOnce(Session):
    def drive(self, runner, spans):
        self.loop = CallLoop(runner.pipeline)
        self.loop.post(lambda: self.begin(self.loop))
        self.loop.run()
        return Result("ok", self.run.id, 0, 0, None, None)


def drive(home, begin):
    session = ManyAtOnce(home.places, home.plan(""), FrontEnd("wait"))
    session.begin = begin
    assert session.execute().status == "ok"


def test_a_hung_keyring_delays_no_other_call(home, use_keyring):
    home.config('[credentials."local.key.a"]\nhosts = ["a.example"]')
    is_asked, may_answer, sent = threading.Event(), threading.Event(), []

    class Slow(Memory):
        def get_password(self, service, username):
            is_asked.set()
            assert may_answer.wait(PATIENCE)
            return "c4n4ry-slow-key-1"

    use_keyring(Slow())

    def begin(loop):
        get = find_effect("http.get")
        keyed = {"url": "https://a.example/keyed", "credential": {"ref": "local.key.a"}}
        loop.submit(loop.new_call(get, keyed), Noting(loop, sent, lambda: loop.end("done")))
        plain = loop.new_call(get, {"url": "https://a.example/plain"})

        def then_the_other():
            is_asked.wait(PATIENCE)
            loop.post(lambda: loop.submit(plain, Noting(loop, sent, may_answer.set)))

        threading.Thread(target=then_the_other).start()

    drive(home, begin)
    assert sent == ["https://a.example/plain", "https://a.example/keyed"]


def test_an_approval_is_kept_until_a_caller_waits_again(home):
    sent, seen = [], []

    def begin(loop):
        call = loop.new_call(find_effect("http.post"), {"url": "https://a.example/"})
        loop.submit(call, gone := Noting(loop, sent))
        gone.is_waiting = False
        approve(home.store, call.hold)

        def retry():
            seen.append(list(sent))
            loop.submit(call, Noting(loop, sent, lambda: loop.end("done")))

        loop.later(4 * POLL_SECONDS, retry)

    drive(home, begin)
    assert (seen, sent) == ([[]], ["https://a.example/"])


@pytest.mark.parametrize("decision", ["approve", "deny"])
def test_a_decision_in_the_instant_of_the_hold_waits_for_a_caller_too(home, decision):
    """The trigger is a person who answers while the run's thread gets no processor."""
    home.store.execute(
        "CREATE TRIGGER at_once AFTER INSERT ON holds BEGIN UPDATE holds SET state = 'decided', "
        f"decision = '{dumps(Decision(decision))}' WHERE id = new.id; END"
    )
    sent = []

    class LeavesOnceHeld(Noting):
        is_waiting = property(lambda self: not home.store.execute("SELECT 1 FROM holds").fetchall())

    def begin(loop):
        call = loop.new_call(find_effect("http.post"), {"url": "https://a.example/"})
        loop.submit(call, LeavesOnceHeld(loop, sent))
        loop.later(4 * POLL_SECONDS, lambda: loop.end("done"))

    drive(home, begin)
    assert (sent, [each["error"]["type"] for each in home.effects()]) == ([], ["withdrawn"])


def test_any_http_method_has_an_effect_but_a_slip_has_none(home, server):
    body = "return [attempt(effect, f'http.{it}', {'url': URL}) for it in METHODS]"
    source = program(body, URL=server.url, METHODS=["options", "mkcol", "psot", "connect"])
    read, *others = home.value(source, deny)
    assert others == ["approval_denied", "unknown_effect", "unknown_effect"] and read["status"]
    assert [hold.question.facts.action for hold in home.person.asked] == ["http.mkcol"]
    assert find_effect("http.version-control").facts.mutates
