"""The tokens and price of a model call, read from its response. The server is not trusted."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from anyruntime.model.values import Object, loads

_MOST_TOKENS = 10**9
_NAME_CHARACTERS = 200
_MODEL_IN_PATH = re.compile(r"/models/([^/:?]+):")
_STOP_REASONS: tuple[tuple[str | int, ...], ...] = (
    ("stop_reason",),
    ("delta", "stop_reason"),
    ("choices", 0, "finish_reason"),
    ("candidates", 0, "finishReason"),
    ("incomplete_details", "reason"),
)
_LINE_END = re.compile(r"\r\n|\r|\n")


def documents_in(body: object) -> list[Object]:
    """The objects of a JSON body, of JSON lines, or of a stream of server-sent events."""
    if not isinstance(body, str):
        return []
    text = body.removeprefix("\ufeff")
    found: list[Any] = []
    for candidate in [text] if text.lstrip().startswith(("{", "[")) else _event_data(text):
        # Some servers put no blank line between events.
        found += _values_in(candidate) or [
            value for line in _LINE_END.split(candidate) for value in _values_in(line)
        ]
    return [document for document in found if isinstance(document, dict)]


def _values_in(text: str) -> list[Any]:
    try:
        value = loads(text)
    except (ValueError, RecursionError):
        return []
    return value if isinstance(value, list) else [value]


def _event_data(stream: str) -> list[str]:
    events: list[list[str]] = [[]]
    for line in _LINE_END.split(stream):
        if line.startswith("data:"):
            events[-1].append(line.removeprefix("data:"))
        elif not line and events[-1]:
            events.append([])
    return ["\n".join(lines) for lines in events]


def at(value: Any, *path: str | int) -> Any:
    """What lies at `path`, or None if the value has another shape."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def usage_of(url: str, request: Any, body: object) -> Object:
    """`costUsd` is None unless both the counts and the model's price are known."""
    reported: Object = {}
    model = _name(at(request, "model")) or _name(at(_MODEL_IN_PATH.findall(url), 0))
    stop, is_whole = None, True
    for document in documents_in(body):
        kind = _name(document.get("type")) or ""
        if kind in ("message_start", "message_delta"):
            # Only the closing event of Anthropic's stream has the real count of output.
            is_whole = kind == "message_delta"
        message: Any = document
        if kind == "message_start" or kind.startswith("response."):
            message = document.get("message") or document.get("response")
        if isinstance(usage := at(message, "usage") or at(message, "usageMetadata"), dict):
            reported.update({name: value for name, value in usage.items() if value is not None})
        model = _name(at(message, "model") or at(message, "modelVersion")) or model
        for path in _STOP_REASONS:
            stop = _name(at(message, *path)) or stop
    counts = _counts(reported, has_output=not urlsplit(url).path.endswith("/embeddings"))
    tokens = {name: count if _is_count(count) else 0 for name, count in counts.items()}
    is_known = is_whole and all(map(_is_count, counts.values())) and any(tokens.values())
    cost = _price(url, model, tokens) if is_known and model else None
    del tokens["cacheWrite1h"]
    return {**tokens, "model": model, "costUsd": cost, "stop": stop}


def _counts(usage: Object, *, has_output: bool) -> Object:
    if "promptTokenCount" in usage:
        prompt, read = usage["promptTokenCount"], usage.get("cachedContentTokenCount", 0)
        prompt = _sum(prompt, usage.get("toolUsePromptTokenCount", 0))
        out = _sum(usage.get("candidatesTokenCount", 0), usage.get("thoughtsTokenCount", 0))
        return _split(prompt, out, usage.get("totalTokenCount"), read, 0)
    if not usage.keys().isdisjoint(("prompt_tokens", "completion_tokens")):
        prompt, details = usage.get("prompt_tokens"), usage.get("prompt_tokens_details")
        out = usage.get("completion_tokens", None if has_output else 0)
    elif "input_tokens_details" in usage:
        prompt, details = usage.get("input_tokens"), usage["input_tokens_details"]
        out = usage.get("output_tokens")
    else:
        # Anthropic alone counts cached tokens apart from the input.
        return {
            "in": usage.get("input_tokens"),
            "out": usage.get("output_tokens"),
            "cacheRead": usage.get("cache_read_input_tokens", 0),
            "cacheWrite": usage.get("cache_creation_input_tokens", 0),
            "cacheWrite1h": at(usage, "cache_creation", "ephemeral_1h_input_tokens") or 0,
        }
    read, written = (at(details, name) or 0 for name in ("cached_tokens", "cache_write_tokens"))
    return _split(prompt, out, usage.get("total_tokens"), read, written)


def _split(prompt: Any, out: Any, total: Any, read: Any, written: Any) -> Object:
    """For a `prompt` that includes its cached tokens."""
    if all(map(_is_count, (prompt, out, total))):
        # xAI and Google bill reasoning as output, but show it only in the total.
        out = max(out, total - prompt)
    return {
        "in": prompt - read - written if all(map(_is_count, (prompt, read, written))) else None,
        "out": out,
        "cacheRead": read,
        "cacheWrite": written,
        "cacheWrite1h": 0,
    }


def _sum(*counts: Any) -> int | None:
    return sum(counts) if all(map(_is_count, counts)) else None


def _is_count(value: object) -> bool:
    return type(value) is int and 0 <= value <= _MOST_TOKENS


def _name(value: object) -> str | None:
    return value[:_NAME_CHARACTERS] if isinstance(value, str) else None


def _price(url: str, model: str, tokens: dict[str, int]) -> float | None:
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=tokens["in"] + tokens["cacheRead"] + tokens["cacheWrite"],
        output_tokens=tokens["out"],
        cache_read_tokens=tokens["cacheRead"],
        cache_write_tokens=tokens["cacheWrite"],
        cache_write_1h_tokens=tokens["cacheWrite1h"],
    )
    # A server that is no known provider may be a proxy, so the model's name alone decides.
    providers: list[Object] = [{"provider_api_url": url}, {}]
    for provider in providers:
        with suppress(LookupError, ValueError):
            cost = float(calc_price(usage, model, **provider).total_price)
            # The price list also names models that it has no price for.
            return cost if cost > 0 or model.endswith(":free") else None
    return None
