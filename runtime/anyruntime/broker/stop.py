"""Ending a run from another thread, and waiting in ways that such an end cuts short."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
    """Blocking work on a thread of its own, which a halt abandons."""

    def __init__(self, stop: Stop, work: Callable[[], Any]) -> None:
        self._stop = stop
        self._outcome: tuple[Any, BaseException | None] | None = None
        threading.Thread(target=self._run, args=(work,), daemon=True).start()

    def _run(self, work: Callable[[], Any]) -> None:
        try:
            self._outcome = (work(), None)
        except BaseException as error:
            self._outcome = (None, error)
        self._stop.wake()

    def result(self, timeout: float | None = None) -> Any:
        self._stop.wait_until(lambda: self._outcome is not None, timeout)
        if self._outcome is None:
            raise TimeoutError
        value, error = self._outcome
        if error:
            raise error
        return value
