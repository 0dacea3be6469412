"""The gate step: applies the policy to a call, and holds it for a person when that says ask."""

import hmac
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from anyruntime.broker.call import Call, signature
from anyruntime.broker.cautions import Cautions
from anyruntime.broker.context import Context
from anyruntime.gate.policy import Policy, Verdict, run_rules
from anyruntime.gate.rules import Rule
from anyruntime.model.errors import EffectError, Halt
from anyruntime.model.values import Object, canonical, dumps, loads
from anyruntime.store import holds, intents
from anyruntime.store.chunks import brief
from anyruntime.store.holds import Decision, Hold, Question, Reason

POLL_SECONDS = 0.05

_SKIPPED = {"assumed": True, "dryRun": True}
_REDIRECTED = "The server redirected the last request here."
_UNKNOWN = "The run ended while this was being sent, so it may or may not have happened."


class Gatekeeper:
    def __init__(self, context: Context, standing_rules: list[Rule]) -> None:
        self._context = context
        self._store = store = context.store
        self._standing_rules = standing_rules
        self._reload_policy()
        self.cautions = Cautions(context)
        self.open_intents = intents.open_intents(store, context.run.no)
        self._placed: dict[str, Hold] = {}
        """Holds that the program has yet to reach: from before a resume, or later in a batch."""
        for hold in holds.unclosed(store, context.run.id):
            if hold.question.reason in holds.PROMPTS:
                holds.close(store, hold.id)
            else:
                self._placed[hold.position] = hold

    def _reload_policy(self) -> None:
        self._policy = Policy(self._standing_rules + run_rules(self._store, self._context.run.id))

    def admit(self, call: Call[Any]) -> None:
        """Return if the call may go on, which `meta.assumed` limits to pretending."""
        if self.open_intents.pop(call.position, None):
            call.was_cut_off = True
            call.alongside.append(partial(self._settle, call))
            self._ask(call, "outcome_unknown", _UNKNOWN)
            return
        if self._placed and (earlier := self._earlier_hold(call)) and self._answer(earlier):
            self._act_on(call, earlier)
            return
        verdict = self._policy.judge(call.facts)
        if verdict.decision == "deny":
            self.withdraw_hold(call)
            raise _refusal(call, verdict)
        if call.is_write and self._context.options.dry_run:
            call.meta.update(_SKIPPED)
        elif concern := self._concern(call, verdict):
            self._ask(call, *concern)
        elif earlier := self._placed.get(call.position):
            # A new rule covers it. Deciding, not closing, lets a person who was faster win.
            rule = verdict.rule.label if verdict.rule else "reads pass"
            holds.decide(self._store, earlier.id, Decision("approve", rule=rule))
            self._act_on(call, earlier)
        elif verdict.rule:
            call.meta["approval"] = _by_rule("allow", verdict)

    def passes_unasked(self, call: Call[Any]) -> bool:
        if call.position in self._placed or call.position in self.open_intents:
            return False
        verdict = self._policy.judge(call.facts)
        return verdict.decision == "allow" and not self._concern(call, verdict)

    def _concern(
        self, call: Call[Any], verdict: Verdict, writes_ahead: int = 0
    ) -> tuple[Reason, str] | None:
        caution = self.cautions.about(call, writes_ahead)
        if caution or verdict.decision != "ask":
            return caution
        notes = (call.is_hop and _REDIRECTED, verdict.rule and f"Asked by {verdict.rule.label}")
        return "approval", " ".join(note for note in notes if note)

    def place_together(self, calls: Sequence[Call[Any]], batch: str) -> None:
        """Place the holds of a batch's described calls now, so that they can be read as a list."""
        if self._context.front_end.on_ask == "deny" or self._context.options.dry_run:
            return
        paths, writes_ahead = set(), 0
        with self._store.transaction():
            for call in calls:
                verdict = self._policy.judge(call.facts)
                if verdict.decision == "deny":
                    continue
                concern = self._concern(call, verdict, writes_ahead)
                writes_ahead += call.is_write
                # An earlier item changes that file, so this one's diff is not known yet.
                path = call.facts.binding.get("path")
                is_known = call.position in self._placed or call.position in self.open_intents
                if concern and not is_known and path not in paths:
                    self._placed[call.position] = self.place(call, *concern, batch=batch)
                paths.update([path] if path else [])

    def place(
        self, call: Call[Any], reason: Reason, note: str = "", batch: str | None = None
    ) -> Hold:
        spans = [span.envelope["name"] for span in self._context.journal.open_spans]
        shown = call.masked(call.sent)
        question = Question(
            call.effect.name, reason, shown, self._digest(call), call.facts, note, spans, batch
        )
        return holds.place(self._store, self._context.run.id, call.position, question)

    def wait(self, hold: Hold, is_over: Callable[[], bool] = lambda: False) -> Decision | None:
        """Block until someone answers `hold`, or until `is_over`."""
        stop = self._context.stop
        with stop.waiting_for_person():
            self._context.front_end.held(hold)
            while not (answer := self._answer(hold)) and not is_over():
                stop.sleep(POLL_SECONDS)
        return answer

    def _ask(self, call: Call[Any], reason: Reason, note: str) -> None:
        hold = self._earlier_hold(call) or self.place(call, reason, note)
        on_ask = self._context.front_end.on_ask
        if on_ask == "deny":
            refusal = Decision("deny", "nobody is there to approve it", rule="--on-ask deny")
            holds.decide(self._store, hold.id, refusal)
        elif on_ask == "wait" and not self._answer(hold):
            self.wait(hold)
        elif not self._answer(hold):
            self._context.front_end.held(hold)
            raise Halt("parked", "Parked", f"{call.facts.action} waits as {hold.id}")
        self._act_on(call, hold)

    def _act_on(self, call: Call[Any], hold: Hold) -> None:
        answer = self._answer(hold)
        assert answer is not None
        self._placed.pop(call.position, None)
        self._reload_policy()
        call.hold_id = hold.id
        call.alongside.append(partial(holds.close, self._store, hold.id))
        call.meta["approval"] = approval = _approval(hold, answer)
        if answer.decision == "approve":
            self._check_unchanged(call, hold.question.facts.binding)
            if answer.edited is not None:
                call.revise(answer.edited)
                self._check_edit(call, answer)
        if call.edit is not None:
            approval["edited"] = call.masked(call.sent)
        if answer.decision == "done":
            call.meta["assumed"] = True
        elif answer.decision == "deny":
            raise _denial(hold, answer)

    def _check_unchanged(self, call: Call[Any], shown: Object | None) -> None:
        now = call.describe(self._context).binding
        # Compared as JSON, which is how a hold outlives its process.
        if loads(dumps(now)) != loads(dumps(shown)):
            what = f"the file {now['path']}" if "path" in now else "what it acts on"
            raise EffectError(
                "approval_stale", f"{what} changed while the call was held; nothing was done"
            )

    def _check_edit(self, call: Call[Any], answer: Decision) -> None:
        call.meta["approval"]["edited"] = call.masked(call.sent)
        self._context.check_capability(call.describe(self._context))
        verdict = self._policy.judge(call.facts)
        if verdict.decision == "deny":
            raise _refusal(call, verdict)
        if answer.edited_binding is not None:
            self._check_unchanged(call, answer.edited_binding)
        if call.is_write and self._context.options.dry_run:
            call.meta.update(_SKIPPED)

    def declare_intent(self, call: Call[Any]) -> None:
        """Use up the decision and put the intent on disk, as one step."""
        name, shown = call.effect.name, call.masked(call.sent)
        intent = intents.Intent(
            name,
            call.facts.action,
            brief(shown),
            signature(name, shown),
            call.meta.get("approval"),
            call.edit,
        )
        with self._store.transaction(durable=True):
            if call.hold_id:
                holds.close(self._store, call.hold_id)
            intents.declare(self._store, self._context.run.no, call.position, intent)
        call.alongside.append(partial(self._settle, call))

    def _settle(self, call: Call[Any]) -> None:
        intents.settle(self._store, self._context.run.no, call.position)

    def _answer(self, hold: Hold) -> Decision | None:
        return holds.answer_to(self._store, hold.id)

    def _earlier_hold(self, call: Call[Any]) -> Hold | None:
        """The hold placed for this position, if it was for this very payload."""
        hold = self._placed.get(call.position)
        if hold and hold.question.digest != self._digest(call):
            self.withdraw_hold(call)
            return None
        return hold

    def withdraw_hold(self, call: Call[Any]) -> None:
        if hold := self._placed.pop(call.position, None):
            holds.close(self._store, hold.id)

    def _digest(self, call: Call[Any]) -> str:
        key = bytes.fromhex(self._store.setting("digest_key"))
        return hmac.new(key, canonical([call.effect.name, call.sent]), "sha256").hexdigest()


def _by_rule(decision: str, verdict: Verdict) -> Object:
    assert verdict.rule is not None
    return {"decision": decision, "by": "rule", "rule": verdict.rule.label}


def _refusal(call: Call[Any], verdict: Verdict) -> EffectError:
    approval = call.meta.setdefault("approval", {})
    approval.update(_by_rule("deny", verdict))
    return EffectError("policy_denied", f"{call.facts.action} is denied by {approval['rule']}")


def _approval(hold: Hold, answer: Decision) -> Object:
    approval = {
        "decision": "allow" if answer.decision == "approve" else answer.decision,
        "by": "rule" if answer.rule else "user",
        "rule": answer.rule,
        "reason": answer.reason,
        "waitedMs": max(0, int((answer.at - hold.created_at) * 1000)),
    }
    return {name: value for name, value in approval.items() if value is not None}


def _denial(hold: Hold, answer: Decision) -> EffectError:
    action = hold.question.facts.action
    reason = f": {answer.reason}" if answer.reason else ""
    if hold.question.reason == "outcome_unknown":
        message = f"{action} may or may not have happened, and was not sent again{reason}"
        return EffectError("outcome_unknown", message, uncertain=True)
    return EffectError("approval_denied", f"{action} was denied{reason}")
