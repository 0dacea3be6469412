"""Looking at a place, reading it and changing it: by effect, unless memory has the answer.

Temporary files stay in memory, and ask nobody, until something outside the cage needs them.
A change that is sure to fail is found out first where that is free, so that `exist_ok` and its like
leave no failed write on record, and a dry run fails where the real one would.
"""

import os
import posixpath
import re
import shutil
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

from anyruntime.guest.blobs import Blob, read_between, store_large
from anyruntime.guest.door import EffectError, effect, given, lost_write
from anyruntime.guest.files import places
from anyruntime.guest.files.places import (
    FOLDER,
    NOTHING,
    FileStatus,
    Place,
    failure,
    for_host,
    from_effect,
    is_within,
    memory,
    no_looking,
    on_disk,
    scratch_root_of,
    scratch_roots,
    tell,
)
from anyruntime.guest.launch import launch

INLINE_TEXT_BYTES = 2**20
_STATUS_FIELDS = ("kind", "size", "mode", "mtime", "path", "target", "writable", "links", "inode")
_TEMPORARY_PATH = re.compile(rb"/tmp/[\w.-]+")
_LOOKS = ("fs.read", "fs.stat", "fs.list")


class FileInUse(Protocol):
    """What the disk needs to know of an open file. `handles.OpenFile` has the rest."""

    place: Place
    status: FileStatus
    is_outdated: bool

    @property
    def real_path(self) -> str: ...
    @property
    def writers(self) -> list[Any]: ...
    @property
    def is_log(self) -> bool: ...
    @property
    def only_appends(self) -> bool: ...
    @property
    def size(self) -> int: ...
    def is_same_as(self, place: Place, found: FileStatus | None) -> bool: ...
    def has_changes(self) -> bool: ...
    def as_status(self) -> FileStatus: ...
    def content(self) -> bytes: ...
    def move_to(self, place: Place) -> None: ...
    def catch_up(self) -> None: ...
    def save(self) -> None: ...


open_files: list[FileInUse] = []
"""Oldest first. One that has changes which are not on disk yet is a draft."""
unchecked_real_paths: set[str] = set()
"""What `realpath` has returned without a look at the disk."""
before_moving: list[Callable[[str], None]] = []
"""Each is given the path of an entry that is about to be moved or removed."""
_mentioned: set[str] = set()
"""The temporary paths that the script wrote into a file, such as a list for a command."""
_published: set[str] = set()
"""The temporary files that were put on disk. Removing one destroys nothing of the user's."""


def perform(name: str, place: Place, to: Place | None = None, **fields: Any) -> Any:
    payload = given(path=for_host(place.path), to=to and for_host(to.path)) | given(**fields)
    try:
        output = effect(name, payload)
        if launch.is_strict and name in _LOOKS and _save_other_names(place, output["path"]):
            return effect(name, payload)
    except EffectError as error:
        raise from_effect(error, place.name, to and to.name) from None
    return output


def _save_other_names(place: Place, real_path: str) -> bool:
    """Save the drafts that a look has reached through a link. True if there were any."""
    reached = [
        file
        for file in open_files
        if not is_within(file.place.path, place.path)
        and (is_within(file.real_path, real_path) or file.status.links > 1)
        and file.has_changes()
    ]
    for file in reached:
        file.save()
    return bool(reached)


def _look(name: str, place: Place, **fields: Any) -> Any:
    try:
        return perform(name, place, **fields)
    except PermissionError as error:
        tell(f"cannot look at {place.name!r}: {error.strerror}")
        raise


def open_within(folder: str) -> list[FileInUse]:
    return [file for file in open_files if is_within(file.place.path, folder)]


def _draft_at(place: Place, *, follow: bool = True) -> FileInUse | None:
    for file in reversed(open_files):
        is_link = launch.is_strict and file.real_path != place.path
        if file.place.path == place.path and (follow or not is_link) and file.has_changes():
            return file
    return None


def save_drafts(folder: str = "/") -> None:
    """In an older run, one that fails does not cost the others their turn."""
    errors = []
    for file in open_within(folder):
        try:
            if file.has_changes():
                file.save()
        except OSError as error:
            if lost_write.error:
                raise
            errors.append(error)
    if errors:
        raise errors[0]


