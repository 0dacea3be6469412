"""The tokens and price of a model call, read from its response. The server is not trusted.

genai-prices knows each provider's counts and prices. This puts a stream together for it, and adds
what it leaves to its caller: searches, further inferences, and the tier of service.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote, urlsplit

from anyruntime.effects.http.replies import at, documents_in
from anyruntime.model.values import Object

if TYPE_CHECKING:
    from genai_prices import Usage
    from genai_prices.types import PriceCalculation

_MOST_TOKENS = 10**9
_MOST_DOLLARS = 10**6
_TICKS_PER_DOLLAR = 10**10
_NAME_CHARACTERS = 200
_MODEL_IN_PATH = re.compile(r"/models/([^/:]+):|/model/([^/]+)/[a-z-]+\Z")
_COUNT = re.compile(r"(?i).*(tokens|count|requests)")
_STOP_REASONS: tuple[tuple[str | int, ...], ...] = (
    ("stop_reason",),
    ("stopReason",),
    ("done_reason",),
    ("delta", "stop_reason"),
    ("choices", 0, "finish_reason"),
    ("candidates", 0, "finishReason"),
    ("incomplete_details", "reason"),
)
_USUAL_TIERS = (None, "default", "auto", "standard", "standard_only", "on_demand", "unspecified")
# What Ollama and Bedrock's own models count, under the names of a chat completion.
_AS_IN_CHAT = {
    "prompt_eval_count": "prompt_tokens",
    "eval_count": "completion_tokens",
    "inputTextTokenCount": "prompt_tokens",
    "inputTokenCount": "prompt_tokens",
    "outputTokenCount": "completion_tokens",
    "prompt_token_count": "prompt_tokens",
    "generation_token_count": "completion_tokens",
}
# What Gemini's interactions count, under the names of its generateContent.
_AS_IN_GEMINI = {
    "total_input_tokens": "promptTokenCount",
    "total_output_tokens": "candidatesTokenCount",
    "total_cached_tokens": "cachedContentTokenCount",
    "total_thought_tokens": "thoughtsTokenCount",
    "total_tool_use_tokens": "toolUsePromptTokenCount",
    "input_tokens_by_modality": "promptTokensDetails",
    "output_tokens_by_modality": "candidatesTokensDetails",
    "cached_tokens_by_modality": "cacheTokensDetails",
}
_SEARCH_PRICES = {
    "web_searches": "web_searches_kcount",
    "storage_searches": "storage_searches_kcount",
}
_ALWAYS_SEARCHES = re.compile(r"-search-(preview|api)")
_BILLED_APART = {"image_generation_call": "an image", "code_interpreter_call": "a container"}
_OWN_TOOLS = "the use of its own tools"
# What a reply may show that is billed, and that genai-prices has no price for.
_EXTRAS: dict[tuple[str | int, ...], str] = {
    ("usage", "num_server_side_tools_used"): _OWN_TOOLS,
    ("usage", "num_sources_used"): _OWN_TOOLS,
    ("usage", "num_search_queries"): _OWN_TOOLS,
    ("choices", 0, "message", "executed_tools"): _OWN_TOOLS,
    ("choices", 0, "delta", "executed_tools"): _OWN_TOOLS,
    ("candidates", 0, "groundingMetadata", "retrievalQueries"): _OWN_TOOLS,
    ("container", "id"): "a container",
    ("delta", "container", "id"): "a container",
    ("usage", "prompt_audio_seconds"): "the length of audio",
    ("usage", "input_tokens_details", "cache_write_tokens_details", "ttl_12h_tokens"): "its cache",
}
# Counts that proxies add to a chat completion, which OpenAI's own extractor passes over.
_ALSO_IN_CHAT = {
    "cache_write_tokens": ("cache_creation_input_tokens",),
    "cache_write_1h_tokens": (
        "prompt_tokens_details",
        "cache_creation_token_details",
        "ephemeral_1h_input_tokens",
    ),
    "output_image_tokens": ("completion_tokens_details", "image_tokens"),
    "web_searches": ("server_tool_use", "web_search_requests"),
}
# genai-prices knows only Bedrock's regional prices. The others add a tenth, but not for old models.
_REGIONAL_FACTOR = 1.1
_REGIONAL_HOST = re.compile(
    r"[a-z]{2}\.api\.openai\.com|api\.[a-z]{2}\.mistral\.ai"
    r"|(.+-aiplatform|aiplatform\.[a-z]+\.rep)\.googleapis\.com"
)
_SAME_EVERYWHERE = re.compile(
    r"claude-3|claude-(opus|sonnet)-4(-1)?($|@|-20)|gemini-[12]\.|embedding"
    r"|^(gpt-[34]|gpt-5(\.[1-3])?($|-)|o\d)"
)


class _Shape(NamedTuple):
    """One way of reporting usage, and the extractor of genai-prices that reads it."""

    provider: str
    flavor: str
    required: tuple[str, ...]


_GEMINI = _Shape("google", "default", ("promptTokenCount",))
_CONVERSE = _Shape("aws", "default", ("inputTokens", "outputTokens"))
_CHAT = _Shape("openai", "chat", ("prompt_tokens", "completion_tokens"))
_RESPONSES = _Shape("openai", "responses", ("input_tokens", "output_tokens"))
_IMAGES = _RESPONSES._replace(flavor="images")
_AUDIO = _RESPONSES._replace(flavor="realtime")
_MESSAGES = _RESPONSES._replace(provider="anthropic", flavor="default")


class _Unpriced(Exception):
    """Says why a cost cannot be known."""


class _Reply:
    """What a reply says of its cost, gathered from all its events."""

    def __init__(self, url: str, request: Any, body: object) -> None:
        fields = request.items() if isinstance(request, dict) else ()
        request = {key.casefold(): value for key, value in fields}
        self.url, self.request = url, request
        self.path_model = _name(
            unquote("".join(at(_MODEL_IN_PATH.findall(urlsplit(url).path), 0) or ()))
        )
        self.model = _name(at(request, "model")) or self.path_model
        self.usage: Object = {}
        self.stop: str | None = None
        self.is_whole, self.is_local, self.provider = True, False, ""
        self._tier = _name(at(request, "service_tier"))
        self._items: dict[object, Any] = {}
        self._speed = _name(at(request, "speed") or at(request, "performanceconfig", "latency"))
        self._searches, self._extra = 0, ""
        for document in documents_in(body):
            self._read(document)
        # Gemini counts in every event, so only a reason to stop shows that the count is the last.
        if ":streamGenerateContent" in url and not self.stop:
            self.is_whole = False

    def _read(self, event: Object) -> None:
        kind = _name(event.get("type")) or ""
        if kind in ("message_start", "message_delta"):
            # Only the closing event of Anthropic's stream has the real count of output.
            self.is_whole = kind == "message_delta"
        wrapped = ("message" if kind == "message_start" else "response", "interaction")
        message = next((event[key] for key in wrapped if isinstance(event.get(key), dict)), event)
        if (status := message.get("status")) or event.get("error"):
            self.is_whole = status not in (None, "queued", "in_progress")
        self._extra = next((it for path, it in _EXTRAS.items() if at(message, *path)), self._extra)
        self.is_local = self.is_local or "prompt_eval_count" in message
        self.provider = "groq" if "x_groq" in message else self.provider
        usage = message.get("usage") or message.get("usageMetadata") or at(event, "x_groq", "usage")
        if isinstance(usage, dict):
            self.usage.update({name: value for name, value in usage.items() if value is not None})
        elif not self.usage or _CHAT.required[0] in self.usage:
            counts = at(event, "amazon-bedrock-invocationMetrics") or event
            self.usage.update(
                {new: n for old, new in _AS_IN_CHAT.items() if (n := at(counts, old))}
            )
        self.model = _name(message.get("model") or message.get("modelVersion")) or self.model
        self._tier = (
            _name(message.get("service_tier") or at(message, "serviceTier", "type")) or self._tier
        )
        for path in _STOP_REASONS:
            self.stop = _name(at(message, *path)) or self.stop
        if kind == "response.output_item.done":
            self._items[str(event.get("output_index", len(self._items)))] = event.get("item")
        elif isinstance(output := message.get("output"), list) and output:
            self._items = dict(enumerate(output))
        self._speed = _name(at(message, "performanceConfig", "latency")) or self._speed
        grounding = at(message, "candidates", 0, "groundingMetadata")
        chunks = at(grounding, "groundingChunks")
        if isinstance(chunks, list) and any(at(chunk, "maps") for chunk in chunks):
            self._extra = _OWN_TOOLS
        queries = at(grounding, "webSearchQueries")
        counted = at(message, "tool_usage", "web_search", "num_requests")
        self._searches = (len(queries) if isinstance(queries, list) else counted) or self._searches

    @property
    def context(self) -> dict[str, str]:
        """The settings that change the price, where they are not the usual ones."""
        usage = self.usage
        tier = _name(
            usage.get("service_tier") or usage.get("serviceTier") or usage.get("trafficType")
        )
        settings = {
            "service_tier": (tier or self._tier or "").lower().removeprefix("on_demand_") or None,
            "speed": _name(usage.get("speed")) or self._speed,
        }
        return {
            name: value for name, value in settings.items() if value and value not in _USUAL_TIERS
        }

    def searches(self) -> dict[str, int]:
        """Count the searches that the usage itself does not, by their units."""
        items = list(self._items.values())
        kinds = [_name(at(item, "type")) for item in items]
        extras = [what for kind, what in _BILLED_APART.items() if kind in kinds]
        extras += ["a container" for item in items if at(item, "environment", "container_id")]
        if isinstance(tools := at(self.request, "toolconfig", "tools"), list):
            extras += [_OWN_TOOLS for tool in tools if at(tool, "systemTool")]
        if what := next(iter(extras), self._extra):
            raise _Unpriced(f"the provider bills {what} apart from the tokens")
        pages = sum(at(item, "action", "type") in ("open_page", "find_in_page") for item in items)
        grounded = self.usage.get("grounding_tool_count")
        web = (
            self._searches
            or kinds.count("web_search_call") - pages
            or (isinstance(grounded, list) and sum(_count(at(each, "count")) for each in grounded))
            or at(self.request, "web_search_options") is not None
            or bool(_ALWAYS_SEARCHES.search(self.model or ""))
        )
        # Before its third version, Gemini bills a prompt once however many searches it makes.
        web = (
            bool(web)
            if re.search(r"gemini-[12]\.", self.model or "")
            else _count(1 if web is True else web)
        )
        counts = {"web_searches": int(web), "storage_searches": kinds.count("file_search_call")}
        return {unit: count for unit, count in counts.items() if count}

    def inferences(self) -> Iterator[tuple[str | None, Object]]:
        """Give the model and the usage of each. Anthropic's total leaves some of them out."""
        steps = self.usage.get("iterations")
        steps = (
            [each for each in steps if isinstance(each, dict)] if isinstance(steps, list) else []
        )
        if any(each.get("type") in ("message", "fallback_message") for each in steps):
            rest = {"server_tool_use": self.usage.get("server_tool_use")}
            yield self.model, {**dict.fromkeys(_MESSAGES.required, 0), **rest}
        else:
            yield self.model, self.usage
        for step in steps:
            yield _name(step.get("model")) or self.model, step


