"""Which key an operation wants, and where."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from anyruntime.catalogs.openapi.document import Document, Operation, Table, items, plain
from anyruntime.catalogs.openapi.words import line, slug

Way = tuple[str, ...]
"""The names of the schemes that together let a request in."""

_PLACES = ("header", "query", "cookie")


class Security:
    """A document's security schemes, as credentials. Most operations share the `usual` way."""

    def __init__(self, document: Document, tool: str, operations: Iterable[Operation]) -> None:
        root = document.root
        declared = plain(plain(root.get("components")).get("securitySchemes"))
        self._document = document
        self._tool = tool
        self._schemes: dict[str, Table] = {}
        for name, node in (declared or plain(root.get("securityDefinitions"))).items():
            try:
                if placing := _placing(document.table(node)):
                    self._schemes[name] = placing
            except ValueError:
                continue  # The document names the broken reference.
        uses = Counter(way for it in operations for way in self._ways(self._demands(it)))
        ways = uses or Counter((name,) for name in self._schemes)
        self.usual: Way = min(ways, key=lambda way: (-ways[way], self._rank(way)), default=())

    def way_of(self, operation: Operation) -> Way:
        """Empty if it takes no key. Raises ValueError if it takes none that can be sent."""
        demands = self._demands(operation)
        if demands is None:
            return self.usual
        ways = self._ways(demands)
        if not ways and items(demands) and all(items(demands)):
            names = ", ".join(line(name) for it in demands for name in plain(it))
            if self.usual:
                raise ValueError(f"no catalog can sign in by {names}")
        return self.usual if self.usual in ways else min(ways, key=self._rank, default=())

    def credential(self, scheme: str) -> Table:
        is_main = self.usual[:1] == (scheme,)
        suffix = "" if is_main else f"-{slug(scheme) or 'other'}"
        return {"ref": f"local.key.{self._tool}{suffix}", **self._schemes[scheme]}

    def place_of(self, scheme: str) -> tuple[str, str]:
        placing = self._schemes[scheme]
        return next((place, placing[place]) for place in _PLACES if place in placing)

    def _demands(self, operation: Operation) -> Any:
        return operation.own.get("security", self._document.root.get("security"))

    def _ways(self, demands: Any) -> list[Way]:
        listed = [tuple(plain(it)) for it in items(demands)]
        self._document.spend(sum(map(len, listed)) + len(listed))
        known = (way for way in listed if way and all(name in self._schemes for name in way))
        # Only a header's default is sent, so any other key must be the credential.
        ordered = (sorted(way, key=lambda name: "header" in self._schemes[name]) for way in known)
        return list(dict.fromkeys(map(tuple, ordered)))

    def _rank(self, way: Way) -> tuple[int, int, bool, bool]:
        """Fewer keys, out of the URL, in the usual header, and no password."""
        place, name = self.place_of(way[0])
        is_basic = self._schemes[way[0]].get("prefix") == "Basic "
        return len(way), place != "header", name.lower() != "authorization", is_basic


def _placing(scheme: Table) -> Table | None:
    kind, name, place = (line(scheme.get(key)) for key in ("type", "name", "in"))
    method = line(scheme.get("scheme")).lower() if kind == "http" else kind
    if kind == "apiKey" and name and place in _PLACES:
        # No field gives the word before the key, so only the prose can.
        word = re.search(
            r"""\b([Bb]earer)\b|["'`]([Tt]oken|Api-?Key|Bot)\b""", line(scheme.get("description"))
        )
        has_word = word and name.lower() == "authorization"
        return {place: name, "prefix": f"{word[1] or word[2]} " if word and has_word else ""}
    if method in ("bearer", "oauth2", "openIdConnect", "basic", "token"):
        prefix = method.title() if method in ("basic", "token") else "Bearer"
        return {"header": "Authorization", "prefix": f"{prefix} "}
    return None
