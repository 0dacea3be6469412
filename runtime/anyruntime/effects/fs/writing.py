"""`fs.write` and `fs.edit`."""

import hashlib
import os
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from anyruntime.call import Call
from anyruntime.effects import declared
from anyruntime.effects.fs import keys, line_endings
from anyruntime.effects.fs.access import not_text, regular_file
from anyruntime.effects.fs.changes import (
    ChangePlan,
    ChangesFiles,
    Touched,
    action_at,
    replacing,
    require_writable,
)
from anyruntime.effects.fs.diffs import hunks
from anyruntime.effects.fs.entries import fingerprint, locate_entry
from anyruntime.effects.workspace import locate
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Binding, Facts, FileAccess
from anyruntime.model.file_changes import Scope, name_in
from anyruntime.model.values import Object, is_blob_ref
from anyruntime.posix.files import append_in, opened_folder, replace_in, rewrite_in
from anyruntime.store.blobs import BlobStore

EDITED_BYTES = 16 * limits.MIB


class FileWrite(msgspec.Struct):
    """The payload of `fs.write`."""

    path: str
    content: str | dict[str, Any]
    mkdirs: bool | None = None
    append: bool | None = None
    mode: Annotated[int, msgspec.Meta(ge=0, le=0o777)] | None = None
    """The permissions of a file that this creates, before the umask."""
    replace: bool = False
    """Put a new file in place of the entry, even a link, as a rename would, with this `mode`."""
    expect: str | None = None
    """`absent`, or the hash of the file as it was read. If it is otherwise, nothing is written."""

    def __post_init__(self) -> None:
        if not isinstance(self.content, str) and not is_blob_ref(self.content):
            raise ValueError("`content` must be a string or a Blob")
        if self.replace and self.append:
            raise ValueError("choose one of `append` and `replace`")
        if self.path.endswith("/"):
            raise ValueError("`path` names a folder; writing a file inside it creates the folder")


class FileEdit(msgspec.Struct):
    """The payload of `fs.edit`."""

    path: str
    old: Annotated[str, msgspec.Meta(min_length=1)]
    new: str
    all: bool | None = None


W = TypeVar("W", bound=FileWrite | FileEdit)


class Prior(NamedTuple):
    """A file as it is before a write."""

    hash: str
    status: os.stat_result
    content: bytes | None
    """None when there is too much to hold."""


class _WritesContent(ChangesFiles[W]):
    def touched(self, environment: Environment, payload: W) -> list[Touched]:
        is_the_entry = isinstance(payload, FileWrite) and payload.replace
        return [Touched((locate_entry if is_the_entry else locate)(environment, payload.path))]

    def describe(self, environment: Environment, payload: W) -> Facts:
        facts = super().describe(environment, payload)
        subject, wording, also = facts.subject, facts.wording, facts.also
        assert isinstance(subject, FileAccess)
        if facts.undo is None:
            # It will fail. One that was held must then say why, and not that its file has changed.
            with suppress(EffectError):
                prior = fingerprint(Path(facts.binding.path))
                facts = replace(facts, binding=replace(facts.binding, prior=prior))
        if facts.futile:
            # The error tells something of the file, so it must pass the gate as a read would.
            also = (action_at(self.touched(environment, payload)[0].location, "fs.read"),)
        if isinstance(payload, FileWrite):
            subject = replace(subject, new_mode=payload.mode)
            wording = "Append to {}" if payload.append else wording
        else:
            subject = replace(subject, is_diffed_from_disk=True)
        return replace(facts, subject=subject, wording=wording, also=also)


