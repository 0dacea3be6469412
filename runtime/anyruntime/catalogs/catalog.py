"""Checks a catalog, and makes it ready for use, with each command's flags in one place."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from anyruntime.catalogs.inverses import inverse_faults
from anyruntime.catalogs.leaf import (
    MAX_DEPTH,
    Encoding,
    Field,
    Key,
    Leaf,
    Place,
    check_titles,
    encoding_of,
    overlap_faults,
)
from anyruntime.catalogs.recipes import recipe_faults, recipe_named
from anyruntime.catalogs.routes import Base, Route
from anyruntime.catalogs.schema import CatalogSpec, CommandSpec, FlagSpec, failure_faults
from anyruntime.config import ToolSettings
from anyruntime.model.errors import UsageError

UNCLASSIFIED = "leaf-side-effect"
"""The one rule that a catalog may break and still load: the leaf then counts as a write."""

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

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9-]*")
_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+(;[ -~]*)?", re.ASCII)

_PLACES: tuple[Place, ...] = ("body", "query", "header", "cookie")
_MAIL_FIELDS = (
    Field("to", "mail", repeat=True, help="A recipient, or several with commas."),
    Field("cc", "mail", repeat=True),
    Field("bcc", "mail", repeat=True),
    Field("from", "mail", help="One of the account's own addresses."),
    Field("reply-to", "mail", repeat=True),
    Field("subject", "mail"),
    Field("body", "mail", help="Plain text."),
    Field("in-reply-to", "mail", help="The Message-ID header of the message answered."),
    Field("references", "mail"),
    Field("recipients", "derived", repeat=True),
    Field("attachments", "derived", repeat=True),
)
_KIND_FIELDS = {
    "request": (),
    "graphql": (
        Field("query", "body", ("query",), help="The GraphQL document."),
        Field("variables", "body", ("variables",), "json"),
        Field("operation-name", "body", ("operationName",)),
    ),
    "api": (
        Field("method", "api", default="GET"),
        Field("path", "api"),
        Field("param", "api", repeat=True, help="A query parameter, as KEY=VALUE."),
        Field("body", "api", type="json"),
    ),
}


class Violation(NamedTuple):
    """One thing that `tools lint` finds wrong."""

    rule: str
    command: str | None
    cause: str

    def __str__(self) -> str:
        place = "" if self.command is None else f'command "{self.command}": '
        return f"{place}{self.cause} [{self.rule}]"


def violations(spec: CatalogSpec) -> Iterator[Violation]:
    if "." in spec.id:
        yield Violation("tool-id", None, f'the id "{spec.id}" has a "."; use "-"')
    groups = spec.groups()
    seen = set()
    for command in spec.command:
        name = command.name
        if command.words not in groups:
            if command.side_effect is None:
                yield Violation(UNCLASSIFIED, name, "add side_effect = true or false")
        else:
            if command.side_effect is not None:
                yield Violation("group-side-effect", name, "a group cannot run; remove side_effect")
            if command.route is not None or command.also_at or command.kind != "request":
                yield Violation(
                    "group-request", name, "a group cannot run; move its route to a leaf"
                )
        if "_" in name or "." in name:
            yield Violation("command-name", name, 'the name has a "_" or "."; use "-" or a space')
        action = spec.action(command.words)
        if action in seen:
            yield Violation("unique-action", name, f"{action} is taken; rename one of the two")
        seen.add(action)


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


@dataclass(frozen=True, eq=False)
class Catalog:
    """One service: where it answers, and its commands."""

    spec: CatalogSpec
    source: Path
    base_url: str
    bases: tuple[Base, ...]
    leaves: dict[tuple[str, ...], Leaf]
    credential_ref: str | None
    account_ref: str | None


def build_catalog(spec: CatalogSpec, source: Path, settings: ToolSettings | None = None) -> Catalog:
    settings = settings or ToolSettings()
    for violation in violations(spec):
        if violation.rule != UNCLASSIFIED:
            raise UsageError(f"{source}: {violation}")
    if not _NAME.fullmatch(spec.id.replace("_", "-")):
        raise UsageError(f'{source}: the id "{spec.id}" must be letters, digits, "-" and "_"')
    if not spec.command:
        raise UsageError(f"{source}: add at least one [[command]]")
    if cause := next(failure_faults(spec.failure), None):
        raise UsageError(f"{source}: {cause}")
    groups = spec.groups()
    leaves = {}
    for command in spec.command:
        try:
            if not 0 < len(command.words) <= MAX_DEPTH or not all(
                map(_NAME.fullmatch, command.words)
            ):
                raise ValueError(f'a name is 1 to {MAX_DEPTH} words of letters, digits and "-"')
            if command.words not in groups:
                leaves[command.words] = build_leaf(spec, command)
        except ValueError as error:
            raise UsageError(f'{source}: command "{command.name}": {error}') from error
    for leaf in leaves.values():
        checks = (inverse_faults, overlap_faults, recipe_faults)
        if cause := next(chain.from_iterable(check(leaf, leaves) for check in checks), None):
            raise UsageError(f'{source}: command "{leaf.spec.name}": {cause}')
    ref = spec.credential and spec.credential.ref
    account_ref = spec.account_credential or ref
    if settings.credential is not None:
        ref = account_ref = settings.credential
    return Catalog(
        spec=spec,
        source=source,
        base_url=(settings.base_url or spec.base_url).rstrip("/"),
        bases=_bases(spec, source, settings.base_url),
        leaves=leaves,
        credential_ref=ref or None,
        account_ref=account_ref or None,
    )


def _bases(spec: CatalogSpec, source: Path, override: str | None) -> tuple[Base, ...]:
    try:
        bases = [_own_base(spec.base_url), *map(Base.parse, spec.alternate_urls)]
    except ValueError as error:
        raise UsageError(f"{source}: base URL: {error}") from error
    if override is not None:
        try:
            # Allow rules now mean the user's server. Deny rules still cover the public one.
            bases = [_own_base(override), *(base._replace(trusted=False) for base in bases)]
        except ValueError as error:
            raise UsageError(f"config.toml: [tools.{spec.id}] base_url: {error}") from error
    uploads = [
        base._replace(
            segments=(*prefix.strip("/").split("/"), *base.segments), trusted=False, upload=True
        )
        for base in bases
        for prefix in spec.upload_prefixes
    ]
    return (*bases, *uploads)


def _own_base(url: str) -> Base:
    base = Base.parse(url)
    if "*" in base.host:
        raise ValueError('only alternate_urls may have a "*"')
    return base


def build_leaf(spec: CatalogSpec, command: CommandSpec) -> Leaf:
    """Raises ValueError with the cause and the fix."""
    if command.kind != "request" and command.side_effect is False:
        raise ValueError(f"a leaf of kind {command.kind} can write; set side_effect = true")
    if command.media_type is not None and not _MEDIA_TYPE.fullmatch(command.media_type):
        raise ValueError(f'"{command.media_type}" is not a media type such as "text/csv"')
    routes = _routes(spec, command)
    fields: dict[str, Field] = {}
    for field in _fields(spec, command, routes):
        if field.name in fields:
            raise ValueError(f'the flag "{field.name}" is declared twice; rename one and set key')
        fields[field.name] = field
    mail_key = None if command.mail is None else parse_key(command.mail)
    check_clashes(list(fields.values()), mail_key)
    pinned = ["method", "path"] if command.kind == "api" else routes[0].names
    target = pinned if command.target is None else command.target
    for name in (*target, *command.required):
        if name not in fields:
            raise ValueError(f'target or required names "{name}", which is not one of its flags')
    if command.argument and (command.argument not in fields or fields[command.argument].repeat):
        raise ValueError(f'argument must name a flag of one value, not "{command.argument}"')
    check_titles(command, fields)
    ignored = [*spec.ignore, *command.ignore]
    ignored += [key for name in command.include for key in spec.sets[name].ignore]
    return Leaf(
        action=spec.action(command.words),
        spec=command,
        side_effect=command.side_effect is not False,
        routes=tuple(_ending_early(route, fields) for route in routes),
        fields=fields,
        ignored=frozenset(map(parse_key, ignored)),
        target=tuple(target),
        mail_key=mail_key,
    )


def _ending_early(route: Route, fields: dict[str, Field]) -> Route:
    last = fields.get(route.names[-1]) if route.template.endswith("*}") else None
    return replace(route, may_end_early=True) if last and last.default == "" else route


def _routes(spec: CatalogSpec, command: CommandSpec) -> tuple[Route, ...]:
    if command.kind == "api":
        if command.route or command.query or command.body or command.include or command.mail:
            raise ValueError("a leaf of kind api has no route or flags of its own")
        return ()
    if command.route is None:
        raise ValueError('add a route, such as route = "GET /things"')
    routes = [Route.parse(text) for text in (command.route, *command.also_at)]
    return (
        *routes,
        *(
            Route.parse(f"{route.method} {alias}{route.template.removeprefix(prefix)}")
            for prefix, alias in spec.path_aliases.items()
            for route in routes
            if route.template.startswith(prefix)
        ),
    )


def _fields(spec: CatalogSpec, command: CommandSpec, routes: tuple[Route, ...]) -> Iterator[Field]:
    placeholders = routes[0].names if routes else []
    if unplaced := command.path.keys() - placeholders:
        name = min(unplaced)
        raise ValueError(f'path flag "{name}" has no {{{name}}} in the route')
    encoding = encoding_of(command.media_type)
    for name in placeholders:
        flag = command.path.get(name) or spec.path.get(name) or FlagSpec()
        yield from build_fields(name, "path", flag, encoding)
    yield from _KIND_FIELDS[command.kind]
    if command.recipe is not None:
        yield from recipe_named(command.recipe).inputs
    if command.mail is not None:
        yield from _MAIL_FIELDS
    if unknown := set(command.include) - spec.sets.keys():
        raise ValueError(f"there is no [sets.{min(unknown)}] to include")
    for flags in (command, *(spec.sets[name] for name in command.include)):
        for place in _PLACES:
            for name, flag in getattr(flags, place).items():
                yield from build_fields(name, place, flag, encoding)
