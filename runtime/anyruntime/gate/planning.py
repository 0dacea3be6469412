"""Making a plan: each write that a dry run skips, or that a run queues, is kept as a step."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any

import msgspec
from msgspec.structs import replace

from anyruntime.auth.scrub import Scrubber
from anyruntime.call import Call
from anyruntime.environment import Environment
from anyruntime.gate.duplicates import key_of_question
from anyruntime.gate.holds import RunHolds
from anyruntime.gate.verdict import Concern
from anyruntime.model.facts import Binding, Facts, FileAccess
from anyruntime.model.plans import Step, Terms
from anyruntime.model.record import Record
from anyruntime.model.values import dumps
from anyruntime.store import plans
from anyruntime.store.journal import Journal

MarkOf = Callable[[str], str | None]
"""From an absolute path to its mark in a Footprint."""

_MOST_RECENT = 16
# What a program gets out of a made-up answer: a missing field, its status, its body, a handle.
_TELLTALE = re.compile(r"(?<![\w.-])(?:None|null|202|proc_assumed|\{\})(?![\w-])")


def paths_of(facts: Facts) -> list[str]:
    return facts.binding.paths if facts.file else []


def folders_above(path: str) -> Iterator[str]:
    return map(str, PurePath(path).parents)


def lasting_binding(facts: Facts, scrubber: Scrubber) -> Binding:
    """The binding as a plan stores it, less the state of files, which a footprint covers."""
    binding = facts.binding
    if paths_of(facts):
        binding = replace(binding, prior=None, to_prior=None, prior_mode=None)
    return msgspec.json.decode(dumps(scrubber.value(binding)), type=Binding)


class Planner:
    """Writes the steps of one run."""

    def __init__(
        self, journal: Journal, holds: RunHolds, environment: Environment, mark_of: MarkOf
    ) -> None:
        self._journal, self._holds, self._environment = journal, holds, environment
        self._scrubber, self._mark_of = environment.scrubber, mark_of
        self._recent: deque[Call[Any]] = deque(maxlen=_MOST_RECENT)
        """The latest steps on files, newest first."""
        self._has_assumed = False
        self._queued: dict[str, int] = {}
        """By digest, the first step of the queue that has it."""
        for seq, terms in plans.terms(journal.store, journal.run_no).items():
            self._queued.setdefault(terms.digest, seq)
        self.has_queued = False
        self._last_at: dict[str, int] = {}
        self._last_below: dict[str, int] = {}

    def why_not_queued(self, call: Call[Any]) -> str | None:
        """Say why a write cannot wait in the store, in words for its card."""
        why = call.effect.why_not_queued(call)
        if self._scrubber.for_record.value(call.literal) != call.literal:
            why = why or "a secret is written into it, which is never stored"
        order = " If you approve it, it goes ahead of the queue." if self.has_queued else ""
        return why and f"It cannot be queued, because {why}.{order}"

    def queue(self, call: Call[Any], concern: Concern) -> None:
        call.meta.assumed, call.meta.outcome = True, "queued"
        self.has_queued = True
        self.plan(call, concern)

    def note(self, record: Record) -> None:
        """A resumed run, or a fork, goes on behind the queued writes that it was served."""
        if record.outcome == "queued":
            self.has_queued = self._has_assumed = True

    def plan(self, call: Call[Any], concern: Concern) -> None:
        """The step commits with the call's record."""
        is_queued = call.meta.outcome == "queued"
        question, paths = self._holds.question(call, concern), paths_of(call.facts)
        if paths:
            if earlier := next((it for it in self._recent if paths[0] in paths_of(it.facts)), None):
                facts = call.effect.planned_facts(call, earlier, self._environment)
                question = replace(question, facts=self._scrubber.value(facts))
            self._recent.appendleft(call)
        footprint = {path: self._mark_of(path) for path in paths}
        binding = lasting_binding(call.facts, self._scrubber)
        key = key_of_question(self._journal.store, call.effect, question) if is_queued else None
        terms = Terms(question.digest, call.facts.action, binding, footprint, key)

        def keep() -> None:
            seq, assumed = self._journal.seq, self._has_assumed
            step = Step(
                seq,
                question,
                after_assumed=assumed,
                telltale=_telltale(question.input) if assumed else None,
                follows=max(self._earlier_steps_on(paths), default=0) or None,
                replaces=len(paths) > 1 and footprint[paths[1]] is not None,
                same_as=self._queued.get(terms.digest),
                can_edit=call.effect.can_queue,
                state="waiting" if is_queued else None,
            )
            payload = call.effect.to_send_later(call.literal) if is_queued else None
            plans.add_step(self._journal.store, self._journal.run_no, step, terms, payload)
            if is_queued:
                self._queued.setdefault(terms.digest, seq)
            # What a file effect answers is known beforehand.
            self._has_assumed = assumed or not isinstance(call.facts.subject, FileAccess)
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
