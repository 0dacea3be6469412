"""Anthropic's Messages format."""

from typing import Any

from endpoints import Endpoint
from shapes import CACHED, Object, Prompt, count, native_of, parts_of, text_of, tool_call

DEFAULT_MAX_TOKENS = 16_000
STREAMED = {"stream": True}

_STOPS = {"max_tokens": "length", "model_context_window_exceeded": "length", "refusal": "refusal"}
_REASONING = ("thinking", "redacted_thinking")


def request(endpoint: Endpoint, prompt: Prompt) -> Object:
    turns: list[Object] = []
    for message in prompt.messages:
        role = "assistant" if message["role"] == "assistant" else "user"
        blocks = _blocks(message)
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    # The last mark writes the cache; the one before it reads what the previous call wrote.
    for turn in [turn for turn in turns if turn["role"] == "user"][-2:]:
        turn["content"][-1] |= CACHED
    body = {
        "model": endpoint.model,
        "max_tokens": prompt.max_tokens or DEFAULT_MAX_TOKENS,
        "messages": turns,
    }
    if prompt.system:
        body["system"] = [{"type": "text", "text": prompt.system, **CACHED}]
    if prompt.tools:
        body["tools"] = [
            {
                "name": tool["name"],
                "description": tool.get("description", ""),
                "input_schema": tool["parameters"],
            }
            for tool in prompt.tools
        ]
    return body


def _blocks(message: Object) -> list[Object]:
    if native := native_of(message, "anthropic"):
        return [*native]
    blocks = [_block(part) for part in parts_of(message)]
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": blocks}
        return [result | {"is_error": bool(message.get("is_error"))}]
    return blocks + [
        {"type": "tool_use", "id": call["id"], "name": call["name"], "input": call["arguments"]}
        for call in message.get("tool_calls", ())
    ]


def _block(part: Any) -> Object:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.mime, "data": part.ref()}
    return {"type": "image", "source": source}


def reply(body: Object) -> Object:
    blocks, usage = body["content"], body.get("usage")
    calls = [
        tool_call(block.get("id"), block.get("name"), block.get("input"))
        for block in blocks
        if block["type"] == "tool_use"
    ]
    is_signed = any(block["type"] in _REASONING for block in blocks)
    sendable = [
        block | {"input": {}} if isinstance(block.get("input"), str) else block
        for block in blocks
        if block["type"] != "text" or block["text"].strip()
    ]
    return {
        "text": "".join(block["text"] for block in blocks if block["type"] == "text"),
        "tool_calls": calls,
        "stop": _STOPS.get(text_of(body.get("stop_reason")), "tool_calls" if calls else "end"),
        "usage": {
            "in": count(usage, "input_tokens"),
            "out": count(usage, "output_tokens"),
            "cacheRead": count(usage, "cache_read_input_tokens"),
            "cacheWrite": count(usage, "cache_creation_input_tokens"),
        },
        "model": text_of(body.get("model")),
        "native": sendable if is_signed and blocks[-1]["type"] not in _REASONING else None,
    }
