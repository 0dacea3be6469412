"""Reading, checking and removing the rules that allow, ask or deny."""

from pathlib import Path
from typing import NamedTuple

from anyruntime.client.inspection import offline_environment
from anyruntime.client.subject import Subject
from anyruntime.effects import rule_checks
from anyruntime.gate import patterns
from anyruntime.gate.policy import BUILT_IN, read_rules, user_rules
from anyruntime.gate.rules import Rule


class Checked(NamedTuple):
    """Rules that a run would accept, and why some of them may not be meant."""

    rules: list[Rule]
    warnings: list[tuple[Rule, str]]


class PolicyFile(Subject):
    """The user's policy.toml."""

    def rules(self) -> list[tuple[int | None, Rule]]:
        """The user's by number, then the built-in ones, which have none."""
        return [*enumerate(user_rules(self._places), 1), *((None, rule) for rule in BUILT_IN)]

    def check(self, file: Path | None = None) -> Checked:
        """Raises UsageError if a run would refuse `file`, or else the user's own."""
        rules = read_rules(file) if file else user_rules(self._places)
        environment = offline_environment(self._places)
        rule_checks.check_rules(rules, environment)
        return Checked(rules, list(rule_checks.warnings(rules, environment)))

    def remove(self, number: int) -> Rule:
        return patterns.remove(self._places.policy_file, number)
