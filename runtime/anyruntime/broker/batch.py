"""Fan-out: reads run side by side, a mutate is a barrier, and records land in input order."""

from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import UNSET

from anyruntime.broker.call_runner import CallRunner
from anyruntime.broker.pipeline import CUT, Next
from anyruntime.call import Call
from anyruntime.model import limits
from anyruntime.model.errors import EffectError, Halt
from anyruntime.model.record import BatchPlace
from anyruntime.posix.system import release_freed_memory
from anyruntime.stop import Background


class Batch:
    """Calls that were asked for together, of one effect or of several."""

    def __init__(self, runner: CallRunner, calls: list[Call[Any]], id: str) -> None:
        self._runner = runner
        self._pipeline = runner.pipeline
        self._calls = calls
        self._id = id
        for index, call in enumerate(calls):
            call.meta.batch = BatchPlace(id, index)
        self._is_surveyed = False
        self._sound: dict[str, Call[Any]] = {}
        self._begun: dict[Call[Any], Background | None] = {}
        """Reads that began before their turn, each with its thread if it was sent."""
        self._begun_up_to = 0

    def perform(self) -> list[Call[Any]]:
        """For each call, the last of its chain."""
        done, size = [], 0
        try:
            for index, call in enumerate(self._calls):
                if size > limits.BATCH_RESULT_BYTES:
                    most = limits.BATCH_RESULT_BYTES // limits.MIB
                    message = f"the batch's results are over {most} MiB already; split it"
                    call.flaw = EffectError("response_too_large", message)
                # Mocks answer in order, and what they answer must be neither sent nor asked about.
                elif not self._pipeline.serving_cursor and not self._pipeline.mocks.active:
                    self._survey(index)
                    self._begin_reads(index)
                done.append(self._take_turn(call))
                size += len(done[-1].output_json)
                done[-1].output = None  # Its JSON is all that is needed, and it may be large.
                if len(done[-1].output_json) > limits.MIB:
                    release_freed_memory()
        except Halt:
            self._set_aside()
            raise
        return done

    def _take_turn(self, call: Call[Any]) -> Call[Any]:
        if call not in self._begun:
            return self._runner.perform(call)
        running = self._begun[call]
        self._pipeline.finish(call, call.flaw or (running.result() if running else UNSET))
        del self._begun[call]
        return self._runner.follow(call)

    def _survey(self, first: int) -> None:
        """Check the items that are left, once, and place their holds as one list."""
        if self._is_surveyed:
            return
        self._is_surveyed = True
        for call in self._calls[first:]:
            # The item's own turn in the pipeline meets the same error, and records it.
            with suppress(EffectError):
                self._pipeline.gate.check(call)
                self._pipeline.learn(call)
                self._sound[call.position] = call
        self._pipeline.gate.hold_together(list(self._sound.values()), self._id)

    def _begin_reads(self, current: int) -> None:
        end = min(len(self._calls), current + limits.BATCH_CONCURRENCY)
        for index in range(max(current, self._begun_up_to), end):
            call = self._calls[index]
            if call.position in self._sound:
                if not self._can_begin_early(call):
                    return
                step, work = self._runner.begin(call), partial(self._runner.execute, call)
                if step is Next.HELD:
                    return
                is_ready = step is Next.READY
                self._begun[call] = Background(self._pipeline.stop, work) if is_ready else None
            self._begun_up_to = index + 1

    def _can_begin_early(self, call: Call[Any]) -> bool:
        has_budget = self._pipeline.context.environment.options.max_cost is not None
        return (
            call.effect.concurrent
            and not call.facts.mutates
            and not (has_budget and call.facts.is_billed)
            and self._pipeline.gate.would_pass(call)
        )

    def _set_aside(self) -> None:
        """Whatever was sent goes on the record, and a resume does not send it again."""
        for call, running in self._begun.items():
            if not call.facts.housekeeping and (running or call.meta.dur_ms is not None):
                try:
                    result = running.result() if running else UNSET
                except Halt:
                    result = EffectError(CUT, "the run ended before the answer came")
                self._pipeline.set_aside(call, result)
