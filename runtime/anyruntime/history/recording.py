"""A run's file history: what each of its calls changed, found by looking before and after."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from anyruntime.environment import Environment
from anyruntime.history.looking import KEPT_FILE_BYTES, Keep, Keeper
from anyruntime.history.restoring import Disk, NotPutBack, with_other_refs
from anyruntime.history.scanning import (
    PastLimit,
    Scan,
    differences,
    entries_of,
    other_names,
    state_in,
)
from anyruntime.model import limits
from anyruntime.model.errors import EffectError, Halt, StoreFault, UsageError
from anyruntime.model.file_changes import (
    ChangedFile,
    FileChange,
    FileState,
    Gap,
    Scope,
    combined,
    git_folder_of,
    is_cache,
    listed,
    name_in,
    same_state,
)
from anyruntime.posix.files import remove_drafts
from anyruntime.stop import Stop
from anyruntime.store import file_history as tables
from anyruntime.store.contents import Contents
from anyruntime.store.database import Store
from anyruntime.store.file_history import CallChanges, Snapshot, UnfinishedCall
from anyruntime.store.journal import Journal

T = TypeVar("T")

_MOST_NAMED = 5
_UNHEARD = 0
"""Stands for the seq of a background command that is not ours, and so may run for ever."""
_SLOW_FILES, _SLOW_BYTES = 10_000, 200 * limits.MIB
_WAY_OUT = "Run it in a smaller folder, or pass --no-snapshot to run with no way to undo."
_NOT_KEPT: dict[Gap, str] = {
    "keys": "the keys in {}",
    "private key": "the private key in {}",
    "too large": f"{{}} (over {KEPT_FILE_BYTES // limits.MIB} MiB)",
    "unreadable": "{} (unreadable)",
    "rebuilt": "{} (tools rebuild that)",
}


class _Watched(NamedTuple):
    """A call of known scope that has begun."""

    before: dict[str, FileState | None]
    scope: Scope
    appended: dict[str, int]
    """How many bytes it has added to each file that it only makes longer."""


def require_within_limits(environment: Environment, store: Store) -> None:
    """Refuse, with no file read, a workspace that is too large to keep."""
    workspace = os.path.realpath(environment.workspace)
    with closing(Contents(store.places)) as contents:
        try:
            Scan(store.places, workspace, _latest(store, contents, workspace), is_limited=True)
        except PastLimit as limit:
            raise UsageError(f"{_no_history(workspace, limit)} {_WAY_OUT}") from None


def _no_history(workspace: str, why: Exception) -> str:
    return f"No file history can be kept of {workspace}: {str(why).rstrip('.')}."


def _latest(store: Store, contents: Contents, workspace: str) -> Snapshot:
    """What an earlier run saw spares this one the reading of every file."""
    with suppress(EffectError), contents.writing():
        if digest := tables.latest_snapshot(store, workspace):
            contents.use(digest, is_snapshot=True)
            return tables.load_snapshot(contents, digest)
    return {}


class FileHistory:
    """Notes what the calls of one run change. The pipeline calls `before` and `after`.

    A scan cannot tell who changed a file. What changes while no call is open is taken for a
    person's doing, and what changes while several are open goes to the first of them to finish.
    What changes while a call waits for a person may be either's, and is kept apart as doubtful."""

    def __init__(self, environment: Environment, journal: Journal) -> None:
        self._environment, self._journal, self._store = environment, journal, journal.store
        self.workspace = os.path.realpath(environment.workspace)
        self.keeper = Keeper(environment, Contents(environment.places, journal.run_no))
        self._is_claimed = False
        self._last: Snapshot | None = None
        """The latest scan. All that differs from it has yet to be put down to someone."""
        self._saved: tuple[Snapshot | None, str | None] = None, None
        self._overrides: dict[str, FileState | None] = {}
        """What calls of known scope have left since that scan."""
        self._scanning: set[str] = set()
        self._watched: dict[str, _Watched] = {}
        self._spawned: dict[str, Callable[[], bool]] = {}
        self._background: dict[int, Callable[[], bool]] = {}
        self._waits = 0
        self._at_wait: Snapshot | None = None
        """While open calls wait for a person: the workspace as that wait last saw it."""
        self._changed_in_waits: set[str] = set()
        self._doubted: set[str] = set()

    def start(self, notice: Callable[[str], None], stop: Stop) -> None:
        """Take the first snapshot, for a run that can run commands, and say what is not kept."""
        try:
            self.keeper.learn_stored_keys()
            self.claim()
            last = _latest(self._store, self.keeper.contents, self.workspace)
            scan = Scan(self._store.places, self.workspace, last, is_limited=True)
            if scan.new_files > _SLOW_FILES or scan.new_bytes > _SLOW_BYTES:
                notice(
                    f"Copying {scan.new_files:,} files into the file history. Later runs share it."
                )
            with self.keeper.looking(path for path, it in entries_of(last) if it.gap == "keys"):
                snapshot = scan.snapshot(self.keeper, check=stop.check)
                self._save(snapshot)
        except Halt:
            return  # The driver finds the stop, and ends the run as it ends any other.
        except (PastLimit, StoreFault) as error:
            if self._environment.options.sandbox:
                raise UsageError(f"{_no_history(self.workspace, error)} {_WAY_OUT}") from None
            self._saved, self._environment.keeps_history = (None, None), False
            going_on = "The run goes on, and what its commands change cannot be undone."
            notice(f"{_no_history(self.workspace, error)} {going_on}")
            return
        self._last = snapshot
        self._note()
        if not_kept := self._what_is_not_kept(snapshot):
            notice(not_kept)

    def _what_is_not_kept(self, snapshot: Snapshot) -> str | None:
        names: dict[Gap, list[str]] = {gap: [] for gap in _NOT_KEPT}
        for path, state in entries_of(snapshot):
            if state.gap and not is_cache(name := name_in(self.workspace, path)):
                names[state.gap].append(name)
        parts = [_NOT_KEPT[gap].format(_some(found)) for gap, found in names.items() if found]
        if lent := self._environment.options.write:
            parts.append(f"{_some(lent)} (outside the workspace)")
        opening = "Undo cannot bring back what the history does not keep"
        return f"{opening}: {'; '.join(parts)}." if parts else None

    def claim(self) -> None:
        """Take the run's history over from any process that died with calls open."""
        if not self._is_claimed:
            settle_cut_off(self._store, self._journal.run_no, self.keeper)
            self._is_claimed = True

    def before(self, position: str, scope: Scope) -> bool:
        """Keep what the call may replace, or raise StoreFault. False if no history is kept."""
        if scope.is_workspace and self._last is None:
            return False
        self.claim()
        if self._environment.options.no_snapshot:
            unfinished = UnfinishedCall(self._journal.seq + 1, False, {}, scope.paths)
            tables.note_run(self._store, self._journal.run_no, self.workspace, None, unfinished)
            return False
        if scope.is_workspace:
            if not self._scanning:
                self._catch_up()
            # This call may finish first, and must not be given what changed before it began.
            self._note_changes_in_wait()
            self._scanning.add(position)
            if scope.goes_on:
                self._background[_UNHEARD] = lambda: True
        else:
            # Those who run meanwhile must be given their share of a file before this call has it.
            if self._background and not self._scanning:
                self._catch_up()
            links = partial(other_names, self._store.places, self.workspace)
            with self.keeper.looking():
                before = self._look([*scope.uncopied, *links(scope.uncopied)], "text")
                before |= self._look([*scope.paths, *links(scope.paths)], "all")
                before |= self._look(_missing_folders(before), "nothing")
            self._watched[position] = _Watched(before, scope, {})
        self._note()
        return True

    def _look(self, paths: Iterable[str], keep: Keep) -> dict[str, FileState | None]:
        return {path: self.keeper.look(path, keep) for path in paths}

    def after(
        self, position: str, *, only_reads: bool
    ) -> tuple[list[ChangedFile], Callable[[], None]]:
        """List what the call changed. Also gives the store write that goes with its record."""
        own, doubtful = self._split_by_waits(position)
        # A call whose only changes are doubtful has them as its own, or it would pass for a look.
        is_doubtful = bool(doubtful) and not listed(self.workspace, own)
        is_doubtful |= bool(own) and position in self._doubted
        if is_doubtful:
            own, doubtful = own + doubtful, []
        changes = with_other_refs(own, Disk(self.keeper))

        def keep() -> None:
            call = CallChanges(self._journal.seq, self.workspace, changes, is_doubtful)
            tables.keep_changes(self._store, self._journal.run_no, call, only_reads=only_reads)
            apart = CallChanges(-call.seq, self.workspace, doubtful, is_doubtful=True)
            _add_to(self._store, self._journal.run_no, apart, self.keeper)
            if is_running := self._spawned.pop(position, None):
                self._background[call.seq] = is_running
            self._note()

        if self._last is not None and (self._scanning or self._background or self._spawned):
            self._save(self._last)
        return list(listed(self.workspace, changes)), keep

    def doubt(self, position: str) -> None:
        """The call may never have run, so what has changed since it began may be a person's."""
        self._doubted.add(position)

    @contextmanager
    def waiting_for_person(self) -> Iterator[None]:
        """Note what changes while an open call waits, since a person may work for all that time."""
        if self._at_wait is None and self._scanning and self._last is not None:
            self._at_wait = self._glance(self._last)
        self._waits += 1
        yield
        self._waits -= 1
        if not self._waits:
            self._end_wait()

    def _end_wait(self) -> None:
        self._note_changes_in_wait()
        self._at_wait = None

    def _note_changes_in_wait(self) -> None:
        if (seen := self._at_wait) is not None:
            self._at_wait = self._glance(seen)
            self._changed_in_waits |= {it.path for it in differences(seen, self._at_wait)}

    def _glance(self, since: Snapshot) -> Snapshot:
        """A scan that keeps no file, and leaves all changes to be found by the next real one."""
        scan = Scan(self._store.places, self.workspace, since, is_limited=False)
        return scan.snapshot(self.keeper, "nothing")

    def _split_by_waits(self, position: str) -> tuple[list[FileChange], list[FileChange]]:
        """A call's changes: those that are its own, and those that may be a person's."""
        if position in self._watched:
            return self._changes_of(position), []
        if self._scanning == {position}:
            self._end_wait()
        changes = self._changes_of(position)
        if self._at_wait is not None:
            self._at_wait = self._last
        doubtful = _bound_up_with(self._changed_in_waits, changes)
        if not self._scanning:
            self._changed_in_waits.clear()
        own = [change for change in changes if change.path not in doubtful]
        return own, [change for change in changes if change.path in doubtful]

    def _changes_of(self, position: str) -> list[FileChange]:
        if position in self._watched:
            return self._compare(self._watched.pop(position))
        self._scanning.remove(position)
        return self._scan()

    def _compare(self, watched: _Watched) -> list[FileChange]:
        before, overlaps = dict(watched.before), bool(self._scanning or self._background)
        shared = self._in_sight(before) if overlaps or self._overrides else {}
        # A command may have been at these files first. This call then answers for both.
        before |= {path: it for path, it in shared.items() if overlaps or path in self._overrides}
        after = _despite_a_full_disk(partial(self._look_again, before), "text")
        for path, count in watched.appended.items():
            was, now = watched.before[path], after[path]
            if now and now.size - (was.size if was else 0) not in (0, count):
                # Another writer added to it too, and an undo must not take that away.
                after[path] = now._replace(digest="", mtime_ns=0)
        for path in shared:
            self._overrides.pop(path, None)
            if overlaps:
                self._overrides[path] = after[path]
        return [
            FileChange(path, was, now)
            for path, was in sorted(before.items())
            if not same_state(was, now := after[path])
            or (watched.scope.sets_times and was and now and was.mtime_ns != now.mtime_ns)
        ]

    def _in_sight(self, paths: Iterable[str]) -> dict[str, FileState | None]:
        """The last known state of each path that a scan covers, and of the new folders above it."""
        last, found = self._last or {}, dict[str, FileState | None]()
        for path in (Path(it) for it in paths if last and Path(it).is_relative_to(self.workspace)):
            way = (path, *path.parents)[: len(path.relative_to(self.workspace).parts)]
            states = {it: self._overrides.get(it, state_in(last, it)) for it in map(str, way)}
            if not any(state and state.gap == "rebuilt" for state in states.values()):
                found |= {at: it for at, it in states.items() if at == str(path) or it is None}
        return found

    def _look_again(self, paths: Iterable[str], keep: Keep) -> dict[str, FileState | None]:
        with self.keeper.looking():
            return self._look(paths, keep)

    def _scan(self, *, must_keep: bool = False) -> list[FileChange]:
        """Find what has changed since the last scan, other than by calls of known scope."""
        last = self._last
        assert last is not None
        scan = Scan(self._store.places, self.workspace, last, is_limited=False)
        take = partial(scan.snapshot, self.keeper)
        now = self._last = take("all") if must_keep else _despite_a_full_disk(take, "all")
        found = {change.path: change for change in differences(last, now)}
        for path, state in self._overrides.items():
            found[path] = FileChange(path, state, state_in(now, path))
        self._overrides.clear()
        # A call of known scope that is still open answers for its own files.
        others = {path for watched in self._watched.values() for path in watched.before}
        for path in others & found.keys():
            self._overrides[path] = found.pop(path).before
        return combined(found.values())

    def _catch_up(self) -> None:
        """Scan while no command is open. What differs is a background command's, or a person's."""
        still_running = {seq: runs for seq, runs in self._background.items() if runs()}
        changes = self._scan(must_keep=True)
        if seq := max(self._background, default=_UNHEARD):
            self._add_late(seq, changes)
        elif self._background:
            call = CallChanges(-self._journal.seq - 1, self.workspace, changes, is_doubtful=True)
            _add_to(self._store, self._journal.run_no, call, self.keeper)
        for watched in self._watched.values():
            shared = watched.before.keys() & self._in_sight(watched.before)
            self._overrides |= {path: watched.before[path] for path in shared}
        self._background = still_running
        assert self._last is not None
        self._save(self._last)

    def appends(self, position: str, path: str, count: int) -> None:
        """The call adds so many bytes to a file, so any other growth is someone else's."""
        if position in self._watched:
            self._watched[position].appended[path] = count

    def goes_on(self, position: str, is_running: Callable[[], bool]) -> None:
        """The call leaves a process running, which answers for changes until it ends."""
        if position in self._scanning:
            self._spawned[position] = is_running

    def notice_endings(self) -> None:
        """Close the account of the background commands that have ended."""
        if not self._scanning and not all(runs() for runs in self._background.values()):
            self._catch_up()

    def _add_late(self, seq: int, changes: list[FileChange]) -> None:
        """An undo goes by calls, so a change to a file that a later call changed joins that one."""
        calls = tables.changes_by_call(self._store, self._journal.run_no) if changes else []
        last_at = {each.path: call.seq for call in calls for each in call.changes}
        added: dict[int, list[FileChange]] = {}
        for change in changes:
            owners = (last_at.get(str(at), 0) for at in (change.path, *Path(change.path).parents))
            added.setdefault(max(seq, *owners), []).append(change)
        for owner, late in added.items():
            call = CallChanges(owner, self.workspace, late)
            _add_to(self._store, self._journal.run_no, call, self.keeper)

    def _save(self, snapshot: Snapshot) -> None:
        if snapshot is not self._saved[0]:
            self._saved = snapshot, tables.save_snapshot(self.keeper.contents, snapshot)

    def _note(self) -> None:
        """Save what a later process needs to find the changes, should this one die."""
        is_scanning = bool(self._scanning or self._background)
        states = {path: it for each in self._watched.values() for path, it in each.before.items()}
        is_open = is_scanning or states
        unfinished = UnfinishedCall(self._journal.seq + 1, is_scanning, states) if is_open else None
        run_no = self._journal.run_no
        tables.note_run(self._store, run_no, self.workspace, self._saved[1], unfinished)

    def close(self) -> None:
        """Account for the calls that the end of the run cut off, once their processes are gone."""
        with closing(self.keeper.contents), suppress(StoreFault):
            if not self._is_claimed:
                return
            if self._background and not self._scanning:
                self._catch_up()
            self._background.clear()
            unfinished = (*self._watched, *self._scanning)
            parts = [self._split_by_waits(position) for position in unfinished]
            changes = [change for own, doubtful in parts for change in (*own, *doubtful)]
            is_doubtful = any(doubtful for _, doubtful in parts)
            cut_off = CallChanges(-self._journal.seq - 1, self.workspace, changes, is_doubtful)
            _add_to(self._store, self._journal.run_no, cut_off, self.keeper)
            if self._last is not None:
                self._save(self._last)
            self._note()


