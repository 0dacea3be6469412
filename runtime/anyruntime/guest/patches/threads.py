"""Threads, one at a time and in a fixed order, so that a run replays.

The cage has one stack. A thread that has been started runs when the program next waits for
something, on top of the waiter, and runs to its end. So a thread cannot be set aside for the one
beneath it: if it waits for that one, it is ended.
"""

import _threading_local
import asyncio
import contextvars
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

from anyruntime.guest import clock
from anyruntime.guest.files.places import tell
from anyruntime.guest.launch import for_lack_of, launch

POLLING_S = 2
"""Whoever has slept this long is taken to be waiting for a thread."""
OVERTIME_S = 60
"""How long a thread that is no daemon may idle while the one beneath it could go on."""
MOST_ITEMS = 100_000
"""How far a queue may grow past its size, so that its worker need not stop for the producer."""
_ONE_AT_A_TIME = "threads run one at a time in the cage, each to its end"


class ThreadCannotWait(BaseException):
    """Ends a thread. It is no Exception, which a worker's loop would catch."""

    __module__ = "builtins"


@dataclass
class _Turn:
    """A thread that is on the stack."""

    thread: Any
    can_go_on: Callable[[], bool] | None = None
    """Set while it waits, and others run on top of it."""
    slept: float = 0
    overtime: float = 0
    takes_from: Any = None
    """The queue that it last asked for an item."""
    has_item: bool = False
    is_programs_own: bool = False
    """The code that asked is the program's, and no library's."""
    feeds: list[Any] = field(default_factory=list)


_stack = [_Turn(threading.main_thread())]
_pending: list[Any] = []
_ended: list[_Turn] = []
_joined: list[Any] = []
_has_program_ended = False
_idents = iter(range(1, 2**31))
_waited = 0.0


def wait_until(is_ready: Callable[[], bool], timeout: float | None = None) -> bool:
    """Run other threads until `is_ready()`, or else sit out the timeout."""
    deadline = _waited + (float("inf") if timeout is None else timeout)
    _run_others(lambda: is_ready() or _waited >= deadline)
    if not is_ready():
        if timeout is None:
            _give_up()
        if launch.is_like_python and deadline > _waited:
            _pass_time(deadline - _waited)
    return is_ready()


def sleep(seconds: float) -> None:
    turn = _stack[-1]
    # A worker that sleeps is more likely keeping to a rate limit, perhaps with a lock held.
    may_poll = len(_stack) == 1 or turn.thread.daemon
    if _pending and may_poll and turn.slept >= POLLING_S:
        deadline = _waited + seconds
        _run_others(lambda: _waited >= deadline)
    _pass_time(seconds)
    turn.slept = turn.slept + seconds if _pending else 0


def _pass_time(seconds: float) -> None:
    global _waited
    turn = _stack[-1]
    if any(beneath.can_go_on and beneath.can_go_on() for beneath in _stack[:-1]):
        turn.overtime += seconds
        is_idle = not turn.has_item or _has_program_ended
        if (turn.thread.daemon and is_idle) or turn.overtime > OVERTIME_S:
            _give_up()
    clock.sleep(seconds)
    _waited += seconds


def _give_up() -> NoReturn:
    thread = _stack[-1].thread
    if len(_stack) == 1:
        names = ", ".join(turn.thread.name for turn in _ended)
        lost = f", and these were ended while they waited: {names}" if _ended else ""
        message = f"this wait would never end: {_ONE_AT_A_TIME}{lost}"
        raise for_lack_of("threads", RuntimeError, message)
    if not (launch.is_strict and _has_program_ended and thread.daemon):
        _ended.append(turn := _stack[-1])
        # A worker that waits for a job is checked later, by what is left in its queue.
        is_unchecked = thread.daemon and turn.takes_from is None and _is_in_the_programs_code()
        if launch.is_strict and is_unchecked:
            tell(f"{thread.name} was ended early: {_ONE_AT_A_TIME}; --sandbox has real threads")
    if thread.daemon:
        raise SystemExit  # Which ends a thread without a word.
    message = f"{thread.name} waits for a thread that waits for it: {_ONE_AT_A_TIME}"
    raise for_lack_of("threads", ThreadCannotWait, message)


def _is_in_the_programs_code() -> bool:
    """Whether the thread on top is. The frames beneath its start are those of another thread."""
    frame: Any = sys._getframe()
    while frame and frame.f_code is not _run.__code__ and "use" not in frame.f_builtins:
        frame = frame.f_back
    return bool(frame) and "use" in frame.f_builtins


def check_queues(only: Any = None) -> None:
    """Raise if a worker was ended with work in hand, or before work that was meant for it.

    With no queue given, a library's workers are passed over: Python would end those unheard too.
    """
    for turn in _ended:
        source = turn.takes_from
        if source is not None and (source is only or (only is None and turn.is_programs_own)):
            workers = [each.thread for each in _ended if each.takes_from is source]
            # One more item for each worker that is joined is the usual way to tell it to stop.
            stops = len(workers) if any(worker in _joined for worker in workers) else 0
            items = getattr(source, "_queue" if isinstance(source, queue.SimpleQueue) else "queue")
            if turn.has_item or sum(item is not None for item in items) > stops:
                raise _work_was_dropped(turn)


def _work_was_dropped(turn: _Turn) -> RuntimeError:
    message = f"{turn.thread.name} was ended before its work was done: {_ONE_AT_A_TIME}"
    return for_lack_of("threads", RuntimeError, message)


