"""From a flag as a catalog declares it to a checked field."""

import re
from dataclasses import replace

from anyruntime.catalogs.leaf import MAX_DEPTH, Encoding, Field, Key, Place
from anyruntime.catalogs.schema import FlagSpec

HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_FLAG_NAME = re.compile(r"[a-z0-9][a-z0-9-]*")
_DEFAULT_TYPES = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}
_OF_PAIRS = ("form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject")
_STYLES = {
    "path": ("simple", "label", "matrix", *_OF_PAIRS[1:4]),
    "header": ("simple", *_OF_PAIRS[1:4]),
    "cookie": ("form",),
    "query": _OF_PAIRS,
    "body": _OF_PAIRS,
}


def build_fields(name: str, place: Place, flag: FlagSpec, encoding: Encoding) -> list[Field]:
    """The flag, and for a file in a form the one that names it. Raises ValueError."""
    if not _FLAG_NAME.fullmatch(name) or name == "help" or name.startswith("no-"):
        raise ValueError(
            f'flag "{name}": use lower case, digits and "-", and neither "help" nor "no-..."; '
            "the provider's own name goes in key"
        )
    nests = place == "body" and encoding == "json"
    if fault := _fault(place, flag, encoding, nests):
        raise ValueError(f'flag "{name}": {fault}')
    field = Field(
        name,
        place,
        () if flag.whole else _key_of(name, flag, nests),
        flag.type,
        flag.repeat,
        flag.default,
        flag.lower,
        flag.help,
        choices=tuple(flag.choices),
        style=flag.style,
        explode=flag.style in ("form", "deepObject") if flag.explode is None else flag.explode,
        whole=flag.whole,
        or_text=flag.or_text,
        clearable=flag.clearable,
        media_type=flag.media_type,
        also_keys=tuple(parse_key(key) if nests else (key,) for key in flag.also_keys),
    )
    if place == "header" and not HEADER_NAME.fullmatch(field.wire_name):
        raise ValueError(f'flag "{name}": "{field.wire_name}" cannot be the name of a header')
    if place == "path" and flag.style != "matrix":
        return [replace(field, key=())]
    if flag.type == "file" and encoding == "multipart":
        note = f"The name under which --{name} is sent."
        return [field, Field(f"{name}-name", "filename", field.key, repeat=flag.repeat, help=note)]
    return [field]


def _fault(place: Place, flag: FlagSpec, encoding: Encoding, nests: bool) -> str | None:
    fitting = _DEFAULT_TYPES.get(flag.type, ())
    is_raw = place == "body" and encoding == "raw"
    if flag.default is not None and (flag.repeat or type(flag.default) not in fitting):
        return "the default does not fit its type"
    if any(type(choice) not in fitting for choice in flag.choices):
        return "a choice does not fit its type"
    if flag.repeat and (flag.type == "boolean" or (place == "path" and not flag.style)):
        return "a path or boolean flag cannot repeat"
    if flag.style and (nests or is_raw or flag.style not in _STYLES[place]):
        return f"the style {flag.style} is not for this part of a request"
    if flag.style == "deepObject" and (flag.type != "json" or flag.repeat):
        return 'deepObject needs type = "json", and no repeat'
    if flag.type == "file" and not (place == "body" and encoding in ("multipart", "raw")):
        return "a file needs a media_type that is neither JSON nor a plain form"
    if is_raw and not (flag.whole and flag.type in ("string", "file")):
        return "with this media_type the body is one string or file flag, with whole = true"
    if flag.whole and (flag.key or flag.repeat or place not in ("query", "body")):
        return "whole is for a query or body flag with no key or repeat"
    if flag.whole and not (nests or is_raw) and flag.type != "json":
        return 'the whole of a query or form needs type = "json"'
    if flag.clearable and (not nests or flag.whole or flag.type == "boolean"):
        return "clearable is for a key of a JSON body, and not for a boolean"
    if flag.also_keys and (flag.whole or place not in ("query", "body")):
        return "also_keys is for a query or body flag that has a key"
    if isinstance(flag.key, list) and not nests:
        return "only a key in a JSON body can be a list"
    return None


def _key_of(name: str, flag: FlagSpec, nests: bool) -> Key:
    written = flag.key or name
    if not nests:
        return (str(written),)
    key = parse_key(written)
    if flag.repeat and None not in key:
        key = (*key, None)
    if key.count(None) != flag.repeat:
        raise ValueError(f'flag "{name}": a key may have one [], and only with repeat = true')
    return key


def parse_key(written: str | list[str]) -> Key:
    """A list gives the steps as they are, for a name that has a dot or a bracket in it."""
    steps: list[str | None] = [*written] if isinstance(written, list) else []
    for step in written.split(".") if isinstance(written, str) else ():
        steps += [step.removesuffix("[]"), None] if step.endswith("[]") else [step]
    if len(steps) > MAX_DEPTH:
        raise ValueError(f'the key "{written}" nests more than {MAX_DEPTH} deep')
    return tuple(steps)


def check_clashes(fields: list[Field], mail_key: Key | None) -> None:
    """Two flags that write to one place could not be told apart in a raw call."""
    if mail_key and None in mail_key:
        raise ValueError("the mail key cannot have []")
    takers = [field.place for field in fields if field.takes_the_rest]
    if len(set(takers)) < len(takers):
        raise ValueError("two flags would take the keys that no other flag has")
    owned = [(field.place, field.key) for field in fields if field.key]
    owned += [("body", mail_key)] if mail_key else []
    roots = [(place, key[: key.index(None)] if None in key else key) for place, key in owned]
    parents = {(place, key[:depth]) for place, key in roots for depth in range(len(key))}
    others = [(field.place, key) for field in fields for key in field.also_keys]
    for other in others:
        if other in owned or others.count(other) > 1:
            raise ValueError(f'two flags share the key "{".".join(map(str, other[1]))}"')
    seen = set()
    for root in roots:
        if root in seen or root in parents:
            raise ValueError(f'two flags share the key "{".".join(map(str, root[1]))}"')
        seen.add(root)
