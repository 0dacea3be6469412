"""API keys. The keyring holds the value; the store holds only its name and its hosts."""

import hmac
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from anyruntime.auth import refs
from anyruntime.auth.stand_ins import UNBOUND
from anyruntime.auth.vault import KeyringProblem, KeyringUnusable, Vault
from anyruntime.config import UserConfig
from anyruntime.model.errors import UsageError
from anyruntime.model.facts import KeyForHost
from anyruntime.places import Places
from anyruntime.store.database import Store

LONGEST = 16_384

_ROW = "secret "
_ALWAYS = "always "
"""Begins a row for an unbound key that may always go to a host: its ref, fingerprint and host."""


class KeyStatus(NamedTuple):
    """Where a key comes from and where it may go, without its value."""

    ref: str
    source: str | None
    """`keyring`, `$VARIABLE`, or None while it has no value."""
    hosts: list[str]

    @property
    def is_for_the_sandbox(self) -> bool:
        """No credential names its variable, so the cage hides that."""
        return self.ref.startswith(UNBOUND)


def has_secret(places: Places, config: UserConfig, ref: str) -> bool:
    """Never asks the keyring, so it cannot block or open a dialog."""
    if refs.variable_set_for(config, ref):
        return True
    with Store(places) as store:
        return is_stored(store, ref)


def secret_of(places: Places, config: UserConfig, ref: str) -> str | None:
    """Read a key from its variable, or else from the keyring, which may block."""
    return refs.value_in(refs.variable_set_for(config, ref)) or Vault(places).get(ref)


def is_stored(store: Store, ref: str) -> bool:
    return store.setting(_ROW + ref) is not None


def stored_refs(store: Store) -> list[str]:
    return store.settings_under(_ROW)


def stored_secrets(store: Store) -> list[str]:
    """The values that `secret set` has stored. None are read from a keyring that cannot be used."""
    with suppress(KeyringUnusable):
        return list(filter(None, map(Vault(store.places).get, store.settings_under(_ROW))))
    return []


def hosts_of(store: Store, config: UserConfig, ref: str) -> list[str]:
    for name in refs.lineage(ref):
        if (binding := config.credentials.get(name)) and binding.hosts is not None:
            return refs.bound_hosts(config)[name]
        if stored := store.setting(_ROW + name):
            return list(stored)
        if name in refs.BUILT_IN:
            return refs.BUILT_IN[name].hosts
    return []


def has_own_hosts(store: Store, config: UserConfig, ref: str) -> bool:
    """Whether the user has bound the key, which overrides each "always" given for it."""
    hosts, built_in = hosts_of(store, config, ref), refs.BUILT_IN.get(ref)
    return bool(hosts) and not (built_in and hosts is built_in.hosts)


def list_secrets(store: Store, config: UserConfig) -> list[KeyStatus]:
    stored = store.settings_under(_ROW)
    from_environment = {ref for ref in refs.BUILT_IN if refs.variable_set_for(config, ref)}
    always: dict[str, list[str]] = {}
    for ref, _, host in map(str.split, store.settings_under(_ALWAYS)):
        always.setdefault(ref, []).append(host)

    def status(ref: str) -> KeyStatus:
        variable = refs.variable_set_for(config, ref)
        source = f"${variable}" if variable else "keyring" if ref in stored else None
        if ref.startswith(UNBOUND):
            source = source or f"${ref.removeprefix(UNBOUND)}"
        more = [] if has_own_hosts(store, config, ref) else always.get(ref, [])
        hosts = hosts_of(store, config, ref) + more
        return KeyStatus(ref, source, list(dict.fromkeys(hosts)))

    return [
        status(ref) for ref in sorted({*stored, *from_environment, *config.credentials, *always})
    ]


def fingerprint(store: Store, secret: str) -> str:
    """Tell one value of a variable from another. Keyed, so that a password cannot be guessed."""
    key = bytes.fromhex(store.setting("digest_key"))
    return hmac.new(key, secret.encode(errors="surrogateescape"), "sha256").hexdigest()[:32]


def allow_always(store: Store, question: KeyForHost) -> None:
    store.remember(_always_row(question), True)


def is_always_allowed(store: Store, question: KeyForHost) -> bool:
    return bool(store.setting(_always_row(question)))


def _always_row(question: KeyForHost) -> str:
    return f"{_ALWAYS}{question.ref} {question.fingerprint} {question.host}"


