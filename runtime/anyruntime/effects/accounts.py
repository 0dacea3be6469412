"""A run's use of OAuth accounts: consent, and a live access token for each request."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from anyruntime.auth.accounts import Accounts
from anyruntime.auth.providers import (
    Grant,
    OAuthError,
    Provider,
    connect_command,
    find_provider,
    parse_ref,
    ref_of,
)
from anyruntime.auth.vault import KeyringProblem, KeyringUnusable
from anyruntime.call import Call, Context
from anyruntime.model.errors import EffectError, UsageError
from anyruntime.model.facts import ConsentWanted
from anyruntime.model.record import CredentialUse, Meta
from anyruntime.model.values import Object
from anyruntime.stop import Background

if TYPE_CHECKING:
    from anyruntime.auth.consent import ConsentPrompt

T = TypeVar("T")

_RECONSENT = "oauth_reconsent_required"


@contextmanager
def as_effect_errors() -> Iterator[None]:
    try:
        yield
    except OAuthError as error:
        raise EffectError(error.type, str(error)) from None
    except KeyringUnusable as error:
        raise EffectError("keyring_unavailable", str(error)) from None


class RunAccounts:
    """The OAuth accounts as one run uses them."""

    def __init__(self, context: Context) -> None:
        environment = context.environment
        self._config, self._scrubber = environment.config, environment.scrubber
        self._front_end, self._stop, self._host = context.front_end, context.stop, context.host
        self._accounts = Accounts(
            environment.places, environment.config, uses_keyring=not environment.options.demo
        )
        self._grants = self._accounts.grants
        self._prompts: dict[str, ConsentPrompt] = {}
        self._declined: set[str] = set()
        context.closing.callback(self._cancel_prompts)

    def _cancel_prompts(self) -> None:
        for prompt in self._prompts.values():
            prompt.cancel()

    def _stoppable(self, work: Callable[[], T]) -> T:
        result: T = Background(self._stop, work).result()
        return result

    def _to_the_end(self, work: Callable[[], T]) -> T:
        """A stop ends the run at once, but the process stays until `work` is done."""
        stop, future = self._stop, Future[T]()

        def run() -> None:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
            stop.wake()

        threading.Thread(target=run, daemon=False).start()
        stop.wait_until(future.done, None)
        return future.result()

    def _shielded(self, grant: Grant) -> Grant:
        for secret in grant.secrets:
            self._scrubber.add(secret)
        return grant

    def grant(self, ref: str) -> Grant | None:
        grant = self._stoppable(partial(self._grants.get, ref))
        return self._shielded(grant) if grant else None

    def is_pending(self, ref: str) -> bool:
        return ref in self._prompts and self._prompts[ref].is_pending

    def access_token(self, call: Call[Any], ref: str) -> str:
        provider, account = parse_ref(ref)
        payload: Object = {"provider": provider} | ({"account": account} if account else {})
        fix = f"Run {connect_command(provider, account)}."
        if (grant := self.grant(ref)) is None:
            raise EffectError("not_connected", f"{ref} is not connected. {fix}")
        try:
            if grant.needs_consent:
                what = "was rejected" if grant.is_rejected else "has expired"
                raise EffectError(_RECONSENT, f"the token of {ref} {what}.")
            if not grant.needs_refresh:
                return grant.access_token
            self._perform("oauth.refresh", payload, call, ref)
        except EffectError as error:
            if error.type == "token_exchange_failed" and grant.is_live:
                return grant.access_token
            if error.type != _RECONSENT:
                raise
            if not self._front_end.takes_secrets or ref in self._declined:
                raise EffectError(_RECONSENT, f"{error.message} {fix}") from None
            try:
                again = {"scopes": grant.asked_scopes, "client_id": grant.client.id}
                self._perform("oauth.connect", payload | again, call, ref)
            except EffectError:
                self._declined.add(ref)
                raise EffectError(_RECONSENT, f"{error.message} {fix}") from None
        if (grant := self.grant(ref)) is None or grant.needs_consent:
            raise EffectError("not_connected", f"{ref} is not connected. {fix}")
        return grant.access_token

    def _perform(self, name: str, payload: Object, serving: Call[Any], ref: str) -> None:
        """Make a call of the host's own for the account, ahead of the call that it serves."""
        position, meta = f"{serving.position}/{name}", Meta(credential=CredentialUse(ref))
        if error := self._host.perform_hosted(name, payload, position, meta).error:
            raise EffectError(error.type, error.message)

    def rejected(self, ref: str, access_token: str) -> None:
        # The response is the program's, whatever becomes of this note.
        with suppress(UsageError):
            self._grants.mark_rejected(ref, access_token)

    def refresh(self, provider: Provider, ref: str) -> tuple[Grant, bool]:
        grant, rotated, problem = self._to_the_end(partial(self._accounts.refresh, provider, ref))
        self._warn(ref, problem)
        return self._shielded(grant), rotated

    def disconnect(self, provider: str, account: str | None) -> bool:
        if prompt := self._prompts.pop(ref_of(provider, account), None):
            prompt.cancel()
        return bool(self._stoppable(partial(self._accounts.disconnect, provider, account)))

    def _warn(self, ref: str, problem: KeyringProblem | None) -> None:
        if problem:
            self._front_end.notice(f"{ref} was not saved, and ends with this run. {problem}")

    def connect(
        self,
        call: Call[Any],
        provider: str,
        account: str | None,
        scopes: list[str],
        timeout: float,
        **client: Any,
    ) -> Grant:
        """Asks only when no grant covers the scopes."""
        ref = ref_of(provider, account)
        while not (grant := self._covering(ref, scopes, client["client_id"])):
            prompt = self._prompts.get(ref)
            if prompt and prompt.is_pending and set(scopes) <= set(prompt.scopes):
                prompt.extend(timeout)
            else:
                # An attempt that timed out may still hold the provider's one port.
                for earlier in self._prompts.values():
                    if earlier.provider == provider:
                        earlier.cancel()
                from anyruntime.auth.consent import is_terminal

                offers_memory = self._front_end.takes_secrets or is_terminal()
                begin = partial(self._accounts.begin, provider, account, scopes=scopes, **client)
                prompt = self._prompts[ref] = self._stoppable(
                    partial(begin, timeout=timeout, offers_memory=offers_memory)
                )
            if self._attend(call, prompt):
                grant = prompt.result()
                self._warn(ref, None if prompt.memory_only else prompt.keyring_problem)
                break
        return self._shielded(grant)

    def _covering(self, ref: str, scopes: list[str], client_id: str | None) -> Grant | None:
        provider = find_provider(self._config, parse_ref(ref)[0])
        # Beginning consent reports what is wrong with the keyring.
        with suppress(KeyringUnusable):
            grant = self.grant(ref)
            is_usable = grant and not grant.needs_consent and grant.covers(scopes, provider)
            if grant and is_usable and client_id in (None, grant.client.id):
                return grant
        return None

    def _attend(self, call: Call[Any], prompt: "ConsentPrompt") -> bool:
        """False when another terminal says that the keyring is worth another look."""
        from anyruntime.auth.consent import Dialogue

        front_end = self._front_end
        dialogue = None if front_end.takes_secrets else Dialogue(prompt, front_end.notice)
        wanted = ConsentWanted(prompt.provider, prompt.scopes, prompt.account)
        is_over = dialogue.poll if dialogue else lambda: prompt.is_over
        answer = self._host.ask_person(call, wanted, prompt, is_over)
        if answer and answer.decision == "approve" and not prompt.is_over:
            return False
        # After a timeout the listener stays, for a program that polls `oauth.status`.
        if answer or prompt.is_settled:
            prompt.cancel()
        return True
