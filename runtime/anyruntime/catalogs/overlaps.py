"""Commands that do what another does, and so answer to its deny and ask rules."""

from collections.abc import Iterator

from anyruntime.catalogs.invocation import Invocation
from anyruntime.catalogs.leaf import Leaf, Leaves
from anyruntime.model.facts import Flag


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
