"""Reading an untrusted trace file into scratch space and checking it, apart from the store."""

import codecs
import hashlib
import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import msgspec

from anyruntime.analysis import shapes
from anyruntime.analysis.exporting import PIECE_BYTES, blobs_named, is_spill
from anyruntime.model import limits
from anyruntime.model.errors import UsageError
from anyruntime.model.record import CELL, OUTPUT_FIELD
from anyruntime.model.values import Object, blob_refs, dumps, is_blob_ref, loads, parse
from anyruntime.store.blobs import HASH

VALUE_BYTES = 256 * limits.MIB
"""The longest line, and the largest spill."""

# A value of the deepest kind, inside the fields of its record.
_NESTING = limits.NESTING + 8
_ANYRT_FILE_SPILL_BYTES = 700 * 1024


def _read_lines(file: IO[bytes], name: str, take: Callable[[Any], None]) -> int | None:
    """Give each line's value to `take`. Returns the number of a torn last line."""
    torn: tuple[int, str] | None = None
    for number in itertools.count(1):
        line = file.readline(VALUE_BYTES + 1)
        if not line:
            break
        try:
            if len(line) > VALUE_BYTES:
                raise ValueError(f"it is over {VALUE_BYTES // limits.MIB} MiB")
            if not (text := line.removeprefix(codecs.BOM_UTF8).strip()):
                continue
            if torn:
                raise _damaged(name, *torn)
            try:
                value = parse(text.decode(), _NESTING)
            except (json.JSONDecodeError, UnicodeDecodeError) as error:
                why = getattr(error, "msg", "it is not UTF-8")
                torn = (number, f"it is not JSON ({why})")
                # Only a line that begins as a record and lacks its end can have been cut off.
                if not text.startswith(b"{") or line.endswith((b"}\n", b"},\n", b"}\r\n")):
                    raise _damaged(name, *torn) from None
                continue
            take(value)
        except ValueError as error:
            raise _damaged(name, number, str(error)) from None
    return torn[0] if torn else None


def _damaged(name: str, number: int, why: str) -> UsageError:
    return UsageError(f"{name}, line {number}: {why[:300]}. Nothing was imported.")


