"""Something for the examples to talk to. Run it with plain Python: todo_server.py [PORT].

`curl localhost:8765/received` lists the writes that have reached it.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TODOS = [
    {"id": 1, "title": "Renew the certificate", "overdue": True},
    {"id": 2, "title": "Water the plants", "overdue": False},
]
RECEIVED = []
PAGES = {"/todos": TODOS, "/received": RECEIVED, **{f"/todos/{item['id']}": item for item in TODOS}}


def play_the_model(messages):
    """A script in a model's place: list the to-dos, send one reminder, and say so."""
    results = sum(message["role"] == "tool" for message in messages)
    message = {"role": "assistant", "content": "I sent one reminder."}
    if results < 2:
        name, arguments = [("list_todos", {}), ("remind", {"text": TODOS[0]["title"]})][results]
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": f"call_{results}", "type": "function", "function": function}
        message = {"role": "assistant", "tool_calls": [call]}
    return {"model": "scripted", "choices": [{"index": 0, "message": message}]}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200 if self.path in PAGES else 404, PAGES.get(self.path))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/chat/completions":
            self.reply(200, play_the_model(json.loads(body)["messages"]))
        else:
            RECEIVED.append(f"{self.command} {self.path}")
            self.reply(201, {"received": body.decode()})

    do_PUT = do_POST

    def reply(self, status, value):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode() + b"\n")

    def log_message(self, *arguments):
        """Stay quiet, since the console may be drawing in this terminal."""


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8765), Handler)
    print(f"Serving on http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
