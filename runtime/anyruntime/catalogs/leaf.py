"""A runnable command, and its flags."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from anyruntime.catalogs.routes import Route
from anyruntime.catalogs.schema import CommandSpec, FlagType, Style

Key = tuple[str | None, ...]
"""A place in a query or body. None steps into a list."""
Place = Literal[
    "path", "query", "body", "header", "cookie", "filename", "mail", "derived", "api", "input"
]
Encoding = Literal["json", "form", "multipart", "raw"]

MAX_DEPTH = 8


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