def save_before_destroying(up_to: FileInUse | None = None, but: str | None = None) -> None:
    """Save the drafts that were opened earlier, since one may be the copy of what is about to go.

    Python would have failed as it opened that copy. A log is left, or each removal would ask twice.
    """
    earlier = open_files[: open_files.index(up_to)] if up_to else list(open_files)
    for file in earlier if launch.is_strict else ():
        if file.place.path != but and not file.is_log and file.has_changes():
            file.save()


def _open_at_entry(place: Place, found: FileStatus | None) -> str:
    """The path under which to find the open files of an entry that is to be moved or removed."""
    if not launch.is_strict:
        return place.path
    for prepare in before_moving:
        prepare(place.path)
    for file in list(open_files):
        # A file stays open on what its name led to, whatever becomes of the links on the way.
        if file.real_path != file.place.path or file.status.links > 1:
            if file.has_changes():
                file.save()
            file.place = replace(file.place, path=file.real_path)
    path = (found and found.path) or place.path
    for file in open_within(path):
        file.catch_up()
    return path


def _move_open_files(path: str, to: Place) -> None:
    for file in open_within(path):
        file.move_to(replace(to, path=to.path + file.place.path[len(path) :]))


def find(place: Place) -> FileStatus | Place:
    """What memory has at `place`, or else the place on disk to ask about."""
    found = place.memory.find(place.path)
    if isinstance(found, FileStatus):
        return found
    return replace(place, path=found) if place.is_on_disk else NOTHING


def status(place: Place, *, follow: bool = True) -> FileStatus:
    if draft := _draft_at(place, follow=follow):
        return draft.as_status()
    return place.known or saved_status(place, follow=follow)


def saved_status(place: Place, *, follow: bool = True) -> FileStatus:
    if isinstance(found := find(place), FileStatus):
        return found
    output = _look("fs.stat", found, follow=None if follow else False)
    if launch.is_strict and follow and output["kind"] == "symlink":
        raise failure("ELOOP", place.name)
    return _status_in(output, is_at_place=found.path == place.path)


def _status_in(output: dict[str, Any], *, is_at_place: bool) -> FileStatus:
    found = FileStatus(**given(**{field: output.get(field) for field in _STATUS_FIELDS}))
    found = found if launch.is_strict else replace(found, links=1)
    return found if is_at_place else replace(found, path=None)


def glance(place: Place, *, follow: bool = True) -> FileStatus | None:
    """The status, unless finding it out would mean one more question to the person."""
    if place.path == launch.cwd:
        return FOLDER
    is_free = place.is_in_workspace or place.known or isinstance(find(place), FileStatus)
    try:
        return status(place, follow=follow) if is_free else None
    except PermissionError:
        return None


def require_parent(place: Place) -> bool:
    """Raise if the folder for a new entry is known to be missing. True if it was seen."""
    above = posixpath.dirname(place.path)
    if place.is_a_probe or above == launch.cwd:
        return False
    parent = glance(replace(place, path=above, known=None))
    if parent and parent.kind != "dir":
        raise failure("ENOTDIR" if parent.kind else "ENOENT", place.name)
    return parent is not None


def read(place: Place) -> FileStatus:
    """The file, with its content."""
    draft = _draft_at(place)
    return replace(draft.as_status(), content=draft.content()) if draft else read_saved(place)


def read_saved(place: Place) -> FileStatus:
    if isinstance(found := find(place), FileStatus):
        if found.kind != "file":
            raise failure("EISDIR" if found.kind else "ENOENT", place.name)
        return found
    output = perform("fs.read", found, encoding="auto")
    content = Blob.from_ref(output["blob"]) if "blob" in output else str(output["text"]).encode()
    about = _status_in(output, is_at_place=found.path == place.path)
    return replace(about, kind="file", content=content)


def whole(content: bytes | Blob) -> bytes:
    return content if isinstance(content, bytes) else read_between(content, 0, content.size)


