"""Commands on the user's machine: `sh.run`, `sh.spawn`, `sh.poll`, `sh.kill` and `sh.which`."""

import re
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec.structs import replace

from anyruntime.auth.stand_ins import PREFIX
from anyruntime.auth.variables import names_a_secret
from anyruntime.call import Call, Context, Effect
from anyruntime.effects import declared
from anyruntime.effects.confinement import confinement_problem
from anyruntime.effects.sh.commands import beyond_its_text, describe_line
from anyruntime.effects.sh.processes import Processes, Streams
from anyruntime.effects.workspace import OUTSIDE, is_unicode, locate, require_shell
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.facts import COMMAND_FLAGS, Binding, Facts, ShellCommand
from anyruntime.model.file_changes import WORKSPACE, Scope
from anyruntime.model.masks import MASK
from anyruntime.model.outcome import outcome_of_output
from anyruntime.model.record import Outcome
from anyruntime.model.undo import COMMAND_CAVEAT
from anyruntime.model.values import Object, is_blob_ref

__all__ = ["confinement_problem"]

DEFAULT_SECONDS = 120
LONGEST_SECONDS = 3600
COMMAND_BYTES = 100_000

_SECRET_WORDS = "TOKEN|KEY|SECRET|PASSWORD|PASSWD|CREDENTIAL"
_HAS_STAND_IN = "it has a stand-in, not the key: a file that it writes with it loses the key"
_ASSUMED_HANDLE = "proc_assumed"
_SILENCE = {"stdout": "", "stderr": "", "truncated": False}


class Spawn(msgspec.Struct, forbid_unknown_fields=True):
    """The payload of `sh.spawn`."""

    cmd: str
    cwd: str | None = None
    env: dict[str, str] | None = None

    def __post_init__(self) -> None:
        env = self.env or {}
        if not all(name and "=" not in name for name in env):
            raise ValueError("a name in `env` must not be empty or hold `=`")
        for text in (self.cmd, *(f"{name}={value}" for name, value in env.items())):
            if "\0" in text or len(text.encode(errors="replace")) > COMMAND_BYTES:
                raise ValueError(
                    f"`cmd` and each variable take up to {COMMAND_BYTES:,} bytes, without NUL; "
                    "put more in `stdin` or a file"
                )


