"""One run in this process, from its lock to its closing record, whoever makes its calls."""

import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace

from anyruntime.auth import refs
from anyruntime.broker.call_runner import CallRunner
from anyruntime.broker.mocks import Mocks
from anyruntime.broker.pipeline import Pipeline
from anyruntime.broker.spans import Spans
from anyruntime.call import Context
from anyruntime.config import UserConfig, load_config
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
from anyruntime.gate.policy import LiveRules
from anyruntime.model.errors import EffectError, Halt, UsageError
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.result import Result
from anyruntime.partial_output import PartialOutputs
from anyruntime.places import Places
from anyruntime.stop import Stop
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
        config = UserConfig() if is_replay and not start.reloads_sources else load_config(places)
        refs.bound_hosts(config)
        self.environment = Environment(places, config, start.options)
        self._rules = (
            None if is_replay else LiveRules(self.environment, check_rules, front_end.notice)
        )
        if not is_replay and (config.tools or any(places.tools.glob("*.toml"))):
            self.environment.catalogs.listing()
        self.prepare()
        with Store(places) as store, explaining(places.data):
            if self._takes_snapshot and start.options.sandbox:
                from anyruntime.history.recording import require_within_limits

                require_within_limits(self.environment, store)
            self.run, self._lock = opening.claim(store, self.start)
            self._notifier = Notifier(config.notify, store, self.run, front_end)
        self._partial_outputs = PartialOutputs(self.run.no)

    @property
    def _takes_snapshot(self) -> bool:
        """Whether the run can run commands, whose changes to files must be found by a scan."""
        options = self.start.options
        runs_commands = options.shell or options.sandbox or options.driver == "hooks"
        is_real = self.start.mode != "replay" and not options.dry_run
        return runs_commands and is_real and not options.no_snapshot

    @property
    def _dry_run_applied(self) -> str | None:
        options = self.start.options
        return options.plan.run if options.plan and not options.queued_by else None

    def prepare(self) -> None:  # noqa: B027
        """A driver's own checks and set-up, before the run exists. Raises UsageError."""

    def open(self, journal: Journal) -> None:  # noqa: B027
        """Write the first records of a run that has none."""

    @abstractmethod
    def drive(self, runner: CallRunner, spans: Spans) -> Result:
        """Make the run's calls, until there are no more or `stop` has a halt."""

    def interrupt(self, why: str = "stopped by the user") -> None:
        self.stop.request(Halt("interrupted", "Interrupted", why))

    def leave(self) -> None:
        """Nobody is watching any more: park if the run waits for a person, or else interrupt."""
        self.stop.leave()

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
            self._partial_outputs,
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
        journal = Journal(store, self.run.no, self.environment.scrubber.for_record)
        environment, front_end = self.environment, self.front_end
        gate = Gate(environment, self.run, journal, self._rules, front_end.on_ask, _mark_of)
        context = Context(
            environment, self.run, journal, front_end, self.stop, self._partial_outputs
        )
        try:
            mocks = Mocks(store, runs.beginning_of(store, self.run).mock, self._dry_run_applied)
        except EffectError as error:
            raise UsageError(error.message) from error
        ahead = opening.reads_ahead(store, self.run)
        if self.start.mode != "resume" or opening.is_empty(store, self.run):
            self.open(journal)
        cursor = opening.open_cursor(journal, self.start)
        pipeline = Pipeline(context, gate, mocks, cursor, ahead)
        spans = Spans(pipeline)
        with context.closing:
            runner = CallRunner(pipeline, find_effect)
            if self._takes_snapshot:
                _learn_stored_keys(context)
                context.history.start(front_end.notice, self.stop)
            ending = self.drive(runner, spans)
        return close(pipeline, spans, cursor, ending)


def _mark_of(name: str) -> str | None:
    """Only a plan with files needs this, and it loads every file effect."""
    from anyruntime.effects.fs.entries import mark_of

    return mark_of(name)


def _learn_stored_keys(context: Context) -> None:
    """Fetch the keyring's keys, so that the file history does not copy one from a file."""
    from anyruntime.auth.keys import stored_refs

    for ref in stored_refs(context.store):
        from anyruntime.effects.http.credentials import Keys

        # A halt is the driver's to find, and a value that is no key fails where it is used.
        with suppress(Halt, EffectError):
            if context.shared(Keys).load(ref):
                return  # The keyring cannot be used, and each further try could take as long.
