"""Which packages a run gets: those that it declares, or those that its source run recorded."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from anyruntime.drivers import requirements
from anyruntime.drivers.program.cage import Interpreter
from anyruntime.drivers.program.packages import preparing
from anyruntime.drivers.program.packages.cache import PackageCache, Progress
from anyruntime.drivers.program.packages.lock import Lock, recorded_lock
from anyruntime.drivers.program.packages.site import Site


def packages_of_run(
    cache: Path, declared: dict[str, str], recorded: Any, program: Path | None, progress: Progress
) -> tuple[Interpreter, Site]:
    """`declared` maps each requirement to where it was written, and `recorded` is from a header.

    `program` is the file whose source is read now, or None when that is served from records.
    """
    package_cache = PackageCache(cache)
    lock = Lock((), ()) if recorded is None else recorded_lock(recorded)
    if not declared.keys() <= set(lock.requested):
        names = set(map(requirements.name_of, declared))
        kept = (each for each in lock.requested if requirements.name_of(each) not in names)
        wanted = dict.fromkeys(kept, "the recorded run") | declared
        lock = replace(preparing.resolved(package_cache, wanted, progress), shadowed=lock.shadowed)
    interpreter, site = preparing.prepared(package_cache, lock, progress)
    if program:
        site.yield_to_modules_in(program.parent)
    return interpreter, site
