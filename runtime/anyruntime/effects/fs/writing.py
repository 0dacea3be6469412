"""`fs.write` and `fs.edit`. The card and the write come from the same plan."""

import hashlib
import os
from codecs import BOM_UTF8
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from anyruntime.auth.scrub import Scrubber
from anyruntime.call import Call
from anyruntime.effects.fs import images, keys, line_endings
from anyruntime.effects.fs.access import facts_at, not_text, regular_file
from anyruntime.effects.fs.diffs import hunks
from anyruntime.effects.fs.lookalikes import about_lookalike, naming_lookalike
from anyruntime.effects.registry import REGISTRY, effect
from anyruntime.effects.workspace import locate, os_errors
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts
from anyruntime.model.values import Object, is_blob_ref
from anyruntime.posix.files import append_in, opened_folder, replace_in
from anyruntime.store.blobs import Blobs

EDITED_BYTES = 16 * limits.MIB
RECORDED_DIFF_CHARACTERS = 4096


class Write(msgspec.Struct):
    """The payload of `fs.write`."""

    path: str
    content: str | dict[str, Any]
    mkdirs: bool | None = None
    append: bool | None = None
    mode: Annotated[int, msgspec.Meta(ge=0, le=0o777)] | None = None
    """The permissions of a file that this creates, before the umask."""

    def __post_init__(self) -> None:
        if not isinstance(self.content, str) and not is_blob_ref(self.content):
            raise ValueError("`content` must be a string or a Blob")
        if self.path.endswith("/"):
            raise ValueError("`path` names a folder; writing a file inside it creates the folder")


class Edit(msgspec.Struct):
    """The payload of `fs.edit`."""

    path: str
    old: Annotated[str, msgspec.Meta(min_length=1)]
    new: str
    all: bool | None = None


class Prior(NamedTuple):
    """A file as it is before a write."""

    hash: str
    status: os.stat_result
    content: bytes | None
    """None when there is too much to hold."""


class Plan(NamedTuple):
    """What a write will put in the file, and the call's output."""

    content: bytes | Path
    """A path stands for a blob that is too large to hold."""
    output: Object


def _prior(path: Path) -> Prior | None:
    if not os.path.lexists(path):
        return None
    with regular_file(path) as file:
        content = file.read(EDITED_BYTES + 1)
        digest = hashlib.sha256(content)
        while piece := file.read(limits.MIB):
            digest.update(piece)
        held = content if len(content) <= EDITED_BYTES else None
        return Prior(f"sha256:{digest.hexdigest()}", os.fstat(file.fileno()), held)


def _plan(environment: Environment, payload: Write | Edit, path: Path, prior: Prior | None) -> Plan:
    # Replacing a file needs no right to write it, which would pass over its being read-only.
    if prior and not os.access(path, os.W_OK):
        raise EffectError("PermissionError", f"{path} is read-only")
    if isinstance(payload, Edit):
        return _plan_edit(environment, payload, path, prior)
    if not payload.mkdirs and not os.path.isdir(path.parent):
        message = f"{path.parent} is not a folder; pass mkdirs=True to create it"
        raise EffectError("FileNotFoundError", message)
    content: bytes | Path
    if isinstance(payload.content, str):
        content = payload.content.encode()
    else:
        blob = Blobs(environment.places.blobs).path(payload.content["__blob"])
        content = blob.read_bytes() if _size(blob) <= EDITED_BYTES else blob
    output = {"path": str(path), "bytes": _size(content), "created": prior is None}
    if prior and payload.append:
        return Plan(content, output)
    if isinstance(content, bytes) and not (prior and prior.content is None):
        content = keys.restored(environment, path, prior.content if prior else None, content)
    elif prior:
        keys.check_large(environment, path, content)
    return Plan(content, output)


def _plan_edit(environment: Environment, edit: Edit, path: Path, prior: Prior | None) -> Plan:
    if prior is None:
        raise EffectError("FileNotFoundError", f"No such file or directory: {path}")
    too_large = EffectError("fs.too_large", f"fs.edit takes up to 16 MiB, before and after: {path}")
    if prior.content is None:
        raise too_large
    try:
        prior.content.decode()
    except UnicodeDecodeError:
        raise not_text(path) from None
    mark = BOM_UTF8 if prior.content.startswith(BOM_UTF8) else b""
    # Matched as the program sees the file, or `old` could find out a key one letter at a time.
    file = keys.hidden(environment, path, prior.content)
    text, old, new = (
        content.removeprefix(mark)
        for content in (file.shown, keys.shown(environment, edit.old.encode()), edit.new.encode())
    )
    found = line_endings.occurrences(text, old)
    count = sum(1 for _ in found.finditer(text)) if old else 0
    if not count:
        raise EffectError("fs.edit_not_found", f"`old` does not occur in {path}")
    if count > 1 and not edit.all:
        message = f"`old` occurs {count} times in {path}; quote more of it, or pass all=True"
        raise EffectError("fs.edit_ambiguous", message)
    if len(text) + count * (len(new) - len(old)) > EDITED_BYTES:
        raise too_large
    edited = line_endings.replace_all(text, found, new)
    if len(edited) > EDITED_BYTES:
        raise too_large
    return Plan(file.restored(mark + edited), {"path": str(path), "replacements": count})


def _size(content: bytes | Path) -> int:
    return content.stat().st_size if isinstance(content, Path) else len(content)


