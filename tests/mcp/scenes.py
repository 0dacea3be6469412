"""A client that speaks to the relay line by line, and the config of the servers behind it."""

import itertools
import json
import os
import queue
import sys
import threading
from contextlib import suppress
from pathlib import Path

from anyruntime.client import Client
from tests.mcp.notes import VERSION
from tests.support.home import PATIENCE, Person, eventually
from tests.support.server import DROP, Reply

NEW_ERA = {VERSION: "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "1"},
}


def command_of(notes):
    script = str(Path(__file__).with_name("notes.py"))
    return [sys.executable, "-SI", script, str(notes.folder), *filter(None, [notes.era])]


def table(name="notes", **settings):
    lines = (f"{key} = {_toml(value)}" for key, value in settings.items())
    return "\n".join([f"[mcp.{name}]", *lines, ""])


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


def text_of(response):
    return response["result"]["content"][0]["text"]


def over_http(notes):
    """A route that answers a call as a stream of events, and all else as plain JSON."""

    def route(hit):
        if hit.method != "POST":
            return Reply("", 405)
        request = hit.json()
        if request.get("params", {}).get("name") == "die":
            return DROP
        answers = [json.dumps(each) for each in notes.answer(hit.body.decode())]
        if request.get("method") in ("tools/call", "poke"):
            events = (
                f": hello\r\nevent: message\r\ndata: {each}\r\n\r\n".encode() for each in answers
            )
            return Reply(events, headers={"Content-Type": "text/event-stream"})
        session = {"Mcp-Session-Id": "session-1"} if request.get("method") == "initialize" else {}
        return Reply(json.loads(answers[0]), headers=session) if answers else Reply("", 202)

    return route


class Peer:
    """The client's side of two pipes."""

    def __init__(self, writer, reader, meta=None):
        self.writer, self.meta = writer, meta or {}
        self.lines, self.unclaimed = [], []
        self.reading = threading.Event()
        self.reading.set()
        self._ids, self._heard = itertools.count(1), queue.SimpleQueue()
        threading.Thread(target=self._read, args=(reader,), daemon=True).start()

    def _read(self, reader):
        for line in reader:
            self.reading.wait()
            self.lines.append(line)
            self._heard.put(json.loads(line))
        self._heard.put(None)

    def write(self, data):
        self.writer.write(data if isinstance(data, bytes) else data.encode())
        self.writer.flush()

    def send(self, **fields):
        self.write(json.dumps({"jsonrpc": "2.0", **fields}) + "\n")

    def start(self, method, **params):
        if meta := self.meta | params.pop("_meta", {}):
            params["_meta"] = meta
        self.send(id=(id := next(self._ids)), method=method, params=params)
        return id

    def start_call(self, tool, **arguments):
        return self.start("tools/call", name=tool, arguments=arguments)

    def take(self, is_wanted):
        while not (found := next(filter(is_wanted, self.unclaimed), None)):
            heard = self._heard.get(timeout=PATIENCE)
            assert heard is not None, "the relay closed its output"
            self.unclaimed.append(heard)
        self.unclaimed.remove(found)
        return found

    def answer(self, id):
        return self.take(lambda message: "method" not in message and message["id"] == id)

    def request(self, method, **params):
        return self.answer(self.start(method, **params))

    def call(self, tool, **arguments):
        return self.answer(self.start_call(tool, **arguments))

    def cancel(self, id):
        self.send(method="notifications/cancelled", params={"requestId": id})

    def greet(self):
        if not self.meta:
            assert "result" in self.request("initialize", **HELLO)
            self.send(method="notifications/initialized")
        return self


class Relayed(Peer):
    """A client with a relay of its own, in this process."""

    def __init__(self, home, name="notes", command=(), on_ask="wait", meta=None, **settings):
        (relay_in, ours_out), (ours_in, relay_out) = os.pipe(), os.pipe()
        self._home, self.log = home, Person(home.places, None, on_ask)
        self._pipes = (os.fdopen(relay_in, "rb"), os.fdopen(relay_out, "wb"))
        with Client(home.places) as client:
            self.own = client.mcp.relay(name, list(command), self._pipes, self.log, **settings)
        super().__init__(os.fdopen(ours_out, "wb"), os.fdopen(ours_in, "rb"), meta)
        self.own.begin()

    def hold(self, count=1):
        """The newest, once that many wait."""
        return eventually(lambda: self._home.pending()[count - 1 :])[-1]

    def end(self):
        with suppress(OSError):
            self.writer.close()
        return self.own.wait()
