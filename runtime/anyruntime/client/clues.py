"""What a run's earlier records show about its holds, or about the steps of its plan."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from anyruntime.analysis.clues import Abandoned, Asked, RunSearch, recipients, sent_values
from anyruntime.client.subject import Subject
from anyruntime.config import load_config
from anyruntime.model.clues import Clues
from anyruntime.model.errors import UsageError
from anyruntime.model.holds import Hold, Question
from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary
from anyruntime.store import runs
from anyruntime.store.records import END, Records

__all__ = ["END", "Asked", "CardClues", "depends_on_a_read", "recipients", "sent_values"]


class CardClues(Subject):
    """It reads through a run, so a screen asks it off its own thread."""

    def added_to(self, holds: Sequence[Hold]) -> list[Hold]:
        """The same holds, each with its clues."""
        found: dict[str, Clues] = {}
        for run_id in {hold.run for hold in holds}:
            own = [hold for hold in holds if hold.run == run_id]
            clues = self.about(run_id, [Asked(hold.question, END) for hold in own])
            found |= {hold.id: each for hold, each in zip(own, clues, strict=True)}
        return [replace(hold, clues=found[hold.id]) for hold in holds]

    def about(
        self, run_id: str, writes: Sequence[Asked], is_wanted: Callable[[], bool] = lambda: True
    ) -> list[Clues]:
        """One for each write. Empty if `is_wanted` turns false meanwhile."""
        run = runs.get_run(self._store, run_id)
        records = Records(self._store, run.no)
        search = RunSearch(records, runs.beginning_of(self._store, run), is_wanted)
        with suppress(Abandoned):
            return [
                Clues(sources, search.names(write), self._has_read_item(run, search, write))
                for write, sources in zip(writes, search.sources(writes), strict=True)
            ]
        return []

    def sources(self, run: RunSummary, writes: Sequence[Asked]) -> list[Clues]:
        """Only where each write's recipients first appeared, which is one pass for them all."""
        search = RunSearch(
            Records(self._store, run.no), runs.beginning_of(self._store, run), lambda: True
        )
        return [Clues(sources) for sources in search.sources(writes)]

    def _has_read_item(self, run: RunSummary, search: RunSearch, write: Asked) -> bool | None:
        options = runs.options_of(self._store, run)
        if not (options and depends_on_a_read(write.question)):
            return None
        # These load every effect and catalog, which few cards need.
        from anyruntime.effects.undo.requests import has_read_first
        from anyruntime.environment import Environment

        places, records = self._places.for_run(options), Records(self._store, run.no)

        def mentioning(id: str) -> Iterator[Record]:
            word = re.compile(rf"\b{re.escape(id.lower())}\b")
            for seq, text in search.told(write.seq, backwards=True):
                if word.search(text) and (record := records.row(seq)) and record.kind == "effect":
                    yield record

        try:
            environment = Environment(places, load_config(places), options)
            return has_read_first(environment, records, write.question.facts, mentioning)
        except UsageError:  # An undo could not read the config or the catalogs either.
            return False


def depends_on_a_read(question: Question) -> bool:
    """Whether a write can be undone only if its run has read the item first."""
    return bool(question.facts.request and question.facts.undo)