def _diff(name: str, prior: Prior | None, content: bytes | Path) -> str:
    """Whatever is text is shown, and the rest is given by its size."""
    removed = f"-‹all {prior.status.st_size:,} bytes›\n" if prior else ""
    if isinstance(content, bytes):
        if prior and prior.content is not None and (diff := hunks(prior.content, content)):
            return _heading(name, prior) + diff
        if diff := hunks(b"", content):
            return _heading(name, prior) + removed + (diff if content else "\\ An empty file\n")
    return f"{removed}+‹{_size(content):,} bytes, binary or too large to show›\n"


def _appended(name: str, prior: Prior, content: bytes | Path) -> str:
    if isinstance(content, bytes):
        whole = prior.content is not None and hunks(prior.content, prior.content + content)
        if diff := whole or hunks(b"", content):
            return _heading(name, prior) + ("" if whole else "\\ Added at the end\n") + diff
    return f"+‹{_size(content):,} bytes at the end, binary or too large to show›\n"


def _appends(payload: Write | Edit) -> bool:
    return isinstance(payload, Write) and bool(payload.append)


def _heading(name: str, prior: Prior | None) -> str:
    name = name.replace("\n", "\\n")
    return f"--- {name if prior else os.devnull}\n+++ {name}\n"


def _describe(environment: Environment, payload: Write | Edit, declared: Facts) -> Facts:
    location = locate(environment, payload.path)
    facts, prior = facts_at(location, declared), None
    if remark := about_lookalike(location.path):
        warning = "; ".join(filter(None, (facts.preview.get("warning"), remark)))
        facts = replace(facts, preview={**facts.preview, "warning": warning})
    try:
        prior = _prior(location.path)
        keys.note_keys(environment, location.path, payload.path)
        content = _plan(environment, payload, location.path, prior).content
        content = keys.shown(environment, content) if isinstance(content, bytes) else content
        if prior and prior.content:
            prior = prior._replace(content=keys.shown(environment, prior.content))
        if prior and _appends(payload):
            diff = _appended(location.name, prior, content)
        else:
            diff = _diff(location.name, prior, content)
        undo = _undo_caveat(environment, payload, location.path, prior, content)
        preview = {**facts.preview, "diff": diff, "undo": undo}
    except EffectError as error:
        preview = {**facts.preview, "diff": f"\\ This will fail: {error.message}\n"}
        # The error tells something of the file, so it must pass the gate. In the workspace it
        # passes as a read would, and nobody is asked about a change that cannot happen.
        if location.is_inside:
            facts = replace(
                facts, futile=True, also=(facts_at(location, REGISTRY["fs.read"].facts),)
            )
    binding = {**facts.binding, "prior": prior.hash if prior else None}
    return replace(facts, binding=binding, preview=preview)


def _undo_caveat(
    environment: Environment,
    payload: Write | Edit,
    path: Path,
    prior: Prior | None,
    content: bytes | Path,
) -> str:
    """Both contents have stand-ins in place of their keys."""
    if prior and prior.content and not _appends(payload):
        kept = keys.stand_ins(content) if isinstance(content, bytes) else set()
        if keys.stand_ins(prior.content) - kept and keys.note_keys(environment, path):
            return images.cannot(images.KEYS_ARE_NOT_KEPT)
    return images.caveat(environment, [path] if prior else [])


def _apply(call: Call[Any], environment: Environment, blobs: Blobs, kept: images.Images) -> Object:
    payload, shown = call.payload, call.facts.binding
    path = locate(environment, payload.path).path
    stale = EffectError("approval_stale", f"{shown['path']} changed just now; nothing was done")
    if str(path) != shown["path"]:
        raise stale
    prior = _prior(path)
    if (prior.hash if prior else None) != shown["prior"]:
        raise stale
    with naming_lookalike(path):
        content, output = _plan(environment, payload, path, prior)
    if call.facts.futile:
        raise stale
    creates_folders = isinstance(payload, Write) and bool(payload.mkdirs)
    if isinstance(content, Path):
        pieces = blobs.pieces(payload.content["__blob"])
    else:
        pieces = iter([content])
    with (
        kept.around(call, [path], {}),
        os_errors(path),
        opened_folder(path.parent, create=creates_folders) as folder,
    ):
        if prior and _appends(payload):
            append_in(folder, path.name, pieces)
        else:
            mode = payload.mode if isinstance(payload, Write) else None
            replace_in(folder, path.name, pieces, prior.status if prior else None, mode)
    record_diff(call, environment.scrubber)
    return output


def record_diff(call: Call[Any], scrubber: Scrubber) -> None:
    diff = scrubber.text(call.facts.preview["diff"])
    if len(diff) > RECORDED_DIFF_CHARACTERS:
        left_out = len(diff) - RECORDED_DIFF_CHARACTERS
        diff = f"{diff[:RECORDED_DIFF_CHARACTERS]}\n\\ {left_out:,} more characters\n"
    call.meta.diff = diff


def _assumed(call: Call[Write | Edit]) -> Object:
    payload, binding = call.payload, call.facts.binding
    path = binding.get("path", payload.path)
    if isinstance(payload, Edit):
        return {"path": path, "replacements": 1}
    content = payload.content
    size = len(content.encode()) if isinstance(content, str) else content["bytes"]
    # open(), which always says whether it appends, must know: the rest of a dry run is to see the
    # file as written. Other callers get the output of a real write.
    skipped = {"skipped": True} if call.meta.dry_run and payload.append is not None else {}
    return {"path": path, "bytes": size, "created": not binding.get("prior"), **skipped}


for _name, _payload in (("fs.write", Write), ("fs.edit", Edit)):
    effect(
        _name, _payload, mutates=True, describe=_describe, leaves_process=True, assumed=_assumed
    )(_apply)
