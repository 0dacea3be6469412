"""Checking rules against the actions and flags that exist."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from anyruntime.effects import all_effects
from anyruntime.effects.mcp import rule_checks as mcp
from anyruntime.environment import Environment
from anyruntime.gate.misspellings import doubts, misspelling
from anyruntime.gate.policy import rules_from_first_release
from anyruntime.gate.rules import ADDRESS_FLAGS, Rule, covers
from anyruntime.model.errors import UsageError

Actions = dict[str, set[str]]

# A whole family may be one whose catalog is added later.
_FAMILY = re.compile(r"([a-z0-9_-]+\.)?\*")
# These go by the action of their command or tool.
_BY_TOOL = {"tool.run", "mcp.call", "agent.call"}
_HTTP_METHODS = ("get", "head", "post", "put", "patch", "delete")
# Listed here so that the usual rules are checked without importing any effect or catalog.
EFFECT_FLAGS: Actions = {
    **{f"http.{method}": {"method", "host", "path"} for method in _HTTP_METHODS},
    **{f"fs.{verb}": {"path"} for verb in ("read", "list", "stat", "write", "edit", "touch")},
    **{f"fs.{verb}": {"path"} for verb in ("mkdir", "remove", "rename", "copy", "chmod")},
    **{f"sh.{verb}": {"argv"} for verb in ("run", "spawn")},
    **{f"config.{verb}": {"key"} for verb in ("get", "set")},
    **{f"oauth.{verb}": {"provider"} for verb in ("connect", "status", "disconnect")},
    "mcp.tools": {"server"},
}


def check_rules(rules: Iterable[Rule], environment: Environment) -> None:
    """Refuse a rule that a slip of the pen would keep from ever applying."""
    unchangeable = rules_from_first_release(environment.options)
    for rule in rules:
        if rule in unchangeable:
            continue
        if mcp.is_on_a_tool(rule):
            if fault := mcp.fault(rule, environment):
                raise UsageError(f"{rule.source}: {fault}")
            continue
        _check_action(rule, environment)
        _check_flags(rule, environment)
        if rule.decision != "allow" and (fault := _why_dead(rule, environment)):
            raise UsageError(f"{rule.source}: this {rule.decision} would never apply: {fault}.")


def _why_dead(rule: Rule, environment: Environment) -> str | None:
    for name, condition in rule.when.items():
        fault = misspelling(rule.action, name, condition)
        # A catalog's own `method` or `host` may hold anything.
        if fault and not (name != "path" and _is_a_catalogs_own(rule, name, environment)):
            return fault
    needed = {name for name, condition in rule.when.items() if condition.set is not False}
    if len(needed) < 2 or any(needed <= flags for flags in _covered(rule, EFFECT_FLAGS).values()):
        return None
    covered = _covered(rule, _all_actions(environment))
    if covered and not any(needed <= flags for flags in covered.values()):
        return f"no call has all of {', '.join(sorted(needed))}; write a rule for each"
    return None


def _is_a_catalogs_own(rule: Rule, name: str, environment: Environment) -> bool:
    return any(
        name in flags and covers(rule.action, action) and not {"method", "path", "param"} <= flags
        for action, flags in environment.catalogs.actions().items()
    )


def _check_action(rule: Rule, environment: Environment) -> None:
    """A mistyped allow only makes a write ask. A mistyped deny would let it through."""
    if rule.decision == "allow" or _FAMILY.fullmatch(rule.action) or rule.action in EFFECT_FLAGS:
        return
    if rule.action in environment.catalogs.actions():
        return
    family = rule.action.partition(".")[0].lower()
    siblings = [name for name in _all_actions(environment) if name.lower().split(".")[0] == family]
    if siblings and not any(covers(rule.action, name) for name in siblings):
        whole = f"{siblings[0].partition('.')[0]}.*"
        closest = get_close_matches(rule.action.lower(), [*siblings, whole], 1, cutoff=0)[0]
        raise UsageError(
            f"{rule.source}: there is no action {rule.action}, so this {rule.decision} would "
            f"never apply. Did you mean {closest}?"
        )


def _check_flags(rule: Rule, environment: Environment) -> None:
    if not _unknown_flags(rule, EFFECT_FLAGS):
        return
    # An allow sees only a command's own flags.
    named = environment.catalogs.actions() if rule.decision == "allow" else _requests(environment)
    if not _unknown_flags(rule, {**named, **EFFECT_FLAGS}):
        return
    if covered := _covered(rule, {**_all_actions(environment), **named}):
        name, known = _unknown_flags(rule, covered)[0], set().union(*covered.values())
        raise UsageError(
            f"{rule.source}: {rule.action} has no flag `{name}`. {_advice(name, known)}"
        )


def warnings(rules: Iterable[Rule], environment: Environment) -> Iterator[tuple[Rule, str]]:
    """What is valid, but may not be meant."""
    actions = _all_actions(environment)
    for rule in rules:
        if rule.waives_shell_parsing:
            yield rule, "every command runs unasked, and shell syntax gets past any rule on argv"
        elif rule.decision == "allow" and rule.action == "*":
            yield rule, "it allows writes of every kind, to services that you add later too"
        elif mcp.is_on_a_tool(rule):
            if doubt := mcp.doubt(rule, environment):
                yield rule, doubt
        elif rule.action.startswith(("claude.", "codex.")):
            continue  # Only the agent knows its tools.
        elif not _covered(rule, actions):
            close = get_close_matches(rule.action, actions, 1)
            hint = f"; did you mean {close[0]}?" if close else ""
            yield rule, f"no effect or catalog has this action, so it never applies{hint}"
        elif doubt := next(doubts(rule), None):
            yield rule, doubt


def _all_actions(environment: Environment) -> Actions:
    bare: Actions = {name: set() for name in all_effects().keys() - _BY_TOOL}
    return {**bare, **mcp.tool_actions(environment), **_requests(environment), **EFFECT_FLAGS}


def _requests(environment: Environment) -> Actions:
    """The catalogs' actions, with the flags that an ask or a deny can test."""
    return {name: flags | ADDRESS_FLAGS for name, flags in environment.catalogs.actions().items()}


def _covered(rule: Rule, actions: Actions) -> Actions:
    return {name: flags for name, flags in actions.items() if covers(rule.action, name)}


def _unknown_flags(rule: Rule, actions: Actions) -> list[str]:
    known = set().union(*_covered(rule, actions).values())
    return [name for name in rule.when if name not in known]


def _advice(name: str, known: set[str]) -> str:
    if close := get_close_matches(name, known, 1):
        return f"Did you mean `{close[0]}`?"
    return f"Its flags are {', '.join(sorted(known))}." if known else "Remove the condition."
