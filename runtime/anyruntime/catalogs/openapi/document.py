"""An API description: its references, its servers and its operations. Nothing in it is trusted."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, NamedTuple
from urllib.parse import unquote

import httpx
import yaml

from anyruntime import proxies
from anyruntime.catalogs.openapi.words import line
from anyruntime.files import read_text
from anyruntime.model import limits
from anyruntime.model.errors import UsageError

MAX_BYTES = 64 * limits.MIB
MAX_YAML_VALUES = 3_000_000
"""Counted with every alias written out."""

Table = dict[str, Any]

MAX_STEPS = 2_000_000
VARIABLE = re.compile(r"\{([^{}]*)\}")
_MAX_HOPS = 64
_TIMEOUT_SECONDS = 30
_VERBS = ("get", "head", "post", "put", "patch", "delete", "options", "trace", "query")


class _YamlLoader(yaml.CSafeLoader):
    """YAML as OpenAPI means it, which is 1.2: `no`, `on`, `2024-01-31` and `12:30` are text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "-?(0|[1-9][0-9]{0,30})",
    "float": r"-?[0-9]+(\.[0-9]*([eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+)",
    "merge": "<<",
}.items():
    _YamlLoader.add_implicit_resolver(
        f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None
    )


def read_tree(path: Path) -> Any:
    with suppress(OSError):  # `read_text` says why.
        _check_size(path, path.stat().st_size)
    return _parsed(read_text(path), path)


def _check_size(source: Path | str, size: int) -> None:
    if size > MAX_BYTES:
        raise UsageError(
            f"{source} is over {MAX_BYTES // limits.MIB} MiB; import a copy that has only the "
            "paths that you need"
        )


def _download(url: str) -> tuple[Any, str]:
    """Fetch and parse a description. Also returns the address that gave it, after any redirect."""
    content = bytearray()
    try:
        proxy = proxies.proxy_for(httpx.URL(url))
        with (
            proxies.new_client(proxy, follow_redirects=True, timeout=_TIMEOUT_SECONDS) as client,
            client.stream("GET", url) as response,
        ):
            if not response.is_success:
                raise ValueError(f"it answered {response.status_code}")
            for piece in response.iter_bytes():
                content += piece
                _check_size(url, len(content))
        text = content.decode("utf-8-sig")
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        advice = "Check the address, or save the file yourself and import that."
        raise UsageError(f"cannot download {url}: {error}. {advice}") from error
    return _parsed(text, url), str(response.url.copy_with(userinfo=b"", query=None))


def _parsed(text: str, path: Path | str) -> Any:
    suffix = Path(path).suffix.lower()
    is_json = text.lstrip().startswith(("{", "[")) and suffix not in (".yaml", ".yml")
    try:
        if is_json:
            return json.loads(text)
        _check_expansion(text)
        return yaml.load(text, _YamlLoader)
    except RecursionError as error:
        raise UsageError(f"{path} nests too deeply to be an API description") from error
    except (ValueError, KeyError, AttributeError, yaml.YAMLError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        kind = "JSON" if is_json else "JSON or YAML" if suffix == ".json" else "YAML"
        raise UsageError(f"{path} cannot be read as {kind}: {cause}") from error


def _check_expansion(text: str) -> None:
    """A few lines of aliases can stand for billions of values. Raises ValueError."""
    total, sizes = 0, dict[str | None, int]()
    unclosed: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _YamlLoader):
        if isinstance(event, yaml.ScalarEvent):
            total += 1
            sizes[event.anchor] = 1
        elif isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, total))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            sizes[anchor] = total - before
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in unclosed):
                raise ValueError(f"the alias *{event.anchor} is inside itself; use $ref")
            total += sizes.get(event.anchor, 1)
        if len(unclosed) > limits.NESTING:
            raise ValueError(f"it nests more than {limits.NESTING} deep")
        if total > MAX_YAML_VALUES:
            raise ValueError(
                f"with its aliases written out it has over {MAX_YAML_VALUES:,} values; use $ref"
            )


class Operation(NamedTuple):
    """One method on one path."""

    method: str
    template: str
    item: Table
    """What the path's methods share."""
    own: Table


