"""Proposing a narrow allow rule for a held call, and keeping rules in policy.toml."""

import glob
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from posixpath import basename
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from anyruntime.files import rewrite_text
from anyruntime.gate.policy import Policy, read_rules
from anyruntime.gate.rules import Condition, Rule, parse_rule
from anyruntime.model.errors import UsageError
from anyruntime.model.facts import Facts, Flag, McpTool
from anyruntime.model.values import dumps
from anyruntime.posix.locks import FileLock

_IDENTIFIER = re.compile(r"\d+|[0-9a-fA-F-]{16,}")
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
# `git commit` names a kind of work. `rm build`, `sudo rm` and `git checkout .` do not.
_KIND_OF_WORK = re.compile(
    r"git (add|blame|commit|diff|log|ls-files|rev-parse|show|status|checkout -b|switch -c)"
    r"|(cargo|go|npm|pnpm|yarn) (build|check|test)|ruff (check|format)"
)
# What these do depends wholly on their next word, or two.
_TAKES_A_COMMAND = re.compile(
    r"(bash|bun|cargo|deno|docker|git|go|kubectl|node|npm|npx|perl|pip3?|pnpm|poetry|python[\d.]*"
    r"|ruby|ruff|sh|terraform|uv|uvx|yarn|zsh)( (-m|compose|exec|pip|run))?|(aws|gh)( \S+)?"
)
_READ_ONLY = {"read_only": Condition(eq=True)}
_IN_THE_WORKSPACE = {"path": Condition(prefix=".")}
_EDITS = ("fs.edit", "fs.write")


class RuleChoice(NamedTuple):
    """One way to allow a call and others like it, as a card offers it."""

    label: str
    rules: list[Rule]


def propose(facts: Facts) -> Rule:
    """The narrowest useful rule that allows the call."""
    return choices(facts, Policy(()))[0].rules[0]


def choices(facts: Facts, policy: Policy) -> list[RuleChoice]:
    """The most fitting comes first. What `policy` allows already gets no rule."""
    if not facts.can_be_allowed:
        raise UsageError("no rule can allow a call like this one, since its flags do not tell all.")
    if facts.command or ("argv" in facts.flags and facts.target == ("argv",)):
        offered = _for_a_command(facts, policy)
    elif facts.file:
        offered = _for_files(facts)
    else:
        offered = _for_a_request(facts)
    if facts.command and facts.command.unsandboxed:
        leaving = {"unsandboxed": Condition(eq=True)}
        offered = [
            RuleChoice(label, [replace(rule, when=rule.when | leaving) for rule in rules])
            for label, rules in offered
        ]
    first, *others = offered
    return [
        first,
        *(it for it in others if it.rules != first.rules and covers(it.rules, facts, policy)),
    ]


def covers(rules: list[Rule], facts: Facts, policy: Policy) -> bool:
    """Whether `rules` bear on the call, and allow it together with the allows of `policy`."""
    allows = [rule for rule in policy.rules if rule.decision == "allow"]
    is_relevant = any(rule.matches(part) for rule in rules for part in facts.and_parts())
    return is_relevant and Policy([*rules, *allows]).judge(facts).decision == "allow"


def _for_a_command(facts: Facts, policy: Policy) -> list[RuleChoice]:
    def allowing(*conditions: dict[str, Condition]) -> list[Rule]:
        rules = (Rule(facts.action, "allow", when) for when in conditions)
        return list({str(rule): rule for rule in rules}.values())

    argv = facts.flags["argv"].value if facts.parsed and "argv" in facts.flags else []
    text = facts.command.line if facts.command else ""
    exactly = {"argv": Condition(eq=argv)} if argv else {"line": Condition(eq=text)}
    programs = [
        part
        for part in facts.and_parts()
        if "argv" in part.flags and policy.judge(replace(part, parts=())).decision != "allow"
    ]
    by_program = allowing(*map(_of_program, programs))
    offered = [
        RuleChoice("this line", allowing(exactly)),
        RuleChoice("these programs" if by_program[1:] else "this program", by_program),
        RuleChoice("commands that only read", allowing(_READ_ONLY)),
    ]
    if by_program and _kind_of_work(argv) not in ([], argv):
        offered.insert(0, offered.pop(1))
    if not covers(offered[-1].rules, facts, policy):
        others = (_of_program(it) for it in programs if not (it.command and it.command.read_only))
        offered[-1] = RuleChoice("these, and all that only read", allowing(*others, _READ_ONLY))
        if not any(it.command and it.command.read_only for it in programs):
            offered.pop()
    return offered


def _kind_of_work(argv: list[str]) -> list[str]:
    starts = (argv[:count] for count in (3, 2))
    return next((start for start in starts if _KIND_OF_WORK.fullmatch(" ".join(start))), [])


