"""From requirements or a recorded lock to all that a cage needs. A warm start only opens files.

The guest reads the packages through the door, as one read-only folder. Those reads are no effects
and make no records: the lock in the run's header fixes every answer.
"""

import json
import os
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from anyruntime.drivers import requirements
from anyruntime.drivers.program.cage.interpreter import Extensions, Interpreter, ensure_interpreter
from anyruntime.drivers.program.packages.cache import (
    Archive,
    ArchivedFile,
    Entry,
    PackageCache,
    Progress,
)
from anyruntime.drivers.program.packages.lock import (
    TESTED_COMPILED,
    PackageLock,
    Pin,
    Release,
    recorded_lock,
)
from anyruntime.drivers.requirements import name_of
from anyruntime.model.errors import UsageError


class Site:
    """Answers `names`, and `list`, `read`, `bytecode` and `owner` about a path."""

    def __init__(self, lock: PackageLock, archives: dict[Release, Archive]) -> None:
        self.lock = lock
        self._archives = archives

    def yield_to_modules_in(self, folder: Path) -> None:
        """As in plain Python, a module beside the program wins over a package's of that name."""
        shadowed = tuple(
            name
            for name in self._top_level_names()
            if any(os.path.isfile(f"{folder}/{name}{end}") for end in (".py", "/__init__.py"))
        )
        self.lock = replace(self.lock, shadowed=shadowed)

    def _top_level_names(self) -> list[str]:
        entries = self._entries("").items()
        names = {
            name if entry == "folder" else name.partition(".")[0]
            for name, entry in entries
            if entry == "folder" or name.endswith((".py", ".so"))
        }
        return sorted(filter(str.isidentifier, names))

    def answer(self, question: str) -> str:
        verb, _, path = question.partition(" ")
        if verb == "names":
            return json.dumps([n for n in self._top_level_names() if n not in self.lock.shadowed])
        if verb == "list":
            entries = sorted(self._entries(path).items())
            return json.dumps({n: e.size if isinstance(e, ArchivedFile) else e for n, e in entries})
        folder, _, name = path.rpartition("/")
        for release, archive in self._archives.items():
            entry = archive.folders.get(folder, {}).get(name)
            if entry is not None and verb == "owner":
                return self._introduce(release)
            if isinstance(entry, ArchivedFile):
                read = archive.bytecode if verb == "bytecode" else archive.content
                return b64encode(read(entry)).decode()
        return ""

    def __enter__(self) -> Callable[[str], str]:
        return self.answer

    def __exit__(self, *exception: object) -> None:
        for archive in self._archives.values():
            archive.close()

    def _entries(self, folder: str) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        for archive in reversed(self._archives.values()):
            entries |= archive.folders.get(folder, {})
        return entries

    def _introduce(self, release: Release) -> str:
        """As in `cffi 2.1.1 (required by pynacl, for pygithub)`."""
        if release.name in map(name_of, self.lock.requested):
            return f"{release.name} {release.version} (required by the program)"
        releases = {each.name: each for each in self.lock.releases}
        chain, step = [release.name], release
        while parents := [name for name in step.required_by if name in releases.keys() - chain]:
            step = releases[parents[0]]
            chain.append(step.name)
        required_by = ", ".join(release.required_by)
        first = (
            f", for {chain[-1]}" if chain[-1] not in (release.name, *release.required_by) else ""
        )
        return f"{release.name} {release.version} (required by {required_by}{first})"


def packages_of_run(
    cache: Path, declared: dict[str, str], recorded: Any, program: Path | None, progress: Progress
) -> tuple[Interpreter, Site]:
    """`declared` maps each requirement to where it was written, and `recorded` is from a header.

    `program` is the file whose source is read now, or None when that is served from records.
    """
    package_cache = PackageCache(cache)
    lock = PackageLock((), ()) if recorded is None else recorded_lock(recorded)
    if not declared.keys() <= set(lock.requested):
        names = set(map(requirements.name_of, declared))
        kept = (each for each in lock.requested if requirements.name_of(each) not in names)
        wanted = dict.fromkeys(kept, "the recorded run") | declared
        lock = replace(resolved(package_cache, wanted, progress), shadowed=lock.shadowed)
    interpreter, site = prepared(package_cache, lock, progress)
    if program:
        site.yield_to_modules_in(program.parent)
    return interpreter, site


def resolved(cache: PackageCache, declared: Mapping[str, str], progress: Progress) -> PackageLock:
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
            lock = PackageLock(requested, tuple(wheels))
            fetch.put_off_what_may_not_run(wheels, set(map(requirements.name_of, requested)))
            fetch.store(wheels, _interpreter(cache, lock.releases, fetch.native_modules, progress))
            cache.keep(lock)
    return lock


def prepared(
    cache: PackageCache, lock: PackageLock, progress: Progress
) -> tuple[Interpreter, Site]:
    """Whatever of `lock` is missing or damaged is fetched first."""
    _check_compiled(lock)
    if cache.lacks(lock.releases):
        interpreter = _fetch(cache, lock, progress)
    else:
        try:
            interpreter = _interpreter(cache, lock.releases, _not_at_hand, progress)
        except _NeedsFetcher:
            interpreter = _fetch(cache, lock, progress)
    return interpreter, Site(lock, {each: cache.open(each) for each in lock.releases})


class _NeedsFetcher(Exception):
    """The interpreter must be built, and the packages' lock comes before the builder's."""


def _not_at_hand() -> Mapping[str, bytes]:
    raise _NeedsFetcher


def _fetch(cache: PackageCache, lock: PackageLock, progress: Progress) -> Interpreter:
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
    if not any(pin.name in TESTED_COMPILED for pin in pins):
        return ensure_interpreter(cache.root, progress)
    identity = ascii(TESTED_COMPILED).encode() + Path(__file__).with_name("relink.py").read_bytes()
    return ensure_interpreter(cache.root, progress, Extensions(identity, native_modules))


def _check_compiled(lock: PackageLock) -> None:
    for release in lock.releases:
        tested = TESTED_COMPILED.get(release.name, release)
        if (tested.version, tested.sha256) != (release.version, release.sha256):
            raise UsageError(
                f"the run used a build of {release} that this anyconsole does not have: it has "
                f"only {tested}. Use the version of anyconsole that recorded the run."
            )
