"""Acting on a run from outside it. All of it goes through the store."""

from anyruntime.call import Call
from anyruntime.config import load_config
from anyruntime.drivers.starts import why_not_resumable
from anyruntime.effects import find_effect
from anyruntime.environment import Environment
from anyruntime.gate.policy import standing_rules
from anyruntime.gate.rules import Rule
from anyruntime.gate.verdict import Judge, run_rules
from anyruntime.model.errors import EffectError, UsageError
from anyruntime.model.facts import Facts
from anyruntime.model.holds import PROMPTS, Decision, Hold
from anyruntime.model.masks import with_masks_as
from anyruntime.model.runs import RESUMABLE, RunSummary
from anyruntime.model.values import Object, parse
from anyruntime.places import Places
from anyruntime.store import holds, mailbox, runs
from anyruntime.store.database import Store


def approve(store: Store, hold: Hold, edited: Object | None = None) -> None:
    answer = Decision("approve")
    if edited is not None and edited != hold.question.input:
        binding = check_edit(store, hold, edited).binding
        answer = Decision("approve", edited=edited, edited_binding=binding)
    holds.decide_first(store, hold.id, answer)


def deny(store: Store, hold: Hold, reason: str | None = None) -> None:
    holds.decide_first(store, hold.id, Decision("deny", reason or None))


def mark_done(store: Store, hold: Hold) -> None:
    if hold.question.reason != "outcome_unknown":
        raise UsageError(f"{hold.id} was never sent, so it cannot be done. Approve or deny it.")
    holds.decide_first(store, hold.id, Decision("done"))


def parse_edit(text: str) -> Object:
    try:
        edited = parse(text.strip())
    except ValueError as error:
        raise UsageError(f"the edit is not valid JSON: {error}") from error
    if not isinstance(edited, dict):
        raise UsageError("the edit must be a JSON object, like the hold's `input`.")
    return edited


def check_edit(store: Store, hold: Hold, edited: Object) -> Facts:
    """Refuse now, while the hold can still be answered, what the run would refuse later."""
    if hold.question.reason in PROMPTS:
        raise UsageError(f"{hold.id} asks for a {hold.question.reason}; there is nothing to edit.")
    options = runs.options_of(store, runs.get_run(store, hold.run))
    assert options is not None
    places = options.places(store.places)
    environment = Environment(places, load_config(places), options)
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
        if refusal := Judge(rules, options.grants).verdict(facts).refusal:
            raise refusal
    except EffectError as error:
        reason = error.message if error.type == "policy_denied" else error
        raise UsageError(f"the edit was not accepted: {reason}") from error
    return facts


def allow_pattern(store: Store, hold: Hold, rule: Rule, save_in: Places | None = None) -> None:
    """Approve `hold`, and let `rule` stand for the rest of its run, or for good."""
    if rule.decision != "allow" or not rule.matches(hold.question.facts):
        raise UsageError("the pattern must be an allow rule that covers this call.")
    with store.transaction():
        holds.decide_first(store, hold.id, Decision("approve"))
        holds.add_run_rule(store, hold.run, rule)
        if save_in:
            from anyruntime.gate import patterns

            patterns.save(save_in.policy_file, rule)


def send(store: Store, run: RunSummary, text: str) -> None:
    _require_unfinished(run)
    if not run.is_live and (why := why_not_resumable(run, runs.options_of(store, run))):
        raise UsageError(f"{run.id} would never read that: {why}.")
    mailbox.post(store, run.no, {"kind": "inject", "text": text})


def stop(store: Store, run: RunSummary, *, hard: bool) -> None:
    """A soft stop is mail, which the program may heed. A hard one ends the run at once."""
    _require_unfinished(run)
    with store.transaction():
        if not hard:
            mailbox.post(store, run.no, {"kind": "break", "hard": False})
        elif runs.get_run(store, run.id).is_live:
            runs.update_run(store, run.no, stop_requested=1)
        else:
            holds.close_all(store, run.id)
            runs.update_run(store, run.no, status="interrupted", error_type="Interrupted")


def _require_unfinished(run: RunSummary) -> None:
    if run.origin == "import" or not (run.is_live or run.status in RESUMABLE):
        raise UsageError(f"{run.id} has finished ({run.status}), so nothing would read that.")
