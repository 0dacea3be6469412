"""The rules in force, and what they say of a call: allow, ask or deny."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from anyruntime.environment import Environment
from anyruntime.files import read_toml
from anyruntime.gate.rules import Rule, parse_rule
from anyruntime.model.errors import UsageError
from anyruntime.model.facts import Facts, Ruling
from anyruntime.model.options import Options
from anyruntime.model.record import SANDBOX_RULE
from anyruntime.model.values import Object
from anyruntime.places import Places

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

    def judge(self, facts: Facts, is_settled: bool = False) -> Ruled:
        """A command with unknown words asks if an ask or a deny could turn out to match it, unless
        an allow of exactly that command has `settled` the matter."""
        if facts.exempt or not (self.rules or facts.mutates or facts.sensitive):
            return _PASS
        asks = (facts.mutates and not facts.futile) or facts.sensitive
        rule = _deciding(self.rules, facts)
        if rule is None and facts.mutates and facts.housekeeping:
            rule = built_in_rule(facts.action)
        if rule is None and asks and facts.contained:
            rule = Rule(facts.action, "allow", source=SANDBOX_RULE)
        ruled = Ruled(rule.decision, rule) if rule else Ruled("ask" if asks else "allow")
        is_exact = bool(rule and rule.decision == "allow" and rule.is_for_one_command)
        if facts.is_compound:
            ruled = _PASS
        doubts = () if is_exact or is_settled else (it for it in self.rules if it.may_match(facts))
        rulings = [
            ruled,
            *(
                Ruled(it.decision, it)
                for it in self._restricting(facts)
                if it and it.decision != "allow"
            ),
            *(Ruled("ask", it) for it in doubts if it.decision != "allow"),
            *self._of_parts(facts, ruled, is_settled or is_exact),
        ]
        return max(rulings, key=lambda it: (_STRICTNESS[it.decision], it.rule is not None))

    def _of_parts(self, facts: Facts, ruled: Ruled, is_settled: bool) -> Iterator[Ruled]:
        command, rule = facts.command, ruled.rule if ruled.decision == "allow" else None
        # `sudo systemctl restart` in an allow says what sudo may run.
        is_spelled = command and command.inner_at and rule and rule.spells_word(command.inner_at)
        for part in facts.parts:
            if command and part.command:
                whole = replace(part.command, line=command.line, unsandboxed=command.unsandboxed)
                part = replace(part, command=whole)
            if not is_spelled:
                yield self.judge(part, is_settled)
                continue
            # Then only an ask or a deny about the part itself has anything to add.
            others = (it for it in self.rules if it.decision != "allow" and not it.matches(facts))
            if (found := Policy(others).judge(part, is_settled)).rule:
                yield found

    def _restricting(self, facts: Facts) -> Iterator[Rule | None]:
        """Rules that the call answers to under other names. No allow of its action lifts them."""
        for other in facts.also:
            rules = (rule for rule in self.rules if _carries_over(rule, facts, other))
            yield _deciding(rules, replace(other, address=facts.address))
        if facts.address and facts.action != f"http.{facts.address.methods[0].lower()}":
            yield _deciding((rule for rule in self.rules if rule.guards_an_address), facts)


def built_in_rule(action: str) -> Rule:
    """The rule that lets a run's own housekeeping through, such as its status line."""
    return Rule(action, "allow", source="built-in")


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
    rules = user_rules(places) + msgspec.convert(options.rules, list[Rule])
    return [rule for rule in rules if rule.holds_in(options.workspace)]


class LiveRules:
    """The standing rules of a run, which follow policy.toml while the run lasts."""

    def __init__(
        self,
        environment: Environment,
        check: Callable[[list[Rule], Environment], None],
        complain: Callable[[str], None],
    ) -> None:
        """Raises UsageError if they cannot be read, or if `check` does."""
        self._environment, self._check, self._complain = environment, check, complain
        self._path = str(environment.places.policy_file)
        self._version = self._version_on_disk()
        self.rules = self._read()

    def _read(self) -> list[Rule]:
        rules = standing_rules(self._environment.places, self._environment.options)
        self._check(rules, self._environment)
        return rules

    def _version_on_disk(self) -> tuple[int, ...]:
        try:
            status = os.stat(self._path)
        except OSError:
            return ()
        return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def refresh(self) -> bool:
        """Read the file again if it has changed, and say whether it had. While it is broken, no
        allow holds, and each ask and deny that was known still does."""
        if (version := self._version_on_disk()) == self._version:
            return False
        self._version = version
        try:
            self.rules = self._read()
        except UsageError as error:
            self.rules = [rule for rule in self.rules if rule.decision != "allow"]
            self._complain(f"{error} Until that is mended, every write asks.")
        return True
