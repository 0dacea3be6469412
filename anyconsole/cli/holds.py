"""`pending`, `approve`, `deny`, `send` and `stop`: answering a run from any terminal."""

import time
from pathlib import Path

import click

from anyconsole.cli.common import connect, json_option, print_json, say, tell
from anyconsole.cli.completion import files, hold_ids, run_ids
from anyconsole.display import displayable
from anyconsole.views import figures, labels, wording
from anyconsole.views.cards import describe_hold, how_to_decide
from anyruntime.client import Client
from anyruntime.client.holds import Answer, Approve, MarkDone, Refuse
from anyruntime.client.system import read_text
from anyruntime.model.errors import UsageError
from anyruntime.model.holds import Hold
from anyruntime.model.runs import RESUMABLE, RunSummary

_PARKING_SECONDS = 5

resume_option = click.option(
    "--resume", is_flag=True, help="Then resume the run if it is parked, and print its result."
)


@click.command("pending")
@click.argument("terms", metavar="[FILTER]", nargs=-1)
@click.option("--approved", is_flag=True, help="List only what is approved and not yet sent.")
@json_option
def pending_command(terms: tuple[str, ...], approved: bool, as_json: bool) -> None:
    """List what waits for your decision, in every run, and what is approved and not yet sent.

    FILTER chooses the runs, as for `ls`: folder:. keeps those of this folder.
    """
    client = connect()
    listing = client.runs.listing(" ".join(terms))
    client.runs.notice_crashes()
    unsent = client.holds.approved()
    found = [] if approved else client.holds.pending()
    # Such a write becomes a hold only when its run is resumed.
    for run in client.runs.cut_off_while_writing():
        if all(hold.run != run.id for hold in client.holds.pending(run.id) + unsent):
            tell(
                f"{run.id} ended while sending a write. `anyconsole resume {run.id}` asks about it."
            )
    chosen = {it.run for it in (*found, *unsent) if listing.current(client.runs.get(it.run))}
    found, unsent = ([it for it in each if it.run in chosen] for each in (found, unsent))
    if found or unsent:
        found, unsent = client.clues.added_to(found), client.clues.added_to(unsent)
    queues = [it for it in client.runs.with_queues() if not approved and listing.current(it.run)]
    if as_json:
        for queue in queues:
            tell(wording.of_queue(*queue))
        # A script decides each hold of this list, so the approved ones have a list of their own.
        print_json([hold.as_json() for hold in (unsent if approved else found)])
        if unsent and not approved:
            calls = figures.counted(len(unsent), "approved call")
            tell(f"Not yet sent: {calls}. See: anyconsole pending --approved")
        return
    for hold in (*found, *unsent):
        run = client.runs.get(hold.run)
        name = displayable(labels.compact(labels.run_name(run), 80))
        say(f"{hold.id}  {run.id} ({run.status})  {figures.age(hold.created_at)}  {name}")
        card = describe_hold(hold)
        for line in (card.title, *(line.text for line in card.lines)):
            say(f"  {line}")
        if hold.answer:
            say("  " + ("Its run is coming to it." if run.is_live else _how_to_go_on(run)))
        elif hold.question.reason in ("outcome_unknown", "secret"):
            say(f"  {how_to_decide(hold)}")
        say()
    for run, count in queues:
        name = displayable(labels.compact(labels.run_name(run), 80))
        say(f"{run.id} ({run.status})  {figures.age(run.started_at)}  {name}")
        say(f"  {wording.of_queue(run, count)}")
        say()
    if not (found or unsent or queues):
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
@click.option(
    "--always", is_flag=True, help="Let an unbound key go to that host in later runs too."
)
@resume_option
def approve_command(id: str, edit: str | None, done: bool, always: bool, resume: bool) -> None:
    """Let a held call go ahead."""
    if edit and done:
        raise UsageError("--done sends nothing, so it cannot go with --edit.")
    if always and (edit or done):
        raise UsageError("--always answers where a key may go, so not with --edit or --done.")
    client, text = connect(), read_text(Path(edit)) if edit else None
    hold = client.holds.find(id)
    if always:
        client.secrets.allow_always(hold)
        tell(f"Approved for good: {hold.id}. `anyconsole secret ls` lists it.")
    elif done:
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
    _decide(client, client.holds.find(id), Refuse(reason), "Denied", resume)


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
