"""Filling the package cache with uv, which is held to wheels and to the user's settings alone.

Only a run that finds something missing imports this.
"""

import csv
import hashlib
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
import tomlkit
from uv import find_uv_bin

from anyruntime.drivers.program.cage import compile_sources
from anyruntime.drivers.program.cage.interpreter import Interpreter, is_intact
from anyruntime.drivers.program.packages import relink
from anyruntime.drivers.program.packages.cache import Archive, PackageCache, Progress, write_archive
from anyruntime.drivers.program.packages.index import index_settings
from anyruntime.drivers.program.packages.lock import (
    MAX_RELEASES,
    TESTED_COMPILED,
    WASM_PLATFORM,
    OnlyResolvesForHost,
    Pin,
    Release,
)
from anyruntime.model import limits
from anyruntime.model.errors import UsageError
from anyruntime.places import private_folder
from anyruntime.posix.locks import FileLock

MAX_BYTES = 512 * limits.MIB

_NATIVE = re.compile(r"\.(so(\.\d+)*|a|dll|dylib|exe|pyd)\Z")
_METADATA = re.compile(r"[^/]+\.dist-info/METADATA\Z")
# What the installer adds or rewrites differs between machines, and between its versions.
_OF_NO_USE = re.compile(
    r"\A(bin/|\.lock\Z|[^/]+\.dist-info/(INSTALLER|RECORD|REQUESTED|uv_\w+\.json)\Z)|\.pyc\Z"
)


@dataclass(frozen=True)
class Wheel:
    """The files of one release, by their paths from the top of site-packages."""

    files: dict[str, bytes]
    native: dict[str, bytes]
    """Compiled files. Only those of an allowed release keep their content."""

    @property
    def is_large_and_compiled(self) -> bool:
        """Whether it has much source, and a compiled module that no source stands in for."""
        lone = (path for path in self.native if f"{path.partition('.')[0]}.py" not in self.files)
        return any(lone) and sum(map(_is_library, self.files)) > _MANY_MODULES

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for path, content in sorted((self.files | self.native).items()):
            digest.update(b"%s\0%d\0" % (path.encode(), len(content)))
            digest.update(content)
        return digest.hexdigest()

    def record(self) -> dict[str, bytes]:
        """The list of files that importlib.metadata reads, in place of the installer's."""
        listing = io.StringIO()
        csv.writer(listing).writerows((path, "", "") for path in self.files)
        folders = (path.removesuffix("METADATA") for path in self.files if _METADATA.match(path))
        return {f"{folder}RECORD": listing.getvalue().encode() for folder in folders}


def take(pin: Pin, folder: Path) -> Wheel:
    """Reads `folder`, where `pin` was unpacked, and removes it."""
    wheel, size = Wheel({}, {}), 0
    found = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*")}
    for path, file in sorted(found.items()):
        if file.is_symlink() or not file.is_file() or _OF_NO_USE.search(path):
            continue
        if _NATIVE.search(path):
            wheel.native[path] = file.read_bytes() if pin.name in TESTED_COMPILED else b""
        elif (size := size + file.stat().st_size) > MAX_BYTES:
            raise UsageError(
                f"{pin} is over {MAX_BYTES // limits.MIB} MiB, too large for the cage."
            )
        else:
            wheel.files[path] = file.read_bytes()
    shutil.rmtree(folder)
    return wheel


PYTHON_VERSION = "3.14"
# One platform on every machine, so that a lock means the same files everywhere. It is not the
# cage's own: few packages have wheels for that, and uv would quietly choose ancient releases.
PLATFORM = "x86_64-manylinux_2_28"

_PINNED = re.compile(r"^([^\s=#]+)==(\S+) *(?:# via (.*))?$", re.MULTILINE)


class InstallerError(Exception):
    """uv failed. The text is its own account."""


