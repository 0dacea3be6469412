"""Scripted model providers on a loopback server, in both wire formats.

    provider = Anthropic(server).script(Turn("Looking.", "1 + 1"), "It is 2.")
    home.execute(provider.plan(home, "add them"))      # or home.cli("chat", "…", *provider.flags)

A step is a Turn, a str (a Turn of text), a Reply, DROP, or a function from the request's JSON to
one of those. Like the real services, a provider answers 400 to a history that is not well formed.
"""

import json

from anyruntime.drivers import starts
from tests.support.server import Reply


class Turn:
    """`cells` are Python sources, or `(tool name, arguments exactly as they are to be sent)`."""

    def __init__(self, text="", *cells, cut_off=False, tokens=(1000, 100), cached=0):
        self.text, self.cut_off, self.tokens, self.cached = text, cut_off, tokens, cached
        self.calls = [("python", {"code": c}) if isinstance(c, str) else c for c in cells]


class Provider:
    def __init__(self, server, model=None):
        self.server, self.steps, self.requests = server, [], []
        self.model = model or self.priced_model
        self.url = server.url + self.path
        self.args = {"model": f"{self.name}:{self.model}", "base_url": server.url}
        self.flags = ["--model", self.args["model"], "--base-url", server.url]
        server.routes[self.path] = self._answer

    def script(self, *steps):
        self.steps += steps
        return self

    def plan(self, home, task=None, args=None, **settings):
        args = {**self.args, "task": task, **(args or {})}
        return starts.fresh(
            home.store, "anyconsole:toolcaller@v1", args=args, title=task, **settings
        )

    def failure(self, status, message="it failed", retry_after=0):
        body = {"type": "error", "error": {"type": "api_error", "message": message}}
        return Reply(body, status, {"Retry-After": retry_after})

    def heard(self, request=-1):
        """The text that a request held after the assistant's last message."""
        messages = self.requests[request]["messages"]
        last = max((i for i, m in enumerate(messages) if m["role"] == "assistant"), default=-1)
        return "\n".join(_texts([m for m in messages[last + 1 :] if m["role"] != "system"]))

    def _answer(self, hit):
        request = hit.json()
        self.requests.append(request)
        if flaw := self.flaw(request["messages"]) or (not self.steps and "the script has ended"):
            return self.failure(400, flaw)
        step = self.steps.pop(0)
        step = step(request) if callable(step) else step
        step = Turn(step) if isinstance(step, str) else step
        if not isinstance(step, Turn):
            return step
        if not request.get("stream"):
            return self.body(step)
        events = (
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}"
            for event in self.events(step)
        )
        stream = "".join(f"{event}\n\n" for event in [*events, *self.closing])
        return Reply(stream, headers={"Content-Type": "text/event-stream"})

    def _calls(self, turn):
        return [(f"id{len(self.requests)}_{i}", *call) for i, call in enumerate(turn.calls)]


def _texts(value):
    if isinstance(value, list):
        return [text for item in value for text in _texts(item)]
    if isinstance(value, dict):
        return _texts(value.get("content") or value.get("text") or [])
    return [value]


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


class Anthropic(Provider):
    name, path, priced_model, closing = "anthropic", "/v1/messages", "claude-sonnet-4-5", ()

    def flaw(self, messages):
        asked = []
        for index, message in enumerate(messages):
            blocks = message["content"] if isinstance(message["content"], list) else [{}]
            if not blocks or any(not block.get("text", "x").strip() for block in blocks):
                return "content must be non-empty"
            if message["role"] != ("user", "assistant")[index % 2]:
                return "roles must alternate"
            results = [block["tool_use_id"] for block in blocks if "tool_use_id" in block]
            if results != asked or not all("tool_use_id" in b for b in blocks[: len(asked)]):
                return "each tool_use needs a tool_result at the start of the next message"
            asked = [block["id"] for block in blocks if block.get("type") == "tool_use"]
        return None if len(messages) % 2 else "the last message must be the user's"

    def body(self, turn):
        content = [{"type": "text", "text": turn.text}] if turn.text else []
        content += [
            {"type": "tool_use", "id": id, "name": name, "input": arguments}
            for id, name, arguments in self._calls(turn)
        ]
        stop = "max_tokens" if turn.cut_off else "tool_use" if turn.calls else "end_turn"
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": content,
            "stop_reason": stop,
            "usage": {
                "input_tokens": turn.tokens[0],
                "output_tokens": turn.tokens[1],
                "cache_read_input_tokens": turn.cached,
            },
        }

    def events(self, turn):
        body = self.body(turn)
        opening = {
            "content": [],
            "stop_reason": None,
            "usage": body["usage"] | {"output_tokens": 1},
        }
        yield {"type": "message_start", "message": body | opening}
        for index, block in enumerate(body["content"]):
            if block["type"] == "text":
                empty, kind, field, whole = {"text": ""}, "text_delta", "text", block["text"]
            else:
                empty, kind, field = {"input": {}}, "input_json_delta", "partial_json"
                whole = json.dumps(block["input"])
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            for half in _halves(whole):
                delta = {"type": kind, field: half}
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        usage = {"input_tokens": None, "output_tokens": turn.tokens[1]}
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": body["stop_reason"]},
            "usage": usage,
        }
        yield {"type": "message_stop"}


class OpenAI(Provider):
    name, path, priced_model, closing = (
        "openai",
        "/v1/chat/completions",
        "gpt-4o",
        ("data: [DONE]",),
    )

    def flaw(self, messages):
        asked = []
        for message in messages:
            if message.get("tool_call_id") != (asked.pop(0) if asked else None):
                return "each tool call needs a tool message right after it"
            asked += [call["id"] for call in message.get("tool_calls", ())]
        return "a tool call has no answer" if asked else None

    def body(self, turn):
        message = {"role": "assistant", "content": turn.text or None}
        for id, name, arguments in self._calls(turn):
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            call = {"id": id, "type": "function", "function": {"name": name, "arguments": text}}
            message.setdefault("tool_calls", []).append(call)
        finish = "length" if turn.cut_off else "tool_calls" if turn.calls else "stop"
        prompt, completion = turn.tokens[0] + turn.cached, turn.tokens[1]
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 1,
            "model": self.model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {
                "prompt_tokens": prompt,
                "completion_tokens": completion,
                "total_tokens": prompt + completion,
                "prompt_tokens_details": {"cached_tokens": turn.cached},
            },
        }

    def events(self, turn):
        body = self.body(turn)
        choice, chunk = (
            body["choices"][0],
            body | {"object": "chat.completion.chunk", "usage": None},
        )
        deltas = [{"content": half} for half in _halves(turn.text)]
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            first, rest = _halves(call["function"]["arguments"])
            opening = call | {"function": call["function"] | {"arguments": first}}
            for part in (opening, {"function": {"arguments": rest}}):
                deltas.append({"tool_calls": [{"index": index, **part}]})
        for delta in deltas:
            yield chunk | {"choices": [{"index": 0, "delta": delta}]}
        closing = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
        yield chunk | {"choices": [closing]}
        yield chunk | {"choices": [], "usage": body["usage"]}
