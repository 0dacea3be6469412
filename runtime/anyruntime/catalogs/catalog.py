"""A catalog ready for use: checked, with each leaf's flags gathered in one place."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from anyruntime.catalogs.failures import failure_faults
from anyruntime.catalogs.fields import build_fields, check_clashes, parse_key
from anyruntime.catalogs.inverses import inverse_faults
from anyruntime.catalogs.leaf import MAX_DEPTH, Field, Leaf, Place, encoding_of
from anyruntime.catalogs.lint import UNCLASSIFIED, violations
from anyruntime.catalogs.overlaps import overlap_faults
from anyruntime.catalogs.recipe_book import recipe_faults, recipe_named
from anyruntime.catalogs.routes import Base, Route
from anyruntime.catalogs.schema import CatalogSpec, CommandSpec, FlagSpec
from anyruntime.catalogs.wording import check_titles
from anyruntime.config import ToolSettings
from anyruntime.model.errors import UsageError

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
    for name in command.path.keys() - placeholders:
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
    for name in set(command.include) - spec.sets.keys():
        raise ValueError(f"there is no [sets.{name}] to include")
    for flags in (command, *(spec.sets[name] for name in command.include)):
        for place in _PLACES:
            for name, flag in getattr(flags, place).items():
                yield from build_fields(name, place, flag, encoding)
