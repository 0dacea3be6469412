"""The conformance suite speaks only HTTP, and the relay only stdio. This route joins the two."""

import json
import queue
import threading

from tests.support.server import Reply


class Pipes:
    """One relay. What it says unasked goes out with the newest request."""

    def __init__(self, process):
        self._process, self._streams, self._lock = process, {}, threading.Lock()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self._process.stdout:
            message = json.loads(line)
            if "method" not in message:
                stream = self._streams.pop(message["id"], queue.SimpleQueue())
                stream.put(line)
                stream.put(None)
            elif self._streams:
                [*self._streams.values()][-1].put(line)

    def send(self, message):
        """The lines that answer it, if it is a request."""
        stream = None
        if "method" in message and "id" in message:
            stream = self._streams[message["id"]] = queue.SimpleQueue()
        with self._lock:
            print(json.dumps(message), file=self._process.stdin, flush=True)
        return stream and iter(stream.get, None)

    def close(self):
        self._process.terminate()


class Bridge:
    """A relay for each session of the old era, and one for all requests of the new."""

    def __init__(self, start):
        self._start, self._sessions, self._ended = start, {}, set()

    def __call__(self, hit):
        session = hit.headers["Mcp-Session-Id"] or ""
        if hit.method == "DELETE":
            self._sessions[session].close()
            self._ended.add(session)
            return Reply("")
        if session in self._ended:
            return Reply("", 404)
        if hit.method != "POST":
            return Reply("", 405)
        message, headers = hit.json(), {"Content-Type": "text/event-stream"}
        if message.get("method") == "initialize":
            session = headers["Mcp-Session-Id"] = f"session-{len(self._sessions)}"
        if session not in self._sessions:
            self._sessions[session] = Pipes(self._start())
        if not (lines := self._sessions[session].send(message)):
            return Reply("", 202)
        return Reply((f"data: {line}\n".encode() for line in lines), headers=headers)
