"""From requirements or a recorded lock to all that a cage needs. A warm start only opens files."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from anyruntime.drivers import requirements
from anyruntime.drivers.program.cage import Extensions, Interpreter, ensure_interpreter
from anyruntime.drivers.program.packages import compiled
from anyruntime.drivers.program.packages.archive import Archive
from anyruntime.drivers.program.packages.cache import PackageCache, Progress
from anyruntime.drivers.program.packages.lock import Lock, Pin
from anyruntime.drivers.program.packages.site import Site
from anyruntime.model.errors import UsageError


def resolved(cache: PackageCache, declared: Mapping[str, str], progress: Progress) -> Lock:
    """The lock for `declared`, which maps each requirement to where it was written."""
    requested = tuple(sorted(declared))
    requirements.check_count(list(requested))
    if lock := cache.lock_for(requested):
        return lock
    normal = [requirements.checked(text, declared[text]) for text in requested]

    from anyruntime.drivers.program.packages.fetching import fetcher

    with fetcher(cache, progress) as fetch:
        if not (lock := cache.lock_for(requested)):
            wheels = fetch.download(fetch.resolve(normal))
            lock = Lock(requested, tuple(wheels))
            fetch.store(wheels, _interpreter(cache, lock.releases, fetch.native_modules, progress))
            cache.keep(lock)
    return lock


def prepared(cache: PackageCache, lock: Lock, progress: Progress) -> tuple[Interpreter, Site]:
    """Whatever of `lock` is missing or damaged is fetched first."""
    _check_compiled(lock)
    if cache.lacks(lock.releases):
        interpreter = _fetch(cache, lock, progress)
    else:
        try:
            interpreter = _interpreter(cache, lock.releases, _not_at_hand, progress)
        except _NeedsFetcher:
            interpreter = _fetch(cache, lock, progress)
    return interpreter, Site(lock, {each: Archive(cache.archive(each)) for each in lock.releases})


class _NeedsFetcher(Exception):
    """The interpreter must be built, and the packages' lock comes before the builder's."""


def _not_at_hand() -> Mapping[str, bytes]:
    raise _NeedsFetcher


def _fetch(cache: PackageCache, lock: Lock, progress: Progress) -> Interpreter:
    from anyruntime.drivers.program.packages.fetching import fetcher

    with fetcher(cache, progress) as fetch:
        wheels = fetch.download(cache.lacks(lock.releases))
        interpreter = _interpreter(cache, lock.releases, fetch.native_modules, progress)
        fetch.store(wheels, interpreter)
    return interpreter


def _interpreter(
    cache: PackageCache,
    pins: Sequence[Pin],
    native_modules: Callable[[], Mapping[str, bytes]],
    progress: Progress,
) -> Interpreter:
    if not any(pin.name in compiled.ALLOWED for pin in pins):
        return ensure_interpreter(cache.root, progress)
    identity = ascii(compiled.ALLOWED).encode() + Path(__file__).with_name("relink.py").read_bytes()
    return ensure_interpreter(cache.root, progress, Extensions(identity, native_modules))


def _check_compiled(lock: Lock) -> None:
    for release in lock.releases:
        tested = compiled.ALLOWED.get(release.name, release)
        if (tested.version, tested.sha256) != (release.version, release.sha256):
            raise UsageError(
                f"the run used a build of {release} that this anyconsole does not have: it has "
                f"only {tested}. Use the version of anyconsole that recorded the run."
            )
