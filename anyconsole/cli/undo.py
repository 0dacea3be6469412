"""`anyconsole undo`."""

from typing import Any

import click

from anyconsole.cli.completion import run_ids
from anyconsole.cli.connection import connect
from anyconsole.cli.launch import launch, limit_options, watching_options
from anyruntime.model.front_end import OnAsk


@click.command("undo")
@click.argument("run", shell_complete=run_ids)
@click.option(
    "--seq", "seqs", type=int, multiple=True, metavar="SEQ", help="Only this write. Repeatable."
)
@click.option("--dry-run", is_flag=True, help="Check and list what it would do, but send nothing.")
@watching_options
@limit_options
def undo_command(
    run: str, seqs: tuple[int, ...], headless: bool, on_ask: OnAsk, **settings: Any
) -> None:
    """Take back a run's writes, newest first, as a new run.

    Each step asks as any write does. What cannot be undone without guessing is skipped.
    """
    client = connect()
    launch(client, client.writes.undo(client.runs.find(run), seqs, **settings), headless, on_ask)
