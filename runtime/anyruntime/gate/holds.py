"""Placing a run's holds, each bound to its position and its payload."""

import hmac
from typing import Any

from anyruntime.auth.scrub import Scrubber
from anyruntime.call import Call
from anyruntime.gate.duplicates import key_of_question, with_duplicates
from anyruntime.gate.verdict import Concern
from anyruntime.model.holds import PROMPTS, Decision, Hold, Question
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import canonical
from anyruntime.store import holds, runs
from anyruntime.store.database import Store
from anyruntime.store.journal import Journal

_HOLDS_A_KEY = "One of your keys is written into this call. It shows as ***, and would be sent."


class RunHolds:
    """The open holds of one run, by position. Some date from before a resume, and some wait for
    their turn in a batch."""

    def __init__(self, store: Store, run: RunSummary, journal: Journal, scrubber: Scrubber) -> None:
        self._scrubber = scrubber
        self._store = store
        self._run_id = run.id
        self._journal = journal
        self.open: dict[str, Hold] = {}
        for hold in holds.unclosed(store, run.id):
            if hold.question.reason in PROMPTS:
                holds.close(store, hold.id)
            else:
                self.open[hold.position] = hold

    def question(self, call: Call[Any], concern: Concern, batch: str | None = None) -> Question:
        spans = [span.name for span in self._journal.open_spans]
        name, (reason, note) = call.effect.name, concern
        if call.input != call.masked(call.literal):
            note = f"{note} {_HOLDS_A_KEY}".lstrip()
        behind = call.effect.behind_masks(call.sent) if isinstance(call.sent, dict) else {}
        question = Question(
            name, reason, call.shown, self.digest(call), call.facts, note, spans, batch, behind
        )
        scrubbed: Question = self._scrubber.value(question)
        return scrubbed

    def place(self, call: Call[Any], concern: Concern, batch: str | None = None) -> Hold:
        store = self._store
        # A plan says this once, for all of its steps.
        if concern.reason not in PROMPTS:
            hidden = runs.get_run(store, self._run_id).about_hidden_variables
            concern = concern._replace(note=f"{concern.note} {hidden}".strip())
        question = self.question(call, concern, batch)
        key = key_of_question(store, call.effect, question)
        hold = with_duplicates(
            store, holds.place(store, self._run_id, call.position, question, key)
        )
        if concern.reason not in PROMPTS:
            self.open[call.position] = hold
        return hold

    def placed_for(self, call: Call[Any]) -> Hold | None:
        """The hold at this position, if it is for this very payload."""
        hold = self.open.get(call.position)
        if hold and hold.question.digest != self.digest(call):
            self.withdraw(call)
            return None
        return hold and with_duplicates(self._store, hold)

    def decision(self, hold: Hold) -> Decision | None:
        return holds.answer_to(self._store, hold.id)

    def withdraw(self, call: Call[Any]) -> None:
        if hold := self.open.pop(call.position, None):
            holds.close(self._store, hold.id)

    def digest(self, call: Call[Any]) -> str:
        return self.digest_of(call.effect.name, call.sent)

    def digest_of(self, name: str, payload: Any) -> str:
        """Keyed, since the payload may hold a secret that a plain hash would let one guess."""
        key = bytes.fromhex(self._store.setting("digest_key"))
        return hmac.new(key, canonical([name, payload]), "sha256").hexdigest()