class Run(Spawn):
    """The payload of `sh.run`."""

    timeout_s: Annotated[float, msgspec.Meta(gt=0)] | None = None
    stdin: str | dict[str, Any] | None = None
    exact: bool = False
    """The output must come back byte for byte, and there may be more of it."""
    merge: bool = False
    """Standard error goes to standard output."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.stdin, dict) and not is_blob_ref(self.stdin):
            raise ValueError("`stdin` must be a string or a Blob")


class Which(msgspec.Struct):
    """The payload of `sh.which`."""

    name: Annotated[str, msgspec.Meta(pattern=r"^[^/\x00]{1,255}\Z")]


class Handle(msgspec.Struct):
    """The payload of `sh.kill`."""

    handle: str


class Poll(Handle):
    """The payload of `sh.poll`."""

    wait_s: Annotated[float, msgspec.Meta(ge=0)] | None = None


def _holds_a_secret_word(name: str) -> bool:
    return re.search(_SECRET_WORDS, name, re.IGNORECASE) is not None


def _masked(payload: Object, is_secret: Callable[[str], bool]) -> Object:
    env = payload.get("env")
    if not isinstance(env, dict):
        return payload
    return {**payload, "env": {name: MASK if is_secret(name) else it for name, it in env.items()}}


P = TypeVar("P")
S = TypeVar("S", bound=Spawn)


class _InShell(Effect[P]):
    private_as = "a command's output"

    def describe(self, environment: Environment, payload: P) -> Facts:
        require_shell(environment)
        return self.facts


class _Starts(_InShell[S]):
    mutates = True
    flags = ("argv", *COMMAND_FLAGS)

    def describe(self, environment: Environment, payload: S) -> Facts:
        require_shell(environment)
        cwd = locate(environment, payload.cwd or ".")
        stdin = payload.stdin if isinstance(payload, Run) else None
        has_stand_in = PREFIX in payload.cmd or PREFIX in (stdin or "")
        facts = replace(
            self.facts,
            binding=Binding(cwd=str(cwd.path)),
            undo=COMMAND_CAVEAT if environment.keeps_history else None,
            subject=ShellCommand(payload.cmd, is_confined=confinement_problem() is None),
        ).warning_of(None if cwd.is_inside else OUTSIDE, _HAS_STAND_IN if has_stand_in else None)
        facts = describe_line(environment, facts, payload.cmd, cwd.path)
        return beyond_its_text(facts) if payload.env or stdin or not cwd.is_inside else facts

    def may_change(self, call: Call[S]) -> Scope:
        return WORKSPACE

    def masked(self, payload: Object) -> Object:
        return _masked(payload, names_a_secret)

    def first_masked(self, payload: Object) -> Object:
        return _masked(payload, _holds_a_secret_word)


@declared
class ShRun(_Starts[Run]):
    name = "sh.run"
    payload = Run
    wording = "Run {}"

    def run(self, call: Call[Run], context: Context) -> Object:
        payload, started = call.payload, time.monotonic()
        processes, stop = context.shared(Processes), context.stop
        seconds = payload.timeout_s or DEFAULT_SECONDS
        fed = payload.stdin or ""
        stdin = [fed.encode()] if isinstance(fed, str) else context.blobs.pieces(fed["__blob"])
        cwd, streams = Path(call.facts.binding.cwd), Streams(stdin, payload.exact, payload.merge)
        process = processes.start(payload.cmd, cwd, payload.env or {}, streams)
        try:
            with context.partial_outputs.offering(
                "output", partial(processes.latest, process, payload.cmd)
            ):
                in_time = stop.wait_until(lambda: process.has_ended, min(seconds, LONGEST_SECONDS))
        finally:
            process.kill()
        taken = processes.take(process, payload.cmd)
        output = {"pid": process.pid, "exit": None, **taken, "timedOut": not in_time}
        output["durationMs"] = int((time.monotonic() - started) * 1000)
        if not in_time:
            output["exit"] = None
        if seconds > LONGEST_SECONDS:
            output["timeoutClampedS"] = LONGEST_SECONDS
        return output

    def outcome(self, call: Call[Run]) -> Outcome:
        return outcome_of_output(call.output)

    def assumed(self, call: Call[Run]) -> Object:
        return {"pid": None, "exit": 0, **_SILENCE, "durationMs": 0, "timedOut": False}


@declared
class ShSpawn(_Starts[Spawn]):
    name = "sh.spawn"
    payload = Spawn
    wording = "Start {}"

    def run(self, call: Call[Spawn], context: Context) -> Object:
        payload, cwd = call.payload, Path(call.facts.binding.cwd)
        processes = context.shared(Processes)
        handle = processes.spawn(payload.cmd, cwd, payload.env or {})
        process = processes.background[handle]
        context.history.goes_on(call.position, lambda: not process.has_ended)
        return {"handle": handle}

    def assumed(self, call: Call[Spawn]) -> Object:
        return {"handle": _ASSUMED_HANDLE}


@declared
class ShPoll(_InShell[Poll]):
    name = "sh.poll"
    payload = Poll
    mutates = True
    housekeeping = True

    def run(self, call: Call[Poll], context: Context) -> Object:
        if call.payload.handle == _ASSUMED_HANDLE:
            return {"running": False, "exit": 0, **_SILENCE}
        processes = context.shared(Processes)
        process = processes.background.get(call.payload.handle)
        if process is None:
            return {"running": False, "exit": None, "gone": True, **_SILENCE}
        seconds = min(call.payload.wait_s or 0, limits.SLEEP_SECONDS)
        context.stop.wait_until(lambda: process.has_ended, seconds)
        taken = processes.take(process)
        context.history.notice_endings()
        return {"running": "exit" not in taken, **taken}


@declared
class ShKill(_InShell[Handle]):
    name = "sh.kill"
    payload = Handle
    mutates = True
    wording = "Stop the command {handle}"

    def run(self, call: Call[Handle], context: Context) -> Object:
        process = context.shared(Processes).background.get(call.payload.handle)
        if process is None:
            return {"killed": False, "gone": True}
        was_running = not process.has_ended
        process.kill()
        context.history.notice_endings()
        return {"killed": was_running}

    def assumed(self, call: Call[Handle]) -> Object:
        return {"killed": True}


@declared
class ShWhich(_InShell[Which]):
    name = "sh.which"
    payload = Which
    is_upkeep = True

    def run(self, call: Call[Which], context: Context) -> Object:
        found = shutil.which(call.payload.name)
        return {"path": found if found and is_unicode(found) else None}
