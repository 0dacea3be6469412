"""Claude Code and Codex from this folder's own install, talking to a scripted model."""

import json
import socket
from pathlib import Path

from tests.support.server import Reply

BIN = Path(__file__).parent / "node_modules" / ".bin"
KEY = "a-dummy-key-for-the-scripted-model"


def has_only_loopback():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


class Model:
    """`script[prompt]` is a list of steps, each a list of (tool, input). Then it says "done"."""

    def __init__(self, server, script):
        self.script = script
        self.told = {}
        """By call id (`PROMPT_STEP_INDEX`), what the agent reported back."""
        server.routes["/v1/messages"] = self._messages
        server.routes["/v1/responses"] = self._responses

    def _next_calls(self, said):
        prompts = [prompt for text in said for prompt in self.script if prompt == text.strip()]
        for number, step in enumerate(self.script[prompts[-1]] if prompts else []):
            stem = f"{prompts[-1].split()[0]}_{number}"
            if f"{stem}_0" not in self.told:
                return [(f"{stem}_{index}", *call) for index, call in enumerate(step)]
        return []

    def _messages(self, hit):
        request, said = hit.json(), []
        for message in request["messages"]:
            content = message["content"]
            for block in [{"text": content}] if isinstance(content, str) else content:
                if "tool_use_id" in block:
                    self.told[block["tool_use_id"]] = str(block.get("content"))
                elif message["role"] == "user":
                    said.append(block.get("text", ""))
        calls = self._next_calls(said) if request.get("tools") else []
        blocks = [
            (
                {"type": "tool_use", "id": id, "name": name, "input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(input)},
            )
            for id, name, input in calls
        ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": "done"})]
        usage = {"input_tokens": 1, "output_tokens": 1}
        start = {"id": f"msg_{id(hit)}", "role": "assistant", "model": request["model"]}
        events = [("message_start", {"message": {**start, "content": [], "usage": usage}})]
        for index, (block, delta) in enumerate(blocks):
            events.append(("content_block_start", {"index": index, "content_block": block}))
            events.append(("content_block_delta", {"index": index, "delta": delta}))
            events.append(("content_block_stop", {"index": index}))
        delta = {"stop_reason": "tool_use" if calls else "end_turn"}
        return _stream([*events, ("message_delta", {"delta": delta, "usage": usage}), _STOP])

    def _responses(self, hit):
        said = []
        for item in hit.json()["input"]:
            if "output" in item:
                self.told[item["call_id"]] = str(item["output"])
            elif item.get("role") == "user":
                said += [part.get("text", "") for part in item["content"]]
        done = {"type": "output_text", "text": "done"}
        items = [_codex_call(*call) for call in self._next_calls(said)] or [
            {"type": "message", "role": "assistant", "content": [done]}
        ]
        events = [("response.output_item.done", {"item": item}) for item in items]
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        response = {"id": "resp", "model": hit.json()["model"], "usage": usage}
        return _stream([*events, ("response.completed", {"response": response})])


_STOP = ("message_stop", {})


def _codex_call(id, name, input):
    namespace, _, name = name.rpartition("/")
    call = {"call_id": id, "name": name, **({"namespace": namespace} if namespace else {})}
    if isinstance(input, str):
        return {**call, "type": "custom_tool_call", "input": input}
    return {**call, "type": "function_call", "arguments": json.dumps(input)}


def _stream(events):
    lines = (f"event: {k}\ndata: {json.dumps({'type': k, **data})}\n\n" for k, data in events)
    return Reply("".join(lines), headers={"Content-Type": "text/event-stream"})


def fresh_environment(folder, server, codex_config=""):
    """All the variables that an agent gets: a new home in `folder`, and the scripted model."""
    (folder / ".codex").mkdir(parents=True, exist_ok=True)
    (folder / ".codex" / "config.toml").write_text(
        f'model = "gpt-5.5"\nmodel_provider = "scripted"\n{codex_config}\n'
        f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{server.url}/v1"\n'
        'env_key = "SCRIPTED_KEY"\nwire_api = "responses"\n'
    )
    return {
        "HOME": str(folder),
        "PATH": f"{BIN}:/usr/local/bin:/usr/bin:/bin",
        "SHELL": "/bin/bash",
        "ANTHROPIC_BASE_URL": server.url,
        "ANTHROPIC_API_KEY": KEY,
        "SCRIPTED_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
