"""The writes that put files back as they were."""

import hashlib
import os
from pathlib import Path

from msgspec.structs import replace

from anyruntime.effects.fs import keys
from anyruntime.effects.fs.entries import existing, status_of, tree_of
from anyruntime.effects.fs.images import KEPT_BYTES, KEYS_ARE_NOT_KEPT, content_of, state_of
from anyruntime.effects.undo.steps import AS_IT_WAS, CHANGED, Send, Skip, Step
from anyruntime.effects.workspace import locate
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.undo import FileChange, FileState
from anyruntime.store.blobs import Blobs

_BYTES = "application/octet-stream"


class FileUndo:
    """Compares what a write left with what is there, and works out the way back."""

    def __init__(self, environment: Environment, blobs: Blobs) -> None:
        self._environment = environment
        self._blobs = blobs
        self._assumed: dict[Path, FileChange] = {}
        """What a dry run has left undone, and goes on as if it had done."""

    def step(self, changes: list[FileChange]) -> Step:
        if not changes:
            raise Skip("no copy of what was there was kept")
        for why in filter(None, (change.obstacle for change in changes)):
            raise Skip(why)
        # A folder is made before what it holds, and removed after.
        changes.sort(key=lambda change: Path(change.path).parts)
        ordered = [it for it in changes if it.before] + [
            it for it in changes[::-1] if not it.before
        ]
        writes = [write for change in ordered for write in self._way_back(change, changes)]
        if self._environment.options.dry_run:
            for change in ordered:
                self._assumed[Path(change.path)] = change
                if change.moved_from:
                    self._assumed[Path(change.moved_from)] = replace(change, before=change.after)
        return Step(writes, "" if writes else AS_IT_WAS)

    def _way_back(self, change: FileChange, all_changes: list[FileChange]) -> list[Send]:
        path, before, after = Path(change.path), change.before, change.after
        # A link that has come to stand on the way would lead to some other file.
        if locate(self._environment, str(path.parent)).path != path.parent:
            raise Skip(CHANGED)
        if change.moved_from:
            return self._move_back(path, Path(change.moved_from), after)
        now = self._state(path)
        if change.times:
            return self._touch_back(path, *change.times)
        if now == before:
            return []
        at = {"path": self._name(path)}
        if before is None:
            if now != after:
                raise Skip(CHANGED)
            return self._remove(path, now, {Path(each.path) for each in all_changes})
        # Neither a write nor a new folder can set every permission.
        halfway = replace(before, mode=after.mode if after else before.mode & ~_umask())
        permit = [] if halfway == before else [Send("fs.chmod", at | {"mode": before.mode})]
        if now == halfway:
            return permit
        is_made_too = any(Path(each.path) == path.parent for each in all_changes)
        if now != after or not (is_made_too or self._state(path.parent)):
            raise Skip(CHANGED)
        if before.kind == "dir":
            return [Send("fs.mkdir", at | {"mode": before.mode}), *permit]
        image = self._earlier_content(change, before, now)
        content = {"content": self._blobs.put([image], _BYTES)}
        return [Send("fs.write", at | content | ({} if now else {"mode": before.mode})), *permit]

    def _move_back(self, path: Path, to: Path, after: FileState | None) -> list[Send]:
        now, in_the_way = self._state(path, with_names=True), self._state(to, with_names=True)
        if now is None and in_the_way == after:
            return []
        has_assumed_names = any(path in each.parents for each in self._assumed)
        if (now != after and not has_assumed_names) or in_the_way or not self._state(to.parent):
            raise Skip(CHANGED)
        return [Send("fs.rename", {"path": self._name(path), "to": self._name(to)})]

    def _touch_back(self, path: Path, before: int, after: int) -> list[Send]:
        status = status_of(self._real(path))
        if status is None or status.st_mtime_ns != after:
            raise Skip(CHANGED)
        return [Send("fs.touch", {"path": self._name(path), "mtime": before / 1e9})]

    def _remove(self, path: Path, now: FileState | None, going: set[Path]) -> list[Send]:
        if now and now.kind == "dir":
            inside = (path / name for name in tree_of(self._real(path)))
            if any(each not in going and self._state(each) for each in inside):
                raise Skip("something else is in the folder now")
            return [Send("fs.remove", {"path": self._name(path), "folder": True})]
        if keys.note_keys(self._environment, self._real(path)):
            raise Skip("the file holds a key, which may be the only copy")
        return [Send("fs.remove", {"path": self._name(path)})]

    def _earlier_content(
        self, change: FileChange, before: FileState, now: FileState | None
    ) -> bytes:
        """With stand-ins, which the write is seen to turn back into the keys that were there."""
        path = Path(change.path)
        content = self._content(path) if now else b""
        file = keys.hidden(self._environment, path, content)
        if change.appended_at is None:
            image = self._image(change)
        else:
            image = keys.shown(self._environment, content[: change.appended_at])
        if path in self._assumed:
            return image
        if keys.stand_ins(file.shown) - keys.stand_ins(content) - keys.stand_ins(image):
            raise Skip("the file has gained a key, which may be the only copy")
        try:
            digest = hashlib.sha256(file.restored(image)).hexdigest()
        except EffectError:
            raise Skip(KEYS_ARE_NOT_KEPT) from None
        if f"sha256:{digest}" != before.digest:
            raise Skip(KEYS_ARE_NOT_KEPT)
        return image

    def _image(self, change: FileChange) -> bytes:
        try:
            return self._blobs.path(change.image or "").read_bytes()
        except EffectError:
            raise Skip("its before-image is gone from the store") from None

    def _content(self, path: Path) -> bytes:
        assumed = self._assumed.get(path)
        if assumed and assumed.image:
            return self._image(assumed)
        if existing(real := self._real(path)).st_size > KEPT_BYTES:
            raise Skip("the file is too large to compare")
        return content_of(real)

    def _state(self, path: Path, *, with_names: bool = False) -> FileState | None:
        if change := self._assumed.get(path):
            state = change.before
            is_folder = state and state.kind == "dir"
            return replace(state, digest=None) if state and is_folder and not with_names else state
        return state_of(self._real(path), with_names=with_names)

    def _real(self, path: Path) -> Path:
        """Where a file still is that a dry run has not really moved back."""
        for each in (path, *path.parents):
            change = self._assumed.get(each)
            if change and change.moved_from == str(each):
                return Path(change.path) / path.relative_to(each)
        return path

    def _name(self, path: Path) -> str:
        workspace = Path(os.path.realpath(self._environment.workspace))
        name = str(path.relative_to(workspace) if path.is_relative_to(workspace) else path)
        return f"./{name}" if name.startswith("~") else name


def _umask() -> int:
    # It can be read only by setting it. For that instant, new files are private.
    os.umask(mask := os.umask(0o077))
    return mask
