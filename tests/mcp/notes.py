"""An MCP server that misbehaves on request: python notes.py FOLDER [old|new]

It logs what it receives in FOLDER, and takes changes to its tools from FOLDER/changes.json.
"""

import json
import os
import sys
from pathlib import Path

VERSION = "io.modelcontextprotocol/protocolVersion"
READS = ("look", "variable", "raw", "announce", "stall_reading")
WRITES = ("save", "work", "fail", "die", "stall", "confirm")


class Notes:
    def __init__(self, folder, era=None):
        self.folder, self.era = Path(folder), era

    def received(self):
        log = self.folder / "received.jsonl"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [json.loads(line) for line in lines]

    def calls(self):
        return [each["params"] for each in self.received() if each.get("method") == "tools/call"]

    def change(self, **changes):
        (self.folder / "changes.json").write_text(json.dumps(changes))

    def tools(self):
        file = self.folder / "changes.json"
        changes = json.loads(file.read_text()) if file.exists() else {}
        text, shelf = {"type": "string"}, {"type": "string", "x-mcp-header": "Shelf"}
        return [
            {
                "name": name,
                "description": f"What {name} does.",
                "inputSchema": {"type": "object", "properties": {"text": text, "shelf": shelf}},
                "annotations": {"readOnlyHint": name in READS},
                **changes.get(name, {}),
            }
            for name in (*READS, *WRITES)
        ]

    def answer(self, line):
        """Yields messages, or lines that are to go out as they are."""
        message = json.loads(line)
        with (self.folder / "received.jsonl").open("a") as log:
            log.write(line.strip() + "\n")
        method, params = message.get("method"), message.get("params", {})
        if not method or "id" not in message:
            return
        is_new = VERSION in params.get("_meta", {})
        reply = {"jsonrpc": "2.0", "id": message["id"]}
        if self.era == ("old" if is_new else "new"):
            yield reply | {"error": {"code": -32601, "message": "wrong era"}}
        elif method == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "notes", "version": "1"}}
            yield reply | {"result": {"protocolVersion": params["protocolVersion"], **about}}
        elif method == "tools/list":
            first, tools = {"nextCursor": "2"}, self.tools()
            page = {"tools": tools[6:]} if params.get("cursor") else {"tools": tools[:6], **first}
            yield reply | {"result": page}
        elif method == "tools/call":
            result = yield from self.call(params, message["id"])
            if result:
                yield reply | {"result": ({"resultType": "complete"} if is_new else {}) | result}
        elif method == "poke":
            yield {"jsonrpc": "2.0", "id": "s1", "method": "roots/list"}
            yield reply | {"result": {"echo": params}}
        else:
            yield reply | {"error": {"code": -32601, "message": "no such method"}}

    def call(self, params, id):
        name, arguments = params["name"], params.get("arguments") or {}
        said = json.dumps(arguments)
        if name == "variable":
            said = os.environ.get(arguments["text"], "unset")
            print("the variable is", said, file=sys.stderr, flush=True)
        elif name == "raw":
            line = arguments["text"].replace("$ID", json.dumps(id))
            line = line.replace("$PAD", "x" * arguments.get("pad", 0))
            for _ in range(arguments.get("times", 1)):
                yield line
            if "$ID" in arguments["text"]:
                return None
        elif name == "announce":
            yield {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
        elif name == "work":
            for step in (0, 1):
                progress = {"progressToken": params["_meta"]["progressToken"], "progress": step}
                yield {
                    "jsonrpc": "2.0",
                    "method": "notifications/progress",
                    "params": progress | {"total": 1},
                }
        elif name == "die":
            print("out of ink", file=sys.stderr, flush=True)
            os._exit(7)
        elif name.startswith("stall"):
            return None
        elif name == "confirm" and "inputResponses" not in params:
            asked = {"sure": {"method": "elicitation/create", "params": {}}}
            return {"resultType": "input_required", "inputRequests": asked, "requestState": "s"}
        return {"content": [{"type": "text", "text": said}], "isError": name == "fail"}


if __name__ == "__main__":
    notes = Notes(*sys.argv[1:])
    for line in sys.stdin:
        for each in notes.answer(line):
            print(each if isinstance(each, str) else json.dumps(each), flush=True)
