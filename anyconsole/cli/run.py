"""`run`, `demo`, and the commands that run a recorded program again."""

import os
import sys
from typing import Any

import click

from anyconsole.cli.common import connect, print_json, tell
from anyconsole.cli.completion import files, run_ids
from anyconsole.cli.launch import (
    EXIT_CODES,
    PassesOptionsOn,
    env_option,
    headless_option,
    launch,
    lending_options,
    limit_options,
    opens_console,
    queueing_options,
    run_options,
    watching_options,
)
from anyruntime.model.errors import AlreadyWaiting, UsageError
from anyruntime.model.front_end import OnAsk
from anyruntime.model.result import Result
from anyruntime.model.values import parse

program_option = click.option(
    "--program",
    metavar="FILE",
    shell_complete=files,
    help="Run this file in place of the recorded source.",
)


@click.command(
    "run",
    cls=PassesOptionsOn,
    advice="If it is the script's own, put it after --, as in: anyconsole run agent.py --",
)
@click.argument("program", metavar="FILE|SPEC", shell_complete=files)
@click.argument("argv", metavar="[-- ARG...]", nargs=-1)
@click.option("--args", metavar="JSON", help="Passed to the program's main.")
@click.option(
    "--unless-waiting",
    is_flag=True,
    help="Start nothing, and exit 3, while a run of this program here is live, parked or queued.",
)
@click.option(
    "--sandbox",
    is_flag=True,
    help="Run a script with a real Python, in the sandbox. Its requests pass the same gate.",
)
@lending_options
@run_options
def run_command(
    program: str,
    argv: tuple[str, ...],
    args: str | None,
    headless: bool,
    on_ask: OnAsk,
    **settings: Any,
) -> None:
    """Run a program in the cage, or a script in the sandbox.

    What follows -- is the program's own command line, sys.argv[1:].
    """
    try:
        arguments = None if args is None else parse(args.strip())
    except ValueError as error:
        example = """--args '{"name": "value"}'"""
        raise UsageError(f"--args is not valid JSON: {error}. Write it as {example}") from error
    if args is not None and arguments is None:
        arguments = {}
    client = connect()
    start = client.starts.fresh(program, args=arguments, argv=list(argv), **settings)
    try:
        launch(client, start, headless, on_ask)
    except AlreadyWaiting as waiting:
        tell(f"{waiting}.")
        why = {"type": "AlreadyWaiting", "message": str(waiting)}
        print_json(Result("parked", waiting.run_id, 0, 0, None, why).as_json())
        sys.exit(EXIT_CODES["parked"])


@click.command("resume")
@click.argument("run", shell_complete=run_ids)
@queueing_options
@limit_options
def resume_command(run: str, headless: bool, on_ask: OnAsk, **settings: Any) -> None:
    """Continue a parked, interrupted or crashed run.

    It keeps its id, source and options. Nothing on record is sent again.
    """
    client = connect()
    start = client.starts.resume(client.runs.find(run), **settings)
    launch(client, start, headless, on_ask)


@click.command("replay")
@click.argument("run", shell_complete=run_ids)
@program_option
@headless_option
def replay_command(run: str, program: str | None, headless: bool) -> None:
    """Run a program again from its records alone."""
    client = connect()
    start = client.starts.replay(client.runs.find(run), program)
    launch(client, start, headless)


@click.command("fork")
@click.argument("run", shell_complete=run_ids)
@click.option("--at", type=int, required=True, metavar="SEQ", help="The first record to redo live.")
@program_option
@env_option
@run_options
def fork_command(
    run: str, at: int, program: str | None, headless: bool, on_ask: OnAsk, **settings: Any
) -> None:
    """Replay a run up to a record, then go live as a new run."""
    client = connect()
    start = client.starts.fork(client.runs.find(run), at, program, **settings)
    launch(client, start, headless, on_ask)


@click.command("demo")
@watching_options
def demo_command(headless: bool, on_ask: OnAsk) -> None:
    """Watch an agent triage a bundled issue tracker.

    It needs no account, key or network, and touches none of your files.
    """
    from anyconsole.demo.service import Service
    from anyconsole.demo.stage import staged

    # The service is on this machine, where no proxy could reach it.
    os.environ["no_proxy"] = "127.0.0.1"
    client = connect()
    with (
        Service() as service,
        staged(client, service, with_consent=opens_console(headless)) as start,
    ):
        launch(client, start, headless, on_ask)
