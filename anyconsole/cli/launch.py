"""The options that running commands share, and the start of a run."""

import math
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import click

from anyconsole.cli.completion import files, folders, run_ids
from anyconsole.cli.headless import run_headless
from anyruntime.client import Client
from anyruntime.client.starts import Start
from anyruntime.model.front_end import OnAsk

EXIT_CODES = {"ok": 0, "error": 1, "parked": 3, "diverged": 4, "interrupted": 130}

F = TypeVar("F", bound=Callable[..., Any])


class PassesOptionsOn(click.Command):
    """Tells whoever gives us their own program's option where it belongs. It follows `advice`."""

    def __init__(self, *arguments: Any, advice: str, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._advice = advice

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            message = f"{error.format_message()}\n{self._advice} {error.option_name}"
            raise click.UsageError(message, ctx) from error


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


def _queue_apart(context: click.Context, option: click.Parameter, value: str) -> object:
    """Queueing is a setting of the run, which a resume keeps. Other holds go as by default."""
    if value != "queue":
        return value
    context.params["queue"] = True
    return option.default


def _on_ask_option(choices: list[str], help: str) -> Callable[[F], F]:
    if "queue" in choices:
        help += " With queue, requests and MCP calls wait as one list for `apply`."
    return click.option(
        "--on-ask",
        type=click.Choice(choices),
        default=choices[0],
        show_default=True,
        callback=_queue_apart,
        help=help,
    )


_AT_A_HOLD = "What a headless run does at a hold."
watching_options = _stacked(headless_option, _on_ask_option(["park", "wait", "deny"], _AT_A_HOLD))
queueing_options = _stacked(
    headless_option, _on_ask_option(["park", "wait", "deny", "queue"], _AT_A_HOLD)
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
    _on_ask_option(
        ["wait", "deny", "queue"],
        "Whether a hold waits for a console or `approve`, or is refused at once.",
    ),
    _policy_option,
    _safeguard_options,
)
"""For a run whose calls come from an agent outside the cage."""

spending_options = _stacked(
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
)


def _repeatable(name: str, metavar: str, help: str, **more: Any) -> Callable[[Any], Any]:
    help = f"{help} Repeatable."
    more = {"callback": _unless_absent, **more}
    return click.option(name, multiple=True, metavar=metavar, help=help, **more)


def _variable_names(context: click.Context, option: click.Parameter, names: Sequence[str]) -> Any:
    """Refuse a value, and without quoting it: it may be a key, and a run's options are stored."""
    for name in set(names) - os.environ.keys():
        if not name.isidentifier() or name in os.environ.values():
            raise click.BadParameter(
                "give one variable's name, with no $ and no value, as in: "
                "REGION=eu anyconsole … --env REGION"
            )
    return _unless_absent(context, option, names)


env_option = _repeatable(
    "--env", "NAME", "Pass this variable's real value.", callback=_variable_names
)

lending_options = _stacked(
    _repeatable("--read", "PATH", "Lend the sandbox this path, to read.", shell_complete=files),
    _repeatable("--write", "PATH", "Lend the sandbox this path, to change.", shell_complete=files),
    _repeatable("--connect", "[HOST:]PORT", "Lend the sandbox this address, or a port of yours."),
    env_option,
    click.option(
        "--no-snapshot",
        is_flag=True,
        callback=_unless_absent,
        help="Keep no history of the workspace's files.",
    ),
)

limit_options = _stacked(
    _policy_option,
    click.option(
        "--fuel",
        type=click.IntRange(1, 2**63 - 1),
        metavar="N",
        help="Computation budget, in Wasm instructions.",
    ),
    click.option("--memory", type=click.IntRange(1, 4096), metavar="MIB", help="Memory limit."),
    spending_options,
    _safeguard_options,
)

run_options = _stacked(
    queueing_options,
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
        help="Answer calls from that run's records.",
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
    sys.exit(EXIT_CODES[result.status])
