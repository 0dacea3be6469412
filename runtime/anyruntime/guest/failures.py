"""Exceptions as the program's author should see them: their own lines, and none of the kernel's."""

import io
import linecache
import re
import traceback
from typing import Any

from anyruntime.guest.launch import launch
from anyruntime.guest.library import KERNEL
from anyruntime.guest.text import clip

MAX_MESSAGE_BYTES = 16384
MAX_TRACEBACK_BYTES = 60000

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
