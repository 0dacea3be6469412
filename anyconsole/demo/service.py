"""The demo's world, on one loopback port: an issue tracker, a mail API and their sign-in."""

import base64
import hashlib
import itertools
import json
import re
import secrets
import threading
import time
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from anyruntime.model.values import Object

_ISSUES = {
    31: ("Crash when exporting an empty board", "Export raises IndexError with no cards."),
    32: ("Typo in the install docs", "The docs say `widgts install`."),
    33: ("Sync is slow with 2,000 cards", "It takes 40 s. It took 3 s before 2.4."),
    34: ("Please add a dark theme", "The white background is hard on the eyes at night."),
    35: ("Crash when exporting, and cards are lost", "After the crash my board was empty!"),
}
_ISSUE = re.compile(r"/tracker/acme/widgets/issues/(\d+)(?:/(labels|comments)(?:/(.+))?)?")
_COMMENT = re.compile(r"/tracker/acme/widgets/issues/comments/(\d+)")
_LATENCY_SECONDS = 0.12

Answer = tuple[int, Any]


class Service(ThreadingHTTPServer):
    """A made-up tracker, mailbox and OAuth provider on a loopback port."""

    def __init__(self, latency: float = _LATENCY_SECONDS) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.latency = latency
        self.issues: dict[int, Object] = {
            number: {"number": number, "title": title, "body": body, "state": "open"}
            | {"labels": [], "comments": []}
            for number, (title, body) in _ISSUES.items()
        }
        self.mail: list[Object] = []
        self._comments: dict[int, tuple[Object, str | None]] = {}
        self._comment_numbers = itertools.count(1)
        self._flaky = {33}
        self._challenges: dict[str, str] = {}
        self._token = secrets.token_urlsafe(24)

    def tracker(self, method: str, path: str, body: Object) -> Answer:
        if path == "/tracker/acme/widgets/issues":
            return 200, [{"number": n, "title": issue["title"]} for n, issue in self.issues.items()]
        if match := _COMMENT.fullmatch(path):
            return self._comment(method, int(match[1]))
        match = _ISSUE.fullmatch(path)
        if not match or (issue := self.issues.get(int(match[1]))) is None:
            return 404, {"message": "Not found"}
        if method == "GET" and issue["number"] in self._flaky:
            self._flaky.clear()
            return 503, {"message": "Try again shortly"}
        if method == "DELETE":
            issue["labels"].remove(unquote(match[3]))
            return 200, issue
        if match[2] == "labels":
            issue["labels"] += body.get("labels", [])
        elif match[2] == "comments":
            issue["comments"].append(body.get("body"))
            number = next(self._comment_numbers)
            self._comments[number] = (issue, body.get("body"))
            return 201, {"id": number, "body": body.get("body")}
        elif method == "PATCH":
            issue["state"] = body.get("state", issue["state"])
        return 201 if match[2] else 200, issue

    def _comment(self, method: str, number: int) -> Answer:
        if number not in self._comments:
            return 404, {"message": "Not found"}
        issue, text = self._comments[number]
        if method == "DELETE":
            issue["comments"].remove(text)
            del self._comments[number]
        return 200, {"id": number, "body": text}

    def authorize(self, query: dict[str, str]) -> str:
        """Consents at once, and returns where to send the browser."""
        code = secrets.token_urlsafe(16)
        self._challenges[code] = query["code_challenge"]
        return f"{query['redirect_uri']}?{urlencode({'code': code, 'state': query['state']})}"

    def token(self, form: dict[str, str]) -> Answer:
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        if self._challenges.pop(form["code"]) != base64.urlsafe_b64encode(digest).decode()[:43]:
            return 400, {"error": "invalid_grant"}
        return 200, {"access_token": self._token, "token_type": "Bearer", "expires_in": 3600}

    def send_mail(self, authorization: str | None, message: Object) -> Answer:
        if authorization != f"Bearer {self._token}":
            return 401, {"error": "not signed in"}
        self.mail.append(message)
        return 200, {"id": str(len(self.mail)), "labelIds": ["SENT"]}

    def handle_error(self, request: object, client_address: object) -> None:
        """The default prints a traceback over the console when a client hangs up."""

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    """Answers one request to the service."""

    server: Service

    def _answer(self) -> None:
        service, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        location = None
        reply: object
        time.sleep(service.latency)
        try:
            if url.path == "/authorize":
                status, reply, location = 302, {}, service.authorize(dict(parse_qsl(url.query)))
            elif url.path == "/token":
                status, reply = service.token(dict(parse_qsl(body.decode())))
            elif url.path.endswith("/messages/send"):
                status, reply = service.send_mail(self.headers["Authorization"], json.loads(body))
            else:
                status, reply = service.tracker(self.command, url.path, json.loads(body or "{}"))
        except (AttributeError, KeyError, TypeError, ValueError):
            status, reply = 400, {"message": "Bad request"}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        if location:
            self.send_header("Location", location)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_DELETE = do_GET = do_PATCH = do_POST = _answer

    def log_message(self, format: str, *args: Any) -> None:
        """The default prints each request over the console."""


def visit(url: str) -> None:
    """Stand in for the browser on the demo's own consent page."""
    with suppress(OSError):  # The card stays, with its other ways to consent.
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10).close()
