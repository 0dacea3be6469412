"""Running, resuming and replaying programs from Python."""

import copy
import math
import os
import queue
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anyruntime.drivers import starts
from anyruntime.drivers.program.runner import Runner
from anyruntime.model.errors import Halt, UsageError
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.holds import PROMPTS, Decision, Hold
from anyruntime.model.result import Result
from anyruntime.model.runs import RunSummary
from anyruntime.places import Places
from anyruntime.store import holds
from anyruntime.store.database import Store
from anyruntime.store.records import Records
from anyruntime.store.runs import find_run, names_a_file

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Request:
    """A call that the gate holds for a decision."""

    run_id: str
    effect: str
    action: str
    input: Any
    reason: str
    """`approval`, `budget`, or `outcome_unknown`, where approving sends the call again."""
    note: str


@dataclass(frozen=True)
class Deny:
    """Refuses a request. The program reads `reason` in its `approval_denied` error."""

    reason: str


Approve = Callable[[Request], bool | Deny | None]


def run(
    program: StrPath,
    args: Any = None,
    *,
    argv: Sequence[str] = (),
    packages: Sequence[str] = (),
    requirements: StrPath | None = None,
    approve: Approve | None = None,
    home: StrPath | None = None,
    policy: StrPath | None = None,
    files: bool = False,
    shell: bool = False,
    grants: Sequence[str] = (),
    dry_run: bool = False,
    timeout: float | None = None,
) -> Result:
    """Run a file, or a spec such as `triage@v2`. Without `approve`, a held call parks the run."""
    if isinstance(grants, str):
        raise UsageError(f"grants is a list of capabilities: [{grants!r}]")
    if not _is_strings(packages):
        raise UsageError('packages is a list of requirements, such as ["requests>=2.32"].')
    if not _is_strings(argv):
        raise UsageError('argv is a list of strings, such as ["--limit", "5"].')
    if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
        raise UsageError("timeout is a number of seconds above 0, or None.")
    with _open(home) as store:
        plan = starts.fresh(
            store,
            os.fspath(program),
            args=args,
            argv=list(argv),
            packages=list(packages),
            requirements=None if requirements is None else [os.fspath(requirements)],
            policy=policy,
            files=bool(files),
            shell=bool(shell),
            grants=list(grants),
            dry_run=bool(dry_run),
            timeout=timeout,
        )
        return _attend(store, plan, approve)


def resume(run: str, *, approve: Approve | None = None, home: StrPath | None = None) -> Result:
    """Continue a parked, interrupted or crashed run. No write that is on record is sent again."""
    with _open(home) as store:
        return _attend(store, starts.resume(store, _find(store, run)), approve)


def replay(run: StrPath, program: StrPath | None = None, *, home: StrPath | None = None) -> Result:
    """Replay a run, or an export (which is imported first), against its own source or `program`."""
    with _open(home) as store:
        if isinstance(run, os.PathLike) or (isinstance(run, str) and names_a_file(run)):
            from anyruntime.analysis.importing import import_file

            source, remarks = import_file(store, Path(run))
            for remark in remarks:
                warnings.warn(remark, stacklevel=2)
        else:
            source = _find(store, run)
        file = None if program is None else os.fspath(program)
        return _attend(store, starts.replay(store, source, file), None)


def read_trace(run: str, *, home: StrPath | None = None) -> list[dict[str, Any]]:
    """A run's records in order, as `trace show --json` prints them."""
    with _open(home) as store:
        records = Records(store, _find(store, run).no)
        return [records.record(row) for row in records.rows()]


def _is_strings(value: object) -> bool:
    is_list = isinstance(value, Sequence) and not isinstance(value, str)
    return is_list and all(isinstance(each, str) for each in value)  # type: ignore[attr-defined]


def _find(store: Store, run: object) -> RunSummary:
    if not isinstance(run, str):
        raise UsageError(f"run is an id, such as a Result's run_id, not a {type(run).__name__}.")
    return find_run(store, run)


def _open(home: StrPath | None) -> Store:
    return Store(Places.find(None if home is None else Path(home)))


class _Relay(FrontEnd):
    """Passes holds, and at last the result, from the run's thread to the caller's."""

    def __init__(self, *, waits: bool) -> None:
        super().__init__("wait" if waits else "park")
        self.events: queue.SimpleQueue[Hold | Result | BaseException] = queue.SimpleQueue()

    def held(self, hold: Hold) -> None:
        if self.on_ask == "wait" and hold.question.reason not in PROMPTS:
            self.events.put(hold)

    def execute(self, runner: Runner) -> None:
        try:
            self.events.put(runner.execute())
        except BaseException as error:
            self.events.put(error)


def _attend(store: Store, plan: starts.Start, approve: Approve | None) -> Result:
    if approve is not None and not callable(approve):
        raise UsageError("approve is a function that takes a Request, or None.")
    relay = _Relay(waits=approve is not None)
    runner = Runner(store.places, plan, relay)
    # Python hears Ctrl-C only on the main thread, and never while that is inside the cage.
    worker = threading.Thread(target=relay.execute, args=(runner,))
    worker.start()
    try:
        while not isinstance(event := relay.events.get(), Result):
            if isinstance(event, BaseException):
                raise event
            if approve is None or holds.answer_to(store, event.id):
                continue
            if answer := _ask(approve, event):
                holds.decide(store, event.id, answer)
            else:
                action = event.question.facts.action
                runner.stop.request(Halt("parked", "Parked", f"{action} waits as {event.id}"))
        return event
    except BaseException as error:
        if runner.stop.is_waiting:
            runner.stop.request(Halt("parked", "Parked", "its caller left while it waited"))
        runner.interrupt("stopped by its caller")
        error.add_note(f"This stopped {runner.run.id}.")
        raise
    finally:
        worker.join()


def _ask(approve: Approve, hold: Hold) -> Decision | None:
    question = hold.question
    # A copy, or a callback could change what is sent.
    shown = copy.deepcopy(question.input)
    action = question.facts.action
    match approve(
        Request(hold.run, question.effect, action, shown, question.reason, question.note)
    ):
        case True:
            return Decision("approve")
        case False:
            return Decision("deny")
        case Deny(reason):
            return Decision("deny", str(reason))
        case None:
            return None
        case other:
            raise TypeError(f"approve must return True, False, Deny(reason) or None, not {other!r}")