def usage_of(url: str, request: Any, body: object) -> Object:
    """Give a reply's tokens and cost. If `costUsd` is None, `unpriced` says why."""
    reply = _Reply(url, request, body)
    parts = [(model, *_extracted(usage, urlsplit(url).path)) for model, usage in reply.inferences()]
    totals = {
        name: sum(vars(usage).get(unit, 0) for _, usage, _ in parts)
        for name, unit in (
            ("in", "input_tokens"),
            ("out", "output_tokens"),
            ("cacheRead", "cache_read_tokens"),
            ("cacheWrite", "cache_write_tokens"),
        )
    }
    is_counted = any(totals.values()) and all(is_sound for _, _, is_sound in parts)
    totals["in"] = max(0, totals["in"] - totals["cacheRead"] - totals["cacheWrite"])
    found: Object = {**totals, "model": reply.model, "costUsd": _stated(reply), "stop": reply.stop}
    try:
        if found["costUsd"] is None:
            if not (is_counted and reply.is_whole):
                raise _Unpriced("the reply has no full count of its tokens")
            vars(parts[0][1]).update(reply.searches())
            found["costUsd"] = sum(_price(reply, model, usage) for model, usage, _ in parts)
    except _Unpriced as why:
        found["unpriced"] = str(why)
    return found


