"""The facts of a past call: those that its record kept, or worked out again if that is sound."""

from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from anyruntime.call import Call
from anyruntime.config import Config
from anyruntime.effects import find_effect
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts
from anyruntime.model.masks import MASK
from anyruntime.model.options import Options
from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import dumps, loads
from anyruntime.store import runs
from anyruntime.store.database import Store
from anyruntime.store.records import Records

_ON_ONE_MACHINE = ("fs.", "sh.")


class PastFacts:
    """Gives the facts of one run's calls."""

    def __init__(self, store: Store, config: Config, run: RunSummary) -> None:
        self.records = Records(store, run.no)
        self.options = runs.options_of(store, run)
        """None for an import."""
        self._places, self._config = store.places, config

    @cached_property
    def _environment(self) -> Environment:
        options = self.options or Options(program="", workspace=str(Path.cwd()))
        return Environment(self._places, self._config, options)

    def of(self, record: Record) -> Facts | None:
        if kept := self.records.facts(record):
            return kept
        effect = find_effect(record.name)
        facts = self._described_again(record) if effect.describe else effect.facts
        # Otherwise a catalog or the config has changed since, and with it what the call means.
        as_recorded = (record.meta.action, record.meta.effect_class == "mutate")
        return facts if facts and (facts.action, facts.mutates) == as_recorded else None

    def _described_again(self, record: Record) -> Facts | None:
        if self.options is None and record.name.startswith(_ON_ONE_MACHINE):
            return None
        sent = record.edited or loads(self.records.input_json(record) or "null")
        try:
            facts = Call(find_effect(record.name), sent, "").describe(self._environment)
        except EffectError:
            return None
        if MASK in dumps([facts.flags, facts.address]):
            return None
        if facts.file is None:
            return facts
        # A link may lead elsewhere today. And whether a write would fail today says nothing.
        output = record.brief_output
        then = output.get("path") if isinstance(output, dict) else None
        names = {then} if isinstance(then, str) else set(facts.file.through)
        return replace(facts, futile=False) if names <= {facts.file.resolved} else None
