"""Large values, kept as shared chunks: each LLM request repeats the history before it."""

import hashlib
import re
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from anyruntime.store.database import Store

INLINE_CHARACTERS = 1024
"""A value whose JSON is longer than this is chunked, and its row keeps a brief."""

_SHORTEST = 256
_LONGEST = 32 * 1024
_SEAM = re.compile(rb'\},\{"|\\n')
_SEAM_WINDOW = 48
_SEAMS_PER_CUT = 4
_REMEMBERED = 20_000

_Packed = tuple[int, list[int]]
_unpack = msgspec.msgpack.Decoder(_Packed).decode


def _split(data: bytes) -> Iterator[bytes]:
    """Cut where the content says, so that text shifted by an edit falls into the same chunks."""
    start = 0
    while start < len(data):
        end = start + _LONGEST
        for seam in _SEAM.finditer(data, start + _SHORTEST, end):
            at = seam.start()
            if zlib.crc32(data[at - _SEAM_WINDOW : at]) % _SEAMS_PER_CUT == 0:
                end = at
                break
        yield data[start:end]
        start = end


class ChunkWriter:
    """Stores one run's large values."""

    def __init__(self, store: Store, run_no: int) -> None:
        self._store = store
        self._run_no = run_no
        self._known: dict[bytes, int] = {}

    def pack(self, text: str) -> bytes:
        """Store the chunks of `text`, inside the caller's transaction, and return their list."""
        data = text.encode()
        return msgspec.msgpack.encode((len(data), [self._id(chunk) for chunk in _split(data)]))

    def _id(self, chunk: bytes) -> int:
        digest = hashlib.sha256(chunk).digest()[:20]
        if digest not in self._known:
            if len(self._known) > _REMEMBERED:
                self._known.clear()
            execute = self._store.execute
            row = execute("SELECT id FROM chunks WHERE hash = ?", (digest,)).fetchone()
            if row is None:
                row = execute(
                    "INSERT INTO chunks (hash, data) VALUES (?, ?) RETURNING id",
                    (digest, zlib.compress(chunk, 1)),
                ).fetchone()
            execute("INSERT OR IGNORE INTO run_chunks VALUES (?, ?)", (self._run_no, row[0]))
            self._known[digest] = row[0]
        return self._known[digest]


def unpack(store: Store, packed: bytes) -> str:
    rows = store.execute(
        "SELECT data FROM json_each(?) AS wanted CROSS JOIN chunks ON chunks.id = wanted.value "
        "ORDER BY wanted.key",
        (str(_unpack(packed)[1]),),
    )
    return b"".join(zlib.decompress(data) for (data,) in rows).decode()


def brief(value: Any, levels: int = 2) -> Any:
    """Enough of a large value to label its row, in the value's own shape."""
    if isinstance(value, str):
        return value if len(value) <= 160 else value[:160] + "…"
    if isinstance(value, dict):
        items = islice(value.items(), 10 if levels else 0)
        return {brief(key): brief(item, levels - 1) for key, item in items}
    if isinstance(value, list):
        return [brief(item, levels - 1) for item in value[: 6 if levels else 0]]
    return value
