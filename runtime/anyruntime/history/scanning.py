"""The stat scan: a snapshot of the workspace that reads only what changed since the last one."""

import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from anyruntime.auth.key_files import is_dotenv
from anyruntime.history.looking import KEPT_FILE_BYTES, Keep, Keeper, plain_state
from anyruntime.model import limits
from anyruntime.model.file_changes import CACHES, FileChange, FileState, same_state
from anyruntime.places import Places
from anyruntime.posix.files import opened_folder
from anyruntime.store.file_history import FolderListing, Snapshot, Stamp

WORKSPACE_ENTRIES = 250_000
WORKSPACE_BYTES = 4096 * limits.MIB

_REBUILT_NAMES = CACHES | {"node_modules", ".tox", ".nox"}
_REBUILT_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG", "conda-meta")
_SECOND = 1_000_000_000
# A program can set a file's mtime, but not its ctime. The rest serves file systems without one.
_stamp_of = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")


class PastLimit(Exception):
    """The workspace is too large to keep. The message says how."""


class _Stale(NamedTuple):
    """A folder in which something differs from the last scan."""

    status: os.stat_result
    entries: dict[str, os.stat_result]
    rebuilt: set[str]


class Scan:
    """One pass over a workspace. Making it only calls `stat`; `snapshot` reads what is new."""

    def __init__(self, places: Places, workspace: str, last: Snapshot, *, is_limited: bool) -> None:
        self._ours = {str(folder) for folder in places.private}
        self._last, self._began = last, time.time_ns()
        self._found: dict[str, FolderListing | _Stale] = {}
        ahead: list[tuple[str, int | None]] = [(workspace, None)]
        count = 0
        while ahead:
            path, inode = ahead.pop()
            found = self._list(path, inode, WORKSPACE_ENTRIES - count if is_limited else None)
            if isinstance(found, FolderListing):
                inside = [(name, found.entries[name].inode) for name in found.folders]
            elif found:
                inside = [
                    (name, status.st_ino)
                    for name, status in found.entries.items()
                    if stat.S_ISDIR(status.st_mode) and name not in found.rebuilt
                ]
            else:
                continue
            self._found[path], count = found, count + len(found.entries)
            ahead += [(os.path.join(path, name), inode) for name, inode in inside]
        self.new_files = self.new_bytes = 0
        """How much must be read. It is counted only where the limits are checked."""
        if is_limited:
            self._check_size(places)

    def _list(
        self, path: str, inode: int | None, most: int | None
    ) -> FolderListing | _Stale | None:
        """Within a run, a folder that can no longer be read counts as it last was."""
        last = self._last.get(path)
        unreadable = last if most is None else None
        try:
            folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            return unreadable
        try:
            status = os.fstat(folder)
            if inode not in (None, status.st_ino):
                return last  # A link has just come to stand on the way.
            look = partial(os.lstat, dir_fd=folder)
            is_known = last is not None and last.stamp == _stamp_of(status)
            names = last.names if last and is_known else sorted(os.listdir(folder))
            if most is not None and len(names) > most:
                raise PastLimit(f"it has over {WORKSPACE_ENTRIES:,} files and folders")
            with suppress(FileNotFoundError):
                if last and is_known and list(map(_stamp_of, map(look, names))) == last.stamps:
                    return last
            entries = {}
            for name in names:
                with suppress(FileNotFoundError):
                    entries[name] = look(name)
        except OSError:
            return unreadable
        finally:
            os.close(folder)
        folders = [name for name, each in entries.items() if stat.S_ISDIR(each.st_mode)]
        for name in folders:
            if os.path.join(path, name) in self._ours:
                del entries[name]
        rebuilt = {name for name in folders if self._is_rebuilt(os.path.join(path, name))}
        return _Stale(status, entries, rebuilt)

    def _is_rebuilt(self, path: str) -> bool:
        # Dropping a mark into a folder must not take it out of the history.
        if path in self._last:
            return False
        has_mark = any(os.path.lexists(f"{path}/{mark}") for mark in _REBUILT_MARKS)
        return has_mark or os.path.basename(path) in _REBUILT_NAMES

    def _check_size(self, places: Places) -> None:
        total = 0
        for path, found in self._found.items():
            known = self._known(path) if isinstance(found, _Stale) else {}
            for name, entry in found.entries.items():
                state = entry if isinstance(entry, FileState) else plain_state(entry)
                if state.is_file and state.size <= KEPT_FILE_BYTES:
                    total += state.size
                    if not isinstance(entry, FileState) and known.get(name) != _stamp_of(entry):
                        self.new_files += 1
                        self.new_bytes += state.size
        if total > WORKSPACE_BYTES:
            raise PastLimit(f"its files come to over {WORKSPACE_BYTES // 1024**3} GiB")
        with suppress(OSError):
            if self.new_bytes > shutil.disk_usage(places.data).free:
                raise PastLimit(f"a copy of it would fill the disk that holds {places.data}")

    def linked_files(self) -> dict[int, list[str]]:
        """By inode, the names of each file that has several. The scan must have had no last one."""
        names: dict[int, list[str]] = {}
        for path, found in self._found.items():
            for name, status in found.entries.items() if isinstance(found, _Stale) else ():
                if _is_linked(status):
                    names.setdefault(status.st_ino, []).append(os.path.join(path, name))
        return names

    def _known(self, path: str) -> dict[str, Stamp]:
        last = self._last.get(path)
        return dict(zip(last.names, last.stamps, strict=True)) if last else {}

    def snapshot(
        self, keeper: Keeper, keep: Keep = "all", check: Callable[[], None] = lambda: None
    ) -> Snapshot:
        """Gives the last snapshot itself if nothing differs. `check` may raise, to give up."""
        stale = {path: it for path, it in self._found.items() if isinstance(it, _Stale)}
        if not stale and len(self._found) == len(self._last):
            return self._last
        dotenvs = [
            f"{at}/{name}" for at, it in stale.items() for name in filter(is_dotenv, it.entries)
        ]
        self._bytes_left = WORKSPACE_BYTES
        snapshot = {}
        with keeper.looking(dotenvs):
            for path, found in self._found.items():
                check()
                snapshot[path] = (
                    self._read(path, found, keeper, keep) if isinstance(found, _Stale) else found
                )
        return snapshot

    def _read(self, path: str, found: _Stale, keeper: Keeper, keep: Keep) -> FolderListing:
        last, known = self._last.get(path), self._known(path)
        stamps, states = [], []
        try:
            with opened_folder(Path(path)) as folder:
                for name, status in found.entries.items():
                    state, stamp = last.entries.get(name) if last else None, self._stamp(status)
                    if state is None or known[name] != _stamp_of(status):
                        state = self._look(keeper, folder, os.path.join(path, name), status, keep)
                        # What was not kept is read again next time.
                        stamp = stamp if keep == "all" else ()
                    if name in found.rebuilt:
                        state = state._replace(gap="rebuilt")
                    elif state.is_folder:
                        is_seen = os.path.join(path, name) in self._found
                        state = state._replace(gap="" if is_seen else "unreadable")
                    stamps.append(stamp)
                    states.append(state)
        except OSError:
            return last or FolderListing((), [], [], [])
        return FolderListing(self._stamp(found.status), list(found.entries), stamps, states)

    def _look(
        self, keeper: Keeper, folder: int, path: str, status: os.stat_result, keep: Keep
    ) -> FileState:
        if stat.S_ISREG(status.st_mode) and status.st_size <= KEPT_FILE_BYTES:
            if status.st_size > self._bytes_left:
                return plain_state(status)._replace(gap="too large")
            self._bytes_left -= status.st_size
        state = keeper.look_in(folder, path, status, keep)
        last = state_in(self._last, path)
        # What a mere `git status` rewrote counts as it was, so that an undo gives that back.
        return last if last and last.staged and same_state(last, state) else state

    def _stamp(self, status: os.stat_result) -> Stamp:
        """Times move in ticks, so an entry that changed just now can change again unseen."""
        tick = _SECOND // 20 if status.st_ctime_ns % _SECOND else 2 * _SECOND
        return _stamp_of(status) if status.st_ctime_ns < self._began - tick else ()


