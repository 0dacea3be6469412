"""Checking a person's edit or pattern against a hold. Apart, because it loads every effect."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from anyruntime.call import Call
from anyruntime.client import bodies
from anyruntime.config import load_config
from anyruntime.effects import find_effect
from anyruntime.effects.rule_checks import check_rules
from anyruntime.environment import Environment
from anyruntime.gate import patterns
from anyruntime.gate.policy import Policy, standing_rules
from anyruntime.gate.rules import Rule
from anyruntime.gate.verdict import Judge, run_rules
from anyruntime.model.errors import EffectError, UsageError
from anyruntime.model.facts import Facts, FileAccess, ShellCommand
from anyruntime.model.holds import PROMPTS, Decision, Hold
from anyruntime.model.masks import unmasked, with_masks_as
from anyruntime.model.options import Options
from anyruntime.model.values import Object
from anyruntime.store import holds, runs
from anyruntime.store.database import Store


def check_edit(store: Store, hold: Hold, edited: Object) -> Facts:
    """Refuse now, while the hold can still be answered, what the run would refuse later."""
    if hold.question.reason in PROMPTS:
        raise UsageError(f"{hold.id} asks for a {hold.question.reason}; there is nothing to edit.")
    options = _options_of(store, hold)
    places = store.places.for_run(options)
    environment = Environment(places, load_config(places), options)
    if request := hold.question.facts.request:
        environment.tool_answers.update(request.answers or {})
    effect = find_effect(hold.question.effect)
    # A program's unknown options are ignored. A person's is a slip that changes what is sent.
    known = getattr(effect.payload, "__struct_fields__", ())
    if unknown := [key for key in edited if key not in (*known, *hold.question.input)]:
        raise UsageError(
            f"the edit was not accepted: {effect.name} has no field {unknown[0]!r}. "
            f"It has {', '.join(known)}."
        )
    original = hold.question.input
    bodies.check_still_json(original, edited)
    # The literal is the run's alone, so any value will do for what the masks hide.
    trial = Call(effect, with_masks_as(original, "hidden"), hold.position)
    rules = _policy_of(store, hold).rules
    try:
        trial.revise(edited)
        trial.check_masks()
        sent = unmasked(edited, original, original | hold.question.behind_masks)
        facts = Call(effect, sent, hold.position).describe(environment)
        if facts.request and facts.request.unfinished:
            raise UsageError(f"the edit was not accepted. {facts.request.unfinished}")
        if refusal := Judge(rules, options.grants).verdict(facts).refusal:
            raise refusal
    except EffectError as error:
        reason = error.message if error.type == "policy_denied" else error
        raise UsageError(f"the edit was not accepted: {reason}") from error
    return facts


def with_command(payload: Any, line: str, edited: str) -> Any:
    """The payload with `edited` wherever it has the command `line`."""
    if isinstance(payload, dict):
        return {key: with_command(value, line, edited) for key, value in payload.items()}
    return edited if payload == line else payload


def pattern_choices(store: Store, hold: Hold) -> list[patterns.RuleChoice]:
    """A rule on a command or a file is for the run's workspace, since its words mean other things
    in another."""
    options, facts = _options_of(store, hold), hold.question.facts
    choices = patterns.choices(facts, _policy_of(store, hold))
    if not isinstance(facts.subject, ShellCommand | FileAccess):
        return choices
    folder = Path(options.workspace)
    if folder.is_relative_to(Path.home()):
        folder = "~" / folder.relative_to(Path.home())
    return [
        patterns.RuleChoice(label, [replace(rule, workspace=str(folder)) for rule in rules])
        for label, rules in choices
    ]


def allow_pattern(
    store: Store, hold: Hold, approval: Decision, rules: list[Rule], *, save: bool
) -> None:
    """Approve `hold`, and let `rules` stand for the rest of its run, or for good."""
    options = _options_of(store, hold)
    places = store.places.for_run(options)
    are_allows = all(
        rule.decision == "allow" and rule.holds_in(options.workspace) for rule in rules
    )
    if not (are_allows and patterns.covers(rules, hold.question.facts, _policy_of(store, hold))):
        raise UsageError("the pattern must be an allow rule that covers this call.")
    if save:
        # A rule that a run refuses would keep every later run from starting.
        check_rules(rules, Environment(places, load_config(places), options))
    with store.transaction():
        holds.decide_first(store, hold.id, approval)
        for rule in rules:
            holds.add_run_rule(store, hold.run, rule)
        if save:
            patterns.save(places.policy_file, *rules)


def _options_of(store: Store, hold: Hold) -> Options:
    options = runs.options_of(store, runs.get_run(store, hold.run))
    assert options is not None
    return options


def _policy_of(store: Store, hold: Hold) -> Policy:
    options = _options_of(store, hold)
    standing = standing_rules(store.places.for_run(options), options)
    return Policy(standing + run_rules(store, hold.run))
