"""A runnable command: its flags, its title, and what one call of it amounts to."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from anyruntime.catalogs.routes import Route
from anyruntime.catalogs.schema import CommandSpec, FlagType, Style
from anyruntime.model.facts import Flag
from anyruntime.model.titles import OPTIONAL, SLOT
from anyruntime.model.values import dumps

Key = tuple[str | None, ...]
"""A place in a query or body. None steps into a list."""
Place = Literal[
    "path", "query", "body", "header", "cookie", "filename", "mail", "derived", "api", "input"
]
Encoding = Literal["json", "form", "multipart", "raw"]

MAX_DEPTH = 8

_LONGEST_SUMMARY = 60


def encoding_of(media_type: str | None) -> Encoding:
    mime = (media_type or "application/json").partition(";")[0].strip().lower()
    if re.search("[/+]json$", mime):
        return "json"
    if mime == "application/x-www-form-urlencoded":
        return "form"
    return "multipart" if mime == "multipart/form-data" else "raw"


@dataclass(frozen=True)
class Field:
    """One flag of a command, and its place in the request."""

    name: str
    place: Place
    key: Key = ()
    type: FlagType = "string"
    repeat: bool = False
    default: Any = None
    lower: bool = False
    help: str = ""
    choices: tuple[str | float, ...] = ()
    style: Style | None = None
    explode: bool = False
    whole: bool = False
    or_text: bool = False
    clearable: bool = False
    media_type: str | None = None
    also_keys: tuple[Key, ...] = ()

    @property
    def wire_name(self) -> str:
        return str(self.key[0]) if self.key else self.name

    @property
    def is_object(self) -> bool:
        """Its members are spelled in its style, where other JSON is sent as JSON text."""
        return self.type == "json" and self.style is not None and not self.repeat

    @property
    def is_joined(self) -> bool:
        """All that it holds travels as one piece of text."""
        if self.place in ("path", "header"):
            return True
        return self.style not in (None, "deepObject") and not self.explode

    @property
    def takes_the_rest(self) -> bool:
        """Its members travel under their own names, so it has the keys that no other flag has."""
        return self.whole or (self.is_object and not self.is_joined and self.style != "deepObject")


@dataclass(frozen=True, eq=False)
class Leaf:
    """One runnable command of a catalog."""

    action: str
    spec: CommandSpec
    side_effect: bool
    routes: tuple[Route, ...]
    """Its own route first, then the aliases. Empty for an `api` leaf."""
    fields: dict[str, Field]
    ignored: frozenset[Key]
    target: tuple[str, ...]
    mail_key: Key | None

    @property
    def encoding(self) -> Encoding:
        return encoding_of(self.spec.media_type)

    @property
    def chooses_media_type(self) -> bool:
        headers = (field for field in self.fields.values() if field.place == "header")
        return any(field.wire_name.lower() == "content-type" for field in headers)

    def whole(self, place: Place) -> Field | None:
        fields = self.fields.values()
        return next((it for it in fields if it.place == place and it.takes_the_rest), None)

    def file_name_of(self, file: Field) -> Field | None:
        fields = self.fields.values()
        return next((it for it in fields if it.place == "filename" and it.key == file.key), None)

    @property
    def needed(self) -> list[str]:
        """The flags that say which thing it acts on, and any others that it cannot do without."""
        in_path = [name for name, field in self.fields.items() if field.place == "path"]
        return list(dict.fromkeys([*in_path, *self.spec.required]))


Leaves = Mapping[tuple[str, ...], Leaf]
"""A catalog's commands, by their words."""


