"""Agent config, as a person reads and changes it. Programs use `config.get` and `config.set`."""

from typing import NamedTuple

from anyruntime.auth.scrub import Scrubber
from anyruntime.client.subject import Subject
from anyruntime.effects.settings import names_secret
from anyruntime.model.errors import UsageError
from anyruntime.model.values import canonical
from anyruntime.store import agent_config


class Entry(NamedTuple):
    """A key, and the value that a program would get for it."""

    key: str
    value: object
    default: bool


class AgentConfig(Subject):
    """The values that every program can read, and so never a secret."""

    def listing(self) -> list[Entry]:
        stored = agent_config.stored(self._store)
        values = agent_config.DEFAULTS | stored
        return [Entry(key, values[key], key not in stored) for key in sorted(values)]

    def get(self, key: str) -> Entry:
        self.check_key(key)
        if entry := next((entry for entry in self.listing() if entry.key == key), None):
            return entry
        raise UsageError(f'no config value for "{key}". `anyconsole config ls` lists the keys.')

    def set(self, key: str, value: object) -> None:
        self.check_key(key)
        text = canonical([key, value]).decode()
        if Scrubber.for_config(self._load_config()).text(text) != text:
            raise UsageError(
                "that holds one of your keys, and every program can read agent config. "
                "Give the key's ref in its place."
            )
        agent_config.put(self._store, key, value)

    def remove(self, key: str) -> bool:
        """Returns whether a default takes its place."""
        if self.get(key).default:
            raise UsageError(f"{key} has only its default. `anyconsole config set` changes it.")
        agent_config.remove(self._store, key)
        return key in agent_config.DEFAULTS

    def check_key(self, key: str) -> None:
        if not key.strip():
            raise UsageError("the key is blank. Give one such as llm.tier.codegen.")
        if names_secret(self._load_config(), key):
            keeper = "auth" if key.startswith("connector.oauth.") else "secret"
            raise UsageError(
                f"{key} names a secret, and every program can read agent config. "
                f"Use `anyconsole {keeper}` for it."
            )