class StagedBlobs:
    """Blobs one after another in a scratch file. Only those whose hash was right are known."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self.extents: dict[str, tuple[int, int]] = {}
        self.unfinished: tuple[str, int] | None = None
        self._digest = hashlib.sha256()
        self._received = 0

    def add(self, piece: shapes.Piece) -> None:
        this = (piece.hash, piece.bytes_in_all)
        if (self.unfinished or this) != this or piece.offset != self._received:
            raise ValueError(f"a piece of the blob {(self.unfinished or this)[0]} is missing")
        self._scratch.seek(0, 2)
        self._scratch.write(piece.data)
        self._digest.update(piece.data)
        self.unfinished, self._received = this, self._received + len(piece.data)
        if self._received >= piece.bytes_in_all:
            if (f"sha256:{self._digest.hexdigest()}", self._received) != this:
                raise ValueError(f"the blob {piece.hash} does not match its hash")
            self.extents[piece.hash] = (self._scratch.tell() - self._received, self._received)
            self.unfinished, self._digest, self._received = None, hashlib.sha256(), 0

    def add_file(self, hash: str, path: Path) -> None:
        size = path.stat().st_size
        with path.open("rb") as file:
            for offset in range(0, size or 1, PIECE_BYTES):
                self.add(shapes.Piece(hash, size, offset, file.read(PIECE_BYTES)))

    def pieces(self, hash: str) -> Iterator[bytes]:
        start, size = self.extents[hash]
        for offset in range(0, size, PIECE_BYTES):
            self._scratch.seek(start + offset)
            yield self._scratch.read(min(PIECE_BYTES, size - offset))


class Stage:
    """A trace file, read and checked whole into scratch files before any of it is imported."""

    def __init__(self, records: IO[bytes], blobs: IO[bytes], path: Path | None) -> None:
        """`records` and `blobs` are scratch files. anyrt's sidecars are sought beside `path`."""
        self._records = records
        self._path = path
        self.blobs = StagedBlobs(blobs)
        self.header: Object = {}
        self.intents: list[Object] = []
        self.closing: Object | None = None
        self.warnings: list[str] = []
        self._seq = 0
        self._open_spans: list[tuple[str, str]] = []
        self._named: set[str] = set()
        self._spills: set[str] = set()
        self._missing: set[str] = set()

    def read(self, file: IO[bytes], name: str) -> None:
        torn = _read_lines(file, name, self._take)
        if torn and (self.closing or not self.header):
            raise _damaged(name, torn, "it is not one JSON object")
        if not self.header:
            raise _damaged(name, 1, "a trace begins with a header, and this is empty")
        if not self.closing:
            why = f"line {torn} is cut off" if torn else "it has no closing record"
            self.warnings.append(f"{name}: {why}, so the run is incomplete after #{self._seq}.")
        if missing := sorted(self._missing - self.blobs.extents.keys()):
            more = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
            self.warnings.append(f"{name} does not come with the blob {missing[0]}{more}.")

    def records(self) -> Iterator[tuple[Object, int]]:
        """Each record, with its spills put back, and its size."""
        self._records.seek(0)
        return ((loads(line), len(line)) for line in self._records)

    @property
    def raw_blobs(self) -> list[str]:
        return sorted(self.blobs.extents.keys() - (self._spills - self._named))

    @property
    def _is_foreign(self) -> bool:
        return bool(self.header["run"].get("host") != "anyconsole")

    def _take(self, line: Any) -> None:
        kind = shapes.kind_of(line)
        if bool(self.header) == (kind == "header"):
            raise ValueError("a trace has one header, on its first line")
        if kind == "blob":
            self.blobs.add(msgspec.convert(line, shapes.Piece))
        elif self.blobs.unfinished:
            raise ValueError(f"a piece of the blob {self.blobs.unfinished[0]} is missing")
        elif kind == "header":
            shapes.check(line)
            self.header = line
            self._read_sidecar()
        elif kind == "intent":
            shapes.check(line)
            self.intents.append(line)
        else:
            self._take_record(line)

    def _take_record(self, record: Object) -> None:
        fields = [f for f in ("input", OUTPUT_FIELD.get(record["kind"], "output")) if f in record]
        for field in fields:
            record[field] = self._inflated(record[field], record)
        shapes.check(record)
        self._check_place(record)
        refs = (ref["__blob"] for field in fields for ref in blob_refs(record[field]))
        for hash in (*blobs_named(record), *refs):
            self._named.add(hash)
            self._fetch(hash)
        self._records.write(dumps(record).encode() + b"\n")

    def _check_place(self, record: Object) -> None:
        if self.closing:
            raise ValueError("it comes after the record that closes the run")
        self._seq += 1
        if record["seq"] != self._seq:
            raise ValueError(f"record #{self._seq} should be here, not #{record['seq']}")
        if record["kind"] == "cell" and record.get("cell") in (CELL, None):
            if self._open_spans:
                raise ValueError("the run closes while a span is open")
            self.closing = record
        elif record["kind"] == "span":
            span = (record["span"], record["name"])
            if record["phase"] == "begin":
                self._open_spans.append(span)
            elif not self._open_spans or self._open_spans.pop() != span:
                raise ValueError("it ends a span that is not the innermost open one")
            if len(self._open_spans) > limits.SPAN_DEPTH:
                raise ValueError(f"spans nest more than {limits.SPAN_DEPTH:,} deep")

    def _inflated(self, value: Any, record: Object) -> Any:
        is_anyrt_file_spill = (
            self._is_foreign
            and is_blob_ref(value)
            and value["mime"] == "application/json"
            and value["bytes"] > _ANYRT_FILE_SPILL_BYTES
            and record.get("effect") != "blob.put"
        )
        if not (is_spill(value) or is_anyrt_file_spill):
            return value
        if not self._fetch(hash := str(value["__blob"])):
            if self._is_foreign:
                return value  # Copied without its sidecar, the rest is still worth reading.
            raise ValueError(f"the blob {hash}, which holds its value, is missing")
        if self.blobs.extents[hash][1] > VALUE_BYTES:
            raise ValueError(f"its value is over {VALUE_BYTES // limits.MIB} MiB")
        self._spills.add(hash)
        try:
            return parse(b"".join(self.blobs.pieces(hash)).decode().strip(), _NESTING)
        except ValueError as error:
            raise ValueError(f"the blob {hash} is not a JSON value: {error}") from None

    def _fetch(self, hash: str) -> bool:
        if hash not in self.blobs.extents and (match := HASH.fullmatch(hash)):
            if path := self._beside(f"blobs/{match[1]}"):
                self.blobs.add_file(hash, path)
            else:
                self._missing.add(hash)
        return hash in self.blobs.extents

    def _beside(self, name: str) -> Path | None:
        # Our own exports stand alone, even when they lie beside a store's blobs.
        if self._path is None or not self._is_foreign:
            return None
        path = self._path.parent / name
        if not path.is_file():
            return None
        if not path.resolve().is_relative_to(self._path.parent.resolve()):
            raise ValueError(f"{name} is a link that leads out of the trace's folder")
        return path

    def _read_sidecar(self) -> None:
        names = (self._path and self._path.name, f"{self.header['run']['id']}.jsonl")
        if path := next(filter(None, (self._beside(f"{name}.blobs") for name in names)), None):
            with path.open("rb") as file:
                _read_lines(file, str(path), self._take_spill)

    def _take_spill(self, line: Any) -> None:
        spill = msgspec.convert(line, shapes.SidecarLine)
        data = spill.data.encode()
        self.blobs.add(shapes.Piece(spill.hash, len(data), 0, data))
        self._spills.add(spill.hash)