def _stated(reply: _Reply) -> float | None:
    """Give the cost that OpenRouter, Perplexity or xAI states, with that of the user's own key."""
    usage = reply.usage
    parts: list[Any] = [at(usage, "cost", "total_cost") or usage.get("cost")]
    if type(ticks := usage.get("cost_in_usd_ticks")) is int and 0 <= ticks < 2**63:
        parts = [ticks / _TICKS_PER_DOLLAR]
    if usage.get("is_byok"):
        parts.append(at(usage, "cost_details", "upstream_inference_cost"))
    if all(type(part) in (int, float) and 0 <= part <= _MOST_DOLLARS for part in parts):
        return float(sum(parts)) or None
    return None


def _shape_of(usage: Object) -> _Shape:
    for shape in (_GEMINI, _CONVERSE, _CHAT):
        if not usage.keys().isdisjoint(shape.required):
            return shape
    if at(usage, "input_tokens_details", "text_tokens") is not None:
        return _IMAGES
    if "input_token_details" in usage:
        return _AUDIO
    return _RESPONSES if "input_tokens_details" in usage else _MESSAGES


def _extracted(reported: Object, path: str) -> tuple["Usage", bool]:
    """Give the usage in the units of genai-prices, and whether every count in it made sense."""
    from genai_prices import Usage, extract_usage

    if "total_input_tokens" in reported:
        reported = {
            new: _as_gemini(reported[old]) for old, new in _AS_IN_GEMINI.items() if old in reported
        }
    shape, flaws = _shape_of(reported), list[str]()
    has_output = not re.search(r"/embed(dings)?\Z|embed[^/]*/invoke\Z", path)
    given = ({} if has_output else {"completion_tokens": 0}) | reported
    flaws += [name for name in shape.required if name not in given]
    counts = _with_sound_counts(dict.fromkeys(shape.required, 0) | given, flaws, 4)
    if shape is _CHAT:
        # xAI and Google bill reasoning as output, but show it only in the total.
        beyond_prompt = counts.get("total_tokens", 0) - counts["prompt_tokens"]
        counts["completion_tokens"] = max(counts["completion_tokens"], beyond_prompt)
    try:
        document = {"usage": counts, "usageMetadata": counts, "response": {"usage": counts}}
        usage = extract_usage(document, provider_id=shape.provider, api_flavor=shape.flavor).usage
    except (ValueError, TypeError, AttributeError):
        return Usage(), False
    more = {unit: at(counts, *place) for unit, place in _ALSO_IN_CHAT.items() if shape is _CHAT}
    # These routes need not say that what they make is no text.
    if made := re.search(r"/(image)s/\w+\Z|/(audio)/speech\Z", path):
        text = vars(usage).get("output_text_tokens") or 0
        more[f"output_{made[1] or made[2]}_tokens"] = counts.get("output_tokens", 0) - text
    vars(usage).update({unit: count for unit, count in more.items() if _count(count)})
    return usage, not flaws


