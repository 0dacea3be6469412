"""Ending a run from another thread, and waiting in ways that such an end cuts short."""

import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from anyruntime.model.errors import EffectError, Halt

PATIENCE_SECONDS = 10
"""How long a gentle end waits for the answer to a write that is under way."""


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
        self._people_awaited = 0
        self._left = Halt("interrupted", "Interrupted", "the console was closed")
        self._turns: dict[int, threading.Lock] = {}
        """By thread, the turn that it gives up while it waits."""
        self._writes: dict[object, bool] = {}
        """Each write that is under way, and whether it is a command."""
        self._ends: dict[Callable[[], object], bool] = {}
        """Each gentle end that waits for those, and whether it waits for commands too."""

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

    def leave(self) -> None:
        """Interrupt the run, or park it if it waits for a person or is just about to."""
        with self._changed:
            self.halt = self.halt or self._left
            self._park_if_left()
        self.request(self.halt)

    def _park_if_left(self) -> None:
        if self.halt is self._left and self.is_waiting:
            self.halt = Halt("parked", "Parked", "the console was closed while it waited")

    def end_gently(self, end: Callable[[], object], *, patiently: bool = False) -> None:
        """Start no more writes, and call `end` once those under way are on record.

        Cutting a request off does not take it back; it only loses its outcome. A command may still
        be doing harm, so only `patiently` waits for one, and then with no limit."""
        with self._changed:
            self._ends[end] = patiently
            self._end_if_clear()
            if not (patiently or self.halt):
                timer = threading.Timer(PATIENCE_SECONDS, lambda: self.halt or end())
                timer.daemon = True
                timer.start()

    def write_begins(self, write: object, *, is_command: bool) -> None:
        """Raises the halt, or EffectError while a gentle end waits for other writes."""
        with self._changed:
            self.check()
            if self._ends:
                raise EffectError("withdrawn", "it was not sent, because the run is stopping")
            self._writes[write] = is_command

    def write_ended(self, write: object) -> None:
        with self._changed:
            if self._writes.pop(write, None) is not None:
                self._end_if_clear()

    def _end_if_clear(self) -> None:
        # The lock is held, so that no write can begin between this look and the end.
        for end, waits_for_commands in list(self._ends.items()):
            if not self._writes or (not waits_for_commands and all(self._writes.values())):
                end()

    @property
    def is_writing(self) -> bool:
        return bool(self._writes)

    @contextmanager
    def cutting_off(self, cut: Callable[[], None], deadline: float = math.inf) -> Iterator[None]:
        """Around a wait that `cut` ends from another thread. Raises the halt, or TimeoutError."""
        self._waits[cut] = deadline
        try:
            self.check()
            with self._giving_way():
                yield
        finally:
            # Whatever a wait gives once it is cut off, such as an end of file, means nothing.
            if self._waits.pop(cut, None) is None:
                self.check()
                raise TimeoutError

    @contextmanager
    def taking_turns(self, turn: threading.Lock) -> Iterator[None]:
        """Hold `turn`, except during this thread's waits. So a thread can use the run's store
        and gate as if it were the only one, and still delay nobody while it waits."""
        with turn:
            self._turns[threading.get_ident()] = turn
            try:
                yield
            finally:
                del self._turns[threading.get_ident()]

    @contextmanager
    def _giving_way(self) -> Iterator[None]:
        if (turn := self._turns.pop(threading.get_ident(), None)) is None:
            yield
            return
        turn.release()
        try:
            yield
        finally:
            turn.acquire()
            self._turns[threading.get_ident()] = turn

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
        with self._giving_way(), self._changed:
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
        with self._changed:
            since = self._waiting_since = self._waiting_since or time.monotonic()
            self._people_awaited += 1
            # A console can show a hold, and be closed on it, before the run comes to this wait.
            self._park_if_left()
        try:
            yield
        finally:
            self._people_awaited -= 1
            if not self._people_awaited:
                self._started += time.monotonic() - since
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
