"""Content-addressed files beside the store. A blob is on disk before any record names it."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from anyruntime.model.errors import EffectError
from anyruntime.model.values import Object
from anyruntime.places import private_folder
from anyruntime.posix import sync_folder

HASH = re.compile(r"sha256:([0-9a-f]{64})")


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, pieces: Iterable[bytes], mime: str) -> Object:
        """Stream `pieces` to disk and return the reference."""
        descriptor, draft = tempfile.mkstemp(dir=private_folder(self.folder), prefix="draft-")
        digest = hashlib.sha256()
        try:
            with os.fdopen(descriptor, "wb") as file:
                for piece in pieces:
                    digest.update(piece)
                    file.write(piece)
                file.flush()
                os.fsync(descriptor)
                size = file.tell()
            os.replace(draft, self.folder / digest.hexdigest())
        except BaseException:
            os.unlink(draft)
            raise
        sync_folder(self.folder)
        return {"__blob": f"sha256:{digest.hexdigest()}", "bytes": size, "mime": mime}

    def path(self, hash: str) -> Path:
        match = HASH.fullmatch(hash)
        if not match or not (self.folder / match[1]).is_file():
            raise EffectError("blob_missing", f"no blob {hash[:80]} is stored here")
        return self.folder / match[1]

    def pieces(self, hash: str, size: int = 512 * 1024) -> Iterator[bytes]:
        with self.path(hash).open("rb") as file:
            while piece := file.read(size):
                yield piece
