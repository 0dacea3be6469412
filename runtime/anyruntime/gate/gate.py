"""The gate of a run: acts on each call's verdict, and on what a person decides about it."""

import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import msgspec

from anyruntime.auth.misplaced import without_secrets
from anyruntime.call import Call
from anyruntime.environment import Environment
from anyruntime.gate.applying import Applier
from anyruntime.gate.budgets import Budgets
from anyruntime.gate.duplicates import duplicate_key
from anyruntime.gate.holds import RunHolds
from anyruntime.gate.planning import MarkOf, Planner
from anyruntime.gate.policy import LiveRules
from anyruntime.gate.repeats import Repeats
from anyruntime.gate.rules import Rule
from anyruntime.gate.verdict import Concern, Judge, Safeguard, Verdict, run_rules
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Binding, Facts
from anyruntime.model.front_end import OnAsk
from anyruntime.model.holds import Decision, Hold, Intent
from anyruntime.model.record import Approval, Record, Title
from anyruntime.model.runs import RunSummary
from anyruntime.model.titles import title_of
from anyruntime.model.values import dumps, loads
from anyruntime.store import holds, ledger, runs
from anyruntime.store.chunks import brief
from anyruntime.store.database import Store
from anyruntime.store.journal import Journal

_CUT_OFF = Concern(
    "outcome_unknown",
    "The run ended while this was being sent, so it may or may not have happened.",
)


