"""What the cage is given of an unpacked wheel."""

import csv
import hashlib
import io
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from anyruntime.drivers.program.packages import compiled
from anyruntime.drivers.program.packages.lock import Pin
from anyruntime.model import limits
from anyruntime.model.errors import UsageError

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
            wheel.native[path] = file.read_bytes() if pin.name in compiled.ALLOWED else b""
        elif (size := size + file.stat().st_size) > MAX_BYTES:
            raise UsageError(
                f"{pin} is over {MAX_BYTES // limits.MIB} MiB, too large for the cage."
            )
        else:
            wheel.files[path] = file.read_bytes()
    shutil.rmtree(folder)
    return wheel
