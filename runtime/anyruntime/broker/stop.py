"""Ending a run from another thread, and waiting in ways that such an end cuts short."""

import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from anyruntime.model.errors import Halt


class Stop:
    """The one way to end a run early, and the clock that its time limit is read from."""

    def __init__(self) -> None:
        self.halt: Halt | None = None
        self.is_fault = False
        """Something went wrong that is no doing of the program's."""
        self.on_halt: Callable[[], None] = lambda: None
        self._changed = threading.Condition()
        self.awaited: set[queue.SimpleQueue[None]] = set()
        """Each is rung at a halt. Unlike `wake`, a bell disturbs only whoever waits for it."""
        self._started = time.monotonic()
        self._waiting_since: float | None = None

    def start_clock(self) -> None:
        """What came before, such as building the interpreter, counts against no limit."""
        self._started = time.monotonic()

    def request(self, halt: Halt) -> None:
        """The first reason stands."""
        with self._changed:
            self.halt = self.halt or halt
            self._changed.notify_all()
        for bell in list(self.awaited):
            bell.put(None)
        self.on_halt()

    def check(self) -> None:
        if self.halt:
            raise self.halt

    def sleep(self, seconds: float) -> None:
        self.wait_until(lambda: False, seconds)

    def wait_until(self, is_done: Callable[[], bool], timeout: float | None) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self.halt or is_done(), timeout)
        # Work that finished is worth its record, even as the run ends.
        if is_done():
            return True
        self.check()
        return False

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    @contextmanager
    def waiting_for_person(self) -> Iterator[None]:
        """Time spent here counts against no limit, and leaving now parks the run."""
        self._waiting_since = time.monotonic()
        try:
            yield
        finally:
            self._started += time.monotonic() - self._waiting_since
            self._waiting_since = None

    @property
    def is_waiting(self) -> bool:
        return self._waiting_since is not None

    @property
    def active_seconds(self) -> float:
        return (self._waiting_since or time.monotonic()) - self._started


class Background:
    """Blocking work on another thread, which a halt abandons."""

    def __init__(self, stop: Stop, work: Callable[[], Any]) -> None:
        self._stop = stop
        self._work = work
        self._outcome: tuple[Any, BaseException | None] | None = None
        self._bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        try:
            _idle.pop().put(self)
        except IndexError:
            jobs: queue.SimpleQueue[Background] = queue.SimpleQueue()
            jobs.put(self)
            threading.Thread(target=_serve, args=(jobs,), daemon=True).start()

    def run(self, before_ringing: Callable[[], bool]) -> bool:
        try:
            self._outcome = (self._work(), None)
        except BaseException as error:
            self._outcome = (None, error)
        answer = before_ringing()
        self._bell.put(None)
        return answer

    def result(self, timeout: float | None = None) -> Any:
        self._stop.awaited.add(self._bell)
        with suppress(queue.Empty):
            if not (self._outcome or self._stop.halt):
                self._bell.get(timeout=timeout)
        self._stop.awaited.discard(self._bell)
        # Work that finished is worth its record, even as the run ends.
        if self._outcome is None:
            self._stop.check()
            raise TimeoutError
        value, error = self._outcome
        if error:
            raise error
        return value


_IDLE_THREADS = 4
_idle: list[queue.SimpleQueue[Background]] = []
os.register_at_fork(after_in_child=_idle.clear)


def _serve(jobs: queue.SimpleQueue[Background]) -> None:
    """Starting a thread costs as much as a request on loopback, so a few stay for the next."""

    def stay() -> bool:
        if is_wanted := len(_idle) < _IDLE_THREADS:
            _idle.append(jobs)
        return is_wanted

    while jobs.get().run(stay):
        pass
