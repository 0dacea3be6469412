"""What a person is looking at and has changed so far, for one hold or one batch of them."""

from msgspec.structs import replace

from anyconsole.views.cards import Card, Line, describe_hold, reason_lines
from anyruntime.client import control
from anyruntime.model.facts import Facts
from anyruntime.model.holds import PROMPTS, Decision, Hold
from anyruntime.model.values import Object
from anyruntime.store import holds
from anyruntime.store.database import Store

_HEADINGS = {
    "approval": "Held",
    "outcome_unknown": "Outcome unknown",
    "budget": "Over budget",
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


class Review:
    def __init__(self, shown: list[Hold], earlier: "Review | None" = None) -> None:
        self.holds = shown
        self.cursor = 0
        self.is_raw = False
        self.left_out: set[str] = earlier.left_out if earlier else set()
        self.edits: dict[str, Hold] = earlier.edits if earlier else {}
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
        return self.edits.get(hold.id, hold)

    def edit(self, payload: Object, facts: Facts) -> None:
        hold = self.hold
        self.edits[hold.id] = replace(
            hold, question=replace(hold.question, input=payload, facts=facts)
        )
        if payload == hold.question.input:
            del self.edits[hold.id]

    def card(self) -> Card:
        if not self.is_batch:
            card = describe_hold(self.as_shown(self.hold), raw=self.is_raw)
            heading = (
                "Edited" if self.hold.id in self.edits else _HEADINGS[self.hold.question.reason]
            )
            return Card(f"{heading} · {card.title}", card.lines)
        lines, self.item_starts = reason_lines(self.hold), []
        for index, hold in enumerate(self.holds):
            card = describe_hold(self.as_shown(hold), raw=self.is_raw, with_reason=False)
            is_in = hold.id not in self.left_out
            label = f"{'▶' if index == self.cursor else ' '} [{'x' if is_in else ' '}]"
            title = f"{index + 1}. {card.title}" + (" (edited)" if hold.id in self.edits else "")
            self.item_starts.append(len(lines) if index else 0)
            lines.append(
                Line(title, "warning", label)
                if is_in
                else Line(f"{title} (left out)", "faint", label)
            )
            lines += card.lines if is_in else []
        return Card(f"Held · a batch of {len(self.holds)}", lines)

    def approve(self, store: Store) -> None:
        """All or nothing, so that a list that has gone stale decides no part of itself."""
        with store.transaction():
            for hold in self.holds:
                if self.is_batch and hold.id in self.left_out:
                    control.deny(store, hold, "left out of the batch")
                elif edited := self.edits.get(hold.id):
                    question = edited.question
                    answer = Decision("approve", None, question.input, question.facts.binding)
                    holds.decide_first(store, hold.id, answer)
                else:
                    control.approve(store, hold)

    def deny(self, store: Store, reason: str | None) -> None:
        with store.transaction():
            for hold in self.holds:
                control.deny(store, hold, reason)
