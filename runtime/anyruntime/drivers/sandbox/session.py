"""A run whose calls are the requests of a command in the sandbox."""

import resource
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial

import msgspec
from msgspec.structs import replace

from anyruntime.auth.keys import fingerprint
from anyruntime.auth.stand_ins import UNBOUND, StandIn
from anyruntime.broker.call_runner import CallRunner
from anyruntime.broker.pipeline import Next, Pipeline
from anyruntime.broker.spans import Spans
from anyruntime.call import Call, Effect
from anyruntime.drivers.call_loop import CallLoop
from anyruntime.drivers.sandbox.certificates import Authority
from anyruntime.drivers.sandbox.explaining import about_saved_covers
from anyruntime.drivers.sandbox.gateway import Gateway
from anyruntime.drivers.sandbox.process import Address, SandboxProcess
from anyruntime.drivers.sandbox.proxy import Proxy
from anyruntime.drivers.sandbox.reach import Reach
from anyruntime.drivers.sandbox.walls import Walls
from anyruntime.drivers.session import Session
from anyruntime.drivers.starts import Start
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.errors import EffectError, UsageError
from anyruntime.model.facts import Facts, ShellCommand
from anyruntime.model.file_changes import WORKSPACE, Scope, combined
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.result import Result
from anyruntime.places import Places
from anyruntime.store.database import Store
from anyruntime.store.file_history import changes_by_call


class WholeCommand(msgspec.Struct):
    """Only the name that the run goes by, since an argument may be a key."""

    cmd: str


class RunInSandbox(Effect[WholeCommand]):
    """The command that the user typed, as the one call to which its changes to files belong."""

    name = "sh.run"
    payload = WholeCommand
    mutates = True
    mockable = False
    wording = "Run {}"

    def describe(self, environment: Environment, payload: WholeCommand) -> Facts:
        return replace(self.facts, exempt=True, subject=ShellCommand(payload.cmd, is_confined=True))

    def may_change(self, call: Call[WholeCommand]) -> Scope:
        return WORKSPACE


class Sandboxed(Session):
    """One run of one command. Its value is `{"exit": CODE}`."""

    is_one_call = True
    """False for an agent whose hooks report each of its tools."""

    def __init__(
        self, places: Places, start: Start, front_end: FrontEnd, command: Sequence[str]
    ) -> None:
        self.command = command
        self.exit_code: int | None = None
        """The command's, if it ended by itself."""
        self.met_refusal = False
        """A request or a connection of the command's did not pass, and the user has heard why."""
        self._process: SandboxProcess | None = None
        super().__init__(places, start, front_end)

    def prepare(self) -> None:
        self._reach = Reach.for_run(self.environment)
        self.walls = Walls(self.environment, self.front_end.notice)
        if self.start.options.queue:
            options = replace(self.start.options, queued_keys=_unbound_keys(self.environment))
            self.start = replace(self.start, options=options)

    def call_loop(self, pipeline: Pipeline, spans: Spans) -> CallLoop:
        return CallLoop(pipeline)

    def launch(self, loop: CallLoop, ca_pem: bytes, addresses: Sequence[Address]) -> SandboxProcess:
        return self.walls.start(self.command, ca_pem, addresses)

    def drive(self, runner: CallRunner, spans: Spans) -> Result:
        pipeline, name = runner.pipeline, self.start.options.program
        loop = self.call_loop(pipeline, spans)
        # On no call loop, which would close it before the command's last change to a file.
        whole = Call(RunInSandbox(), {"cmd": name}, "0")
        if self.is_one_call:
            while pipeline.begin(whole) is Next.SLOW:
                pipeline.prepare(whole)
            # It lasts as long as the run, so a gentle end must not wait for it.
            self.stop.write_ended(whole)
        if whole.error:
            raise UsageError(whole.error.message)
        started = time.monotonic()
        try:
            process = self._serve(loop, gateway := Gateway(pipeline, loop, self._reach))
        except UsageError as error:
            if self.is_one_call:
                pipeline.finish(whole, EffectError("sandbox_failed", str(error)))
            raise
        code = process.wait()
        self.met_refusal = gateway.has_said_anything or bool(pipeline.journal.totals.denied)
        if self.is_one_call and not self.stop.is_fault:
            whole.meta.dur_ms = int((time.monotonic() - started) * 1000)
            pipeline.finish(whole, {"pid": process.pid, "exit": code})
        if not self.stop.is_fault and (warning := self._about_saved_covers(pipeline)):
            self.front_end.notice(warning)
        if halt := self.stop.halt:
            return Result(halt.status, self.run.id, 0, 0, None, halt.error)
        self.exit_code = code
        if code:
            failure = {"type": "CommandFailed", "message": f"{name} exited with {code}"}
            return Result("error", self.run.id, 0, 0, {"exit": code}, failure)
        return Result("ok", self.run.id, 0, 0, {"exit": code}, None)

    def _about_saved_covers(self, pipeline: Pipeline) -> str | None:
        if not (scrubber := self.environment.scrubber):
            return None
        calls = changes_by_call(pipeline.journal.store, self.run.no)
        changes = combined(change for call in calls for change in call.changes)
        return about_saved_covers(scrubber, str(self.walls.workspace), changes)

    def _serve(self, loop: CallLoop, gateway: Gateway) -> SandboxProcess:
        """Start the command, and take its calls until it has ended or the run is stopped."""
        authority = Authority()
        proxy = Proxy(authority, self._reach, gateway)
        addresses = [("0.0.0.0", port) for port in self._reach.ports]
        with ExitStack() as stack:
            stack.callback(gateway.close)
            process = self.launch(loop, authority.pem, addresses)
            self._process = process
            stack.callback(process.end)
            _make_room_for_connections()
            proxy.start(process.dns, process.listeners)
            stack.callback(proxy.stop)
            process.go()

            def outlive() -> None:
                process.wait()
                proxy.hear_last_words()
                loop.post(partial(gateway.finish, partial(loop.end, "the command ended")))

            threading.Thread(target=outlive, daemon=True).start()
            loop.run()
        return process

    def pass_signal(self, number: int) -> None:
        """The command decides what a signal means, and the run ends when the command does."""
        if self._process:
            self._process.send_signal(number)
        else:
            self.interrupt()

    def leave(self) -> None:
        """A process cannot be parked."""
        self.interrupt("the console was closed")


def _unbound_keys(environment: Environment) -> dict[str, str]:
    refs = (UNBOUND + name for name in environment.sandbox_secrets.hidden)
    values = {ref: environment.scrubber.behind(StandIn(ref)) for ref in refs}
    with Store(environment.places) as store:
        return {ref: fingerprint(store, value) for ref, value in values.items() if value}


def _make_room_for_connections() -> None:
    """Raise our limit on open files, once the command has inherited the user's."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = min(hard, max(soft, 4 * limits.SANDBOX_CONNECTIONS))
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
