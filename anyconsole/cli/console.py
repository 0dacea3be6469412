"""Opening the app: on the list of runs, on one run, or around a run that it embeds."""

import gc
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from anyconsole.cli.completion import run_ids
from anyconsole.cli.output import tell
from anyconsole.cli.progress import BuildProgress
from anyruntime.model.errors import UsageError
from anyruntime.places import Places
from anyruntime.posix import on_termination
from anyruntime.store.database import Store
from anyruntime.store.runs import find_run

if TYPE_CHECKING:
    from anyconsole.ui.app import ConsoleApp
    from anyruntime.drivers.starts import Start
    from anyruntime.model.result import Result

_RECEIPT_ENTRIES = 5


@click.command("open")
@click.argument("run", shell_complete=run_ids)
def open_command(run: str) -> None:
    """Show one run in the console, live or past."""
    with Store(Places.find()) as store:
        run_id = find_run(store, run).id
    open_console(run_id)


def open_console(run_id: str | None = None) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("the console needs a terminal. `trace ls` and `trace show` print instead.")
    from anyconsole.ui.app import ConsoleApp

    _show(ConsoleApp(Places.find(), run_id))


def run_in_console(places: Places, plan: "Start") -> "Result":
    from anyconsole.ui.app import ConsoleApp

    app = ConsoleApp(places)
    with BuildProgress() as progress:
        runner = app.host.claim(plan, progress.show)
    app.embed(runner)
    _show(app)
    return app.host.results[runner.run.id]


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
        for run_id, result in app.host.results.items():
            tell(f"{run_id}: {result.status}")
            for line in receipt(app.store, find_run(app.store, run_id), _RECEIPT_ENTRIES):
                tell(line.text)
            if result.error:
                tell(epilogue(result, app.host.runners[run_id]))
    if app.return_code:
        sys.exit(app.return_code)
