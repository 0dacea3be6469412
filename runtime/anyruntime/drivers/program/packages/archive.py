"""One release in the cache: a sealed file of its files, their bytecode, and an index of both.

The layout is the contents, the index, the index's offset and the seal. A zip's index takes thirty
times as long to read, and an SDK has thousands of files.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import msgspec

from anyruntime.drivers.program.cage.seal import SEAL_BYTES, sealed
from anyruntime.files import replace_file

_OFFSET_BYTES = 8


class File(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Where a file's content lies. Its bytecode, if it has any, follows at once."""

    offset: int
    size: int
    bytecode_size: int


Entry = File | Literal["folder", "native"]
Folders = dict[str, dict[str, Entry]]


def write_archive(
    target: Path, files: Mapping[str, bytes], bytecode: Mapping[str, bytes], native: list[str]
) -> None:
    content = bytearray()
    entries: dict[str, Entry] = dict.fromkeys(native, "native")
    for path, data in files.items():
        code = bytecode.get(path, b"")
        entries[path] = File(len(content), len(data), len(code))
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

    def content(self, file: File) -> bytes:
        return self._read(file.offset, file.size)

    def bytecode(self, file: File) -> bytes:
        return self._read(file.offset + file.size, file.bytecode_size)

    def files(self) -> dict[str, bytes]:
        return {
            f"{folder}/{name}".lstrip("/"): self.content(entry)
            for folder, entries in self.folders.items()
            for name, entry in entries.items()
            if isinstance(entry, File)
        }

    def close(self) -> None:
        self._file.close()

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)
