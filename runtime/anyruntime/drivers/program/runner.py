"""The driver for a program: it runs in the cage, and each call comes through the door."""

from collections.abc import Callable
from contextlib import nullcontext

import msgspec
from msgspec.structs import replace

from anyruntime.broker.call_runner import CallRunner
from anyruntime.broker.spans import Spans
from anyruntime.drivers.opening import TRACE_SCHEMA
from anyruntime.drivers.program.cage import Cage, Lack
from anyruntime.drivers.program.cage.interpreter import ensure_interpreter
from anyruntime.drivers.program.door import Door
from anyruntime.drivers.requirements import in_script
from anyruntime.drivers.session import Session
from anyruntime.drivers.starts import Start, sandbox_command
from anyruntime.effects.modules import locate, read_source
from anyruntime.model.errors import EffectError, Status, UsageError
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.record import Meta, Record, SandboxAdvice, SandboxCause
from anyruntime.model.result import Result
from anyruntime.model.undo import UNDO_PROGRAM
from anyruntime.model.values import Object, dumps, key_of
from anyruntime.places import Places
from anyruntime.store import runs
from anyruntime.store.database import Store
from anyruntime.store.file_history import unfinished_calls
from anyruntime.store.journal import Journal

_NEEDS: dict[SandboxCause, str] = {
    "compiled_code": "the compiled code of {}",
    "socket": "a socket",
    "subprocess": "a subprocess",
    "files": "a real file system",
    "threads": "real threads",
    "resolution": "releases that the cage cannot have",
}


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
            if start.options.guest_version > 1:
                declared |= dict.fromkeys(in_script(source, program.name), program.name)
        recorded = start.packages
        if start.source:
            with Store(places) as store:
                recorded = runs.beginning_of(store, start.source).packages
        if not declared and recorded is None:
            self._interpreter, self._site = ensure_interpreter(places.cache, self._progress), None
            return

        from anyruntime.drivers.program.packages.lock import OnlyResolvesForHost
        from anyruntime.drivers.program.packages.preparing import packages_of_run

        progress = self._progress or (lambda stage: None)
        try:
            self._interpreter, self._site = packages_of_run(
                places.cache, declared, recorded, program, progress
            )
        except OnlyResolvesForHost as error:
            raise UsageError(f"{error}\n{self._advice(Lack('resolution'))}") from error
        self.start = replace(start, packages=self._site.lock)

    def open(self, journal: Journal) -> None:
        name, kernel = "kernel.boot", self._interpreter.kernel_sha256
        boot = {"kernel_sha256": kernel, "hashseed": "0", "trace_schema": TRACE_SCHEMA}
        meta = Meta(effect_class="read", mocked=False, t=0, capability=name, action=name)
        record = Record(kind="effect", name=name, key=key_of(name, boot), meta=meta, is_upkeep=True)
        record.input_json = record.output_json = dumps(boot)
        journal.append(record)

    def drive(self, runner: CallRunner, spans: Spans) -> Result:
        options, context = self.start.options, runner.pipeline.context
        header = runs.beginning_of(context.store, self.run)
        if self.start.mode == "resume" and unfinished_calls(context.store, self.run.no):
            # This tidies up after a kill, which must not wait for another write to a file.
            context.history.claim()
        if options.program == UNDO_PROGRAM:
            from anyruntime.effects.undo import Undoing

            runner.pipeline.last_check = lambda call: context.shared(Undoing).check_again(call)
        cage = Cage(
            self._interpreter,
            seed=header.seed or "",
            clock=self.run.started_at if header.clock is None else header.clock,
            fuel=options.fuel,
            memory_mib=options.memory,
        )
        context.fuel_remaining = cage.fuel_remaining
        self.stop.on_halt = cage.interrupt
        if self.stop.halt:
            cage.interrupt()
        args = options.args if options.args_given or options.guest_version == 1 else None
        door = Door(runner, spans).cross
        with self._site or nullcontext() as packages:
            ending = cage.run(
                options.program,
                args,
                door,
                argv=options.argv,
                guest_version=options.guest_version,
                packages=packages,
            )
        status: Status = "error" if ending.error else "ok"
        error: Object | None = ending.error
        if error and ending.lack and options.entry:
            error = {**error, "sandbox": msgspec.to_builtins(self._advice(ending.lack))}
        return Result(status, self.run.id, 0, ending.fuel_used, ending.value, error)

    def _advice(self, lack: Lack) -> SandboxAdvice:
        needs = _NEEDS[lack.cause].format(" ".join(lack.subject.split()))
        command = sandbox_command(self.start.options, self.front_end.on_ask)
        return SandboxAdvice(lack.cause, needs, command)
