"""One space's definitions. The server knows only ids, and programs use each definition's xKey."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from any_server import Row, path, send, space_id

_BUILT_IN = ("any", "page", "bin")
_ROW_FIELDS = ("id", "author", "spaceId", "createdAt", "modifiedAt", "modifiedBy", "_ver")
_OWNER_FIELDS = ("type", "types", "collections")
_COMPARISONS = ("$eq", "$ne", "$in", "$nin", "$all")
_OWN_DATASETS = ("chat_messages", "editor_blocks")

Convert = Callable[[Any], Any]


class Space:
    """It lives for one call of the client, so what it has fetched cannot go stale."""

    def __init__(self, named: Any) -> None:
        self.id = space_id(named)
        self._properties: dict[str, list[Row]] = {}

    def send(self, verb: str, *segments: str, body: Row | None = None, **params: Any) -> Row:
        return send(verb, path("spaces", self.id, *segments), body, **params)

    def uri(self, object_id: str) -> str:
        return f"any://o/{self.id}/{object_id}"

    def definitions(self, kind: str) -> list[Row]:
        return self.send("get", kind, includeHidden="true").get(kind) or []

    @cached_property
    def _owners(self) -> dict[str, tuple[str, str]]:
        """By id: whether it is among the types or the collections, and its key."""
        return {
            row["id"]: (kind, row.get("xKey") or row["id"])
            for kind in ("types", "collections")
            for row in self.definitions(kind)
        }

    def owner_id(self, key: str) -> str:
        if key in _BUILT_IN or key in self._owners:
            return key
        keys = {id: own for id, (_, own) in self._owners.items()}
        return _only(
            [id for id in keys if keys[id] == key], "type or collection", key, keys.values()
        )

    def owner_key(self, id: str) -> str:
        return id if id in _BUILT_IN else self._owners.get(id, ("", id))[1]

    def properties(self, owner: str) -> list[Row]:
        if owner not in self._properties:
            kind = self._owners.get(owner, ("types", ""))[0]
            rows = self.send("get", kind, owner, "properties").get("properties") or []
            self._properties[owner] = [
                {"handle": row.get("xKey") or row.get("name"), **row} for row in rows
            ]
        return self._properties[owner]

    def dataset(self, object_id: str, key: str) -> str:
        if key in _OWN_DATASETS:
            return key
        own = self.send("get", "objects", object_id)["record"].get("any") or {}
        declared = [
            row
            for type_id in own.get("types") or [own.get("type") or "page"]
            for row in self.send("get", "types", type_id, "datasets").get("datasets") or []
        ]
        found = [row["collection"] for row in declared if key in (row["key"], row["collection"])]
        return _only(found, "dataset", key, [*_OWN_DATASETS, *(row["key"] for row in declared)])

    def patch(self, owner: str, values: Row) -> Row:
        """One owner's properties, as the server stores them."""
        if owner in _BUILT_IN:
            return {key: self._built_in(owner, key)(value) for key, value in values.items()}
        stored = {}
        for key, value in values.items():
            row = self._property(owner, key)
            is_list = _options(row) or _is_relation(row)
            listed = [value] if is_list and isinstance(value, str) else value
            stored[row["id"]] = _each(partial(_stored, row), listed)
        return stored

    def filter(self, given: Row) -> Row:
        translated = {}
        for key, value in given.items():
            if key in ("$and", "$or", "$nor", "$not"):
                translated[key] = _each(self.filter, value)
            elif key.startswith("$"):
                translated[key] = value
            else:
                field, convert = self._field(key)
                translated[field] = _condition(convert, value)
        return translated

    def sort(self, keys: list[str] | str) -> list[str]:
        listed = [keys] if isinstance(keys, str) else keys
        return ["-" * key.startswith("-") + self._field(key.lstrip("-"))[0] for key in listed]

    def pipeline(self, stages: list[Row]) -> list[Row]:
        """Up to the first stage that makes rows of its own, whose names are the program's."""
        if not stages:
            return []
        first, *rest = stages
        if "$match" in first:
            first = {"$match": self.filter(first["$match"])}
        elif isinstance(order := first.get("$sort"), dict):
            first = {"$sort": {self._field(key)[0]: way for key, way in order.items()}}
        else:
            first = self._expression(first)
        makes_rows = first.keys() & {"$group", "$project", "$count", "$facet", "$addFields", "$set"}
        return [first, *(rest if makes_rows else self.pipeline(rest))]

    def readable(self, row: Row) -> Row:
        shown = {}
        for key, value in row.items():
            if key == "any" and isinstance(value, dict):
                owners = {k: _each(self.owner_key, value[k]) for k in _OWNER_FIELDS if k in value}
                shown[key] = {**value, **owners}
            elif key in (*_ROW_FIELDS, *_BUILT_IN) or key not in self._owners:
                shown[key] = value
            else:
                rows = {it["id"]: it for it in self.properties(key)}
                shown[self.owner_key(key)] = dict(_shown(rows, *it) for it in (value or {}).items())
        shown.pop("_ver", None)
        return {**shown, "uri": self.uri(row["id"])}

    def _expression(self, node: Any) -> Any:
        if isinstance(node, dict) and "$literal" not in node:
            return {key: self._expression(inner) for key, inner in node.items()}
        if isinstance(node, list):
            return [self._expression(inner) for inner in node]
        is_field = isinstance(node, str) and node.startswith("$") and node[1:2].isalnum()
        return "$" + self._field(node[1:])[0] if is_field else node

    def _field(self, key: str) -> tuple[str, Convert]:
        head, *below = key.split(".")
        if head in _ROW_FIELDS:
            return key, _same
        owner = self.owner_id(head)
        if owner in _BUILT_IN or not below:
            return ".".join([owner, *below]), self._built_in(owner, ".".join(below))
        row = self._property(owner, below[0])
        return ".".join([owner, row["id"], *below[1:]]), partial(_each, partial(_stored, row))

    def _built_in(self, owner: str, key: str) -> Convert:
        return partial(_each, self.owner_id) if owner == "any" and key in _OWNER_FIELDS else _same

    def _property(self, owner: str, key: str) -> Row:
        rows = {row["id"]: row for row in self.properties(owner)}
        found = [id for id, row in rows.items() if key in (id, row["handle"])]
        what = f"property of {self.owner_key(owner)}"
        return rows[_only(found, what, key, [row["handle"] for row in rows.values()])]


