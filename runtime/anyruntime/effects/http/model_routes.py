"""Which requests are calls to a model: the SDKs' default routes, at the servers that have them."""

import httpx

from anyruntime.config import Config
from anyruntime.hosts import is_loopback, origin_of

FREE_ROUTES = (
    "/v1/messages/count_tokens",
    "/v1/moderations",
    "/v1/responses/input_tokens",
    ":countTokens",
)
# Each starts at a version or a maker's word, since any service may have a `/responses`.
_ROUTES = (
    *FREE_ROUTES,
    *("/chat/completions", "/v1/complete", "/v1/completions", "/v1/messages", "/v1/systemone"),
    *("/v1/responses", "/v1/responses/compact", "/openai/responses"),
    *("/v1/embeddings", "/openai/embeddings"),
    *(":generateContent", ":streamGenerateContent", ":embedContent", ":batchEmbedContents"),
)
_PROVIDERS = frozenset(
    f"https://{host}"
    for host in (
        "api.anthropic.com",
        "api.cerebras.ai",
        "api.deepseek.com",
        "api.fireworks.ai",
        "api.groq.com",
        "api.mistral.ai",
        "api.openai.com",
        "api.together.xyz",
        "api.x.ai",
        "generativelanguage.googleapis.com",
        "openrouter.ai",
    )
)


def is_model_route(config: Config, url: httpx.URL) -> bool:
    if not url.raw_path.decode().partition("?")[0].endswith(_ROUTES):
        return False
    origin = origin_of(str(url))
    return (
        origin in _PROVIDERS
        or is_loopback(url.host)
        or origin in map(origin_of, config.llm.origins)
    )
