"""`wrap`: another maker's agent in this terminal, with its holds in the console."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

import click

from anyconsole import alerts
from anyconsole.cli.connection import connect
from anyconsole.cli.launch import EXIT_CODES, outside_options
from anyconsole.cli.output import tell
from anyconsole.display import displayable
from anyconsole.views import labels, wording
from anyconsole.views.cards import how_to_decide
from anyruntime.model.errors import UsageError
from anyruntime.model.front_end import FrontEnd, OnAsk
from anyruntime.model.holds import Hold

_SECONDS_BETWEEN_RINGS = 1


class Bystander(FrontEnd):
    """Speaks in a terminal that the agent has. Over its screen, it only rings."""

    def __init__(self, on_ask: OnAsk) -> None:
        super().__init__(on_ask)
        self.can_alert = os.isatty(2)
        self.is_covered = False
        self.unsaid: list[str] = []
        self._rang_at = -float("inf")

    def held(self, hold: Hold) -> None:
        question = hold.question
        if self.is_covered:
            self._ring(f"{question.facts.action} waits for you")
        else:
            label = displayable(str(wording.of_question(question)))
            self.notice(f"held: {label}\n  see it: anyconsole pending    {how_to_decide(hold)}")

    def notice(self, text: str) -> None:
        if self.is_covered:
            self.unsaid.append(text)
            self._ring(text)
        else:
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


def _tmux(*words: str) -> bool:
    try:
        subprocess.run(
            ["tmux", *words], stdin=subprocess.DEVNULL, capture_output=True, timeout=5, check=True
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


@click.command("wrap")
@click.argument("agent", type=click.Choice(["claude", "codex"]))
@click.argument("arguments", nargs=-1, metavar="[-- ARG...]")
@click.option(
    "--pane/--no-pane",
    default=None,
    help="Inside tmux, open the console beside the agent.  [default: ask]",
)
@outside_options
def wrap_command(
    agent: str, arguments: tuple[str, ...], pane: bool | None, on_ask: OnAsk, **settings: Any
) -> None:
    """Start Claude Code or Codex, with every tool call recorded and gated.

    Words after -- go to the agent. Exits with the agent's code.
    """
    is_in_tmux, has_terminal = bool(os.environ.get("TMUX")), os.isatty(0) and os.isatty(1)
    if pane and not is_in_tmux:
        raise UsageError("--pane needs tmux. Start this inside tmux, or leave the option out.")
    if pane is None and is_in_tmux and has_terminal and on_ask == "wait":
        pane = click.confirm("Open the console in a pane beside the agent?", True, err=True)
    bystander = Bystander(on_ask)
    wrapped = connect().wrap.claim(agent, arguments, bystander, **settings)
    tell(wrapped.greeting)
    if pane:
        _open_pane(wrapped.run.id)
    bystander.is_covered = wrapped.has_screen and has_terminal
    result, code = wrapped.execute()
    bystander.is_covered = False
    for text in dict.fromkeys(bystander.unsaid):
        bystander.notice(text)
    if code is None and result.error:
        bystander.notice(labels.error_text(result.error))
    sys.exit(EXIT_CODES[result.status] if code is None else code)
