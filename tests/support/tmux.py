"""A real terminal, on a tmux server of the test's own."""

import os
import shlex
import subprocess
import tempfile
import time

from tests.support.programs import require

QUIET_SECONDS = 0.6
"""Long enough for a card's keys to arm."""


class Tmux:
    """Runs `command` (a list of words). When it ends, the screen shows `exit=<code>`."""

    def __init__(self, command, size=(80, 24), cwd=None, env=None):
        self._folder = tempfile.TemporaryDirectory()
        self._tmux = [require("tmux"), "-u", "-f", os.devnull, "-S", f"{self._folder.name}/tmux"]
        self._env = {**os.environ, "SHELL": "/bin/sh", **(env or {})}
        # pytest's workers inherit a size, which would outrank the window's.
        for name in ("TMUX", "COLUMNS", "LINES"):
            self._env.pop(name, None)
        script = f'{shlex.join(map(str, command))}; echo "exit=$?"; exec cat'
        width, height = map(str, size)
        self.tmux("new-session", "-d", "-x", width, "-y", height, "-c", cwd or os.getcwd(), script)

    def tmux(self, *words):
        command = [*self._tmux, *map(str, words)]
        return subprocess.run(
            command, env=self._env, check=True, capture_output=True, text=True
        ).stdout

    def text(self):
        return self.tmux("capture-pane", "-p", "-J")

    def fact(self, name):
        """One of tmux's format variables, such as `pane_title`."""
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    def wait_for(self, text, seconds=120):
        deadline = time.monotonic() + seconds
        while text not in (screen := self.text()):
            assert "exit=" not in screen, f"it ended without showing {text!r}:\n{screen}"
            assert time.monotonic() < deadline, f"{text!r} never appeared:\n{screen}"
            time.sleep(0.05)
        return screen

    def press(self, *keys):
        """Pause as a reader would, then type `keys` in one burst."""
        time.sleep(QUIET_SECONDS)
        self.tmux("send-keys", *keys)

    def close(self):
        subprocess.run([*self._tmux, "kill-server"], capture_output=True)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
        self._folder.cleanup()
