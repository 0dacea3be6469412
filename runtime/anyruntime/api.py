"""Running, resuming and replaying programs from Python."""

import copy
import math
import os
import queue
import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from anyruntime.client import Client
from anyruntime.client import holds as answers
from anyruntime.client.history import names_a_file
from anyruntime.client.starts import Start
from anyruntime.client.system import suspending_safely
from anyruntime.model.errors import UsageError
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.holds import PROMPTS, Hold
from anyruntime.model.result import Result
from anyruntime.model.runs import RunSummary

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Request:
    """A call that the gate holds for a decision."""

    run_id: str
    effect: str
    action: str
    input: Any
    reason: str
    """`approval`, `budget`, `guard`, or `outcome_unknown`, where approving sends the call again."""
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
    guard: bool = False,
    grants: Sequence[str] = (),
    dry_run: bool = False,
    on_ask: Literal["queue"] | None = None,
    timeout: float | None = None,
) -> Result:
    """Run a file, or a spec such as `triage@v2`. Without `approve`, a held call parks the run."""
    if on_ask not in (None, "queue"):
        raise UsageError('on_ask is "queue" or None. To wait or to deny, pass `approve`.')
    if isinstance(grants, str):
        raise UsageError(f"grants is a list of capabilities: [{grants!r}]")
    if not _is_strings(packages):
        raise UsageError('packages is a list of requirements, such as ["requests>=2.32"].')
    if not _is_strings(argv):
        raise UsageError('argv is a list of strings, such as ["--limit", "5"].')
    if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
        raise UsageError("timeout is a number of seconds above 0, or None.")
    with _open(home) as client:
        start = client.starts.fresh(
            os.fspath(program),
            args=args,
            argv=list(argv),
            packages=list(packages),
            requirements=None if requirements is None else [os.fspath(requirements)],
            policy=policy,
            files=bool(files),
            shell=bool(shell),
            guard=bool(guard),
            grants=list(grants),
            dry_run=bool(dry_run),
            queue=on_ask == "queue",
            timeout=timeout,
        )
        return _watch(client, start, approve)


def resume(run: str, *, approve: Approve | None = None, home: StrPath | None = None) -> Result:
    """Continue a parked, interrupted or crashed run. No write that is on record is sent again."""
    with _open(home) as client:
        return _watch(client, client.starts.resume(_find(client, run)), approve)


def apply(
    run: str,
    *,
    skip: Sequence[int] = (),
    approve: Approve | None = None,
    home: StrPath | None = None,
) -> Result:
    """Make a dry run's writes or send a run's queue, but for the steps whose `seq` is in `skip`.
    Calling it approves them; `approve` is asked about any other write."""
    if not (isinstance(skip, Collection) and all(type(seq) is int for seq in skip)):
        raise UsageError("skip is a list of the run's record numbers, such as [7, 12].")
    with _open(home) as client:
        return _watch(client, client.plans.apply(_find(client, run), skip), approve)


def replay(run: StrPath, program: StrPath | None = None, *, home: StrPath | None = None) -> Result:
    """Replay a run, or an export (which is imported first), against its own source or `program`."""
    with _open(home) as client:
        if isinstance(run, os.PathLike) or (isinstance(run, str) and names_a_file(run)):
            source, remarks = client.history.import_file(Path(run))
            for remark in remarks:
                warnings.warn(remark, stacklevel=2)
        else:
            source = _find(client, run)
        file = None if program is None else os.fspath(program)
        return _watch(client, client.starts.replay(source, file), None)


def undo(
    run: str,
    *,
    seqs: Sequence[int] = (),
    approve: Approve | None = None,
    home: StrPath | None = None,
    policy: StrPath | None = None,
    dry_run: bool = False,
) -> Result:
    """Take back a run's writes, or those at `seqs`. The value lists `undone` and `skipped`."""
    if not isinstance(seqs, Sequence) or not all(type(seq) is int for seq in seqs):
        raise UsageError("seqs is a list of record numbers, such as [7].")
    with _open(home) as client:
        start = client.writes.undo(_find(client, run), seqs, policy=policy, dry_run=bool(dry_run))
        return _watch(client, start, approve)


def read_trace(run: str, *, home: StrPath | None = None) -> list[dict[str, Any]]:
    """A run's records in order, as `trace show --json` prints them."""
    with _open(home) as client:
        trace = client.traces.of(_find(client, run))
        return list(map(trace.as_json, trace))


def _is_strings(value: object) -> bool:
    is_list = isinstance(value, Sequence) and not isinstance(value, str)
    return is_list and all(isinstance(each, str) for each in value)  # type: ignore[attr-defined]


def _find(client: Client, run: object) -> RunSummary:
    if not isinstance(run, str):
        raise UsageError(f"run is an id, such as a Result's run_id, not a {type(run).__name__}.")
    return client.runs.find(run)


def _open(home: StrPath | None) -> Client:
    return Client(None if home is None else Path(home))


class _Relay(FrontEnd):
    """Passes holds, and at last None, from the run's thread to the caller's."""

    def __init__(self, *, waits: bool) -> None:
        super().__init__("wait" if waits else "park")
        self.events: queue.SimpleQueue[Hold | None] = queue.SimpleQueue()

    def held(self, hold: Hold) -> None:
        if self.on_ask == "wait" and hold.question.reason not in PROMPTS:
            self.events.put(hold)


@suspending_safely()
def _watch(client: Client, start: Start, approve: Approve | None) -> Result:
    if approve is not None and not callable(approve):
        raise UsageError("approve is a function that takes a Request, or None.")
    relay = _Relay(waits=approve is not None)
    own = client.starts.claim(start, relay)
    own.begin(when_ended=lambda: relay.events.put(None))
    try:
        while hold := relay.events.get():
            if approve is None or client.holds.is_answered(hold):
                continue
            if answer := _ask(approve, hold):
                with suppress(UsageError):  # Someone at another terminal was first.
                    client.holds.decide(hold, answer)
            else:
                own.park(f"{hold.question.facts.action} waits as {hold.id}")
    except BaseException as error:
        if own.is_waiting:
            own.park("its caller left while it waited")
        own.interrupt("stopped by its caller")
        own.wait()
        error.add_note(f"This stopped {own.run.id}.")
        raise
    return own.wait()


def _ask(approve: Approve, hold: Hold) -> answers.Answer | None:
    question = hold.question
    # A copy, or a callback could change what is sent.
    shown = copy.deepcopy(question.input)
    action = question.facts.action
    match approve(Request(hold.run, question.effect, action, shown, question.reason, hold.note)):
        case True:
            return answers.Approve()
        case False:
            return answers.Refuse()
        case Deny(reason):
            return answers.Refuse(str(reason))
        case None:
            return None
        case other:
            raise TypeError(f"approve must return True, False, Deny(reason) or None, not {other!r}")
