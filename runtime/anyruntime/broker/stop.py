"""Ending a run from another thread, and waiting in ways that such an end cuts short."""

import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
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
        self._waits: dict[Callable[[], None], float] = {}
        """How to cut off each blocking wait, and its deadline."""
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
        self.cut_off_waits(due_by=math.inf)
        self.on_halt()

    @contextmanager
    def cutting_off(self, cut: Callable[[], None], deadline: float = math.inf) -> Iterator[None]:
        """Around a wait that `cut` ends from another thread. Raises the halt, or TimeoutError."""
        self._waits[cut] = deadline
        try:
            self.check()
            yield
        finally:
            # Whatever a wait gives once it is cut off, such as an end of file, means nothing.
            if self._waits.pop(cut, None) is None:
                self.check()
                raise TimeoutError

    def cut_off_waits(self, due_by: float) -> None:
        for cut, deadline in self._waits.copy().items():
            if deadline <= due_by and self._waits.pop(cut, None) is not None:
                cut()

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
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        try:
            self._outcome = (self._work(), None)
        except BaseException as error:
            self._outcome = (None, error)
        self._bell.put(None)

    def result(self, timeout: float | None = None) -> Any:
        with suppress(queue.Empty, Halt), self._stop.cutting_off(partial(self._bell.put, None)):
            if not self._outcome:
                self._bell.get(timeout=timeout)
        # Work that finished is worth its record, even as the run ends.
        if self._outcome is None:
            self._stop.check()
            raise TimeoutError
        value, error = self._outcome
        if error:
            raise error
        return value
