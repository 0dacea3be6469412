"""The package cache: a lock for each set of requirements, and an archive for each release.

An archive is one sealed file: the contents and their bytecode, an index, and the index's offset. A
zip's index takes thirty times as long to read, and an SDK has thousands of files.
"""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from anyruntime.drivers.program.cage.interpreter import SEAL_BYTES, is_intact, sealed
from anyruntime.drivers.program.packages.lock import (
    TESTED_COMPILED,
    PackageLock,
    Release,
)
from anyruntime.files import replace_file

_OFFSET_BYTES = 8


class ArchivedFile(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Where a file's content lies. Its bytecode, if it has any, follows at once."""

    offset: int
    size: int
    bytecode_size: int


Entry = ArchivedFile | Literal["folder", "native"]
Folders = dict[str, dict[str, Entry]]


def write_archive(
    target: Path, files: Mapping[str, bytes], bytecode: Mapping[str, bytes], native: list[str]
) -> None:
    content = bytearray()
    entries: dict[str, Entry] = dict.fromkeys(native, "native")
    for path, data in files.items():
        code = bytecode.get(path, b"")
        entries[path] = ArchivedFile(len(content), len(data), len(code))
        content += data + code
    folders: Folders = {}
    for path, entry in entries.items():
        while path:
            path, _, name = path.rpartition("/")
            folders.setdefault(path, {})[name] = entry
            entry = "folder"
    content += msgspec.msgpack.encode(folders) + len(content).to_bytes(_OFFSET_BYTES)
    replace_file(target, sealed(bytes(content)))


class Archive:
    """An archive whose seal is intact. It stays open, so that clearing the cache ends no run."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        end = os.fstat(self._file.fileno()).st_size - SEAL_BYTES - _OFFSET_BYTES
        start = int.from_bytes(self._read(end, _OFFSET_BYTES))
        self.folders = msgspec.msgpack.decode(self._read(start, end - start), type=Folders)

    def content(self, file: ArchivedFile) -> bytes:
        return self._read(file.offset, file.size)

    def bytecode(self, file: ArchivedFile) -> bytes:
        return self._read(file.offset + file.size, file.bytecode_size)

    def files(self) -> dict[str, bytes]:
        return {
            f"{folder}/{name}".lstrip("/"): self.content(entry)
            for folder, entries in self.folders.items()
            for name, entry in entries.items()
            if isinstance(entry, ArchivedFile)
        }

    def close(self) -> None:
        self._file.close()

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)


Progress = Callable[[str], None]

# Bytecode belongs to a version of Python, and the number after it to the layout of the files.
_FOLDER = "packages-cp314-1"


class PackageCache:
    """Names the files. Each is written whole and sealed, so no reader needs a lock."""

    def __init__(self, cache: Path) -> None:
        self.root = cache
        self.folder = cache / _FOLDER
        self.uncompiled: dict[Release, Archive] = {}
        """Archives with no bytecode, which serve this one start and are not kept."""

    def archive(self, release: Release) -> Path:
        return self.folder / f"{release.name}-{release.version}-{release.sha256}.archive"

    def native_modules(self, release: Release) -> Path:
        return self.archive(release).with_suffix(".native")

    def lacks(self, releases: Sequence[Release]) -> list[Release]:
        wanted = (release for release in releases if release not in self.uncompiled)
        return [release for release in wanted if not is_intact(self.archive(release))]

    def open(self, release: Release) -> Archive:
        return self.uncompiled.get(release) or Archive(self.archive(release))

    def lock_for(self, requested: Sequence[str]) -> PackageLock | None:
        file = self._lock_file(requested)
        if not is_intact(file):
            return None
        return msgspec.json.decode(file.read_bytes()[:-SEAL_BYTES], type=PackageLock)

    def keep(self, lock: PackageLock) -> None:
        replace_file(self._lock_file(lock.requested), sealed(msgspec.json.encode(lock)))

    def _lock_file(self, requested: Sequence[str]) -> Path:
        inputs = ascii((list(requested), TESTED_COMPILED)).encode()
        return self.folder / f"{hashlib.sha256(inputs).hexdigest()[:32]}.resolved"
