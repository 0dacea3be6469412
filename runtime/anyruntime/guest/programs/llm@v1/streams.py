"""A reply put back together, into the body that the provider sends when not streaming."""

import json
import re
from contextlib import suppress
from typing import Any

from shapes import Object, listed, parse

_DONE = "[DONE]"
_OPENS_A_STREAM = re.compile(r"\s*(data|event|error|id|retry|):")
_LINE_END = re.compile(r"\r\n|\r|\n")
_NOT_BLANK = re.compile(r"\S")
_PIECEWISE: tuple[str, ...] = ("text", "thinking", "signature", "partial_json", "summary", "data")
_PIECEWISE += ("content", "refusal", "reasoning", "reasoning_content", "arguments")

_decode = json.JSONDecoder(strict=False).raw_decode


def body_of(text: str) -> Any:
    """A server may answer either way, whatever it was asked. Raises ValueError if it broke off."""
    is_stream = bool(_OPENS_A_STREAM.match(text))
    events, is_done = _documents(_data_of(text) if is_stream else text)
    if failure := next(filter(_is_failure, events), None):
        body = failure if failure.get("error") else {"error": failure}
    elif any(event.get("type") == "message_start" for event in events):
        body = _message(events)
    elif any("choices" in event for event in events):
        body = _completion(events, is_done or (len(events) == 1 and not is_stream))
    else:
        (body,) = (event for event in events if event.get("type") != "ping")
    # Parsed last, since a character may be split between two events.
    return parse(json.dumps(body))


def _data_of(stream: str) -> str:
    """Blank lines are not relied on to part events, since some servers leave them out."""
    lines = _LINE_END.split(stream.lstrip())
    data = [f'{{"error": {line[6:]}}}' for line in lines if line.startswith("error:")]
    data += [line[5:] for line in lines if line.startswith("data:")]
    if not data:
        # Comments kept the connection open, and then a plain body came.
        return "\n".join(line for line in lines if not line.startswith(":"))
    return "\n".join(line for line in data if line.strip() not in ("ping", "keep-alive"))


def _documents(text: str) -> tuple[list[Object], bool]:
    """The objects in it, one after another or in a list, and whether it says that it is done."""
    found: list[Any] = []
    at = 0
    while (start := _NOT_BLANK.search(text, at)) and not text.startswith(_DONE, start.start()):
        value, at = _decode(text, start.start())
        found += listed(value)
    is_done = start is not None
    # A gateway may put an envelope around each.
    return [it["data"] if "choices" in _keys(it.get("data")) else it for it in found], is_done


def _keys(value: object) -> list[str]:
    return list(value) if isinstance(value, dict) else []


def _is_failure(event: Object) -> bool:
    return bool(event.get("error")) or "error" in (event.get("object"), event.get("type"))


def _extend(whole: Object, delta: Object) -> None:
    for name, piece in delta.items():
        held = whole.get(name)
        if name in _PIECEWISE and isinstance(piece, str) and isinstance(held or "", str):
            whole[name] = (held or "") + piece
        elif name == "content" and piece:
            whole[name] = listed(held) + listed(piece)
        elif name == "citation":
            whole["citations"] = [*listed(whole.get("citations")), piece]
        elif name in ("function", "function_call") and piece:
            _extend(whole.setdefault(name, {}), piece)
        elif name == "name" and piece and held and piece != held:
            whole[name] += piece
        elif not held and (piece or piece == {}):
            whole[name] = piece


def _message(events: list[Object]) -> Object:
    message: Object = {}
    blocks: dict[int, Object] = {}
    is_done = False
    for event in events:
        match event.get("type"):
            case "message_start":
                message = event["message"]
                blocks = dict(enumerate(listed(message.get("content"))))
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                _extend(blocks[event["index"]], event["delta"])
            case "message_delta":
                counts = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
                message |= {**event["delta"], "usage": (message.get("usage") or {}) | counts}
                is_done |= bool(message.get("stop_reason"))
            case "message_stop":
                is_done = True
    if not is_done:
        raise ValueError("the stream broke off")
    for block in blocks.values():
        if arguments := block.pop("partial_json", None):
            try:
                block["input"] = parse(arguments)
            except ValueError:
                block["input"] = arguments
    return message | {"content": list(blocks.values())}


