"""The six tree rules. Each closes a way to reach a provider without a true classification."""

from collections.abc import Iterator
from typing import NamedTuple

from anyruntime.catalogs.schema import CatalogSpec

UNCLASSIFIED = "leaf-side-effect"
"""The one rule that a catalog may break and still load: the leaf then counts as a write."""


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
