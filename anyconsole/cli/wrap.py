"""`wrap`: another maker's agent, or any command, in this terminal, behind the gate."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

import click

from anyconsole import alerts
from anyconsole.cli.common import connect, tell
from anyconsole.cli.launch import (
    EXIT_CODES,
    PassesOptionsOn,
    lending_options,
    outside_options,
    spending_options,
)
from anyconsole.display import displayable
from anyconsole.views import labels
from anyconsole.views.cards import announce_hold
from anyconsole.views.receipt import receipt
from anyruntime.model.errors import UsageError
from anyruntime.model.front_end import FrontEnd, OnAsk
from anyruntime.model.holds import Hold

_SECONDS_BETWEEN_RINGS = 1
_RECEIPT_ENTRIES = 5


class Bystander(FrontEnd):
    """Speaks in a terminal that the agent has. Over its screen, it only rings."""

    def __init__(self, on_ask: OnAsk) -> None:
        super().__init__(on_ask)
        self.can_alert = os.isatty(2)
        self.is_covered = False
        self.unsaid: list[str] = []
        self._rang_at = -float("inf")

    def held(self, hold: Hold) -> None:
        if self.is_covered:
            self._ring(f"{hold.question.facts.action} waits for you")
        else:
            self.notice(announce_hold(hold))

    def notice(self, text: str) -> None:
        if self.is_covered:
            self.unsaid.append(text)
            self._ring(text)
        else:
            _end_unfinished_line()
            with suppress(OSError):
                tell(text)

    def alert(self, text: str) -> None:
        with suppress(OSError):
            os.write(2, alerts.sequence(text).encode())

    def _ring(self, text: str) -> None:
        if time.monotonic() - self._rang_at < _SECONDS_BETWEEN_RINGS:
            return
        self._rang_at, text = time.monotonic(), f"anyconsole: {displayable(text)}"
        with suppress(OSError):
            os.write(sys.stdout.fileno(), b"\a")
        if os.environ.get("TMUX"):
            _tmux("display-message", "-d", "5000", text.replace("#", "##").replace("%", "%%"))


def _end_unfinished_line() -> None:
    """Go to a new line, unless the cursor is at the start of one.

    We do not see what the command wrote. A line's width of spaces wraps only after other text.
    """
    with suppress(OSError):
        os.write(2, b" " * os.get_terminal_size(2).columns + b"\r\x1b[K")


def _tmux(*words: str) -> bool:
    # The system's own comes first, since PATH may hold folders that the command can write.
    tmux = shutil.which("tmux", path="/usr/bin:/bin:/usr/local/bin") or "tmux"
    try:
        subprocess.run(
            [tmux, *words], stdin=subprocess.DEVNULL, capture_output=True, timeout=5, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return False
    return True


def _open_pane(run_id: str) -> None:
    """A new pane has the tmux server's variables, which may name another home than ours."""
    names = ("ANYCONSOLE_HOME", "ANYCONSOLE_CACHE", "HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME")
    variables = [f"{name}={os.environ.get(name, '')}" for name in names]
    console = ["env", *variables, sys.executable, "-P", "-m", "anyconsole", "open", run_id]
    beside = ["-t", pane] if (pane := os.environ.get("TMUX_PANE")) else []
    if not _tmux("split-window", "-h", "-d", *beside, "-c", "#{pane_current_path}", *console):
        tell("tmux could not open a pane. Run `anyconsole` in another terminal.")


@click.command(
    "wrap",
    cls=PassesOptionsOn,
    advice="If it is the command's own, put -- first, as in: anyconsole wrap -- COMMAND",
)
@click.argument("command", metavar="-- COMMAND")
@click.argument("arguments", nargs=-1, metavar="[ARG...]")
@click.option(
    "--pane/--no-pane",
    default=None,
    help="Inside tmux, open the console beside it.  [default: ask, if the agent has a screen]",
)
@click.option(
    "--sandbox/--no-sandbox",
    default=None,
    help="Run claude or codex in the sandbox, where only what leaves it needs approval.",
)
@lending_options
@outside_options
@spending_options
@click.option("--dry-run", is_flag=True, hidden=True)
def wrap_command(
    command: str, arguments: tuple[str, ...], pane: bool | None, on_ask: OnAsk, **settings: Any
) -> None:
    """Run any command in the sandbox, or Claude Code or Codex with its tool calls gated.

    The command keeps this terminal, and its exit code. Each of its requests passes the gate.
    """
    is_in_tmux, has_terminal = bool(os.environ.get("TMUX")), os.isatty(0) and os.isatty(1)
    if pane and not is_in_tmux:
        raise UsageError("--pane needs tmux. Start this inside tmux, or leave the option out.")
    client, bystander = connect(), Bystander(on_ask)
    may_ask = pane is None and is_in_tmux and has_terminal and on_ask == "wait"
    # Whoever starts an agent with no screen may walk away before any question.
    if may_ask and client.wrap.is_attended_agent(command, arguments):
        pane = click.confirm("Open the console in a pane beside the agent?", True, err=True)
    wrapped = client.wrap.claim(command, arguments, bystander, **settings)
    if wrapped.greeting:
        tell(wrapped.greeting)
    if pane:
        _open_pane(wrapped.run.id)
    bystander.is_covered = wrapped.has_screen and has_terminal
    result, code = wrapped.execute()
    bystander.is_covered = False
    for text in dict.fromkeys(bystander.unsaid):
        bystander.notice(text)
    bystander.notice(f"{result.run_id}: {result.status}")
    for line in receipt(client.traces.find(result.run_id), _RECEIPT_ENTRIES):
        bystander.notice(line.text)
    if code is None and result.error:
        bystander.notice(labels.error_text(result.error))
    wrapped.die_as_the_command_did()
    sys.exit(EXIT_CODES[result.status] if code is None else code)