@dataclass(frozen=True, kw_only=True)
class Invocation:
    """What a command line or a raw request amounts to, in a catalog's words."""

    action: str | None
    """None for a request to a known service that none of its commands describes."""
    side_effect: bool = True
    runnable: bool = True
    parsed: bool = True
    """False when `flags` may not tell the whole story, so that no rule may allow the call."""
    help: bool = False
    flags: dict[str, Flag] = field(default_factory=dict)
    usage: str | None = None
    """Help, or the parse error with usage. Set exactly when argv yields no request."""
    summary: str = ""
    wording: str = ""
    """The template of its title."""
    method: str | None = None
    request: dict[str, Any] | None = None
    """The `http.*` payload that argv stands for. A raw call has its own."""
    target: tuple[str, ...] = ()
    """The flags that a narrow allow rule should pin."""
    also: tuple["Invocation", ...] = ()
    """Other commands that the same request amounts to."""
    for_rules_on: tuple[str, ...] | None = None
    """Set on a command that the call only counts as. See `Facts.for_rules_on`."""
    unread: list[str] | None = None
    """The command line that must be read next. Until then `request` is only an outline."""
    problem: str | None = None
    """Why what was read rules the command out."""
    answer: dict[str, Any] | None = None
    """Of a read that is put together from other reads, and sends nothing itself."""


def overlap_faults(leaf: Leaf, leaves: Leaves) -> Iterator[str]:
    for overlap in leaf.spec.counts_as:
        other = leaves.get(tuple(overlap.command.split()))
        if other is None or other is leaf:
            yield f'counts_as must name another command of this catalog, not "{overlap.command}"'
            continue
        if overlap.when and overlap.when.partition("=")[0] not in leaf.fields:
            yield f'counts_as has "{overlap.when}"; write FLAG=VALUE for one of its flags'
        for name in (*overlap.without, *overlap.for_rules_on):
            if name not in leaf.fields or name not in other.fields:
                yield f'counts_as names "{name}", a flag that it and "{overlap.command}" must share'


def overlapping(leaf: Leaf, leaves: Leaves, flags: dict[str, Flag]) -> Iterator[Invocation]:
    """What a call of `leaf` counts as besides. Flags carry over by name."""
    for overlap in leaf.spec.counts_as:
        if overlap.when and not _holds(overlap.when, flags):
            continue
        other = leaves[tuple(overlap.command.split())]
        shared = flags.keys() - overlap.without
        yield Invocation(
            action=other.action,
            side_effect=other.side_effect,
            flags={
                name: flags[name]
                if name in shared
                else Flag([] if field.repeat else field.default, set=False)
                for name, field in other.fields.items()
            },
            for_rules_on=tuple(overlap.for_rules_on),
        )


def _holds(condition: str, flags: dict[str, Flag]) -> bool:
    name, equals, wanted = condition.partition("=")
    value, is_set = flags[name]
    values = value if isinstance(value, list) else [value]
    return is_set and (not equals or wanted.lower() in (str(each).lower() for each in values))


def check_titles(command: CommandSpec, flags: Collection[str]) -> None:
    """Raises ValueError with the cause and the fix."""
    for condition in command.title_when:
        if condition.partition("=")[0] not in flags:
            raise ValueError(f'title_when has "{condition}"; write FLAG=VALUE for one of its flags')
    for template in filter(None, [command.title, *command.title_when.values()]):
        if re.search(r"[{}\[\]]", SLOT.sub("", OPTIONAL.sub(r"\1", template))):
            raise ValueError(f'the title "{template}" has a bracket with no partner')
        if not template[0].isalpha():
            raise ValueError(f'the title "{template}" must begin with a word, such as "Label"')
        for name in SLOT.findall(template):
            if name not in flags:
                raise ValueError(f"the title names {{{name}}}, which is not one of its flags")


def wording(command: CommandSpec, path: Sequence[str], flags: Mapping[str, Flag]) -> str:
    """The template for one call. `path` names the flags that its route holds."""
    for condition, template in command.title_when.items():
        name, equals, wanted = condition.partition("=")
        value, is_set = flags[name]
        if is_set and (not equals or wanted == (value if isinstance(value, str) else dumps(value))):
            return template
    if command.title:
        return command.title
    if command.kind == "api":
        return "Send {method} {path}"
    summary = re.split(r"\.\s|[\n;]", re.sub(r"[{}\[\]]", "", command.summary))[0].strip(". ")
    words = summary if 0 < len(summary) <= _LONGEST_SUMMARY else command.name.replace("-", " ")
    subject = "/".join(f"{{{name}}}" for name in path) or "".join(
        f"{{{name}}}" for name in command.required[:1]
    )
    return words[:1].upper() + words[1:] + (f"[: {subject}]" if subject else "")
