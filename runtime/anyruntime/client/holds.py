"""Listing what waits for a person, and answering it. The first decision wins."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from anyruntime.client import bodies
from anyruntime.client.subject import Subject
from anyruntime.gate.duplicates import with_duplicates
from anyruntime.model.errors import UsageError
from anyruntime.model.facts import Facts, ShellCommand
from anyruntime.model.holds import Decision, Hold
from anyruntime.model.values import Object, dumps, parse
from anyruntime.posix.system import login_name
from anyruntime.store import holds, runs


class Edit(NamedTuple):
    """A payload to send in place of the held one, as `Holds.check_edit` accepted it."""

    payload: Object
    facts: Facts


@dataclass(frozen=True)
class Approve:
    """Send the call, or an edit of it."""

    edit: Edit | None = None


@dataclass(frozen=True)
class Refuse:
    """Refuse the call. The program is told `reason`."""

    reason: str | None = None


@dataclass(frozen=True)
class MarkDone:
    """Record that a write whose outcome is unknown did happen, and send nothing."""


Answer = Approve | Refuse | MarkDone


class Holds(Subject):
    """The holds of every run. A decision goes through the store, wherever the run is."""

    def pending(self, run_id: str | None = None) -> list[Hold]:
        return [self.afresh(hold) for hold in holds.pending(self._store, run_id)]

    def approved(self, run_id: str | None = None) -> list[Hold]:
        """Approved, and not yet sent: their runs have to be resumed, or to come to them."""
        return [self.afresh(hold) for hold in holds.approved(self._store, run_id)]

    def approved_ids(self) -> list[str]:
        """Cheap enough to poll."""
        return holds.approved_ids(self._store)

    def afresh(self, hold: Hold) -> Hold:
        """With what other runs have done about the same write by now."""
        return with_duplicates(self._store, hold)

    def pending_runs(self) -> dict[str, str]:
        """The run of each pending hold, by hold id: cheap enough to poll."""
        return holds.pending_runs(self._store)

    def find(self, reference: str) -> Hold:
        """A pending hold, by id or unique prefix."""
        runs.notice_crashes(self._store)
        return holds.find_pending(self._store, reference)

    def is_answered(self, hold: Hold) -> bool:
        return holds.answer_to(self._store, hold.id) is not None

    def decide(self, hold: Hold, answer: Answer) -> None:
        """Raises UsageError if someone else was first."""
        runs.notice_crashes(self._store)
        holds.decide_first(self._store, hold.id, self._signed(_decision(hold, answer)))

    def _signed(self, decision: Decision) -> Decision:
        return replace(decision, via=self._connection.via, who=login_name())

    def decide_together(self, answers: Iterable[tuple[Hold, Answer]]) -> None:
        """All or nothing, so that a list that has gone stale decides no part of itself."""
        with self._store.transaction():
            for hold, answer in answers:
                self.decide(hold, answer)

    def check_edit(self, hold: Hold, text: str) -> Edit | None:
        """Refuse now what the run would refuse later. None if the JSON `text` changes nothing."""
        from anyruntime.client.edits import check_edit

        try:
            payload = parse(text.strip())
        except ValueError as error:
            raise UsageError(f"the edit is not valid JSON: {error}") from error
        if not isinstance(payload, dict):
            raise UsageError("the edit must be a JSON object, like the hold's `input`.")
        if payload == hold.question.input:
            return None
        return Edit(payload, check_edit(self._store, hold, payload))

    def check_command(self, hold: Hold, line: str) -> Edit | None:
        """As `check_edit`, for the text of a held command."""
        from anyruntime.client.edits import with_command

        question = hold.question
        assert isinstance(question.facts.subject, ShellCommand)
        edited = with_command(question.input, question.facts.subject.line, line)
        return self.check_edit(hold, dumps(edited))

    def check_body(self, hold: Hold, shown: Object, text: str) -> Edit | None:
        """As `check_edit`, for the body of a held request. `shown` has any earlier edit."""
        return self.check_edit(hold, dumps(bodies.with_body(shown, hold.question.input, text)))

    def pattern_choices(self, hold: Hold) -> dict[str, str]:
        """By label, rules that would allow this call, as TOML for a person to edit."""
        from anyruntime.client.edits import pattern_choices
        from anyruntime.gate.patterns import all_to_text

        return {label: all_to_text(rules) for label, rules in pattern_choices(self._store, hold)}

    def propose_pattern(self, hold: Hold) -> str:
        """The first of `pattern_choices`, which is a narrow one."""
        return next(iter(self.pattern_choices(hold).values()))

    def allow_pattern(self, hold: Hold, text: str, *, save: bool = False) -> None:
        """Approve `hold`, and let the rules in `text` stand for its run, or for good."""
        from anyruntime.client.edits import allow_pattern
        from anyruntime.gate.patterns import all_from_text

        rules = all_from_text(text, "policy.toml" if save else "this run")
        allow_pattern(self._store, hold, self._signed(Decision("approve")), rules, save=save)


def _decision(hold: Hold, answer: Answer) -> Decision:
    match answer:
        case Approve(Edit(payload, facts)):
            return Decision("approve", edited=payload, edited_binding=facts.binding)
        case Approve():
            return Decision("approve")
        case Refuse(reason):
            return Decision("deny", reason or None)
        case MarkDone() if hold.question.reason == "outcome_unknown":
            return Decision("done")
    raise UsageError(f"{hold.id} was never sent, so it cannot be done. Approve or deny it.")
