"""Putting back what a call changed: working out which files can go back, and then doing it."""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from anyruntime.auth.key_files import dotenv_files
from anyruntime.history.looking import KEPT_FILE_BYTES, Keep, Keeper
from anyruntime.model import limits
from anyruntime.model.file_changes import (
    CACHES,
    FileChange,
    FileState,
    Gap,
    git_folder_of,
    is_cache,
    same_state,
)
from anyruntime.model.undo import CHANGED
from anyruntime.posix.files import link_in, opened_folder, replace_in, rewrite_in
from anyruntime.store.contents import Contents

KEYS_ARE_NOT_KEPT = "a key would be needed, and keys are never kept"
_GONE = "its before-image is gone from the store"
ONLY_COPY = "it may be the only copy of something that was not put back"
_MOVED_ON = "the repository has changed since"
_HELD_UP = "a later change to the repository was not taken back"
CANNOT_RETURN: dict[Gap, str] = {
    "keys": KEYS_ARE_NOT_KEPT,
    "private key": KEYS_ARE_NOT_KEPT,
    "too large": f"over {KEPT_FILE_BYTES // limits.MIB} MiB is too much to keep",
    "unreadable": "it could not be read, so no copy was kept",
    "rebuilt": "tools rebuild it, so no copy was kept",
}
_CANNOT_GO: dict[Gap, str] = {
    "keys": "it holds a key, which may be the only copy",
    "private key": "it holds a key, which may be the only copy",
    "too large": "it is too large to keep, and may be the only copy",
    "unreadable": "it cannot be read, and may be the only copy",
    "rebuilt": "tools made it, and what it holds is not kept; remove it yourself",
}
_SYNCED_ONE_BY_ONE = 500
_NEW_FOLDER = stat.S_IFDIR | stat.S_IRWXU
# The rest of a repository refers to no object, and tools write some of it at any time.
_APART_FROM_REFS = re.compile(r"(config|description|FETCH_HEAD|hooks|info|.*\.lock)(/|\Z)", re.S)
_OBJECT = re.compile(r"(.*)/objects/(?:[0-9a-f]{2}/|pack/pack-)([0-9a-f]{38,})(?:\.pack)?", re.S)
_OBJECT_NAME_DIGITS = 8


class Disk:
    """The files as they are, or as they would be after the steps that a dry run only pretends."""

    def __init__(self, keeper: Keeper) -> None:
        self.keeper = keeper
        self._pretended: dict[str, dict[str, FileState | None]] = {}

    def is_pretended(self, path: str) -> bool:
        folder, name = os.path.split(path)
        return name in self._pretended.get(folder, ())

    def state(self, path: str, keep: Keep = "nothing") -> FileState | None:
        if self.is_pretended(path):
            return self._pretended[os.path.dirname(path)][os.path.basename(path)]
        return self.keeper.look(path, keep)

    def entries(self, folder: str) -> list[str]:
        pretended, names = self._pretended.get(folder, {}), []
        with suppress(OSError):
            names = [] if os.path.islink(folder) else os.listdir(folder)
        present = {name for name in (*names, *pretended) if pretended.get(name, True)}
        return [os.path.join(folder, name) for name in sorted(present)]

    def below(
        self, folder: str, is_shut: Callable[[str], bool] = lambda path: False
    ) -> Iterator[tuple[str, FileState]]:
        """All that a folder holds, at any depth, but for what is in a folder that `is_shut`."""
        for path in self.entries(folder):
            if state := self.state(path):
                yield path, state
                yield from (
                    self.below(path, is_shut) if state.is_folder and not is_shut(path) else ()
                )

    def pretend(self, undone: Iterable[FileChange]) -> None:
        for change in undone:
            if not change.other_refs:
                folder, name = os.path.split(change.path)
                self._pretended.setdefault(folder, {})[name] = change.before


