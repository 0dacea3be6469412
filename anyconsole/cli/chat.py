"""`chat`: choosing a model and its key, and starting the bundled agent."""

from typing import Any

import click

from anyconsole.cli.common import connect, tell
from anyconsole.cli.launch import env_option, launch, opens_console, run_options
from anyruntime.client.models import PROVIDERS
from anyruntime.model.errors import UsageError
from anyruntime.model.front_end import OnAsk
from anyruntime.model.runs import NEW_CHAT

PROGRAM = "anyconsole:toolcaller@v1"


@click.command("chat")
@click.argument("task", required=False)
@click.option(
    "--model",
    metavar="PROVIDER:NAME",
    help=f"Remembered for next time. PROVIDER is one of {', '.join(PROVIDERS)}.",
)
@click.option("--base-url", metavar="URL", help="Where that model is served. Remembered with it.")
@click.option(
    "--max-turns",
    type=click.IntRange(1, 10**6),
    metavar="N",
    help="Model calls for each of your messages.  [default: 50]",
)
@click.option(
    "--context",
    type=click.IntRange(2000, 10**8),
    metavar="TOKENS",
    help="Keep each request within this.  [default: 120000]",
)
@env_option
@run_options
def chat_command(
    task: str | None,
    model: str | None,
    base_url: str | None,
    max_turns: int | None,
    context: int | None,
    headless: bool,
    on_ask: OnAsk,
    **settings: Any,
) -> None:
    """Give a task to the bundled LLM agent."""
    task = (task or "").strip() or None
    interactive = opens_console(headless)
    client = connect()
    choice = client.models.choose(model, base_url)
    if not (task or interactive):
        raise UsageError('a headless chat needs a task: anyconsole chat "what to do"')
    given = {
        **choice._asdict(),
        "credential": client.models.key_for(choice),
        "max_turns": max_turns,
        "context": context,
        "task": task,
    }
    args = {name: value for name, value in given.items() if value} | {"interactive": interactive}
    start = client.starts.bundled(PROGRAM, args=args, title=task or NEW_CHAT, **settings)
    client.models.remember(choice)
    if not model:
        tell(f"Using {' at '.join(filter(None, choice))}; --model changes that.")
    launch(client, start, headless, on_ask)
