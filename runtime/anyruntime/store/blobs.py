"""Content-addressed files beside the store. A blob is on disk before any record names it."""

import hashlib
import os
import re
import tempfile
import time
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path

from anyruntime.model.errors import EffectError
from anyruntime.model.values import Object
from anyruntime.places import private_folder
from anyruntime.posix.files import sync_file, sync_folder
from anyruntime.store.faults import explaining

HASH = re.compile(r"sha256:([0-9a-f]{64})")
_TICK_NANOSECONDS = 20_000_000


class BlobStore:
    """The folder of blobs. Safe to use from several threads."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, pieces: Iterable[bytes], mime: str) -> Object:
        """Stream `pieces` to disk and return the reference. Their own errors pass as they are."""
        ours = partial(explaining, self.folder.parent)
        with ours():
            descriptor, draft = tempfile.mkstemp(dir=private_folder(self.folder), prefix="draft-")
        digest, size = hashlib.sha256(), 0
        try:
            for piece in pieces:
                digest.update(piece)
                size += len(piece)
                with ours(), open(descriptor, "wb", closefd=False) as file:
                    file.write(piece)
            with ours():
                sync_file(descriptor)
                os.replace(draft, self.folder / digest.hexdigest())
                sync_folder(self.folder)
        except BaseException:
            Path(draft).unlink(missing_ok=True)
            raise
        finally:
            os.close(descriptor)
        return {"__blob": f"sha256:{digest.hexdigest()}", "bytes": size, "mime": mime}

    def size(self, hash: str) -> int:
        return self._find(hash).stat().st_size

    def path(self, hash: str) -> Path:
        """The blob's file, which has been seen to hold what its hash says."""
        path = self._find(hash)
        status = path.stat()
        if not _is_whole(path, (status.st_ino, status.st_size, status.st_ctime_ns)):
            message = f"the blob {hash} is damaged: its file does not match its hash"
            raise EffectError("blob_missing", message)
        return path

    def _find(self, hash: str) -> Path:
        match = HASH.fullmatch(hash)
        if not match or not (self.folder / match[1]).is_file():
            raise EffectError("blob_missing", f"no blob {hash[:80]} is stored here")
        return self.folder / match[1]

    def pieces(self, hash: str, size: int = 512 * 1024) -> Iterator[bytes]:
        with self.path(hash).open("rb") as file:
            while piece := file.read(size):
                yield piece


def _is_whole(path: Path, version: tuple[int, int, int]) -> bool:
    # A file's times move in ticks, so a second change may look like none for a moment.
    is_settled = time.time_ns() - version[2] > _TICK_NANOSECONDS
    return (_matches_its_name if is_settled else _matches_its_name.__wrapped__)(path, version)


@lru_cache(maxsize=256)
def _matches_its_name(path: Path, version: object) -> bool:
    """Hashed once for each `version` of the file, since a program may read it in many slices."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == path.name
