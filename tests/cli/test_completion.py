"""Completion, through the real shells."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import require
from tests.support.tmux import Tmux

SHELLS = {
    "bash": (["--norc"], 'eval "$(anyconsole completion bash)"'),
    "zsh": (["-f"], 'autoload compinit; compinit -uD; eval "$(anyconsole completion zsh)"'),
    "fish": (["--no-config"], "anyconsole completion fish | source"),
}


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.long
def test_tab_completes_commands_holds_runs_and_files(home, server, shell):
    home.run(f"http.post({server.url!r})")
    options, setup = SHELLS[shell]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = {"PATH": path, "HOME": str(home.workspace), "XDG_DATA_HOME": str(home.workspace)}
    with Tmux([require(shell), *options], size=(120, 24), env=env) as terminal:
        terminal.press(f"{setup}; expr 1200 + 34", "Enter")
        terminal.wait_for("1234")
        for typed, completed in (
            ("repl", "replay"),
            ("approve ho", f"approve {home.pending()[0].id}"),
            ("trace show run", f"trace show {home.find().id}"),
            ("run ag", "run agent.py"),
        ):
            terminal.tmux("send-keys", "C-u", f"anyconsole {typed}", "Tab")
            assert f"anyconsole {completed}" in terminal.wait_for(completed, seconds=60)


def test_a_headless_run_imports_nothing_heavy(home):
    home.json("run", home.write("one.py", "print(now())"))
    command = [sys.executable, "-X", "importtime", "-m", "anyconsole", "run", "one.py"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    heavy = {"authlib", "genai_prices", "httpx", "keyring", "rich", "sqlite_utils", "textual"}
    assert "wasmtime" in imported and not imported & heavy
