"""One chat() over Anthropic Messages and OpenAI-compatible chat completions.

A message is {"role": "user", "content"}, {"role": "tool", "tool_call_id", "content", "is_error"?},
or the "message" of an earlier reply. Content is text, or a list of texts and image Blobs.
A tool is {"name", "description", "parameters": a JSON Schema}.

anyrt's shape works too: chat(messages, system="", tier="codegen", tools=None, max_tokens=None),
where a message is {"role", "parts"}, returns {parts, stop, usage}.
"""

import re
from typing import TYPE_CHECKING, Any

import chat_completions
import messages_api
from delivery import LlmError, deliver
from endpoints import Endpoint, endpoint_of
from shapes import Object, Prompt

if TYPE_CHECKING:
    from anyruntime.guest.spans import span

__all__ = ["LlmError", "chat"]

_tools_need_no_reasoning: set[str] = set()
_cannot_stream: set[Endpoint] = set()


def chat(messages: str | list[Object], *args: Any, **named: Any) -> Object:
    """chat(messages, "PROVIDER:NAME", system=, tools=) returns {text, tool_calls, stop, message}.

    The reply also has `usage` and `model`. A tool call is {id, name, arguments, error}. `stop` is
    end, tool_calls, length, refusal, pause (send the message back, to go on) or invalid (`flaw`
    says why, and there are no calls).
    It also takes max_tokens, base_url, credential, options and stream. With a `base_url`, no key
    is sent unless `credential` names its ref. `options` are added to the request as they are.
    With `stream`, a console shows the reply as it comes.
    Given a `tier`, or messages of `parts`, it answers in anyrt's shape.
    Raises LlmError, whose `.kind` is auth, overflow, unavailable or rejected.
    """
    has_parts = not isinstance(messages, str) and any(
        "parts" in message and "content" not in message for message in messages
    )
    if not (has_parts or "tier" in named):
        return _chat_with(messages, *args, **named)
    # An import is an effect, which other callers are spared.
    import tiers

    return tiers.chat(_negotiate, messages, *args, **named)


def _chat_with(
    messages: str | list[Object],
    model: str,
    *,
    system: str | None = None,
    tools: list[Object] | None = None,
    max_tokens: int | None = None,
    base_url: str | None = None,
    credential: str | None = None,
    options: Object | None = None,
    stream: bool = False,
) -> Object:
    endpoint = endpoint_of(model, base_url, credential)
    history = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    prompt = Prompt(history, system, tools or [], max_tokens, stream)
    with span("llm.chat", kind="getter", input={"model": model, "messages": len(history)}) as call:
        reply = _negotiate(endpoint, prompt, options or {})
        call.output = {name: reply[name] for name in ("model", "stop", "usage")}
    del reply["thinking"]
    return reply


def _negotiate(endpoint: Endpoint, prompt: Prompt, options: Object) -> Object:
    """Some requests are refused for a reason that the refusal tells us how to remove."""
    try:
        return _ask(endpoint, prompt, options)
    except LlmError as error:
        complaint = str(error) if error.kind == "rejected" and not error.is_final else ""
        if _is_streamed(endpoint, prompt) and re.search(r"(?i)\bstream", complaint):
            _cannot_stream.add(endpoint)
            return _negotiate(endpoint, prompt, options)
        if "reasoning_effort to 'none'" in complaint and "reasoning_effort" not in options:
            _tools_need_no_reasoning.add(endpoint.model)
        elif "thinking" in complaint and any("native" in message for message in prompt.messages):
            plain = [{**message, "native": None} for message in prompt.messages]
            prompt = prompt._replace(messages=plain)
        else:
            raise
    return _ask(endpoint, prompt, options)


def _is_streamed(endpoint: Endpoint, prompt: Prompt) -> bool:
    return prompt.stream and endpoint not in _cannot_stream


def _ask(endpoint: Endpoint, prompt: Prompt, options: Object) -> Object:
    wire: Any = messages_api if endpoint.provider == "anthropic" else chat_completions
    body = wire.request(endpoint, prompt)
    if prompt.tools and endpoint.model in _tools_need_no_reasoning:
        body["reasoning_effort"] = "none"
    if _is_streamed(endpoint, prompt):
        body |= wire.STREAMED
    body |= options
    reply = deliver(endpoint, body, lambda sent: wire.reply(sent, body))
    _settle(reply, reply.pop("reason"))
    reply["model"] = reply["model"] or endpoint.model
    _name_calls(reply["tool_calls"], prompt.messages)
    reply["message"] = {
        "role": "assistant",
        "content": reply["text"],
        "tool_calls": reply["tool_calls"],
    }
    if native := reply.pop("native"):
        reply["message"]["native"] = {endpoint.provider: native}
    return reply


def _settle(reply: Object, reason: str) -> None:
    """Makes `stop` agree with the calls, and takes out any that must not run."""
    stop = reply["stop"]
    if stop == "invalid":
        reply |= {"text": "", "flaw": f"its provider stopped it with {reason[:80]!r}"}
    elif stop == "tool_calls" and not reply["tool_calls"]:
        reply |= {"stop": "invalid", "flaw": "it ended for a tool call, but held none"}
    elif stop in ("end", "pause") and reply["tool_calls"]:
        reply["stop"] = "tool_calls"
    if reply["stop"] in ("invalid", "refusal"):
        reply |= {"tool_calls": [], "native": None}


def _name_calls(calls: list[Object], history: list[Object]) -> None:
    """Local servers leave ids out or repeat them, and a result must name exactly one call."""
    taken = {call["id"] for message in history for call in message.get("tool_calls", ())}
    for call in calls:
        number = len(taken)
        while not call["id"] or call["id"] in taken:
            call["id"], number = f"call{number:05}", number + 1
        taken.add(call["id"])
