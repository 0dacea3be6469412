"""Exceptions as the program's author should see them: their own lines, and none of the kernel's."""

import io
import linecache
import re
import sys
import traceback
from typing import Any

from anyruntime.guest.door import clip
from anyruntime.guest.launch import launch
from anyruntime.guest.library import KERNEL
from anyruntime.guest.package_files import SITE

MAX_MESSAGE_BYTES = 16384
MAX_TRACEBACK_BYTES = 60000

compiled_packages: dict[str, str] = {}
"""By top-level module, each package whose compiled code could not be imported, latest last."""

_HEADING_WITHOUT_FRAMES = re.compile(r"^Traceback \(most recent call last\):\n(?! )", re.MULTILINE)
_room_to_report = bytearray(2**20)
_format_frame = traceback.StackSummary.format_frame_summary


def remember_source(path: str, source: str) -> None:
    lines = io.StringIO(source, newline=None).readlines()
    linecache.cache[path] = (len(source), None, lines, path)


def summary(error: BaseException) -> dict[str, str]:
    try:
        message = str(error)
    except Exception:
        message = "<the exception's __str__ failed>"
    if isinstance(error, MemoryError) and not message:
        message = "the program ran out of memory; raise the limit with --memory"
    if isinstance(error, SystemExit) and isinstance(error.code, int):
        message = f"the program exited with status {error.code}"
    return {"type": type(error).__name__, "message": clip(message, MAX_MESSAGE_BYTES)}


def report(error: BaseException) -> dict[str, str]:
    if isinstance(error, SystemExit) and launch.is_like_python:
        # As in Python: the usage text that argparse printed is the last word.
        return summary(error)
    try:
        text = "".join(traceback.format_exception(error))
    except Exception:
        return summary(error)
    text = _HEADING_WITHOUT_FRAMES.sub("", text)
    return summary(error) | {"traceback": clip(text, MAX_TRACEBACK_BYTES)}


def lack_behind(error: BaseException) -> dict[str, str] | None:
    """What the cage lacks, if that is why the program failed: `{cause, subject?}`."""
    chain = [error]
    for each in chain:
        behind = (each.__cause__, each.__context__, *getattr(each, "exceptions", ()))
        chain += [
            e for e in behind if isinstance(e, BaseException) and not any(e is c for c in chain)
        ]
    for each in chain:
        if lack := vars(each).get("_cage_lacks"):
            return {"cause": lack}
        if isinstance(each, ModuleNotFoundError) and each.name in compiled_packages:
            return {"cause": "compiled_code", "subject": compiled_packages[each.name]}
        if isinstance(each, ModuleNotFoundError) and each.name in sys.stdlib_module_names:
            return {"cause": "compiled_code", "subject": each.name}
    # A module that no package provides is for the user to declare.
    is_undeclared = any(type(each) is ModuleNotFoundError and each.name for each in chain)
    if compiled_packages and not is_undeclared and any(map(_may_come_of_compiled_code, chain)):
        return {"cause": "compiled_code", "subject": [*compiled_packages.values()][-1]}
    return None


def _may_come_of_compiled_code(error: BaseException) -> bool:
    """A package that went on without its compiled part fails later, in words of its own."""
    codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    in_packages = [code.co_name for code in codes if code.co_filename.startswith(f"{SITE}/")]
    return "<module>" in in_packages or (isinstance(error, ImportError) and bool(in_packages))


def make_room() -> None:
    """Give up the memory that was set aside for reporting that there is none."""
    _room_to_report.clear()


def is_clean_exit(error: BaseException) -> bool:
    return isinstance(error, SystemExit) and error.code in (None, 0)


def _format_unless_kernel(
    stack: traceback.StackSummary, frame: traceback.FrameSummary, **options: Any
) -> str | None:
    if frame.filename.startswith((f"{KERNEL}/", "<frozen importlib")):
        return None
    return _format_frame(stack, frame, **options)


def install() -> None:
    traceback.StackSummary.format_frame_summary = _format_unless_kernel  # type: ignore[assignment]
