"""`pending`, `approve` and `deny`: holds, from any terminal."""

import time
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
from anyruntime.model.runs import RESUMABLE, RunSummary

_PARKING_SECONDS = 5

resume_option = click.option(
    "--resume", is_flag=True, help="Then resume the run if it is parked, and print its result."
)


@click.command("pending")
@click.option("--approved", is_flag=True, help="List only what is approved and not yet sent.")
@json_option
def pending_command(approved: bool, as_json: bool) -> None:
    """List what waits for your decision, in every run, and what is approved and not yet sent."""
    client = connect()
    client.runs.notice_crashes()
    unsent = client.holds.approved()
    found = [] if approved else client.holds.pending()
    # Such a write becomes a hold only when its run is resumed.
    for run in client.runs.cut_off_while_writing():
        if all(hold.run != run.id for hold in client.holds.pending(run.id) + unsent):
            tell(
                f"{run.id} ended while sending a write. `anyconsole resume {run.id}` asks about it."
            )
    if as_json:
        # A script decides each hold of this list, so the approved ones have a list of their own.
        print_json([hold.as_json() for hold in (unsent if approved else found)])
        if unsent and not approved:
            calls = figures.counted(len(unsent), "approved call")
            tell(f"Not yet sent: {calls}. See: anyconsole pending --approved")
        return
    for hold in (*found, *unsent):
        run = client.runs.get(hold.run)
        say(f"{hold.id}  {run.id} ({run.status})  {figures.age(hold.created_at)}")
        card = describe_hold(hold)
        for line in (card.title, *(line.text for line in card.lines)):
            say(f"  {line}")
        if hold.answer:
            say("  " + ("Its run is coming to it." if run.is_live else _how_to_go_on(run)))
        elif hold.question.reason in ("outcome_unknown", "secret"):
            say(f"  {how_to_decide(hold)}")
        say()
    if not (found or unsent):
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
@resume_option
def approve_command(id: str, edit: str | None, done: bool, resume: bool) -> None:
    """Let a held call go ahead."""
    if edit and done:
        raise UsageError("--done sends nothing, so it cannot go with --edit.")
    client, text = connect(), read_text(Path(edit)) if edit else None
    hold = client.holds.find(id)
    if done:
        _decide(client, hold, MarkDone(), "Marked as done", resume)
    else:
        edited = None if text is None else client.holds.check_edit(hold, text)
        _decide(client, hold, Approve(edited), "Approved", resume)


@click.command("deny")
@click.argument("id", shell_complete=hold_ids)
@click.option("--reason", metavar="TEXT", help="Passed on to the program.")
@resume_option
def deny_command(id: str, reason: str | None, resume: bool) -> None:
    """Refuse a held call."""
    client = connect()
    _decide(client, client.holds.find(id), Deny(reason), "Denied", resume)


def _decide(client: Client, hold: Hold, answer: Answer, verb: str, resume: bool) -> None:
    client.holds.decide(hold, answer)
    run = _once_settled(client, hold) if resume else client.runs.find(hold.run)
    is_parked = run.status in RESUMABLE
    later = f" {_how_to_go_on(run)}" if is_parked and not resume else ""
    tell(f"{verb}: {hold.id} ({hold.question.facts.action}).{later}")
    if is_parked and resume:
        from anyconsole.cli.launch import launch

        launch(client, client.starts.resume(run), headless=True)
    elif resume:
        tell(f"{run.id} was not parked, so it goes on by itself.")


def _once_settled(client: Client, hold: Hold) -> RunSummary:
    """A run that is live may be about to park at this very hold, and so never see the decision."""
    deadline = time.monotonic() + _PARKING_SECONDS
    while (run := client.runs.find(hold.run)).is_live and client.holds.is_answered(hold):
        if time.monotonic() > deadline:
            break
        time.sleep(0.05)
    return run


def _how_to_go_on(run: RunSummary) -> str:
    return f"Go on with: anyconsole resume {run.id}"
