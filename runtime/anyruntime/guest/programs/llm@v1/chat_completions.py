"""OpenAI's chat completions format, which most other servers speak too."""

import json
from typing import Any

from endpoints import Endpoint
from shapes import CACHED, Object, Prompt, count, listed, native_of, parts_of, text_of, tool_call

STREAMED = {"stream": True, "stream_options": {"include_usage": True}}

# OpenAI's own reasons, and those that gateways pass on from the providers behind them.
_STOPS = {
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
    **dict.fromkeys(("content_filter", "refusal", "safety", "recitation"), "refusal"),
    **dict.fromkeys(("blocklist", "prohibited_content", "spii"), "refusal"),
    **dict.fromkeys(("schema_enforcement_failed", "malformed_function_call"), "invalid"),
    **dict.fromkeys(("malformed_response", "unexpected_tool_call"), "invalid"),
    "too_many_tool_calls": "invalid",
    **dict.fromkeys(("error", "abort", "insufficient_system_resource"), "failed"),
    **dict.fromkeys(("tool_calls", "tool_call", "function_call", "tool_use"), "tool_calls"),
    "pause_turn": "pause",
}
_GRAVEST_FIRST = ("failed", "invalid", "refusal", "length", "pause", "tool_calls", "end")
_REASON_FIELDS = ("finish_reason", "native_finish_reason")
_THOUGHTS = ("thinking", "reasoning")
_REASONING = ("reasoning_details", "reasoning_content")


def request(endpoint: Endpoint, prompt: Prompt) -> Object:
    turns = [{"role": "system", "content": prompt.system}] if prompt.system else []
    turns += _turns(prompt.messages, endpoint.provider)
    body: Object = {"model": endpoint.model, "messages": turns, "stream": False}
    if prompt.max_tokens:
        limit = "max_completion_tokens" if endpoint.provider == "openai" else "max_tokens"
        body[limit] = prompt.max_tokens
    if prompt.tools:
        body["tools"] = [{"type": "function", "function": tool} for tool in prompt.tools]
    # Other models are cached without being asked.
    if endpoint.provider == "openrouter" and "anthropic/" in endpoint.model:
        body |= CACHED
    return body


def _turns(messages: list[Object], provider: str) -> list[Object]:
    turns: list[Object] = []
    # Gathered into one message: some chat templates refuse two from the user in a row, and a
    # tool's images may come only from the user, after all the results.
    from_user: list[Any] = []
    for message in messages:
        parts = parts_of(message)
        text = "\n\n".join(part for part in parts if isinstance(part, str))
        if message["role"] == "tool":
            turns.append({"role": "tool", "tool_call_id": message["tool_call_id"], "content": text})
            from_user += [part for part in parts if not isinstance(part, str)]
        elif message["role"] != "assistant":
            from_user += parts
        elif text or message.get("tool_calls"):
            turns += [*_user(from_user), _assistant(message, text, provider)]
            from_user = []
    return turns + _user(from_user)


def _user(parts: list[Any]) -> list[Object]:
    if all(isinstance(part, str) for part in parts):
        return [{"role": "user", "content": "\n\n".join(parts)}] if parts else []
    return [{"role": "user", "content": [_part(part) for part in parts]}]


def _part(part: Any) -> Object:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.mime.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": part.ref("data-uri")}}
    file = {"filename": part.name or "file.pdf", "file_data": part.ref("data-uri")}
    return {"type": "file", "file": file}


def _assistant(message: Object, text: str, provider: str) -> Object:
    turn: Object = {"role": "assistant", "content": text, **(native_of(message, provider) or {})}
    if calls := message.get("tool_calls"):
        turn["tool_calls"] = [
            {
                "id": call["id"],
                "type": "function",
                "function": {
                    "name": call["name"],
                    "arguments": json.dumps(call["arguments"], ensure_ascii=False),
                },
                **call.get("native", {}),
            }
            for call in calls
        ]
    return turn


def reply(body: Object, asked: Object) -> Object:
    # Unless alternatives were asked for, several choices are one reply: text here, calls there.
    choices = body["choices"][:1] if count(asked, "n") > 1 else body["choices"]
    messages = [choice["message"] for choice in choices]
    reasons = [text_of(choice.get(name)) for choice in choices for name in _REASON_FIELDS]
    reason = min(reasons, key=lambda it: _GRAVEST_FIRST.index(_stop_of(it)))
    if _stop_of(reason) == "failed" or not (reason or any(messages)):
        raise ValueError("the model failed in mid-reply")
    parts = [part for message in messages for part in listed(message.get("content"))]
    thoughts = [it for it in parts if isinstance(it, dict) and it.get("type") in _THOUGHTS]
    thoughts += [it.get("reasoning_content") or it.get("reasoning") for it in messages]
    refusal = _text_in([it.get("refusal") for it in messages + parts if isinstance(it, dict)])
    return {
        "text": _text_in([part for part in parts if part not in thoughts or isinstance(part, str)])
        or refusal,
        "tool_calls": [
            _call(call)
            for message in messages
            for call in listed(message.get("tool_calls") or message.get("function_call"))
        ],
        "thinking": _text_in(thoughts),
        "stop": "refusal" if refusal else _stop_of(reason),
        "reason": reason,
        "usage": _usage(body.get("usage")),
        "model": text_of(body.get("model")),
        "native": {name: it[name] for it in messages for name in _REASONING if it.get(name)},
    }


def _stop_of(reason: str) -> str:
    """Gemini puts words of its own before the reason."""
    return _STOPS.get(reason.rpartition(" ")[2].lower(), "end")


def _text_in(value: Any) -> str:
    if isinstance(value, dict):
        return _text_in(value.get("text") or value.get("thinking"))
    return "".join(map(_text_in, value)) if isinstance(value, list) else text_of(value)


def _usage(usage: Any) -> Object:
    prompt = count(usage, "prompt_tokens")
    read = count(usage, "prompt_tokens_details", "cached_tokens")
    written = count(usage, "prompt_tokens_details", "cache_write_tokens")
    # xAI and Google show reasoning only in the total.
    rest = count(usage, "total_tokens") - prompt if prompt else 0
    return {
        "in": max(0, prompt - read - written),
        "out": max(count(usage, "completion_tokens"), rest),
        "cacheRead": read,
        "cacheWrite": written,
    }


def _call(sent: Object) -> Object:
    function = sent.get("function") or sent
    call = tool_call(sent.get("id"), function.get("name"), function.get("arguments"))
    # Gemini signs each call here, and refuses a history without the signature.
    if "extra_content" in sent:
        call["native"] = {"extra_content": sent["extra_content"]}
    return call
