"""The browser, reached from a process with no terminal, which a text-mode one would take over."""

import os
import subprocess
import sys

from anyruntime.posix.processes import start_without_terminal

_OPEN = "import sys, webbrowser; webbrowser.open(sys.stdin.read())"
_NAME = "import webbrowser; found = webbrowser.get(); print(found.name or type(found).__name__)"


def open_browser(url: str) -> None:
    start_without_terminal(_python(_OPEN), input=url.encode(), env=_variables()).wait()


def browser_name() -> str | None:
    """What `open_browser` would start."""
    done = subprocess.run(_python(_NAME), env=_variables(), capture_output=True, text=True)
    return done.stdout.strip() or None


def _python(code: str) -> list[str]:
    # Isolated, or it would import a webbrowser.py that a program left in the workspace.
    return [sys.executable, "-I", "-c", code]


def _variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != "TERM"}
