"""anyrt's shape of a chat: messages made of parts, and a model named by its tier."""

import base64
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import messages_api
from delivery import LlmError
from endpoints import Endpoint
from shapes import File, Object, Prompt, listed

if TYPE_CHECKING:
    from anyruntime.guest.blobs import Blob
    from anyruntime.guest.facades import Config
    from anyruntime.guest.spans import span

    config: Config

Ask = Callable[[Endpoint, Prompt, Object], Object]

MOST_PAUSES = 10

_PATHS = {"anthropic": "/v1/messages", "openai-compat": "/chat/completions"}
_DIALECTS = {"api.openai.com": "openai", "openrouter.ai": "openrouter"}
_STOPS = {"tool_calls": "tool", "length": "length", "pause": "length"}
_FIELDS = {
    "text": ("text",),
    "thinking": (),
    "file": ("media_type", "data"),
    "tool_call": ("id", "name"),
    "tool_result": ("call_id",),
}
_ONLY_FROM = {"tool_call": "assistant", "thinking": "assistant", "tool_result": "user"}


def chat(
    ask: Ask,
    /,
    messages: str | list[Object],
    system: str = "",
    tier: str = "codegen",
    tools: list[Object] | None = None,
    max_tokens: int | None = None,
) -> Object:
    given = [{"role": "user", "parts": messages}] if isinstance(messages, str) else messages
    with span("llm.chat", kind="getter", input={"tier": tier, "messages": len(given)}) as call:
        endpoint = _endpoint_of(tier)
        history = [message for each in given for message in _messages(each)]
        prompt = Prompt(history, system, [_tool(tool) for tool in tools or ()], max_tokens)
        replies = [ask(endpoint, prompt, {})]
        # This shape has no word for a pause, so the turn is seen through here.
        while replies[-1]["stop"] == "pause" and len(replies) <= MOST_PAUSES:
            history.append(replies[-1]["message"])
            replies.append(ask(endpoint, prompt, {}))
        last = replies[-1]
        if last["stop"] == "invalid":
            raise LlmError("rejected", f"the reply was discarded: {last['flaw']}", is_final=True)
        usage = {name: sum(reply["usage"][name] for reply in replies) for name in last["usage"]}
        ending = {"stop": _STOPS.get(last["stop"], "done"), "usage": usage}
        call.output = {"model": last["model"], **ending}
    return {"parts": [part for reply in replies for part in _parts(reply)], **ending}


def _endpoint_of(tier: str) -> Endpoint:
    key = f"llm.tier.{tier}"
    match config.get(key):
        case {"provider": str(provider), "model": str(model), "base_url": str(base)} as found if (
            provider in _PATHS and model and isinstance(found.get("api_key_ref") or "", str)
        ):
            base, ref = base.rstrip("/"), found.get("api_key_ref")
        case _:
            raise ValueError(
                f"{key} must be {{provider, model, base_url, api_key_ref}}, with the provider "
                f"{' or '.join(_PATHS)}. Change it: anyconsole config set {key} JSON"
            )
    if provider == "anthropic":
        return Endpoint(provider, model, base.removesuffix("/v1") + _PATHS[provider], ref)
    dialect = _DIALECTS.get(urlsplit(base).netloc, "compatible")
    return Endpoint(dialect, model, base + _PATHS[provider], ref)


def _tool(tool: Object) -> Object:
    schema = tool.get("input_schema") or {"type": "object", "properties": {}}
    return {"name": tool["name"], "description": tool.get("description", ""), "parameters": schema}


def _messages(given: Object) -> list[Object]:
    role = given.get("role")
    if role not in ("user", "assistant"):
        raise ValueError(f"a role is user or assistant, not {role!r:.80}; `system` is an argument")
    parts = [_checked(part, role) for part in listed(given.get("parts", given.get("content")))]
    message: Object = {"role": role, "content": _content(parts)}
    if role == "user":
        # Providers want each result straight after its call.
        return [*(_result(part) for part in parts if part["type"] == "tool_result"), message]
    message["tool_calls"] = [_call(part) for part in parts if part["type"] == "tool_call"]
    native: Object = {}
    for part in parts:
        native |= part.get("native", {}) if part["type"] == "thinking" else {}
    if "anthropic" in native:
        native["anthropic"] = native["anthropic"] + messages_api.blocks_of(message)
    return [message | ({"native": native} if native else {})]


def _checked(given: Any, role: str) -> Object:
    part = {"type": "text", "text": given} if isinstance(given, str) else given
    if not isinstance(part, dict) or part.get("type") not in _FIELDS:
        raise ValueError(f"a part has a type, one of {', '.join(_FIELDS)}; not {part!r:.80}")
    kind = part["type"]
    if missing := [name for name in _FIELDS[kind] if part.get(name) is None]:
        raise ValueError(f"a {kind} part needs {' and '.join(missing)}")
    if _ONLY_FROM.get(kind, role) != role:
        raise ValueError(f"a {kind} part belongs in a message of the {_ONLY_FROM[kind]}")
    return part


def _content(parts: list[Object]) -> list[Any]:
    shown = (part for part in parts if part["type"] in ("text", "file"))
    return [part["text"] if part["type"] == "text" else _file(part) for part in shown]


def _file(part: Object) -> str | File:
    kind, data, name = part["media_type"].partition(";")[0].lower(), part["data"], part.get("name")
    if isinstance(data, bytes | bytearray):
        data = base64.b64encode(data).decode()
    elif Blob.is_ref(data):
        data = Blob.from_ref(data)
    if kind.startswith("image/") or kind == "application/pdf":
        return File(kind, data, name)
    if not (kind.startswith("text/") or kind.endswith(("json", "xml", "yaml"))):
        raise ValueError(f"a file is an image, a PDF or text, not {kind}")
    content = base64.b64decode(data) if isinstance(data, str) else bytes(data)
    return (f"{name}:\n" if name else "") + content.decode("utf-8-sig", "replace")


def _call(part: Object) -> Object:
    call = {"id": part["id"], "name": part["name"], "arguments": part.get("args") or {}}
    return call | {"native": part.get("native", {})}


def _result(part: Object) -> Object:
    content = part.get("content")
    if isinstance(content, list) and content and all(map(_is_shown, content)):
        content = _content([_checked(each, "user") for each in content])
    elif not isinstance(content, str | None):
        content = json.dumps(content, ensure_ascii=False)
    result = {"role": "tool", "tool_call_id": part["call_id"], "content": content}
    return result | {"is_error": part.get("is_error")}


def _is_shown(value: object) -> bool:
    if not isinstance(value, dict) or value.get("type") not in ("text", "file"):
        return False
    return all(name in value for name in _FIELDS[value["type"]])


def _parts(reply: Object) -> list[Object]:
    """`native` is what its provider wants back with a part, such as a signature."""
    parts = []
    native = reply["message"].get("native", {})
    if "anthropic" in native:
        signed = [it for it in native["anthropic"] if it["type"] in messages_api.REASONING]
        native = {"anthropic": signed} if signed else {}
    if reply["thinking"] or native:
        thinking = {"type": "thinking", "text": reply["thinking"]}
        parts.append(thinking | ({"native": native} if native else {}))
    if reply["text"]:
        parts.append({"type": "text", "text": reply["text"]})
    for call in reply["tool_calls"]:
        extras = {name: call[name] for name in ("error", "native") if call.get(name)}
        named = {"type": "tool_call", "id": call["id"], "name": call["name"]}
        parts.append(named | {"args": call["arguments"], **extras})
    return parts