class Installer:
    """Runs uv in `workshop`, an empty and private folder, far from any project's settings."""

    def __init__(self, workshop: Path) -> None:
        self._workshop = workshop
        settings = index_settings()
        self._environment = settings.environment
        (workshop / "uv.toml").write_text(tomlkit.dumps(settings.file), encoding="utf-8")
        (workshop / "tested.txt").write_text("\n".join(map(str, TESTED_COMPILED.values())))

    def resolve(self, requirements: Sequence[str]) -> list[Pin]:
        command = ("compile", "-", "-c", "tested.txt", "--no-header", "--annotation-style=line")
        try:
            listing = self._uv(requirements, PLATFORM, *command)
        except InstallerError as error:
            if self._resolves_for_the_host(requirements):
                named = ", ".join(requirements)[:300]
                message = f"cannot resolve {named} for the cage. {_advice(str(error))}"
                raise OnlyResolvesForHost(message) from error
            raise UsageError(
                f"cannot resolve {', '.join(requirements)[:300]}:\n{error}\n{_advice(str(error))} "
                "Check the names, the versions, and the index in your uv or pip settings."
            ) from error
        pins = [
            {"name": name, "version": version, "requiredBy": _names(via)}
            for name, version, via in _PINNED.findall(listing)
        ]
        if len(pins) > MAX_RELEASES:
            raise UsageError(f"that comes to {len(pins)} packages; the limit is {MAX_RELEASES}.")
        try:
            return msgspec.convert(pins, list[Pin])
        except msgspec.ValidationError as error:
            raise UsageError(
                f"the index gave a package that cannot be recorded: {error}"
            ) from error

    def _resolves_for_the_host(self, requirements: Sequence[str]) -> bool:
        """Whether the sandbox would find them, which a misspelt name or a dead index rules out."""
        try:
            self._uv(requirements, None, "compile", "-")
        except InstallerError:
            return False
        return True

    def unpack(self, pin: Pin) -> Path:
        """A new folder with the files of that one wheel."""
        target = tempfile.mkdtemp(dir=self._workshop)
        platform = WASM_PLATFORM if pin.name in TESTED_COMPILED else PLATFORM
        self._uv([str(pin)], platform, "install", "-r", "-", "--no-deps", "--target", target)
        return Path(target)

    def _uv(self, requirements: Sequence[str], platform: str | None, *arguments: str) -> str:
        """With no `platform`, it is for this machine and its Python."""
        target = (
            ("--python-version", PYTHON_VERSION, "--python-platform", platform) if platform else ()
        )
        try:
            done = subprocess.run(
                [
                    *(find_uv_bin(), "pip", *arguments, "--config-file", "uv.toml"),
                    *("--only-binary=:all:", "--color=never", "--no-progress"),
                    *("--python", sys.executable, "--no-python-downloads"),
                    *target,
                ],
                input="\n".join(requirements),
                cwd=self._workshop,
                env=self._environment,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            raise UsageError(f"uv does not start ({error}); install anyconsole again.") from error
        if done.returncode:
            noise = ("warning: The requested Python", "Using ")
            lines = [line for line in done.stderr.splitlines() if not line.startswith(noise)]
            raise InstallerError("\n".join(lines[-30:])[-4000:])
        return done.stdout


def _names(via: str) -> list[str]:
    """The others in uv's note are its input files, as in `-c FILE`."""
    return [name for name in via.split(", ") if re.fullmatch("[a-z0-9][a-z0-9-]*", name)]


def _advice(account: str) -> str:
    if held := [str(release) for name, release in TESTED_COMPILED.items() if name in account]:
        return (
            f"The cage has only tested releases of compiled packages: {', '.join(held)}. "
            "Loosen the version that asks for another."
        )
    return f"Only wheels that suit Python {PYTHON_VERSION} are used."


_MANY_MODULES = 200
_DOWNLOADS_AT_ONCE = 6
_SITE = "/site-packages"

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Wheels = dict[Release, Wheel]


class Fetcher:
    """Resolves, downloads and stores packages, while it holds the cache's lock."""

    def __init__(self, cache: PackageCache, workshop: Path, progress: Progress) -> None:
        self._cache = cache
        self._workshop, self._installer = workshop, Installer(workshop)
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

    def _download(self, pin: Pin) -> tuple[Release, Wheel] | str:
        try:
            files = take(pin, self._installer.unpack(pin))
        except InstallerError as error:
            return str(error)
        release = Release(
            name=pin.name, version=pin.version, required_by=pin.required_by, sha256=files.sha256()
        )
        for expected, whose in ((pin, "recorded"), (TESTED_COMPILED.get(pin.name), "tested")):
            if isinstance(expected, Release) and expected.sha256 != release.sha256:
                return f"The index's {pin} has other files than the one that was {whose}."
        return release, files

    def put_off_what_may_not_run(self, wheels: Wheels, declared: set[str]) -> None:
        """Leave a large compiled package, and what only it requires, as source for this start.

        Its import most likely fails, which takes seconds, where compiling it first takes a minute.
        """
        doubtful = {each.name for each in wheels if wheels[each].is_large_and_compiled}
        needed = declared - doubtful
        while more := {each.name for each in wheels if needed & set(each.required_by)} - needed:
            needed |= more
        for release in self._cache.lacks([each for each in wheels if each.name not in needed]):
            wheel, path = wheels[release], self._workshop / release.name
            write_archive(path, wheel.files | wheel.record(), {}, [*wheel.native])
            self._cache.uncompiled[release] = Archive(path)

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
        paths = {each: self._cache.native_modules(each) for each in TESTED_COMPILED.values()}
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
