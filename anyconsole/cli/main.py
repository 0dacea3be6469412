"""The `anyconsole` command. Each subcommand is imported only when it is called."""

import atexit
import gc
import importlib
import sys

import click

from anyconsole.cli.common import tell
from anyconsole.display import displayable
from anyruntime.client import StoreError
from anyruntime.client.system import suspending_safely
from anyruntime.model.errors import EffectError, UsageError

_JOBS = {
    "Run an agent": {"run": "run", "wrap": "wrap", "mcp": "mcp", "chat": "chat", "demo": "run"},
    "Decide what it may do": {
        "pending": "holds",
        "approve": "holds",
        "deny": "holds",
        "apply": "apply",
        "policy": "policy",
        "inspect": "inspect",
    },
    "Steer a run": {"send": "holds", "stop": "holds", "resume": "run"},
    "Look back, and take back": {
        "ls": "trace",
        "open": "console",
        "writes": "writes",
        "undo": "writes",
        "trace": "trace",
        "replay": "run",
        "fork": "run",
    },
    "Set up": {
        "secret": "auth",
        "auth": "auth",
        "tools": "tools",
        "config": "config",
        "doctor": "doctor",
        "completion": "completion",
    },
}
"""Each command, with the module that defines it, under its heading in the help."""
_MODULE_OF = {name: module for job in _JOBS.values() for name, module in job.items()}


class LazyCommands(click.Group):
    """Finds `NAME_command` in the module that `_MODULE_OF` names."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULE_OF)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name.endswith(".py") and not ctx.resilient_parsing:
            ctx.fail(f"To run a script, write: anyconsole run {displayable(cmd_name)}")
        if cmd_name not in _MODULE_OF:
            return None
        module = importlib.import_module(f"anyconsole.cli.{_MODULE_OF[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands by job. A long summary wraps, where click would cut it short."""
        width = max(map(len, _MODULE_OF))
        for job, names in _JOBS.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            with formatter.section(job):
                formatter.write_dl(
                    (name.ljust(width), command.get_short_help_str(limit=200))
                    for name, command in commands.items()
                    if command
                )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        click.Command.format_options(self, ctx, formatter)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(130)


@click.group(
    "anyconsole",
    cls=LazyCommands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="anyconsole")
@click.pass_context
def cli(ctx: click.Context) -> None:
    """Let agents act on your accounts. Reads pass, each write waits for you, and every call is on
    the record.

    \b
    Try first:
      anyconsole demo            A guided run. It needs no account or key.
      anyconsole run agent.py    Run a script of your own.
      anyconsole                 Open the console: your runs, and what waits.
    """
    if ctx.invoked_subcommand is None:
        from anyconsole.cli.console import open_console

        open_console()


@suspending_safely()
def main() -> None:
    # Collecting as the process ends gains nothing, and is a fifth of a short run.
    atexit.register(gc.freeze)
    # httpx imports its own command line, and so rich and pygments, unless that cannot be had.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    try:
        cli(prog_name="anyconsole")
    except (UsageError, EffectError) as error:
        tell(f"Error: {error}")
        sys.exit(2)
    except UnicodeEncodeError as error:
        tell(f"Error: {error.object[:80]!a} cannot be written as {error.encoding}; use UTF-8.")
        sys.exit(2)
    except (StoreError, OSError) as error:
        tell(f"Error: {error}. `anyconsole doctor` checks the store and its folders.")
        sys.exit(1)
