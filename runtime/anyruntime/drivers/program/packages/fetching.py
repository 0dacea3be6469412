"""Filling the package cache. Only a run that finds something missing imports this."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

from anyruntime.drivers.program.cage import Interpreter
from anyruntime.drivers.program.cage.compiler import compile_sources
from anyruntime.drivers.program.cage.seal import is_intact
from anyruntime.drivers.program.packages import compiled, installer, relink, wheel
from anyruntime.drivers.program.packages.archive import Archive, write_archive
from anyruntime.drivers.program.packages.cache import PackageCache, Progress
from anyruntime.drivers.program.packages.lock import Pin, Release
from anyruntime.model.errors import UsageError
from anyruntime.places import private_folder
from anyruntime.posix.locks import FileLock

_DOWNLOADS_AT_ONCE = 6
_SITE = "/site-packages"

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Wheels = dict[Release, wheel.Wheel]


class Fetcher:
    """Resolves, downloads and stores packages, while it holds the cache's lock."""

    def __init__(self, cache: PackageCache, workshop: Path, progress: Progress) -> None:
        self._cache = cache
        self._installer = installer.Installer(workshop)
        self._progress = progress

    def resolve(self, requirements: Sequence[str]) -> list[Pin]:
        self._progress("Resolving packages")
        return self._installer.resolve(requirements)

    def download(self, pins: Sequence[Pin]) -> Wheels:
        """Each wheel by its release. One that is given as a release must have the same files."""
        if pins:
            self._progress(f"Fetching {_counted(pins)}")
        fetched = _each(self._download, pins, _DOWNLOADS_AT_ONCE)
        failures = {
            str(p): each for p, each in zip(pins, fetched, strict=True) if isinstance(each, str)
        }
        if failures:
            raise UsageError(
                f"cannot fetch {', '.join(failures)}:\n{next(iter(failures.values()))}\n"
                "Check the network, and the index in your uv or pip settings."
            )
        return dict(each for each in fetched if not isinstance(each, str))

    def _download(self, pin: Pin) -> tuple[Release, wheel.Wheel] | str:
        try:
            files = wheel.take(pin, self._installer.unpack(pin))
        except installer.InstallerError as error:
            return str(error)
        release = Release(
            name=pin.name, version=pin.version, required_by=pin.required_by, sha256=files.sha256()
        )
        for expected, whose in ((pin, "recorded"), (compiled.ALLOWED.get(pin.name), "tested")):
            if isinstance(expected, Release) and expected.sha256 != release.sha256:
                return f"The index's {pin} has other files than the one that was {whose}."
        return release, files

    def store(self, wheels: Wheels, interpreter: Interpreter) -> None:
        def compile_and_store(release: Release) -> None:
            files = wheels[release].files
            sources = {f"{_SITE}/{p}": source for p, source in files.items() if _is_library(p)}
            compiled_sources = compile_sources(interpreter, sources).items()
            bytecode = {path.removeprefix(f"{_SITE}/"): code for path, code in compiled_sources}
            files = files | wheels[release].record()
            write_archive(self._cache.archive(release), files, bytecode, [*wheels[release].native])

        if missing := self._cache.lacks(list(wheels)):
            self._progress(f"Compiling {_counted(missing)}")
            missing.sort(key=lambda release: -len(wheels[release].files))
            _each(compile_and_store, missing, min(os.cpu_count() or 1, 8))

    def native_modules(self) -> dict[str, bytes]:
        """Those of every allowed release, so that one more interpreter serves every program."""
        paths = {each: self._cache.native_modules(each) for each in compiled.ALLOWED.values()}
        missing = [release for release, path in paths.items() if not is_intact(path)]
        for release, files in self.download(missing).items():
            write_archive(paths[release], files.native, {}, [])
        modules: dict[str, bytes] = {}
        for path in paths.values():
            with closing(Archive(path)) as archive:
                modules |= archive.files()
        return relink.for_wasi(modules)


@contextmanager
def fetcher(cache: PackageCache, progress: Progress) -> Iterator[Fetcher]:
    private_folder(cache.root)
    lock = FileLock(cache.folder / "fetching.lock")
    workshop = cache.folder / "workshop"
    try:
        if not lock.acquire(timeout=0):
            progress("Waiting for another process to fetch packages")
            lock.acquire()
        try:
            shutil.rmtree(workshop, ignore_errors=True)
            workshop.mkdir(parents=True)
            yield Fetcher(cache, workshop, progress)
        finally:
            shutil.rmtree(workshop, ignore_errors=True)
    except OSError as error:
        raise UsageError(
            f"cannot keep packages in {cache.root}: {error.strerror}. "
            "Point ANYCONSOLE_CACHE at a folder that you own, with room for them."
        ) from error
    finally:
        lock.release()


def _each(work: Callable[[Item], Outcome], items: Sequence[Item], threads: int) -> list[Outcome]:
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def _is_library(path: str) -> bool:
    """A package's own tests can be most of its source. Whoever imports one compiles it then."""
    return path.endswith(".py") and "tests" not in path.split("/")


def _counted(pins: Sequence[Pin]) -> str:
    return str(pins[0]) if len(pins) == 1 else f"{len(pins)} packages"
