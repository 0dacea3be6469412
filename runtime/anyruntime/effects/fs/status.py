"""`fs.stat`."""

import os
import stat
from pathlib import Path

import msgspec
from msgspec.structs import replace

from anyruntime.call import Call
from anyruntime.effects.fs.access import facts_at
from anyruntime.effects.fs.entries import kind_of, locate_entry, status_of
from anyruntime.effects.registry import REGISTRY, effect
from anyruntime.effects.workspace import locate, os_errors
from anyruntime.environment import Environment
from anyruntime.model.facts import Facts
from anyruntime.model.values import Object


class Stat(msgspec.Struct):
    """The payload of `fs.stat`."""

    path: str
    follow: bool = True


def _describe(environment: Environment, payload: Stat, facts: Facts) -> Facts:
    location = (locate if payload.follow else locate_entry)(environment, payload.path)
    # It tells what a listing would.
    return replace(facts_at(location, facts), also=(facts_at(location, REGISTRY["fs.list"].facts),))


@effect("fs.stat", Stat, describe=_describe)
def look(call: Call[Stat]) -> Object:
    path = Path(call.facts.binding["path"])
    status = status_of(path)
    output: Object = {"path": str(path), "kind": kind_of(status)}
    if status:
        output.update(size=status.st_size, mode=stat.S_IMODE(status.st_mode), mtime=status.st_mtime)
        output.update(writable=os.access(path, os.W_OK))
    if output["kind"] == "symlink":
        with os_errors(path):
            output["target"] = os.fsencode(os.readlink(path)).decode(errors="replace")
    return output
