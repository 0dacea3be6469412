"""The thread beside a run: it enforces time limits, hears `stop --hard`, and reports."""

import sqlite3
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial

from anyruntime.drivers.notifier import Notifier
from anyruntime.model.errors import Halt, UsageError
from anyruntime.partial_output import PartialOutputs
from anyruntime.places import Places
from anyruntime.stop import Stop
from anyruntime.store import runs
from anyruntime.store.database import Store

_SECONDS_BETWEEN_LOOKS = 0.1


def watch(
    places: Places,
    run_no: int,
    timeout: float | None,
    stop: Stop,
    ended: threading.Event,
    notifier: Notifier,
    partial_outputs: PartialOutputs,
) -> None:
    interrupt = partial(stop.request, Halt("interrupted", "Interrupted", "stopped by the user"))
    with ExitStack() as stack:
        store = None
        requested: str | None = None
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            if timeout is not None and stop.active_seconds > timeout:
                stop.request(
                    Halt("error", "Timeout", f"the run passed its --timeout of {timeout:g} s")
                )
            stop.cut_off_waits(due_by=time.monotonic())
            # The run's own thread reports a store that fails; the clock must go on regardless.
            with suppress(sqlite3.Error, UsageError):
                store = store or stack.enter_context(Store(places))
                earlier, requested = requested, runs.requested_stop(store, run_no)
                if requested == "now":
                    interrupt()
                elif requested != earlier:
                    stop.end_gently(interrupt)
                notifier.look(store)
                partial_outputs.publish(store)
        if store:
            with suppress(sqlite3.Error, UsageError):
                partial_outputs.withdraw(store)