@declared
class FsWrite(_WritesContent[FileWrite]):
    name = "fs.write"
    payload = FileWrite
    wording = "Write {}"

    def plan(self, environment: Environment, payload: FileWrite, paths: list[Path]) -> ChangePlan:
        [path] = paths
        is_link = payload.replace and path.is_symlink()
        # The keys to put back are those of the file that the program saw under this name.
        seen = locate(environment, payload.path).path if is_link else path
        prior = None if is_link and not seen.is_file() else _prior(seen, hashed=not payload.append)
        keys.note_keys(environment, seen, payload.path)
        if not payload.replace:
            require_writable(path)
        if not payload.mkdirs and not os.path.isdir(path.parent):
            message = f"{path.parent} is not a folder; pass mkdirs=True to create it"
            raise EffectError("FileNotFoundError", message)
        if payload.expect and not environment.options.dry_run:
            _check_expected(environment, payload.expect, seen, prior)
        given = _given(environment, payload)
        content = _with_keys(environment, seen, prior, given, appends=bool(payload.append))

        def act() -> None:
            mode = 0o666 if payload.mode is None else payload.mode
            with opened_folder(path.parent, create=bool(payload.mkdirs)) as folder:
                if payload.append:
                    append_in(folder, path.name, _pieces(content), mode)
                elif prior and not payload.replace:
                    rewrite_in(folder, path.name, partial(_pieces, content))
                else:
                    is_exact = payload.replace and payload.mode is not None
                    replace_in(folder, path.name, _pieces(content), mode, umask=not is_exact)

        shown = _WriteShown(environment, path, None if is_link else prior, content)
        state = Binding(prior=fingerprint(path) if is_link else prior and prior.hash)
        output = {"bytes": _size(given), "created": state.prior is None}
        if payload.append:
            diff = shown.appended if prior else shown.diff
            return ChangePlan(diff, act, state, output=output, appended=_size(content))
        link = "-‹the link, and not what it leads to›\n" if is_link else ""
        plan = ChangePlan(lambda: link + shown.diff(), act, state, output=output)
        return replacing(environment, plan, path, content)

    def bound_part(self, call: Call[FileWrite], binding: Binding) -> Binding:
        """An append means the same whatever the file holds, so others may write to it meanwhile."""
        return replace(binding, prior=None) if call.payload.append else binding

    def may_change(self, call: Call[FileWrite]) -> Scope:
        path = call.facts.binding.path
        return Scope(uncopied=[path]) if call.payload.append else Scope([path])

    def assumed(self, call: Call[FileWrite]) -> Object:
        payload, binding = call.payload, call.facts.binding
        # open(), which always says whether it appends, must know: the rest of a dry run is to see
        # the file as written. Other callers get the output of a real write.
        skipped = {"skipped": True} if call.meta.dry_run and payload.append is not None else {}
        path, size = binding.path or payload.path, _size_given(payload)
        return {"path": path, "bytes": size, "created": not binding.prior, **skipped}


@declared
class FsEdit(_WritesContent[FileEdit]):
    name = "fs.edit"
    payload = FileEdit
    wording = "Edit {}"

    def plan(self, environment: Environment, payload: FileEdit, paths: list[Path]) -> ChangePlan:
        [path] = paths
        prior = _prior(path)
        keys.note_keys(environment, path, payload.path)
        require_writable(path)
        content, count = _edited(environment, payload, path, prior)

        def act() -> None:
            with opened_folder(path.parent) as folder:
                rewrite_in(folder, path.name, lambda: [content])

        shown, state = (
            _WriteShown(environment, path, prior, content),
            Binding(prior=prior and prior.hash),
        )
        output = {"replacements": count}
        loses_keys = partial(keys.would_drop_key, environment, path, content)
        return ChangePlan(shown.diff, act, state, {}, output, loses_keys, [path])

    def assumed(self, call: Call[FileEdit]) -> Object:
        return {"path": call.facts.binding.path or call.payload.path, "replacements": 1}


def _prior(path: Path, *, hashed: bool = True) -> Prior | None:
    if not os.path.lexists(path):
        return None
    with regular_file(path) as file:
        content = file.read(EDITED_BYTES + 1)
        digest = hashlib.sha256(content)
        while hashed and (piece := file.read(limits.MIB)):
            digest.update(piece)
        held = content if len(content) <= EDITED_BYTES else None
        return Prior(f"sha256:{digest.hexdigest()}", os.fstat(file.fileno()), held)


def _check_expected(environment: Environment, expect: str, path: Path, prior: Prior | None) -> None:
    digest, scrubber = hashlib.sha256(), environment.scrubber
    for piece in scrubber.stream(_pieces(path), scrubber.stand_in) if prior else ():
        digest.update(piece)
    if expect != (f"sha256:{digest.hexdigest()}" if prior else "absent"):
        message = f"{path} has changed since the program opened it; nothing was written"
        raise EffectError("fs.changed", message)


def _given(environment: Environment, payload: FileWrite) -> bytes | Path:
    """A path stands for a blob that is too large to hold."""
    if isinstance(payload.content, str):
        return payload.content.encode()
    blob = BlobStore(environment.places.blobs).path(payload.content["__blob"])
    return blob.read_bytes() if _size(blob) <= EDITED_BYTES else blob