def _is_linked(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and status.st_nlink > 1


def other_names(places: Places, workspace: str, paths: Iterable[str]) -> list[str]:
    """Find the hard links in the workspace to these files, which change along with them."""
    inodes = set()
    for path in paths:
        with suppress(OSError):
            if _is_linked(status := os.lstat(path)):
                inodes.add(status.st_ino)
    with suppress(PastLimit):
        linked = Scan(places, workspace, {}, is_limited=True).linked_files() if inodes else {}
        return [name for inode in inodes for name in linked.get(inode, ())]
    return []


def state_in(snapshot: Snapshot, path: str) -> FileState | None:
    folder, name = os.path.split(path)
    return snapshot[folder].entries.get(name) if folder in snapshot else None


def entries_of(snapshot: Snapshot) -> Iterator[tuple[str, FileState]]:
    for folder, listing in snapshot.items():
        yield from ((f"{folder}/{name}", state) for name, state in listing.entries.items())


def differences(before: Snapshot, after: Snapshot) -> list[FileChange]:
    changes, unseen = [], set()
    for folder in sorted(before.keys() | after.keys()) if before is not after else ():
        old, new = before.get(folder), after.get(folder)
        earlier = None if old else state_in(before, folder)
        if (earlier and earlier.is_folder and earlier.gap) or os.path.dirname(folder) in unseen:
            # The scan was kept out of it until now, so what it holds is not new.
            unseen.add(folder)
        elif old is not new:
            were, are = old.entries if old else {}, new.entries if new else {}
            changes += [
                FileChange(os.path.join(folder, name), were.get(name), are.get(name))
                for name in sorted(were.keys() | are.keys())
                if not same_state(were.get(name), are.get(name))
            ]
    return changes
