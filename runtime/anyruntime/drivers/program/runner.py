"""The driver for a program: it runs in the cage, and each call comes through the door."""

from collections.abc import Callable
from contextlib import nullcontext

from msgspec.structs import replace

from anyruntime.broker.performer import Performer
from anyruntime.broker.spans import Spans
from anyruntime.drivers.opening import TRACE_SCHEMA
from anyruntime.drivers.program.cage import Cage, ensure_interpreter
from anyruntime.drivers.program.door import Door
from anyruntime.drivers.requirements import in_script
from anyruntime.drivers.session import Session
from anyruntime.drivers.starts import Start
from anyruntime.effects.modules import locate, read_source
from anyruntime.effects.readings import FuelGauge
from anyruntime.model.errors import EffectError, Status, UsageError
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.record import Meta, Record
from anyruntime.model.result import Result
from anyruntime.model.runs import Header
from anyruntime.model.values import dumps, key_of
from anyruntime.places import Places
from anyruntime.store import runs
from anyruntime.store.database import Store
from anyruntime.store.journal import Journal


class Runner(Session):
    """One run of one program."""

    def __init__(
        self,
        places: Places,
        start: Start,
        front_end: FrontEnd,
        progress: Callable[[str], None] | None = None,
    ) -> None:
        self._progress = progress
        super().__init__(places, start, front_end)

    def prepare(self) -> None:
        start, places = self.start, self.environment.places
        declared, program = dict.fromkeys(start.options.packages, "--with"), None
        if start.mode == "live" or start.reloads_sources:
            try:
                program = locate(self.environment, start.options.program).file
                source = read_source(program)
            except EffectError as error:
                raise UsageError(error.message) from error
            if start.options.edition > 1:
                declared |= dict.fromkeys(in_script(source, program.name), program.name)
        recorded = start.packages
        if start.source:
            with Store(places) as store:
                recorded = runs.beginning_of(store, start.source).packages
        if not declared and recorded is None:
            self._interpreter, self._site = ensure_interpreter(places.cache, self._progress), None
            return

        from anyruntime.drivers.program.packages.choosing import packages_of_run

        progress = self._progress or (lambda stage: None)
        self._interpreter, self._site = packages_of_run(
            places.cache, declared, recorded, program, progress
        )
        self.start = replace(start, packages=self._site.lock)

    def open(self, journal: Journal) -> None:
        name, kernel = "kernel.boot", self._interpreter.kernel_sha256
        boot = {"kernel_sha256": kernel, "hashseed": "0", "trace_schema": TRACE_SCHEMA}
        meta = Meta(effect_class="read", mocked=False, t=0, capability=name, action=name)
        record = Record(kind="effect", name=name, key=key_of(name, boot), meta=meta)
        record.input_json = record.output_json = dumps(boot)
        journal.append(record)

    def drive(self, performer: Performer, spans: Spans) -> Result:
        options, parts = self.start.options, performer.pipeline.parts
        header = parts.get(Header)
        cage = Cage(
            self._interpreter,
            seed=header.seed or "",
            clock=self.run.started_at if header.clock is None else header.clock,
            fuel=options.fuel,
            memory_mib=options.memory,
        )
        parts.provide(FuelGauge(cage.fuel_remaining))
        self.stop.on_halt = cage.interrupt
        if self.stop.halt:
            cage.interrupt()
        args = options.args if options.args_given or options.edition == 1 else None
        door = Door(performer, spans).cross
        with self._site or nullcontext() as packages:
            ending = cage.run(
                options.program,
                args,
                door,
                argv=options.argv,
                edition=options.edition,
                packages=packages,
            )
        status: Status = "error" if ending.error else "ok"
        return Result(status, self.run.id, 0, ending.fuel_used, ending.value, ending.error)
