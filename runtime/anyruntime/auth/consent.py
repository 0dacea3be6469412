"""One authorization-code flow with PKCE, from the consent URL to a saved grant.

With it come its three ends: the loopback listener, the browser, and a terminal with no console.
"""

import hmac
import os
import secrets
import socket
import stat
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from anyruntime.auth import endpoints
from anyruntime.auth.grants import Grants
from anyruntime.auth.providers import Grant, OAuthClient, OAuthError, Provider, ref_of
from anyruntime.auth.vault import KeyringProblem, KeyringUnusable
from anyruntime.model.errors import UsageError
from anyruntime.posix.processes import has_input, start_without_terminal

LONGEST_SECONDS = 300.0
_OPEN = "import sys, webbrowser; webbrowser.open(sys.stdin.read())"
_NAME = "import webbrowser; found = webbrowser.get(); print(found.name or type(found).__name__)"


class ConsentPrompt:
    """Safe to use from any thread. Only `wait` blocks."""

    def __init__(
        self,
        grants: Grants,
        provider: Provider,
        account: str | None,
        client: OAuthClient,
        scopes: list[str],
        timeout: float,
        keyring_problem: KeyringProblem | None,
    ) -> None:
        self.provider = provider.name
        self.account = account
        self.scopes = scopes
        self.keyring_problem = keyring_problem
        """While there is one and `url` is None, consent waits for `accept_memory_only`."""
        self.memory_only = not grants.uses_keyring
        self.url: str | None = None
        self.deadline: float | None = None
        """Epoch seconds, from the moment that there is a `url`."""
        self.is_answered = False
        """The browser has come back, and the code is being exchanged."""
        self._grants = grants
        self._provider = provider
        self._ref = ref_of(provider.name, account)
        self._asked = Grant(client=client, scopes=scopes, asked_scopes=scopes)
        self._timeout = timeout
        self._state = secrets.token_urlsafe(24)
        self._verifier = secrets.token_urlsafe(48)
        self._redirect_uri = provider.redirect_uri
        self._listener: RedirectListener | None = None
        self._expires = float("inf")
        self._saw_wrong_state = False
        self._outcome: Grant | UsageError | None = None
        self._lock = threading.RLock()
        if keyring_problem is None:
            self._start()

    def accept_memory_only(self) -> None:
        with self._lock:
            if self.url is None and self._outcome is None:
                self.memory_only = True
                self._start()

    def _start(self) -> None:
        provider = self._provider
        # An https redirect ends on someone else's page, so its address can only be pasted.
        if provider.redirect_uri.lower().startswith("http:"):
            self._listener = RedirectListener(provider, self._deliver)
            self._redirect_uri = self._listener.redirect_uri
        self.extend(self._timeout)
        self.url = endpoints.consent_url(
            provider, self._asked, self._state, self._verifier, self._redirect_uri
        )
        # The demo opens a browser only when asked.
        if self._grants.uses_keyring:
            self.open_browser()

    def extend(self, timeout: float) -> None:
        self.deadline = time.time() + timeout
        self._expires = time.time() + max(timeout, LONGEST_SECONDS)

    def open_browser(self) -> None:
        if self.url is None:
            raise UsageError("consent has not started, so there is nothing to open.")
        threading.Thread(target=open_browser, args=(self.url,), daemon=True).start()

    def paste(self, redirect_url: str) -> None:
        """Take the address that the browser ended on. Raises UsageError if it is not that."""
        # Copying from a terminal or a chat may wrap it, or put quotes around it.
        self._deliver("".join(redirect_url.split()).strip("\"'<>"))

    def _deliver(self, url: str) -> None:
        answer = dict(parse_qsl(url.partition("?")[2].partition("#")[0]))
        if not (answer.get("code") or answer.get("error")):
            raise UsageError(
                "that address holds no code. Give consent in the browser, then copy the whole "
                "address that it ends on, even if that page fails to load."
            )
        with self._lock:
            state = answer.get("state", "").encode(errors="replace")
            if not hmac.compare_digest(state, self._state.encode()):
                self._saw_wrong_state = True
                raise UsageError("that address belongs to another attempt: its state differs.")
            if self.is_answered:
                return
            if not self.is_pending:
                raise UsageError("this attempt is over; start another.")
            self.is_answered = True
        threading.Thread(target=self._conclude, args=(answer,), daemon=True).start()

    def _conclude(self, answer: dict[str, str]) -> None:
        try:
            self._settle(self._redeem(answer))
        except UsageError as error:
            self._settle(error)
        except Exception as error:
            # Left to the thread, this would print over the console and leave the run waiting.
            message = f"the grant could not be obtained or saved ({type(error).__name__})."
            self._settle(OAuthError("token_exchange_failed", message))

    def _redeem(self, answer: dict[str, str]) -> Grant:
        issuer = self._asked.client.issuer
        if issuer and answer.get("iss", None if issuer.names_itself else issuer.id) != issuer.id:
            raise OAuthError("state_mismatch", f"the answer is not from {issuer.id}.")
        if answer.get("error"):
            said = ": ".join(filter(None, map(answer.get, ("error", "error_description"))))[:300]
            raise OAuthError("consent_denied", f"{self.provider} gave no consent ({said}).")
        grant = endpoints.redeem(
            self._provider, self._asked, answer["code"], self._verifier, self._redirect_uri
        )
        if self._outcome is None:
            problem = self._grants.add(self.provider, self._ref, grant, self.memory_only)
            self.keyring_problem = problem or self.keyring_problem
        return grant

    def _settle(self, outcome: Grant | UsageError) -> None:
        with self._lock:
            self._outcome = self._outcome or outcome

    def cancel(self) -> None:
        """End the attempt and free its port. An outcome that it already has stands."""
        with self._lock:
            self._settle(
                OAuthError("consent_denied", f"consent for {self.provider} was cancelled.")
            )
            listener, self._listener = self._listener, None
        if listener:
            listener.close()

    @property
    def is_settled(self) -> bool:
        return self._outcome is not None

    @property
    def is_pending(self) -> bool:
        """An answer would still be taken, which holds for a while past the deadline."""
        return self._outcome is None and self.url is not None and time.time() < self._expires

    @property
    def is_over(self) -> bool:
        is_late = self.deadline is not None and time.time() >= self.deadline
        return self.is_settled or (is_late and not self.is_answered)

    def result(self) -> Grant:
        """For the flow's owner, once it `is_over`."""
        if isinstance(self._outcome, Grant):
            return self._outcome
        if self._outcome:
            raise self._outcome
        if self._saw_wrong_state:
            raise OAuthError("state_mismatch", "the only answer belonged to another attempt.")
        raise OAuthError("consent_timeout", f"nobody gave consent for {self.provider} in time.")

    def wait(self) -> None:
        """Without a run: block until the grant is in the keyring, or raise UsageError."""
        try:
            while not self.is_over:
                time.sleep(0.05)
            self.result()
        finally:
            self.cancel()
        if self.keyring_problem:
            raise KeyringUnusable(self.keyring_problem)


