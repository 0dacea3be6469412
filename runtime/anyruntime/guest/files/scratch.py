"""Temporary files stay in memory, and ask nobody, until something outside the cage needs them."""

import os
import posixpath
from dataclasses import replace
from typing import Any

from anyruntime.guest.files import disk, places
from anyruntime.guest.files.errors import tell
from anyruntime.guest.files.memory import FOLDER, Entry
from anyruntime.guest.files.places import Place, memory, scratch_roots
from anyruntime.guest.launch import launch


def create(kind: str | None, folder: Any, prefix: Any, suffix: Any) -> str:
    """A new temporary file or folder, or with no `kind` only a name. Returns its absolute path."""
    folder = places.TEMPORARY_FOLDER if folder is None else os.fsdecode(folder) or "."
    start, end = os.fsdecode("tmp" if prefix is None else prefix), os.fsdecode(suffix or "")
    name = posixpath.join(folder, start + os.urandom(4).hex() + end)
    path = places.absolute(name)
    if posixpath.dirname(path) != places.TEMPORARY_FOLDER:
        disk.require_parent(places.locate(name, "change"))
    scratch_roots.add(places.scratch_root_of(path) or path)
    if kind:
        memory.put(path, Entry(kind, mode=0o700 if kind == "dir" else 0o600))
    return path


def write_out(path: str, to: Place) -> None:
    """Move the temporary file or folder at `path` to `to`, which is on disk, by ordinary writes."""
    entries = sorted(memory.within(path).items())
    memory.forget(path)
    try:
        for old, entry in entries:
            assert isinstance(entry, Entry)
            _write_entry(replace(to, path=to.path + old[len(path) :]), entry, old != path)
    except OSError:
        for old, entry in entries:
            memory.put(old, entry)
        raise
    for draft in disk.drafts_within(path):
        draft.place = replace(to, path=to.path + draft.place.path[len(path) :])


def _write_entry(place: Place, entry: Entry, is_inner: bool) -> None:
    if entry.kind == "file":
        mode = 0o666 if entry.mode == 0o644 else entry.mode
        mkdirs = is_inner or disk.require_parent(place)
        disk.write(place, disk.whole(entry.content), mode=mode, mkdirs=mkdirs)
    elif entry.kind == "dir":
        unusual_mode = None if entry.mode == FOLDER.mode else entry.mode
        if disk.perform("fs.mkdir", place, mode=unusual_mode).get("skipped"):
            memory.put(place.path, entry)


def publish(root: str) -> None:
    """From here on it is a file or folder like any other."""
    disk.save_drafts(root)
    write_out(root, Place(root, root, memory, True))
    scratch_roots.remove(root)


def publish_named_in(text: str) -> None:
    for root in sorted(scratch_roots):
        if posixpath.basename(root) in text:
            publish(root)


def publish_leftovers() -> None:
    for root in sorted(scratch_roots):
        entries = memory.within(root).values()
        if not any(isinstance(entry, Entry) and entry.size for entry in entries):
            continue
        if launch.has_files:
            publish(root)
        else:
            tell(f"the temporary {root!r} was not kept: pass --files")
