"""Taking back a run's changes to files: which can go back, and `fs.restore`, which does it."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from anyruntime.call import Call, Context, Effect
from anyruntime.effects import declared
from anyruntime.effects.fs.changes import action_at, record_diff
from anyruntime.effects.fs.diffs import FileDiff, file_diffs
from anyruntime.effects.fs.entries import below
from anyruntime.effects.workspace import OUTSIDE, locate
from anyruntime.environment import Environment
from anyruntime.history.before_images import as_changes, before_images
from anyruntime.history.recording import settle_cut_off
from anyruntime.history.restoring import ONLY_COPY, Disk, NotPutBack, Restoration
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts, FileAccess, Flag
from anyruntime.model.file_changes import (
    RUNS_LATER,
    ChangedFile,
    FileChange,
    Scope,
    by_repository,
    combined,
    git_folder_of,
    is_cache,
    listed,
    name_in,
    same_state,
    spelled,
)
from anyruntime.model.runs import RunSummary
from anyruntime.model.undo import AS_IT_WAS, UNDO_PROGRAM, Send, Skip, WayBack
from anyruntime.model.values import Object, is_blob_ref
from anyruntime.store import file_history, ledger, runs
from anyruntime.store.blobs import BlobStore
from anyruntime.store.contents import Contents
from anyruntime.store.database import Store
from anyruntime.store.file_history import decode_changes, encode_changes

_SHOWN_FILES = 100
_SHOWN_CHARACTERS = 200_000
_NAMED_FILES = 3
_VERBS = {"added": "bring back", "changed": "change back", "removed": "remove"}
_DOUBTFUL = (
    "some of these changes may be yours: they were made while the run waited for you, "
    "or outside any finished call"
)


class Restore(msgspec.Struct, forbid_unknown_fields=True):
    """The payload of `fs.restore`."""

    run: str
    changes: dict[str, Any]
    """A Blob that lists each path, with the state that it must have, and the one that it gets."""
    doubtful: bool = False

    def __post_init__(self) -> None:
        if not is_blob_ref(self.changes):
            raise ValueError("`changes` must be a Blob")

    def read(self, blobs: BlobStore) -> list[FileChange]:
        return decode_changes(blobs.path(self.changes["__blob"]).read_bytes())


@declared
class FsRestore(Effect[Restore]):
    """Puts back what one call changed. The history keeps what this replaces, as for any write."""

    name = "fs.restore"
    payload = Restore
    mutates = True
    wording = "Put back {}"
    flags = ("path",)
    private_as = None

    def describe(self, environment: Environment, payload: Restore) -> Facts:
        if environment.options.program != UNDO_PROGRAM:
            raise EffectError("unavailable", "this is for `anyconsole undo` alone")
        changes = [
            it for it in payload.read(BlobStore(environment.places.blobs)) if not it.other_refs
        ]
        top = locate(environment, ".")
        files = listed(str(top.path), [FileChange(it.path, it.after, it.before) for it in changes])
        locations = [below(top, change.path) for change in changes]
        also = [action_at(location, "fs.write") for location in locations]
        going = (at for at, change in zip(locations, changes, strict=True) if not change.before)
        also += [action_at(location, "fs.remove") for location in going]
        lines = _card_lines(files)
        with closing(Contents(environment.places)) as contents:
            diff = _cut([*lines.values()], file_diffs(files, contents))
        return replace(
            self.facts,
            flags={"path": Flag([location.name for location in locations])},
            parsed=not payload.doubtful,
            wording=_wording(files, is_doubtful=payload.doubtful),
            also=tuple(also),
            subject=FileAccess(tuple(lines), diff, True, is_doubtful=payload.doubtful),
            undo="",
        ).warning_of(
            _DOUBTFUL if payload.doubtful else None,
            None if all(location.is_inside for location in locations) else OUTSIDE,
            RUNS_LATER if any(it.runs_later and it.change != "removed" for it in files) else None,
        )

    def check_edit(self, original: Object, edited: Object) -> None:
        raise EffectError("ValueError", "a restore can only be approved or denied")

    def prepare(self, call: Call[Restore], context: Context) -> None:
        """Check everything again, since the files may have changed during a wait at the gate."""
        history, changes = context.history, call.payload.read(context.blobs)
        with history.keeper.looking():
            way_back = Restoration(Disk(history.keeper), history.workspace, changes, NotPutBack())
        if way_back.left:
            why = _why_left(history.workspace, way_back)
            raise EffectError("approval_stale", f"nothing was put back: {why}")
        if not (way_back.steps or call.was_cut_off):
            raise EffectError("approval_stale", AS_IT_WAS)
        call.attached = way_back

    def may_change(self, call: Call[Restore]) -> Scope:
        way_back: Restoration = call.attached
        kept = way_back.replaced
        others = [path for path in way_back.steps if path not in kept]
        return Scope(sorted(kept), others, sets_times=way_back.sets_times)

    def run(self, call: Call[Restore], context: Context) -> Object:
        way_back: Restoration = call.attached
        try:
            way_back.carry_out()
        except OSError as error:
            name = spelled(os.fsdecode(error.filename or "a file"))
            message = f"{name} could not be put back: {error.strerror}. Mend that, and undo again"
            raise EffectError("OSError", message) from error
        record_diff(call, context.scrubber)
        return {"restored": len(way_back.steps)}


def _wording(files: Iterable[ChangedFile], *, is_doubtful: bool) -> str:
    # A repository's own files go by the name of its folder, which stays.
    only_removes = all(file.change == "removed" and not file.repository for file in files)
    verb = "Remove" if only_removes else "Put back"
    return f"{verb} {{}} (the change may be yours)" if is_doubtful else f"{verb} {{}}"


def _card_lines(files: Mapping[ChangedFile, FileChange]) -> dict[str, str]:
    """By name, a line for each file or repository."""
    named: dict[str, str] = {}
    for file, words in by_repository(files).items():
        named[file.path] = f"{_VERBS[file.change]} {words}"
        now, back = files[file][1:3] if file in files else (None, None)
        if now and back and now.mode != back.mode:
            named[file.path] += f", from {stat.filemode(now.mode)} to {stat.filemode(back.mode)}"
    return {name: "\\ " + line.replace("\n", "\\n") + "\n" for name, line in named.items()}


def _cut(lines: list[str], diffs: Iterator[FileDiff]) -> str:
    more = len(lines) - _SHOWN_FILES
    text = "".join(lines[:_SHOWN_FILES]) + (f"\\ and {more:,} more\n" if more > 0 else "")
    for diff in diffs:
        if len(text) + len(diff.hunks) > _SHOWN_CHARACTERS:
            return (
                f"{text}\\ The rest is too long to show here; `anyconsole writes --diff` has it\n"
            )
        text += diff.hunks if len(lines) == 1 else diff.under_its_name
    return text


def _why_left(workspace: str, way_back: Restoration) -> str:
    names: dict[str, dict[str, None]] = {}
    # The paths of a repository share one name, which gets the first of their reasons.
    reasons: dict[str, str] = {}
    for path, why in sorted(way_back.left.items()):
        reasons.setdefault(git_folder_of(path) or path, why)
    for path, why in sorted(reasons.items()):
        if not is_cache(name := name_in(workspace, path)):
            names.setdefault(why, {})[name] = None
    parts = []
    for why, found in names.items():
        more = f" and {len(found) - _NAMED_FILES:,} more" if len(found) > _NAMED_FILES else ""
        parts.append(f"{', '.join(islice(found, _NAMED_FILES))}{more}: {why}")
    return "; ".join(parts)


class FileUndo:
    """Works out the way back from each of one run's changes to files, newest first."""

    def __init__(self, context: Context, undone: RunSummary, seqs: list[int]) -> None:
        self._context, self._undone, self._seqs = context, undone, seqs
        self._store, self._keeper = context.store, context.history.keeper
        self._workspace, self._disk = context.history.workspace, Disk(context.history.keeper)
        context.history.claim()
        for run in (undone, *undos_of(self._store, undone)):
            if not run.is_live and run.no != context.run.no:
                settle_cut_off(self._store, run.no, self._keeper)
        self.calls = _with_caches(file_history.changes_by_call(self._store, undone.no))
        """By seq, the calls that have changed files."""
        self._old: dict[int, list[FileChange]] = {}
        recorded = (entry.seq for entry in ledger.entries(self._store, undone.no))
        self._unexamined = sorted({*self.calls, *recorded}, key=in_order)
        self.skipped = NotPutBack()

    def has_changes(self, seq: int) -> bool:
        return seq in self.calls or bool(before_images(self._store, self._undone.no, seq))

    def _changes(self, seq: int) -> list[FileChange]:
        """Raises Skip for a write of which release 0.2.0 kept nothing."""
        if seq in self.calls:
            return self.calls[seq].changes
        if seq not in self._old:
            images = before_images(self._store, self._undone.no, seq)
            if why := next((image.obstacle for image in images if image.obstacle), None):
                raise Skip(why)
            converted = (as_changes(self._store, self._disk, image) for image in images)
            self._old[seq] = [change for changes in converted for change in changes]
        return self._old[seq]

    def examine_later_than(self, seq: int) -> list[int]:
        """Note what the later calls removed that is still not back. Returns their seqs."""
        later, found = [], list[FileChange]()
        while self._unexamined and in_order(self._unexamined[-1]) > in_order(seq):
            later.append(self._unexamined.pop())
        with self._keeper.looking():
            for each in reversed(later):
                try:
                    found += self._changes(each)
                except Skip:
                    self.skipped.may_be_in_any_file = True
            by_path = {change.path: change for change in reversed(found) if not change.other_refs}
            # An earlier undo may have taken these further back than the step after them.
            self.skipped.in_repositories -= by_path.keys()
            for change in by_path.values():
                if not same_state(self._disk.state(change.path), change.before):
                    self.skipped.note(change)
        return later

    def step(self, seq: int, done: set[str]) -> WayBack:
        """`done` are the paths that an earlier undo has put back."""
        # Whoever names a write wants its files gone, unless one is known to be the only copy.
        self.skipped.is_wary = not self._seqs
        with self._keeper.looking():
            changes = self._changes(seq)
            way_back = Restoration(self._disk, self._workspace, changes, self.skipped, done)
            back = way_back.changes
        why = _why_left(self._workspace, way_back)
        if ONLY_COPY in way_back.left.values() and not self._seqs and seq > 0:
            why += f" (--seq {seq} takes back this write alone)"
        if not listed(self._workspace, back):
            return WayBack(why=why or AS_IT_WAS)
        doubt = {"doubtful": True} if seq in self.calls and self.calls[seq].is_doubtful else {}
        # A plan starts with a doubtful step left out, so its other steps must not count on it.
        if self._context.environment.options.dry_run and not doubt:
            self._disk.pretend(back)
        blob = self._context.blobs.put([encode_changes(back).encode()], "application/json")
        payload = {"run": self._undone.id, "changes": blob, **doubt}
        return WayBack([Send(FsRestore.name, payload)], why)


def undos_of(store: Store, undone: RunSummary) -> list[RunSummary]:
    where = "program = ? AND origin IN ('live', 'fork') AND json_extract(options, '$.args.run') = ?"
    return runs.select_runs(store, where, UNDO_PROGRAM, undone.id)


def in_order(seq: int) -> tuple[int, int]:
    """A call that was cut off, whose seq is negative, comes before the record of that number."""
    return abs(seq), seq


def _with_caches(calls: list[file_history.CallChanges]) -> dict[int, file_history.CallChanges]:
    """A call that only filled a cache is no step of its own, and goes with the one before it."""
    steps = [call for call in calls if listed(call.workspace, call.changes)]
    by_seq = {call.seq: call._replace(changes=list(call.changes)) for call in steps}
    owner = steps[0].seq if steps else None
    for call in calls:
        if call.seq in by_seq:
            owner = call.seq
        elif owner is not None:
            known = {change.path for change in by_seq[owner].changes}
            by_seq[owner].changes.extend(
                it for it in combined(call.changes) if it.path not in known
            )
    return by_seq
