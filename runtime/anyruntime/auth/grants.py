"""Where grants are kept: in the keyring, or in memory when it cannot be used.

The store names the connected accounts, since a keyring cannot be listed. Each name carries a
revision, which tells a running program that another process has changed the grant.
"""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import msgspec

from anyruntime.auth.providers import REQUEST_SECONDS, Grant, OAuthClient, OAuthError, Provider
from anyruntime.auth.vault import KeyringProblem, KeyringUnusable, Vault
from anyruntime.places import Places
from anyruntime.posix.locks import FileLock
from anyruntime.store.database import Store

T = TypeVar("T")

_GRANT = "grant "
_CLIENT = "client "
_LOCK_SECONDS = 3 * REQUEST_SECONDS


class Grants:
    """Safe to use from several threads. Every method blocks."""

    def __init__(self, places: Places, *, uses_keyring: bool = True) -> None:
        self._places = places
        self.uses_keyring = uses_keyring
        self._vault = Vault(places)
        self._in_memory: dict[str, Grant] = {}
        self._memory_only: set[str] = set()
        self._seen: dict[str, tuple[str, Grant | None]] = {}

    def stored_refs(self) -> list[str]:
        with Store(self._places) as store:
            return sorted(store.settings_under(_GRANT))

    def get(self, ref: str) -> Grant | None:
        if ref in self._in_memory:
            return self._in_memory[ref]
        if not (revision := self._revision(_GRANT + ref)):
            return None
        seen = self._seen.get(ref)
        if not seen or seen[0] != revision:
            seen = self._seen[ref] = (revision, self._read(_GRANT + ref, Grant))
        return seen[1]

    def remembered_client(self, provider: str) -> OAuthClient | None:
        return (
            self._read(_CLIENT + provider, OAuthClient)
            if self._revision(_CLIENT + provider)
            else None
        )

    def add(
        self, provider: str, ref: str, grant: Grant, memory_only: bool
    ) -> KeyringProblem | None:
        """Returns what kept it out of the keyring, unless that was asked for."""
        with self._locked(ref):
            if memory_only:
                self._memory_only.add(ref)
            else:
                self._memory_only.discard(ref)
            problem = self._save(ref, grant)
            if not (memory_only or problem):
                with suppress(KeyringUnusable):
                    self._write(_CLIENT + provider, grant.client)
            return problem

    def refresh(self, provider: Provider, ref: str) -> tuple[Grant, bool, KeyringProblem | None]:
        """The grant, whether its refresh token changed, and what kept it out of the keyring."""
        from anyruntime.auth import endpoints

        with self._locked(ref):
            # Whoever held the lock may have refreshed it, and reusing the old token kills the new.
            grant = self.get(ref)
            if grant is None:
                raise OAuthError("not_connected", f"{ref} was disconnected.")
            if not grant.needs_refresh:
                return grant, False, None
            try:
                fresh = endpoints.refresh(provider, grant)
            except OAuthError as error:
                if error.type == "oauth_reconsent_required":
                    self._delete(ref)
                raise
            return fresh, fresh.refresh_token != grant.refresh_token, self._save(ref, fresh)

    def mark_rejected(self, ref: str, access_token: str) -> None:
        with self._locked(ref):
            grant = self.get(ref)
            if grant and grant.access_token == access_token and not grant.is_rejected:
                self._save(ref, msgspec.structs.replace(grant, is_rejected=True))

    def disconnect(self, provider: Provider | None, ref: str) -> bool | None:
        """Whether the provider confirmed the revocation; None if there was no grant."""
        from anyruntime.auth import endpoints

        with self._locked(ref):
            grant = self.get(ref)
            revoked = bool(provider and endpoints.revoke(provider, grant)) if grant else None
            self._delete(ref)
            return revoked

    @contextmanager
    def _locked(self, ref: str) -> Iterator[None]:
        name = hashlib.sha256(ref.encode()).hexdigest()[:32]
        lock = FileLock(self._places.locks / f"grant-{name}")
        if not lock.acquire(_LOCK_SECONDS):
            raise OAuthError("token_exchange_failed", f"another process is stuck renewing {ref}.")
        try:
            self._seen.pop(ref, None)
            yield
        finally:
            lock.release()

    def _save(self, ref: str, grant: Grant) -> KeyringProblem | None:
        self._in_memory[ref] = grant
        if ref not in self._memory_only:
            try:
                self._write(_GRANT + ref, grant)
            except KeyringUnusable as error:
                return error.problem
            del self._in_memory[ref]
        return None

    def _delete(self, ref: str) -> None:
        self._in_memory.pop(ref, None)
        if ref not in self._memory_only and self._revision(_GRANT + ref):
            self._vault.delete(_GRANT + ref)
            with Store(self._places) as store:
                store.forget(_GRANT + ref)

    def _revision(self, name: str) -> str | None:
        if not self.uses_keyring:
            return None
        with Store(self._places) as store:
            revision: str | None = store.setting(name)
            return revision

    def _read(self, name: str, shape: type[T]) -> T | None:
        try:
            return msgspec.json.decode(self._vault.get(name) or "", type=shape)
        except msgspec.DecodeError:
            return None

    def _write(self, name: str, value: Grant | OAuthClient) -> None:
        self._vault.set(name, msgspec.json.encode(value).decode())
        with Store(self._places) as store:
            store.remember(name, secrets.token_hex(8))
