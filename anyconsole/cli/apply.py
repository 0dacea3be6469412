"""`apply`: a dry run's writes, reviewed as one list and approved once."""

import sys
from typing import Any

import click

from anyconsole.cli.completion import run_ids
from anyconsole.cli.connection import connect
from anyconsole.cli.launch import EXIT_CODES, launch, limit_options, opens_console, watching_options
from anyconsole.cli.output import print_json, tell
from anyconsole.views import figures
from anyconsole.views.plans import cautions, describe_step
from anyruntime.model.errors import UsageError
from anyruntime.model.front_end import OnAsk
from anyruntime.model.plans import Plan


@click.command("apply")
@click.argument("run", shell_complete=run_ids)
@click.option("--yes", is_flag=True, help="Approve the plan without a review.")
@click.option(
    "--skip",
    type=int,
    multiple=True,
    metavar="SEQ",
    help="Leave out the write with this number in the dry run. Repeatable.",
)
@watching_options
@limit_options
def apply_command(
    run: str, yes: bool, skip: tuple[int, ...], headless: bool, on_ask: OnAsk, **settings: Any
) -> None:
    """Review a dry run's writes, and make them.

    The program runs again, live. Each write that you keep is approved once, exactly as the dry run
    listed it. Any other write asks as ever.
    """
    client = connect()
    plan = client.plans.of(client.runs.find(run), skip)
    # Made now, so that a bad option is refused before the review and not after it.
    start = client.plans.apply(plan.run, skip, **settings)
    if yes:
        for caution in cautions(plan):
            tell(caution)
        launch(client, start, headless, on_ask)
    if not opens_console(headless):
        _list(plan, skip)
        kept = figures.counted(len(plan.steps) - len(set(skip)), "write")
        raise UsageError(f"nothing was applied. Add --yes to approve {kept}, or use a terminal.")

    from anyconsole.cli.console import review_in_console

    if (result := review_in_console(client, plan, skip, settings)) is None:
        tell("Nothing was applied.")
        sys.exit(EXIT_CODES["interrupted"])
    print_json(result.as_json())
    sys.exit(EXIT_CODES[result.status])


def _list(plan: Plan, skip: tuple[int, ...]) -> None:
    for step in plan.steps:
        card = describe_step(step)
        tell(card.title + " (left out)" * (step.seq in skip))
        tell("".join(f"  {line.text}\n" for line in card.lines if step.seq not in skip))
    for caution in cautions(plan):
        tell(caution)
