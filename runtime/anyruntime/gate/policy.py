"""The rules in force, and what they say of a call: allow, ask or deny."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from anyruntime.files import read_toml
from anyruntime.gate.rules import Rule, parse_rule
from anyruntime.model.errors import UsageError
from anyruntime.model.facts import Facts, Ruling
from anyruntime.model.options import Options
from anyruntime.model.record import UPKEEP_MUTATES
from anyruntime.model.values import Object
from anyruntime.places import Places

BUILT_IN = {action: Rule(action, "allow", source="built-in") for action in sorted(UPKEEP_MUTATES)}

_STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}


class Ruled(NamedTuple):
    """What the rules alone say, and the rule behind it if there is one."""

    decision: Ruling
    rule: Rule | None = None


_PASS = Ruled("allow")


class Policy:
    """All the rules in force."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.rules = list(rules)

    def judge(self, facts: Facts) -> Ruled:
        if facts.exempt or not (self.rules or facts.mutates or facts.sensitive):
            return _PASS
        asks = (facts.mutates and not facts.futile) or facts.sensitive
        rule = _deciding(self.rules, facts) or BUILT_IN.get(facts.action)
        ruled = Ruled(rule.decision, rule) if rule else Ruled("ask" if asks else "allow")
        for rule in self._restricting(facts):
            if rule and _STRICTNESS[rule.decision] > _STRICTNESS[ruled.decision]:
                ruled = Ruled(rule.decision, rule)
        rulings = (ruled, *map(self.judge, facts.parts))
        return max(rulings, key=lambda each: _STRICTNESS[each.decision])

    def _restricting(self, facts: Facts) -> Iterator[Rule | None]:
        """Rules that the call answers to under other names. No allow of its action lifts them."""
        for other in facts.also:
            rules = (rule for rule in self.rules if _carries_over(rule, facts, other))
            yield _deciding(rules, replace(other, address=facts.address))
        if facts.address and facts.action != f"http.{facts.address.methods[0].lower()}":
            yield _deciding((rule for rule in self.rules if rule.guards_an_address), facts)


def _carries_over(rule: Rule, facts: Facts, other: Facts) -> bool:
    if (flags := other.for_rules_on) is None:
        return True
    return not rule.matches(facts) and (not flags or any(name in rule.when for name in flags))


def _deciding(rules: Iterable[Rule], facts: Facts) -> Rule | None:
    return max(
        (rule for rule in rules if rule.matches(facts)),
        key=lambda rule: (rule.decision == "deny", rule.specificity, _STRICTNESS[rule.decision]),
        default=None,
    )


def read_rules(path: Path) -> list[Rule]:
    document = read_toml(path)
    tables = document.pop("rule", [])
    if document:
        raise UsageError(
            f"{path}: unknown key `{next(iter(document))}`. A policy holds only [[rule]] tables."
        )
    if not isinstance(tables, list):
        raise UsageError(f"{path}: write each rule under [[rule]], with double brackets.")
    return [
        parse_rule(table, f"{path.name} #{number}", f"{path}, rule {number}")
        for number, table in enumerate(tables, 1)
    ]


def user_rules(places: Places) -> list[Rule]:
    path = places.policy_file
    # A dangling link is a policy that broke, and must not read as no policy.
    return read_rules(path) if path.exists() or path.is_symlink() else []


def snapshot_rules(path: Path | None) -> list[Object]:
    """The rules of a `--policy` file, in the form that a run's options keep."""
    tables: list[Object] = msgspec.to_builtins(read_rules(path) if path else [])
    return [{**table, "format": 2} for table in tables]


def rules_from_first_release(options: Options) -> list[Rule]:
    """What a run of 0.1.0 keeps. Nobody can edit it, so later checks must not refuse it."""
    return msgspec.convert([table for table in options.rules if "format" not in table], list[Rule])


def standing_rules(places: Places, options: Options) -> list[Rule]:
    return user_rules(places) + msgspec.convert(options.rules, list[Rule])
