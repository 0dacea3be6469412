"""Reading what release 0.2.0 kept of a write, as the changes that the history would hold now."""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from anyruntime.auth.key_files import HiddenFile
from anyruntime.history.restoring import Disk
from anyruntime.model.errors import EffectError
from anyruntime.model.file_changes import FileChange, FileState
from anyruntime.model.values import key_of
from anyruntime.posix.files import open_unlinked
from anyruntime.store.database import Store

_KINDS = {"file": stat.S_IFREG, "dir": stat.S_IFDIR, "symlink": stat.S_IFLNK, "other": 0}


class _OldState(msgspec.Struct):
    kind: Literal["file", "dir", "symlink", "other"]
    mode: int
    digest: str | None = None


class BeforeImage(msgspec.Struct):
    """What one write did at one path."""

    path: str
    before: _OldState | None
    after: _OldState | None = None
    image: str | None = None
    """The blob that holds what the file held, with a stand-in in place of each key."""
    appended_at: int | None = None
    """In place of an image: the file held this many of the bytes that it starts with."""
    moved_from: str | None = None
    times: tuple[int, int] | None = None
    """When it was last changed, in nanoseconds, before and after a touch."""
    obstacle: str | None = None
    """Why nothing was kept."""


def before_images(store: Store, run_no: int, seq: int) -> list[BeforeImage]:
    query = "SELECT change FROM file_changes WHERE run = ? AND seq = ? ORDER BY no"
    rows = store.execute(query, (run_no, seq))
    return [msgspec.json.decode(text, type=BeforeImage) for (text,) in rows]


def as_changes(store: Store, disk: Disk, old: BeforeImage) -> list[FileChange]:
    """Earlier contents are copied into the history on the way. Call it while `looking`."""
    path, now = old.path, disk.state(old.path)
    after = now if _is(disk, path, now, old.after) else _converted(old.after)
    if old.moved_from:
        inside = list(disk.below(path)) if now and now.is_folder and after is now else []
        if now is None and _is(disk, old.moved_from, disk.state(old.moved_from), old.after):
            return []
        if after is not now:
            return [FileChange(path, None, after)]
        return [
            change
            for at, state in [(path, now), *inside]
            for change in (
                FileChange(old.moved_from + at.removeprefix(path), state, None),
                FileChange(at, None, state),
            )
        ]
    if old.times and after:
        earlier, later = (after._replace(mtime_ns=time) for time in old.times)
        return [FileChange(path, earlier, later)]
    before = now if _is(disk, path, now, old.before) else _converted(old.before)
    if before and before.is_file and not disk.keeper.contents.has(before.digest):
        before = _kept_anew(store, disk, old, before)
    return [FileChange(path, before, after)]


def _converted(old: _OldState | None) -> FileState | None:
    """A size of 1 stands for one that is not known."""
    if old is None:
        return None
    kind, _, digest = (old.digest or "").partition(":")
    if old.kind == "dir" and old.digest:
        return FileState(stat.S_IFDIR | old.mode, digest="other entries")
    return FileState(_KINDS[old.kind] | old.mode, 1, digest=digest if kind == "sha256" else "")


def _is(disk: Disk, path: str, state: FileState | None, old: _OldState | None) -> bool:
    if state is None or old is None:
        return state is None and old is None
    if stat.S_IFMT(state.mode) | state.mode & 0o777 != _KINDS[old.kind] | old.mode:
        return False
    if state.is_folder:
        names = (
            sorted(os.path.relpath(at, path) for at, _ in disk.below(path)) if old.digest else []
        )
        return old.digest in (None, key_of("", ascii(names)))
    marks = ascii([("", state.mode, state.size, state.mtime_ns)]).encode()
    unread = f"file:{hashlib.sha256(marks).hexdigest()}"
    return old.digest in (f"sha256:{state.digest}", f"symlink:{state.digest!a}", unread)


def _kept_anew(store: Store, disk: Disk, old: BeforeImage, before: FileState) -> FileState:
    contents, now, current = disk.keeper.contents, disk.state(old.path), b""
    with suppress(OSError, EffectError):
        if now and now.is_file and disk.is_pretended(old.path):
            current = contents.read(now.digest)
        elif now and now.is_file and now.digest:
            with open_unlinked(Path(old.path)) as file:
                current = file.read()
    if old.appended_at is not None:
        candidates = [current[: old.appended_at]]
    else:
        try:
            candidates = [store.blobs.path(old.image or "").read_bytes()]
        except EffectError:
            return before
        with suppress(EffectError):
            file_now = HiddenFile(disk.keeper.learn(current, old.path), current, old.path)
            candidates.append(file_now.restored(candidates[0]))
    for content in candidates:
        if hashlib.sha256(content).hexdigest() == before.digest:
            disk.keeper.keep_content(content, old.path)
            return before._replace(size=len(content))
    return before._replace(gap="keys") if old.image else before
