"""`pending`, `approve` and `deny`: holds, from any terminal."""

from pathlib import Path

import click

from anyconsole.cli.completion import files, hold_ids
from anyconsole.cli.connection import connect
from anyconsole.cli.output import json_option, print_json, say, tell
from anyconsole.views import figures
from anyconsole.views.cards import describe_hold, how_to_decide
from anyruntime.client import Client
from anyruntime.client.holds import Answer, Approve, Deny, MarkDone
from anyruntime.client.system import read_text
from anyruntime.model.errors import UsageError
from anyruntime.model.holds import Hold


@click.command("pending")
@json_option
def pending_command(as_json: bool) -> None:
    """List what waits for your decision, in every run."""
    client = connect()
    client.runs.notice_crashes()
    found = client.holds.pending()
    # Such a write becomes a hold only when its run is resumed.
    for run in client.runs.cut_off_while_writing():
        if all(hold.run != run.id for hold in found):
            tell(
                f"{run.id} ended while sending a write. `anyconsole resume {run.id}` asks about it."
            )
    if as_json:
        print_json([hold.as_json() for hold in found])
        return
    for hold in found:
        run = client.runs.get(hold.run)
        say(f"{hold.id}  {run.id} ({run.status})  {figures.age(hold.created_at)}")
        card = describe_hold(hold)
        for line in (card.title, *(line.text for line in card.lines)):
            say(f"  {line}")
        if hold.question.reason == "outcome_unknown":
            say(f"  {how_to_decide(hold)}")
        say()
    if not found:
        say("Nothing is waiting.")


@click.command("approve")
@click.argument("id", shell_complete=hold_ids)
@click.option(
    "--edit",
    metavar="FILE",
    shell_complete=files,
    help="Send the JSON payload in this file instead.",
)
@click.option("--done", is_flag=True, help="Record that an uncertain write had happened.")
def approve_command(id: str, edit: str | None, done: bool) -> None:
    """Let a held call go ahead."""
    if edit and done:
        raise UsageError("--done sends nothing, so it cannot go with --edit.")
    client = connect()
    hold = client.holds.find(id)
    if done:
        _decide(client, hold, MarkDone(), "Marked as done")
    else:
        edited = client.holds.check_edit(hold, read_text(Path(edit))) if edit else None
        _decide(client, hold, Approve(edited), "Approved")


@click.command("deny")
@click.argument("id", shell_complete=hold_ids)
@click.option("--reason", metavar="TEXT", help="Passed on to the program.")
def deny_command(id: str, reason: str | None) -> None:
    """Refuse a held call."""
    client = connect()
    _decide(client, client.holds.find(id), Deny(reason), "Denied")


def _decide(client: Client, hold: Hold, answer: Answer, verb: str) -> None:
    client.holds.decide(hold, answer)
    run = client.runs.find(hold.run)
    was_waiting = run.status not in ("parked", "interrupted", "crashed")
    later = "" if was_waiting else f" Go on with: anyconsole resume {run.id}"
    tell(f"{verb}: {hold.id} ({hold.question.facts.action}).{later}")