def _repositories(changes: Iterable[FileChange]) -> dict[str, set[str]]:
    """By git's folder, the changed paths in it that must go back all together or not at all.

    A bare repository may have any name, and is known by the objects that changed in it."""
    paths = {change.path for change in changes if not change.other_refs}
    found: dict[str, set[str]] = {}
    bare = {it[1] for it in map(_OBJECT.fullmatch, paths) if it and not git_folder_of(it[1])}
    for path in paths:
        git = git_folder_of(path) or next((it for it in bare if path.startswith(it + "/")), None)
        if git and (git in paths or not _is_apart(git, path)):
            found.setdefault(git, set()).add(path)
    return found


def _is_apart(git: str, path: str) -> bool:
    return _APART_FROM_REFS.match(path, len(git) + 1) is not None


def _other_refs(disk: Disk, git: str, changed: set[str]) -> str:
    """Words that must all still hold for a call's changes to go back: a hash of the refs that it
    left alone, and a name for each object that it did. A ref that returns may need any of those."""

    def holds_objects(path: str) -> bool:
        return path.endswith("/objects") and "/refs/" not in path.removeprefix(git)

    states, objects = [], list[str]()
    for path, state in disk.below(git, holds_objects):
        if state.is_folder and holds_objects(path):
            inside = (
                it for at in disk.entries(path) for it in disk.entries(at) if it not in changed
            )
            objects += (it[2][:_OBJECT_NAME_DIGITS] for it in map(_OBJECT.fullmatch, inside) if it)
        elif state.is_file and path not in changed and not _is_apart(git, path):
            states.append((path, state.staged or state.digest))
    return " ".join([hashlib.sha256(ascii(states).encode()).hexdigest(), *objects])


def with_other_refs(changes: list[FileChange], disk: Disk) -> list[FileChange]:
    """Add the state of each changed repository. A later branch or commit may need its objects."""
    repositories = sorted(_repositories(changes).items())
    refs = [FileChange(git, None, None, _other_refs(disk, git, own)) for git, own in repositories]
    return changes + refs


@dataclass
class NotPutBack:
    """What an undo has had to skip so far, of which earlier files may be the only copy."""

    digests: set[str] = field(default_factory=set)
    may_be_in_any_file: bool = False
    """Something is gone, which any new file may hold in another form."""
    may_be_in_an_archive: bool = False
    """A key is gone. A text that holds it is known by that key, but an archive is not."""
    is_wary: bool = True
    """False to go by `digests` alone."""
    in_repositories: set[str] = field(default_factory=set)
    """Git's own files that are not back. No earlier step may change their repository."""

    def note(self, change: FileChange) -> None:
        if (git := git_folder_of(change.path)) and not _is_apart(git, change.path):
            self.in_repositories.add(change.path)
        lost = change.before
        if not (lost and lost.is_file and lost.size) or _is_incidental(change.path):
            return
        self.digests.add(lost.digest)
        if lost.gap in ("keys", "private key"):
            self.may_be_in_an_archive = True
        elif change.after is None or lost.gap:
            self.may_be_in_any_file = True

    def may_be_in(self, change: FileChange, contents: Contents) -> bool:
        made = change.after
        if not (made and made.is_file and made.size) or _is_incidental(change.path):
            return False
        if made.digest in self.digests:
            return True
        if change.before or not self.is_wary:
            return False
        if self.may_be_in_an_archive and contents.has(made.digest):
            return self.may_be_in_any_file or b"\0" in next(contents.pieces(made.digest))
        return self.may_be_in_any_file


def _is_incidental(path: str) -> bool:
    return git_folder_of(path) is not None or is_cache(path)


