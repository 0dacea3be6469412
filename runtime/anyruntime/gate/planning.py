"""Making a plan: each write that a dry run skips is kept as a step."""

import re
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any

from anyruntime.auth.scrub import Scrubber
from anyruntime.call import Call
from anyruntime.gate.holds import RunHolds
from anyruntime.gate.verdict import Concern
from anyruntime.model.facts import Facts
from anyruntime.model.plans import Step, Terms
from anyruntime.model.values import Object, dumps, loads
from anyruntime.store import plans
from anyruntime.store.journal import Journal

MarkOf = Callable[[str], str | None]
"""From an absolute path to its mark in a Footprint."""

_FILE_STATE = ("prior", "toPrior", "priorMode")
# What a program gets out of a made-up answer: a missing field, its status, its body, a handle.
_TELLTALE = re.compile(r"(?<![\w.-])(?:None|null|202|proc_assumed|\{\})(?![\w-])")


def paths_of(facts: Facts) -> list[str]:
    ends = ("path", "to") if facts.file else ()
    return [facts.binding[end] for end in ends if end in facts.binding]


def folders_above(path: str) -> Iterator[str]:
    return map(str, PurePath(path).parents)


def lasting_binding(facts: Facts, scrubber: Scrubber) -> Object:
    """As JSON, which is how a plan outlives its process. A footprint covers the rest."""
    covered = _FILE_STATE if paths_of(facts) else ()
    kept = {name: value for name, value in facts.binding.items() if name not in covered}
    binding: Object = loads(dumps(scrubber.value(kept)))
    return binding


class Planner:
    """Writes the steps of one dry run."""

    def __init__(
        self, journal: Journal, holds: RunHolds, scrubber: Scrubber, mark_of: MarkOf
    ) -> None:
        self._journal, self._holds = journal, holds
        self._scrubber, self._mark_of = scrubber, mark_of
        self._has_assumed = False
        self._last_at: dict[str, int] = {}
        self._last_below: dict[str, int] = {}

    def plan(self, call: Call[Any], concern: Concern) -> None:
        """The step commits with the call's record."""
        question, paths = self._holds.question(call, concern), paths_of(call.facts)
        footprint = {path: self._mark_of(path) for path in paths}
        binding = lasting_binding(call.facts, self._scrubber)
        terms = Terms(question.digest, call.facts.action, binding, footprint)

        def keep() -> None:
            seq, assumed = self._journal.seq, self._has_assumed
            step = Step(
                seq,
                question,
                after_assumed=assumed,
                telltale=_telltale(question.input) if assumed else None,
                follows=max(self._earlier_steps_on(paths), default=0) or None,
                replaces=len(paths) > 1 and footprint[paths[1]] is not None,
            )
            plans.add_step(self._journal.store, self._journal.run_no, step, terms)
            # What a file effect answers is known beforehand.
            self._has_assumed = assumed or not paths
            for path in paths:
                self._last_at[path] = seq
                self._last_below.update(dict.fromkeys(folders_above(path), seq))

        call.alongside.append(keep)

    def _earlier_steps_on(self, paths: list[str]) -> Iterator[int]:
        for path in paths:
            yield self._last_below.get(path, 0)
            yield from (self._last_at.get(each, 0) for each in (path, *folders_above(path)))


def _telltale(payload: Any) -> str | None:
    # An option that is None was merely not given.
    parts = payload.values() if isinstance(payload, dict) else [payload]
    found = _TELLTALE.search(dumps([part for part in parts if part not in (None, {})]))
    return found[0] if found else None
