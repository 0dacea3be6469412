"""`anyconsole writes`."""

import csv
import json
import shutil
import sys
from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from typing import Any

import click

from anyconsole.cli.completion import run_ids
from anyconsole.cli.connection import connect
from anyconsole.cli.output import json_option, print_table, say, tell
from anyconsole.cli.since import since_option
from anyconsole.display import displayable
from anyconsole.views import writes as words
from anyruntime.model.errors import UsageError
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
_TABLE_ROWS = 1000
_TABLE_COLUMNS = 120
"""In a narrower terminal, the table would leave a write's own words no room."""


@click.command("writes")
@since_option
@click.option("--run", metavar="RUN", shell_complete=run_ids, help="Only the writes of this run.")
@click.option("--action", metavar="GLOB", help="Only these actions, such as 'github.*'.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for a spreadsheet.")
def writes_command(
    since: float | None, run: str | None, action: str | None, as_json: bool, as_csv: bool
) -> None:
    """List every real write, newest first, with who decided.

    Replays, dry runs, mocks and imports send nothing, and are left out.
    """
    if as_json and as_csv:
        raise UsageError("choose one of --json and --csv.")
    client = connect()
    listing = client.writes.listing(since, None if run is None else client.runs.find(run), action)
    (_print_json if as_json else _print_csv if as_csv else _print_text)(listing)


def _print_json(writes: Iterable[Write]) -> None:
    sys.stdout.write("[")
    for index, write in enumerate(writes):
        sys.stdout.write("," * bool(index) + json.dumps(write.as_json(), separators=(",", ":")))
    sys.stdout.write("]\n")


def _print_csv(writes: Iterable[Write]) -> None:
    sheet = csv.writer(sys.stdout)
    sheet.writerow(_COLUMNS)
    for write in writes:
        fields = write.as_json()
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
        (words.when(it), it.run, it.seq or "", it.outcome, words.decider(it), words.title(it))
        for it in writes
    )
    print_table(("WHEN", "RUN", "SEQ", "OUTCOME", "DECIDED BY", "WRITE"), rows)


def _print_narrow(writes: Iterable[Write]) -> None:
    for write in writes:
        where = f"{write.run} #{write.seq}" if write.seq else write.run
        facts = filter(None, (words.when(write), write.outcome, words.decider(write), where))
        say(displayable(words.title(write)))
        say(displayable(f"  {' · '.join(facts)}"))
