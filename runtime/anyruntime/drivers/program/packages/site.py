"""A run's packages as one read-only folder, which the guest reads through the door.

These reads are no effects and make no records: the lock in the run's header fixes every answer.
"""

import json
import os
from base64 import b64encode
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from anyruntime.drivers.program.packages.archive import Archive, Entry, File
from anyruntime.drivers.program.packages.lock import Lock, Release
from anyruntime.drivers.requirements import name_of


class Site:
    """Answers `names`, and `list`, `read`, `bytecode` and `owner` about a path."""

    def __init__(self, lock: Lock, archives: dict[Release, Archive]) -> None:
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
            return json.dumps({n: e.size if isinstance(e, File) else e for n, e in entries})
        folder, _, name = path.rpartition("/")
        for release, archive in self._archives.items():
            entry = archive.folders.get(folder, {}).get(name)
            if entry is not None and verb == "owner":
                return self._introduce(release)
            if isinstance(entry, File):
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
