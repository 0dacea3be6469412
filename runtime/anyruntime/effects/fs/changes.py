"""What every effect that changes files shares. Its card and its act come from one plan."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from anyruntime.auth.scrub import Scrubber
from anyruntime.call import Call, Context
from anyruntime.effects import find_effect
from anyruntime.effects.fs import keys
from anyruntime.effects.fs.access import OnFiles, facts_at
from anyruntime.effects.fs.entries import (
    Tree,
    about_lookalike,
    below,
    naming_lookalike,
    status_of,
)
from anyruntime.effects.workspace import OUTSIDE, Location, os_errors
from anyruntime.environment import Environment
from anyruntime.history.looking import gap_at
from anyruntime.history.restoring import CANNOT_RETURN, KEYS_ARE_NOT_KEPT
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Binding, Facts, FileAccess, Flag
from anyruntime.model.file_changes import Scope, spelled
from anyruntime.model.values import Object
from anyruntime.posix.files import PartlyWritten

P = TypeVar("P")

RECORDED_DIFF_CHARACTERS = 4096
_SHOWN_ENTRIES = 100
_ONLY_STAND_INS = (
    "This is the last copy of a key. The program read only its stand-in, so no file that it has "
    "made from this one holds the key."
)


class Touched(NamedTuple):
    """A path of a call, and the other actions that the call amounts to there."""

    location: Location
    actions: tuple[str, ...] = ()


class ChangePlan(NamedTuple):
    """A change that can be made as things stand."""

    diff: Callable[[], str]
    act: Callable[[], object]
    state: Binding
    """What is at its paths now."""
    tree: Tree = {}  # noqa: RUF012
    """The entries that go along, below each of the call's paths."""
    output: Object = {}  # noqa: RUF012
    """What the call returns besides its paths."""
    loses_keys: Callable[[], bool] = lambda: False
    replaced: Sequence[Path] = ()
    """The entries that are gone afterwards."""
    appended: int | None = None
    """How many bytes an append adds. With keys in them, that is not how many it was given."""
    loses_read_key: bool = False
    """It removes the last copy of a key that the program has read, so no rule may allow it."""


class ChangesFiles(OnFiles[P]):
    """An effect that changes files. A subclass says where, and makes the plan."""

    mutates = True

    def touched(self, environment: Environment, payload: P) -> list[Touched]:
        """Its `path`, then its `to` if it has one."""
        raise NotImplementedError

    def plan(self, environment: Environment, payload: P, paths: list[Path]) -> ChangePlan:
        """Raises EffectError if the change cannot be made."""
        raise NotImplementedError

    def _plan_for(self, environment: Environment, payload: P, touched: list[Touched]) -> ChangePlan:
        paths = [each.location.path for each in touched]
        with naming_lookalike(paths[0]):
            return self.plan(environment, payload, paths)

    def describe(self, environment: Environment, payload: P) -> Facts:
        touched = self.touched(environment, payload)
        try:
            plan = self._plan_for(environment, payload, touched)
            undo = _undo_caveat(environment, plan)
            return replace(_facts(self.facts, touched, plan), undo=undo)
        except EffectError as error:
            # An earlier write that a dry run skipped may be all that is missing.
            will = "would fail as things stand" if environment.options.dry_run else "will fail"
            diff = f"\\ This {will}: {spelled(error.message)}\n"
            facts = _facts(self.facts, touched, ChangePlan(lambda: diff, str, Binding()))
            # In the workspace, nobody is asked about a change that cannot happen.
            return replace(facts, futile=all(each.location.is_inside for each in touched))

    def may_change(self, call: Call[P]) -> Scope | None:
        return Scope(call.facts.binding.paths[-1:])

    def run(self, call: Call[P], context: Context) -> Object:
        touched, shown = self.touched(context.environment, call.payload), call.facts.binding
        plan = self._plan_for(context.environment, call.payload, touched)
        now, then = (self.bound_part(call, each) for each in (_binding(touched, plan), shown))
        if call.facts.futile or now != then:
            raise EffectError("approval_stale", f"{shown.path} changed just now; nothing was done")
        if plan.appended is not None:
            context.history.appends(call.position, shown.path, plan.appended)
        with os_errors(shown.path):
            try:
                plan.act()
            except PartlyWritten as error:
                message = f"{shown.paths[-1]} was written in part: {error.strerror}"
                raise EffectError("OSError", message, uncertain=True) from error
        record_diff(call, context.scrubber)
        keys.note_change(context.environment, shown.paths[-1])
        return _paths(shown) | plan.output

    def recall(self, call: Call[P], context: Context) -> None:
        if context.environment.keys_read and not call.error:
            last = self.touched(context.environment, call.payload)[-1]
            keys.note_change(context.environment, str(last.location.path))

    def assumed(self, call: Call[P]) -> Object:
        return _paths(call.facts.binding) | ({"skipped": True} if call.meta.dry_run else {})


