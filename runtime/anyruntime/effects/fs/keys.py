"""The keys in the files that a run reads and replaces. auth/key_files.py has the rules."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from anyruntime.auth.key_files import SEARCHED_BYTES, HiddenFile, learn_keys, would_lose_key
from anyruntime.auth.stand_ins import PREFIX, StandIn, stand_ins_in
from anyruntime.call import Call
from anyruntime.effects.fs.access import regular_file
from anyruntime.effects.workspace import locate, os_errors
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.values import loads


def shown(environment: Environment, content: bytes) -> bytes:
    return environment.scrubber.data(content, environment.scrubber.stand_in)


def stand_ins(content: bytes) -> set[StandIn]:
    return set(stand_ins_in(content.decode("latin-1")))


def note_keys(environment: Environment, path: Path, known_as: str | Path = "") -> bytes:
    """Learn the keys of the file at `path`, if there is one. Gives its start if it holds any."""
    with suppress(EffectError), regular_file(path) as file:
        content = file.read(SEARCHED_BYTES)
        learn_keys(environment.scrubber, environment.config, content, path, known_as)
        if shown(environment, content) != content:
            environment.files_with_keys[path] = content
            return content
    return b""


def hidden(environment: Environment, path: Path, content: bytes | None) -> HiddenFile:
    """A script may move a file aside, or remove it, just before it writes that file anew."""
    if content is None:
        content = environment.files_with_keys.get(path, b"")
    learn_keys(environment.scrubber, environment.config, content, path)
    return HiddenFile(environment.scrubber, content, path.name)


def restored(environment: Environment, path: Path, prior: bytes | None, content: bytes) -> bytes:
    """What to put at `path`, in place of `prior`, when the program says `content`."""
    is_forgotten = prior is None and environment.files_with_keys.get(path) == b""
    if is_forgotten and PREFIX.encode() in content:
        raise would_lose_key(path.name, "a stand-in")
    return hidden(environment, path, prior).restored(content)


def check_large(environment: Environment, path: Path, content: bytes | Path) -> None:
    """One side is too large to hold, so no key can be put back."""
    pieces = [content] if isinstance(content, bytes) else _overlapping(content)
    if any(PREFIX.encode() in piece for piece in pieces):
        note_keys(environment, path)
        if any(shown(environment, piece) != piece for piece in _overlapping(path)):
            raise would_lose_key(path.name, "a stand-in")


def _overlapping(path: Path) -> Iterator[bytes]:
    with os_errors(path), path.open("rb") as file:
        tail = b""
        for piece in iter(partial(file.read, SEARCHED_BYTES), b""):
            yield tail + piece
            tail = piece[-SEARCHED_BYTES // 16 :]


def recall_read(call: Call[Any], environment: Environment) -> None:
    had_keys = PREFIX in call.output_json
    if had_keys or '"__blob"' in call.output_json:
        path = Path(loads(call.output_json).get("path", ""))
        if not note_keys(environment, path, call.sent["path"]) and had_keys:
            environment.files_with_keys.setdefault(path, b"")


def recall_rename(call: Call[Any], environment: Environment) -> None:
    if not call.error:
        path, to = (locate(environment, call.sent[end]).path for end in ("path", "to"))
        if content := note_keys(environment, to, path):
            environment.files_with_keys[path] = content
