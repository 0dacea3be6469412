"""One rule of a policy: how it is written, and which calls it matches."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from os.path import basename, expanduser, realpath
from typing import Any, Literal

import msgspec

from anyruntime.model.errors import UsageError
from anyruntime.model.facts import Facts, Flag
from anyruntime.model.values import Object, canonical, dumps

Ruling = Literal["allow", "ask", "deny"]

_ACTION = re.compile(r"\*|[^*\s]+\.\*|[^*\s]+")
_ABSENT = Flag(None, False)
_Scalar = str | int | float | bool


class Condition(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    eq: _Scalar | list[_Scalar] | None = None
    one_of: list[_Scalar] | None = msgspec.field(default=None, name="in")
    glob: str | None = None
    prefix: str | list[str] | None = None
    set: bool | None = None

    def holds(self, flag: Flag, reading: "_Reading") -> bool:
        if self.set is not None and self.set != flag.set:
            return False
        values = [] if flag.value is None else flag.value
        values = values if isinstance(values, list) else [values]
        if isinstance(self.prefix, list) and not reading.same(
            values[: len(self.prefix)], self.prefix
        ):
            return False
        if isinstance(self.eq, list) and not reading.same(values, self.eq):
            return False
        values = reading.candidates(values)
        tests = []
        if isinstance(self.eq, _Scalar):
            tests.append([reading.equals(value, self.eq) for value in values])
        if (options := self.one_of) is not None:
            tests.append([any(reading.equals(value, one) for one in options) for value in values])
        if self.glob is not None:
            tests.append([reading.globs(value, self.glob) for value in values])
        if isinstance(self.prefix, str):
            tests.append([reading.begins(value, self.prefix) for value in values])
        return all(results and (all if reading.strictly else any)(results) for results in tests)


class _Reading:
    """Compares one flag's values with what a rule says.

    An allow reads `strictly`. A deny or an ask takes every other reading as well.
    """

    def __init__(self, facts: Facts, flag_name: str, strictly: bool) -> None:
        self.strictly = strictly
        self.is_host = flag_name == "host"
        self.is_path = flag_name == "path"
        self.is_file = self.is_path and facts.action.startswith("fs.")
        self.is_argv = flag_name == "argv"
        self._resolved = facts.binding.get("path")

    def candidates(self, values: list[Any]) -> list[Any]:
        if self.is_argv and values and not self.strictly:
            named = [basename(values[0]), *values[1:]]
            return [*values, named[0], " ".join(values), " ".join(named)]
        return values

    def _pairs(self, value: Any, wanted: Any) -> Iterator[tuple[str, str]]:
        """Each way to spell the value, beside what the rule wants."""
        text, pattern = _text(value), _text(wanted)
        if self.is_file and pattern.startswith("~/"):
            text, pattern = self._resolved or text, realpath(expanduser("~")) + pattern[1:]
        elif self.is_file:
            if self.strictly and text.startswith("/") != pattern.startswith("/"):
                return
            pattern = pattern.removeprefix("./") or "."
        spellings = {text}
        if self.is_host:
            spellings.add(re.sub(r":\d+$", "", text))
        if self.is_path and not self.strictly:
            spellings.update((text.rstrip("/"), text + "/"))
        for spelling in spellings:
            yield spelling, pattern
            if not self.strictly:
                yield spelling.casefold(), pattern.casefold()

    def same(self, values: list[Any], wanted: list[Any]) -> bool:
        lists = [list(map(_text, values)), list(map(_text, wanted))]
        if not self.strictly:
            for words in lists:
                words[:] = map(str.casefold, words)
                if self.is_argv:
                    words[:1] = map(basename, words[:1])
        return lists[0] == lists[1]

    def equals(self, value: Any, wanted: Any) -> bool:
        return any(text == pattern for text, pattern in self._pairs(value, wanted))

    def globs(self, value: Any, wanted: str) -> bool:
        crosses_segments = not (self.is_path and self.strictly)
        return any(
            (crosses_segments and fnmatchcase(text, pattern))
            or (self.is_path and globs_by_segment(text, pattern))
            for text, pattern in self._pairs(value, wanted)
        )

    def begins(self, value: Any, wanted: str) -> bool:
        return any(self._begins(*pair) for pair in self._pairs(value, wanted))

    def _begins(self, text: str, prefix: str) -> bool:
        if self.is_file and prefix == ".":
            return not text.startswith("/")
        if self.is_path and self.strictly:
            # `ws` covers `ws/a`, and not `ws-old/a`.
            return f"{text}/".startswith(prefix.rstrip("/") + "/")
        return text.startswith(prefix)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)


def globs_by_segment(path: str, pattern: str) -> bool:
    segments, reached = path.split("/"), [0]
    for wanted in pattern.split("/"):
        if wanted == "**" and reached:
            reached = list(range(reached[0], len(segments) + 1))
        else:
            reached = [
                at + 1 for at in reached if at < len(segments) and fnmatchcase(segments[at], wanted)
            ]
    return len(segments) in reached


class Rule(msgspec.Struct, omit_defaults=True, frozen=True):
    action: str
    decision: Ruling
    when: dict[str, Condition] = {}
    source: str = ""
    """Where it is written, such as `policy.toml #2`."""

    def __str__(self) -> str:
        conditions = " and ".join(
            f"{name} {test} {dumps(operand)}"
            for name, condition in self.when.items()
            for test, operand in msgspec.to_builtins(condition).items()
        )
        return f"{self.decision} {self.action}" + (f" when {conditions}" if conditions else "")

    @property
    def label(self) -> str:
        return f"{self.source}: {self}"

    @property
    def specificity(self) -> tuple[bool, int, int]:
        return (not self.action.endswith("*"), len(self.action), len(self.when))

    def as_table(self) -> Object:
        """The rule as a policy file spells it."""
        table: Object = msgspec.to_builtins(msgspec.structs.replace(self, source=""))
        return table

    def matches(self, facts: Facts) -> bool:
        if facts.housekeeping and self.action != facts.action:
            return False
        if not covers(self.action, facts.action):
            return False
        if not facts.parsed and not self._reaches_unparsed(facts):
            return False
        strictly = self.decision == "allow"
        return all(
            condition.holds(facts.flags.get(name, _ABSENT), _Reading(facts, name, strictly))
            for name, condition in self.when.items()
        )

    def _reaches_unparsed(self, facts: Facts) -> bool:
        if self.decision == "allow":
            return self.waives_shell_parsing
        # What could be read of an odd request still restricts it; nothing else is guessed.
        return bool(facts.flags) or (not self.when and (self.decision == "deny" or facts.mutates))

    @property
    def waives_shell_parsing(self) -> bool:
        return self.decision == "allow" and self.action == "sh.run" and not self.when


def covers(pattern: str, name: str) -> bool:
    """`pattern` is exact, `prefix.*` or `*`, as for actions and grants alike."""
    return name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern


def is_pattern(text: str) -> bool:
    return _ACTION.fullmatch(text) is not None


class _Written(msgspec.Struct, forbid_unknown_fields=True):
    action: str
    decision: Ruling
    when: dict[str, Any] = {}


def parse_rule(table: Any, source: str, where: str) -> Rule:
    """`where` opens any complaint, as in `policy.toml, rule 2`."""
    try:
        written = msgspec.convert(table, _Written)
    except msgspec.ValidationError as error:
        raise UsageError(
            f"{where}: {error}. A rule has `action`, `decision` (allow, ask or deny) "
            "and optionally `when`."
        ) from error
    if not is_pattern(written.action):
        raise UsageError(f'{where}: action {written.action!r} must be exact, "prefix.*" or "*".')
    when = {}
    for name, tests in written.when.items():
        try:
            when[name] = msgspec.convert(tests, Condition)
            _check_condition(name, when[name])
        except (msgspec.ValidationError, ValueError) as error:
            raise UsageError(
                f"{where}, condition on `{name}`: {error}. Write it as {name} = {{ eq = … }}, "
                "with eq, in, glob, prefix or set."
            ) from error
    return Rule(written.action, written.decision, when, source)


def _check_condition(name: str, condition: Condition) -> None:
    if condition == Condition() or condition.prefix in ("", []) or condition.one_of == []:
        raise ValueError("it tests nothing")
    if name == "argv" and (isinstance(condition.prefix, str) or _is_unsplit(condition.prefix)):
        raise ValueError('the prefix of a command is a list of words, such as ["git", "status"]')
    if name == "host" and "/" in dumps(condition):
        raise ValueError("a host has no scheme or path, as in api.example.com")
    # A run keeps its rules as JSON, where nan and inf would turn into no test at all.
    canonical(msgspec.to_builtins(condition))


def _is_unsplit(words: list[str] | None) -> bool:
    """A program's path may hold a space; its bare name is taken not to."""
    return bool(words and re.match(r"[^/\s]+\s", words[0]))