def _with_keys(
    environment: Environment,
    path: Path,
    prior: Prior | None,
    content: bytes | Path,
    *,
    appends: bool,
) -> bytes | Path:
    """Give `content` with keys in place of its stand-ins, or refuse it."""
    if prior and not appends and (prior.content is None or isinstance(content, Path)):
        keys.check_large(environment, path, content)
    if isinstance(content, Path):
        keys.check_written(environment, path, content)
        return content
    replaced = None if prior is None else b"" if appends else prior.content or b""
    return keys.restored(environment, path, replaced, content, is_own=True)


def _pieces(content: bytes | Path) -> Iterable[bytes]:
    def read(path: Path) -> Iterator[bytes]:
        with path.open("rb") as file:
            yield from iter(partial(file.read, limits.MIB), b"")

    return [content] if isinstance(content, bytes) else read(content)


def _size(content: bytes | Path) -> int:
    return content.stat().st_size if isinstance(content, Path) else len(content)


def _size_given(payload: FileWrite) -> int:
    content = payload.content
    return len(content.encode()) if isinstance(content, str) else int(content["bytes"])


def _edited(
    environment: Environment, edit: FileEdit, path: Path, prior: Prior | None
) -> tuple[bytes, int]:
    """The new content, and the number of replacements."""
    if prior is None:
        raise EffectError("FileNotFoundError", f"No such file or directory: {path}")
    too_large = EffectError("fs.too_large", f"fs.edit takes up to 16 MiB, before and after: {path}")
    if prior.content is None:
        raise too_large
    try:
        prior.content.decode()
    except UnicodeDecodeError:
        raise not_text(path) from None
    mark = BOM_UTF8 if prior.content.startswith(BOM_UTF8) else b""
    # Matched as the program sees the file, or `old` could find out a key one letter at a time.
    file = keys.hidden(environment, path, prior.content)
    text, old, new = (
        content.removeprefix(mark)
        for content in (file.shown, keys.shown(environment, edit.old.encode()), edit.new.encode())
    )
    found = line_endings.occurrences(text, old)
    count = sum(1 for _ in found.finditer(text)) if old else 0
    if not count:
        raise EffectError("fs.edit_not_found", f"`old` does not occur in {path}")
    if count > 1 and not edit.all:
        message = f"`old` occurs {count} times in {path}; quote more of it, or pass all=True"
        raise EffectError("fs.edit_ambiguous", message)
    if len(text) + count * (len(new) - len(old)) > EDITED_BYTES:
        raise too_large
    edited = line_endings.replace_all(text, found, new)
    if len(edited) > EDITED_BYTES:
        raise too_large
    return keys.restored(environment, path, prior.content, mark + edited, is_own=True), count


class _WriteShown(NamedTuple):
    """A write as its card shows it, with a stand-in in place of each key."""

    environment: Environment
    path: Path
    prior: Prior | None
    content: bytes | Path

    def _sides(self) -> tuple[bytes | None, bytes | None]:
        """The old content and the new. None for one that is absent, or too large to hold."""
        old, new = (
            keys.shown(self.environment, side) if isinstance(side, bytes) else None
            for side in (self.prior and self.prior.content, self.content)
        )
        return old, new

    def _heading(self) -> str:
        workspace = os.path.realpath(self.environment.workspace)
        name = name_in(workspace, str(self.path)).replace("\n", "\\n")
        heading = f"--- {name if self.prior else os.devnull}\n+++ {name}\n"
        find = self.environment.scrubber.find
        old, new = (
            {found.secret for found in find(side)} if isinstance(side, bytes) else set()
            for side in (self.prior and self.prior.content, self.content)
        )
        return heading + ("\\ The file gets a real key for each stand-in\n" if new - old else "")

    def diff(self) -> str:
        """Whatever is text is shown, and the rest is given by its size."""
        old, new = self._sides()
        removed = f"-‹all {self.prior.status.st_size:,} bytes›\n" if self.prior else ""
        if old is not None and new is not None and (diff := hunks(old, new)):
            return self._heading() + diff
        if new is not None and (diff := hunks(b"", new)):
            return self._heading() + removed + (diff if new else "\\ An empty file\n")
        return f"{removed}+‹{_size(self.content):,} bytes, binary or too large to show›\n"

    def appended(self) -> str:
        old, new = self._sides()
        if old is not None and new is not None and (diff := hunks(old, old + new)):
            return self._heading() + diff
        if new is not None and (diff := hunks(b"", new)):
            return f"{self._heading()}\\ Added at the end\n{diff}"
        return f"+‹{_size(self.content):,} bytes at the end, binary or too large to show›\n"
