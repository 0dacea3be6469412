"""Checking rules against the actions and flags that exist."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from anyruntime.effects import DECLARED, Unknown, all_effects, effect_as_written, import_family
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
# A tool that is not listed today may be tomorrow, so only a near miss counts as a slip.
_NEAR_MISS = 0.9


def effect_flags(rule: Rule) -> Actions:
    """The flags of the effects in the rule's family, without importing any other or a catalog."""
    import_family(rule.action)
    actions = {name: set(effect.flags) for name, effect in DECLARED.items() if name not in _BY_TOOL}
    # The rarer HTTP methods are made when they are named.
    if rule.action.startswith("http."):
        effect = effect_as_written(rule.action)
        if not isinstance(effect, Unknown):
            actions[rule.action] = set(effect.flags)
    return actions


def check_rules(rules: Iterable[Rule], environment: Environment) -> None:
    """Refuse a rule that a slip of the pen would keep from ever applying."""
    unchangeable = rules_from_first_release(environment.options)
    for rule in rules:
        if rule in unchangeable:
            continue
        if _is_on_a_tool(rule):
            if fault := _fault_on_a_tool(rule, environment):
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
    if len(needed) < 2:
        return None
    if any(needed <= flags for flags in _covered(rule, effect_flags(rule)).values()):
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
    if rule.decision == "allow" or _FAMILY.fullmatch(rule.action):
        return
    if rule.action in effect_flags(rule) or rule.action in environment.catalogs.actions():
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
    if not (rule.when and _unknown_flags(rule, effect_flags(rule))):
        return
    # An allow sees only a command's own flags.
    named = environment.catalogs.actions() if rule.decision == "allow" else _requests(environment)
    if not _unknown_flags(rule, {**named, **effect_flags(rule)}):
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
        elif _is_on_a_tool(rule):
            if doubt := _doubt_on_a_tool(rule, environment):
                yield rule, doubt
        elif rule.action.startswith(("claude.", "codex.")):
            continue  # Only the agent knows its tools.
        elif not _covered(rule, actions | effect_flags(rule)):
            close = get_close_matches(rule.action, actions, 1)
            hint = f"; did you mean {close[0]}?" if close else ""
            yield rule, f"no call has this action, so it never applies{hint}"
        elif doubt := next(doubts(rule), None):
            yield rule, doubt


def _all_actions(environment: Environment) -> Actions:
    own = {name: set(it.flags) for name, it in all_effects().items() if name not in _BY_TOOL}
    return {**_tool_actions(environment), **_requests(environment), **own}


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


def _is_on_a_tool(rule: Rule) -> bool:
    return rule.action.startswith("mcp.") and rule.action != "mcp.tools"


def _tool_actions(environment: Environment) -> dict[str, set[str]]:
    """The action and flags of each tool that any server has listed."""
    known = environment.mcp_tools
    return {
        f"mcp.{server}.{name}": tool.parameters
        for server in known.servers()
        for name, tool in known.of(server).items()
    }


def _fault_on_a_tool(rule: Rule, environment: Environment) -> str | None:
    """Why a run refuses the rule. Only a server knows its tools, so we go by its last list."""
    server, _, tool = rule.action.removeprefix("mcp.").partition(".")
    is_restriction = rule.decision != "allow"
    if not tool and server != "*" and is_restriction:
        meant = "mcp.*" if server == "call" else f"mcp.{server}.*"
        return f"a tool's action is mcp.NAME.TOOL, so this would never apply. Did you mean {meant}?"
    tools = environment.mcp_tools.of(server)
    if tool in tools:
        flags = tools[tool].parameters
        takes_others = not flags or tools[tool].schema.get("additionalProperties")
        if not takes_others and (unknown := [name for name in rule.when if name not in flags]):
            return f"{rule.action} has no flag `{unknown[0]}`. It has {', '.join(sorted(flags))}."
    elif is_restriction and (close := get_close_matches(tool.lower(), tools, 1, _NEAR_MISS)):
        return (
            f"there is no action {rule.action}, so this {rule.decision} would never apply. "
            f"Did you mean mcp.{server}.{close[0]}?"
        )
    return None


def _doubt_on_a_tool(rule: Rule, environment: Environment) -> str | None:
    """Why the rule may not be meant."""
    server, actions = rule.action.split(".")[1], _tool_actions(environment)
    covered = [flags for action, flags in actions.items() if covers(rule.action, action)]
    if covered:
        unknown = [name for name in rule.when if not any(name in flags for flags in covered)]
        return f"no tool that is known has the flag `{unknown[0]}`" if unknown else None
    is_listed = bool(environment.mcp_tools.of(server))
    if server == "*" or (server in environment.config.mcp and not is_listed):
        return None
    close = get_close_matches(
        rule.action, [*actions, *(f"mcp.{n}.*" for n in environment.config.mcp)], 1
    )
    hint = f"; did you mean {close[0]}?" if close else ""
    if is_listed:
        return f"{server} has not listed this tool{hint}"
    return f"no MCP server called {server} is configured or has been used{hint}"
