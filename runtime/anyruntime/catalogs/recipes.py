"""Commands that must read before they know what to send, or what to answer."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec

from anyruntime.catalogs.leaf import Field

T = TypeVar("T")
Values = dict[str, Any]


class Unread(Exception):
    """A recipe can go no further until this command line of its catalog has been run."""

    def __init__(self, argv: list[str]) -> None:
        self.argv = argv


class Reader:
    """Gives a recipe the answers that have been read for it so far. It sends nothing."""

    def __init__(self, answer_to: Callable[[list[str]], Any]) -> None:
        self._answer_to = answer_to

    def __call__(self, command: str, flags: Values, shape: type[T]) -> T:
        given = (f"--{name}={value}" for name, value in flags.items() if value is not None)
        argv = [*command.split(), *given]
        if (answer := self._answer_to(argv)) is None:
            raise Unread(argv)
        try:
            return msgspec.convert(answer, shape)
        except msgspec.ValidationError as error:
            raise ValueError(f"`{command}` gave an answer of another form: {error}") from None


class Result(NamedTuple):
    """What a recipe works out."""

    values: Values
    """Of a write, the flags to send. Of a read, its whole answer."""
    headers: Mapping[str, str] = {}


class Recipe(NamedTuple):
    """The steps of one such command, and what it needs of its catalog."""

    steps: Callable[[Values, Reader], Result]
    """Raises Unread, or ValueError when what was read rules the command out."""
    writes: bool
    reads: tuple[str, ...]
    required: tuple[str, ...]
    inputs: tuple[Field, ...]
    """Flags of its own, which have no place in the request."""
    takes: tuple[str, ...] = ()
    """The flags of the request that argv may give, besides those in its path."""
    sets: tuple[str, ...] = ()
