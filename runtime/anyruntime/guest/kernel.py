"""The component's entry point. Its top level runs once, while the interpreter is built."""

import atexit
import gc
import json

from anyruntime.guest import (
    clock,
    dates,
    failures,
    library,
    output,
    package_loader,
    program,
    seams,
    shims,
    surface,
)
from anyruntime.guest.door import to_json
from anyruntime.guest.launch import launch


class WitWorld:
    """The cage's entry point, under the name that componentize-py looks for."""

    def run(self, start: str) -> str:
        """Returns `+` and the program's value, or `-` and its error, as JSON."""
        try:
            return "+" + to_json(_launch(**json.loads(start)), "the result of main")
        except BaseException as error:
            if failures.is_clean_exit(error):
                return "+null"
            return "-" + to_json(failures.report(error), "the error")

    def precompile(self, path: str, source: str) -> str:
        return package_loader.precompile(path, source)


def _launch(spec: str, args: object, argv: list[str], edition: int, has_packages: bool) -> object:
    launch.edition = edition
    for part in (library, clock, surface, ordinary):
        part.boot()
    if has_packages:
        package_loader.boot()
    try:
        return program.run(spec, args, argv)
    except MemoryError:
        failures.make_room()
        raise
    finally:
        seams.finish()
        atexit._run_exitfuncs()
        try:
            ordinary.finish()
        finally:
            output.flush()


# The library goes first: it needs the files and the clock that the others take away.
for part in (library, failures, output, shims, clock, dates, seams, surface):
    part.install()

# It imports subprocess, which looks at what the shims have left of the system.
from anyruntime.guest import ordinary  # noqa: E402

# The collector then leaves the snapshot alone, and its pages stay shared between runs.
gc.collect()
gc.freeze()
