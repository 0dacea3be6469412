"""The driver that sends a run's queued writes as they were reviewed, with no program."""

from anyruntime.broker.call_runner import CallRunner
from anyruntime.broker.spans import Spans
from anyruntime.call import Call, Context
from anyruntime.drivers.session import Session
from anyruntime.effects import find_effect
from anyruntime.model.errors import Halt, UsageError
from anyruntime.model.options import Options
from anyruntime.model.plans import STEPS_NOT_SENT, PlanApproval, Step, writes_in_words
from anyruntime.model.result import Result
from anyruntime.model.titles import title_of_record
from anyruntime.model.values import Object
from anyruntime.model.writes import complaint_of
from anyruntime.store import ledger, plans, runs
from anyruntime.store.database import Store
from anyruntime.store.records import Records


class QueueSender(Session):
    """Sends the kept steps in order, and stops at the first that fails."""

    _approval: PlanApproval

    def prepare(self) -> None:
        approval = self.start.options.plan
        assert approval is not None
        with Store(self.environment.places) as store:
            if (queue := runs.run_called(store, approval.run)) is None:
                raise UsageError(f"{approval.run} has been pruned, with its queue.")
            self._queued_with = runs.options_of(store, queue)
        self._approval, self._queue_no = approval, queue.no

    def drive(self, runner: CallRunner, spans: Spans) -> Result:
        context, approval = runner.pipeline.context, self._approval
        if self._queued_with and self._queued_with.driver in ("sandbox", "hooks"):
            _keep_to_the_sandbox(context, self._queued_with)
        plans.note_choices(context.store, self._queue_no, approval)
        steps = self._steps(runner)
        sent: list[int] = []

        def value() -> Object:
            unsent = [it.seq for it in steps if it.seq not in sent and approval.keeps(it.seq)]
            return {
                "run": approval.run,
                "sent": sent,
                "leftOut": approval.left_out,
                "unsent": unsent,
            }

        try:
            for step in steps:
                if (why_not := self._send(runner, step)) is None:
                    sent.append(step.seq)
                elif approval.keeps(step.seq):
                    error = self._stopped_at(step, why_not, value()["unsent"][1:])
                    return Result("error", self.run.id, 0, 0, value(), error)
        except Halt as halt:
            return Result(halt.status, self.run.id, 0, 0, None, halt.error)
        return Result("ok", self.run.id, 0, 0, value(), None)

    def _steps(self, runner: CallRunner) -> list[Step]:
        """First those on this run's record, which a resume serves, and then those to send."""
        store, gate = runner.pipeline.journal.store, runner.pipeline.gate
        ahead = {step.seq: step for step in plans.steps(store, self._queue_no)}
        effects = Records(store, self.run.no).effects()
        steps = [ahead.pop(record.meta.step) for record in effects if record.meta.step]
        for step in ahead.values():
            if step.state != "sent" and self._approval.keeps(step.seq):
                steps.append(step)
            else:
                # An earlier attempt may have parked at it.
                gate.holds.withdraw(Call(find_effect(step.question.effect), {}, str(step.seq)))
        return steps

    def _send(self, runner: CallRunner, step: Step) -> str | None:
        """Send one step, and follow its redirects. Returns what went wrong, if anything."""
        store = runner.pipeline.journal.store
        payload = plans.payload(store, self._queue_no, step.seq)
        call = Call(find_effect(step.question.effect), payload, str(step.seq))
        call.meta.step = step.seq
        last = runner.perform(call)
        # Of a write that was redirected, the last sending tells the outcome.
        written = ledger.entries(store, self.run.no, call.seq - 1, last.seq + 1)
        record = Records(store, self.run.no).row(written[-1].seq if written else call.seq)
        assert record is not None
        if not record.error and record.outcome in (None, "changed", "assumed"):
            plans.set_state(store, self._queue_no, step.seq, "sent")
            return None
        cause = record.error.message if record.error else complaint_of(record)
        what = "may or may not have happened" if record.outcome == "unknown" else "did not succeed"
        return f"({title_of_record(record).text}) {what}" + (f": {cause}" if cause else "")

    def _stopped_at(self, step: Step, why: str, later: list[int]) -> Object:
        again = f"anyconsole apply {self._approval.run}"
        message = f"#{step.seq} {why.removesuffix('.')}."
        if later:
            message += f" Not sent after it: {writes_in_words(later)}."
        message += f" To try it again: {again}. To leave it out, add --skip {step.seq}."
        return {"type": STEPS_NOT_SENT, "message": message}


def _keep_to_the_sandbox(context: Context, queued_with: Options) -> None:
    """Let a request have only the addresses and the keys that it would have had in the sandbox."""
    from anyruntime.drivers.sandbox.reach import Reach
    from anyruntime.effects.http.credentials import UnboundKeys
    from anyruntime.effects.http.verbs import connections

    context.shared(connections).addresses_of = Reach.for_run(context.environment).addresses_of
    context.shared(UnboundKeys).as_queued = queued_with.queued_keys
