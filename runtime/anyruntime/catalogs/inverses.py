"""What a catalog says about taking a command back, and the checks that it makes sense."""

import re
from collections.abc import Iterator, Mapping

from anyruntime.catalogs.dotted import PATH
from anyruntime.catalogs.leaf import Leaf, Leaves
from anyruntime.catalogs.schema import ItemsSpec, UndoSpec
from anyruntime.model.facts import Flag
from anyruntime.model.undo import NO_WAY_BACK

RESPONSE, ITEM = "response.", "item."
_LIST = re.compile(rf"({PATH.pattern})?\[\](\.{PATH.pattern})?")


def changed_flags(undo: UndoSpec) -> dict[str, str]:
    """Each flag that changes a thing which was there before, and where `look` shows the change."""
    return undo.adds | undo.removes | undo.sets


def uncovered_flags(leaf: Leaf, flags: Mapping[str, Flag]) -> list[str]:
    """Those of a call that change something which its command's inverse does not put back."""
    undo = leaf.spec.undo
    covered = (
        {*changed_flags(undo), *undo.restores, *undo.ignore, *undo.flags.values()}
        if undo
        else set()
    )
    sent = (name for name, it in leaf.fields.items() if flags[name].set and it.place != "path")
    return [name for name in sent if name not in covered]


def caveat(leaf: Leaf, flags: Mapping[str, Flag]) -> str:
    """What a card says about taking a call back. Nothing, if that will be possible."""
    undo = leaf.spec.undo
    if undo and not changed_flags(undo):
        return ""
    if undo and not uncovered_flags(leaf, flags):
        return "Possible only if this run has read the item first."
    return NO_WAY_BACK


def flag_that_reverses(undo: UndoSpec, changed: str) -> str:
    """The flag of the inverse that is given what `changed` made different."""
    sources = undo.flags.items()
    return next((to for to, it in sources if it == changed or it.startswith(ITEM)), changed)


def inverse_faults(leaf: Leaf, leaves: Leaves) -> Iterator[str]:
    if leaf.spec.undo:
        yield from _undo_faults(leaf, leaf.spec.undo, leaves)
    if leaf.spec.items:
        yield from _items_faults(leaf, leaf.spec.items, leaves)


def _undo_faults(leaf: Leaf, undo: UndoSpec, leaves: Leaves) -> Iterator[str]:
    by, look = (leaves.get(tuple(name.split())) for name in (undo.by, undo.look))
    if not leaf.side_effect or leaf.spec.kind != "request":
        yield "only a write with a route of its own can have an undo; remove it"
    if not by or not by.side_effect or by.spec.kind != "request":
        yield f'undo.by must name a command of this catalog that writes, not "{undo.by}"'
    elif not look or look.side_effect:
        yield f'undo.look must name a command of this catalog that reads, not "{undo.look}"'
    else:
        yield from _field_faults(leaf, undo)
        yield from _flag_faults(leaf, undo, by, look)


def _field_faults(leaf: Leaf, undo: UndoSpec) -> Iterator[str]:
    for name in (*changed_flags(undo), *undo.restores, *undo.ignore):
        if name not in leaf.fields:
            yield f'undo names "{name}", which is not one of its flags'
    for path in (*undo.adds.values(), *undo.removes.values()):
        if not _LIST.fullmatch(path):
            yield f'undo: "{path}" must name a list, as "labels[]" and "labels[].name" do'
    for path in (*undo.sets.values(), *undo.restores.values(), *undo.same, *undo.same.values()):
        if not PATH.fullmatch(path):
            yield f'undo: "{path}" must name one field, as "state" and "message.id" do'
    is_from_response = any(source.startswith(RESPONSE) for source in undo.flags.values())
    if changed_flags(undo):
        if undo.same or is_from_response:
            yield "undo: same and response.… are for a new thing, not for adds, removes or sets"
    elif not (undo.same and is_from_response):
        yield (
            'undo needs adds, removes or sets; or, for a new thing, flags.id = "response.id" '
            'and a field that shows it unchanged, such as same.body = "body"'
        )


def _flag_faults(leaf: Leaf, undo: UndoSpec, by: Leaf, look: Leaf) -> Iterator[str]:
    changed = changed_flags(undo)
    for name, source in undo.flags.items():
        if name not in by.fields and name not in look.fields:
            yield f'undo.flags has "{name}", a flag of neither "{undo.by}" nor "{undo.look}"'
        if source.startswith(ITEM):
            if len(changed) != 1 or undo.sets or name in look.needed:
                yield f'undo: "{source}" needs one adds or removes, and is for undo.by alone'
        elif not source.startswith(RESPONSE) and source not in leaf.fields:
            yield f'undo: "{source}" is neither one of its flags, response.PATH nor item.PATH'
    for name in (*changed, *undo.restores):
        if (reverse := flag_that_reverses(undo, name)) not in by.fields:
            yield f'"{undo.by}" has no flag "{reverse}"; give it "{name}" in undo.flags'
    for other in (by, look):
        for name in other.needed:
            is_given = name in undo.flags or name in leaf.fields
            if not is_given and other.fields[name].default is None:
                yield f'"{other.spec.name}" needs --{name}; add it to undo.flags'


def _items_faults(leaf: Leaf, items: ItemsSpec, leaves: Leaves) -> Iterator[str]:
    one = leaves.get(tuple(items.of.split()))
    if leaf.side_effect or not one or one.side_effect:
        yield f'items is for a read, and items.of must name another, not "{items.of}"'
        return
    for name in items.flags.keys() - one.fields.keys():
        yield f'items.flags has "{name}", which is not a flag of "{items.of}"'
    for name in one.needed:
        if name not in items.flags and name not in leaf.fields:
            yield f'"{items.of}" needs --{name}; add it to items.flags'
