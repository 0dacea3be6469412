"""A runnable command, and its flags."""

from dataclasses import dataclass
from typing import Any, Literal

from anyruntime.catalogs.routes import Route
from anyruntime.catalogs.schema import CommandSpec, FlagType

Key = tuple[str | None, ...]
"""A place in a query or body. None steps into a list."""
Place = Literal["path", "query", "body", "mail", "derived", "api"]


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
    def needed(self) -> list[str]:
        """The flags that say which thing it acts on, and any others that it cannot do without."""
        in_path = [name for name, field in self.fields.items() if field.place == "path"]
        return list(dict.fromkeys([*in_path, *self.spec.required]))
