"""`pending`, `approve` and `deny`: holds, from any terminal."""

from pathlib import Path

import click

from anyconsole.cli.completion import files, hold_ids
from anyconsole.cli.output import json_option, print_json, say, tell
from anyconsole.views import figures
from anyconsole.views.cards import describe_hold, how_to_decide
from anyruntime.client import control
from anyruntime.drivers import starts
from anyruntime.files import read_text
from anyruntime.model.errors import UsageError
from anyruntime.places import Places
from anyruntime.store import holds, runs
from anyruntime.store.database import Store


@click.command("pending")
@json_option
def pending_command(as_json: bool) -> None:
    """List what waits for your decision, in every run."""
    with Store(Places.find()) as store:
        runs.notice_crashes(store)
        found = holds.pending(store)
        _mention_cut_off_writes(store, {hold.run for hold in found})
        if as_json:
            print_json([hold.as_json() for hold in found])
            return
        for hold in found:
            run = runs.get_run(store, hold.run)
            say(f"{hold.id}  {run.id} ({run.status})  {figures.age(hold.created_at)}")
            card = describe_hold(hold)
            for line in (card.title, *(line.text for line in card.lines)):
                say(f"  {line}")
            if hold.question.reason == "outcome_unknown":
                say(f"  {how_to_decide(hold)}")
            say()
    if not found:
        say("Nothing is waiting.")


def _mention_cut_off_writes(store: Store, asked_already: set[str]) -> None:
    """Such a write becomes a hold only when its run is resumed."""
    where = "status IN ('crashed', 'interrupted') AND no IN (SELECT run FROM intents)"
    for run in runs.select_runs(store, where):
        is_resumable = not starts.why_not_resumable(run, runs.options_of(store, run))
        if is_resumable and run.id not in asked_already:
            tell(
                f"{run.id} ended while sending a write. `anyconsole resume {run.id}` asks about it."
            )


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
    edited = control.parse_edit(read_text(Path(edit))) if edit else None
    with Store(Places.find()) as store:
        hold = holds.find_pending(store, id)
        if done:
            control.mark_done(store, hold)
        else:
            control.approve(store, hold, edited)
        _report(store, hold, "Marked as done" if done else "Approved")


@click.command("deny")
@click.argument("id", shell_complete=hold_ids)
@click.option("--reason", metavar="TEXT", help="Passed on to the program.")
def deny_command(id: str, reason: str | None) -> None:
    """Refuse a held call."""
    with Store(Places.find()) as store:
        hold = holds.find_pending(store, id)
        control.deny(store, hold, reason)
        _report(store, hold, "Denied")


def _report(store: Store, hold: holds.Hold, verb: str) -> None:
    run = runs.find_run(store, hold.run)
    was_waiting = run.status not in ("parked", "interrupted", "crashed")
    later = "" if was_waiting else f" Go on with: anyconsole resume {run.id}"
    tell(f"{verb}: {hold.id} ({hold.question.facts.action}).{later}")
