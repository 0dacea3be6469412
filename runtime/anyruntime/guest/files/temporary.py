"""`tempfile`: the files and folders that have a name. Those with none are Blob writers."""

import atexit
import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

from anyruntime.guest.blobs import OCTET_STREAM, Blob, blob, store_large
from anyruntime.guest.files import disk, opening, places
from anyruntime.guest.launch import launch


def mkdtemp(suffix: Any = None, prefix: Any = None, dir: Any = None) -> str:
    return disk.create_temporary("dir", dir, prefix, suffix)


def mkstemp(
    suffix: Any = None, prefix: Any = None, dir: Any = None, text: bool = False
) -> tuple[int, str]:
    path = disk.create_temporary("file", dir, prefix, suffix)
    return opening.os_open(path, os.O_RDWR, 0o600), path


def mktemp(suffix: Any = "", prefix: Any = None, dir: Any = None) -> str:
    return disk.create_temporary(None, dir, prefix, suffix)


class NamedTemporaryFile:
    """A Blob writer like the others, which becomes a temporary file once its name is asked for."""

    def __init__(self, mode: str = "w+b", mime: Any = OCTET_STREAM, **options: Any) -> None:
        self._mode, self._options = mode, options
        self._mime = mime if isinstance(mime, str) else OCTET_STREAM
        self.file: Any = blob.open(self._mime, text="b" not in mode)
        if isinstance(self.file, io.TextIOWrapper) and options.get("encoding"):
            self.file.reconfigure(encoding=options["encoding"], errors=options.get("errors"))
        self._name: str | None = None
        self._writer: Any = None
        self._blob: Blob | None = None
        # A file that is to stay in a folder of the script's choice is wanted for more than a Blob.
        is_to_stay = options.get("dir") is not None and not options.get("delete", True)
        if launch.is_strict and (is_to_stay or options.get("newline")):
            self.fileno()

    @property
    def name(self) -> str:
        if self._name is None:
            options, was_closed = self._options, self.file.closed
            content, position = self._content_so_far()
            self._name = disk.create_temporary(
                "file", *map(options.get, ("dir", "prefix", "suffix"))
            )
            text: dict[str, Any] = {
                key: options.get(key) for key in ("encoding", "errors", "newline")
            }
            self.file = opening.open(self._name, "w+b" if "b" in self._mode else "w+", **text)
            binary = getattr(self.file, "buffer", self.file)
            self._writer = binary.raw.handle.file
            if options.get("delete", True):
                atexit.register(self._delete)
            binary.write(content)
            self.file.seek(position)
            if was_closed:
                self.close()
        return self._name

    def _content_so_far(self) -> tuple[bytes, int]:
        if self.file.closed:
            return bytes(self.file.blob), 0
        self.file.flush()
        binary = getattr(self.file, "buffer", self.file)
        return binary.getvalue(), binary.tell()

    @property
    def blob(self) -> Blob:
        if self._name is None:
            self._blob = self.file.blob
        elif not self.file.closed:
            raise ValueError("the Blob exists once the writer is closed")
        self._blob = self._blob or store_large(self._writer.content(), self._mime)
        return self._blob

    def write(self, data: Any) -> int:
        """Not left to __getattr__: a csv.writer keeps the method that it first finds."""
        return int(self.file.write(data))

    def fileno(self) -> int:
        return int(self.name and self.file.fileno())

    def close(self) -> Blob | None:
        if self._name is None:
            self.file.close()
            return self.blob
        if self._options.get("delete_on_close", True):
            self._delete()
        self.file.close()
        return None

    def _delete(self) -> None:
        if self._name and self._options.get("delete", True):
            self._options["delete"] = False
            with suppress(FileNotFoundError):
                os.remove(self._name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._delete()
        self.close()

    def __iter__(self) -> Iterator[Any]:
        yield from self.file

    def __getattr__(self, name: str) -> Any:
        return getattr(self.file, name)


def boot() -> None:
    vars(tempfile).update(mkdtemp=mkdtemp, mkstemp=mkstemp, NamedTemporaryFile=NamedTemporaryFile)
    vars(tempfile).update(mktemp=mktemp, tempdir=places.TEMPORARY_FOLDER)