def _bound_up_with(paths: set[str], changes: Sequence[FileChange]) -> set[str]:
    """The changes at `paths`, and those that can be put back only together with them: what lies
    in such a folder or the same repository, and the new folders above them. If a file is gone,
    so do all new ones, since they may be its only copy."""
    if not paths:
        return set()
    repositories = {git_folder_of(path) for path in paths} - {None}
    above = {str(folder) for path in paths for folder in Path(path).parents}
    lost = NotPutBack()
    for change in (it for it in changes if it.path in paths and not it.after):
        lost.note(change)
    return {
        change.path
        for change in changes
        if git_folder_of(change.path) in repositories
        or (change.path in above and not change.before)
        or (lost.digests and not (change.before or git_folder_of(change.path)))
        or not paths.isdisjoint(map(str, (change.path, *Path(change.path).parents)))
    }


def _add_to(store: Store, run_no: int, call: CallChanges, keeper: Keeper) -> None:
    """Save changes of a call that has no record yet, or that has changed files already."""
    if call.changes:
        calls = [*tables.changes_by_call(store, run_no, call.seq), call]
        merged = combined(change for each in calls for change in each.changes)
        changes, is_doubtful = (
            with_other_refs(merged, Disk(keeper)),
            any(it.is_doubtful for it in calls),
        )
        tables.keep_changes(store, run_no, call._replace(changes=changes, is_doubtful=is_doubtful))


