"""`fs.read`, `fs.list` and `fs.stat`."""

import codecs
import mimetypes
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Annotated, Literal

import msgspec
from msgspec.structs import replace

from anyruntime.call import Call, Context
from anyruntime.effects import declared, find_effect
from anyruntime.effects.fs import keys
from anyruntime.effects.fs.access import OnFiles, facts_at, not_text, regular_file
from anyruntime.effects.fs.entries import below, kind_of, locate_entry, naming_lookalike, status_of
from anyruntime.effects.workspace import OffLimits, is_unicode, locate, os_errors
from anyruntime.environment import Environment
from anyruntime.gate.readings import globs_by_segment
from anyruntime.model import limits
from anyruntime.model.facts import Facts
from anyruntime.model.values import Object
from anyruntime.posix.files import folder_entries
from anyruntime.stop import Stop

TEXT_BYTES = limits.MIB
ENTRIES = 5000
DEPTH = 100

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class Read(msgspec.Struct):
    """The payload of `fs.read`."""

    path: str
    offset: _Count | None = None
    limit: _Count | None = None
    encoding: Literal["text", "blob", "auto"] | None = None
    mime: str | None = None


class List(msgspec.Struct):
    """The payload of `fs.list`."""

    path: str = "."
    glob: Annotated[str, msgspec.Meta(max_length=1000)] | None = None
    depth: Annotated[int, msgspec.Meta(ge=1)] | None = None
    after: str | None = None
    """A name in the folder. The listing goes on from the one after it."""


class Stat(msgspec.Struct):
    """The payload of `fs.stat`."""

    path: str
    follow: bool = True


@declared
class FsRead(OnFiles[Read]):
    name = "fs.read"
    payload = Read

    def describe(self, environment: Environment, payload: Read) -> Facts:
        return facts_at(locate(environment, payload.path), self.facts)

    def run(self, call: Call[Read], context: Context) -> Object:
        return _read(call.payload, Path(call.facts.binding.path), context)

    def recall(self, call: Call[Read], context: Context) -> None:
        keys.recall_read(call, context.environment)


@declared
class FsList(OnFiles[List]):
    name = "fs.list"
    payload = List

    def describe(self, environment: Environment, payload: List) -> Facts:
        return facts_at(locate(environment, payload.path), self.facts)

    def run(self, call: Call[List], context: Context) -> Object:
        return _list_folder(call, context)


@declared
class FsStat(OnFiles[Stat]):
    name = "fs.stat"
    payload = Stat
    is_upkeep = True

    def describe(self, environment: Environment, payload: Stat) -> Facts:
        location = (locate if payload.follow else locate_entry)(environment, payload.path)
        # It tells what a listing would.
        listing = facts_at(location, find_effect("fs.list").facts).as_judged()
        return replace(facts_at(location, self.facts), also=(listing,))

    def run(self, call: Call[Stat], context: Context) -> Object:
        path = Path(call.facts.binding.path)
        status = status_of(path)
        output: Object = {"path": str(path), "kind": kind_of(status)}
        if status:
            size = keys.shown_size(context.environment, path, status)
            output.update(size=size, mode=stat.S_IMODE(status.st_mode), mtime=status.st_mtime)
            output.update(writable=os.access(path, os.W_OK))
            if stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
                output.update(links=status.st_nlink, inode=f"{status.st_dev}:{status.st_ino}")
        if output["kind"] == "symlink":
            with os_errors(path):
                output["target"] = os.fsencode(os.readlink(path)).decode(errors="replace")
        return output


def _read(payload: Read, path: Path, context: Context) -> Object:
    blobs, stop = context.blobs, context.stop
    with naming_lookalike(path), regular_file(path) as file:
        status = os.fstat(file.fileno())
        about: Object = {
            "path": str(path),
            "size": keys.shown_size(context.environment, path, status),
        }
        if payload.encoding == "auto":
            about.update(mode=stat.S_IMODE(status.st_mode), mtime=status.st_mtime)
        pieces = keys.read(context, path, payload.path, _pieces(file, stop))
        if payload.encoding == "blob" or (payload.encoding == "auto" and not _is_short_text(file)):
            # A new table knows only the built-in types, so that every machine agrees.
            guessed = mimetypes.MimeTypes().guess_type(path.name)[0]
            mime = payload.mime or guessed or "application/octet-stream"
            return {**about, "blob": blobs.put(pieces, mime)}
        first = payload.offset or 1
        content, lines = _select_lines(pieces, first - 1, payload.limit)
    is_cut = len(content) > TEXT_BYTES
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(content[:TEXT_BYTES], not is_cut)
    except UnicodeDecodeError:
        raise not_text(path) from None
    return {**about, "lines": lines, "offset": first, "text": text, "truncated": is_cut}


