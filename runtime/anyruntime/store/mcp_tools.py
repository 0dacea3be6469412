"""The tools of MCP servers: each as it was pinned, and as its server last listed it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from anyruntime.model.values import Object
from anyruntime.places import Places
from anyruntime.store.database import Store

_PINNED, _LISTED = "mcp pinned ", "mcp listed "
# What a model reads or the gate relies on. Icons and `_meta` are neither.
_MEANING = ("title", "description", "inputSchema", "outputSchema", "annotations")


class Tool(NamedTuple):
    """A tool's two definitions. Both are None for one that was never listed."""

    pinned: Object | None
    listed: Object | None

    @property
    def has_changed(self) -> bool:
        return self.listed is not None and self.listed != self.pinned

    @property
    def is_marked_read_only(self) -> bool:
        hints = (self.listed or {}).get("annotations")
        return isinstance(hints, dict) and hints.get("readOnlyHint") is True

    @property
    def schema(self) -> Object:
        schema = (self.listed or self.pinned or {}).get("inputSchema")
        return schema if isinstance(schema, dict) else {}

    @property
    def parameters(self) -> set[str]:
        properties = self.schema.get("properties")
        return set(properties) if isinstance(properties, dict) else set()


class KnownTools:
    """One process's view. What its own connection lists is not displaced by another's."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._pinned: dict[str, dict[str, Object]] = {}
        self._listed: dict[str, dict[str, Object]] = {}

    def servers(self) -> list[str]:
        if not self._places.store.exists():
            return []
        with Store(self._places) as store:
            return store.settings_under(_PINNED)

    def of(self, server: str) -> dict[str, Tool]:
        self._load(server)
        return {name: self.find(server, name) for name in self._pinned[server]}

    def find(self, server: str, name: str) -> Tool:
        self._load(server)
        return Tool(self._pinned[server].get(name), self._listed[server].get(name))

    def note(self, server: str, listing: Iterable[Any], *, is_whole: bool) -> list[str]:
        """Pin each tool that is listed for the first time. Returns the names in `listing`."""
        self._load(server)
        found = {
            tool["name"]: {field: tool[field] for field in _MEANING if tool.get(field) is not None}
            for tool in listing
            if isinstance(tool, dict) and isinstance(tool.get("name"), str)
        }
        listed = self._listed[server] = found if is_whole else self._listed[server] | found
        with Store(self._places) as store, store.transaction():
            self._pinned[server] = found | (store.setting(_PINNED + server) or {})
            for key, tools in ((_PINNED, self._pinned[server]), (_LISTED, listed)):
                if store.setting(key + server) != tools:
                    store.remember(key + server, tools)
        return list(found)

    def pin(self, server: str, name: str) -> None:
        """Accept the tool as it is listed."""
        with Store(self._places) as store, store.transaction():
            pinned = (store.setting(_PINNED + server) or {}) | {name: self._listed[server][name]}
            store.remember(_PINNED + server, pinned)
        self._pinned[server] |= pinned

    def _load(self, server: str) -> None:
        if server in self._pinned:
            return
        pinned = listed = None
        # `inspect` makes no store where there is none.
        if self._places.store.exists():
            with Store(self._places) as store:
                pinned, listed = store.setting(_PINNED + server), store.setting(_LISTED + server)
        self._pinned[server], self._listed[server] = pinned or {}, listed or {}
