"""Bytes that the host holds, and the handles to them."""

import base64
import io
from typing import Any, Self

from anyruntime.guest.door import Referenced, effect, given
from anyruntime.guest.launch import launch

OCTET_STREAM = "application/octet-stream"
READ_CHUNK_BYTES = 8 * 2**20
MAX_PUT_BYTES = 32 * 2**20
MAX_WHOLE_BYTES = 64 * 2**20


class Blob(Referenced):
    """A handle to bytes on the host. It reads like a binary file and crosses as a reference."""

    closed = False

    def __init__(self, sha256: str, size: int, mime: str = OCTET_STREAM) -> None:
        self.sha256 = sha256 if sha256.startswith("sha256:") else f"sha256:{sha256}"
        self.size = size
        self.mime = mime
        self._position = 0

    @staticmethod
    def is_ref(value: object) -> bool:
        return isinstance(value, dict) and value.keys() >= {"__blob", "bytes", "mime"}

    @classmethod
    def from_ref(cls, ref: dict[str, Any]) -> Self:
        return cls(ref["__blob"], ref["bytes"], ref.get("mime", OCTET_STREAM))

    def ref(self, encoding: str | None = None) -> dict[str, Any]:
        """The reference. Inside `json=` it is sent as base64, or with "data-uri" as a data URI."""
        ref = {"__blob": self.sha256, "bytes": self.size, "mime": self.mime}
        return ref | given(encoding=encoding)

    def read(self, n: int | None = -1) -> bytes:
        end = self.size if n is None or n < 0 else min(self.size, self._position + n)
        data = read_between(self, self._position, end)
        self._position += len(data)
        return data

    def seek(self, pos: int, whence: int = 0) -> int:
        self._position = max(0, (0, self._position, self.size)[whence] + pos)
        return self._position

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    readable = seekable

    def writable(self) -> bool:
        return False

    def close(self) -> None:
        """There is nothing to release, but wrappers such as io.TextIOWrapper call this."""

    flush = close

    def text(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return bytes(self).decode(encoding, errors)

    def __bytes__(self) -> bytes:
        if self.size > MAX_WHOLE_BYTES:
            raise ValueError(f"{self!r} is over 64 MiB; take it in parts with read(n)")
        return read_between(self, 0, self.size)

    def __len__(self) -> int:
        return self.size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blob) and other.sha256 == self.sha256

    def __hash__(self) -> int:
        return hash(self.sha256)

    def __repr__(self) -> str:
        return f"<Blob {self.mime} {self.size} bytes {self.sha256[:19]}>"


class BlobWriter(io.BytesIO):
    """A file in memory that becomes a Blob when it is closed."""

    def __init__(self, mime: str) -> None:
        self._mime = mime
        self._blob: Blob | None = None

    @property
    def blob(self) -> Blob:
        if self._blob is None:
            raise ValueError("the Blob exists once the writer is closed")
        return self._blob

    def write(self, data: Any) -> int:
        return super().write(data.encode() if isinstance(data, str) else data)

    def close(self) -> Blob:  # type: ignore[override]
        if not self.closed:
            self._blob = blob.from_bytes(self.getvalue(), self._mime)
            super().close()
        return self.blob

    def __del__(self) -> None:
        """Files close when collected, but an effect must not depend on the collector."""


class TextBlobWriter(io.TextIOWrapper):
    """A text file that becomes a blob."""

    def __init__(self, mime: str) -> None:
        self._writer = BlobWriter(mime)
        super().__init__(self._writer, encoding="utf-8", newline="")

    @property
    def blob(self) -> Blob:
        return self._writer.blob

    def close(self) -> Blob:  # type: ignore[override]
        super().close()
        return self.blob

    __del__ = BlobWriter.__del__


class Blobs:
    """Make Blobs: handles to bytes that the host holds."""

    def from_bytes(self, data: bytes | str, mime: str = OCTET_STREAM) -> Blob:
        """Store bytes, or text as UTF-8."""
        if isinstance(data, Blob):
            return data
        content = memoryview(data.encode() if isinstance(data, str) else data)
        if content.nbytes > MAX_PUT_BYTES:
            raise ValueError(f"a program can make a Blob of 32 MiB at most, not {content.nbytes:,}")
        encoded = base64.b64encode(content).decode()
        return Blob.from_ref(effect("blob.put", {"data": encoded, "mime": mime}))

    def of(self, value: Any) -> Blob:
        """The Blob that a reference names. A Blob is returned as it is."""
        if isinstance(value, Blob):
            return value
        if launch.is_like_python and isinstance(value, bytes | bytearray | memoryview | str):
            return self.from_bytes(value if isinstance(value, str) else bytes(value))
        if not Blob.is_ref(value):
            raise TypeError(f"expected a Blob or a reference to one, not {type(value).__name__}")
        return Blob.from_ref(value)

    def is_ref(self, value: object) -> bool:
        """Whether a value is a reference to a Blob."""
        return Blob.is_ref(value)

    def open(self, mime: str = OCTET_STREAM, text: bool = False) -> BlobWriter | TextBlobWriter:
        """A file to write; closing it makes the Blob, `.blob`."""
        return TextBlobWriter(mime) if text else BlobWriter(mime)


blob = Blobs()


def store_large(data: bytes, mime: str = OCTET_STREAM) -> Blob:
    """As `blob.from_bytes`, in as many parts as it takes."""
    if len(data) <= READ_CHUNK_BYTES:
        return blob.from_bytes(data, mime)
    starts = range(0, len(data), READ_CHUNK_BYTES)
    hashes = [blob.from_bytes(data[start : start + READ_CHUNK_BYTES]).sha256 for start in starts]
    return Blob.from_ref(effect("blob.join", {"hashes": hashes, "mime": mime}))


def read_between(source: Blob, start: int, end: int) -> bytes:
    chunks = []
    for offset in range(start, end, READ_CHUNK_BYTES):
        length = min(READ_CHUNK_BYTES, end - offset)
        chunk = effect("blob.read", {"hash": source.sha256, "offset": offset, "length": length})
        chunks.append(base64.b64decode(chunk["data"]))
    return b"".join(chunks)
