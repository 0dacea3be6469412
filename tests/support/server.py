"""A loopback HTTP server that remembers what reached it."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Hit:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return self.target.partition("?")[0]

    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    body: object = field(default_factory=lambda: {"ok": True})
    """JSON, text, bytes, or an iterator of bytes to stream."""
    status: int = 200
    headers: object = ()
    """A dict, or pairs where a name repeats."""


DROP = object()
"""Return this from a route to close the connection without an answer."""


class Server(ThreadingHTTPServer):
    """`routes[path]` is a Reply, a body, or a function from the Hit to either."""

    request_queue_size = 256

    def __init__(self, listener=None):
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=listener is None)
        if listener:
            self.socket.close()
            self.socket, self.server_port = listener, listener.getsockname()[1]
        self.hits = []
        self.routes = {}
        self.closing = threading.Event()
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"

    @property
    def writes(self):
        return [hit for hit in self.hits if hit.method not in ("GET", "HEAD")]

    def stall(self, hit):
        """A route that never answers."""
        self.closing.wait(120)
        return DROP

    def handle_error(self, request, client_address):
        with suppress(ConnectionError):
            raise

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        hit = Hit(self.command, self.path, self.headers, self.read_body())
        self.server.hits.append(hit)
        reply = self.server.routes.get(hit.path, Reply())
        reply = reply(hit) if callable(reply) else reply
        if reply is DROP:
            self.close_connection = True
        else:
            self.send(reply if isinstance(reply, Reply) else Reply(reply))

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer
    do_OPTIONS = do_PROPFIND = do_MKCOL = do_PURGE = answer

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def send(self, reply):
        body, mime = reply.body, "application/octet-stream"
        if isinstance(body, dict | list):
            body, mime = json.dumps(body).encode(), "application/json"
        elif isinstance(body, str):
            body, mime = body.encode(), "text/plain"
        headers = list(reply.headers.items() if isinstance(reply.headers, dict) else reply.headers)
        if "content-type" not in (name.lower() for name, _ in headers):
            headers.append(("Content-Type", mime))
        is_whole = isinstance(body, bytes)
        headers.append(("Content-Length", len(body)) if is_whole else ("Connection", "close"))
        self.send_response(reply.status)
        for name, value in headers:
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            for piece in [body] if is_whole else body:
                self.wfile.write(piece)

    def log_message(self, *args):
        pass
