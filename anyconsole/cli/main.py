"""The `anyconsole` command. Each subcommand is imported only when it is called."""

import atexit
import gc
import importlib
import sys

import click

from anyconsole.cli.output import tell
from anyconsole.display import displayable
from anyruntime.client import StoreError
from anyruntime.client.system import suspending_safely
from anyruntime.model.errors import EffectError, UsageError

_MODULE_OF = {
    "apply": "apply",
    "approve": "holds",
    "auth": "auth",
    "chat": "chat",
    "completion": "completion",
    "config": "config",
    "demo": "demo",
    "deny": "holds",
    "doctor": "doctor",
    "fork": "run",
    "inspect": "inspect",
    "mcp": "mcp",
    "open": "console",
    "pending": "holds",
    "policy": "policy",
    "replay": "run",
    "resume": "run",
    "run": "run",
    "secret": "secret",
    "send": "mailbox",
    "stop": "mailbox",
    "tools": "tools",
    "trace": "trace",
    "undo": "undo",
    "wrap": "wrap",
    "writes": "writes",
}


class LazyCommands(click.Group):
    """Finds `NAME_command` in the module that `_MODULE_OF` names."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name.endswith(".py") and not ctx.resilient_parsing:
            ctx.fail(f"To run a script, write: anyconsole run {displayable(cmd_name)}")
        if cmd_name not in _MODULE_OF:
            return None
        module = importlib.import_module(f"anyconsole.cli.{_MODULE_OF[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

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
    """Run agents in a cage, watch their effects and approve their writes.

    With no command, opens the console. New here? Try `anyconsole demo`.
    """
    if ctx.invoked_subcommand is None:
        from anyconsole.cli.console import open_console

        open_console()


@suspending_safely()
def main() -> None:
    # There is nothing to gain from collecting as the process ends.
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