class Restoration:
    """The way back from one call's changes, as things stand. Make and use it while `looking`.

    It never destroys: a file goes only if the history has kept it, and its keys stay elsewhere."""

    def __init__(
        self,
        disk: Disk,
        workspace: str,
        changes: Sequence[FileChange],
        skipped: NotPutBack,
        done: Container[str] = (),
    ) -> None:
        """The paths that are `done` have been put back once, and are not touched again."""
        self._disk, self._keeper, self._workspace = disk, disk.keeper, workspace
        self._skipped = replace(skipped, digests=set(skipped.digests), in_repositories=set())
        self._changed_since: set[str] = set()
        self._repositories = _repositories(changes)
        self.left: dict[str, str] = {}
        """By path, why it stays as it is."""
        self.steps: dict[str, FileChange] = {}
        """By path, what goes back."""
        self.moves: dict[str, str] = {}
        """By the path that a file goes back to, the one that it has now."""
        self._gaps: dict[str, Gap] = {}
        self._keys: dict[str, set[str]] = {}
        self._with_keys: dict[str, bytes | None] = {}
        if any(state and state.gap == "keys" for change in changes for state in change[1:3]):
            self._keeper.learn_stored_keys()
        for change in changes:
            if not (change.other_refs or change.path in done):
                self._compare(change)
        for change in (it for it in changes if it.other_refs):
            self._compare_repository(change, skipped)
        # Leaving one file may be a reason to leave others, such as its folder.
        while self.steps and (obstacles := self._obstacles()):
            for path, why in obstacles.items():
                self._leave(self.steps.pop(path), why)

    @property
    def changes(self) -> list[FileChange]:
        """Those that go back. A `Restoration` made from these checks everything again."""
        gits = _repositories(self.steps.values())
        refs = [FileChange(it, None, None, _other_refs(self._disk, it, gits[it])) for it in gits]
        return [self.steps[path] for path in sorted(self.steps)] + sorted(refs)

    @property
    def replaced(self) -> set[str]:
        """The paths at which what stands now will be gone."""
        return {path for path, it in self.steps.items() if _differs(it)} - {*self.moves.values()}

    @property
    def sets_times(self) -> bool:
        return any(change.is_touch for change in self.steps.values())

    def _leave(self, change: FileChange, why: str) -> None:
        self.left[change.path] = why
        self._skipped.note(change)

    def _compare_repository(self, change: FileChange, skipped: NotPutBack) -> None:
        git, own = change.path, self._repositories.get(change.path, set())
        if own.isdisjoint((*self.steps, *self.left)):
            return
        # Its own files were compared already, and an undo that was killed may have begun on them.
        if git in map(git_folder_of, skipped.in_repositories - own):
            self.left[git] = _HELD_UP
        elif not {*change.other_refs.split()} <= {*_other_refs(self._disk, git, own).split()}:
            self.left[git] = _MOVED_ON

    def _compare(self, change: FileChange) -> None:
        path, before, after, _ = change
        now = self._disk.state(path)
        if change.is_touch and now and before and after:
            is_back, is_as_left = (now.mtime_ns == it.mtime_ns for it in (before, after))
        else:
            is_back, is_as_left = same_state(now, before), same_state(now, after)
        if is_back:
            return
        if not is_as_left and _is_halfway(change, now):
            self.steps[path] = change._replace(after=now)
        elif not is_as_left:
            is_gits = path in self._repositories.get(git_folder_of(path) or "", ())
            self._leave(change, _MOVED_ON if is_gits else CHANGED)
            self._changed_since.add(after.digest if after else "")
        elif os.path.basename(path) in CACHES and before and before.gap == "rebuilt":
            return
        elif os.path.basename(path) in CACHES and after and after.gap == "rebuilt" and not before:
            inside = (FileChange(at, None, state) for at, state in self._disk.below(path))
            self.steps |= {each.path: each for each in (FileChange(path, None, now), *inside)}
        else:
            self.steps[path] = change

    def _obstacles(self) -> dict[str, str]:
        self.moves = self._find_moves()
        for check in (
            self._split_repositories,
            self._split_databases,
            self._lost_contents,
            self._misfits,
        ):
            if found := dict(check()):
                return found
        return {}

    def _split_repositories(self) -> Iterator[tuple[str, str]]:
        for git, paths in self._repositories.items():
            if left := (paths | {git}) & self.left.keys():
                why = self.left[min(left)]
                yield from ((path, why) for path in paths & self.steps.keys())

    def _split_databases(self) -> Iterator[tuple[str, str]]:
        """SQLite lays a log over whatever file has its name, which garbles one of another time."""
        for path in self.steps:
            if path.endswith("-wal") and (why := self.left.get(path.removesuffix("-wal"))):
                yield path, why
            stays = (log := f"{path}-wal") not in self.steps and os.path.lexists(log)
            if stays and (state := self._disk.state(log)) and state.size:
                yield path, "the database is in use, or has changed since"

    def _find_moves(self) -> dict[str, str]:
        """What was renamed is renamed back, which needs no copy, and keeps all else about it."""
        going = {
            it.after.inode: it
            for it in self.steps.values()
            if it.after and _moves_whole(it.after) and not it.after.holds_the_same_as(it.before)
        }
        moves = {}
        for path, before, after, _ in self.steps.values():
            source = going.get(before.inode) if before and _moves_whole(before) else None
            if not (before and source and source.after and before.holds_the_same_as(source.after)):
                continue
            # A new folder may be given the number of one that was just removed.
            is_another = before.is_folder and before.mtime_ns != source.after.mtime_ns
            if not (is_another or (after and after.is_folder)):
                moves[path] = going.pop(before.inode).path
        sources = set(moves.values())
        return {
            path: source
            for path, source in moves.items()
            if sources.isdisjoint((path, *map(str, Path(path).parents)))
        }

    def _lost_contents(self) -> Iterator[tuple[str, str]]:
        replaced = self.replaced
        for change in list(self.steps.values()):
            if change.after and change.after.is_file and _differs(change):
                self._keep(change, is_replaced=change.path in replaced)
                self._keep_start(change)
        elsewhere = self._keys_that_stay()
        for path, change in self.steps.items():
            needs_content = change.before and _differs(change) and path not in self.moves
            if needs_content and (why := self._why_not_back(change)):
                yield path, why
                continue
            if change.after is None or path not in replaced:
                continue
            gap = self._gaps.get(path, change.after.gap)
            # A key that this process cannot tell from other text is in no copy, and must stay.
            is_known = gap == "keys" and self._content_with_keys(change.after)
            if gap and not (is_known and self._keys.get(path, set()) <= elsewhere):
                yield path, _CANNOT_GO[gap]
            elif self._skipped.may_be_in(change, self._keeper.contents):
                yield path, ONLY_COPY

    def _keep(self, change: FileChange, *, is_replaced: bool) -> None:
        """Keep a file that is to go, which also shows whether that can be done."""
        path, now = change.path, change.after
        if is_replaced and path not in self._gaps:
            now = self._disk.state(path, "all")
            self._gaps[path] = now.gap if now else "unreadable"
        if now and now.gap == "keys" and path not in self._keys:
            self._keys[path] = (
                set() if self._disk.is_pretended(path) else self._keeper.keys_at(path)
            )

    def _keys_that_stay(self) -> set[str]:
        staying: set[str] = set()
        if any(self._keys.values()):
            for path in map(str, dotenv_files(Path(self._workspace))):
                if os.path.realpath(path) not in self.steps and self._disk.state(path):
                    staying |= self._keeper.keys_at(path)
            for path, before, *_ in self.steps.values():
                if path in self.moves:
                    staying |= self._keys.get(self.moves[path], set())
                elif before and (content := self._content_with_keys(before)):
                    staying |= self._keeper.keys_in(content, path)
        return staying

    def _content_with_keys(self, state: FileState) -> bytes | None:
        if not (state.is_file and state.digest and self._keeper.contents.lacks_keys(state.digest)):
            return None
        if state.digest not in self._with_keys:
            self._with_keys[state.digest] = self._keeper.with_keys(state.digest)
        return self._with_keys[state.digest]

    def _why_not_back(self, change: FileChange) -> str | None:
        before = change.before
        assert before is not None
        if before.gap not in ("", "keys"):
            return CANNOT_RETURN[before.gap]
        if not before.is_file:
            can_be_made = before.is_folder or before.is_link or stat.S_ISFIFO(before.mode)
            return None if can_be_made else "a socket or a device cannot be made again"
        if not self._keeper.contents.has(before.digest):
            if before.digest in self._changed_since:
                return "it was moved, and has changed since"
            return KEYS_ARE_NOT_KEPT if before.gap else _GONE
        lacks_keys = self._keeper.contents.lacks_keys(before.digest)
        return KEYS_ARE_NOT_KEPT if lacks_keys and not self._content_with_keys(before) else None

    def _keep_start(self, change: FileChange) -> None:
        """No copy is made of a file that only grows, since it still starts with what it held."""
        (_, before, after, _), contents = change, self._keeper.contents
        if not (before and after and before.is_file and after.size > before.size):
            return
        if contents.has(before.digest) or not contents.has(after.digest):
            return
        start = (self._content_with_keys(after) or contents.read(after.digest))[: before.size]
        if hashlib.sha256(start).hexdigest() == before.digest:
            self._keeper.keep_content(start, change.path)

    def _misfits(self) -> Iterator[tuple[str, str]]:
        """A folder goes only when it is empty, and a file returns only to a folder."""
        sources, is_folder = set(self.moves.values()), dict[str, bool]()
        for path, before, after, _ in self.steps.values():
            goes = after and after.is_folder and not (before and before.is_folder)
            is_shut = goes and os.path.isdir(path) and not os.access(path, os.R_OK | os.X_OK)
            if is_shut and path not in sources:
                yield path, _CANNOT_GO["unreadable"]
            elif goes and path not in sources:
                inside = [it for it in self._disk.entries(path) if it not in self.steps]
                if inside:
                    is_ours = all(it in self.left for it in inside)
                    yield (
                        path,
                        self.left[inside[0]] if is_ours else "something else is in the folder",
                    )
            parent = os.path.dirname(path)
            if before and parent not in is_folder:
                step = self.steps.get(parent)
                state = step.before if step else self._disk.state(parent)
                is_folder[parent] = bool(state and state.is_folder)
            if before and not is_folder[parent]:
                yield path, self.left.get(parent, "its folder is gone")

    def carry_out(self) -> None:
        """Raises OSError. What was put back until then stays so, and the rest can follow later."""
        modes = _opened_up({os.path.dirname(path) for path in self.steps})
        try:
            self._put_entries_back()
            states = ((it.path, it.before) for it in self.steps.values())
            modes |= {path: state.mode for path, state in states if state and not state.is_link}
        finally:
            _set_modes(modes)
            if len(self.steps) > _SYNCED_ONE_BY_ONE:
                os.sync()
        for change in self.steps.values():
            if change.is_touch and change.before:
                times = (change.before.mtime_ns,) * 2
                os.utime(change.path, ns=times, follow_symlinks=False)

    def _put_entries_back(self) -> None:
        """All that can return does so before anything is removed."""
        sources = set(self.moves.values())
        steps = [
            change._replace(after=None) if path in sources else change
            for path, change in sorted(self.steps.items())
            if _differs(change) and path not in self.moves
        ]
        for change in steps:
            if change.before and change.before.is_folder:
                _make_folder(change)
        for path, source in self.moves.items():
            with opened_folder(Path(source).parent) as old, opened_folder(Path(path).parent) as new:
                names = os.path.basename(source), os.path.basename(path)
                os.replace(*names, src_dir_fd=old, dst_dir_fd=new)
            if before := self.steps[path].before:
                _set_modes({path: before.mode})
        files = [it for it in steps if not (it.before and it.before.is_folder)]
        folders = [it for it in files if it.after and it.after.is_folder]
        files = [it for it in files if not (it.after and it.after.is_folder)]
        # A repository's objects come first and go last, so that no ref is ever without its own.
        files.sort(key=lambda change: "/objects/" not in change.path)
        for change in (it for it in files if it.before):
            self._write(change)
        for change in (it for it in reversed(files) if it.after and not it.before):
            _remove(change)
        for change in reversed(folders):
            _remove(change)
            if change.before:
                self._write(change._replace(after=None))

    def _write(self, change: FileChange) -> None:
        path, before, after, _ = change
        assert before is not None
        name, with_keys = os.path.basename(path), self._content_with_keys(before)

        def pieces() -> Iterable[bytes]:
            return [with_keys] if with_keys else self._keeper.contents.pieces(before.digest)

        with opened_folder(Path(path).parent) as folder:
            if before.is_link:
                link_in(folder, name, before.digest)
            elif not before.is_file:
                if after:
                    os.unlink(name, dir_fd=folder)
                os.mkfifo(name, dir_fd=folder)
            # Its other names follow only if the call changed it in place, and so changed them too.
            elif (
                after
                and after.is_file
                and (after.inode == before.inode or os.lstat(name, dir_fd=folder).st_nlink == 1)
            ):
                rewrite_in(folder, name, pieces)
            else:
                sync = len(self.steps) <= _SYNCED_ONE_BY_ONE
                replace_in(folder, name, pieces(), stat.S_IMODE(before.mode), sync=sync)