def _of_program(facts: Facts) -> dict[str, Condition]:
    """The conditions for this program with any arguments, such as `git push` or `pytest`."""
    argv, count = facts.flags["argv"].value, 1
    if facts.command and facts.command.read_only:
        return {"argv": Condition(prefix=argv[:1]), **_READ_ONLY}
    while count < len(argv) and _TAKES_A_COMMAND.fullmatch(
        " ".join([basename(argv[0]), *argv[1:count]])
    ):
        count += 1
    # An option in a command's place, as in `python -c`, says nothing of what is done.
    if count > 1 and argv[count - 1].startswith("-"):
        count = len(argv)
    return {"argv": Condition(prefix=_kind_of_work(argv) or argv[:count])}


def _for_files(facts: Facts) -> list[RuleChoice]:
    rules = [_pinning(part, ["path"]) for part in facts.and_parts()]
    offered = [RuleChoice("these files" if facts.parts else "this file", rules)]
    if facts.action in _EDITS:
        edits = [Rule(action, "allow", _IN_THE_WORKSPACE) for action in _EDITS]
        offered.append(RuleChoice("all edits here", edits))
    return offered


def _for_a_request(facts: Facts) -> list[RuleChoice]:
    if isinstance(facts.subject, McpTool) or (facts.agent_fields is not None and not facts.address):
        return [
            RuleChoice("calls like this", [_pinning(facts, facts.target)]),
            RuleChoice("this tool", [Rule(facts.action, "allow")]),
        ]
    rule = _pinning(facts, [name for name in facts.target if name in facts.flags])
    if not (facts.address and facts.address.methods[0] in ("PATCH", "PUT")):
        return [RuleChoice("calls like this", [rule])]
    if facts.action.startswith("http.") and "path" in rule.when:
        # Without a catalog no flag tells what an update changes, so it keeps to the one thing.
        one = replace(rule, when=rule.when | {"path": Condition(eq=facts.flags["path"].value)})
        return [RuleChoice("this address", [one]), RuleChoice("any id here", [rule])]
    # One update can change any field. So fields that this one leaves alone stay out, and a field
    # that it sets to a single word, as in `--state closed`, keeps that word.
    fixed = [
        name
        for name, flag in facts.flags.items()
        if not flag.set or isinstance(flag.value, bool) or _is_a_choice(flag, facts)
    ]
    unset = {name: Condition(set=False) for name in fixed if not facts.flags[name].set}
    same = replace(rule, when=rule.when | _pinning(facts, fixed).when | unset | rule.when)
    return [RuleChoice("this change", [same]), RuleChoice("any change here", [rule])]


def _is_a_choice(flag: Flag, facts: Facts) -> bool:
    is_a_word = isinstance(flag.value, str) and re.fullmatch("[a-z_]{1,20}", flag.value)
    return bool(is_a_word and facts.address and flag.value not in facts.address.path.split("/"))


def _pinning(facts: Facts, names: Iterable[str]) -> Rule:
    return Rule(facts.action, "allow", {name: _pin(name, facts) for name in names})


def _pin(name: str, facts: Facts) -> Condition:
    value, is_set = facts.flags.get(name, Flag(None, False))
    if value is None or value == []:
        return Condition(eq=[]) if is_set else Condition(set=False)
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
    lines += [f"workspace = {_toml(rule.workspace)}"] if rule.workspace else []
    return "\n".join([*lines, f"decision = {_toml(rule.decision)}", ""])


def all_to_text(rules: list[Rule]) -> str:
    """One rule is shown bare, and several as a policy file has them."""
    heading = "[[rule]]\n" if rules[1:] else ""
    return "\n".join(heading + to_text(rule) for rule in rules)


def _toml(value: Any) -> str:
    """Characters that cannot be seen are escaped, since a person reads and edits this.

    tomlkit would leave most of them as they are.
    """
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in dumps(value))


def from_text(text: str, source: str) -> Rule:
    return all_from_text(text, source)[0]


def all_from_text(text: str, source: str) -> list[Rule]:
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the pattern is not valid TOML: {error}") from error
    match document:
        case {"rule": [_, *_] as tables} if len(document) == 1:
            return [parse_rule(table, source, "the pattern") for table in tables]
    return [parse_rule(document, source, "the pattern")]


def save(path: Path, *added: Rule) -> None:
    """Append rules, leaving every line that the user wrote as it is."""
    with _lock(path):
        rules, before = _load(path)
        ending = "\r\n" if "\r\n" in before else "\n"
        # Release 0.2.0 left this line behind when it removed the last rule.
        text = before if rules else re.sub(r"(?m)^rule = \[\]\r?$\n?", "", before)
        for rule in added:
            if rule.as_table() not in [other.as_table() for other in rules]:
                # A table at the end of a TOML file changes nothing before it.
                gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
                text += f"{gap}[[rule]]\n{to_text(rule)}".replace("\n", ending)
                rules.append(rule)
        if text != before:
            _rewrite(path, text, rules)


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
            if not tables:
                # Otherwise it is written as `rule = []`, which no table can follow.
                del document["rule"]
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
    if written != [replace(rule, source="") for rule in intended]:
        raise UsageError(f"{path} is not laid out as [[rule]] tables; change it in your editor.")
    rewrite_text(path, text)
