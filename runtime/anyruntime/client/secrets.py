"""API keys. A value goes in, to the keyring, and never comes out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from anyruntime.auth import keys, refs
from anyruntime.auth.keys import KeyStatus, SecretPrompt
from anyruntime.auth.vault import keyring_problem
from anyruntime.client.subject import Subject
from anyruntime.model.errors import UsageError
from anyruntime.model.facts import KeyForHost, KeyWanted
from anyruntime.model.holds import Decision, Hold
from anyruntime.store import holds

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

    def supply(self, hold: Hold, value: str, hosts: Sequence[str] | None = None) -> None:
        """Answer a run in another process that waits for a key."""
        wanted = holds.find_pending(self._store, hold.id).question.facts.subject
        if not isinstance(wanted, KeyWanted):
            raise UsageError(f"{hold.id} does not ask for a key.")
        if wanted.is_demo:
            raise UsageError("the demo keeps out of the keyring; type the key in its own console.")
        chosen = keys.hosts_to_bind(wanted.hosts, wanted.hosts_are_bound, hosts)
        keys.set_secret(self._store, self._load_config(), wanted.ref, value, chosen)
        holds.decide_first(self._store, hold.id, Decision("approve"))

    def allow_always(self, hold: Hold) -> None:
        """Answer the question where an unbound key may go, for this run and for all later ones."""
        if not isinstance(question := hold.question.facts.subject, KeyForHost):
            raise UsageError(f"{hold.id} does not ask where a key may go; leave out --always.")
        with self._store.transaction():
            holds.decide_first(self._store, hold.id, Decision("approve"))
            keys.allow_always(self._store, question)

    def remove(self, ref: str) -> None:
        if not keys.remove_secret(self._store, ref):
            raise UsageError(f"{ref} is not in the keyring. `anyconsole secret ls` lists the keys.")


def parse_hosts(typed: str) -> list[str]:
    return refs.clean_hosts(typed.replace(",", " ").split())