class _Choice:
    """One choice of a chat completion, gathered from the events that add to it."""

    def __init__(self) -> None:
        self.finish = self._native_finish = None
        self._whole: Object = {}
        self._pieced: Object = {}
        self._calls: list[Object] = []
        self._details: list[Object] = []

    def add(self, choice: Object) -> None:
        # The first reason that is not a plain end stands: a closing event may say "stop" again.
        if self.finish in (None, "", "stop"):
            self.finish = choice.get("finish_reason") or self.finish
        self._native_finish = choice.get("native_finish_reason") or self._native_finish
        self._whole = choice.get("message") or self._whole
        delta = dict(choice.get("delta") or {"content": choice.get("text")})
        for piece in listed(delta.pop("reasoning_details", None)):
            _extend(_detail_for(self._details, piece), piece)
        for piece in listed(delta.pop("tool_calls", None)):
            _extend(_call_for(self._calls, piece), piece)
        _extend(self._pieced, delta)

    def whole(self) -> Object:
        """Where a server sends both pieces and a whole message, the pieces count."""
        pieced = self._pieced | {"tool_calls": self._calls, "reasoning_details": self._details}
        message = self._whole | {name: value for name, value in pieced.items() if value}
        reasons = {"finish_reason": self.finish, "native_finish_reason": self._native_finish}
        return {"message": message, **reasons}


def _completion(events: list[Object], is_done: bool) -> Object:
    body: Object = {}
    choices: dict[object, _Choice] = {}
    for event in events:
        body |= {name: event[name] for name in ("model", "usage") if event.get(name)}
        for place, choice in enumerate(listed(event.get("choices"))):
            if choice.get("error"):
                return {"error": choice["error"]}
            # Whole messages side by side are apart, whatever their numbers.
            key = place if len(events) == 1 else choice.get("index") or 0
            choices.setdefault(key, _Choice()).add(choice)
    if not (is_done or any(choice.finish for choice in choices.values())):
        raise ValueError("the stream broke off")
    return body | {"choices": [choice.whole() for choice in choices.values()]}


def _detail_for(details: list[Object], piece: Object) -> Object:
    for detail in reversed(details):
        if detail.get("index") == piece.get("index"):
            if piece.get("type") in (None, detail.get("type")):
                return detail
            break
    details.append({} if piece.get("index") is None else {"index": piece["index"]})
    return details[-1]


def _call_for(calls: list[Object], piece: Object) -> Object:
    """The call that `piece` adds to. Servers leave out, repeat and vary both its index and id."""
    index, id, sent = piece.get("index"), piece.get("id"), piece.get("function") or piece
    placed = [call for call in calls if index is None or call["index"] == index]
    call = next((it for it in reversed(placed) if id and it.get("id") == id), None)
    if call is None and placed and not (id and placed[-1].get("id") and sent.get("name")):
        call = placed[-1]
    if call is not None:
        held = call.get("function") or call
        arguments, more = _whole_object(held.get("arguments")), sent.get("arguments")
        if arguments is None or not more:
            return call
        if not arguments and sent.get("name") in (None, "", held.get("name")):
            # An empty object stood in until the arguments came.
            held["arguments"] = ""
            return call
        if arguments == _whole_object(more):
            # Said again at the end. To run it twice would be the worse mistake.
            return {}
        if not sent.get("name"):
            return call
    calls.append({"index": index})
    return calls[-1]


def _whole_object(arguments: Any) -> Object | None:
    if isinstance(arguments, str) and arguments.rstrip().endswith("}"):
        with suppress(ValueError):
            arguments = json.loads(arguments, strict=False)
    return arguments if isinstance(arguments, dict) else None
