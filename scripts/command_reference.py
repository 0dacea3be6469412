"""Print docs/reference/commands.md, from the commands' own help."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import click

from anyconsole.cli.main import cli

_INTRODUCTION = """\
# Commands

<!-- Generated from the commands' help by `make reference`. -->

`anyconsole` alone opens the console, and `anyconsole --help` lists the commands by job.
For `RUN` or `ID`, give an id or a unique prefix of one. `RUN` can also be `last`. With `--json`,
a listing prints an array.

## Results and exit codes

A headless run prints one line of JSON on stdout. `error` is null or `{type, message, traceback?}`.

```json
{"status":"ok","traceRef":"run_…","durationMs":41,"fuelUsed":1823,"value":{},"error":null}
```

| Exit code | `status` | Meaning |
|---|---|---|
| 0 | `ok` | The program finished. |
| 1 | `error` | It failed or passed a limit, or a check found a fault. |
| 2 | | The usage or config was wrong, and nothing ran. |
| 3 | `parked` | A hold waits for a decision. `resume` continues the run. |
| 4 | `diverged` | The program did not repeat its records. |
| 130 | `interrupted` | It was stopped. `resume` continues the run. |

## Shared options

These are described once, here. Below, each command's usage line names those that it takes."""

_WIDTH = 100
_FEWEST_SHARING = 3
_RANGE = re.compile(r"  \[[\d.]*[<=]*x[<>=]+[\d.]+\]|; [\d.]*[<=]*x[<>=]+[\d.]+(?=\])")


class OptionHelp(NamedTuple):
    """An option as `--help` shows it, without the range that its own error gives."""

    usage: str
    text: str

    @property
    def flag(self) -> str:
        return self.usage.split()[0]


def _commands(context: click.Context) -> Iterator[click.Context]:
    group = context.command
    if not isinstance(group, click.Group):
        yield context
        return
    for name in group.list_commands(context):
        child = group.get_command(context, name)
        assert child is not None
        yield from _commands(click.Context(child, context, name))


def _options(context: click.Context) -> list[OptionHelp]:
    options = (each for each in context.command.params if isinstance(each, click.Option))
    records = (option.get_help_record(context) for option in options)
    return [OptionHelp(usage, _RANGE.sub("", text)) for usage, text in filter(None, records)]


def _shared(contexts: list[click.Context]) -> list[OptionHelp]:
    """Find the options that several commands take. A flag is shared in its commonest sense only."""
    counts = Counter(option for context in contexts for option in _options(context))
    by_flag: dict[str, OptionHelp] = {}
    for option, count in counts.most_common():
        if count >= _FEWEST_SHARING:
            by_flag.setdefault(option.flag, option)
    return sorted(by_flag.values())


def _block(formatter: click.HelpFormatter, options: list[OptionHelp]) -> str:
    if options:
        with formatter.indentation():
            formatter.write_dl(options)
    return f"```text\n{formatter.getvalue().rstrip()}\n```"


def _section(context: click.Context, shared: list[OptionHelp]) -> str:
    command, options = context.command, _options(context)
    formatter = click.HelpFormatter(width=_WIDTH)
    # A no-break space keeps each option on one line with its value.
    flags = [f"[{option.usage}]".replace(" ", "\xa0") for option in options if option in shared]
    arguments = [piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    usage = " ".join([context.command_path, *flags, *arguments])
    lines = textwrap.wrap(usage, _WIDTH, subsequent_indent="    ", break_on_hyphens=False)
    formatter.write("\n".join(lines).replace("\xa0", " ") + "\n")
    command.format_help_text(context, formatter)
    formatter.write_paragraph()
    own = [option for option in options if option not in shared]
    return f"## {context.command_path.partition(' ')[2]}\n\n{_block(formatter, own)}"


if __name__ == "__main__":
    root = click.Context(cli, info_name="anyconsole", help_option_names=[])
    commands = list(_commands(root))
    common = _shared(commands)
    print(
        _INTRODUCTION,
        _block(click.HelpFormatter(width=_WIDTH), common),
        *(_section(command, common) for command in commands),
        sep="\n\n",
    )
