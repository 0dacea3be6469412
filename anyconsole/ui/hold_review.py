"""What a person is looking at and has changed so far, for one hold or one batch of them."""

import threading
from functools import partial

from msgspec.structs import replace

from anyconsole.display import displayable
from anyconsole.ui.messages import OpenRun
from anyconsole.ui.session import ConsoleSession
from anyconsole.views import wording
from anyconsole.views.cards import Card, Line, describe_hold, in_order, reason_lines
from anyruntime.client import Client
from anyruntime.client.clues import Asked
from anyruntime.client.holds import Answer, Approve, Edit, Refuse
from anyruntime.model.clues import Clues
from anyruntime.model.holds import PROMPTS, Hold

_WAIT_SECONDS = 0.05
_HEADINGS = {
    "approval": "Held",
    "outcome_unknown": "Outcome unknown",
    "budget": "Over budget",
    "guard": "New host",
    "secret": "Key needed",
    "consent": "Consent",
}


def together(pending: list[Hold], first: Hold) -> list[Hold]:
    """`first`, and the holds that were placed in one list with it."""
    batch = first.question.batch
    same = (hold for hold in pending if (hold.run, hold.question.batch) == (first.run, batch))
    return list(same) if batch else [first]


def next_up(pending: list[Hold]) -> list[Hold]:
    """What a run's card shows. A prompt goes first: the run is blocked on it now."""
    urgent = (hold for hold in pending if hold.question.reason in (*PROMPTS, "outcome_unknown"))
    return together(pending, next(urgent, pending[0])) if pending else []


class ClueSearch:
    """Looks a card's clues up on a thread of its own, so that no run is too long for the screen."""

    def __init__(self, session: ConsoleSession) -> None:
        self._session = session
        self._found: list[Clues] = []
        self._turn = 0

    def ask(self, run_id: str, writes: list[Asked]) -> None:
        """Drop any earlier search. It waits a moment, so that most cards come up whole."""
        found: list[Clues] = []
        self._found, self._turn = found, 0
        is_done = threading.Event()

        def look(client: Client) -> None:
            try:
                found.extend(client.clues.about(run_id, writes, lambda: self._found is found))
            finally:
                is_done.set()

        if writes:
            self._session.in_background(look)
            is_done.wait(_WAIT_SECONDS)

    def take(self) -> list[Clues]:
        """The clues of each write, once. Empty until they are found."""
        taken = self._found[:]
        del self._found[: len(taken)]
        return taken

    def go_to_next(self, run_id: str, clues: Clues | None) -> None:
        """Open the record in which a recipient first appeared; the next one, each time."""
        if sources := [it for it in in_order(clues) if it.record]:
            source, self._turn = sources[self._turn % len(sources)], self._turn + 1
            run = self._session.client.runs.get(run_id)
            self._session.post(OpenRun(run, source.record, source.address))


class HoldReview:
    """The holds on a card, with the edits made and the items left out."""

    def __init__(self, shown: list[Hold], earlier: "HoldReview | None" = None) -> None:
        self.holds = shown
        self.cursor = 0
        self.is_raw = False
        self.left_out: set[str] = earlier.left_out if earlier else set()
        self.edits: dict[str, Edit] = earlier.edits if earlier else {}
        self.item_starts: list[int] = []

    @property
    def hold(self) -> Hold:
        return self.holds[self.cursor]

    @property
    def is_batch(self) -> bool:
        return len(self.holds) > 1

    @property
    def included(self) -> int:
        return sum(hold.id not in self.left_out for hold in self.holds)

    def as_shown(self, hold: Hold) -> Hold:
        if (edit := self.edits.get(hold.id)) is None:
            return hold
        question = replace(hold.question, input=edit.payload, facts=edit.facts)
        return replace(hold, question=question, duplicates="")

    def renew(self, client: Client) -> bool:
        """Look up again what other runs have done about these writes. True if that has changed."""
        earlier, self.holds = self.holds, list(map(client.holds.afresh, self.holds))
        return any(
            old.duplicates != new.duplicates for old, new in zip(earlier, self.holds, strict=True)
        )

    def add_clues(self, clues: list[Clues]) -> None:
        self.holds = [replace(hold, clues=it) for hold, it in zip(self.holds, clues, strict=True)]

    def edit(self, edit: Edit | None) -> None:
        if edit:
            self.edits[self.hold.id] = edit
        else:
            self.edits.pop(self.hold.id, None)

    def card(self, *, in_its_run: bool = False) -> Card:
        describe = partial(describe_hold, raw=self.is_raw, in_its_run=in_its_run)
        if not self.is_batch:
            card = describe(self.as_shown(self.hold))
            heading = (
                "Edited" if self.hold.id in self.edits else _HEADINGS[self.hold.question.reason]
            )
            heading = "Approved" if self.hold.answer else heading
            return Card(f"{heading} · {card.title}", card.lines)
        lines, self.item_starts = reason_lines(self.hold), []
        for index, hold in enumerate(self.holds):
            card = describe(self.as_shown(hold), with_reason=False)
            is_in = hold.id not in self.left_out
            label = f"{'▶' if index == self.cursor else ' '} [{'x' if is_in else ' '}]"
            question = self.as_shown(hold).question
            words = wording.title_asked(question)
            title = displayable(f"{words.text} · {question.facts.action}") if words else card.title
            title = f"{index + 1}. {title}" + (" (edited)" if hold.id in self.edits else "")
            self.item_starts.append(len(lines) if index else 0)
            lines.append(
                Line(title, "warning", label)
                if is_in
                else Line(f"{title} (left out)", "faint", label)
            )
            lines += card.lines if is_in else []
        return Card(f"Held · a batch of {len(self.holds)}", lines)

    def approval(self, hold: Hold) -> Answer:
        """What approving the card means for one of its holds."""
        if self.is_batch and hold.id in self.left_out:
            return Refuse("left out of the batch")
        return Approve(self.edits.get(hold.id))
