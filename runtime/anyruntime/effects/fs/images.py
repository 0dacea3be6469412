"""Keeping what a write replaces, so that an undo can put it back."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace

from anyruntime.call import Call
from anyruntime.effects.fs import keys
from anyruntime.effects.fs.access import regular_file
from anyruntime.effects.fs.entries import Tree, fingerprint, kind_of, status_of, tree_of
from anyruntime.effects.workspace import is_unicode
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.undo import FileChange, FileState
from anyruntime.model.values import key_of
from anyruntime.store import undoing
from anyruntime.store.journal import Journal

KEPT_BYTES = 16 * limits.MIB
KEPT_ENTRIES = 200
KEYS_ARE_NOT_KEPT = "a key would be needed, and keys are never kept"


def state_of(path: Path, *, with_names: bool = False) -> FileState | None:
    """A folder is told from another by its permissions alone, unless `with_names`."""
    if (status := status_of(path)) is None:
        return None
    state = FileState(cast(Any, kind_of(status)), stat.S_IMODE(status.st_mode) & 0o777)
    if state.kind != "dir":
        return replace(state, digest=fingerprint(path))
    return replace(state, digest=key_of("", ascii(list(tree_of(path))))) if with_names else state


def content_of(path: Path) -> bytes:
    with regular_file(path) as file:
        return file.read(KEPT_BYTES + 1)


def lost_by(effect: str, paths: Sequence[Path], tree: Tree) -> list[Path]:
    """The entries that a write replaces or removes."""
    if effect == "fs.remove":
        return [paths[0], *(paths[0] / name for name in tree)]
    replaces = effect in ("fs.write", "fs.edit", "fs.copy", "fs.rename") and status_of(paths[-1])
    return list(paths if effect == "fs.rename" else paths[-1:]) if replaces else []


def obstacle(lost: Sequence[Path]) -> str | None:
    """Why these entries cannot be kept."""
    if len(lost) > KEPT_ENTRIES:
        return f"over {KEPT_ENTRIES} entries are too many to keep"
    found = {path: status for path in lost if (status := status_of(path))}
    files = {path: status for path, status in found.items() if kind_of(status) == "file"}
    if any(kind_of(status) not in ("file", "dir") for status in found.values()):
        return "a link or a special file cannot be made again"
    if sum(status.st_size for status in files.values()) > KEPT_BYTES:
        return f"over {KEPT_BYTES // limits.MIB} MiB is too much to keep"
    if not all(os.access(path, os.R_OK) for path in files) or not all(
        map(is_unicode, map(str, found))
    ):
        return "what is there cannot be read"
    return None


def caveat(environment: Environment, lost: Sequence[Path], *, removes: bool = False) -> str:
    """For the card. Empty if the write can be undone."""
    why = obstacle(lost)
    if removes and not why and any(keys.note_keys(environment, path) for path in lost):
        why = KEYS_ARE_NOT_KEPT
    return cannot(why) if why else ""


def cannot(why: str) -> str:
    return f"This cannot be undone: {why}."


class Images:
    """Notes the state of files around each write of a run."""

    def __init__(self, environment: Environment, journal: Journal) -> None:
        self._environment = environment
        self._journal = journal

    @contextmanager
    def around(self, call: Call[Any], paths: Sequence[Path], tree: Tree) -> Iterator[None]:
        """`paths` are the write's `path`, then its `to` if it has one."""
        try:
            changes = self._before(call, paths, tree)
        except EffectError as error:
            changes = [FileChange(str(paths[0]), None, obstacle=error.message)]
        yield
        # The write has happened, and must be recorded as that whatever has become of its file.
        with suppress(EffectError):
            changes = [_with_after(change) for change in changes]
            journal = self._journal
            call.alongside.append(
                lambda: undoing.keep_changes(journal.store, journal.run_no, journal.seq, changes)
            )

    def _before(self, call: Call[Any], paths: Sequence[Path], tree: Tree) -> list[FileChange]:
        effect, last = call.effect.name, paths[-1]
        lost, status = lost_by(effect, paths, tree), status_of(last)
        if why := obstacle(lost):
            return [FileChange(str(last), None, obstacle=why)]
        if effect == "fs.rename" and not lost:
            return [FileChange(str(last), None, moved_from=str(paths[0]))]
        if effect == "fs.rename" and status and kind_of(status) == "dir":
            return [FileChange(str(last), None, obstacle="it replaced a folder")]
        if effect == "fs.touch" and status:
            return [FileChange(str(last), state_of(last), times=(status.st_mtime_ns, 0))]
        if effect == "fs.write" and status and call.payload.append:
            return [FileChange(str(last), state_of(last), appended_at=status.st_size)]
        if lost:
            return [FileChange(str(path), state_of(path), image=self._image(path)) for path in lost]
        made = [folder for folder in last.parents if not os.path.lexists(folder)]
        return [FileChange(str(path), state_of(path)) for path in (last, *made)]

    def _image(self, path: Path) -> str | None:
        if kind_of(status_of(path)) != "file":
            return None
        shown = keys.hidden(self._environment, path, content_of(path)).shown
        return str(self._journal.store.blobs.put([shown], "application/octet-stream")["__blob"])


def _with_after(change: FileChange) -> FileChange:
    if change.obstacle:
        return change
    path = Path(change.path)
    if change.times and (status := status_of(path)):
        change = replace(change, times=(change.times[0], status.st_mtime_ns))
    return replace(change, after=state_of(path, with_names=change.moved_from is not None))
