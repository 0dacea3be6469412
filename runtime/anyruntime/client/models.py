"""Choosing the model for a chat, and the key that goes with it."""

from typing import NamedTuple

import httpx

from anyruntime.auth import keys, refs
from anyruntime.client.subject import Subject
from anyruntime.config import UserConfig
from anyruntime.effects.http.request import OutgoingRequest, Payload
from anyruntime.effects.http.routes import classify
from anyruntime.environment import Environment
from anyruntime.hosts import is_loopback, origin_of
from anyruntime.model.errors import EffectError, UsageError
from anyruntime.model.options import Options
from anyruntime.store.database import Store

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


class Choice(NamedTuple):
    """A model as PROVIDER:NAME, and where it is served if not at the provider's own address."""

    model: str
    base_url: str | None


class Models(Subject):
    """The models that `chat` can use."""

    def choose(self, model: str | None, base_url: str | None) -> Choice:
        """With no `model`: the remembered one, or else that of the first provider with a key."""
        store, config = self._store, self._load_config()
        if model is None:
            if base_url is not None:
                raise UsageError(
                    "--base-url needs --model PROVIDER:NAME, to say what is served there."
                )
            if remembered := store.setting(_REMEMBERED):
                return Choice(**remembered)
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
            raise UsageError(
                "a compatible model needs --base-url, such as http://127.0.0.1:8080/v1"
            )
        return Choice(f"{provider}:{name}", None if base_url is None else _base(base_url))

    def remember(self, choice: Choice) -> None:
        self._store.remember(_REMEMBERED, choice._asdict())

    def key_for(self, choice: Choice) -> str | None:
        """The ref that is bound to the base URL, if any. Refuses a server that is not set up."""
        if not choice.base_url:
            return None
        store, config, url = self._store, self._load_config(), httpx.URL(choice.base_url)
        own = _KEY_PREFIX + choice.model.partition(":")[0]
        known = [
            key.ref for key in keys.list_secrets(store, config) if key.ref.startswith(_KEY_PREFIX)
        ]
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
            missing.append(
                f'[llm]\norigins = ["{origin}"]  # or every call would wait for approval'
            )
        if ref is None:
            missing.append(
                f'[credentials."{_KEY_PREFIX}custom"]  # if it needs a key\n'
                f'hosts = ["{url.netloc.decode()}"]\nenv = "CUSTOM_API_KEY"'
            )
        if missing:
            advice = "\n\n".join(missing)
            file = self._places.config_file
            raise UsageError(f"{origin} is not set up. Add to {file}:\n\n{advice}")
        return ref


def _base(text: str) -> str:
    try:
        url = OutgoingRequest("POST", Payload(text.strip())).url
    except EffectError as error:
        raise UsageError(f"--base-url is a {error.message}") from None
    if url.userinfo or url.query:
        raise UsageError("--base-url takes no password or query. `secret set` keeps a key.")
    return str(url).rstrip("/").removesuffix("/chat/completions").removesuffix("/messages")


def _is_known_provider(store: Store, config: UserConfig, url: httpx.URL) -> bool:
    environment = Environment(store.places, config, Options(program="", workspace="."))
    request = OutgoingRequest("POST", Payload(str(url.join("/v1/chat/completions"))))
    return classify(environment, request).capability == "llm.chat"
