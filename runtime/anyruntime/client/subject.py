"""What every subject of the client stands on."""

from functools import cached_property

from anyruntime.config import UserConfig, load_config
from anyruntime.model.record import Via
from anyruntime.places import Places
from anyruntime.store.database import Store


class LazyStore:
    """One thread's way to the store, opened when it is first needed."""

    def __init__(self, places: Places, via: Via) -> None:
        self.places = places
        self.via = via

    @cached_property
    def store(self) -> Store:
        return Store(self.places)

    def close(self) -> None:
        if store := vars(self).pop("store", None):
            store.close()


class Subject:
    """The verbs for one subject, such as runs or holds."""

    def __init__(self, connection: LazyStore) -> None:
        self._connection = connection
        self._places = connection.places

    @property
    def _store(self) -> Store:
        return self._connection.store

    def _load_config(self) -> UserConfig:
        return load_config(self._places)
