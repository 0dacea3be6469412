"""Whether the files of a plan's steps are as the dry run saw them, but for the plan's own work."""

import hashlib
import os
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress

from anyruntime.gate.planning import MarkOf, folders_above
from anyruntime.model.plans import Footprint, Terms

_SUM = "sum:"
"""Begins a folder's mark that is the sum of its entries' weights. A step below the folder moves
such a mark by what it changed, and need not read the rest of the folder."""


class Footprints:
    """What each path of a plan is expected to hold, as the steps are sent."""

    def __init__(self, terms: dict[int, Terms], aftermath: Footprint, mark_of: MarkOf) -> None:
        self._mark_of = mark_of
        self._expected: Footprint = {}
        self.steps_at: dict[str, list[int]] = defaultdict(list)
        self._paths_below: dict[str, set[str]] = defaultdict(set)
        self._spoiled: set[str] = set()
        """The folders that someone else has changed, and that are not followed any more."""
        for seq, step in terms.items():
            for path, mark in step.footprint.items():
                self._expected.setdefault(path, mark)
                self.steps_at[path].append(seq)
                for folder in folders_above(path):
                    self._paths_below[folder].add(path)
        self._expected |= aftermath

    def is_intact(self, path: str) -> bool:
        expected = self._expected[path]
        if expected and expected.startswith(_SUM):
            return expected == f"{_SUM}{_weight(_with_all_below(path))}"
        return expected == self._mark_of(path)

    def follow(self, paths: list[str], later: Callable[[int], bool]) -> Callable[[], Footprint]:
        """Look at the files of the `later` steps before a step changes `paths`.

        Returns what to call once it has. That takes in how they were left, and gives the new marks.
        """

        def wanted(candidates: Iterable[str]) -> set[str]:
            return {it for it in candidates if any(map(later, reversed(self.steps_at.get(it, []))))}

        inside = wanted(it for path in paths for it in (path, *self._paths_below.get(path, ())))
        intact = list(filter(self.is_intact, inside))
        above = wanted(folder for path in paths for folder in folders_above(path)) - inside
        untouched = {
            folder: total - _weight(_within_reach(folder, paths))
            for folder in above
            if (total := self._as_sum(folder)) is not None
        }

        def after() -> Footprint:
            marks = {path: self._mark_of(path) for path in intact}
            for folder, rest in untouched.items():
                marks[folder] = f"{_SUM}{rest + _weight(_within_reach(folder, paths))}"
            self._expected |= marks
            return marks

        return after

    def _as_sum(self, folder: str) -> int | None:
        """The weight that a folder is expected to have. None if someone else has changed it."""
        if (expected := self._expected[folder]) and expected.startswith(_SUM):
            return int(expected.removeprefix(_SUM))
        if folder in self._spoiled or not self.is_intact(folder):
            self._spoiled.add(folder)
            return None
        return _weight(_with_all_below(folder))


def _with_all_below(path: str) -> Iterator[str]:
    yield path
    if not os.path.islink(path):
        for folder, folders, files in os.walk(path):
            yield from (os.path.join(folder, name) for name in (*folders, *files))


def _within_reach(folder: str, paths: Collection[str]) -> set[str]:
    """The entries of `folder`, and the folder itself, that a step on `paths` may change."""
    reached = {it for path in paths for it in (*folders_above(path), *_with_all_below(path))}
    return {path for path in reached if path == folder or path.startswith(f"{folder}/")}


def _weight(paths: Iterable[str]) -> int:
    total = 0
    for path in paths:
        with suppress(OSError):
            status = os.lstat(path)
            content = () if stat.S_ISDIR(status.st_mode) else (status.st_size, status.st_mtime_ns)
            digest = hashlib.sha256(ascii((path, status.st_mode, content)).encode()).digest()
            total += int.from_bytes(digest[:16])
    return total