def write(
    place: Place,
    data: bytes,
    *,
    mode: int,
    append: bool = False,
    mkdirs: bool = False,
    expect: str | None = None,
    as_new_entry: bool = False,
) -> None:
    """`mkdirs` is for a folder that was seen, which in a dry run may be only pretended.

    `mode` is for a file that this makes. `as_new_entry` replaces whatever is there, as renames do.
    """
    if launch.is_strict and scratch_roots:
        _mentioned.update(map(os.fsdecode, _TEMPORARY_PATH.findall(data)))
    if place.is_on_disk:
        fields = given(append=append, mode=mode if as_new_entry else _unless_usual(mode, 0o666))
        fields |= given(mkdirs=mkdirs or None, expect=expect, replace=as_new_entry or None)
        output = perform("fs.write", place, content=as_payload(data), **fields)
        if output.get("created") and not as_new_entry:
            _undo_hosts_umask(place, mode)
        if not output.get("skipped"):
            place.memory.forget(place.path)
            return
    if append and saved_status(place).kind:
        data = whole(read_saved(place).content) + data
    earlier = NOTHING if as_new_entry else find(place)
    mode = earlier.mode if isinstance(earlier, FileStatus) and earlier.kind else on_disk(mode)
    place.memory.put(place.path, FileStatus("file", len(data), mode, content=data))


def _unless_usual(mode: int, usual: int) -> int | None:
    return None if mode == usual & ~launch.umask else mode & 0o777


def _undo_hosts_umask(place: Place, mode: int) -> None:
    if mode & launch.umask:
        perform("fs.chmod", place, mode=mode)


def as_payload(data: bytes) -> str | Blob:
    if len(data) <= INLINE_TEXT_BYTES and b"\0" not in data:
        try:
            return data.decode()
        except UnicodeDecodeError:
            pass
    return store_large(data)


def listing(place: Place) -> dict[str, str]:
    """The kind of each entry of a folder, in order of name."""
    kinds: dict[str, str | None] = {}
    if isinstance(found := find(place), Place):
        kinds.update(_saved_listing(found))
    elif found.kind != "dir":
        if not (place.is_on_disk or place.is_a_probe) and place.known:
            raise no_looking(place.name)
        raise failure("ENOTDIR" if found.kind else "ENOENT", place.name)
    for name in place.memory.names_in(place.path):
        child = replace(place, path=posixpath.join(place.path, name))
        kinds[name] = saved_status(child, follow=False).kind
    for file in open_within(place.path):
        for path in (file.place.path, file.real_path if launch.is_strict else ""):
            folder, name = posixpath.split(path)
            if folder == place.path and file.has_changes():
                kinds[name] = kinds.get(name) or "file"
    return {name: kind for name, kind in sorted(kinds.items()) if kind}


def _saved_listing(place: Place) -> dict[str, str]:
    kinds: dict[str, str] = {}
    undecodable: dict[str, str] = {}
    while True:
        page = _look("fs.list", place, after=max(kinds, default=None))
        kinds.update({posixpath.basename(e["path"]): e["kind"] for e in page["entries"]})
        for entry in page.get("undecodable", ()) if launch.is_strict else ():
            undecodable[os.fsdecode(entry["name"].encode("latin-1"))] = entry["kind"]
        if not page["truncated"]:
            return kinds | undecodable


def create_temporary(kind: str | None, folder: Any, prefix: Any, suffix: Any) -> str:
    """A new temporary file or folder, or with no `kind` only a name. Returns its absolute path."""
    folder = places.TEMPORARY_FOLDER if folder is None else os.fsdecode(folder) or "."
    start, end = os.fsdecode("tmp" if prefix is None else prefix), os.fsdecode(suffix or "")
    name = posixpath.join(folder, start + os.urandom(4).hex() + end)
    path = places.resolved(name)
    if posixpath.dirname(path) != places.TEMPORARY_FOLDER:
        require_parent(places.locate(name, "change"))
    scratch_roots.add(places.scratch_root_of(path) or path)
    if kind:
        memory.put(path, FileStatus(kind, mode=0o700 if kind == "dir" else 0o600))
    return path


def _write_out(path: str, to: Place) -> None:
    """Move the temporary file or folder at `path` to `to`, which is on disk, by ordinary writes."""
    entries = sorted(memory.within(path).items())
    memory.forget(path)
    try:
        for old, entry in entries:
            assert isinstance(entry, FileStatus)
            _write_entry(
                replace(to, path=to.path + old[len(path) :]), entry, old != path, to.path != path
            )
    except OSError:
        for old, entry in entries:
            memory.put(old, entry)
        raise
    _move_open_files(path, to)


