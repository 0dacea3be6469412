"""One run in this process, from its lock to its closing record."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace

from anyruntime.auth import refs
from anyruntime.broker.context import Context
from anyruntime.broker.cursor import Cursor
from anyruntime.broker.gatekeeper import Gatekeeper
from anyruntime.broker.mocks import Mocks
from anyruntime.broker.pipeline import Pipeline
from anyruntime.broker.stop import Stop
from anyruntime.config import Config, load_config
from anyruntime.drivers.closing import close
from anyruntime.drivers.opening import claim, record_boot
from anyruntime.drivers.program.cage import Cage, ensure_interpreter
from anyruntime.drivers.program.door import Door, fault
from anyruntime.drivers.starts import Start
from anyruntime.drivers.watch import watch
from anyruntime.effects import find_effect
from anyruntime.effects.modules import locate, read_source
from anyruntime.effects.rule_checks import check_rules
from anyruntime.environment import Environment
from anyruntime.gate.policy import standing_rules
from anyruntime.model.errors import EffectError, Halt, UsageError
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.result import Result
from anyruntime.places import Places
from anyruntime.store import runs
from anyruntime.store.database import Store
from anyruntime.store.records import Records


class Runner:
    """Making one checks everything that can be checked, and claims the run. `execute` it next."""

    def __init__(
        self,
        places: Places,
        start: Start,
        front_end: FrontEnd,
        progress: Callable[[str], None] | None = None,
    ) -> None:
        self.start = start
        self.front_end = front_end
        self.stop = Stop()
        places, is_replay = start.options.places(places), start.mode == "replay"
        config = Config() if is_replay and not start.reloads_sources else load_config(places)
        refs.bound_hosts(config)
        self.environment = Environment(places, config, start.options)
        self._rules = [] if is_replay else standing_rules(places, start.options)
        check_rules(self._rules, self.environment)
        self._check_sources()
        self._interpreter = ensure_interpreter(places.cache, progress)
        with Store(places) as store:
            self.run, self._lock = claim(store, start)

    def _check_sources(self) -> None:
        environment, start = self.environment, self.start
        if start.mode == "live" or start.reloads_sources:
            try:
                read_source(locate(environment, start.options.program).file)
            except EffectError as error:
                raise UsageError(error.message) from error
        has_own_catalogs = environment.config.tools or any(environment.places.tools.glob("*.toml"))
        if has_own_catalogs and start.mode != "replay":
            environment.catalogs.listing()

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
        watched = (places, self.run.no, self.start.options.timeout, self.stop, ended)
        threading.Thread(target=watch, args=watched, daemon=True).start()
        try:
            with Store(places) as store:
                result = self._execute(store)
        except Exception as error:
            result = Result("error", self.run.id, 0, 0, None, fault(error, str).error)
        finally:
            ended.set()
            self._lock.release()
        return replace(result, duration_ms=int((time.monotonic() - started) * 1000))

    def _execute(self, store: Store) -> Result:
        options, about = self.start.options, runs.header_of(store, self.run)["run"]
        context = Context(self.environment, store, self.run, self.front_end, self.stop)
        cursor = self._cursor(context)
        try:
            mocks = Mocks(store, about.get("mock"))
        except EffectError as error:
            raise UsageError(error.message) from error
        gate = Gatekeeper(context, self._rules)
        context.pipeline = Pipeline(context, find_effect, gate, mocks, cursor)
        door = Door(context.pipeline)
        cage = Cage(
            self._interpreter,
            seed=about["seed"],
            clock=about.get("clock", about["startedAt"]),
            fuel=options.fuel,
            memory_mib=options.memory,
        )
        context.fuel_remaining = cage.fuel_remaining
        self.stop.on_halt = cage.interrupt
        if self.stop.halt:
            cage.interrupt()
        try:
            args = options.args if options.args_given or options.edition == 1 else None
            ending = cage.run(
                options.program, args, door.cross, argv=options.argv, edition=options.edition
            )
        finally:
            context.close()
        return close(context, door, cursor, ending)

    def _cursor(self, context: Context) -> Cursor | None:
        start = self.start
        source = Records(context.store, start.source.no) if start.source else None
        if source is None or start.mode != "resume" or source.last() is None:
            record_boot(context, self._interpreter.kernel_sha256)
        if source is None:
            return None
        return Cursor(
            source,
            context.journal,
            goes_live=start.mode != "replay",
            before=start.before,
            reloads_sources=start.reloads_sources,
        )
