"""Hearing the signals that ask this process to end."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

IGNORED_AT_START = [
    int(each)
    for each in (signal.SIGINT, signal.SIGQUIT)
    if signal.getsignal(each) == signal.SIG_IGN
]
"""As a script's `&` has them. Our own handlers would keep a command from inheriting that."""


@contextmanager
def on_termination(handle: Callable[[str], None]) -> Iterator[None]:
    """Call `handle` with the signal's name on Ctrl-C, SIGTERM or a closed terminal."""
    earlier = {
        number: signal.signal(number, lambda number, _: handle(signal.Signals(number).name))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        # `nohup` has asked for its signal to be ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def passing_signals_on(send: Callable[[int], None]) -> Iterator[set[int]]:
    """For a child in our process group, which hears the terminal's Ctrl-C by itself.

    Gives the set to which each signal that came from the terminal is added.
    """
    typed: set[int] = set()

    def handle(name: str) -> None:
        is_typed = name in ("SIGINT", "SIGQUIT") and _is_in_foreground()
        (typed.add if is_typed else send)(signal.Signals[name])

    earlier = {
        number: signal.signal(number, lambda number, _: handle(signal.Signals(number).name))
        for number in (signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
    }
    try:
        with on_termination(handle):
            yield typed
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def die_of_ctrl_c() -> None:
    """A shell leaves its loop or script only if the signal itself ended its command."""
    if os.getsid(0) != os.getpid():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)


def _is_in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
