"""What a person is told when the host, and not the program, has failed."""

import sqlite3
import traceback
from collections.abc import Callable

from anyruntime.model.errors import Halt, UsageError


def fault(error: Exception, scrub: Callable[[str], str]) -> Halt:
    if isinstance(error, UsageError):
        return Halt("error", "ConfigError", str(error))
    if isinstance(error, sqlite3.Error | OSError):
        return Halt(
            "error",
            "StoreError",
            f"the store cannot be written ({error}), so nothing more was sent. "
            "Free the disk or the lock, then resume the run.",
        )
    where = "".join(traceback.format_exception(error))
    message = f"anyconsole itself failed ({error!r}), so nothing more was sent"
    return Halt("error", "HostFault", scrub(message), traceback=scrub(where))
