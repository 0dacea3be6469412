"""The pipeline needs no cage: a driver of a few lines holds two calls at once."""

from anyruntime.broker.pipeline import Step
from anyruntime.call import Call
from anyruntime.drivers.session import Session
from anyruntime.effects import find_effect
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.result import Result
from tests.support.steps import approve, deny


class TwoAtOnce(Session):
    def drive(self, performer, spans):
        pipeline, post = performer.pipeline, find_effect("http.post")
        first, second = (Call(post, {"url": f"https://a.example/{n}"}, n) for n in "12")
        assert pipeline.begin(first) is pipeline.begin(second) is Step.HELD
        approve(pipeline.journal.store, second.hold)
        assert (pipeline.begin(first), pipeline.begin(second)) == (Step.HELD, Step.READY)
        pipeline.finish(second, {"status": 201})
        deny(pipeline.journal.store, first.hold)
        assert pipeline.begin(first) is Step.DONE
        pipeline.finish(first)
        return Result("ok", self.run.id, 0, 0, None, None)


def test_a_held_call_blocks_no_other(home):
    result = TwoAtOnce(home.places, home.plan(""), FrontEnd("wait")).execute()
    assert result.status == "ok", result.error
    seen = [(each["input"]["url"][-1], each["meta"]["outcome"]) for each in home.effects()]
    assert seen == [("2", "changed"), ("1", "refused")]
    assert not home.pending()
