"""The component's entry point. Its top level runs once, while the interpreter is built."""

import atexit
import gc
import json
from collections.abc import Callable
from typing import Any

from anyruntime.guest import (
    clock,
    failures,
    library,
    output,
    package_loader,
    patches,
    program,
    shims,
    surface,
)
from anyruntime.guest.door import given, lost_write, to_json
from anyruntime.guest.launch import launch


class WitWorld:
    """The cage's entry point, under the name that componentize-py looks for."""

    def run(self, start: str) -> str:
        """Returns `+` and the program's value, or `-` and its error, as JSON."""
        value, error = _outcome_of(
            lambda: to_json(_launch(**json.loads(start)), "the result of main")
        )
        if launch.is_strict:
            # Apart from the program, whose error holds on to its variables until it is reported.
            late = _outcome_of(_finish)[1]
            error = _report(lost) if (lost := lost_write.take()) else error or late
        return "-" + to_json(error, "the error") if error else "+" + value

    def precompile(self, path: str, source: str) -> str:
        return package_loader.precompile(path, source)


def _outcome_of(work: Callable[[], Any]) -> tuple[Any, dict[str, Any] | None]:
    try:
        return work(), None
    except BaseException as error:
        return "null", None if failures.is_clean_exit(error) else _report(error)


def _report(error: BaseException) -> dict[str, Any]:
    if cause := package_loader.placeholder_behind(error):
        error = cause.with_traceback(error.__traceback__)
    lack = failures.lack_behind(error)
    if lack is None and processes.was_one_to_run_beside_the_script():
        lack = {"cause": "subprocess"}
    return failures.report(error) | given(lack=lack)


def _launch(
    spec: str, args: object, argv: list[str], guest_version: int, has_packages: bool
) -> object:
    launch.guest_version = guest_version
    for part in (library, clock, patches, surface, ordinary):
        part.boot()
    if has_packages:
        package_loader.boot()
    try:
        return program.run(spec, args, argv)
    except MemoryError:
        failures.make_room()
        raise
    finally:
        patches.finish()
        atexit._run_exitfuncs()
        if launch.is_strict:
            output.flush()
        else:
            _finish()


def _finish() -> None:
    try:
        ordinary.finish()
        patches.check_the_ending()
    finally:
        output.flush()


# The library goes first: it needs the files and the clock that the others take away.
for part in (library, failures, output, shims, clock, patches, surface):
    part.install()

# They import subprocess, which looks at what the shims have left of the system.
from anyruntime.guest import ordinary, processes  # noqa: E402

# The collector then leaves the snapshot alone, and its pages stay shared between runs.
gc.collect()
gc.freeze()
