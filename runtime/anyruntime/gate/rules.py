"""One rule of a policy: how it is written, and which calls it matches."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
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
    could_begin,
    fold,
    texts,
)
from anyruntime.model.errors import UsageError
from anyruntime.model.facts import COMMAND_FLAGS, Address, Facts, Flag, Ruling
from anyruntime.model.values import Object, canonical, dumps

ADDRESS_FLAGS = frozenset({"method", "host", "path"})

_ACTION = re.compile(r"\*|[^*\s]+\.\*|[^*\s]+")
_ABSENT = Flag(None, False)
_UNKNOWN_WORD = "\0"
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

    @property
    def is_exact(self) -> bool:
        return self.eq is not None or self.one_of is not None

    def spells(self, name: str) -> bool:
        """Whether `name` stands whole between the slashes of a path that it tests for."""
        paths = [
            path for it in (self.eq, self.one_of, self.glob, self.prefix) for path in texts(it)
        ]
        return any(fold(name) in fold(path).split("/") for path in paths)

    @property
    def leading_words(self) -> list[Any]:
        """The words that a command must begin with. Empty if it may look at any word."""
        for words in (self.prefix, self.eq):
            if isinstance(words, list):
                return list(words)
        text = re.split(r"[*?[]", self.glob or str(self.eq or ""))[0]
        return list(text.rpartition(" ")[0].split())


class Rule(msgspec.Struct, omit_defaults=True, frozen=True):
    """A decision, and the calls that it is for."""

    action: str
    decision: Ruling
    when: dict[str, Condition] = {}
    source: str = ""
    """Where it is written, such as `policy.toml #2`."""
    workspace: str = ""
    """The folder of the runs that it is for. Empty for all."""

    def __str__(self) -> str:
        conditions = " and ".join(
            f"{name} {test} {dumps(operand)}"
            for name, condition in self.when.items()
            for test, operand in msgspec.to_builtins(condition).items()
        )
        text = f"{self.decision} {self.action}" + (f" when {conditions}" if conditions else "")
        return f"{text} in {self.workspace}" if self.workspace else text

    def holds_in(self, workspace: str) -> bool:
        """An allow holds in its own folder alone. An ask or a deny also holds in those below it."""
        if not self.workspace:
            return True
        named, here = (
            Path(os.path.realpath(path)) for path in (os.path.expanduser(self.workspace), workspace)
        )
        return here == named if self.decision == "allow" else here.is_relative_to(named)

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
        if self.decision == "allow" and not self._names_what_is_protected(facts):
            return False
        return all(self._passes(facts, name) for name in self.when)

    def _passes(self, facts: Facts, name: str) -> bool:
        return any(self.when[name].holds(*view) for view in self._views(facts, name))

    def _names_what_is_protected(self, facts: Facts) -> bool:
        if facts.sensitive and facts.address:
            return "host" in self.when
        if facts.command and facts.command.unsandboxed:
            return "unsandboxed" in self.when
        return not facts.protected or (
            "path" in self.when and self.when["path"].spells(facts.protected)
        )

    def may_match(self, facts: Facts) -> bool:
        """Whether it could match a command once the shell has worked out its unknown words."""
        count = facts.command.known_words if facts.command else None
        if count is None or "argv" not in self.when or not self._covers(facts.action):
            return False
        known = texts(facts.flags.get("argv", _ABSENT).value)[:count]
        others = (name for name in self.when if name != "argv")
        return could_begin(known, self.when["argv"].leading_words) and all(
            self._passes(facts, name) for name in others
        )

    def spells_word(self, index: int) -> bool:
        """Whether the commands that it matches have that word because the rule says so."""
        return "argv" in self.when and len(self.when["argv"].leading_words) > index

    def singles_out(self, facts: Facts) -> bool:
        """Whether an allow that matches names this very thing, and not a kind that it is of."""
        if facts.command and (self.pins_line or facts.command.unsandboxed):
            return True
        if facts.parts:
            return False
        if facts.command or facts.file:
            subject = self.when.get("argv" if facts.command else "path")
            return bool(facts.protected or (subject and subject.is_exact))
        if facts.address:
            return bool(self.when)
        return self.action == facts.action or self.action.count(".") >= 2

    @property
    def is_for_one_command(self) -> bool:
        return self.pins_line or ("argv" in self.when and isinstance(self.when["argv"].eq, list))

    @property
    def pins_line(self) -> bool:
        return "line" in self.when and self.when["line"].is_exact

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
        if facts.command and name in COMMAND_FLAGS:
            flag = facts.command.flag(name)
        if self.decision == "allow":
            if facts.command and name == "argv" and facts.command.known_words is not None:
                flag = Flag([*texts(flag.value)[: facts.command.known_words], _UNKNOWN_WORD])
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
            return self.waives_shell_parsing or bool(facts.command and self.pins_line)
        # What could be read of an odd request still restricts it; nothing else is guessed.
        if facts.command and self.when:
            return True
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
    workspace: str | None = None


def parse_rule(table: Any, source: str, where: str) -> Rule:
    """`where` opens any complaint, as in `policy.toml, rule 2`."""
    try:
        written = msgspec.convert(table, _Written)
    except msgspec.ValidationError as error:
        raise UsageError(
            f"{where}: {error}. A rule has `action`, `decision` (allow, ask or deny) "
            "and optionally `when` and `workspace`."
        ) from error
    if not is_pattern(written.action):
        raise UsageError(f'{where}: action {written.action!r} must be exact, "prefix.*" or "*".')
    folder = written.workspace
    if folder is not None and not re.fullmatch(r"(~|~?/[^\0]*)", folder):
        raise UsageError(f'{where}: `workspace` is a whole path, such as "~/code/app".')
    if written.decision != "allow" and "*" in (folder or ""):
        raise UsageError(f"{where}: `workspace` takes no *. This rule covers subfolders anyway.")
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
    rule = Rule(written.action, written.decision, when, source, folder or "")
    may_be_a_command = covers(rule.action, "sh.run") or rule.action == "sh.spawn"
    if may_be_a_command and rule.decision == "allow" and "line" in when and not rule.pins_line:
        raise UsageError(
            f"{where}: an allow takes `line` whole, with eq or in, since anything could follow a "
            'part of it. To allow a program, write argv = { prefix = ["git", "status"] }.'
        )
    return rule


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