def replacing(
    environment: Environment, plan: ChangePlan, to: Path, content: bytes | Path
) -> ChangePlan:
    """Add to `plan` what is lost when `content` takes the place of the file at `to`."""
    return plan._replace(
        replaced=[to],
        loses_keys=partial(keys.would_drop_key, environment, to, content),
        loses_read_key=keys.would_write_over_read_key(environment, to, content),
    )


def _undo_caveat(environment: Environment, plan: ChangePlan) -> str:
    whys = (CANNOT_RETURN[gap] for gap in map(gap_at, plan.replaced) if gap)
    if environment.options.no_snapshot:
        return "This cannot be undone: the run has --no-snapshot."
    why = KEYS_ARE_NOT_KEPT if plan.loses_keys() else next(whys, None)
    return f"This cannot be undone: {why}." if why else ""


def _paths(binding: Binding) -> Object:
    return dict(zip(("path", "to"), binding.paths, strict=False))


def _binding(touched: list[Touched], plan: ChangePlan) -> Binding:
    path, *to = (str(each.location.path) for each in touched)
    return replace(plan.state, path=path, to=to[0] if to else "")


def _facts(plain: Facts, touched: list[Touched], plan: ChangePlan) -> Facts:
    locations = [each.location for each in touched]
    names = [location.name for location in locations]
    is_inside = all(location.is_inside for location in locations)
    return replace(
        facts_at(locations[0], plain),
        # An allow must cover every value of a flag, and a deny needs only one.
        flags={"path": Flag(names if len(names) > 1 else names[0])},
        also=tuple(_amounts_to(plain, touched, plan.tree)),
        parsed=not plan.loses_read_key,
        binding=_binding(touched, plan),
        subject=FileAccess(tuple(names), plan.diff(), is_diffed_from_disk=len(names) > 1),
    ).warning_of(
        None if is_inside else OUTSIDE,
        about_lookalike(locations[-1].path),
        _ONLY_STAND_INS if plan.loses_read_key else None,
    )


def _amounts_to(plain: Facts, touched: list[Touched], tree: Tree) -> Iterator[Facts]:
    for top, actions in touched:
        if actions:
            yield facts_at(top, plain).as_judged()
        for location in (top, *(below(top, name) for name in tree)):
            yield from (action_at(location, action) for action in actions)


def action_at(location: Location, action: str) -> Facts:
    """The facts by which the rules on another action reach a call at one of its files."""
    flags = {"path": Flag(location.name)}
    return replace(find_effect(action).facts, flags=flags, file=location.names).as_judged()


def record_diff(call: Call[Any], scrubber: Scrubber) -> None:
    diff = scrubber.text(call.facts.diff or "")
    if len(diff) > RECORDED_DIFF_CHARACTERS:
        left_out = len(diff) - RECORDED_DIFF_CHARACTERS
        diff = f"{diff[:RECORDED_DIFF_CHARACTERS]}\n\\ {left_out:,} more characters\n"
    call.meta.diff = diff


def entry_lines(tree: Tree, mark: str) -> str:
    """The start of a tree, as lines of a diff."""
    names = [spelled(name).replace("\n", "\\n") for name in tree]
    more = len(names) - _SHOWN_ENTRIES
    lines = "".join(f"{mark}{name}\n" for name in names[:_SHOWN_ENTRIES])
    return lines + (f"\\ and {more:,} more\n" if more > 0 else "")


def require_writable(path: Path) -> None:
    """Replacing a file needs no right to write it, which would pass over its being read-only."""
    if status_of(path) and not os.access(path, os.W_OK):
        raise EffectError("PermissionError", f"{path} is read-only")
