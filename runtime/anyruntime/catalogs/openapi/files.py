"""Reads one file of an API description, in JSON or YAML, within the stated limits."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import yaml

from anyruntime.files import read_text
from anyruntime.model import limits
from anyruntime.model.errors import UsageError

MAX_BYTES = 64 * limits.MIB
MAX_YAML_VALUES = 3_000_000
"""Counted with every alias written out."""


class _Loader(yaml.CSafeLoader):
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
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def read_tree(path: Path) -> Any:
    with suppress(OSError):  # `read_text` says why.
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(
                f"{path} is over {MAX_BYTES // limits.MIB} MiB; import a copy that has only the "
                "paths that you need"
            )
    text = read_text(path)
    suffix = path.suffix.lower()
    is_json = text.lstrip().startswith(("{", "[")) and suffix not in (".yaml", ".yml")
    try:
        if is_json:
            return json.loads(text)
        _check_expansion(text)
        return yaml.load(text, _Loader)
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
    for event in yaml.parse(text, _Loader):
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
