"""Putting off Ctrl-Z until this process holds no lock on the store, which other runs wait for."""

import signal
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# Ignored by default, so that one which comes after the handler has gone does no harm.
_IS_SAFE = signal.SIGURG
_guards: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()
_registry = threading.Lock()


def new_guard() -> "threading.RLock":
    """A lock for one thread to hold wherever the process must not be suspended."""
    guard = threading.RLock()
    with _registry:
        _guards.add(guard)
    return guard


class _Request:
    """One Ctrl-Z. A thread gathers the guards, since the main one may be holding its own."""

    def __init__(self) -> None:
        self.is_safe = False
        self.over = threading.Event()

    def gather(self) -> None:
        while not self.over.is_set():
            # All or none: a thread that holds one guard may be waiting for another.
            with _registry, ExitStack() as held:
                for guard in list(_guards):
                    if not guard.acquire(timeout=0.05):
                        break
                    held.callback(guard.release)
                else:
                    self.is_safe = True
                    signal.pthread_kill(threading.main_thread().ident or 0, _IS_SAFE)
                    self.over.wait()
            self.over.wait(0.001)


@contextmanager
def suspending_safely(*, take_over: bool = False) -> Iterator[None]:
    """Does nothing off the main thread. Displaces other handlers only if told to `take_over`."""
    requests: list[_Request] = []

    def on_request(*_: object) -> None:
        if not requests:
            requests.append(request := _Request())
            threading.Thread(target=request.gather, daemon=True).start()

    def on_safe(*_: object) -> None:
        if requests and requests[0].is_safe:
            handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTSTP)
            signal.signal(signal.SIGTSTP, handler)
            on_continue()

    def on_continue(*_: object) -> None:
        for request in requests[:]:
            request.over.set()
        requests.clear()

    handlers = {signal.SIGTSTP: on_request, _IS_SAFE: on_safe, signal.SIGCONT: on_continue}
    is_main = threading.current_thread() is threading.main_thread()
    is_free = take_over or all(signal.getsignal(number) == signal.SIG_DFL for number in handlers)
    if not (is_main and is_free):
        handlers = {}
    displaced = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield
    finally:
        for number, handler in displaced.items():
            signal.signal(number, handler)
        if requests:
            on_continue()
            signal.raise_signal(signal.SIGTSTP)
