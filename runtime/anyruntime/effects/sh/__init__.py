"""Commands on the user's machine: `sh.run`, `sh.spawn`, `sh.poll`, `sh.kill` and `sh.which`."""

import re
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from anyruntime.auth.stand_ins import PREFIX
from anyruntime.broker.glimpses import Glimpses
from anyruntime.broker.stop import Stop
from anyruntime.call import Call
from anyruntime.effects.registry import effect
from anyruntime.effects.sh.confinement import confinement_problem
from anyruntime.effects.sh.processes import Processes, Streams
from anyruntime.effects.sh.words import plain_argv
from anyruntime.effects.workspace import OUTSIDE, is_unicode, locate, require_shell
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.facts import Facts, Flag
from anyruntime.model.masks import MASK
from anyruntime.model.outcome import outcome_of_output
from anyruntime.model.record import Outcome
from anyruntime.model.values import Object, is_blob_ref
from anyruntime.store.blobs import Blobs

__all__ = ["confinement_problem"]

DEFAULT_SECONDS = 120
LONGEST_SECONDS = 3600
COMMAND_BYTES = 100_000

_SECRET_WORDS = "TOKEN|KEY|SECRET|PASSWORD|PASSWD|CREDENTIAL"
# Some names run two words together, as PGPASSWORD and APIKEY do.
_SECRET_WORD = re.compile(
    r"(\w*(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL)|SECRET\w*KEY"
    r"|(\w*(API|ACCESS|AUTH|PRIVATE|LICENSE)|APP|SSH|GPG|PASS|MASTER|SIGNING)?KEY)S?"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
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


def _describe(environment: Environment, payload: Spawn, facts: Facts) -> Facts:
    require_shell(environment)
    cwd = locate(environment, payload.cwd or ".")
    preview: Object = {"confined": confinement_problem() is None}
    if not cwd.is_inside:
        preview["warning"] = OUTSIDE
    if PREFIX in payload.cmd or (isinstance(payload, Run) and PREFIX in (payload.stdin or "")):
        preview["warning"] = "; ".join(filter(None, (preview.get("warning"), _HAS_STAND_IN)))
    facts = replace(facts, binding={"cwd": str(cwd.path)}, preview=preview)
    has_input = payload.env or (isinstance(payload, Run) and payload.stdin)
    argv = plain_argv(payload.cmd)
    if argv is None:
        return replace(facts, parsed=False)
    flags = {"argv": Flag(argv)}
    if has_input or not cwd.is_inside:
        # The words are not all that it does, but a deny of them still holds.
        return replace(facts, parsed=False, also=(Facts(facts.action, True, "", flags, False),))
    return replace(facts, flags=flags, target=("argv",))


def _describe_handle(environment: Environment, payload: Handle | Which, facts: Facts) -> Facts:
    require_shell(environment)
    return facts


def _names_a_secret(name: str) -> bool:
    words = [*_WORD.findall(name), *re.findall("[A-Za-z]+", name)]
    return any(_SECRET_WORD.fullmatch(word.upper()) for word in words if len(word) < 100)


def _holds_a_secret_word(name: str) -> bool:
    return re.search(_SECRET_WORDS, name, re.IGNORECASE) is not None


def _masked(payload: Object, is_secret: Callable[[str], bool]) -> Object:
    env = payload.get("env")
    if not isinstance(env, dict):
        return payload
    return {**payload, "env": {name: MASK if is_secret(name) else it for name, it in env.items()}}


_STARTS: dict[str, Any] = {
    "mutates": True,
    "describe": _describe,
    "mask": lambda payload: _masked(payload, _names_a_secret),
    "first_mask": lambda payload: _masked(payload, _holds_a_secret_word),
    "leaves_process": True,
}


def _outcome(call: Call[Run]) -> Outcome:
    return outcome_of_output(call.output)


def _assumed_run(call: Call[Run]) -> Object:
    return {"pid": None, "exit": 0, **_SILENCE, "durationMs": 0, "timedOut": False}


@effect("sh.run", Run, assumed=_assumed_run, outcome=_outcome, **_STARTS)
def run(
    call: Call[Run], processes: Processes, stop: Stop, blobs: Blobs, glimpses: Glimpses
) -> Object:
    payload, started = call.payload, time.monotonic()
    seconds = payload.timeout_s or DEFAULT_SECONDS
    fed = payload.stdin or ""
    stdin = [fed.encode()] if isinstance(fed, str) else blobs.pieces(fed["__blob"])
    cwd, streams = Path(call.facts.binding["cwd"]), Streams(stdin, payload.exact, payload.merge)
    process = processes.start(payload.cmd, cwd, payload.env or {}, streams)
    try:
        with glimpses.offering("output", lambda: processes.latest(process, payload.cmd)):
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


@effect("sh.spawn", Spawn, assumed=lambda call: {"handle": _ASSUMED_HANDLE}, **_STARTS)
def spawn(call: Call[Spawn], processes: Processes) -> Object:
    payload, cwd = call.payload, Path(call.facts.binding["cwd"])
    return {"handle": processes.spawn(payload.cmd, cwd, payload.env or {})}


@effect("sh.poll", Poll, mutates=True, housekeeping=True, describe=_describe_handle)
def poll(call: Call[Poll], processes: Processes, stop: Stop) -> Object:
    if call.payload.handle == _ASSUMED_HANDLE:
        return {"running": False, "exit": 0, **_SILENCE}
    process = processes.background.get(call.payload.handle)
    if process is None:
        return {"running": False, "exit": None, "gone": True, **_SILENCE}
    seconds = min(call.payload.wait_s or 0, limits.SLEEP_SECONDS)
    stop.wait_until(lambda: process.has_ended, seconds)
    taken = processes.take(process)
    return {"running": "exit" not in taken, **taken}


@effect(
    "sh.kill",
    Handle,
    mutates=True,
    describe=_describe_handle,
    leaves_process=True,
    assumed=lambda call: {"killed": True},
)
def kill(call: Call[Handle], processes: Processes) -> Object:
    process = processes.background.get(call.payload.handle)
    if process is None:
        return {"killed": False, "gone": True}
    was_running = not process.has_ended
    process.kill()
    return {"killed": was_running}


@effect("sh.which", Which, describe=_describe_handle)
def which(call: Call[Which]) -> Object:
    found = shutil.which(call.payload.name)
    return {"path": found if found and is_unicode(found) else None}
