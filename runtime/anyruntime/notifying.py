"""Delivers one notification, as a process of its own that no run waits for.

`python -m anyruntime.notifying` takes the `[notify]` table and the notification on stdin.
"""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from anyruntime.config import Notify
from anyruntime.model.notifications import Notification
from anyruntime.posix.processes import kill_session, start_without_terminal

if TYPE_CHECKING:
    from apprise import Apprise

PATIENCE_SECONDS = 30


def send_off(settings: Notify, notification: Notification) -> None:
    """Returns at once. The sender outlives this process, and shares none of its pipes."""
    # -P: the working directory is one that the agent may write to.
    command = [sys.executable, "-P", "-m", __name__]
    with suppress(OSError):
        sender = start_without_terminal(command, msgspec.json.encode((settings, notification)))
        threading.Thread(target=sender.wait, daemon=True).start()


def faults_in(settings: Notify) -> Iterator[str]:
    """What can be told without sending anything."""
    if settings.command and not shutil.which(_program(settings)):
        yield f"{settings.command[0]} is not a program; correct `command` under [notify]."
    try:
        for number, url in enumerate(settings.urls, 1):
            if not _apprise(url):
                # By number, since a URL may hold a token.
                yield f"Apprise does not know URL {number} of `urls` under [notify]."
    except ImportError:
        yield "`urls` under [notify] needs Apprise: install anyconsole with the extra `notify`."


def deliver(settings: Notify, notification: Notification) -> list[str]:
    """To every channel side by side, so that none holds up another. Returns what went wrong."""
    with ThreadPoolExecutor(1 + len(settings.urls)) as pool:
        tries = [pool.submit(_to_command, settings, notification)] if settings.command else []
        tries += [pool.submit(_to_url, *each, notification) for each in enumerate(settings.urls, 1)]
    return [str(fault) for each in tries if (fault := each.exception() or each.result())]


def _program(settings: Notify) -> str:
    return os.path.expanduser(settings.command[0])


def _to_command(settings: Notify, notification: Notification) -> str | None:
    line, name = msgspec.json.encode(notification) + b"\n", settings.command[0]
    process = start_without_terminal([_program(settings), *settings.command[1:]], line)
    try:
        code = process.wait(PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        kill_session(process)
        return f"{name} did not end within {PATIENCE_SECONDS} s."
    return f"{name} exited with {code}." if code else None


def _apprise(url: str) -> "Apprise":
    from apprise import Apprise

    return Apprise(url)


def _to_url(number: int, url: str, notification: Notification) -> str | None:
    sent = _apprise(url).notify(
        notification.text, "anyconsole", body_format="text", timeout=PATIENCE_SECONDS
    )
    return None if sent else f"URL {number} of `urls` did not take the notification."


if __name__ == "__main__":
    deliver(*msgspec.json.decode(sys.stdin.buffer.read(), type=tuple[Notify, Notification]))