def _only(found: list[str], what: str, key: Any, known: Any) -> str:
    """The server would match nothing for an unknown key, and say nothing."""
    if len(found) > 1:
        raise ValueError(f"more than one {what} is {key!r}; give one of the ids {', '.join(found)}")
    if not found:
        raise ValueError(f"no {what} is {key!r}; there are: {', '.join(map(str, known)) or 'none'}")
    return found[0]


def _same(value: Any) -> Any:
    return value


def _each(convert: Convert, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [convert(item) for item in value]
    return None if value is None else convert(value)


def _condition(convert: Convert, value: Any) -> Any:
    if not isinstance(value, dict):
        return convert(value)
    return {
        key: _condition(convert, inner) if key in (*_COMPARISONS, "$not") else inner
        for key, inner in value.items()
    }


def _options(row: Row) -> dict[str, str]:
    options = (row.get("xFormat") or {}).get("options") or {}
    return {key: option.get("name") or key for key, option in options.items()}


def _is_relation(row: Row) -> bool:
    return "relation" in (row.get("kind"), (row.get("xFormat") or {}).get("type"))


def _stored(row: Row, value: Any) -> Any:
    if options := _options(row):
        found = [key for key, name in options.items() if name == value]
        found = found or [key for key in options if key == value]
        return _only(found, f"option of {row['handle']}", value, options.values())
    if _is_relation(row) and isinstance(value, str):
        return "any://" + value.rpartition("/")[2]
    return value


def _shown(rows: dict[str, Row], id: str, value: Any) -> tuple[str, Any]:
    if id not in rows:
        return id, value
    options = _options(rows[id])
    return rows[id]["handle"], _each(lambda key: options.get(key, key), value) if options else value
