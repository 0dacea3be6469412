"""Finds damage in a cached file before it is used, without reading it at every start.

A sealed file ends with the checksum of all that comes before. A note beside it says how the file
stood when that was last checked, so it is read again only after a change, or once a day.
"""

import os
import time
import zlib
from contextlib import suppress
from pathlib import Path

SEAL_BYTES = 4
_DAY = 86400


def sealed(content: bytes) -> bytes:
    return content + zlib.crc32(content).to_bytes(SEAL_BYTES)


def is_intact(path: Path) -> bool:
    try:
        # No program can set ctime back, as one that restores a backup does with mtime.
        status = os.stat(path)
        state = b"%d %d %d" % (status.st_ino, status.st_ctime_ns, time.time() // _DAY)
        with suppress(OSError):
            if _note(path).read_bytes() == state:
                return True
        content = memoryview(path.read_bytes())
    except OSError:
        return False
    if not content or zlib.crc32(content[:-SEAL_BYTES]) != int.from_bytes(content[-SEAL_BYTES:]):
        return False
    with suppress(OSError):
        _note(path).write_bytes(state)
    return True


def remove(path: Path) -> None:
    path.unlink()
    _note(path).unlink(missing_ok=True)


def _note(path: Path) -> Path:
    return path.with_name(f".{path.name}.checked")
