"""`apply`: a dry run's writes or a run's queue, reviewed as one list and approved once."""

import sys
from typing import Any

import click

from anyconsole.cli.common import connect, tell
from anyconsole.cli.completion import run_ids
from anyconsole.cli.launch import EXIT_CODES, launch, limit_options, opens_console, watching_options
from anyconsole.views import figures
from anyconsole.views.plans import cautions, describe_step
from anyruntime.client import Client
from anyruntime.client.clues import Asked
from anyruntime.model.errors import UsageError
from anyruntime.model.front_end import OnAsk
from anyruntime.model.plans import Plan, writes_in_words


@click.command("apply")
@click.argument("run", shell_complete=run_ids)
@click.option("--yes", is_flag=True, help="Approve every write without a review.")
@click.option(
    "--skip",
    type=int,
    multiple=True,
    metavar="SEQ",
    help="Leave out the write with this number in the list. Repeatable.",
)
@watching_options
@limit_options
def apply_command(
    run: str, yes: bool, skip: tuple[int, ...], headless: bool, on_ask: OnAsk, **settings: Any
) -> None:
    """Review a dry run's writes or a run's queue, and send what you keep.

    A dry run's program runs again, live. Each write that you keep is approved once, exactly as the
    dry run listed it, and any other asks as ever. A queue is sent as it is listed, in order, up to
    the first write that fails.
    """
    client = connect()
    plan = client.plans.of(client.runs.find(run), skip)
    # Made now, so that a bad option is refused before the review and not after it.
    skip = (*skip, *plan.left_out_before)
    start = client.plans.apply_reviewed(plan, skip, **settings)
    blocked = plan.blocked_by(skip)
    notes = list(cautions(plan))
    if blocked:
        notes.append(f"Left out with a step that must go first: {writes_in_words([*blocked])}.")
    if yes:
        for caution in notes:
            tell(caution)
        launch(client, start, headless, on_ask)
    if not opens_console(headless):
        _list(client, plan, left_out := {*skip, *blocked}, notes)
        kept = figures.counted(len(plan.steps) - len(left_out), "write")
        raise UsageError(f"nothing was applied. Add --yes to approve {kept}, or use a terminal.")

    from anyconsole.cli.console import review_in_console

    if (result := review_in_console(client, plan, skip, settings)) is None:
        tell("Nothing was applied.")
        sys.exit(EXIT_CODES["interrupted"])
    sys.exit(EXIT_CODES[result.status])


def _list(client: Client, plan: Plan, skip: set[int], notes: list[str]) -> None:
    found = client.clues.about(plan.run.id, [Asked(it.shown, it.seq) for it in plan.steps])
    for step, clues in zip(plan.steps, found, strict=True):
        card = describe_step(step, clues=clues)
        tell(f"{card.title} (left out)" if step.seq in skip else card.title)
        is_shown = step.seq not in skip or step.files.is_doubtful
        tell("".join(f"  {line.text}\n" for line in card.lines if is_shown))
    for caution in notes:
        tell(caution)
