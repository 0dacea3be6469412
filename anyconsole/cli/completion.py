"""Shell completion: the script, and what each kind of argument offers."""

from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem, get_completion_class

from anyconsole.display import displayable
from anyruntime.client import Client
from anyruntime.model.errors import UsageError

Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem[str]]]

_RUNS_OFFERED = 30


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion_command(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, runs and holds.

    \b
    bash  eval "$(anyconsole completion bash)"   in ~/.bashrc
    zsh   eval "$(anyconsole completion zsh)"    in ~/.zshrc, after compinit
    fish  anyconsole completion fish | source    in config.fish
    """
    completion = get_completion_class(shell)
    assert completion is not None
    root = context.find_root().command
    click.echo(completion(root, {}, "anyconsole", "_ANYCONSOLE_COMPLETE").source())


def _completer(offers: Callable[[Client, str], Iterable[tuple[str, str]]]) -> Completer:
    def complete(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem[str]]:
        try:
            with Client() as client:
                found = list(offers(client, typed))
        except UsageError:
            return []  # The command itself will say what is wrong.
        return [
            CompletionItem(word, help=displayable(about))
            for word, about in found
            if word.startswith(typed)
        ]

    return complete


@_completer
def run_ids(client: Client, typed: str) -> Iterable[tuple[str, str]]:
    yield "last", "the newest run"
    for run in client.runs.with_prefix(typed, _RUNS_OFFERED):
        yield run.id, f"{run.status}, {run.title or run.program}"[:60]


@_completer
def hold_ids(client: Client, typed: str) -> Iterable[tuple[str, str]]:
    return ((hold.id, hold.question.facts.action) for hold in client.holds.pending())


def files(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem[str]]:
    return [CompletionItem(typed, type="file")]


def folders(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem[str]]:
    return [CompletionItem(typed, type="dir")]
