"""What the effects that change a folder's entries share. Card and act come from one plan."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from anyruntime.call import Call
from anyruntime.effects.fs import images
from anyruntime.effects.fs.access import facts_at
from anyruntime.effects.fs.entries import Tree, below
from anyruntime.effects.fs.lookalikes import about_lookalike, naming_lookalike
from anyruntime.effects.fs.writing import record_diff
from anyruntime.effects.registry import REGISTRY, effect
from anyruntime.effects.workspace import OUTSIDE, Location, os_errors
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts, Flag
from anyruntime.model.values import Object

_SHOWN_ENTRIES = 100


class Touched(NamedTuple):
    """A path of a call, and the other actions that the call amounts to there."""

    location: Location
    actions: tuple[str, ...]


class Plan(NamedTuple):
    """A change that can be made as things stand."""

    diff: str
    act: Callable[[], object]
    binding: Object
    tree: Tree = {}  # noqa: RUF012
    """The entries that go along, below each of the call's paths."""


Locate = Callable[[Environment, Any], list[Touched]]
MakePlan = Callable[..., Plan]


def declare(name: str, payload: type, locate: Locate, make_plan: MakePlan, **traits: Any) -> None:
    """`locate` gives `path`, then `to` if there is one. `make_plan` takes their Paths last."""

    def plan_for(environment: Environment, sent: Any, touched: list[Touched]) -> Plan:
        paths = [each.location.path for each in touched]
        with naming_lookalike(paths[0]):
            return make_plan(environment, sent, *paths)

    def describe(environment: Environment, sent: Any, declared: Facts) -> Facts:
        touched = locate(environment, sent)
        try:
            plan = plan_for(environment, sent, touched)
            facts = _facts(declared, touched, plan)
            lost = images.lost_by(name, [each.location.path for each in touched], plan.tree)
            undo = images.caveat(environment, lost, removes=name == "fs.remove")
            return replace(facts, preview={**facts.preview, "undo": undo})
        except EffectError as error:
            # An earlier write that a dry run skipped may be all that is missing.
            will = "would fail as things stand" if environment.options.dry_run else "will fail"
            facts = _facts(declared, touched, Plan(f"\\ This {will}: {error.message}\n", str, {}))
            return replace(facts, futile=all(each.location.is_inside for each in touched))

    def apply(call: Call[Any], environment: Environment, kept: images.Images) -> Object:
        touched, shown = locate(environment, call.payload), call.facts.binding
        plan = plan_for(environment, call.payload, touched)
        if call.facts.futile or _paths(touched) | plan.binding != shown:
            message = f"{shown['path']} changed just now; nothing was done"
            raise EffectError("approval_stale", message)
        paths = [each.location.path for each in touched]
        with kept.around(call, paths, plan.tree), os_errors(shown["path"]):
            plan.act()
        record_diff(call, environment.scrubber)
        return _paths(touched)

    traits |= {"describe": describe, "assumed": _assumed}
    effect(name, payload, mutates=True, leaves_process=True, **traits)(apply)


def _paths(touched: list[Touched]) -> Object:
    return dict(zip(("path", "to"), (str(each.location.path) for each in touched), strict=False))


def _facts(declared: Facts, touched: list[Touched], plan: Plan) -> Facts:
    locations = [each.location for each in touched]
    names = [location.name for location in locations]
    remarks = [] if all(location.is_inside for location in locations) else [OUTSIDE]
    remarks += filter(None, [about_lookalike(locations[-1].path)])
    return replace(
        facts_at(locations[0], declared),
        # An allow must cover every value of a flag, and a deny needs only one.
        flags={"path": Flag(names if len(names) > 1 else names[0])},
        also=tuple(_amounts_to(declared, touched, plan.tree)),
        binding=_paths(touched) | plan.binding,
        preview={"diff": plan.diff, **({"warning": "; ".join(remarks)} if remarks else {})},
    )


def _amounts_to(declared: Facts, touched: list[Touched], tree: Tree) -> Iterator[Facts]:
    for top, actions in touched:
        yield facts_at(top, declared)
        for location in (top, *(below(top, name) for name in tree)):
            for action in actions:
                flags = {"path": Flag(location.name)}
                yield replace(REGISTRY[action].facts, flags=flags, file=location.names)


def _assumed(call: Call[Any]) -> Object:
    paths = {key: value for key, value in call.facts.binding.items() if key in ("path", "to")}
    return paths | ({"skipped": True} if call.meta.dry_run else {})


def listed(tree: Tree, mark: str) -> str:
    """The start of a tree, as lines of a diff."""
    names = [name.encode(errors="replace").decode().replace("\n", "\\n") for name in tree]
    more = len(names) - _SHOWN_ENTRIES
    lines = "".join(f"{mark}{name}\n" for name in names[:_SHOWN_ENTRIES])
    return lines + (f"\\ and {more:,} more\n" if more > 0 else "")