def clean_value(value: str) -> str:
    value = value.removeprefix("\ufeff").strip()
    if not value:
        raise UsageError("the secret is empty; nothing was saved.")
    if len(value) > LONGEST or not (value.isascii() and value.isprintable()):
        raise UsageError(
            f"a secret goes into an HTTP header, so it must be one line of at most {LONGEST:,} "
            "ASCII characters. Check what was pasted."
        )
    return value


def check_settable(config: UserConfig, ref: str, hosts: Iterable[str]) -> list[str]:
    """Refuse before the secret is typed whatever would be refused after."""
    if refs.is_oauth(config, refs.check_ref(ref)):
        raise UsageError(f"{ref} is an account; use `anyconsole auth connect`.")
    cleaned, binding = refs.clean_hosts(hosts), config.credentials.get(ref)
    configured = binding.hosts if binding else None
    if cleaned and configured is not None and set(cleaned) != set(refs.clean_hosts(configured)):
        raise UsageError(f"config.toml sets the hosts of {ref}; change them there.")
    return cleaned


def set_secret(
    store: Store, config: UserConfig, ref: str, value: str, hosts: Iterable[str] = ()
) -> None:
    """With no `hosts`, the ref keeps those that it has."""
    cleaned = check_settable(config, ref, hosts)
    Vault(store.places).set(ref, clean_value(value))
    store.remember(_ROW + ref, cleaned or store.setting(_ROW + ref) or [])
    # An "always" was given for the key that this one replaces.
    _forget_under(store, f"{_ALWAYS}{ref} {fingerprint(store, '')} ")


def _forget_under(store: Store, rows: str) -> list[bool]:
    return [store.forget(rows + rest) for rest in store.settings_under(rows)]


def remove_secret(store: Store, ref: str) -> bool:
    forgotten = _forget_under(store, f"{_ALWAYS}{refs.check_ref(ref)} ")
    # A key that was only allowed to go somewhere is not in the keyring, and there may be none.
    if forgotten and not is_stored(store, ref):
        return True
    existed = Vault(store.places).delete(ref)
    return store.forget(_ROW + ref) or existed


class SecretPrompt:
    """A run's question for a key. Safe to use from any thread."""

    def __init__(
        self,
        places: Places,
        config: UserConfig,
        ref: str,
        *,
        label: str,
        hosts: list[str],
        hosts_are_bound: bool,
        keyring_problem: KeyringProblem | None,
        memory_only: bool,
    ) -> None:
        self.ref = ref
        self.label = label
        self.hosts = hosts
        self.hosts_are_bound = hosts_are_bound
        """False when `hosts` is the program's proposal, which the person confirms or corrects."""
        self.keyring_problem = keyring_problem
        self.memory_only = memory_only or keyring_problem is not None
        """The key lasts for this run alone."""
        self._places = places
        self._config = config
        self._lock = threading.Lock()
        self._value: str | None = None
        self._is_closed = False

    def submit(self, value: str, hosts: Iterable[str] | None = None) -> None:
        """Blocks while the keyring is written. `hosts` is ignored once they are bound."""
        value = clean_value(value)
        chosen = hosts_to_bind(self.hosts, self.hosts_are_bound, hosts)
        with self._lock:
            if self._is_closed or self._value:
                raise UsageError("the run no longer waits for this key; nothing was saved.")
            if not self.memory_only:
                try:
                    with Store(self._places) as store:
                        set_secret(store, self._config, self.ref, value, chosen)
                except KeyringUnusable as error:
                    self.keyring_problem, self.memory_only = error.problem, True
            self.hosts = chosen or self.hosts
            self._value = value

    @property
    def is_answered(self) -> bool:
        return self._value is not None

    def close(self) -> str | None:
        """For the run: the value, if one was submitted."""
        self._is_closed = True
        value, self._value = self._value, None
        return value


def hosts_to_bind(shown: list[str], are_bound: bool, typed: Iterable[str] | None) -> list[str]:
    if are_bound:
        return []
    if chosen := refs.clean_hosts(shown if typed is None else typed):
        return chosen
    raise UsageError("name at least one host that may receive this key.")


def usable_hosts(proposed: Iterable[str]) -> list[str]:
    hosts = []
    for host in proposed:
        with suppress(UsageError):
            hosts += refs.clean_hosts([host])
    return hosts
