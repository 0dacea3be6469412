"""One authorization-code flow with PKCE, from the consent URL to a saved grant."""

import hmac
import secrets
import threading
import time
from urllib.parse import parse_qsl

from anyruntime.auth import endpoints
from anyruntime.auth.browser import open_browser
from anyruntime.auth.grants import Grants
from anyruntime.auth.listener import Listener
from anyruntime.auth.providers import OAuthError, Provider, ref_of
from anyruntime.auth.tokens import Client, Grant
from anyruntime.auth.vault import KeyringProblem, KeyringUnusable
from anyruntime.model.errors import UsageError

LONGEST_SECONDS = 300.0


class ConsentPrompt:
    """Safe to use from any thread. Only `wait` blocks."""

    def __init__(
        self,
        grants: Grants,
        provider: Provider,
        account: str | None,
        client: Client,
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
        self._listener: Listener | None = None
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
            self._listener = Listener(provider, self._deliver)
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
