"""`send` and `stop`: reaching a run from another terminal."""

import click

from anyconsole.cli.completion import run_ids
from anyconsole.cli.connection import connect
from anyconsole.cli.output import tell


@click.command("send")
@click.argument("run", shell_complete=run_ids)
@click.argument("text")
def send_command(run: str, text: str) -> None:
    """Put a message in a run's mailbox."""
    runs = connect().runs
    found = runs.find(run)
    runs.send(found, text)
    later = "" if found.is_live else f" It is {found.status}, and reads its mail once resumed."
    tell(f"Sent to {found.id}.{later}")


@click.command("stop")
@click.argument("run", shell_complete=run_ids)
@click.option("--hard", is_flag=True, help="End it now, whatever the program is doing.")
def stop_command(run: str, hard: bool) -> None:
    """Ask a run to stop, or end it."""
    runs = connect().runs
    found = runs.find(run)
    runs.stop(found, hard=hard)
    if hard:
        tell(f"Stopped {found.id}.")
    else:
        tell(f"Asked {found.id} to stop. If its program reads no mail, add --hard.")
