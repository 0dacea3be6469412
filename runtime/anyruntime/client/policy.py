"""Reading, checking, trying and removing the rules that allow, ask or deny."""

from pathlib import Path
from typing import NamedTuple

from anyruntime.client import trials
from anyruntime.client.inspection import offline_environment
from anyruntime.client.subject import Subject
from anyruntime.effects import rule_checks
from anyruntime.gate import patterns
from anyruntime.gate.policy import built_in_rule, read_rules, user_rules
from anyruntime.gate.rules import Rule
from anyruntime.model.holds import Hold
from anyruntime.model.trials import Coverage, Trial


class Checked(NamedTuple):
    """Rules that a run would accept, and why some of them may not be meant."""

    rules: list[Rule]
    warnings: list[tuple[Rule, str]]


class PolicyFile(Subject):
    """The user's policy.toml."""

    def rules(self) -> list[tuple[int | None, Rule]]:
        """The user's by number, then the built-in ones, which have none."""
        from anyruntime.effects import all_effects

        own = (it for it in all_effects().values() if it.mutates and it.housekeeping)
        built_in = ((None, built_in_rule(name)) for name in sorted(it.name for it in own))
        return [*enumerate(user_rules(self._places), 1), *built_in]

    def check(self, file: Path | None = None) -> Checked:
        """Raises UsageError if a run would refuse `file`, or else the user's own."""
        rules = read_rules(file) if file else user_rules(self._places)
        environment = offline_environment(self._places)
        rule_checks.check_rules(rules, environment)
        return Checked(rules, list(rule_checks.warnings(rules, environment)))

    def trial(self, file: Path, since: float | None = None) -> Trial:
        """What `file`, in place of the user's policy, would have made of past calls."""
        return trials.try_rules(self._store, self._load_config(), self.check(file).rules, since)

    def coverage(self, hold: Hold, pattern: str) -> Coverage:
        """The past calls that `pattern`, as TOML, would have allowed: writes, if `hold` is one."""
        rules, is_write = (
            patterns.all_from_text(pattern, "the pattern"),
            hold.question.facts.mutates,
        )
        return trials.coverage(self._store, self._load_config(), rules, only_writes=is_write)

    def remove(self, number: int) -> Rule:
        return patterns.remove(self._places.policy_file, number)