def _watch_queues(kind: Any) -> None:
    """Note who takes from a queue and who feeds it, so that no item is dropped in silence."""
    python_get, python_put = kind.get, kind.put

    def get(self: Any, block: bool = True, timeout: float | None = None) -> Any:
        turn = _stack[-1]
        turn.takes_from, turn.has_item = self, False
        turn.is_programs_own = any("use" in sys._getframe(n).f_builtins for n in (1, 2))
        try:
            item = python_get(self, block, timeout)
        except queue.Empty:
            for ended in _ended:
                if self in ended.feeds and (ended.has_item or ended.takes_from is None):
                    raise _work_was_dropped(ended) from None
            raise
        turn.has_item, turn.overtime = True, 0
        return item

    def put(self: Any, item: Any, block: bool = True, timeout: float | None = None) -> None:
        turn, size = _stack[-1], getattr(self, "maxsize", 0)
        if self not in turn.feeds and len(_stack) > 1:
            turn.feeds.append(self)
        # A worker that ran now would empty the queue and be ended, with more still to come.
        if size > 0 and block and not turn.thread.daemon and (_pending or len(_stack) > 1):
            self.maxsize = size + MOST_ITEMS
        try:
            python_put(self, item, block, timeout)
        finally:
            self.maxsize = size

    kind.get, kind.put = get, put


def _join_queue(self: Any) -> None:
    _python_join_queue(self)
    check_queues(self)


_python_join_queue = queue.Queue.join


def _run_others(can_go_on: Callable[[], bool]) -> None:
    turn = _stack[-1]
    turn.can_go_on = can_go_on
    try:
        while _pending and not can_go_on():
            # Daemons go last, since many of them never end.
            _run(min(_pending, key=lambda thread: thread.daemon))
    finally:
        turn.can_go_on = None


@contextmanager
def turn_of(thread: Any) -> Iterator[None]:
    """A thread has no event loop running, whatever the one beneath it has."""
    loop = asyncio._get_running_loop()
    task = loop and asyncio.current_task()
    if loop and task:
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    _stack.append(_Turn(thread))
    try:
        yield
    finally:
        _stack.pop()
        asyncio._set_running_loop(loop)
        if loop and task:
            asyncio._enter_task(loop, task)


def _run(thread: Any) -> None:
    _pending.remove(thread)
    with turn_of(thread):
        try:
            (thread._context or contextvars.Context()).run(thread.run)
        except BaseException:
            thread._invoke_excepthook(thread)
    del vars(threading)["_active"][thread.ident]


def run_the_rest() -> None:
    """When the program has ended. A daemon runs only until it first waits."""
    global _has_program_ended
    turn = _stack[0]
    while _pending:
        thread = min(_pending, key=lambda thread: thread.daemon)
        turn.can_go_on = (lambda: True) if thread.daemon else None
        _has_program_ended = thread.daemon
        _run(thread)
    turn.can_go_on = None


def give_identity(thread: Any) -> None:
    if not launch.is_like_python:
        raise RuntimeError("can't start new thread")
    if thread.ident is not None:
        raise RuntimeError("threads can only be started once")
    thread._ident = next(_idents)


def _start(thread: Any) -> None:
    give_identity(thread)
    thread._started.set()
    vars(threading)["_active"][thread.ident] = thread
    _pending.append(thread)


def _is_alive(thread: Any) -> bool:
    return thread.ident in vars(threading)["_active"]


def _join(thread: Any, timeout: float | None = None) -> None:
    if thread.ident is None:
        raise RuntimeError("cannot join thread before it is started")
    turn = _stack[-1]
    if thread is turn.thread:
        raise RuntimeError("cannot join current thread")
    if thread in _pending:
        deadline = _waited + (float("inf") if timeout is None else timeout)
        turn.can_go_on = lambda: _waited >= deadline
        try:
            _run(thread)
        finally:
            turn.can_go_on = None
    wait_until(lambda: not _is_alive(thread), timeout)
    for ended in _ended:
        if ended.thread is thread and ended.takes_from is not None:
            _joined.append(thread)
            check_queues(ended.takes_from)


class Lock:
    """threading.Lock, on which every other way to wait is built."""

    __slots__ = ("__weakref__", "_is_locked")

    def __init__(self) -> None:
        self._is_locked = False

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if self._is_locked:
            limit = None if timeout < 0 else timeout
            if not (blocking and wait_until(lambda: not self._is_locked, limit)):
                return False
        self._is_locked = True
        return True

    def release(self) -> None:
        if not self._is_locked:
            raise RuntimeError("release unlocked lock")
        self._is_locked = False

    def locked(self) -> bool:
        return self._is_locked

    __enter__ = acquire

    def __exit__(self, *exception: object) -> None:
        self.release()


def boot() -> None:
    if launch.is_strict:
        # On the real clock, a slow record could use up a timeout before any thread had its turn.
        vars(queue).update(time=lambda: _waited)
        _watch_queues(queue.Queue)
        _watch_queues(queue.SimpleQueue)
        queue.Queue.join = _join_queue  # type: ignore[method-assign]


def install() -> None:
    vars(threading).update(
        Lock=Lock,
        _allocate_lock=Lock,
        _time=lambda: _waited,
        current_thread=lambda: _stack[-1].thread,
        get_ident=lambda: _stack[-1].thread.ident,
        local=_threading_local.local,
    )
    vars(_threading_local).update(current_thread=threading.current_thread)
    for name, method in (("start", _start), ("join", _join), ("is_alive", _is_alive)):
        setattr(threading.Thread, name, method)
    vars(queue).update(SimpleQueue=vars(queue)["_PySimpleQueue"])
    vars(time).update(sleep=staticmethod(sleep))
