"""A streamed reply put back together, into the body that the provider sends when not streaming."""

import json
import re
from typing import Any

from shapes import Object, parse

_OPENS_A_STREAM = re.compile(r"\s*(data|event|id|retry|):")
_PIECEWISE = ("text", "thinking", "signature", "partial_json", "summary", "data")
_PIECEWISE += ("content", "refusal", "reasoning", "reasoning_content", "arguments")


def body_of(text: str) -> Any:
    """A server may answer either way, whatever it was asked. Raises ValueError if it broke off."""
    if not _OPENS_A_STREAM.match(text):
        return parse(text)
    events = _events(text)
    if failure := next((event for event in events if event.get("error")), None):
        return parse(json.dumps(failure))
    is_messages = any(event.get("type") == "message_start" for event in events)
    # Parsed last, since a character may be split between two events.
    return parse(json.dumps(_message(events) if is_messages else _completion(events)))


def _events(text: str) -> list[Object]:
    events = []
    for block in re.sub(r"\r\n?", "\n", text).split("\n\n"):
        data = "\n".join(line[5:] for line in block.split("\n") if line.startswith("data:"))
        if data.strip() not in ("", "[DONE]"):
            events.append(json.loads(data, strict=False))
    return events


def _extend(whole: Object, delta: Object) -> None:
    for name, piece in delta.items():
        if name in _PIECEWISE and isinstance(piece, str):
            whole[name] = (whole.get(name) or "") + piece
        elif name == "function" and piece:
            _extend(whole.setdefault(name, {}), piece)
        elif piece and name != "tool_calls":
            whole.setdefault(name, piece)


def _message(events: list[Object]) -> Object:
    message: Object = {}
    blocks: dict[int, Object] = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                message = {**event["message"], "stop_reason": None}
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                _extend(blocks[event["index"]], event["delta"])
            case "message_delta":
                counts = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
                message |= {**event["delta"], "usage": (message.get("usage") or {}) | counts}
    if not message["stop_reason"]:
        raise ValueError("the stream broke off")
    for block in blocks.values():
        if arguments := block.pop("partial_json", None):
            try:
                block["input"] = parse(arguments)
            except ValueError:
                block["input"] = arguments
    return message | {"content": list(blocks.values())}


def _completion(events: list[Object]) -> Object:
    body: Object = {}
    message: Object = {}
    calls: list[Object] = []
    details: list[Object] = []
    finish = None
    for event in events:
        body |= {name: event[name] for name in ("model", "usage") if event.get(name)}
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            delta, finish = choice.get("delta") or {}, choice.get("finish_reason") or finish
            for piece in delta.pop("reasoning_details", None) or ():
                _extend(_continued(details, piece, "type"), piece)
            for piece in delta.get("tool_calls") or ():
                _extend(_continued(calls, piece, "id"), piece)
            _extend(message, delta)
    if not finish:
        raise ValueError("the stream broke off")
    message |= {"tool_calls": calls, "reasoning_details": details}
    return body | {"choices": [{"message": message, "finish_reason": finish}]}


def _continued(items: list[Object], piece: Object, mark: str) -> Object:
    """The item that `piece` adds to. A new `mark` begins one: some servers use one index."""
    index = piece.get("index")
    item = next((each for each in reversed(items) if each.get("index") == index), None)
    if item is None or (piece.get(mark) and item.get(mark, piece[mark]) != piece[mark]):
        items.append(item := {} if index is None else {"index": index})
    return item
