"""OpenAI's chat completions format, which most other servers speak too."""

import json
from typing import Any

from endpoints import Endpoint
from shapes import CACHED, Object, Prompt, count, native_of, parts_of, text_of, tool_call

STREAMED = {"stream": True, "stream_options": {"include_usage": True}}

_STOPS = {"length": "length", "content_filter": "refusal"}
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
    content = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": part.ref("data-uri")}}
        for part in parts
    ]
    return [{"role": "user", "content": content}]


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


def reply(body: Object) -> Object:
    choice, usage = body["choices"][0], body.get("usage")
    message, finish = choice["message"], text_of(choice.get("finish_reason"))
    if finish == "error":
        raise ValueError("the model failed in mid-reply")
    content, refusal = message.get("content"), text_of(message.get("refusal"))
    if isinstance(content, list):
        content = "".join(text_of(part.get("text")) for part in content)
    calls = [_call(call) for call in message.get("tool_calls") or ()]
    read = count(usage, "prompt_tokens_details", "cached_tokens")
    written = count(usage, "prompt_tokens_details", "cache_write_tokens")
    return {
        "text": text_of(content) or refusal,
        "tool_calls": calls,
        "stop": "refusal" if refusal else _STOPS.get(finish, "tool_calls" if calls else "end"),
        "usage": {
            "in": max(0, count(usage, "prompt_tokens") - read - written),
            "out": count(usage, "completion_tokens"),
            "cacheRead": read,
            "cacheWrite": written,
        },
        "model": text_of(body.get("model")),
        "native": {name: message[name] for name in _REASONING if message.get(name)},
    }


def _call(sent: Object) -> Object:
    function = sent.get("function") or {}
    call = tool_call(sent.get("id"), function.get("name"), function.get("arguments"))
    # Gemini signs each call here, and refuses a history without the signature.
    if "extra_content" in sent:
        call["native"] = {"extra_content": sent["extra_content"]}
    return call
