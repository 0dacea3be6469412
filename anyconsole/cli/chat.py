"""`chat`: choosing a model and its key, and starting the bundled agent."""

from typing import Any

import click
import httpx
from msgspec.structs import replace

from anyconsole.cli.launch import launch, opens_console, run_options
from anyconsole.cli.output import tell
from anyruntime.auth import keys, refs
from anyruntime.config import Config, load_config
from anyruntime.drivers import starts
from anyruntime.effects.http.request import Payload, Request
from anyruntime.effects.http.routes import classify
from anyruntime.environment import Environment
from anyruntime.hosts import is_loopback, origin_of
from anyruntime.model.errors import EffectError, UsageError
from anyruntime.model.front_end import OnAsk
from anyruntime.model.options import Options
from anyruntime.model.values import Object
from anyruntime.places import Places
from anyruntime.store.database import Store

PROGRAM = "anyconsole:toolcaller@v1"
DEFAULT_MODELS = {
    "anthropic": "claude-sonnet-5-5",
    "openai": "gpt-5.5",
    "openrouter": "anthropic/claude-sonnet-5.5",
}
PROVIDERS = (*DEFAULT_MODELS, "ollama", "compatible")

_REMEMBERED = "chat model"
_KEY_PREFIX = "llm.key."
_GETTING_STARTED = """\
no model is set up yet. Do one of these, then run this again:
  Set ANTHROPIC_API_KEY, OPENAI_API_KEY or OPENROUTER_API_KEY
  Save a key:      anyconsole secret set llm.key.anthropic   (or .openai, .openrouter)
  Use Ollama:      anyconsole chat --model ollama:NAME
  Use any server:  anyconsole chat --model compatible:NAME --base-url http://127.0.0.1:8080/v1"""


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
    with Store(Places.find()) as store:
        config = load_config(store.places)
        choice = _choose(store, config, model, base_url)
        if not (task or interactive):
            raise UsageError('a headless chat needs a task: anyconsole chat "what to do"')
        ref = _key_for(store, config, choice) if choice["base_url"] else None
        given = choice | {"credential": ref, "max_turns": max_turns, "context": context}
        args = {name: value for name, value in (given | {"task": task}).items() if value}
        args["interactive"] = interactive
        plan = starts.fresh(store, PROGRAM, args=args, title=task or "Chat", **settings)
        store.remember(_REMEMBERED, choice)
    if not model:
        tell(f"Using {' at '.join(filter(None, choice.values()))}; --model changes that.")
    # Not even a file named exactly like the spec stands in for the bundled program.
    launch(store.places, replace(plan, options=replace(plan.options, entry=None)), headless, on_ask)


def _choose(store: Store, config: Config, model: str | None, base_url: str | None) -> Object:
    if model is None:
        if base_url is not None:
            raise UsageError("--base-url needs --model PROVIDER:NAME, to say what is served there.")
        if remembered := store.setting(_REMEMBERED):
            return dict(remembered)
        keyed = (
            p for p in DEFAULT_MODELS if keys.has_secret(store.places, config, _KEY_PREFIX + p)
        )
        if (model := next(keyed, None)) is None:
            raise UsageError(_GETTING_STARTED)
    provider, _, name = model.strip().partition(":")
    name = name.strip() or DEFAULT_MODELS.get(provider, "")
    if provider not in PROVIDERS or not name:
        raise UsageError(
            f"--model {model!r} is not PROVIDER:NAME. The providers are {', '.join(PROVIDERS)}."
        )
    if provider == "compatible" and base_url is None:
        raise UsageError("a compatible model needs --base-url, such as http://127.0.0.1:8080/v1")
    return {
        "model": f"{provider}:{name}",
        "base_url": None if base_url is None else _base(base_url),
    }


def _base(text: str) -> str:
    try:
        url = Request("POST", Payload(text.strip())).url
    except EffectError as error:
        raise UsageError(f"--base-url is a {error.message}") from None
    if url.userinfo or url.query:
        raise UsageError("--base-url takes no password or query. `secret set` keeps a key.")
    return str(url).rstrip("/").removesuffix("/chat/completions").removesuffix("/messages")


def _key_for(store: Store, config: Config, choice: Object) -> str | None:
    """The ref that the user bound to the base URL, if any. Refuses a server that is not set up."""
    url = httpx.URL(choice["base_url"])
    own = _KEY_PREFIX + choice["model"].partition(":")[0]
    known = [key.ref for key in keys.list_secrets(store, config) if key.ref.startswith(_KEY_PREFIX)]
    bound = (
        ref
        for ref in (own, *known)
        if refs.is_among(
            keys.hosts_of(store, config, ref), url.scheme, url.raw_host.decode(), url.port
        )
    )
    ref, origin = next(bound, None), origin_of(str(url))
    if is_loopback(url.host) or origin in map(origin_of, config.llm.origins):
        return ref
    missing = []
    if not _is_known_provider(store, config, url):
        missing.append(f'[llm]\norigins = ["{origin}"]  # or every call would wait for approval')
    if ref is None:
        missing.append(
            f'[credentials."{_KEY_PREFIX}custom"]  # if it needs a key\n'
            f'hosts = ["{url.netloc.decode()}"]\nenv = "CUSTOM_API_KEY"'
        )
    if missing:
        advice = "\n\n".join(missing)
        raise UsageError(f"{origin} is not set up. Add to {store.places.config_file}:\n\n{advice}")
    return ref


def _is_known_provider(store: Store, config: Config, url: httpx.URL) -> bool:
    environment = Environment(store.places, config, Options(program=PROGRAM, workspace="."))
    request = Request("POST", Payload(str(url.join("/v1/chat/completions"))))
    return classify(environment, request).capability == "llm.chat"
