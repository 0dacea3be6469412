"""The loop of a driver whose calls come from another program, on other threads, many at once."""

import heapq
import itertools
import queue
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import UNSET

from anyruntime.broker.call_runner import POLL_SECONDS
from anyruntime.broker.pipeline import CUT, Next, Pipeline
from anyruntime.call import Call, Effect
from anyruntime.drivers.faults import fault
from anyruntime.model.errors import EffectError, Halt
from anyruntime.store import holds

Work = Callable[[], object]


class Caller:
    """Whoever waits for one call. Its methods run on the run's thread, and must not block."""

    @property
    def is_waiting(self) -> bool:
        """While it is False, no decision on the call is acted on, and nothing is sent for it."""
        return True

    def held(self, call: Call[Any]) -> None:
        """The call waits for a person."""

    def ready(self, call: Call[Any]) -> None:
        """Have `call.sent` carried out, and give the result to `CallLoop.finish`."""

    def recorded(self, call: Call[Any]) -> None:
        """The call is on record with its `output` or `error`, whether or not it was ever ready."""


class CallLoop:
    """Takes many calls through the pipeline at once. Other threads only post work, or `fail`."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._posted: queue.SimpleQueue[Work] = queue.SimpleQueue()
        self._timers: list[tuple[float, int, Work]] = []
        self._timer_numbers, self._positions = itertools.count(), itertools.count(1)
        self._callers: dict[Call[Any], Caller] = {}
        self._held: dict[Call[Any], None] = {}
        self._sent_at: dict[Call[Any], float] = {}
        self._preparing: set[Call[Any]] = set()
        self._turn = threading.Lock()
        """Whoever holds it counts as the run's thread."""
        self._is_polling = self._is_running = False
        self._run_rules = 0
        self._why_ended: str | None = None

    def post(self, work: Work) -> None:
        """Have the run's thread do `work`, in the order of posting."""
        self._posted.put(work)

    def do_soon(self, work: Work) -> None:
        """Do `work` on this thread if the run's is idle, or else post it. Handing a call over and
        back costs as much as judging it."""
        if not self._turn.acquire(blocking=False):
            self.post(work)
            return
        timers = len(self._timers)
        try:
            (work if self._is_idle else partial(self.post, work))()
        except (Exception, Halt) as error:
            self.fail(error)
        finally:
            if len(self._timers) > timers:
                self.post(lambda: None)  # The run's thread must work out its wait again.
            self._turn.release()

    def fail(self, error: BaseException) -> None:
        """End the run for a fault or a halt that another thread has met."""
        self._is_running = False
        self.post(partial(_raise, error))

    @property
    def _is_idle(self) -> bool:
        is_ending = self._why_ended or self._pipeline.stop.halt
        return self._is_running and self._posted.empty() and not is_ending

    def later(self, seconds: float, work: Work) -> None:
        heapq.heappush(self._timers, (time.monotonic() + seconds, next(self._timer_numbers), work))

    def new_call(self, effect: Effect[Any], payload: Any) -> Call[Any]:
        return Call(effect, payload, str(next(self._positions)))

    def submit(self, call: Call[Any], caller: Caller) -> None:
        """Begin a call. Given one that is open, `caller` takes the place of a caller that left."""
        self._callers[call] = caller
        if call not in self._sent_at and call not in self._preparing:
            self._begin(call)

    def finish(self, call: Call[Any], result: Any = UNSET) -> None:
        """Record an output or an EffectError. Does nothing to a call that is on record."""
        if call not in self._callers:
            return
        if (sent_at := self._sent_at.get(call)) is not None:
            call.meta.dur_ms = int((time.monotonic() - sent_at) * 1000)
        self._pipeline.finish(call, result)
        self._held.pop(call, None)
        self._sent_at.pop(call, None)
        self._callers.pop(call).recorded(call)

    def withdraw(self, call: Call[Any], why: str) -> None:
        """Give up on a call. One that is held is never sent, even if it has just been approved."""
        action = call.facts.action
        if call not in self._sent_at:
            error = EffectError("withdrawn", f"{action} was not sent: {why}")
        elif call.facts.mutates:
            message = f"{action} was sent, and may or may not have happened: {why}"
            error = EffectError("outcome_unknown", message, uncertain=True)
        else:
            error = EffectError(CUT, f"{action} was not answered: {why}")
        self.finish(call, error)

    def is_held(self, call: Call[Any]) -> bool:
        return call in self._held

    def is_open(self, call: Call[Any]) -> bool:
        return call in self._callers

    @property
    def held_count(self) -> int:
        return len(self._held)

    @property
    def open_calls(self) -> list[Call[Any]]:
        """Held or on their way, oldest first."""
        return list(self._callers)

    def end(self, why: str) -> None:
        """Have `run` return. `why` goes on the record of each call that is still open."""
        self._why_ended = self._why_ended or why

    def run(self) -> None:
        """Until `end` or a halt. Never raises: a fault ends the run with the gate shut, and then
        the callers of open calls hear nothing, since there is no record to tell them of."""
        stop = self._pipeline.stop
        stop.on_halt = lambda: self.post(lambda: None)
        # Never released at the end, so that a call that is still preparing can touch nothing.
        self._turn.acquire()
        self._is_running = True
        try:
            while not (self._why_ended or stop.halt):
                try:
                    self._next_work()()
                except Halt as halt:
                    stop.request(halt)
            why = stop.halt.error["message"] if stop.halt else self._why_ended
            for call in self.open_calls:
                self.withdraw(call, why or "")
        except Exception as error:
            stop.is_fault = True
            stop.request(fault(error, self._pipeline.context.environment))

    def _next_work(self) -> Work:
        wait = self._timers[0][0] - time.monotonic() if self._timers else None
        if wait is not None and wait <= 0:
            return heapq.heappop(self._timers)[2]
        self._turn.release()
        try:
            return self._posted.get(timeout=wait)
        except queue.Empty:
            return lambda: None
        finally:
            self._turn.acquire()

    def _begin(self, call: Call[Any]) -> None:
        caller = self._callers.get(call)
        if caller is None or not caller.is_waiting:
            return
        step = self._pipeline.begin(call)
        if step is Next.DONE:
            self.finish(call)
        elif step is Next.SLOW:
            self._held.pop(call, None)
            self._preparing.add(call)
            threading.Thread(target=self._prepare, args=(call,), daemon=True).start()
        elif step is Next.READY:
            self._held.pop(call, None)
            self._sent_at[call] = time.monotonic()
            caller.ready(call)
        elif call not in self._held:
            assert call.hold is not None
            self._held[call] = None
            self._poll_soon()
            self._pipeline.front_end.held(call.hold)
            caller.held(call)

    def _prepare(self, call: Call[Any]) -> None:
        """Prepare a call on a thread of its own, so that a hung keyring delays no other call."""
        failure: BaseException | None = None
        try:
            with self._pipeline.stop.taking_turns(self._turn):
                if self.is_open(call):
                    self._pipeline.prepare(call)
        except (Exception, Halt) as error:
            failure = error
        self.post(partial(self._prepared, call, failure))

    def _prepared(self, call: Call[Any], failure: BaseException | None) -> None:
        self._preparing.remove(call)
        if failure:
            raise failure
        self._begin(call)

    def _poll_soon(self) -> None:
        if self._held and not self._is_polling:
            self._is_polling = True
            # In line behind what was posted, so that a cancellation that came first wins.
            self.later(POLL_SECONDS, lambda: self.post(self._begin_decided))

    def _begin_decided(self) -> None:
        self._is_polling = False
        store, run = self._pipeline.journal.store, self._pipeline.context.run
        self._pipeline.gate.approve_by_new_rules(self._held)
        waiting = holds.pending_runs(store)
        decided = [call for call in self._held if call.hold and call.hold.id not in waiting]
        for call in decided:
            if call in self._held:
                self._begin(call)
        if decided and (count := len(holds.run_rules(store, run.id))) != self._run_rules:
            # A pattern that was allowed at one hold may cover the others.
            self._run_rules = count
            self.judge_held_again()
        self._poll_soon()

    def judge_held_again(self) -> None:
        """Let through each held call that would no longer ask."""
        for call in list(self._held):
            if call in self._held and self._callers[call].is_waiting:
                call.hold = None
                self._begin(call)


def _raise(error: BaseException) -> None:
    raise error
