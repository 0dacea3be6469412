"""What the commands share: their client, their common options, and the ways that they print."""

import json
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import click

from anyconsole.display import displayable
from anyruntime.client import Client
from anyruntime.model.moments import parse_moment

since_option = click.option(
    "--since",
    metavar="WHEN",
    callback=lambda context, option, text: None if text is None else parse_moment(text),
    help="An age (12h, 7d, 2w), today, yesterday, or a date (2026-03-01).",
)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

if TYPE_CHECKING:
    from rich.progress import Progress


def connect() -> Client:
    """A client that is closed when the command ends."""
    return click.get_current_context().with_resource(Client(via="cli"))


def say(text: str = "") -> None:
    click.echo(displayable(text, multiline=True))


def tell(text: str) -> None:
    """A message for the person, kept out of stdout so that pipes stay clean."""
    click.echo(displayable(text, multiline=True), err=True)


def print_json(value: Any) -> None:
    # ASCII escapes keep bidi and C1 characters away from the terminal, and lose nothing.
    click.echo(json.dumps(value, separators=(",", ":")))


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], spare: Sequence[str] = ()
) -> None:
    """To fit a terminal, the `spare` columns go, in their order, and then each row's end."""
    from rich.cells import cell_len, set_cell_size

    table = [list(headings), *([displayable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    room = shutil.get_terminal_size().columns if spare and sys.stdout.isatty() else sys.maxsize
    shown = dict(enumerate(widths))
    for heading in spare:
        if sum(shown.values()) + 2 * (len(shown) - 1) > room:
            del shown[headings.index(heading)]
    for row in table:
        cells = (row[at] + " " * (width - cell_len(row[at])) for at, width in shown.items())
        line = "  ".join(cells).rstrip()
        click.echo(f"{set_cell_size(line, room - 1)}…" if cell_len(line) > room else line)


class BuildProgress:
    """Shows nothing, and imports nothing, unless a build begins."""

    def __init__(self) -> None:
        self._spinner: Progress | None = None

    def show(self, stage: str) -> None:
        text = f"{stage}; this happens once"
        if not sys.stderr.isatty():
            tell(text)
        elif self._spinner:
            self._spinner.update(self._spinner.task_ids[0], description=text)
        else:
            from rich.console import Console
            from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

            columns = (SpinnerColumn(), "{task.description}", TimeElapsedColumn())
            self._spinner = Progress(*columns, console=Console(stderr=True), transient=True)
            self._spinner.add_task(text, total=None)
            self._spinner.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._spinner:
            self._spinner.stop()
