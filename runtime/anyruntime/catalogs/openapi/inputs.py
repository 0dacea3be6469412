"""An operation's parameters and body, as the flags of a command."""

import math
import re
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from anyruntime.catalogs.leaf import encoding_of
from anyruntime.catalogs.openapi.document import (
    VARIABLE,
    Document,
    Operation,
    Table,
    is_reference,
    items,
    plain,
)
from anyruntime.catalogs.openapi.words import brief, flag_name, line, slug, unused

_MAX_DEPTH = 64
_MAX_STEPS = 200_000
"""For one schema."""
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", dict: "object"}
_KINDS = frozenset({*_TYPES.values(), "array", "file"})

MAX_FLAGS = 1000
_MAX_CHOICES = 1000
_FORM, _MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
_BYTES = "application/octet-stream"
_VALUE_TYPES = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}
_SWAGGER_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}
# OpenAPI has a parameter ignored if it is one of the first three. The rest are the sender's own.
_SET_OTHERWISE = ("accept", "content-type", "authorization", "content-length", "host", "cookie")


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


class Inputs:
    """Gathers one command's flags. Raises ValueError for a request that it could not send whole."""

    def __init__(
        self, document: Document, operation: Operation, keys: set[tuple[str, str]]
    ) -> None:
        """`keys` are the places, with lower-case names, that a credential fills."""
        self.flags: dict[str, Table] = {
            place: {} for place in ("path", "query", "body", "header", "cookie")
        }
        self.required: list[str] = []
        self.media_type: str | None = None
        self._document = document
        self._operation = operation
        self._taken = {"help"}
        listed = items(operation.item.get("parameters")) + items(operation.own.get("parameters"))
        self._parameters = {
            (place, name): parameter
            for parameter in map(document.table, listed)
            if ((place := line(parameter.get("in"))), (name := line(parameter.get("name"))).lower())
            not in keys | {("header", name) for name in _SET_OTHERWISE}
        }
        self.path = VARIABLE.sub(self._path_flag, operation.template.partition("#")[0])
        self._add_parameters("query")
        self._add_body()
        self._add_parameters("header")
        self._add_parameters("cookie")
        for (place, name), parameter in self._parameters.items():
            if place not in (*self.flags, "formData") and parameter.get("required"):
                raise ValueError(f"its parameter {name} is in an unknown place, {place!r}")

    def add(self, place: str, key: str | None, flag: Table, required: bool, name: str = "") -> str:
        if len(self._taken) > MAX_FLAGS:
            raise ValueError(f"it has over {MAX_FLAGS:,} flags")
        if not (key or "").isprintable():
            raise ValueError(f"the name {key!a} has a control character")
        self._document.spend(30)
        name = unused(re.sub("^no-", "without-", name or flag_name(key)) or "value", self._taken)
        self._taken |= {name, f"{name}-name"} if flag.get("type") == "file" else {name}
        # In a JSON body's key, "." and "[]" would mean nesting.
        is_literal = place == "body" and self._is_json and re.search(r"^$|[.\[]", key or "")
        spelled = {} if key is None else {"key": [key] if is_literal else key}
        self.flags[place][name] = {**spelled, **flag}
        self.required += [name] if required else []
        return name

    @property
    def _is_json(self) -> bool:
        return encoding_of(self.media_type) == "json"

    def _path_flag(self, slot: re.Match[str]) -> str:
        key = slot[1].strip("+*")
        parameter = self._parameters.get(("path", slot[1])) or {}
        flag = self._styled(parameter, "simple")
        flag.pop("default", None)
        is_matrix = flag.get("style") == "matrix"
        name = self.add("path", key if is_matrix else None, flag, False, slug(key))
        has_slashes = key != slot[1] or parameter.get("x-multi-segment") is True
        return f"{{{name}{'*' * has_slashes}}}"

    def _add_parameters(self, place: str) -> None:
        for (where, key), parameter in self._parameters.items():
            if where == place and key:
                self._add_pairs(place, key, parameter, parameter.get("required") is True)

    def _add_pairs(self, place: str, key: str, parameter: Table, required: bool) -> None:
        flag = self._styled(parameter, "simple" if place == "header" else "form")
        shape = self._shape(parameter)
        if place != "query":
            default = flag.pop("default", None)
            if default is None and len(flag.get("choices", ())) == 1 and "repeat" not in flag:
                default = flag["choices"][0]
            # Such as an API's version, which nobody should have to type.
            if place == "header" and required and default is not None:
                flag["default"], required = default, False
        is_spread = flag.get("style") == "form" and "explode" not in flag
        if not (is_spread and shape.is_only("object")):
            self.add(place, key, flag, required)
            return
        # Its members travel under their own names.
        for member, node in shape.properties.items():
            inner = self._flag(shape_of(self._document, node))
            self.add(place, member, inner, required and member in shape.required)
        if shape.is_open or not shape.properties:
            if place == "cookie":
                raise ValueError(f"its parameter {key} stands for any number of cookies")
            self._add_rest(place, slug(key), shape, required and not shape.properties)

    def _shape(self, parameter: Table) -> Shape:
        """Swagger 2 puts a schema's keys on the parameter itself."""
        media = plain(next(iter(plain(parameter.get("content")).values()), None))
        return shape_of(self._document, parameter.get("schema") or media.get("schema") or parameter)

    def _styled(self, parameter: Table, usual: str) -> Table:
        shape = self._shape(parameter)
        flag = self._flag(shape, parameter.get("description"), is_text=True)
        if type(shape.default) in _VALUE_TYPES.get(flag["type"], ()) and "repeat" not in flag:
            flag["default"] = line(shape.default) if flag["type"] == "string" else shape.default
        if "content" in parameter:
            is_json = any(encoding_of(mime) == "json" for mime in plain(parameter["content"]))
            return {"type": "json" if is_json else "string", "help": flag["help"]}
        style = line(parameter.get("style")) or usual
        explode = parameter.get("explode", style == "form") is True
        if "swagger" in self._document.root:
            spelling = line(parameter.get("collectionFormat"))
            style, explode = _SWAGGER_STYLES.get(spelling, usual), spelling == "multi"
        is_compound = shape.is_only("object") or "repeat" in flag
        if style == "deepObject" and (is_compound or flag["type"] == "json"):
            return {"type": "json", "style": style, "help": flag["help"]} | (
                {"or_text": True} if "or_text" in flag and not is_compound else {}
            )
        if style in ("label", "matrix") or (is_compound and (style, explode) != ("form", True)):
            flag["style"] = style
            if explode != (style == "form"):
                flag["explode"] = explode
        elif shape.is_only("object"):
            flag["style"] = "form"
        return flag

    def _flag(self, shape: Shape, description: Any = None, *, is_text: bool = False) -> Table:
        """`is_text`: it travels as text, so one that may be a list of things is that list."""
        flag: Table = {}
        help = brief(description or shape.description)
        if shape.is_only("array") or (is_text and "array" in (shape.kinds or ())):
            flag["repeat"] = True
            is_any_text = "string" in (shape.kinds or ())
            shape = Shape() if is_any_text else shape_of(self._document, shape.item)
        kinds = set(shape.kinds or ())
        kinds -= {"integer"} if "number" in kinds else set()
        others = kinds - {"string"}
        if shape.is_binary and not self._is_json and self.media_type != _FORM:
            kind = "file"
        elif kinds == {"string"} or (is_text and not kinds):
            kind = "string"
        else:
            kind = others.pop() if len(others) == 1 and others <= _VALUE_TYPES.keys() else "json"
            # A boolean flag takes no value, so it can neither repeat nor be text.
            if kind == "boolean" and ("repeat" in flag or "string" in kinds):
                kind = "string" if is_text else "json"
            # Where JSON must also give numbers or booleans, its text needs quotes to stand apart.
            is_plain = kind != "json" or kinds <= {"string", "object", "array"}
            if "string" in kinds and kind != "string" and is_plain:
                flag["or_text"] = True
        fitting = () if kind == "boolean" else _VALUE_TYPES.get(kind, ())
        choices = shape.choices or ()
        if 0 < len(choices) <= _MAX_CHOICES and all(_is_choice(it, fitting) for it in choices):
            flag["choices"] = list(dict.fromkeys(choices))
        if kind == "json":
            help = f"{help} {self._outline(shape)}".strip()
        return {"type": kind, **flag, "help": help}

    def _outline(self, shape: Shape) -> str:
        is_list = shape.is_only("array")
        inner = shape_of(self._document, shape.item) if is_list else shape
        keys = [
            f"{line(key)} (required)" if key in inner.required else line(key)
            for key in inner.properties
        ]
        if not keys:
            return "A list." if is_list else ""
        opening = "A list of objects" if is_list else "An object"
        return brief(f"{opening} with {', '.join(keys)}.")

    def _add_body(self) -> None:
        body = self._document.table(self._operation.own.get("requestBody")) or self._swagger_body()
        content = {line(mime): plain(media) for mime, media in plain(body.get("content")).items()}
        if not content:
            return
        mime = min(content, key=lambda mime: self._rank(mime, content[mime]))
        media, required = content[mime], body.get("required") is True
        shape = shape_of(self._document, media.get("schema"))
        is_structured = bool({"object", "array"} & (shape.kinds or set()))
        if mime.endswith("*+json") or (mime in ("*/*", "application/*") and is_structured):
            mime = "application/json"
        encoding = encoding_of(mime)
        if mime.startswith("multipart/") and encoding == "raw":
            raise ValueError(f"its body is {mime}; of multipart, only form-data can be sent")
        if mime != "application/json" or self._operation.method not in ("POST", "PUT", "PATCH"):
            self.media_type = _BYTES if "*" in mime else mime
        if encoding == "raw":
            self._add_raw(mime, list(content), shape, body)
            return
        encodings = plain(media.get("encoding"))
        for key in (*shape.properties, *(k for k in shape.required if k not in shape.properties)):
            inner = shape_of(self._document, shape.properties.get(key))
            if not inner.is_read_only:
                self._add_member(
                    key, inner, plain(encodings.get(key)), key in shape.required, shape
                )
        has_keys = bool(self.flags["body"])
        if shape.is_open or not has_keys or (shape.kinds and not shape.is_only("object")):
            self._add_rest("body", "body", shape, required and not has_keys)

    def _rank(self, mime: str, media: Table) -> tuple[int, bool]:
        encoding = encoding_of(mime)
        rank = ("json", "form", "multipart", "raw").index(encoding)
        if encoding == "multipart":
            properties = shape_of(self._document, media.get("schema")).properties.values()
            # Only there can a file be sent.
            rank = -1 if any(shape_of(self._document, it).is_binary for it in properties) else rank
        return rank, mime != "application/json"

    def _add_member(self, key: str, shape: Shape, how: Table, required: bool, body: Shape) -> None:
        if how.keys() & {"style", "explode", "collectionFormat"} and not self._is_json:
            self._add_pairs("body", key, {**how, "schema": body.properties.get(key)}, required)
            return
        is_text = not self._is_json
        flag = self._flag(shape, is_text=is_text)
        if not is_text and flag["type"] != "boolean" and (shape.is_nullable or "repeat" in flag):
            flag["clearable"] = True
        part = line(how.get("contentType"))
        if encoding_of(self.media_type) == "multipart" and re.fullmatch(r"[\w.+-]+/[\w.+-]+", part):
            flag["media_type"] = part
        self.add("body", key, flag, required)

    def _add_rest(self, place: str, name: str, shape: Shape, required: bool) -> None:
        if any(flag.get("whole") for flag in self.flags[place].values()):
            return
        flag = {
            "type": "json",
            "help": f"{brief(shape.description)} {self._outline(shape)}".strip(),
        }
        if place == "body" and self._is_json and shape.is_only("string"):
            flag["type"] = "string"
        if self.flags[place] and shape.is_only("object"):
            name, flag["help"] = name if place == "query" else "more", "Further keys, as an object."
        elif self.flags[place]:
            name, flag["help"] = "json", "The whole body, in any of its other shapes."
        self.add(place, None, {**flag, "whole": True}, required, name)

    def _add_raw(self, mime: str, offered: list[str], shape: Shape, body: Table) -> None:
        is_text = not shape.is_binary and bool(re.search(r"^text/|xml|yaml|ndjson|graphql", mime))
        help = f"{brief(body.get('description') or shape.description)} Sent as {mime}.".strip()
        flag = {"type": "string" if is_text else "file", "whole": True, "help": help}
        self.add("body", None, flag, body.get("required") is True, "body")
        if any("*" in it for it in offered):
            needs_one = "*" in mime and mime not in ("*/*", "application/*")
            self.add("header", "Content-Type", {"help": ", ".join(offered)}, needs_one)
        elif len(offered) > 1:
            self.add("header", "Content-Type", {"choices": offered, "default": mime}, False)

    def _swagger_body(self) -> Table:
        """Its `body` or `formData` parameters, as the request body of OpenAPI 3."""
        consumes = self._operation.own.get("consumes") or self._document.root.get("consumes")
        offered = [*map(line, items(consumes))]
        fields = {key: it for (place, key), it in self._parameters.items() if place == "formData"}
        for (place, _), parameter in self._parameters.items():
            if place == "body":
                media = {"schema": parameter.get("schema")}
                return {
                    **parameter,
                    "content": dict.fromkeys(offered or ["application/json"], media),
                }
        if not fields:
            return {}
        has_file = any(it.get("type") == "file" for it in fields.values())
        mime = _MULTIPART if has_file or (_MULTIPART in offered and _FORM not in offered) else _FORM
        required = [key for key, it in fields.items() if it.get("required") is True]
        lists = {key: it for key, it in fields.items() if it.get("type") == "array"}
        media = {
            "schema": {"properties": fields, "required": required},
            "encoding": {
                k: {"collectionFormat": it.get("collectionFormat")} for k, it in lists.items()
            },
        }
        return {"content": {mime: media}}


def _is_choice(value: Any, fitting: tuple[type, ...]) -> bool:
    if type(value) not in fitting:
        return False
    return (
        value == line(value)
        if isinstance(value, str)
        else abs(value) < 2**63 and math.isfinite(value)
    )