def settle_cut_off(store: Store, run_no: int, keeper: Keeper) -> None:
    """Put down to the calls that a run's death cut off all that has changed since they began.

    The drafts that they left go first: those are ours, and no change of the run's."""
    if (found := tables.unfinished_calls(store, run_no)) is None:
        return
    workspace, digest, unfinished = found
    remove_drafts(map(Path, (*unfinished.states, *unfinished.unkept)))
    if unfinished.is_scanning:
        keeper.learn_stored_keys()
    with keeper.looking() if unfinished.is_scanning or unfinished.states else nullcontext():
        changes = {
            path: FileChange(path, state, keeper.look(path, "text"))
            for path, state in unfinished.states.items()
        }
        if digest and unfinished.is_scanning and os.path.isdir(workspace):
            with suppress(EffectError):
                last = tables.load_snapshot(keeper.contents, digest)
                now = Scan(store.places, workspace, last, is_limited=False).snapshot(keeper)
                changes |= {change.path: change for change in differences(last, now)}
    call = CallChanges(-unfinished.seq, workspace, combined(changes.values()), is_doubtful=True)
    _add_to(store, run_no, call, keeper)
    tables.note_run(store, run_no, workspace, None, None)


def _despite_a_full_disk(look: Callable[[Keep], T], keep: Keep) -> T:
    """What a call has changed must be listed even if the new contents cannot be kept."""
    try:
        return look(keep)
    except StoreFault:
        return look("nothing")


def _missing_folders(states: dict[str, FileState | None]) -> Iterator[str]:
    """The folders that a write may make on its way."""
    for parent in {Path(path).parent for path, state in states.items() if state is None}:
        for folder in (parent, *parent.parents):
            if os.path.lexists(folder):
                break
            yield str(folder)


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(sorted(names)[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
