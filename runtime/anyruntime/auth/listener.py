"""The loopback address that the browser returns to."""

import socket
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import urlsplit

from anyruntime.auth.providers import OAuthError, Provider
from anyruntime.model.errors import UsageError


class Listener(ThreadingTCPServer):
    """Hands each request for the redirect's path to `deliver`, which may raise UsageError."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, provider: Provider, deliver: Callable[[str], None]) -> None:
        parts = urlsplit(provider.redirect_uri)
        host = "127.0.0.1" if parts.hostname == "localhost" else parts.hostname or ""
        port = 80 if parts.port is None else parts.port
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Callback)
        except OSError as error:
            raise OAuthError(
                "not_configured",
                f"cannot listen on port {port} of {host}: {error.strerror}. Free that port, or "
                f"change redirect_uri under [oauth.{provider.name}] in config.toml (port 0 takes "
                "any free one).",
            ) from None
        self.deliver = deliver
        self.callback_path = parts.path or "/"
        self.redirect_uri = provider.redirect_uri
        if port == 0:
            netloc = f"{parts.netloc.rpartition(':')[0]}:{self.server_address[1]}"
            self.redirect_uri = parts._replace(netloc=netloc).geturl()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser that hangs up must not print a traceback over the console."""

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Callback(BaseHTTPRequestHandler):
    """Takes the provider's redirect from the browser."""

    server: Listener
    timeout = 30

    def do_GET(self) -> None:
        if self.path.partition("?")[0] != self.server.callback_path:
            self._reply(404, "Nothing is here.")
            return
        try:
            self.server.deliver(self.path)
        except UsageError as error:
            self._reply(400, f"anyconsole: {error}")
        else:
            self._reply(200, "anyconsole has your answer. Close this tab and return to it.")

    def _reply(self, status: int, text: str) -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """The request line holds the code."""