def _as_gemini(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return [
        {"modality": str(at(each, "modality")).upper(), "tokenCount": at(each, "tokens")}
        for each in value
    ]


def _with_sound_counts(value: Any, flaws: list[str], depth: int, name: str = "") -> Any:
    """Copy `value` with 0 for each count that cannot be one, and add its name to `flaws`."""
    if _COUNT.fullmatch(name) and name != "grounding_tool_count":
        flaws += [] if value is None or value is _count(value) else [name]
        return _count(value)
    if isinstance(value, dict) and depth:
        return {key: _with_sound_counts(item, flaws, depth - 1, key) for key, item in value.items()}
    if isinstance(value, list) and depth:
        return [_with_sound_counts(item, flaws, depth - 1) for item in value]
    return value


def _count(value: object) -> int:
    return value if type(value) is int and 0 <= value <= _MOST_TOKENS else 0


def _name(value: object) -> str | None:
    return value[:_NAME_CHARACTERS] if isinstance(value, str) and value else None


def _price(reply: _Reply, model: str | None, usage: "Usage") -> float:
    if reply.is_local:
        raise _Unpriced("Ollama states no price")
    context = reply.context if model == reply.model else {}
    priced = _priced(reply, model, usage, context)
    for name, value in context.items():
        others = {key: it for key, it in context.items() if key != name}
        if priced.model_price == _priced(reply, model, usage, others).model_price:
            raise _Unpriced(f"no price is known for {model} with {name} {value}")
    for unit, price in _SEARCH_PRICES.items():
        if vars(usage).get(unit) and getattr(priced.model_price, price) is None:
            raise _Unpriced(f"no price is known for the searches of {model}")
    # The price list also names models that it has no price for.
    if not (priced.total_price or (model or "").endswith(":free")) and any(vars(usage).values()):
        raise _Unpriced(f"no price is known for {model}")
    is_regional = (reply.usage.get("inference_geo") or reply.request.get("inference_geo")) == "us"
    is_regional |= bool(_REGIONAL_HOST.fullmatch(urlsplit(reply.url).hostname or ""))
    costs_more = is_regional and not _SAME_EVERYWHERE.search(model or "")
    return float(priced.total_price) * (_REGIONAL_FACTOR if costs_more else 1)


def _priced(
    reply: _Reply, model: str | None, usage: "Usage", context: dict[str, str]
) -> "PriceCalculation":
    from genai_prices import calc_price

    asked, _, routed_to = (_name(at(reply.request, "model")) or "").rpartition(":")
    tries: list[tuple[str | None, Object]] = [(model, {"provider_api_url": reply.url})]
    if model == reply.model and re.search("/model/|^https://bedrock-", reply.url):
        named = reply.path_model or _name(reply.request.get("model"))
        tries.insert(0, (named, {"provider_id": "aws"}))
    if urlsplit(reply.url).hostname == "router.huggingface.co":
        tries.append((asked, {"provider_id": f"huggingface_{routed_to}"}))
    else:
        # A server that is no known provider may be a proxy, so the model's name alone decides.
        tries += [(model, {"provider_id": reply.provider or None}), (model, {})]
    for name, provider in tries:
        with suppress(LookupError):
            try:
                return calc_price(usage, name or "?", price_context=context, **provider)
            except ValueError:
                raise _Unpriced("the reply's counts of tokens contradict each other") from None
    raise _Unpriced(f"no price is known for {model}" if model else "no model is named")
