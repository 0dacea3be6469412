"""Starting runs in this process: afresh, or from a recorded one."""

import threading
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from anyruntime.client.subject import Subject
from anyruntime.drivers import starts
from anyruntime.drivers.session import Session
from anyruntime.drivers.starts import Start
from anyruntime.model.errors import Halt
from anyruntime.model.front_end import FrontEnd, InputQuestion
from anyruntime.model.holds import Hold
from anyruntime.model.result import Result
from anyruntime.model.runs import RunSummary
from anyruntime.store.records import Records

__all__ = ["OwnRun", "Start", "Starts"]


class OwnRun:
    """A run that this process has claimed. Safe to use from any thread."""

    def __init__(self, runner: Session) -> None:
        self._runner = runner
        self.run: RunSummary = runner.run
        self.start: Start = runner.start
        self.result: Result | None = None
        self._failure: BaseException | None = None

    def begin(self, when_ended: Callable[[], object] = lambda: None) -> None:
        """On a new thread: Python hears signals only on the main one, and never in the cage."""

        def execute() -> None:
            try:
                self.result = self._runner.execute()
            except BaseException as error:
                self._failure = error
            when_ended()

        self._thread = threading.Thread(target=execute)
        self._thread.start()

    def wait(self) -> Result:
        """Until the run has ended and is on record."""
        # A signal that the kernel hands to another thread is heard only when this one wakes.
        while self._thread.is_alive():
            self._thread.join(0.1)
        if self._failure:
            raise self._failure
        assert self.result is not None
        return self.result

    @property
    def is_waiting(self) -> bool:
        """For a person."""
        return self._runner.stop.is_waiting

    @property
    def is_writing(self) -> bool:
        return self._runner.stop.is_writing

    @property
    def has_ended(self) -> bool:
        return bool(self.result or self._failure)

    def prompt(self, hold: Hold) -> Any:
        """The SecretPrompt or ConsentPrompt that takes what is typed for `hold`, while it waits."""
        return self._runner.front_end.prompts.get(hold.id)

    @property
    def question(self) -> InputQuestion | None:
        """What its `input()` asks, while that waits."""
        return None if self.result else self._runner.front_end.question

    def park(self, why: str) -> None:
        self._runner.stop.request(Halt("parked", "Parked", why))

    def interrupt(self, why: str, *, at_once: bool = False) -> None:
        """Stop the run. A request that writes first gets a few seconds for its answer."""
        if at_once:
            self._runner.interrupt(why)
        else:
            self._runner.stop.end_gently(lambda: self._runner.interrupt(why))

    def leave_gently(self, *, patiently: bool) -> None:
        """Leave once the write under way has ended. Unless `patiently`, the wait is short."""
        self._runner.stop.end_gently(self.leave, patiently=patiently)

    def leave(self) -> None:
        """Nobody is watching any more: park if the run waits for a person, or else interrupt."""
        self._runner.leave()


class Starts(Subject):
    """Each verb checks what it is asked and gives a Start. Nothing runs until one is claimed.

    `settings` are fields of Options, with `policy` for a file of rules. None means unset.
    """

    def fresh(self, program: str, *, unless_waiting: bool = False, **settings: Any) -> Start:
        """With `unless_waiting`, `claim` raises AlreadyWaiting while a run of the same program
        in this workspace is live or parked."""
        start = starts.fresh(self._store, program, **settings)
        return replace(start, unless_waiting=unless_waiting)

    def bundled(self, spec: str, **settings: Any) -> Start:
        """Not even a file named exactly like `spec` stands in for the bundled program."""
        start = self.fresh(spec, **settings)
        return replace(start, options=replace(start.options, entry=None))

    def resume(self, run: RunSummary, **settings: Any) -> Start:
        return starts.resume(self._store, run, **settings)

    def replay(self, run: RunSummary, program: str | None = None) -> Start:
        return starts.replay(self._store, run, program)

    def fork(self, run: RunSummary, at: int, program: str | None = None, **settings: Any) -> Start:
        return starts.fork(self._store, run, at, program, **settings)

    def needs_sandbox(self, run: RunSummary) -> bool:
        """Whether the run's script failed for lack of something that the sandbox has."""
        is_own_failure = run.status == "error" and run.origin in ("live", "fork")
        last = Records(self._store, run.no).last() if is_own_failure else None
        return bool(last and last.error and last.error.sandbox)

    def in_sandbox(self, run: RunSummary) -> Start:
        return starts.in_sandbox(self._store, run)

    def claim(
        self, start: Start, front_end: FrontEnd, progress: Callable[[str], None] | None = None
    ) -> OwnRun:
        """May block for as long as it takes to build the interpreter. `begin` it next."""
        if start.options.driver == "queue":
            from anyruntime.drivers.queue import QueueSender

            return OwnRun(QueueSender(self._places, start, front_end))
        if start.options.sandbox:
            from anyruntime.drivers.sandbox.commands import SandboxedScript

            return OwnRun(SandboxedScript(self._places, start, front_end, progress))
        # Here, since loading the cage would be a sixth of the start of `wrap` or `mcp`.
        from anyruntime.drivers.program.runner import Runner

        return OwnRun(Runner(self._places, start, front_end, progress))
