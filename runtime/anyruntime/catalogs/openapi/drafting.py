"""From a document's operations to the text of a catalog."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

import msgspec

from anyruntime.auth.stand_ins import StandIn
from anyruntime.catalogs.catalog import build_catalog, build_leaf
from anyruntime.catalogs.openapi.document import Document, Operation, Table, items, plain
from anyruntime.catalogs.openapi.inputs import Inputs
from anyruntime.catalogs.openapi.pairing import DraftedCommand, draft_inverses
from anyruntime.catalogs.openapi.words import brief, line, pinned, slug, title, unused
from anyruntime.catalogs.routes import METHODS, Base
from anyruntime.catalogs.schema import CatalogSpec, CommandSpec
from anyruntime.model.errors import UsageError

Way = tuple[str, ...]
"""The names of the schemes that together let a request in."""

_PLACES = ("header", "query", "cookie")

# Such as `Token token=<API_KEY>`, or "Authorization: SSWS {token}".
_KEY_IN_ITS_PLACE = re.compile(
    r"""(?:["'`]|Authorization: )(?P<prefix>[A-Za-z][\w-]* (?:[A-Za-z]\w*=)?)"""
    r"(?:<[^<>]+>|\{[^{}]+\}|\$\w|YOUR_)"
)

MAX_OPERATIONS = 20_000
_PREFACE = """\
# A draft. Set side_effect = false only where the provider documents that a call changes nothing.
"""
_NO_KEY = """\
# To send a key, add a line like this one, and save the key with `anyconsole secret set`:
# credential = { ref = "local.key.NAME", header = "Authorization", prefix = "Bearer " }
"""
_REVIEW = "Review:"
_FLAG_TABLES = ("path", "query", "body", "header", "cookie")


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


def _prefix(prose: str) -> str:
    """What goes before a key in `Authorization`. No field gives it, so only the prose can."""
    if shown := _KEY_IN_ITS_PLACE.search(prose):
        return shown["prefix"]
    word = re.search(r"""\b([Bb]earer)\b|["'`]([Tt]oken|Api-?Key|Bot)\b""", prose)
    return f"{word[1] or word[2]} " if word else ""


def _placing(scheme: Table) -> Table | None:
    kind, name, place = (line(scheme.get(key)) for key in ("type", "name", "in"))
    method = line(scheme.get("scheme")).lower() if kind == "http" else kind
    if kind == "apiKey" and name and place in _PLACES:
        is_usual = name.lower() == "authorization"
        return {place: name, "prefix": _prefix(line(scheme.get("description"))) if is_usual else ""}
    if method in ("bearer", "oauth2", "openIdConnect", "basic", "token"):
        prefix = method.title() if method in ("basic", "token") else "Bearer"
        return {"header": "Authorization", "prefix": f"{prefix} "}
    return None


class CatalogDraft(NamedTuple):
    """A catalog drafted from an API description, and what it leaves out."""

    id: str
    toml: str
    commands: int
    skipped: list[str]
    """Operations that a catalog cannot express, each with the reason."""
    notes: list[str]
    """What else its owner should know or do."""


def draft_catalog(
    path: Path | str,
    tool: str | None = None,
    base_url: str | None = None,
    *,
    get_reads: bool = False,
) -> CatalogDraft:
    """Draft a catalog from a description in a file, or at a URL if `path` is a string."""
    document = Document(path)
    name = line(plain(document.root.get("info")).get("title"))
    tool = tool or slug(name) or slug(Path(path).stem) or "imported"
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
    drafted: list[DraftedCommand] = []
    for operation in operations:
        try:
            command = drafter.command(operation)
            document.spend(len(commands) // 100 if command["name"] in commands else 0)
            command["name"] = unused(command["name"], commands)
            leaf = build_leaf(spec, msgspec.convert(command, CommandSpec))
        except ValueError as error:
            skipped.append(line(f"{operation.method} {operation.template}: {error}"))
        else:
            commands[command["name"]] = command
            drafted.append(DraftedCommand(operation, leaf))
    if not commands:
        raise UsageError("\n".join([f"{path} has no operation to import.", *skipped]))
    if get_reads:
        for name, keys in draft_inverses(document, drafted).items():
            commands[name] |= keys
    if inverses := sum("undo" in command for command in commands.values()):
        notes.append(f'Inverses drafted: {inverses}. Each has a comment that starts "{_REVIEW}".')
    checked = msgspec.convert(list(commands.values()), list[CommandSpec])
    build_catalog(msgspec.structs.replace(spec, command=checked), Path(path))
    notes += [f"Not followed: {ref} ({why})." for ref, why in document.unresolved.items()]
    saving = [_how_to_save(key, url) for key in drafter.keys.values()]
    preface = _PREFACE + ("".join(f"# {it}\n" for it in saving) or _NO_KEY)
    sections = [_toml(head), *(f"[[command]]\n{_toml(it)}" for it in commands.values())]
    return CatalogDraft(tool, preface + "\n".join(sections), len(commands), skipped, notes + saving)


def _base_url(document: Document, given: str | None) -> tuple[str, list[str]]:
    own = document.server(document.root)
    if document.url:
        with suppress(ValueError):  # `Base.parse` says why.
            own = urljoin(document.url, own or "/").rstrip("/")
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
            "summary": f"{summary} (Deprecated.)" if own.get("deprecated") is True else summary,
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
        if key == "undo":
            lines.append(f"# {_REVIEW} this inverse is a guess from the routes and their schemas.")
            lines += [f"undo.{name} = {_spelled(part)}" for name, part in value.items()]
            continue
        if key not in _FLAG_TABLES:
            lines += [] if value == "" else [f"{key} = {_spelled(value)}"]
            continue
        for name, flag in value.items():
            usual = (("key", name), ("type", "string"))
            unusual = {k: v for k, v in flag.items() if (k, v) not in usual}
            if key != "path" or any(unusual.values()):
                lines.append(f"{key}.{name} = {_spelled(unusual)}")
    return "\n".join(lines) + "\n"


def _key(name: str) -> str:
    return json.dumps(name) if "." in name else name


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{_key(k)} = {_spelled(v)}" for k, v in value.items() if v != "")
        return f"{{ {pairs} }}" if pairs else "{}"
    # JSON's spelling of numbers, booleans, printable strings and lists of them is also TOML's.
    return json.dumps(value, ensure_ascii=False)


def _reads_as_words(flag: Table) -> bool:
    is_list = flag.get("repeat") and flag["type"] != "file"
    return not flag.get("whole") and bool(flag["type"] == "string" or "or_text" in flag or is_list)
