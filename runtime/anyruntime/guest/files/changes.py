"""Making, removing, moving and copying entries.

What is sure to fail is found out first where that is free, so that `exist_ok` and its like leave
no failed write on record, and a dry run fails where the real one would.
"""

from dataclasses import replace
from typing import Any

from anyruntime.guest.door import given
from anyruntime.guest.files import disk, scratch
from anyruntime.guest.files.errors import failure
from anyruntime.guest.files.memory import NOTHING, Entry, is_within
from anyruntime.guest.files.places import Place, scratch_root_of


def _is_done_on_disk(name: str, place: Place, to: Place | None = None, **fields: Any) -> bool:
    """False if the change is for memory to hold."""
    return place.is_on_disk and not disk.perform(name, place, to, **fields).get("skipped")


def make_folder(place: Place, mode: int) -> None:
    if found := disk.glance(place, follow=False):
        if found.kind:
            raise failure("EEXIST", place.name)
        disk.require_parent(place)
    if _is_done_on_disk("fs.mkdir", place, mode=None if mode == 0o777 else mode & 0o777):
        place.memory.forget(place.path)
    else:
        place.memory.put(place.path, Entry("dir", mode=mode & 0o755))


def remove(place: Place, *, folder: bool = False, recursive: bool = False) -> None:
    found = disk.glance(place, follow=False)
    if found and not found.kind:
        raise failure("ENOENT", place.name)
    if found and (found.kind == "dir") != folder:
        raise failure("ENOTDIR" if folder else "EISDIR", place.name)
    if found and folder and not recursive and disk.listing(place):
        raise failure("ENOTEMPTY", place.name)
    drafts = disk.drafts_within(place.path)
    was_never_saved = drafts and not folder and not disk.saved_status(place, follow=False).kind
    how = given(folder=folder or None, recursive=recursive or None)
    if not was_never_saved:
        if not place.is_on_disk or _is_done_on_disk("fs.remove", place, **how):
            place.memory.forget(place.path)
        else:
            place.memory.put(place.path, NOTHING)
    for draft in drafts:
        disk.drafts.remove(draft)


def rename(place: Place, to: Place) -> None:
    disk.save_drafts(place.path)
    found = disk.glance(place, follow=False)
    if found and not found.kind:
        raise failure("ENOENT", place.name, to.name)
    if place.path == to.path:
        return
    if found:
        _check_destination(found, place, to)
    replaced = disk.drafts_within(to.path)
    if place.is_a_probe != to.is_a_probe:
        raise failure("EXDEV", place.name, to.name)
    if place.is_on_disk and (root := scratch_root_of(to.path)):
        # The only copy of a real file must not be in memory.
        scratch.publish(root)
        to = replace(to, is_on_disk=True)
    if to.is_on_disk and not place.is_on_disk:
        scratch.write_out(place.path, to)
    elif _is_done_on_disk("fs.rename", place, to):
        place.memory.forget(to.path)
    else:
        place.memory.move(place.path, to.path)
    for draft in replaced:
        disk.drafts.remove(draft)
    for draft in disk.drafts_within(place.path):
        draft.place = replace(to, path=to.path + draft.place.path[len(place.path) :])


def _check_destination(moved: Entry, place: Place, to: Place) -> None:
    there = disk.glance(to, follow=False)
    code = None
    if moved.kind == "dir" and is_within(to.path, place.path):
        code = "EINVAL"
    elif there and there.kind == "dir":
        code = "EISDIR" if moved.kind != "dir" else "ENOTEMPTY" if disk.listing(to) else None
    elif there and there.kind:
        code = "ENOTDIR" if moved.kind == "dir" else None
    elif there:
        try:
            disk.require_parent(to)
        except (FileNotFoundError, NotADirectoryError):
            code = "ENOENT"
    if code:
        raise failure(code, place.name, to.name)


def copy(place: Place, to: Place, keep: str | None) -> None:
    """`keep` is "mode", or "times" for both."""
    disk.save_drafts(place.path)
    disk.save_drafts(to.path)
    found, there = disk.glance(place), disk.glance(to)
    if found and found.kind in (None, "dir"):
        raise failure("EISDIR" if found.kind else "ENOENT", place.name)
    if there and there.kind == "dir":
        raise failure("EISDIR", to.name)
    parent_was_seen = there is not None and not there.kind and disk.require_parent(to)
    if place.is_on_disk and to.is_on_disk:
        if _is_done_on_disk("fs.copy", place, to, keep=keep):
            to.memory.forget(to.path)
        else:
            to.memory.put(to.path, place.memory.find(place.path))
    else:
        mode = found.mode if keep and found else 0o666
        disk.write(to, disk.whole(disk.read(place)), mode=mode, mkdirs=parent_was_seen)


def amend(place: Place, *, mode: int | None = None, mtime: float | None = None) -> None:
    """Set the permissions, or else the time of the last change, which is now unless given."""
    disk.save_drafts(place.path)
    found = disk.glance(place)
    if found and not found.kind:
        raise failure("ENOENT", place.name)
    if found and (found.mode == mode or (mtime is not None and found.mtime == mtime)):
        return
    name = "fs.touch" if mode is None else "fs.chmod"
    if not _is_done_on_disk(name, place, mode=mode, mtime=mtime):
        place.memory.amend(place.path, mode, mtime)
