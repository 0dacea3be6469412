"""One rule of a policy: how it is written, and which calls it matches."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from anyruntime.gate.file_names import FileReading
from anyruntime.gate.readings import (
    CommandReading,
    HostReading,
    Reading,
    StrictReading,
    UrlPathReading,
    WideReading,
)
from anyruntime.model.errors import UsageError
from anyruntime.model.facts import Address, Facts, Flag, Ruling
from anyruntime.model.values import Object, canonical, dumps

ADDRESS_FLAGS = frozenset({"method", "host", "path"})

_ACTION = re.compile(r"\*|[^*\s]+\.\*|[^*\s]+")
_ABSENT = Flag(None, False)
_Scalar = str | int | float | bool


class Condition(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """The tests that a rule makes of one flag."""

    eq: _Scalar | list[_Scalar] | None = None
    one_of: list[_Scalar] | None = msgspec.field(default=None, name="in")
    glob: str | None = None
    prefix: str | list[str] | None = None
    set: bool | None = None

    def holds(self, flag: Flag, reading: Reading) -> bool:
        if self.set is not None and self.set != flag.set:
            return False
        if isinstance(self.prefix, list) and not reading.begins_with_items(flag.value, self.prefix):
            return False
        if isinstance(self.eq, list) and not reading.has_items(flag.value, self.eq):
            return False
        tests: list[tuple[Callable[[str, str], bool], list[Any]]] = []
        if isinstance(self.eq, _Scalar):
            tests.append((reading.equals, [self.eq]))
        if self.one_of is not None:
            tests.append((reading.equals, self.one_of))
        if self.glob is not None:
            tests.append((reading.globs, [self.glob]))
        if isinstance(self.prefix, str):
            tests.append((reading.begins, [self.prefix]))
        return all(reading.passes(flag.value, test, options) for test, options in tests)


class Rule(msgspec.Struct, omit_defaults=True, frozen=True):
    """A decision, and the calls that it is for."""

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

    @property
    def guards_an_address(self) -> bool:
        """An ask or a deny that holds for a request whatever a catalog calls it."""
        return (
            self.decision != "allow"
            and (self.action == "*" or self.action.startswith("http."))
            and not ADDRESS_FLAGS.isdisjoint(self.when)
        )

    def matches(self, facts: Facts) -> bool:
        if facts.housekeeping and self.action != facts.action:
            return False
        if not any(map(self._covers, self._actions(facts))):
            return False
        if not facts.parsed and not self._reaches_unparsed(facts):
            return False
        return all(
            any(condition.holds(*view) for view in self._views(facts, name))
            for name, condition in self.when.items()
        )

    def _covers(self, action: str) -> bool:
        if self.decision != "allow" and action.startswith("mcp.") and "." in self.action:
            return covers(_as_agents_spell(self.action), _as_agents_spell(action))
        return covers(self.action, action)

    def _actions(self, facts: Facts) -> list[str]:
        methods = facts.address.methods if facts.address and self.guards_an_address else ()
        return [facts.action, *(f"http.{method.lower()}" for method in methods)]

    def _views(self, facts: Facts, name: str) -> Iterator[tuple[Flag, Reading]]:
        """Each thing that `name` may mean in this call, and how to compare it."""
        flag = facts.flags.get(name, _ABSENT)
        if self.decision == "allow":
            yield flag, StrictReading(facts, name)
            return
        # `path` under `github.contents_put` is the file's, and not the URL's.
        means_own = name in facts.flags and self.action == facts.action
        if facts.address and name in ADDRESS_FLAGS and (self.guards_an_address or not means_own):
            yield from _address_views(facts.address, name)
            if self.guards_an_address and (self.action != "*" or name not in facts.flags):
                return
        yield flag, _wide_reading(facts, name)

    def _reaches_unparsed(self, facts: Facts) -> bool:
        if self.decision == "allow":
            return self.waives_shell_parsing
        # What could be read of an odd request still restricts it; nothing else is guessed.
        if facts.flags or (facts.address and not ADDRESS_FLAGS.isdisjoint(self.when)):
            return True
        return not self.when and (self.decision == "deny" or facts.mutates)

    @property
    def waives_shell_parsing(self) -> bool:
        return self.decision == "allow" and self.action == "sh.run" and not self.when


def _as_agents_spell(action: str) -> str:
    """A hook names an MCP tool as its model knows it, with `_` for punctuation."""
    return "__".join(re.sub(r"[^A-Za-z0-9*]", "_", part) for part in action.split(".", 2))


def _address_views(address: Address, name: str) -> list[tuple[Flag, Reading]]:
    if name == "method":
        return [(Flag(method), WideReading()) for method in address.methods]
    if name == "path":
        return [(Flag(address.path), UrlPathReading())]
    host = f"[{address.host}]" if ":" in address.host else address.host
    return [(Flag(f"{host}:{address.port}"), HostReading())]


def _wide_reading(facts: Facts, name: str) -> Reading:
    if name == "path" and facts.action.startswith("fs."):
        return FileReading(facts.file)
    kinds = {"path": UrlPathReading, "host": HostReading, "argv": CommandReading}
    return kinds.get(name, WideReading)()


def covers(pattern: str, name: str) -> bool:
    """`pattern` is exact, `prefix.*` or `*`, as for actions and grants alike."""
    return name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern


def is_pattern(text: str) -> bool:
    return _ACTION.fullmatch(text) is not None


class _Written(msgspec.Struct, forbid_unknown_fields=True):
    """A rule as a file has it, before its conditions are checked."""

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
        named = re.search(r'"(?:[\w*]*://)?([^"/]+)/?[^"]*"', dumps(condition).partition(":")[2])
        example = named[1] if named else "api.example.com"
        raise ValueError(f"a host has no scheme or path, as in {example}")
    # A run keeps its rules as JSON, where nan and inf would turn into no test at all.
    canonical(msgspec.to_builtins(condition))


def _is_unsplit(words: list[str] | None) -> bool:
    """A program's path may hold a space; its bare name is taken not to."""
    return bool(words and re.match(r"[^/\s]+\s", words[0]))
