"""The options that running commands share, and the start of a run."""

import gc
import math
import sys
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import click

from anyconsole.cli.completion import files, folders, run_ids
from anyconsole.cli.headless import run_headless
from anyruntime.client import Client
from anyruntime.client.starts import Start
from anyruntime.model.front_end import OnAsk

EXIT_CODES = {"ok": 0, "error": 1, "parked": 3, "diverged": 4, "interrupted": 130}

F = TypeVar("F", bound=Callable[..., Any])


def _stacked(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def _finite(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise click.BadParameter("it must be a finite number")
    return value


def _unless_absent(context: click.Context, option: click.Parameter, value: Any) -> Any:
    """An option that was not given must not override what a resumed run was started with."""
    return (list(value) if isinstance(value, tuple) else value) or None


headless_option = click.option(
    "--headless", is_flag=True, help="No app. Implied when stdout is not a terminal."
)

watching_options = _stacked(
    headless_option,
    click.option(
        "--on-ask",
        type=click.Choice(["park", "wait", "deny"]),
        default="park",
        show_default=True,
        help="What a headless run does at a hold.",
    ),
)

_policy_option = click.option(
    "--policy", metavar="FILE", shell_complete=files, help="Rules added to your own."
)

_safeguard_options = _stacked(
    click.option(
        "--guard",
        is_flag=True,
        callback=_unless_absent,
        help="Once the run has read something private, ask before it reads from a new host.",
    ),
    click.option(
        "--max-mutations",
        type=click.IntRange(0, 2**63 - 1),
        metavar="N",
        help="Hold each write after the first N.",
    ),
)

outside_options = _stacked(
    click.option(
        "--on-ask",
        type=click.Choice(["wait", "deny"]),
        default="wait",
        show_default=True,
        help="Whether a hold waits for a console or `approve`, or is refused at once.",
    ),
    _policy_option,
    _safeguard_options,
)
"""For a run whose calls come from an agent outside the cage."""

limit_options = _stacked(
    _policy_option,
    click.option(
        "--fuel",
        type=click.IntRange(1, 2**63 - 1),
        metavar="N",
        help="Computation budget, in Wasm instructions.",
    ),
    click.option("--memory", type=click.IntRange(1, 4096), metavar="MIB", help="Memory limit."),
    click.option(
        "--timeout",
        type=click.FloatRange(0, min_open=True),
        callback=_finite,
        metavar="S",
        help="Time limit. Waiting for you does not count.",
    ),
    click.option(
        "--max-cost",
        type=click.FloatRange(0),
        callback=_finite,
        metavar="USD",
        help="Hold each model call once this much is spent.",
    ),
    _safeguard_options,
)

run_options = _stacked(
    watching_options,
    click.option(
        "--grant",
        "grants",
        multiple=True,
        callback=_unless_absent,
        metavar="CAP",
        help="Allow only these capabilities: exact or prefix.*. Repeatable.",
    ),
    click.option(
        "--with",
        "packages",
        multiple=True,
        callback=_unless_absent,
        metavar="REQUIREMENT",
        help="A package from PyPI, beside those that the script declares. Repeatable.",
    ),
    click.option(
        "--requirements",
        multiple=True,
        callback=_unless_absent,
        metavar="FILE",
        shell_complete=files,
        help="The packages of a requirements.txt. Repeatable.",
    ),
    click.option(
        "--files",
        is_flag=True,
        callback=_unless_absent,
        help="Turn on open() and fs.*, with this directory as the workspace.",
    ),
    click.option(
        "--shell",
        is_flag=True,
        callback=_unless_absent,
        help="Turn on subprocess and sh.*, as well as --files.",
    ),
    click.option("--programs", metavar="DIR", shell_complete=folders, help="Where use() looks."),
    click.option(
        "--mock",
        metavar="RUN",
        shell_complete=run_ids,
        help="Answer effects from that run's records.",
    ),
    click.option(
        "--unmatched",
        type=click.Choice(["fail", "live"]),
        help="What --mock does with a call that it has no record of.  [default: fail]",
    ),
    click.option(
        "--dry-run",
        is_flag=True,
        callback=_unless_absent,
        help="Read live, but only list the writes.",
    ),
    limit_options,
)


def opens_console(headless: bool) -> bool:
    return not headless and sys.stdout.isatty() and sys.stdin.isatty()


def launch(client: Client, start: Start, headless: bool, on_ask: OnAsk = "park") -> NoReturn:
    if opens_console(headless):
        from anyconsole.cli.console import run_in_console

        result = run_in_console(client, start)
    else:
        result = run_headless(client, start, on_ask)
        gc.freeze()  # All is closed, and collecting it at exit is a fifth of a short run.
    sys.exit(EXIT_CODES[result.status])
