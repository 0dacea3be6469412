"""What a JSON Schema lets a value be, one level deep, with references and alternatives merged."""

import math
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from anyruntime.catalogs.openapi.document import Document, Table, is_reference, items, plain

_MAX_DEPTH = 64
_MAX_STEPS = 200_000
"""For one schema."""
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", dict: "object"}
_KINDS = frozenset({*_TYPES.values(), "array", "file"})


@dataclass(frozen=True)
class Shape:
    """The inner schemas stay unread until asked for, so a schema may contain itself."""

    kinds: frozenset[str] | None = None
    """None for any."""
    is_nullable: bool = False
    properties: Table = field(default_factory=dict)
    required: tuple[str, ...] = ()
    is_open: bool = False
    """It says that it takes keys other than its properties."""
    item: Any = None
    choices: tuple[Any, ...] | None = None
    default: Any = None
    description: Any = None
    is_binary: bool = False
    is_read_only: bool = False

    def is_only(self, kind: str) -> bool:
        return self.kinds == frozenset({kind})


def shape_of(document: Document, node: Any) -> Shape:
    return _shape(document, node, (), document.steps + _MAX_STEPS)


def _shape(document: Document, node: Any, within: tuple[int, ...], last_step: int) -> Shape:
    if not isinstance(node, dict) or id(node) in within or len(within) > _MAX_DEPTH:
        return Shape()
    within = (*within, id(node))
    parts = [document.target(node)] if is_reference(node) else []
    shapes = [
        _shape(document, part, within, last_step) for part in parts + items(node.get("allOf"))
    ]
    conditional = [node.get("then"), node.get("else")] if "if" in node else []
    for variants in (items(node.get("oneOf")), items(node.get("anyOf")), conditional):
        if variants:
            shapes.append(
                reduce(_either, (_shape(document, it, within, last_step) for it in variants))
            )
    shape = reduce(_both, shapes, _own(node))
    sizes = (len(shape.properties), len(shape.required), len(shape.choices or ()))
    document.spend((1 + len(shapes)) * (4 + sum(sizes) // 8), last_step)
    return shape


def _own(node: Table) -> Shape:
    named = [
        kind for kind in items(node.get("type")) or [node.get("type")] if isinstance(kind, str)
    ]
    listed = [node["const"]] if "const" in node else items(node.get("enum"))
    choices = tuple(it for it in listed if it is not None)
    kinds = _KINDS.intersection(named)
    if not kinds and (node.get("properties") or node.get("additionalProperties")):
        kinds = frozenset({"object"})
    elif not kinds and ("items" in node or choices):
        kinds = frozenset({_TYPES.get(type(it), "array") for it in choices} or {"array"})
    extra = node.get("additionalProperties", False)
    default = node.get("default")
    return Shape(
        kinds=kinds if kinds or named == ["null"] else None,
        is_nullable="null" in named or True in (node.get("nullable"), node.get("x-nullable")),
        properties=plain(node.get("properties")),
        required=tuple(key for key in items(node.get("required")) if isinstance(key, str)),
        is_open=extra is not False or bool(node.get("patternProperties")),
        item=node.get("items"),
        choices=choices or None,
        default=None if isinstance(default, float) and not math.isfinite(default) else default,
        description=node.get("description"),
        is_binary="file" in named
        or node.get("format") == "binary"
        or ("contentMediaType" in node and "contentEncoding" not in node),
        is_read_only=node.get("readOnly") is True,
    )


def _both(one: Shape, other: Shape) -> Shape:
    kinds = other.kinds if one.kinds is None else one.kinds
    if one.kinds and other.kinds:
        kinds = (one.kinds & other.kinds) or one.kinds
    return Shape(
        kinds=kinds,
        is_nullable=one.is_nullable or other.is_nullable,
        properties=_merged(one.properties, other.properties, "allOf"),
        required=tuple(dict.fromkeys(one.required + other.required)),
        is_open=one.is_open or other.is_open,
        item=_pair(one.item, other.item, "allOf"),
        choices=min(filter(None, (one.choices, other.choices)), key=len, default=None),
        default=other.default if one.default is None else one.default,
        description=one.description or other.description,
        is_binary=one.is_binary or other.is_binary,
        is_read_only=one.is_read_only or other.is_read_only,
    )


def _either(one: Shape, other: Shape) -> Shape:
    valued = [shape for shape in (one, other) if shape.kinds != frozenset()]
    objects = [shape for shape in valued if shape.kinds is None or "object" in shape.kinds]
    has_choices = valued and all(shape.choices for shape in valued)
    return Shape(
        kinds=None if one.kinds is None or other.kinds is None else one.kinds | other.kinds,
        is_nullable=one.is_nullable or other.is_nullable,
        properties=_merged(one.properties, other.properties, "anyOf"),
        required=tuple(
            key
            for key in (valued[0].required if valued else ())
            if all(key in shape.required for shape in valued)
        ),
        is_open=any(it.is_open or (it.is_only("object") and not it.properties) for it in objects),
        item=_pair(one.item, other.item, "anyOf"),
        choices=tuple(it for shape in valued for it in shape.choices or ())
        if has_choices
        else None,
        description=one.description or other.description,
        is_binary=one.is_binary or other.is_binary,
        is_read_only=one.is_read_only and other.is_read_only,
    )


def _merged(one: Table, other: Table, joint: str) -> Table:
    return {key: _pair(one.get(key), other.get(key), joint) for key in one | other}


def _pair(one: Any, other: Any, joint: str) -> Any:
    if one is None or other is None or one is other:
        return other if one is None else one
    # Flat, so that a long list of alternatives does not become a deep one.
    is_joined = isinstance(one, dict) and one.keys() == {joint}
    return {joint: [*(items(one[joint]) if is_joined else [one]), other]}
