"""`anyconsole mcp`."""

import os
import queue
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from anyconsole.cli.common import connect, say
from anyconsole.cli.headless import Terminal
from anyconsole.cli.launch import EXIT_CODES, outside_options
from anyconsole.display import displayable
from anyconsole.views import labels, wording
from anyruntime.client.system import on_termination
from anyruntime.model.errors import UsageError
from anyruntime.model.front_end import OnAsk

_LOG_BACKLOG = 1_000


class Log(Terminal):
    """Stderr, which a client may close or never read. Lines are then lost, and no call waits."""

    def __init__(self, on_ask: OnAsk) -> None:
        super().__init__(on_ask)
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()

    def _tell(self, text: str) -> None:
        if self._lines.qsize() < _LOG_BACKLOG:
            self._lines.put(text)

    notice = _tell

    def _write(self) -> None:
        with suppress(OSError), open(2, "wb", closefd=False) as stderr:
            while (text := self._lines.get()) is not None:
                stderr.write(displayable(text, multiline=True).encode(errors="replace") + b"\n")
                stderr.flush()

    def close(self) -> None:
        self._lines.put(None)
        self._writer.join(1)


@click.command("mcp")
@click.argument("name", required=False)
@click.option(
    "--adopt",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Put each server of a client's config behind the relay, and keep a backup.",
)
@click.option("--revert", is_flag=True, help="With --adopt, take the servers out again.")
@outside_options
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
def mcp_command(
    name: str | None,
    adopt: Path | None,
    revert: bool,
    command: tuple[str, ...],
    on_ask: OnAsk,
    **settings: Any,
) -> None:
    """Stand in for an MCP server, and record and gate each tool call.

    Give this command to an MCP client in place of the server's own, or let --adopt do so. NAME is a
    table [mcp.NAME] in config.toml; a COMMAND stands in for that table's, and then the table is
    optional.
    """
    if adopt and name is None:
        if on_ask != "wait" or any(value not in (None, False) for value in settings.values()):
            raise UsageError("--adopt takes only --revert. Add the relay's options in the file.")
        _adopt(adopt, revert)
        return
    if name is None or adopt or revert:
        raise UsageError("give either a server's NAME, or --adopt FILE [--revert].")
    for descriptor in (0, 1):
        os.set_blocking(descriptor, True)
    # Not Python's own streams, whose locks a blocked thread would hold as it exits.
    pipes = open(0, "rb", closefd=False), open(1, "wb", closefd=False)  # noqa: SIM115
    log = Log(on_ask)
    own = connect().mcp.relay(name, list(command), pipes, log, **settings)
    with on_termination(lambda signal: own.leave()):
        own.begin()
        result = own.wait()
    if result.error:
        log.notice(f"anyconsole: {labels.error_text(result.error)}")
    if result.queued:
        log.notice(wording.of_queue(own.run, result.queued))
    log.close()
    sys.exit(EXIT_CODES[result.status])


def _adopt(file: Path, revert: bool) -> None:
    changed, left, backup = connect().mcp.adopt(file, revert=revert)
    if changed:
        done = "Taken out of the relay" if revert else "Now behind the relay"
        say(displayable(f"{done}: {', '.join(changed)}"))
    for name, reason in left.items():
        say(displayable(f"Left as it is, {name}: {reason}."))
    if backup:
        say(displayable(f"The file as it was is in {backup}."))
    if not changed:
        say(displayable(f"Nothing was changed in {file}."))
    elif revert:
        say("Restart the client.")
    else:
        say("Restart the client, and keep `anyconsole` open to approve its calls.")
