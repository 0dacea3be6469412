"""`anyconsole mcp`."""

import sys
from typing import Any

import click

from anyconsole.cli.connection import connect
from anyconsole.cli.headless import Terminal
from anyconsole.cli.launch import EXIT_CODES, outside_options
from anyconsole.views import labels
from anyruntime.client.system import on_termination
from anyruntime.model.front_end import OnAsk


@click.command("mcp")
@click.argument("name")
@outside_options
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
def mcp_command(name: str, command: tuple[str, ...], on_ask: OnAsk, **settings: Any) -> None:
    """Stand in for an MCP server, and record and gate each tool call.

    Give this command to an MCP client in place of the server's own. NAME is a table [mcp.NAME] in
    config.toml; a COMMAND stands in for that table's, and then the table is optional.
    """
    # Not sys.stdin's own buffer, whose lock a blocked reader would hold as Python exits.
    pipes = open(0, "rb", closefd=False), open(1, "wb", closefd=False)  # noqa: SIM115
    # It is not told of its run, which goes on if the client closes stderr.
    log = Terminal(on_ask)
    own = connect().mcp.relay(name, list(command), pipes, log, **settings)
    with on_termination(lambda signal: own.leave()):
        own.begin()
        result = own.wait()
    if result.error:
        log.notice(f"anyconsole: {labels.error_text(result.error)}")
    sys.exit(EXIT_CODES[result.status])
