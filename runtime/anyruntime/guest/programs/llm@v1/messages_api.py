"""Anthropic's Messages format."""

from typing import Any

from endpoints import Endpoint
from shapes import CACHED, Object, Prompt, count, listed, native_of, parts_of, text_of, tool_call

DEFAULT_MAX_TOKENS = 16_000
STREAMED = {"stream": True}
REASONING = ("thinking", "redacted_thinking")

_STOPS = {
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded", "server_timeout"), "length"),
    **dict.fromkeys(("pause_turn", "compaction"), "pause"),
    "refusal": "refusal",
    "tool_use": "tool_calls",
    "schema_enforcement_failed": "invalid",
}
_PLAIN_ENDS = ("", "end_turn", "stop_sequence")


def request(endpoint: Endpoint, prompt: Prompt) -> Object:
    turns: list[Object] = []
    for message in prompt.messages:
        role = "assistant" if message["role"] == "assistant" else "user"
        blocks = blocks_of(message)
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


def blocks_of(message: Object) -> list[Object]:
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
    return {"type": "image" if part.mime.startswith("image/") else "document", "source": source}


def reply(body: Object, asked: Object) -> Object:
    sent, usage, reason = body["content"], body.get("usage"), text_of(body.get("stop_reason"))
    blocks = [_block(block) if isinstance(block, str) else block for block in listed(sent)]
    calls = [
        tool_call(block.get("id"), block.get("name"), block.get("input"))
        for block in blocks
        if block["type"] == "tool_use"
    ]
    # A reason that we do not know may be one more that forbids running the calls.
    stop = _STOPS.get(reason, "invalid" if calls and reason not in _PLAIN_ENDS else "end")
    # Reasoning is signed, and a server's own tools are part of the turn.
    is_special = any(block["type"] not in ("text", "tool_use") for block in blocks)
    goes_back = stop == "pause" or (is_special and blocks[-1]["type"] not in REASONING)
    sendable: list[Object] = [
        block | {"input": {}} if isinstance(block.get("input"), str) else block
        for block in blocks
        if block["type"] != "text" or block["text"].strip()
    ]
    return {
        "text": "".join(block["text"] for block in blocks if block["type"] == "text"),
        "tool_calls": calls,
        "thinking": "".join(text_of(block.get("thinking")) for block in blocks),
        "stop": stop,
        "reason": reason,
        "usage": {
            "in": count(usage, "input_tokens"),
            "out": count(usage, "output_tokens"),
            "cacheRead": count(usage, "cache_read_input_tokens"),
            "cacheWrite": count(usage, "cache_creation_input_tokens"),
        },
        "model": text_of(body.get("model")),
        "native": sendable if goes_back else None,
    }
