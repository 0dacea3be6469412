"""Drafts a catalog from an OpenAPI 3 or Swagger 2 document."""

import json
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from anyruntime.catalogs.catalog import build_catalog, build_leaf
from anyruntime.catalogs.item_ids import pinned
from anyruntime.catalogs.routes import METHODS, Base
from anyruntime.catalogs.schema import CatalogSpec, CommandSpec
from anyruntime.files import read_text
from anyruntime.model.errors import UsageError

Table = dict[str, Any]

_MAX_HOPS = 8
_SCALARS = ("string", "integer", "number", "boolean")
_VARIABLE = re.compile(r"\{([^{}]*)\}")
_PREFACE = """\
# A draft. Set side_effect = false only where the provider documents that a call changes nothing.
# To send a key, add a line like this one and bind the ref to its host in config.toml:
# credential = { ref = "local.key.NAME", header = "Authorization", prefix = "Bearer " }
"""


class Draft(NamedTuple):
    """A catalog drafted from an API description, and the operations that it leaves out."""

    toml: str
    commands: int
    skipped: list[str]
    """Operations that a catalog cannot express, each with the reason."""


def draft_catalog(
    path: Path, tool: str | None = None, base_url: str | None = None, *, get_reads: bool = False
) -> Draft:
    document = _Document(path)
    title = _line(document.table(document.root.get("info")).get("title"))
    head: Table = {
        "id": tool or _slug(title) or _slug(path.stem) or "imported",
        "summary": title,
        "base_url": base_url or document.base_url(),
        "unlisted_get_reads": False,
    }
    try:
        Base.parse(head["base_url"])
    except ValueError as error:
        raise UsageError(f"{path}: no usable server: {error}. Give --base-url URL.") from error
    spec = msgspec.convert(head, CatalogSpec)
    commands: dict[str, Table] = {}
    checked, skipped = [], []
    for method, template, item, operation in document.operations():
        try:
            command = document.command(method, template, item, operation)
            command["name"] = _unused(command["name"], commands)
            command["side_effect"] = not (get_reads and method in ("GET", "HEAD"))
            leaf = build_leaf(spec, msgspec.convert(command, CommandSpec))
        except ValueError as error:
            skipped.append(_line(f"{method} {template}: {error}"))
        else:
            commands[command["name"]] = command
            checked.append(leaf.spec)
    if not commands:
        raise UsageError("\n".join([f"{path} has no operation to import.", *skipped]))
    build_catalog(msgspec.structs.replace(spec, command=checked), path)
    sections = [_toml(head), *(f"[[command]]\n{_toml(it)}" for it in commands.values())]
    return Draft(_PREFACE + "\n".join(sections), len(commands), skipped)


