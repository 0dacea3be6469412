"""The record of a model call, read as a conversation. Its text is raw and untrusted."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from anyruntime.effects.http.replies import at, documents_in
from anyruntime.model.values import Object, loads

_ITEM_DONE = "response.output_item.done"


class Utterance(NamedTuple):
    """One thing said in a model call."""

    role: str
    """system, user, assistant, thinking, tool or error; or whatever else a request calls it."""
    text: str
    code: bool = False
    """The text is a tool call: a cell's Python, or `name(arguments)`."""


class Conversation(NamedTuple):
    """A model call's messages, by how new they are."""

    reply: list[Utterance]
    new: list[Utterance]
    """What was sent after the last message of the assistant."""
    earlier: list[Utterance]


def conversation(record: Object) -> Conversation | None:
    """None unless `record` is a model call whose request holds messages."""
    request = at(record, "meta", "approval", "edited") or at(record, "input")
    body = at(request, "json") or at(documents_in(at(request, "body")), 0)
    is_responses = "/responses" in _text(at(request, "url"))
    turns = _item_turns(at(body, "input")) if is_responses else at(body, "messages")
    # An imported record may have no capability.
    if at(record, "meta", "capability") not in ("llm.chat", None) or not isinstance(turns, list):
        return None
    roles = [_text(at(turn, "role")) for turn in turns]
    answered = [index for index, role in enumerate(roles) if role == "assistant"]
    opening = next((i for i, role in enumerate(roles) if role not in ("system", "developer")), 0)
    first_new = answered[-1] + 1 if answered else opening
    system = at(body, "instructions" if is_responses else "system")
    earlier = [{"role": "system", "content": system}, *turns[:first_new]]
    return Conversation(_reply(record), _messages(turns[first_new:]), _messages(earlier))


def _reply(record: Object) -> list[Utterance]:
    if error := at(record, "error"):
        return [Utterance("error", f"{_text(at(error, 'type'))}: {_text(at(error, 'message'))}")]
    body = at(record, "output", "body")
    documents = documents_in(body)
    turns = [_anthropic_turn(documents), _openai_turn(documents)]
    turns += _item_turns(_output_items(documents))
    messages = _messages([{**turn, "role": "assistant"} for turn in turns])
    errors = (each.get("error") or at(each, "response", "error") for each in documents)
    for error in filter(None, errors):
        messages.append(Utterance("error", _text(at(error, "message") or error)))
    if not (messages or documents) and body:
        messages.append(Utterance("error", _text(body)))
    return messages


def _anthropic_turn(documents: list[Object]) -> Object:
    blocks: dict[str, Object] = {}
    for event in documents:
        if "content" in event:
            return event
        index = _text(event.get("index"))
        if isinstance(opened := event.get("content_block"), dict):
            blocks[index] = dict(opened)
        elif index in blocks:
            _extend(blocks[index], event.get("delta"), "text", "thinking", "partial_json")
    return {"content": list(blocks.values())}


def _openai_turn(documents: list[Object]) -> Object:
    turn: Object = {}
    calls: dict[str, Object] = {}
    for chunk in documents:
        if isinstance(whole := at(chunk, "choices", 0, "message"), dict):
            return whole
        if at(chunk, "choices", 0, "index"):
            continue
        delta = at(chunk, "choices", 0, "delta")
        _extend(turn, delta, "content", "refusal", "reasoning", "reasoning_content")
        for call in _listed(at(delta, "tool_calls")):
            function = calls.setdefault(_text(at(call, "index")), {})
            _extend(function, at(call, "function"), "name", "arguments")
    return turn | {"tool_calls": [{"function": function} for function in calls.values()]}


def _output_items(documents: list[Object]) -> list[Any]:
    """Of a reply in OpenAI's Responses format, whole or streamed."""
    done = [each.get("item") for each in documents if each.get("type") == _ITEM_DONE]
    return done or _listed(at(documents, 0, "output"))


def _item_turns(items: Any) -> list[Object]:
    """The items of the Responses format, as the turns of a chat completion."""
    if isinstance(items, str):
        return [{"role": "user", "content": items}]
    return list(map(_item_turn, _listed(items)))


def _item_turn(item: Any) -> Object:
    match at(item, "type"):
        case "function_call":
            return {"role": "assistant", "tool_calls": [{"function": item}]}
        case "function_call_output":
            return {"role": "tool", "content": at(item, "output")}
        case "reasoning":
            texts = (_text(at(part, "text")) for part in _listed(at(item, "summary")))
            return {"role": "assistant", "reasoning": "\n".join(texts)}
        case "message" | None:
            return {"role": at(item, "role"), "content": at(item, "content")}
    return {"role": "assistant", "content": [item]}


def _extend(whole: Object, delta: Any, *fields: str) -> None:
    for field in fields:
        if isinstance(piece := at(delta, field), str):
            whole[field] = _text(whole.get(field)) + piece


def _messages(turns: list[Any]) -> list[Utterance]:
    return [message for turn in turns for message in _turn(turn) if message.text.strip()]


def _turn(turn: Any) -> Iterator[Utterance]:
    role = _text(at(turn, "role")) or "unknown"
    yield Utterance("thinking", _text(at(turn, "reasoning_content") or at(turn, "reasoning")))
    yield from _content(role, at(turn, "content"))
    yield Utterance(role, _text(at(turn, "refusal")))
    for call in _listed(at(turn, "tool_calls")):
        yield _call(at(call, "function", "name"), at(call, "function", "arguments"))


def _content(role: str, content: Any) -> Iterator[Utterance]:
    for block in content if isinstance(content, list) else [content]:
        match at(block, "type"):
            case "tool_result":
                yield from _content("tool", at(block, "content"))
            case "tool_use":
                yield _call(at(block, "name"), at(block, "partial_json") or at(block, "input"))
            case "thinking":
                yield Utterance("thinking", _text(at(block, "thinking")))
            case "refusal":
                yield Utterance(role, _text(at(block, "refusal")))
            case "text" | "input_text" | "output_text":
                yield Utterance(role, _text(at(block, "text")))
            case str(kind):
                yield Utterance(role, f"[{kind.removesuffix('_url')}]")
            case _:
                yield Utterance(role, _text(block))


def _call(name: Any, arguments: Any) -> Utterance:
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = loads(arguments)
    if isinstance(code := at(arguments, "code"), str) and len(arguments) == 1:
        return Utterance("assistant", code, code=True)
    return Utterance("assistant", f"{_text(name)}({_text(arguments)})", code=True)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    try:
        return json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return "[nested too deeply to show]"
