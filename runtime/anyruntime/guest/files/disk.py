"""Looking at a place, reading it and writing it: by effect, unless memory has the answer."""

import posixpath
from dataclasses import replace
from typing import Any, Protocol

from anyruntime.guest.blobs import Blob, read_between, store_large
from anyruntime.guest.door import EffectError, effect, given
from anyruntime.guest.files.errors import failure, from_effect, tell
from anyruntime.guest.files.memory import FOLDER, NOTHING, Entry, is_within
from anyruntime.guest.files.places import Place, for_host, no_looking
from anyruntime.guest.launch import launch

INLINE_TEXT_BYTES = 2**20
_STATUS_FIELDS = ("kind", "size", "mode", "mtime", "path", "target", "writable")


class Draft(Protocol):
    """A file that is open for writing. It goes to disk whole, as one write."""

    place: Place
    access: Any

    def has_changes(self) -> bool: ...
    def as_entry(self) -> Entry: ...
    def content(self) -> bytes: ...
    def save(self) -> None: ...


drafts: list[Draft] = []


def perform(name: str, place: Place, to: Place | None = None, **fields: Any) -> Any:
    payload = given(path=for_host(place.path), to=to and for_host(to.path)) | given(**fields)
    try:
        return effect(name, payload)
    except EffectError as error:
        raise from_effect(error, place.name, to and to.name) from None


def _look(name: str, place: Place, **fields: Any) -> Any:
    try:
        return perform(name, place, **fields)
    except PermissionError as error:
        tell(f"cannot look at {place.name!r}: {error.strerror}")
        raise


def drafts_within(folder: str) -> list[Draft]:
    return [draft for draft in drafts if is_within(draft.place.path, folder)]


def _draft_at(place: Place) -> Draft | None:
    changed = (d for d in reversed(drafts) if d.place.path == place.path and d.has_changes())
    return next(changed, None)


def save_drafts(folder: str = "/") -> None:
    """One that fails does not cost the others their turn."""
    errors = []
    for draft in drafts_within(folder):
        try:
            if draft.has_changes():
                draft.save()
        except OSError as error:
            errors.append(error)
    if errors:
        raise errors[0]


def find(place: Place) -> Entry | Place:
    """What memory has at `place`, or else the place on disk to ask about."""
    found = place.memory.find(place.path)
    if isinstance(found, Entry):
        return found
    return replace(place, path=found) if place.is_on_disk else NOTHING


def status(place: Place, *, follow: bool = True) -> Entry:
    if draft := _draft_at(place):
        return draft.as_entry()
    return place.known or saved_status(place, follow=follow)


def saved_status(place: Place, *, follow: bool = True) -> Entry:
    if isinstance(found := find(place), Entry):
        return found
    output = _look("fs.stat", found, follow=None if follow else False)
    fields = given(**{field: output.get(field) for field in _STATUS_FIELDS})
    return Entry(**fields) if found.path == place.path else replace(Entry(**fields), path=None)


def glance(place: Place, *, follow: bool = True) -> Entry | None:
    """The status, unless finding it out would mean one more question to the person."""
    if place.path == launch.cwd:
        return FOLDER
    is_free = place.is_in_workspace or place.known or isinstance(find(place), Entry)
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


def read(place: Place) -> bytes | Blob:
    draft = _draft_at(place)
    return draft.content() if draft else read_saved(place)


def read_saved(place: Place) -> bytes | Blob:
    if isinstance(found := find(place), Entry):
        if found.kind != "file":
            raise failure("EISDIR" if found.kind else "ENOENT", place.name)
        return found.content
    output = perform("fs.read", found, encoding="auto")
    return Blob.from_ref(output["blob"]) if "blob" in output else str(output["text"]).encode()


def whole(content: bytes | Blob) -> bytes:
    return content if isinstance(content, bytes) else read_between(content, 0, content.size)


def write(
    place: Place, data: bytes, *, append: bool = False, mode: int = 0o666, mkdirs: bool = False
) -> None:
    """`mkdirs` is for a folder that was seen, which in a dry run may be only pretended."""
    if place.is_on_disk:
        content, unusual_mode = as_payload(data), None if mode == 0o666 else mode
        fields: dict[str, Any] = {"append": append, "mode": unusual_mode, "mkdirs": mkdirs or None}
        if not perform("fs.write", place, content=content, **fields).get("skipped"):
            place.memory.forget(place.path)
            return
    if append and saved_status(place).kind:
        data = whole(read_saved(place)) + data
    earlier = find(place)
    mode = earlier.mode if isinstance(earlier, Entry) and earlier.kind else mode & ~0o022
    place.memory.put(place.path, Entry("file", len(data), mode, content=data))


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
    for draft in drafts_within(place.path):
        folder, name = posixpath.split(draft.place.path)
        if folder == place.path and draft.has_changes():
            kinds[name] = kinds.get(name) or "file"
    return {name: kind for name, kind in sorted(kinds.items()) if kind}


def _saved_listing(place: Place) -> dict[str, str]:
    kinds: dict[str, str] = {}
    while True:
        page = _look("fs.list", place, after=max(kinds, default=None))
        kinds.update({posixpath.basename(e["path"]): e["kind"] for e in page["entries"]})
        if not page["truncated"]:
            return kinds