def _write_entry(place: Place, entry: FileStatus, is_inner: bool, is_moved: bool) -> None:
    mode = entry.mode
    if entry.kind == "file":
        mode = 0o666 if mode == 0o644 and not launch.is_strict else mode
        mkdirs = is_inner or require_parent(place)
        as_new_entry = launch.is_strict and is_moved and not is_inner
        write(place, whole(entry.content), mode=mode, mkdirs=mkdirs, as_new_entry=as_new_entry)
        if launch.is_strict and entry.mtime is not None:
            amend(place, mtime=entry.mtime)
    elif entry.kind == "dir":
        usual = 0o777 if launch.is_strict else FOLDER.mode
        if perform("fs.mkdir", place, mode=_unless_usual(mode, usual)).get("skipped"):
            memory.put(place.path, entry)
        _undo_hosts_umask(place, mode)


def publish(root: str) -> None:
    """From here on it is a file or folder like any other."""
    save_drafts(root)
    _write_out(root, Place(root, root, memory, True))
    scratch_roots.remove(root)
    _published.add(root)


def publish_named_in(text: str) -> None:
    for root in sorted(scratch_roots):
        if posixpath.basename(root) in text or root in _mentioned or _is_among_real_files(root):
            publish(root)


def _is_among_real_files(root: str) -> bool:
    """Whoever lists or moves the folder that the script chose for it would miss it."""
    found = memory.find(root)
    is_there = isinstance(found, FileStatus) and found.kind is not None
    return launch.is_strict and is_there and posixpath.dirname(root) != places.TEMPORARY_FOLDER


def publish_leftovers() -> None:
    for root in sorted(scratch_roots):
        entries = memory.within(root).values()
        has_content = any(isinstance(entry, FileStatus) and entry.size for entry in entries)
        if not (has_content or _is_among_real_files(root)):
            continue
        if launch.has_files:
            publish(root)
        else:
            tell(f"the temporary {root!r} was not kept: pass --files")


def _is_done_on_disk(name: str, place: Place, to: Place | None = None, **fields: Any) -> bool:
    """False if the change is for memory to hold."""
    return place.is_on_disk and not perform(name, place, to, **fields).get("skipped")


def make_folder(place: Place, mode: int) -> None:
    if found := glance(place, follow=False):
        if found.kind:
            raise failure("EEXIST", place.name)
        require_parent(place)
    mode = places.umask.apply(mode)
    if _is_done_on_disk("fs.mkdir", place, mode=_unless_usual(mode, 0o777)):
        place.memory.forget(place.path)
    else:
        place.memory.put(place.path, FileStatus("dir", mode=on_disk(mode & 0o777)))
    if place.is_on_disk:
        _undo_hosts_umask(place, mode & 0o777)


def remove(place: Place, *, folder: bool = False, recursive: bool = False) -> None:
    found = glance(place, follow=False)
    if found and not found.kind:
        raise failure("ENOENT", place.name)
    if found and (found.kind == "dir") != folder:
        raise failure("ENOTDIR" if folder else "EISDIR", place.name)
    if launch.is_strict and place.names_a_folder and not folder:
        raise failure("ENOTDIR", place.name)
    if place.ends_in_dots:
        raise failure("EINVAL", place.name)
    if found and folder and not recursive and listing(place):
        raise failure("ENOTEMPTY", place.name)
    gone = open_within(path := _open_at_entry(place, found))
    is_written = any(file.writers for file in gone)
    was_never_saved = is_written and not folder and not saved_status(place, follow=False).kind
    how = given(folder=folder or None, recursive=recursive or None)
    if not was_never_saved:
        if place.is_on_disk and place.path not in _published:
            save_before_destroying(but=path)
        if not place.is_on_disk or _is_done_on_disk("fs.remove", place, **how):
            place.memory.forget(place.path)
        else:
            place.memory.put(place.path, NOTHING)
    for file in gone:
        open_files.remove(file)


