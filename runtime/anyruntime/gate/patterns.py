"""Proposing a narrow allow rule for a held call, and keeping rules in policy.toml."""

import glob
import re
import tomllib
from codecs import BOM_UTF8
from pathlib import Path
from typing import Any

import msgspec

from anyruntime.files import replace_file
from anyruntime.gate.policy import read_rules
from anyruntime.gate.rules import Condition, Rule, parse_rule
from anyruntime.model.errors import UsageError
from anyruntime.model.facts import Facts, Flag
from anyruntime.model.values import dumps
from anyruntime.posix.locks import FileLock

_IDENTIFIER = re.compile(r"\d+|[0-9a-fA-F-]{16,}")
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
# `git commit` names a kind of work. `rm build`, `sudo rm` and `npm exec` do not.
_KIND_OF_WORK = re.compile(
    r"git (add|blame|branch|checkout|commit|diff|log|ls-files|rev-parse|show|status|switch)"
    r"|(cargo|go|npm|pnpm|yarn) (build|check|test)|ruff (check|format)"
)


def propose(facts: Facts) -> Rule:
    if not facts.parsed:
        raise UsageError("no rule can allow a call like this one, since its flags do not tell all.")
    when = {
        name: _pin(name, facts.flags[name], facts) for name in facts.target if name in facts.flags
    }
    return Rule(facts.action, "allow", when)


def _pin(name: str, flag: Flag, facts: Facts) -> Condition:
    value = flag.value
    if value is None or value == []:
        return Condition(set=False)
    if name == "argv":
        is_a_kind = len(value) > 2 and _KIND_OF_WORK.fullmatch(" ".join(value[:2]))
        return Condition(prefix=value[:2]) if is_a_kind else Condition(eq=value)
    if isinstance(value, list):
        return Condition(one_of=[_operand(item) for item in value])
    if facts.action.startswith("fs.") and value.startswith("~/"):
        return Condition(eq=f"./{value}")
    if name == "path" and facts.action.startswith("http."):
        parts = ["*" if _IDENTIFIER.fullmatch(p) else glob.escape(p) for p in value.split("/")]
        if "*" in parts:
            return Condition(glob="/".join(parts))
    return Condition(eq=_operand(value))


def _operand(value: Any) -> Any:
    return value if isinstance(value, str | int | float) else dumps(value)


def to_text(rule: Rule) -> str:
    lines = [f"action = {_toml(rule.action)}"]
    for name, condition in rule.when.items():
        tests = ", ".join(f"{k} = {_toml(v)}" for k, v in msgspec.to_builtins(condition).items())
        lines.append(f"when.{name if _BARE_KEY.fullmatch(name) else _toml(name)} = {{ {tests} }}")
    return "\n".join([*lines, f"decision = {_toml(rule.decision)}", ""])


def _toml(value: Any) -> str:
    """Characters that cannot be seen are escaped, since a person reads and edits this.

    tomlkit would leave most of them as they are.
    """
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in dumps(value))


def from_text(text: str, source: str) -> Rule:
    try:
        return parse_rule(tomllib.loads(text), source, "the pattern")
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the pattern is not valid TOML: {error}") from error


def save(path: Path, rule: Rule) -> None:
    """Append `rule`, leaving every line that the user wrote as it is."""
    with _lock(path):
        rules, text = _load(path)
        if rule.as_table() in [other.as_table() for other in rules]:
            return
        # A table at the end of a TOML file changes nothing before it, so no parser is needed.
        gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
        added = f"{gap}[[rule]]\n{to_text(rule)}".replace("\n", "\r\n" if "\r\n" in text else "\n")
        _rewrite(path, text + added, [*rules, rule])


def remove(path: Path, number: int) -> Rule:
    """Take out one rule, and keep every comment that stands on a line of its own."""
    import tomlkit
    from tomlkit.items import AoT

    with _lock(path):
        rules, text = _load(path)
        if not 1 <= number <= len(rules):
            raise UsageError(f"{path} has no rule {number}. `anyconsole policy ls` numbers them.")
        document = tomlkit.parse(text)
        if isinstance(tables := document["rule"], AoT):
            # To tomlkit, a comment above the next rule is a part of this one.
            lines = tables.pop(number - 1).as_string().splitlines(keepends=True)
            comments = "".join(line for line in lines if line.lstrip().startswith("#"))
            if number <= len(tables):
                tables[number - 1].trivia.indent = comments + tables[number - 1].trivia.indent
                comments = ""
            text = document.as_string() + comments
        removed = rules.pop(number - 1)
        _rewrite(path, text, rules)
    return removed


def _lock(path: Path) -> FileLock:
    return FileLock(path.with_name(f".{path.name}.lock"))


def _load(path: Path) -> tuple[list[Rule], str]:
    """The rules, and the text with its own line endings."""
    if not (path.exists() or path.is_symlink()):
        return [], ""
    return read_rules(path), path.read_bytes().decode("utf-8-sig")


def _rewrite(path: Path, text: str, intended: list[Rule]) -> None:
    try:
        written = [parse_rule(table, "", "") for table in tomllib.loads(text).get("rule", [])]
    except (tomllib.TOMLDecodeError, UsageError):
        written = None
    if written != [msgspec.structs.replace(rule, source="") for rule in intended]:
        raise UsageError(f"{path} is not laid out as [[rule]] tables; change it in your editor.")
    if not path.exists():
        replace_file(path, text.encode())
        return
    mark = BOM_UTF8 if path.read_bytes().startswith(BOM_UTF8) else b""
    replace_file(path.resolve(), mark + text.encode(), path.stat().st_mode & 0o777)
