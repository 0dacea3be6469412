"""What a person is told when the host, and not the program, has failed."""

import sqlite3
import traceback

from anyruntime.environment import Environment
from anyruntime.model.errors import Halt, StoreFault, StoreLost, UsageError
from anyruntime.store.faults import explained


def fault(error: Exception, environment: Environment) -> Halt:
    if isinstance(error, sqlite3.Error | OSError):
        error = explained(error, environment.places.data)
    if isinstance(error, StoreFault):
        can_resume = environment.options.driver in ("program", "queue") and not isinstance(
            error, StoreLost
        )
        then = " Then resume the run." if can_resume else ""
        return Halt("error", "StoreError", f"{error}{then} Nothing more was sent.")
    if isinstance(error, UsageError):
        return Halt("error", "ConfigError", str(error))
    scrub = environment.scrubber.text
    where = "".join(traceback.format_exception(error))
    message = f"anyconsole itself failed ({error!r}), so nothing more was sent"
    return Halt("error", "HostFault", scrub(message), traceback=scrub(where))
