"""API keys. A value goes in, to the keyring, and never comes out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from anyruntime.auth import keys, refs
from anyruntime.auth.keys import KeyStatus, SecretPrompt
from anyruntime.auth.vault import keyring_problem
from anyruntime.client.subject import Subject
from anyruntime.model.errors import UsageError
from anyruntime.model.holds import Hold

__all__ = ["LONGEST", "SecretPrompt", "Secrets", "parse_hosts"]

LONGEST = keys.LONGEST


class Saved(NamedTuple):
    """Where a key that was just saved may go."""

    hosts: list[str]
    overridden_by: str | None
    """A variable that is set, and is used in its place."""


class Secrets(Subject):
    """The user's keys. Whatever writes one blocks on the keyring."""

    def listing(self) -> list[KeyStatus]:
        return keys.list_secrets(self._store, self._load_config())

    def save(self, ref: str, read_value: Callable[[], str], hosts: Sequence[str] = ()) -> Saved:
        """`read_value` is called last, so that nobody types a key that would be refused."""
        config = self._load_config()
        keys.check_settable(config, ref, hosts)
        if problem := keyring_problem():
            raise UsageError(
                f"{problem} Or keep the key in a variable, named by `env` under "
                f'[credentials."{ref}"] in config.toml.'
            )
        keys.set_secret(self._store, config, ref, read_value(), hosts)
        return Saved(keys.hosts_of(self._store, config, ref), refs.variable_set_for(config, ref))

    def supply(self, hold: Hold, value: str, hosts: Sequence[str]) -> None:
        """Answer a run in another process that waits for a key."""
        from anyruntime.effects.prompts import supply_secret

        supply_secret(self._store, hold, value, hosts)

    def remove(self, ref: str) -> None:
        if not keys.remove_secret(self._store, ref):
            raise UsageError(f"{ref} is not in the keyring. `anyconsole secret ls` lists the keys.")


def parse_hosts(typed: str) -> list[str]:
    return refs.clean_hosts(typed.replace(",", " ").split())