def _is_short_text(file: IO[bytes]) -> bool:
    # Half the limit, since a key's stand-in may be longer than the key.
    content = file.read(TEXT_BYTES // 2 + 1)
    file.seek(0)
    is_text = b"\0" not in content and content.decode(errors="ignore").encode() == content
    return is_text and len(content) <= TEXT_BYTES // 2


def _pieces(file: IO[bytes], stop: Stop) -> Iterator[bytes]:
    while piece := file.read(limits.MIB):
        stop.check()
        yield piece


def _select_lines(pieces: Iterator[bytes], skip: int, limit: int | None) -> tuple[bytes, int]:
    """The wanted lines, until they pass TEXT_BYTES, and how many lines there are in all."""
    selected, ended, piece = b"", 0, b"\n"
    for piece in pieces:
        count = piece.count(b"\n")
        is_wanted = ended + count >= skip and (limit is None or ended < skip + limit)
        if is_wanted and len(selected) <= TEXT_BYTES:
            end = len(piece) if limit is None else _after_lines(piece, skip + limit - ended)
            selected += piece[_after_lines(piece, skip - ended) : end]
        ended += count
    return selected, ended + (not piece.endswith(b"\n"))


def _after_lines(piece: bytes, count: int) -> int:
    parts = piece.split(b"\n", max(count, 0))
    return len(piece) - len(parts[-1]) if len(parts) > count else len(piece)


def _list_folder(call: Call[List], context: Context) -> Object:
    environment, stop = context.environment, context.stop
    payload, root = call.payload, Path(call.facts.binding.path)
    off_limits, glob = OffLimits(environment.places), (payload.glob or "*").removeprefix("./")
    levels = DEPTH if "**/" in glob else max(payload.depth or 1, glob.count("/") + 1)
    top = locate(environment, payload.path)
    closed: list[str] = []
    undecodable: list[Object] = []

    def may_enter(folder: Path) -> bool:
        """As if it were listed by itself. An ask that this call has passed is not asked again."""
        location = below(top, str(folder.relative_to(root)))
        if not context.host.stricter_rule(facts_at(location, call.facts), passed=call.facts):
            return True
        closed.append(str(folder))
        return False

    def walk(folder: Path, depth: int) -> Iterator[Object]:
        stop.check()
        for name, status in folder_entries(folder):
            if folder == root and not is_unicode(name) and not payload.after:
                spelling, kind = os.fsencode(name).decode("latin-1"), _entry(root, status)["kind"]
                undecodable.append({"name": spelling, "kind": kind})
            if off_limits.is_root(status) or not is_unicode(name):
                continue
            if folder == root and name <= (payload.after or ""):
                continue
            matched = str((folder / name).relative_to(root)) if "/" in glob else name
            if globs_by_segment(matched, glob):
                yield _entry(folder / name, status)
            if depth > 1 and stat.S_ISDIR(status.st_mode) and may_enter(folder / name):
                with suppress(OSError):
                    yield from walk(folder / name, depth - 1)

    with naming_lookalike(root), os_errors(root):
        entries = list(islice(walk(root, min(levels, DEPTH)), ENTRIES + 1))
    shown = sorted(entries[:ENTRIES], key=lambda entry: entry["path"])
    output: Object = {"path": str(root), "entries": shown, "truncated": len(entries) > ENTRIES}
    remarks = {"closed": closed[:ENTRIES], "undecodable": undecodable[:ENTRIES]}
    return output | {name: found for name, found in remarks.items() if found}


def _entry(path: Path, status: os.stat_result) -> Object:
    kind = {stat.S_IFDIR: "dir", stat.S_IFLNK: "symlink"}.get(stat.S_IFMT(status.st_mode), "file")
    return {"path": str(path), "kind": kind, "size": status.st_size if kind == "file" else None}
