"""Judging the past again, through the one verdict. Apart, because it may load every effect."""

from functools import cached_property
from pathlib import Path

import msgspec
from msgspec.structs import replace

from anyruntime.call import Call, Effect
from anyruntime.config import UserConfig
from anyruntime.effects import find_effect
from anyruntime.environment import Environment
from anyruntime.gate.rules import Rule
from anyruntime.gate.verdict import Judge, run_rules
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts, Ruling
from anyruntime.model.masks import MASK
from anyruntime.model.options import Options
from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.trials import Change, Coverage, Trial, was_denied_by_a_person
from anyruntime.model.values import dumps, loads
from anyruntime.store import listing, runs
from anyruntime.store.database import Store
from anyruntime.store.records import Records


class PastFacts:
    """Gives the facts of one run's calls."""

    def __init__(self, store: Store, config: UserConfig, run: RunSummary) -> None:
        self.records = Records(store, run.no)
        self.options = runs.options_of(store, run)
        """None for an import."""
        self._places, self._config = store.places, config

    @cached_property
    def _environment(self) -> Environment:
        options = self.options or Options(program="", workspace=str(Path.cwd()))
        return Environment(self._places, self._config, options)

    def of(self, record: Record) -> Facts | None:
        if kept := self.records.facts(record):
            return kept
        effect = find_effect(record.name)
        has_one_meaning = type(effect).describe is Effect.describe
        facts = effect.facts if has_one_meaning else self._described_again(record)
        # Otherwise a catalog or the config has changed since, and with it what the call means.
        as_recorded = (record.meta.action, record.meta.effect_class == "mutate")
        return facts if facts and (facts.action, facts.mutates) == as_recorded else None

    def _described_again(self, record: Record) -> Facts | None:
        sent = record.edited or loads(self.records.input_json(record) or "null")
        try:
            facts = Call(find_effect(record.name), sent, "").describe(self._environment)
        except EffectError:
            return None
        if MASK in dumps([facts.flags, facts.address]):
            return None
        if facts.file is None:
            return facts
        # A link may lead elsewhere today. And whether a write would fail today says nothing.
        output = record.brief_output
        then = output.get("path") if isinstance(output, dict) else None
        names = {then} if isinstance(then, str) else set(facts.file.through)
        return replace(facts, futile=False) if names <= {facts.file.resolved} else None


_MOST_CALLS_FOR_A_PATTERN = 20_000
_MALFORMED = ("TypeError", "ValueError", "unknown_effect")


def try_rules(store: Store, config: UserConfig, draft: list[Rule], since: float | None) -> Trial:
    """`draft` stands in for the user's policy. A run's `--policy` and its patterns stay."""
    changes: list[Change] = []
    judged = unjudged = 0
    for run in listing.runs_since(store, since):
        source, found = PastFacts(store, config, run), []
        rules = draft + msgspec.convert(source.options.rules if source.options else [], list[Rule])
        rules = _in_force(rules, source)
        patterns = run_rules(store, run.id)
        labels = {rule.label for rule in patterns}
        standing, with_patterns = Judge(rules, ()), Judge(rules + patterns, ())
        for record in listing.judged_calls(source.records, run, since):
            if record.error and record.error.type == "capability_denied":
                continue
            was, facts = _ruling_then(record), source.of(record)
            if was is None or facts is None:
                unjudged += not _was_malformed(record)
                continue
            judged += 1
            # A pattern holds only from the hold at which it was allowed.
            by_pattern = record.approval and record.approval.rule in labels
            now, rule, *_ = (with_patterns if by_pattern else standing).verdict(facts)
            if now != was:
                label = rule.label if rule else None
                found.append(Change(run, record, facts.action, was, now, label))
        changes += reversed(found)
    changes.sort(key=lambda change: change.rank)
    return Trial(changes, judged, unjudged)


def _in_force(rules: list[Rule], source: PastFacts) -> list[Rule]:
    """An import has no workspace of ours."""
    options = source.options
    return [it for it in rules if (it.holds_in(options.workspace) if options else not it.workspace)]


def _was_malformed(record: Record) -> bool:
    """It was refused before any rule saw it."""
    return bool(record.error and record.error.type in _MALFORMED and not record.approval)


def _ruling_then(record: Record) -> Ruling | None:
    meta, approval = record.meta, record.approval
    if approval and approval.by == "rule" and ": " in (approval.rule or ""):
        return "deny" if approval.decision == "deny" else "allow"
    if meta.ruling:
        return meta.ruling
    if meta.dry_run:
        # 0.1.0 noted no outcome, nor what its rules said of a write that it skipped.
        return "ask" if meta.outcome else None
    is_withdrawn = record.error and record.error.type == "withdrawn"
    return "ask" if approval or is_withdrawn else "allow"


def coverage(
    store: Store, config: UserConfig, pattern: list[Rule], *, only_writes: bool
) -> Coverage:
    """Of the user's own runs, and of real calls: a dry run's come again when it is applied."""
    calls = denied = seen = 0
    for run in listing.runs_since(store, None):
        if run.origin == "import" or (only_writes and not any(run.totals[1:4])):
            continue
        source = PastFacts(store, config, run)
        if source.options and source.options.dry_run:
            continue
        judge = Judge(_in_force(pattern, source), ())
        if seen > _MOST_CALLS_FOR_A_PATTERN:
            return Coverage(calls, denied, is_whole=False)
        for record in listing.judged_calls(source.records, run, None, only_writes=only_writes):
            seen += 1
            verdict = judge.verdict(facts) if (facts := source.of(record)) else None
            if verdict and verdict.decision == "allow" and verdict.rule in pattern:
                calls += 1
                denied += was_denied_by_a_person(record)
    return Coverage(calls, denied, is_whole=True)
