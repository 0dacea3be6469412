"""An API description: its references, its servers and its operations. Nothing in it is trusted."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from anyruntime.catalogs.openapi.files import read_tree
from anyruntime.catalogs.openapi.words import line
from anyruntime.model.errors import UsageError

Table = dict[str, Any]

MAX_STEPS = 2_000_000
VARIABLE = re.compile(r"\{([^{}]*)\}")
_MAX_HOPS = 64
_VERBS = ("get", "head", "post", "put", "patch", "delete", "options", "trace", "query")


class Operation(NamedTuple):
    """One method on one path."""

    method: str
    template: str
    item: Table
    """What the path's methods share."""
    own: Table


class Document:
    """An OpenAPI 3 or Swagger 2 description, with the files beside it that it refers to."""

    def __init__(self, path: Path) -> None:
        root = read_tree(path)
        if not isinstance(root, dict) or not {"openapi", "swagger"} & root.keys():
            raise UsageError(f'{path} is not an OpenAPI document: it has no "openapi" key')
        self.path = path
        self.root: Table = root
        self.unresolved: dict[str, str] = {}
        """References that lead nowhere, each with the reason."""
        self._home = path.resolve()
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
