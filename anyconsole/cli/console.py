"""Opening the app: on the list of runs, on one run, or around a run that it embeds."""

import gc
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from anyconsole.cli.common import BuildProgress, connect, tell
from anyconsole.cli.completion import run_ids
from anyruntime.client import Client
from anyruntime.client.system import on_termination
from anyruntime.model.errors import UsageError

if TYPE_CHECKING:
    from anyconsole.ui.app import ConsoleApp
    from anyruntime.client.starts import Start
    from anyruntime.model.plans import Plan
    from anyruntime.model.result import Result

_RECEIPT_ENTRIES = 5


@click.command("open")
@click.argument("run", shell_complete=run_ids)
def open_command(run: str) -> None:
    """Show one run in the console, live or past."""
    open_console(connect().runs.find_original(run).id)


def open_console(run_id: str | None = None) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("the console needs a terminal. `trace ls` and `trace show` print instead.")
    from anyconsole.ui.app import ConsoleApp

    _show(ConsoleApp(connect(), run_id))


def run_in_console(client: Client, start: "Start") -> "Result":
    from anyconsole.ui.app import ConsoleApp

    app = ConsoleApp(client)
    with BuildProgress() as progress:
        own = app.embed(start, progress.show)
    _show(app)
    return own.wait()


def review_in_console(
    client: Client, plan: "Plan", left_out: Collection[int], settings: Mapping[str, Any]
) -> "Result | None":
    """The result of applying the plan, unless the person leaves without doing so."""
    from anyconsole.ui.app import ConsoleApp
    from anyconsole.ui.messages import ReviewPlan

    app = ConsoleApp(client, opening=ReviewPlan(plan, left_out, settings))
    _show(app)
    for own in reversed(app.session.own_runs.by_id.values()):
        if (approval := own.start.options.plan) and approval.run == plan.run.id:
            return own.wait()
    return None


def _show(app: "ConsoleApp") -> None:
    from anyconsole.cli.headless import epilogue
    from anyconsole.views.receipt import receipt

    # Or each full collection would walk all that was imported, and stall a key for 100 ms.
    gc.freeze()
    try:
        with on_termination(lambda signal: app.leave_soon()):
            app.run()
    finally:
        app.leave()
    with suppress(OSError):  # The terminal may be gone.
        for run_id, own in app.session.own_runs.by_id.items():
            result = own.wait()
            tell(f"{run_id}: {result.status}")
            for line in receipt(app.client.traces.find(run_id), _RECEIPT_ENTRIES):
                tell(line.text)
            if result.error:
                tell(epilogue(result, own))
    if app.return_code:
        sys.exit(app.return_code)
