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
def passing_signals_on(send: Callable[[int], None]) -> Iterator[None]:
    """For a child in our process group, which hears the terminal's Ctrl-C by itself."""

    def handle(name: str) -> None:
        if name not in ("SIGINT", "SIGQUIT") or not _is_in_foreground():
            send(signal.Signals[name])

    earlier = {
        number: signal.signal(number, lambda number, _: handle(signal.Signals(number).name))
        for number in (signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
    }
    try:
        with on_termination(handle):
            yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _is_in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