class _Document:
    """An OpenAPI description."""

    def __init__(self, path: Path) -> None:
        try:
            root = json.loads(read_text(path))
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} is not JSON ({error}). Convert YAML first.") from error
        if not isinstance(root, dict) or not {"openapi", "swagger"} & root.keys():
            raise UsageError(f'{path} is not an OpenAPI document: it has no "openapi" key')
        self.root: Table = root

    def table(self, node: Any) -> Table:
        """Follows references inside the document. Any other reference gives an empty table."""
        for _ in range(_MAX_HOPS):
            if not isinstance(node, dict):
                break
            if not isinstance(ref := node.get("$ref"), str):
                return node
            node = self.root if ref.startswith("#/") else None
            for step in ref.split("/")[1:]:
                name = step.replace("~1", "/").replace("~0", "~")
                node = node.get(name) if isinstance(node, dict) else None
        return {}

    def base_url(self) -> str:
        if "host" in self.root:
            scheme = "http" if self.root.get("schemes") == ["http"] else "https"
            return f"{scheme}://{_line(self.root['host'])}{_line(self.root.get('basePath'))}"
        server = self.table(next(iter(_items(self.root.get("servers"))), None))
        variables = self.table(server.get("variables"))
        return _VARIABLE.sub(
            lambda slot: _line(self.table(variables.get(slot[1])).get("default")) or slot[0],
            _line(server.get("url")),
        )

    def operations(self) -> Iterator[tuple[str, str, Table, Table]]:
        for template, node in self.table(self.root.get("paths")).items():
            item = self.table(node)
            for method in METHODS:
                if method.lower() in item:
                    yield method, template, item, self.table(item[method.lower()])

    def command(self, method: str, template: str, item: Table, operation: Table) -> Table:
        if (operation.get("servers") or item.get("servers")) not in (
            None,
            [],
            self.root.get("servers"),
        ):
            raise ValueError("it is on another server")
        taken = {"help"}

        def flag_name(key: str) -> str:
            name = _unused(re.sub("^no-", "without-", _slug(key)) or "value", taken)
            taken.add(name)
            return name

        route = _VARIABLE.sub(lambda slot: f"{{{flag_name(slot[1])}}}", template)
        tags = _items(operation.get("tags"))
        group = _slug(tags[0] if tags else template.strip("/").partition("/")[0]) or "root"
        own = _slug(operation.get("operationId")) or _slug(f"{method.lower()} {template}")
        command: Table = {
            "name": f"{group} {own.removeprefix(group + '-')}",
            "summary": _line(operation.get("summary")),
            "route": f"{method} {route}",
            "side_effect": True,
            "target": pinned(route) if pinned(route) != _VARIABLE.findall(route) else None,
            "required": [],
            "query": {},
            "body": {},
        }
        for place, key, schema, required in self._inputs(item, operation):
            # In a body key, "." and "[]" would mean nesting.
            if key and key.isprintable() and (place == "query" or not re.search(r"[.\[]", key)):
                name = flag_name(key)
                command[place][name] = {"key": key, **self._shape(schema, place)}
                command["required"] += [name] if required else []
        return command

    def _inputs(self, item: Table, operation: Table) -> Iterator[tuple[str, str, Table, bool]]:
        listed = map(
            self.table, _items(item.get("parameters")) + _items(operation.get("parameters"))
        )
        parameters = {(_line(it.get("in")), _line(it.get("name"))): it for it in listed}
        request_body = self.table(operation.get("requestBody"))
        content = self.table(request_body.get("content"))
        bodies = [self.table(media) for mime, media in content.items() if "json" in mime]
        for (place, key), parameter in parameters.items():
            if place == "query":
                schema = self.table(parameter.get("schema")) or parameter
                yield "query", key, schema, parameter.get("required") is True
            elif place == "body":
                bodies.append(parameter)
            elif place != "path" and parameter.get("required") and key.lower() != "authorization":
                raise ValueError(f"it needs the {place} parameter {key}")
        if request_body.get("required") and not bodies:
            raise ValueError(f"it needs a body that is not JSON ({', '.join(content)})")
        schema = self.table(bodies[0].get("schema")) if bodies else {}
        parts = [schema, *map(self.table, _items(schema.get("allOf")))]
        required = [key for part in parts for key in _items(part.get("required"))]
        properties = {
            key: self.table(node)
            for part in parts
            for key, node in self.table(part.get("properties")).items()
        }
        for key, node in properties.items():
            if not node.get("readOnly"):
                yield "body", key, node, key in required

    def _shape(self, schema: Table, place: str) -> Table:
        kind = _kind(schema)
        if kind == "array":
            inner = _kind(self.table(schema.get("items")))
            if inner in _SCALARS and inner != "boolean":
                return {"type": inner, "repeat": True}
        if kind in _SCALARS:
            return {"type": kind}
        return {"type": "json" if place == "body" else "string"}


def _kind(schema: Table) -> Any:
    kind = schema.get("type")
    kinds = [it for it in _items(kind) if it != "null"]
    return kinds[0] if len(kinds) == 1 else kind


def _items(node: Any) -> list[Any]:
    return node if isinstance(node, list) else []


def _line(node: Any) -> str:
    text = " ".join(node.split()) if isinstance(node, str) else ""
    return "".join(filter(str.isprintable, text))


def _slug(node: Any) -> str:
    text = unicodedata.normalize("NFKD", _line(node)).encode("ascii", "ignore").decode()
    return "-".join(re.findall("[a-z0-9]+", re.sub("(?<=[a-z0-9])(?=[A-Z])", " ", text).lower()))


def _unused(name: str, taken: set[str] | Table) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}-{number}"
    return candidate


def _toml(table: Table) -> str:
    # JSON's spelling of booleans, printable strings and lists of them is also TOML's.
    def spell(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False)

    lines = []
    for key, value in table.items():
        if isinstance(value, dict):
            for name, flag in value.items():
                usual = (("key", name), ("type", "string"))
                pairs = ", ".join(
                    f"{k} = {spell(v)}" for k, v in flag.items() if (k, v) not in usual
                )
                lines.append(f"{key}.{name} = " + (f"{{ {pairs} }}" if pairs else "{}"))
        elif value not in ("", [], None) or (key, value) == ("target", []):
            lines.append(f"{key} = {spell(value)}")
    return "\n".join(lines) + "\n"
