"""Files for ordinary scripts: `open` and the calls of `os` become `fs.*` effects.

pathlib, glob, zipfile, logging and the rest are built on those, and need nothing of their own.
"""

import builtins
import io
import tokenize

from anyruntime.guest.files import disk, opening, os_calls, temporary


def boot() -> None:
    vars(builtins)["open"] = vars(io)["open"] = vars(tokenize)["_builtin_open"] = opening.open
    for part in (opening, os_calls, temporary):
        part.boot()


def finish() -> None:
    """Leave on disk what Python would have left: unclosed files, and temporary ones that stay."""
    try:
        disk.save_drafts()
    finally:
        disk.publish_leftovers()
