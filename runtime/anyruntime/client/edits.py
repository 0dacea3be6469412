"""Checking a person's edit or pattern against a hold. Apart, because it loads every effect."""

from anyruntime.call import Call
from anyruntime.config import load_config
from anyruntime.effects import find_effect
from anyruntime.environment import Environment
from anyruntime.gate.policy import standing_rules
from anyruntime.gate.rules import Rule
from anyruntime.gate.verdict import Judge, run_rules
from anyruntime.model.errors import EffectError, UsageError
from anyruntime.model.facts import Facts
from anyruntime.model.holds import PROMPTS, Decision, Hold
from anyruntime.model.masks import with_masks_as
from anyruntime.model.values import Object
from anyruntime.places import Places
from anyruntime.store import holds, runs
from anyruntime.store.database import Store


def check_edit(store: Store, hold: Hold, edited: Object) -> Facts:
    """Refuse now, while the hold can still be answered, what the run would refuse later."""
    if hold.question.reason in PROMPTS:
        raise UsageError(f"{hold.id} asks for a {hold.question.reason}; there is nothing to edit.")
    options = runs.options_of(store, runs.get_run(store, hold.run))
    assert options is not None
    places = store.places.for_run(options)
    environment = Environment(places, load_config(places), options)
    environment.tool_answers.update(hold.question.facts.preview.get("answers", {}))
    effect = find_effect(hold.question.effect)
    # A program's unknown options are ignored. A person's is a slip that changes what is sent.
    known = getattr(effect.payload, "__struct_fields__", ())
    if unknown := [key for key in edited if key not in (*known, *hold.question.input)]:
        raise UsageError(
            f"the edit was not accepted: {effect.name} has no field {unknown[0]!r}. "
            f"It has {', '.join(known)}."
        )
    # The literal is the run's alone, so any value will do for what the masks hide.
    trial = Call(effect, with_masks_as(hold.question.input, "hidden"), hold.position)
    rules = standing_rules(places, options) + run_rules(store, hold.run)
    try:
        trial.revise(edited)
        trial.check_masks()
        facts = Call(effect, edited, hold.position).describe(environment)
        if unfinished := facts.preview.get("unfinished"):
            raise UsageError(f"the edit was not accepted. {unfinished}")
        if refusal := Judge(rules, options.grants).verdict(facts).refusal:
            raise refusal
    except EffectError as error:
        reason = error.message if error.type == "policy_denied" else error
        raise UsageError(f"the edit was not accepted: {reason}") from error
    return facts


def allow_pattern(
    store: Store, hold: Hold, approval: Decision, rule: Rule, save_in: Places | None = None
) -> None:
    """Approve `hold`, and let `rule` stand for the rest of its run, or for good."""
    if rule.decision != "allow" or not rule.matches(hold.question.facts):
        raise UsageError("the pattern must be an allow rule that covers this call.")
    with store.transaction():
        holds.decide_first(store, hold.id, approval)
        holds.add_run_rule(store, hold.run, rule)
        if save_in:
            from anyruntime.gate import patterns

            patterns.save(save_in.policy_file, rule)