def rename(place: Place, to: Place) -> None:
    save_drafts(place.path)
    found = glance(place, follow=False)
    if found and not found.kind:
        raise failure("ENOENT", place.name, to.name)
    is_said_to_be_a_folder = launch.is_strict and (place.names_a_folder or to.names_a_folder)
    if is_said_to_be_a_folder and (found or status(place, follow=False)).kind != "dir":
        raise failure("ENOTDIR", place.name, to.name)
    if place.ends_in_dots or to.ends_in_dots:
        raise failure("EBUSY", place.name, to.name)
    if place.path == to.path:
        return
    if to.path in unchecked_real_paths:
        # The script has tried to get past a link, so that the link is not what it replaces.
        to = replace(to, path=status(to).path or to.path)
    there = _check_destination(found, place, to) if found else None
    path, to_path = _open_at_entry(place, found), _open_at_entry(to, there)
    if place.is_a_probe != to.is_a_probe:
        raise failure("EXDEV", place.name, to.name)
    if path == to_path or (launch.is_strict and found and there and found.is_same_file(there)):
        return
    replaced = open_within(to_path)
    if to.is_on_disk and (there is None or there.kind):
        save_before_destroying()
    for root in sorted(scratch_roots) if place.is_on_disk else ():
        if is_within(root, place.path) and _is_among_real_files(root):
            publish(root)
    if place.is_on_disk and (to_root := scratch_root_of(to.path)):
        # The only copy of a real file must not be in memory.
        publish(to_root)
        to = replace(to, is_on_disk=True)
    if to.is_on_disk and not place.is_on_disk:
        _write_out(place.path, to)
    elif _is_done_on_disk("fs.rename", place, to):
        place.memory.forget(to.path)
    else:
        place.memory.move(place.path, to.path)
    for file in replaced:
        open_files.remove(file)
    _move_open_files(path, replace(to, path=to_path))


def _check_destination(moved: FileStatus, place: Place, to: Place) -> FileStatus | None:
    """Raise if the move is sure to fail. Returns what is there now, if that is known."""
    there = glance(to, follow=False)
    code = None
    if moved.kind == "dir" and is_within(to.path, place.path):
        code = "EINVAL"
    elif there and there.kind == "dir":
        code = "EISDIR" if moved.kind != "dir" else "ENOTEMPTY" if listing(to) else None
    elif there and there.kind:
        code = "ENOTDIR" if moved.kind == "dir" else None
    elif there:
        try:
            require_parent(to)
        except (FileNotFoundError, NotADirectoryError):
            code = "ENOENT"
    if code:
        raise failure(code, place.name, to.name)
    return there


def copy(place: Place, to: Place, keep: str | None) -> None:
    """`keep` is "mode", or "times" for both."""
    save_drafts(place.path)
    save_drafts(to.path)
    found, there = glance(place), glance(to)
    if found and found.kind in (None, "dir"):
        raise failure("EISDIR" if found.kind else "ENOENT", place.name)
    if (there and there.kind == "dir") or (launch.is_strict and to.names_a_folder):
        raise failure("EISDIR", to.name)
    if launch.is_strict and found and there and found.is_same_file(there):
        raise shutil.SameFileError(f"{place.name!r} and {to.name!r} are the same file")
    if to.is_on_disk and (there is None or there.kind):
        save_before_destroying()
    parent_was_seen = there is not None and not there.kind and require_parent(to)
    if place.is_on_disk and to.is_on_disk:
        if _is_done_on_disk("fs.copy", place, to, keep=keep):
            to.memory.forget(to.path)
        else:
            to.memory.put(to.path, place.memory.find(place.path))
        if not keep and there and not there.kind and places.umask.mask != launch.umask:
            amend(to, mode=places.umask.apply(0o666))
    else:
        source = read(place)
        found = found or (source if launch.is_strict else None)
        mode = found.mode if keep and found else places.umask.apply(0o666)
        write(to, whole(source.content), mode=mode, mkdirs=parent_was_seen)
        if launch.is_strict and keep:
            amend(to, mode=mode)
        if launch.is_strict and keep == "times" and source.mtime is not None:
            amend(to, mtime=source.mtime)
    for file in open_files:
        file.is_outdated |= launch.is_strict and file.is_same_as(to, there)


def amend(place: Place, *, mode: int | None = None, mtime: float | None = None) -> None:
    """Set the permissions, or else the time of the last change, which is now unless given."""
    save_drafts(place.path)
    found = glance(place)
    if found and not found.kind:
        raise failure("ENOENT", place.name)
    if found and (found.mode == mode or (mtime is not None and found.mtime == mtime)):
        return
    if mode is not None and mode > 0o777:
        raise places.unsupported(place.name, "the cage sets no setuid, setgid or sticky bit")
    name = "fs.touch" if mode is None else "fs.chmod"
    if not _is_done_on_disk(name, place, mode=mode, mtime=mtime):
        place.memory.amend(place.path, mode, mtime)
    for file in open_files:
        if launch.is_strict and file.is_same_as(place, found):
            file.status = replace(file.status, **given(mode=mode, mtime=mtime))
