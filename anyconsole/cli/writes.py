"""`writes` and `undo`: what runs have changed, and taking it back."""

import csv
import json
import os
import re
import shutil
import sys
from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from typing import Any

import click

from anyconsole.cli.common import connect, json_option, print_table, say, since_option, tell
from anyconsole.cli.completion import run_ids
from anyconsole.cli.launch import launch, limit_options, watching_options
from anyconsole.display import displayable
from anyconsole.views import writes as words
from anyruntime.client.traces import Trace
from anyruntime.model.errors import UsageError
from anyruntime.model.file_changes import RUNS_LATER
from anyruntime.model.front_end import OnAsk
from anyruntime.model.writes import Write

_COLUMNS = (
    "run",
    "seq",
    "at",
    "action",
    "title",
    "outcome",
    "by",
    "via",
    "who",
    "decidedAt",
    "rule",
)
_TIMES = ("at", "decidedAt")
_FORMULA_MARKS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_BETWEEN_SPACINGS = re.compile(r"[^\t\r\n]+|\r(?!\n)")
_MOST_NAMED = 10
_TABLE_ROWS = 1000
_TABLE_COLUMNS = 120
"""In a narrower terminal, the table would leave a write's own words no room."""


@click.command("writes")
@since_option
@click.option("--run", metavar="RUN", shell_complete=run_ids, help="Only the writes of this run.")
@click.option("--action", metavar="GLOB", help="Only these actions, such as 'github.*'.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for a spreadsheet.")
@click.option("--diff", is_flag=True, help="With --run: print its net change to files, as a diff.")
def writes_command(
    since: float | None,
    run: str | None,
    action: str | None,
    as_json: bool,
    as_csv: bool,
    diff: bool,
) -> None:
    """List every real write, newest first, with who decided.

    Replays, dry runs, mocks and imports send nothing, and are left out.
    """
    if as_json and as_csv:
        raise UsageError("choose one of --json and --csv.")
    if diff and (run is None or as_json or as_csv or action or since):
        raise UsageError(
            "--diff goes with --run alone, as in `anyconsole writes --run last --diff`."
        )
    client = connect()
    if diff and run:
        _print_diff(client.writes.changes(client.runs.find(run)))
        return
    listing = client.writes.listing(since, None if run is None else client.runs.find(run), action)
    (_print_json if as_json else _print_csv if as_csv else _print_text)(listing)


def _print_diff(trace: Trace) -> None:
    """A file gets the exact bytes. What may reach a terminal has its control characters escaped."""
    is_to_a_file = os.path.isfile("/dev/stdout")
    if risky := [file.path for file in trace.changed_files() if file.runs_later]:
        tell(f"Warning: {RUNS_LATER}: {displayable(', '.join(risky[:_MOST_NAMED]))}")
    is_empty, is_exact = True, True
    if doubtful := sorted({file.repository or file.path for file in trace.doubtful_files()}):
        tell(displayable(f"These changes may be yours, and not the run's: {', '.join(doubtful)}"))
    for diff in trace.diff():
        shown = diff if is_to_a_file else _BETWEEN_SPACINGS.sub(lambda it: displayable(it[0]), diff)
        sys.stdout.buffer.write(shown.encode())
        is_empty, is_exact = False, is_exact and shown == diff
    if is_empty:
        tell("No change to a file's content is on record.")
    if not (is_exact or sys.stdout.isatty()):
        tell("Control characters were escaped. For a patch to apply, send the output to a file.")


def _print_json(writes: Iterable[Write]) -> None:
    sys.stdout.write("[")
    for index, write in enumerate(writes):
        sys.stdout.write(
            ("," if index else "") + json.dumps(write.as_json(), separators=(",", ":"))
        )
    sys.stdout.write("]\n")


def _print_csv(writes: Iterable[Write]) -> None:
    sheet = csv.writer(sys.stdout)
    sheet.writerow(_COLUMNS)
    for write in writes:
        fields = write.as_json() | {"outcome": words.outcome(write)}
        sheet.writerow(_cell(name, fields[name]) for name in _COLUMNS)


def _cell(name: str, value: Any) -> str:
    if value is None:
        return ""
    if name in _TIMES:
        return datetime.fromtimestamp(value).astimezone().isoformat(timespec="seconds")
    text = displayable(str(value))
    # A spreadsheet would run it as a formula. One that splits at ";" would find another there.
    pieces = text.split(";")
    return ";".join(f"'{it}" if it.lstrip('" ').startswith(_FORMULA_MARKS) else it for it in pieces)


def _print_text(writes: Iterable[Write]) -> None:
    is_narrow = sys.stdout.isatty() and shutil.get_terminal_size().columns < _TABLE_COLUMNS
    rest, is_empty = iter(writes), True
    while part := list(islice(rest, _TABLE_ROWS)):
        (_print_narrow if is_narrow else _print_table)(part)
        is_empty = False
    if is_empty:
        tell("No writes.")


def _print_table(writes: Iterable[Write]) -> None:
    rows = (
        (
            words.when(it),
            it.run,
            it.seq or "",
            words.outcome(it),
            words.decider(it),
            words.title(it),
        )
        for it in writes
    )
    print_table(("WHEN", "RUN", "SEQ", "OUTCOME", "DECIDED BY", "WRITE"), rows)


def _print_narrow(writes: Iterable[Write]) -> None:
    for write in writes:
        where = f"{write.run} #{write.seq}" if write.seq else write.run
        facts = filter(None, (words.when(write), words.outcome(write), words.decider(write), where))
        say(displayable(words.title(write)))
        say(displayable(f"  {' · '.join(facts)}"))


@click.command("undo")
@click.argument("run", shell_complete=run_ids)
@click.option(
    "--seq", "seqs", type=int, multiple=True, metavar="SEQ", help="Only this write. Repeatable."
)
@click.option("--dry-run", is_flag=True, help="Check and list what it would do, but send nothing.")
@watching_options
@limit_options
def undo_command(
    run: str, seqs: tuple[int, ...], headless: bool, on_ask: OnAsk, **settings: Any
) -> None:
    """Take back a run's writes, newest first, as a new run.

    Each step asks as any write does. What cannot be undone without guessing is skipped.
    """
    client = connect()
    launch(client, client.writes.undo(client.runs.find(run), seqs, **settings), headless, on_ask)
