"""Judging the past again, through the one verdict. Apart, because it may load every effect."""

import msgspec

from anyruntime.client.past_facts import PastFacts
from anyruntime.config import Config
from anyruntime.gate.rules import Rule
from anyruntime.gate.verdict import Judge, run_rules
from anyruntime.model.facts import Ruling
from anyruntime.model.record import Record
from anyruntime.model.trials import Change, Coverage, Trial, was_denied_by_a_person
from anyruntime.store import past
from anyruntime.store.database import Store

_MOST_CALLS_FOR_A_PATTERN = 20_000
_MALFORMED = ("TypeError", "ValueError", "unknown_effect")


def try_rules(store: Store, config: Config, draft: list[Rule], since: float | None) -> Trial:
    """`draft` stands in for the user's policy. A run's `--policy` and its patterns stay."""
    changes: list[Change] = []
    judged = unjudged = 0
    for run in past.runs_since(store, since):
        source, found = PastFacts(store, config, run), []
        rules = draft + msgspec.convert(source.options.rules if source.options else [], list[Rule])
        patterns = run_rules(store, run.id)
        labels = {rule.label for rule in patterns}
        standing, with_patterns = Judge(rules, ()), Judge(rules + patterns, ())
        for record in past.judged_calls(source.records, run, since):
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


def coverage(store: Store, config: Config, pattern: Rule, *, only_writes: bool) -> Coverage:
    """Of the user's own runs, and of real calls: a dry run's come again when it is applied."""
    judge = Judge([pattern], ())
    calls = denied = seen = 0
    for run in past.runs_since(store, None):
        if run.origin == "import" or (only_writes and not any(run.totals[1:4])):
            continue
        source = PastFacts(store, config, run)
        if source.options and source.options.dry_run:
            continue
        if seen > _MOST_CALLS_FOR_A_PATTERN:
            return Coverage(calls, denied, is_whole=False)
        for record in past.judged_calls(source.records, run, None, only_writes=only_writes):
            seen += 1
            if (facts := source.of(record)) and judge.verdict(facts).rule is pattern:
                calls += 1
                denied += was_denied_by_a_person(record)
    return Coverage(calls, denied, is_whole=True)
