"""One run in this process, from its lock to its closing record, whoever makes its calls."""

import threading
import time
from abc import ABC, abstractmethod
from dataclasses import replace

from anyruntime.auth import refs
from anyruntime.broker.glimpses import Glimpses
from anyruntime.broker.mocks import Mocks
from anyruntime.broker.parts import Parts
from anyruntime.broker.performer import Performer
from anyruntime.broker.pipeline import Pipeline
from anyruntime.broker.spans import Spans
from anyruntime.broker.stop import Stop
from anyruntime.config import Config, load_config
from anyruntime.drivers import opening
from anyruntime.drivers.closing import close
from anyruntime.drivers.faults import fault
from anyruntime.drivers.notifier import Notifier
from anyruntime.drivers.starts import Start
from anyruntime.drivers.watch import watch
from anyruntime.effects import find_effect
from anyruntime.effects.grant_checks import idle_grants
from anyruntime.effects.rule_checks import check_rules
from anyruntime.environment import Environment
from anyruntime.gate.gate import Gate
from anyruntime.gate.policy import standing_rules
from anyruntime.model.errors import EffectError, Halt, UsageError
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.result import Result
from anyruntime.model.runs import Header
from anyruntime.places import Places
from anyruntime.store import runs
from anyruntime.store.database import Store
from anyruntime.store.faults import explaining
from anyruntime.store.journal import Journal


class Session(ABC):
    """What every driver shares. Making one checks all that can be checked, and claims the run."""

    def __init__(self, places: Places, start: Start, front_end: FrontEnd) -> None:
        self.start = start
        self.front_end = front_end
        self.stop = Stop()
        places, is_replay = places.for_run(start.options), start.mode == "replay"
        config = Config() if is_replay and not start.reloads_sources else load_config(places)
        refs.bound_hosts(config)
        self.environment = Environment(places, config, start.options)
        self._rules = [] if is_replay else standing_rules(places, start.options)
        check_rules(self._rules, self.environment)
        if not is_replay and (config.tools or any(places.tools.glob("*.toml"))):
            self.environment.catalogs.listing()
        self.prepare()
        with Store(places) as store, explaining(places.data):
            self.run, self._lock = opening.claim(store, self.start)
            self._notifier = Notifier(config.notify, store, self.run, front_end)
        self._glimpses = Glimpses(self.run.no)

    def prepare(self) -> None:  # noqa: B027
        """A driver's own checks and set-up, before the run exists. Raises UsageError."""

    def open(self, journal: Journal) -> None:  # noqa: B027
        """Write the first records of a run that has none."""

    @abstractmethod
    def drive(self, performer: Performer, spans: Spans) -> Result:
        """Make the run's calls, until there are no more or `stop` has a halt."""

    def interrupt(self, why: str = "stopped by the user") -> None:
        self.stop.request(Halt("interrupted", "Interrupted", why))

    def leave(self) -> None:
        """Nobody is watching any more: park if the run waits for a person, or else interrupt."""
        if self.stop.is_waiting:
            self.stop.request(Halt("parked", "Parked", "the console was closed while it waited"))
        self.interrupt("the console was closed")

    def execute(self) -> Result:
        self.stop.start_clock()
        started, ended = time.monotonic(), threading.Event()
        places = self.environment.places
        watched = (
            places,
            self.run.no,
            self.start.options.timeout,
            self.stop,
            ended,
            self._notifier,
            self._glimpses,
        )
        threading.Thread(target=watch, args=watched, daemon=True).start()
        try:
            with Store(places) as store:
                result = self._execute(store)
                self._notifier.ended(result, store)
        except Exception as error:
            failure = fault(error, self.environment).error
            result = Result("error", self.run.id, 0, 0, None, failure)
            self._notifier.ended(result, None)
        finally:
            ended.set()
            self._lock.release()
        return replace(result, duration_ms=int((time.monotonic() - started) * 1000))

    def _execute(self, store: Store) -> Result:
        if self.start.mode == "live":
            for warning in idle_grants(self.start.options.grants, self.environment):
                self.front_end.notice(warning)
        journal = Journal(store, self.run.no, self.environment.scrubber)
        parts = self._parts(journal)
        try:
            mocks = Mocks(store, parts.get(Header).mock)
        except EffectError as error:
            raise UsageError(error.message) from error
        ahead = opening.reads_ahead(store, self.run)
        if self.start.mode != "resume" or opening.is_empty(store, self.run):
            self.open(journal)
        cursor = opening.open_cursor(journal, self.start)
        pipeline = Pipeline(parts, mocks, cursor, ahead)
        spans = Spans(pipeline)
        try:
            ending = self.drive(parts.provide(Performer(pipeline, find_effect)), spans)
        finally:
            parts.close()
        return close(pipeline, spans, cursor, ending)

    def _parts(self, journal: Journal) -> Parts:
        parts, environment, store = Parts(), self.environment, journal.store
        gate = Gate(environment, self.run, journal, self._rules, self.front_end.on_ask, _mark_of)
        for part in (
            *(environment, environment.config, environment.options, environment.places),
            *(environment.scrubber, store, store.blobs, journal, gate, gate.holds, self.stop),
            *(self.run, runs.beginning_of(store, self.run)),
        ):
            parts.provide(part)
        parts.provide(self.front_end, FrontEnd)
        parts.provide(self._glimpses)
        parts.provide(parts)
        return parts


def _mark_of(name: str) -> str | None:
    """Only a plan with files needs this, and it loads every file effect."""
    from anyruntime.effects.fs.footprints import mark_of

    return mark_of(name)