def _differs(change: FileChange) -> bool:
    """In more than its permissions or its time."""
    return not (change.before and change.before.holds_the_same_as(change.after))


def _is_halfway(change: FileChange, now: FileState | None) -> bool:
    """Whether an undo that was cut off would have left the path so."""
    _, before, after, _ = change
    if before is None or change.is_touch:
        return False
    if now is None:
        return after is not None and before.is_folder != after.is_folder
    is_new_folder = now.mode == _NEW_FOLDER and not (after and after.is_folder)
    return before.holds_the_same_as(now) and (is_new_folder or now.mode == (after and after.mode))


def _moves_whole(state: FileState) -> bool:
    return state.is_file or state.gap == "rebuilt"


def _make_folder(change: FileChange) -> None:
    with opened_folder(Path(change.path).parent) as folder:
        if change.after:
            os.unlink(os.path.basename(change.path), dir_fd=folder)
        os.mkdir(os.path.basename(change.path), stat.S_IMODE(_NEW_FOLDER), dir_fd=folder)


def _remove(change: FileChange) -> None:
    remove = os.rmdir if change.after and change.after.is_folder else os.unlink
    with opened_folder(Path(change.path).parent) as folder:
        remove(os.path.basename(change.path), dir_fd=folder)


def _opened_up(folders: set[str]) -> dict[str, int]:
    """Make our own read-only folders writable. Returns the modes that they had."""
    modes = {}
    for path in sorted(folders):
        with suppress(OSError):
            mode = os.lstat(path).st_mode
            if stat.S_ISDIR(mode) and not os.access(path, os.W_OK | os.X_OK):
                _set_modes({path: mode | stat.S_IRWXU})
                modes[path] = mode
    return modes


def _set_modes(modes: dict[str, int]) -> None:
    """The innermost first, since a folder's mode may shut us out."""
    for path, mode in sorted(modes.items(), reverse=True):
        with (
            suppress(FileNotFoundError, NotADirectoryError),
            opened_folder(Path(path).parent) as at,
        ):
            now = os.lstat(name := os.path.basename(path), dir_fd=at).st_mode
            if now != mode and stat.S_IFMT(now) == stat.S_IFMT(mode):
                os.chmod(name, stat.S_IMODE(mode), dir_fd=at)