class Gate:
    """Lets a call through, refuses it or holds it. It never waits: its caller does."""

    def __init__(
        self,
        environment: Environment,
        run: RunSummary,
        journal: Journal,
        rules: LiveRules | None,
        on_ask: OnAsk,
        mark_of: MarkOf,
    ) -> None:
        """A replay has no `rules`."""
        self._environment = environment
        self._options, self._scrubber = environment.options, environment.scrubber.for_record
        self._store: Store = journal.store
        self._run, self._journal = run, journal
        self._live_rules, self._rules = rules, rules.rules if rules else []
        self._has_new_rules = False
        self._on_ask = on_ask
        self.holds = RunHolds(self._store, run, journal, self._scrubber)
        plan, means = self._options.plan, (self.holds, self._scrubber, mark_of)
        queue = runs.get_run(self._store, plan.run) if plan and self._options.queued_by else None
        self._repeats = Repeats(self._store, run, queue)
        self._planner = Planner(journal, self.holds, environment, mark_of)
        self._applier = Applier(self._store, run.id, plan, *means) if plan else None
        self._safeguards: list[Safeguard] = [
            *filter(None, [self._applier]),
            self._repeats,
            Budgets(
                self._options, journal, can_resume=run.abilities.can_resume and on_ask != "deny"
            ),
        ]
        if self._options.guard or environment.config.gate.guard:
            from anyruntime.gate.guard import Guard

            self._safeguards.append(Guard(environment, self._store, run, self._rules_in_force))
        self._judge = self._new_judge()
        self._cut_off = ledger.open_intents(self._store, run.no)
        self._in_flight: set[str] = set()

    def _rules_in_force(self) -> list[Rule]:
        return self._rules + run_rules(self._store, self._run.id)

    def _new_judge(self) -> Judge:
        return Judge(self._rules_in_force(), self._options.grants, self._safeguards)

    def allow_for_run(self, rule: Rule) -> None:
        """Let an approval stand for the like calls that follow, where its card said so."""
        holds.add_run_rule(self._store, self._run.id, msgspec.to_builtins(rule))
        self._judge = self._new_judge()

    def _verdict(self, call: Call[Any], writes_ahead: int = 0) -> Verdict:
        if not call.facts.housekeeping:
            self._follow_policy()
        return self._judge.verdict(call.facts, call, writes_ahead + len(self._in_flight))

    def _follow_policy(self) -> None:
        if self._live_rules and self._live_rules.refresh():
            self._rules, self._has_new_rules = self._live_rules.rules, True
            self._judge = self._new_judge()

    def approve_by_new_rules(self, held: Iterable[Call[Any]]) -> None:
        """If policy.toml has changed, approve each held call that would no longer ask."""
        self._follow_policy()
        if not self._has_new_rules:
            return
        self._has_new_rules, writes_ahead = False, 0
        for call in held:
            if call.hold and call.hold.question.reason == "approval":
                decision, rule, *_ = self._verdict(call, writes_ahead)
                if decision == "allow" and rule:
                    holds.decide(self._store, call.hold.id, Decision("approve", rule=rule.label))
                    writes_ahead += call.is_write

    def verdict_on(self, facts: Facts) -> Verdict:
        """What the rules would say of a call that nobody makes."""
        return self._judge.verdict(facts)

    def check(self, call: Call[Any]) -> None:
        """Work out the call's facts, and check its capability."""
        # Its key is made already, so a replay, which knows no secrets, still matches it.
        call.input = self._scrubber.value(call.input)
        if self._applier:
            self._applier.match(call)
        intent = self._cut_off.get(call.position)
        if intent and intent.edited is not None:
            call.revise(intent.edited)
        try:
            call.describe(self._environment)
            if refusal := self._judge.lacking_capability(call.facts, call):
                raise refusal
        except EffectError:
            # A write that may have happened is for a person to settle, whatever is wrong now.
            if not intent:
                call.input = without_secrets(call.input)
                self.holds.withdraw(call)
                raise

    def admit(self, call: Call[Any]) -> bool:
        """False while the call is held; ask again once its hold is decided. Raises a refusal.

        A new hold always gives False, however soon a person decides it, so that the driver can
        look whether its caller has left or cancelled in the meantime.
        """
        earlier = self.holds.open.get(call.position)
        hold = call.hold = call.hold or self._hold_for(call)
        if hold is None:
            return True
        if self._on_ask == "deny":
            why = "nobody is there to approve it"
            if hold.question.reason == "budget":
                why += f". {hold.question.note}"
            holds.decide(self._store, hold.id, Decision("deny", why, rule="--on-ask deny"))
        elif not (earlier and earlier.id == hold.id):
            return False
        if decision := self.holds.decision(hold):
            self._note_ruling(call)
            self._act_on(call, hold, decision)
        return decision is not None

    def _note_ruling(self, call: Call[Any]) -> None:
        """Record what the rules alone decided, so that `policy try` can compare a draft with it."""
        ruling = Judge(self._rules, ()).verdict(call.facts).decision
        call.meta.ruling = None if ruling == "ask" else ruling

    def _hold_for(self, call: Call[Any]) -> Hold | None:
        earlier, applier = self.holds.placed_for(call), self._applier
        if self._cut_off.pop(call.position, None):
            call.was_cut_off = call.has_intent = True
            return earlier or self.holds.place(call, _CUT_OFF)
        if earlier and self.holds.decision(earlier):
            return earlier
        verdict = self._verdict(call)
        if applier and applier.settles(call, verdict):
            self._note_ruling(call)
            self.holds.withdraw(call)
            return None
        if verdict.refusal:
            self.holds.withdraw(call)
            raise _refused(call, verdict)
        if self._skips(call, verdict.concern):
            return None
        if self._belongs_in_queue(call, verdict):
            if why_not := self._planner.why_not_queued(call):
                return earlier or self.holds.place(call, self._explained(call, verdict, why_not))
            self.holds.withdraw(call)
            self._note_ruling(call)
            self._planner.queue(call, self._explained(call, verdict))
            return None
        if verdict.decision == "ask":
            return earlier or self.holds.place(call, self._explained(call, verdict))
        rule = verdict.rule and verdict.rule.label
        if earlier:
            # A new rule covers it. Deciding, not closing, lets a person who was faster win.
            holds.decide(self._store, earlier.id, Decision("approve", rule=rule or "reads pass"))
        elif rule:
            call.meta.approval = Approval("allow", "rule", rule)
        return earlier

    def _belongs_in_queue(self, call: Call[Any], verdict: Verdict) -> bool:
        """Once one write is queued, those that a rule allows follow it, so that the order holds."""
        if not (self._options.queue and call.is_write and call.effect.can_queue):
            return False
        return not call.meta.hosted and (verdict.decision == "ask" or self._planner.has_queued)

    def _explained(self, call: Call[Any], verdict: Verdict, more: str = "") -> Concern:
        unplanned = self._applier.difference(call) if self._applier else ""
        notes = (verdict.concern.note, unplanned, self._repeats.remark(call), more)
        return verdict.concern._replace(note=" ".join(filter(None, notes)))

    def _skips(self, call: Call[Any], concern: Concern) -> bool:
        if call.is_write and self._options.dry_run:
            call.meta.assumed = call.meta.dry_run = True
            self._note_ruling(call)
            self._planner.plan(call, concern)
        return call.meta.dry_run

    def _act_on(self, call: Call[Any], hold: Hold, decision: Decision) -> None:
        self.holds.open.pop(call.position, None)
        self._judge = self._new_judge()
        call.alongside.append(partial(holds.close, self._store, hold.id))
        call.meta.approval = approval = _approval(hold, decision)
        try:
            if decision.decision == "approve":
                self._check_approved(call, hold, decision)
            elif decision.decision == "done":
                call.meta.assumed = True
            else:
                raise _denial(hold, decision)
        finally:
            approval.edited = None if call.edit is None else call.shown

    def _check_approved(self, call: Call[Any], hold: Hold, decision: Decision) -> None:
        self._check_unchanged(call, hold.question.facts.binding)
        if decision.edited is not None:
            call.revise(decision.edited)
            call.check_masks()
            call.describe(self._environment)
        # The rules have yet to see an edit, and have not been asked about a second sending.
        if (decision.edited is not None or call.was_cut_off) and (
            verdict := self._verdict(call)
        ).refusal:
            raise _refused(call, verdict)
        if decision.edited_binding is not None:
            self._check_unchanged(call, decision.edited_binding)
        self._skips(call, Concern())

    def _check_unchanged(self, call: Call[Any], shown: Binding) -> None:
        now = call.describe(self._environment).binding
        # Compared as JSON, which is how a hold outlives its process.
        bound = (call.effect.bound_part(call, each) for each in (now, shown))
        scrubbed = [loads(dumps(self._scrubber.value(each))) for each in bound]
        if scrubbed[0] != scrubbed[1]:
            what = f"the file {now.path}" if now.path else "what it acts on"
            raise EffectError(
                "approval_stale", f"{what} changed while the call was held; nothing was done"
            )

    def would_pass(self, call: Call[Any]) -> bool:
        """Whether a checked call would go through at once."""
        return not self._is_known(call) and self._verdict(call).decision == "allow"

    def _is_known(self, call: Call[Any]) -> bool:
        return call.position in self.holds.open or call.position in self._cut_off

    def hold_together(self, calls: Sequence[Call[Any]], batch: str) -> None:
        """Place the holds of a batch's checked calls now, so that they can be read as a list."""
        if self._on_ask == "deny" or self._options.dry_run or self._options.queue or self._applier:
            return
        paths, writes_ahead = set(), 0
        with self._store.transaction():
            for call in calls:
                verdict = self._verdict(call, writes_ahead)
                if verdict.refusal:
                    continue
                writes_ahead += call.is_write
                # An earlier item changes that file, so this one's diff is not known yet.
                # The guard's note names the host, and it asks about each only once.
                is_guarded = verdict.concern.reason == "guard"
                path = verdict.concern.note if is_guarded else call.facts.binding.path
                if verdict.decision == "ask" and not self._is_known(call) and path not in paths:
                    self.holds.place(call, self._explained(call, verdict), batch)
                paths.update([path] if path else [])

    def declare_intent(self, call: Call[Any]) -> None:
        """Use up the decision and put the intent on disk, as one step."""
        if self._applier:
            self._applier.follow_files(call)
        name, shown = call.effect.name, call.shown
        same = call.effect.repeat_key(shown, self._store.blobs)
        intent = Intent(
            name,
            call.facts.action,
            brief(self._scrubber.value(shown)),
            same,
            self._scrubber.value(call.meta.approval),
            call.edit,
            self.title(call),
            time.time(),
        )
        with self._store.transaction(durable=True):
            if call.hold:
                holds.close(self._store, call.hold.id)
            self.spend_step(call)
            self._journal.ledger.declare(
                call.position, intent, duplicate_key(same, call.facts), again=call.has_intent
            )
        if not call.facts.exempt:
            self._in_flight.add(call.position)
        call.has_intent = True

    def title(self, call: Call[Any]) -> Title:
        return title_of(*self._scrubber.value((call.facts, call.shown)))

    def spend_step(self, call: Call[Any]) -> None:
        """Use up the write's step of a plan, if it has one."""
        if self._applier:
            self._applier.spend(call)

    def unreached_steps(self) -> list[int]:
        """The approved steps of a plan that the run never came to."""
        return self._applier.unreached() if self._applier else []

    def note(self, call: Call[Any], record: Record) -> None:
        """The call is on record, or was served from one."""
        self._in_flight.discard(call.position)
        self._planner.note(record)
        for safeguard in self._safeguards:
            safeguard.note(call, record)


def _refused(call: Call[Any], verdict: Verdict) -> EffectError:
    assert verdict.refusal is not None
    if verdict.rule:
        approval = call.meta.approval = call.meta.approval or Approval("deny", "rule")
        approval.decision, approval.by, approval.rule = "deny", "rule", verdict.rule.label
    return verdict.refusal


def _approval(hold: Hold, decision: Decision) -> Approval:
    return Approval(
        "allow" if decision.decision == "approve" else decision.decision,
        "rule" if decision.rule else "user",
        decision.rule,
        decision.reason,
        waited_ms=max(0, int((decision.at - hold.created_at) * 1000)),
        via=decision.via,
        who=decision.who,
        at=None if decision.rule else round(decision.at, 3),
    )


def _denial(hold: Hold, decision: Decision) -> EffectError:
    action = hold.question.facts.action
    reason = f": {decision.reason}" if decision.reason else ""
    if hold.question.reason == "outcome_unknown":
        message = f"{action} may or may not have happened, and was not sent again{reason}"
        return EffectError("outcome_unknown", message, uncertain=True)
    return EffectError("approval_denied", f"{action} was denied{reason}")
