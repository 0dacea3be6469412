"""Where each provider answers, and how it wants its key."""

from typing import NamedTuple
from urllib.parse import urlsplit

from shapes import Object

_BASE_URLS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "ollama": "http://127.0.0.1:11434/v1",
    "compatible": None,
}
_KEYED = ("anthropic", "openai", "openrouter")


class Endpoint(NamedTuple):
    """A model, the URL that serves it, and the ref of its key."""

    provider: str
    model: str
    url: str
    ref: str | None

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    def http_options(self) -> Object:
        options: Object = {}
        key = {"header": "Authorization", "prefix": "Bearer "}
        if self.provider == "anthropic":
            options["headers"], key = {"anthropic-version": "2023-06-01"}, {"header": "x-api-key"}
        if self.ref:
            options["credential"] = {"ref": self.ref, **key}
        return options


def endpoint_of(model: str, base_url: str | None, credential: str | None) -> Endpoint:
    provider, _, name = model.partition(":")
    if provider not in _BASE_URLS or not name:
        raise ValueError(f"a model is PROVIDER:NAME, with one of {', '.join(_BASE_URLS)}")
    base = (base_url or _BASE_URLS[provider] or "").rstrip("/")
    if not base:
        raise ValueError(f"the provider {provider} needs a base_url")
    if provider == "anthropic":
        url = base.removesuffix("/v1") + "/v1/messages"
    else:
        url = base + ("" if urlsplit(base).path else "/v1") + "/chat/completions"
    own_key = f"llm.key.{provider}" if provider in _KEYED and not base_url else None
    return Endpoint(provider, name, url, credential or own_key)
