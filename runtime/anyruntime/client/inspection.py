"""What a call is and what the gate would do with it, with nothing sent or executed."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal
from urllib.parse import urlsplit

from anyruntime.call import Call
from anyruntime.config import load_config
from anyruntime.effects import find_effect
from anyruntime.effects.rule_checks import check_rules
from anyruntime.environment import Environment
from anyruntime.gate.policy import snapshot_rules, standing_rules
from anyruntime.gate.verdict import Judge
from anyruntime.model.errors import EffectError, UsageError
from anyruntime.model.facts import Facts, Flag, Ruling
from anyruntime.model.options import Options
from anyruntime.model.values import Object, canonical
from anyruntime.places import Places


@dataclass(frozen=True, kw_only=True)
class Inspection:
    """What a call is, and what the gate would do with it."""

    action: str
    side_effect: bool
    """The action's own bit, even where this call only asks for help."""
    runnable: bool
    """False for a path that names a group of commands, or none."""
    parsed: bool
    """False when `flags` do not tell the whole story, so that no rule may allow the call."""
    help: bool
    flags: Mapping[str, Flag]
    effect_class: Literal["read", "mutate"]
    capability: str
    decision: Ruling
    rule: str | None
    """The rule that decides; None when reads pass and writes ask."""
    hint: str | None = None
    """What else bears on the verdict, such as a setting that would change it."""
    why_unparsed: str | None = None
    usage: str | None = None
    """The text that a command returns, if that is all that it does."""

    def as_json(self) -> Object:
        return {
            "action": self.action,
            "sideEffect": self.side_effect,
            "runnable": self.runnable,
            "parsed": self.parsed,
            "help": self.help,
            "flags": {name: flag._asdict() for name, flag in self.flags.items()},
            "class": self.effect_class,
            "capability": self.capability,
            "decision": self.decision,
            "rule": self.rule,
            **({"whyUnparsed": self.why_unparsed} if self.why_unparsed else {}),
            **({"hint": self.hint} if self.hint else {}),
        }


def inspect(
    tool: str,
    argv: Sequence[str],
    *,
    home: str | Path | None = None,
    policy: str | Path | None = None,
) -> Inspection:
    """The facts and the verdict for `tools.run(tool, argv)`. `policy` adds a file of rules."""
    if isinstance(argv, str):
        raise UsageError("argv is a list of words, not one string.")
    return inspect_effect("tool.run", {"tool": tool, "argv": list(argv)}, home=home, policy=policy)


def inspect_effect(
    name: str, payload: Object, *, home: str | Path | None = None, policy: str | Path | None = None
) -> Inspection:
    environment = offline_environment(Places.find(home), Path(policy) if policy else None)
    rules = standing_rules(environment.places, environment.options)
    check_rules(rules, environment)
    facts = _describe(environment, name, payload)
    side_effect, runnable, asks_help = facts.mutates, True, False
    usage = None
    describe = partial(_describe, environment, name)
    why = None if facts.parsed else why_unparsed(name, payload, describe)
    if name == "tool.run":
        invocation = environment.catalogs.resolve(payload["tool"], payload["argv"])
        runnable, asks_help = invocation.runnable, invocation.help
        side_effect = invocation.side_effect
        usage = invocation.usage if asks_help or not runnable else None
        complaints = re.findall(r"(?m)^Error: (.*)", invocation.usage or "")
        why = complaints[0] if why and complaints else why
    decision, rule, *_ = Judge(rules, ()).verdict(facts)
    return Inspection(
        action=facts.action,
        side_effect=side_effect,
        runnable=runnable,
        parsed=facts.parsed,
        help=asks_help,
        flags=MappingProxyType(facts.flags),
        effect_class="mutate" if facts.mutates else "read",
        capability=facts.capability,
        decision=decision,
        rule=rule.label if rule else None,
        why_unparsed=why,
        usage=usage,
        hint=facts.hint or None,
    )


def offline_environment(places: Places, policy: Path | None = None) -> Environment:
    """The setting of a run that started here and now, with --shell."""
    options = Options(
        program="", workspace=str(Path.cwd()), shell=True, rules=snapshot_rules(policy)
    )
    return Environment(places, load_config(places), options)


def _describe(environment: Environment, name: str, payload: Object) -> Facts:
    try:
        canonical(payload)
    except (ValueError, TypeError) as error:
        raise UsageError(f"the call must be text in UTF-8: {error}") from error
    try:
        return Call(find_effect(name), payload, "").describe(environment)
    except EffectError as error:
        raise UsageError(error.message) from error


_MOST_TRIED = 50
_IN_GENERAL = {
    "sh": "the programs in it are not all that it does",
    "mcp": "the tool has changed since it was pinned, or a name in the call is ambiguous",
    "tool": "the request that it makes could be read in more than one way",
}


def why_unparsed(name: str, payload: Object, describe: Callable[[Object], Facts]) -> str:
    """For a request, it names the part without which the rest is understood."""
    if (family := name.partition(".")[0]) in _IN_GENERAL:
        return _IN_GENERAL[family]
    for part, without in _lesser_requests(payload):
        with suppress(UsageError):
            if (facts := describe(without)).parsed:
                return f"no flag of {facts.action} accounts for {part}"
    return (
        "a server could take it for another request, as with `..`, `//`, odd case or a batch; "
        "or several of its parts are not in the catalog"
    )


def _lesser_requests(payload: Object) -> Iterator[tuple[str, Object]]:
    url = urlsplit(str(payload.get("url")))
    pairs = url.query.split("&") if url.query else []
    for pair in pairs[:_MOST_TRIED]:
        rest = url._replace(query="&".join(each for each in pairs if each != pair))
        yield f"`{pair.partition('=')[0]}` in the query", {**payload, "url": rest.geturl()}
    fields: Any = None
    with suppress(ValueError, RecursionError):
        fields = json.loads(payload.get("body") or "")
    for field in list(fields)[:_MOST_TRIED] if isinstance(fields, dict) else ():
        others = json.dumps({key: value for key, value in fields.items() if key != field})
        yield f"`{field}` in the body", {**payload, "body": others}
    if pairs:
        yield "all of the query", {**payload, "url": url._replace(query="").geturl()}
    if payload.get("body"):
        yield "all of the body", {"url": payload["url"]}
