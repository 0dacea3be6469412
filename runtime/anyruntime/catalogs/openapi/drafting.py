"""From a document's operations to the text of a catalog."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from anyruntime.auth.stand_ins import StandIn
from anyruntime.catalogs.catalog import build_catalog, build_leaf
from anyruntime.catalogs.item_ids import pinned
from anyruntime.catalogs.openapi.document import Document, Operation, Table, items, plain
from anyruntime.catalogs.openapi.inputs import Inputs
from anyruntime.catalogs.openapi.security import Security
from anyruntime.catalogs.openapi.words import brief, line, slug, title, unused
from anyruntime.catalogs.routes import METHODS, Base
from anyruntime.catalogs.schema import CatalogSpec, CommandSpec
from anyruntime.model.errors import UsageError

MAX_OPERATIONS = 20_000
_PREFACE = """\
# A draft. Set side_effect = false only where the provider documents that a call changes nothing.
"""
_NO_KEY = """\
# To send a key, add a line like this one, and save the key with `anyconsole secret set`:
# credential = { ref = "local.key.NAME", header = "Authorization", prefix = "Bearer " }
"""
_FLAG_TABLES = ("path", "query", "body", "header", "cookie")


class Draft(NamedTuple):
    """A catalog drafted from an API description, and what it leaves out."""

    toml: str
    commands: int
    skipped: list[str]
    """Operations that a catalog cannot express, each with the reason."""
    notes: list[str]
    """What else its owner should know or do."""


def draft_catalog(
    path: Path, tool: str | None = None, base_url: str | None = None, *, get_reads: bool = False
) -> Draft:
    document = Document(path)
    name = line(plain(document.root.get("info")).get("title"))
    tool = tool or slug(name) or slug(path.stem) or "imported"
    skipped: list[str] = []
    url, notes = _base_url(document, base_url)
    operations = list(document.operations(skipped))
    if len(operations) > MAX_OPERATIONS:
        raise UsageError(
            f"{path} has over {MAX_OPERATIONS:,} operations; import a copy that has only the "
            "paths that you need"
        )
    drafter = _Drafter(document, Security(document, tool, operations), get_reads)
    head = drafter.head(tool, name, url)
    spec = msgspec.convert(head, CatalogSpec)
    commands: dict[str, Table] = {}
    checked = []
    for operation in operations:
        try:
            command = drafter.command(operation)
            document.spend(len(commands) // 100 if command["name"] in commands else 0)
            command["name"] = unused(command["name"], commands)
            checked.append(build_leaf(spec, msgspec.convert(command, CommandSpec)).spec)
        except ValueError as error:
            skipped.append(line(f"{operation.method} {operation.template}: {error}"))
        else:
            commands[command["name"]] = command
    if not commands:
        raise UsageError("\n".join([f"{path} has no operation to import.", *skipped]))
    build_catalog(msgspec.structs.replace(spec, command=checked), path)
    notes += [f"Not followed: {ref} ({why})." for ref, why in document.unresolved.items()]
    saving = [_how_to_save(key, url) for key in drafter.keys.values()]
    preface = _PREFACE + ("".join(f"# {it}\n" for it in saving) or _NO_KEY)
    sections = [_toml(head), *(f"[[command]]\n{_toml(it)}" for it in commands.values())]
    return Draft(preface + "\n".join(sections), len(commands), skipped, notes + saving)


def _base_url(document: Document, given: str | None) -> tuple[str, list[str]]:
    own = document.server(document.root)
    below = re.sub(r"^\w+://[^/]*", "", own).rstrip("/")
    try:
        base = Base.parse(given or own)
    except ValueError as error:
        example = f"https://HOST{below if below.startswith('/') else ''}"
        message = f"{document.path}: no usable server: {error}. Give --base-url {example}."
        raise UsageError(message) from error
    if given and below.startswith("/") and not base.segments:
        return given, [f"The document's paths are below {below}, which --base-url leaves out."]
    return given or own, []


def _how_to_save(credential: Table, url: str) -> str:
    what = "USER:PASSWORD in base64" if credential["prefix"] == "Basic " else "the key"
    command = f"anyconsole secret set {credential['ref']} --host {urlsplit(url).netloc}"
    return f"Save {what} with: {command}"


class _Drafter:
    """Writes the tables of one catalog, and remembers the keys that they need."""

    def __init__(self, document: Document, security: Security, get_reads: bool) -> None:
        self.keys: dict[str, Table] = {}
        self._document = document
        self._security = security
        self._get_reads = get_reads

    def head(self, tool: str, summary: str, url: str) -> Table:
        head: Table = {"id": tool, "summary": summary, "base_url": url, "unlisted_get_reads": False}
        if usual := self._security.usual:
            head["credential"] = self._key(usual[0])
        return head

    def command(self, operation: Operation) -> Table:
        method, template, _, own = operation
        self._check_reach(operation)
        way = self._security.way_of(operation)
        places = [self._security.place_of(scheme) for scheme in way]
        inputs = Inputs(self._document, operation, {(at, key.lower()) for at, key in places})
        tags = items(own.get("tags"))
        group = slug(tags[0] if tags else template.strip("/").partition("/")[0]) or "root"
        name = slug(own.get("operationId")) or slug(f"{method.lower()} {template}")
        summary = line(own.get("summary")) or brief(own.get("description"))
        path = {it: flag["type"] for it, flag in inputs.flags["path"].items()}
        target = pinned(inputs.path.replace("*}", "}"))
        command: Table = {
            "name": f"{group} {name.removeprefix(group + '-')}",
            "summary": summary + " (Deprecated.)" * (own.get("deprecated") is True),
            "route": f"{method} {inputs.path}",
            "side_effect": not (self._get_reads and method in ("GET", "HEAD")),
        }
        if command["side_effect"]:
            given = {**inputs.flags["query"], **inputs.flags["body"]}
            texts = [it for it, flag in given.items() if _reads_as_words(flag)]
            command["title"] = title(summary, name.replace("-", " "), path, texts)
        if inputs.media_type:
            command["media_type"] = inputs.media_type
        if target != list(path):
            command["target"] = target
        if way[:1] != self._security.usual[:1]:
            command["credential"] = self._key(way[0]) if way else False
        if places and places[0][0] == "query":
            command["ignore"] = [places[0][1]]
        for scheme, (place, key) in zip(way[1:], places[1:], strict=True):
            self._add_further_key(inputs, self._key(scheme), place, key)
        return command | ({"required": inputs.required} if inputs.required else {}) | inputs.flags

    def _check_reach(self, operation: Operation) -> None:
        if operation.method not in METHODS:
            raise ValueError(f"programs can send only {', '.join(METHODS)}")
        usual = self._document.server(self._document.root).rstrip("/")
        server = self._document.server(operation.own) or self._document.server(operation.item)
        if server and server.rstrip("/") != usual:
            raise ValueError(f"it is on another server, {server}")

    def _key(self, scheme: str) -> Table:
        return self.keys.setdefault(scheme, self._security.credential(scheme))

    def _add_further_key(self, inputs: Inputs, credential: Table, place: str, key: str) -> None:
        """A request has one credential, but any number of stand-ins."""
        stand_in = f"{credential['prefix']}{StandIn(credential['ref'])}"
        if place == "header":
            inputs.add(place, key, {"default": stand_in, "help": "A further key."}, False)
        else:
            inputs.add(place, key, {"choices": [stand_in], "help": "A further key."}, True)


def _toml(table: Table) -> str:
    lines = []
    for key, value in table.items():
        if key not in _FLAG_TABLES:
            lines += [] if value == "" else [f"{key} = {_spelled(value)}"]
            continue
        for name, flag in value.items():
            usual = (("key", name), ("type", "string"))
            unusual = {k: v for k, v in flag.items() if (k, v) not in usual}
            if key != "path" or any(unusual.values()):
                lines.append(f"{key}.{name} = {_spelled(unusual)}")
    return "\n".join(lines) + "\n"


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{k} = {_spelled(v)}" for k, v in value.items() if v != "")
        return f"{{ {pairs} }}" if pairs else "{}"
    # JSON's spelling of numbers, booleans, printable strings and lists of them is also TOML's.
    return json.dumps(value, ensure_ascii=False)


def _reads_as_words(flag: Table) -> bool:
    is_list = flag.get("repeat") and flag["type"] != "file"
    return not flag.get("whole") and bool(flag["type"] == "string" or "or_text" in flag or is_list)