class RedirectListener(ThreadingTCPServer):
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

    server: RedirectListener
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


def open_browser(url: str) -> None:
    """Open `url` from a process with no terminal, which a text-mode browser would take over."""
    start_without_terminal(_python(_OPEN), input=url.encode(), env=_variables()).wait()


def browser_name() -> str | None:
    """What `open_browser` would start."""
    done = subprocess.run(_python(_NAME), env=_variables(), capture_output=True, text=True)
    return done.stdout.strip() or None


def _python(code: str) -> list[str]:
    # Isolated, or it would import a webbrowser.py that a program left in the workspace.
    return [sys.executable, "-I", "-c", code]


def _variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != "TERM"}


def is_terminal() -> bool:
    descriptor = _stdin()
    return descriptor is not None and os.isatty(descriptor)


def _stdin() -> int | None:
    try:
        descriptor = sys.stdin.fileno()
        return descriptor if os.isatty(descriptor) or _is_pipe(descriptor) else None
    except (AttributeError, OSError, ValueError):
        return None


def _is_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


class Dialogue:
    """Asks for consent on stderr and stdin. It never blocks, since a thread left reading stdin
    would swallow whatever is typed next."""

    def __init__(self, prompt: ConsentPrompt, tell: Callable[[str], None]) -> None:
        self._prompt = prompt
        self._tell = tell
        self._descriptor = _stdin()
        self._typed = b""
        if prompt.url:
            self._invite()
        else:
            tell(f"{prompt.keyring_problem}\nKeep the grant in memory, for this run only? [y/N]")

    def _invite(self) -> None:
        prompt = self._prompt
        name = prompt.provider + (f" ({prompt.account})" if prompt.account else "")
        scopes = f" with the scopes {', '.join(prompt.scopes)}" if prompt.scopes else ""
        lines = [f"To connect {name}{scopes}, open:", str(prompt.url)]
        if self._descriptor is not None:
            lines += ["If the browser is on another machine, paste here the address it ends on."]
        self._tell("\n".join(lines))

    def poll(self) -> bool:
        """Act on what has been typed, and say whether the prompt is over."""
        prompt = self._prompt
        line = None if prompt.is_answered else self._line()
        if line is not None and prompt.url is None:
            if line.lower() in ("y", "yes"):
                prompt.accept_memory_only()
                self._invite()
            else:
                prompt.cancel()
        elif line:
            try:
                prompt.paste(line)
            except UsageError as error:
                self._tell(f"Not accepted: {error}")
        return prompt.is_over

    def _line(self) -> str | None:
        # A byte at a time, to leave the next line for whoever reads after us.
        while self._descriptor is not None and has_input(self._descriptor):
            byte = os.read(self._descriptor, 1)
            self._typed += byte
            if not byte:
                self._descriptor = None
            if byte in (b"", b"\n") or len(self._typed) > 65_536:
                line, self._typed = self._typed, b""
                return line.decode(errors="replace").strip()
        return None
