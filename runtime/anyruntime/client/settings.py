"""What a person has chosen for the console."""

from anyruntime.client.subject import Subject
from anyruntime.model.notifications import Event


class Settings(Subject):
    """The console's keys, from config.toml, and its theme, which is remembered."""

    def remapped_keys(self) -> dict[str, str]:
        return self._load_config().keys

    def alerted_events(self) -> list[Event]:
        """What the terminal itself is to tell of."""
        notify = self._load_config().notify
        return notify.events if notify.terminal else []

    def theme(self) -> str | None:
        name: str | None = self._store.setting("theme")
        return name

    def remember_theme(self, name: str) -> None:
        self._store.remember("theme", name)