class Document:
    """An OpenAPI 3 or Swagger 2 description, with the files beside it that it refers to."""

    def __init__(self, path: Path | str) -> None:
        """A `path` that is a string is a URL."""
        root, self.url = _download(path) if isinstance(path, str) else (read_tree(path), "")
        if not isinstance(root, dict) or not {"openapi", "swagger"} & root.keys():
            raise UsageError(f'{path} is not an OpenAPI document: it has no "openapi" key')
        self.path = path
        self.root: Table = root
        self.unresolved: dict[str, str] = {}
        """References that lead nowhere, each with the reason."""
        self._home = Path(path).resolve()
        self._files = {self._home: root}
        self._file_of: dict[int, Path] = {}
        """For each reference in another file, by its identity, that file."""
        self._targets: dict[tuple[Path, str], Any] = {}
        self.steps = 0

    def spend(self, steps: int, last: int = MAX_STEPS) -> None:
        """References let a small document stand for a huge one."""
        self.steps += steps
        if self.steps > min(last, MAX_STEPS):
            raise UsageError(
                f"{self.path} takes too many steps to read with its references followed; "
                "import a copy that has only the paths that you need"
            )

    def target(self, node: Table) -> Any:
        """What a `$ref` leads to, in one hop, or None."""
        key = (self._file_of.get(id(node), self._home), node["$ref"])
        if key not in self._targets:
            try:
                self._targets[key] = self._look_up(*key)
            except ValueError as error:
                self._targets[key] = None
                self.unresolved[line(node["$ref"])] = line(str(error))
        return self._targets[key]

    def table(self, node: Any) -> Table:
        """With references followed. Raises ValueError for one that leads nowhere."""
        for _ in range(_MAX_HOPS):
            self.spend(1)
            if not is_reference(node):
                return plain(node)
            if (target := self.target(node)) is None:
                raise ValueError(f"its reference {line(node['$ref'])} leads nowhere")
            node = target
        raise ValueError("its references go round in a circle")

    def server(self, owner: Table) -> str:
        """The address that the root, a path or an operation names. It may be relative, or empty."""
        if "swagger" in self.root and owner is self.root:
            scheme = "http" if self.root.get("schemes") == ["http"] else "https"
            host = line(self.root.get("host"))
            return (f"{scheme}://{host}" if host else "") + line(self.root.get("basePath"))
        server = plain(next(iter(items(owner.get("servers"))), None))
        variables = plain(server.get("variables"))

        def default(slot: re.Match[str]) -> str:
            value = plain(variables.get(slot[1])).get("default")
            return line(str(value)) if isinstance(value, str | int) else slot[0]

        return re.sub("^//", "https://", VARIABLE.sub(default, line(server.get("url"))))

    def operations(self, skipped: list[str]) -> Iterator[Operation]:
        for template, node in plain(self.root.get("paths")).items():
            if template.startswith("x-"):
                continue
            try:
                item = {**self.table(node), **plain(node)}
            except ValueError as error:
                skipped.append(line(f"{template}: {error}"))
                continue
            by_verb = {verb: item[verb] for verb in _VERBS if verb in item}
            for verb, own in (by_verb | plain(item.get("additionalOperations"))).items():
                try:
                    yield Operation(verb.upper(), template, item, self.table(own))
                except ValueError as error:
                    skipped.append(line(f"{verb.upper()} {template}: {error}"))

    def _look_up(self, file: Path, reference: str) -> Any:
        name, _, pointer = reference.partition("#")
        node = self._file(file.parent, name) if name else self._files[file]
        if pointer and not pointer.startswith("/"):
            raise ValueError("only a JSON pointer is followed")
        for step in unquote(pointer).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            if isinstance(node, list) and key.isdecimal() and int(key) < len(node):
                node = node[int(key)]
            elif (node := plain(node).get(key)) is None:
                raise ValueError("nothing is there")
        return node

    def _file(self, folder: Path, name: str) -> Any:
        if self.url:
            raise ValueError("only the document is downloaded; save both, and import the file")
        if re.match(r"\w+:|//", name):
            raise ValueError("nothing is downloaded; save it beside the document")
        path = (folder / unquote(name)).resolve()
        # A stranger's document must not copy the text of other files into a catalog.
        if not path.is_relative_to(self._home.parent) or not path.is_file():
            raise ValueError("it is not a file in the document's folder or below")
        if path not in self._files:
            stack = [self._files.setdefault(path, read_tree(path))]
            while stack:
                self.spend(1)
                if is_reference(node := stack.pop()):
                    self._file_of[id(node)] = path
                stack += [*plain(node).values(), *items(node)]
        return self._files[path]


def is_reference(node: Any) -> bool:
    return isinstance(node, dict) and isinstance(node.get("$ref"), str)


def plain(node: Any) -> Table:
    return node if isinstance(node, dict) else {}


def items(node: Any) -> list[Any]:
    return node if isinstance(node, list) else []
