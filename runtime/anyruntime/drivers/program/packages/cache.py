"""The package cache: a lock for each set of requirements, and an archive for each release."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from anyruntime.drivers.program.cage.seal import SEAL_BYTES, is_intact, sealed
from anyruntime.drivers.program.packages import compiled
from anyruntime.drivers.program.packages.lock import Lock, Release
from anyruntime.files import replace_file

Progress = Callable[[str], None]

# Bytecode belongs to a version of Python, and the number after it to the layout of the files.
_FOLDER = "packages-cp314-1"


class PackageCache:
    """Names the files. Each is written whole and sealed, so no reader needs a lock."""

    def __init__(self, cache: Path) -> None:
        self.root = cache
        self.folder = cache / _FOLDER

    def archive(self, release: Release) -> Path:
        return self.folder / f"{release.name}-{release.version}-{release.sha256}.archive"

    def native_modules(self, release: Release) -> Path:
        return self.archive(release).with_suffix(".native")

    def lacks(self, releases: Sequence[Release]) -> list[Release]:
        return [release for release in releases if not is_intact(self.archive(release))]

    def lock_for(self, requested: Sequence[str]) -> Lock | None:
        file = self._lock_file(requested)
        if not is_intact(file):
            return None
        return msgspec.json.decode(file.read_bytes()[:-SEAL_BYTES], type=Lock)

    def keep(self, lock: Lock) -> None:
        replace_file(self._lock_file(lock.requested), sealed(msgspec.json.encode(lock)))

    def _lock_file(self, requested: Sequence[str]) -> Path:
        inputs = ascii((list(requested), compiled.ALLOWED)).encode()
        return self.folder / f"{hashlib.sha256(inputs).hexdigest()[:32]}.resolved"
