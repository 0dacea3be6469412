"""The keys in the files that a run reads and replaces. auth/key_files.py has the rules."""

import bz2
import gzip
import io
import lzma
import os
import re
import stat
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from anyruntime.auth.key_files import (
    SEARCHED_BYTES,
    HiddenFile,
    covers_in,
    is_binary,
    is_dotenv,
    learn_keys,
    unbound_secrets,
    would_lose_key,
)
from anyruntime.auth.scrub import refused
from anyruntime.auth.stand_ins import PREFIX
from anyruntime.auth.variables import advice_on_unbound
from anyruntime.call import Call, Context
from anyruntime.effects.fs.access import regular_file
from anyruntime.effects.workspace import locate, os_errors
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.values import loads

_COMPRESSED: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7z": lzma.open,
}
_NO_ARCHIVE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, BadZipFile)
# In pieces of SEARCHED_BYTES. A small archive can unpack to any size.
_MOST_UNPACKED = 2048
# Long enough that none turns up in encrypted data by chance.
_WORD = re.compile(rb"\w{5,}")


def shown(environment: Environment, content: bytes) -> bytes:
    return environment.scrubber.data(content, environment.scrubber.stand_in)


def note_keys(environment: Environment, path: Path, known_as: str | Path = "") -> bytes:
    """Learn the keys of the file at `path`, if there is one. Gives its start if it holds any."""
    return _noted(environment, path, known_as, _start_of(path))


def _start_of(path: Path) -> bytes:
    with suppress(EffectError), regular_file(path) as file:
        return file.read(SEARCHED_BYTES)
    return b""


def _noted(environment: Environment, path: Path, known_as: str | Path, start: bytes) -> bytes:
    learn_keys(environment.scrubber, environment.config, start, path, known_as)
    if not environment.scrubber.find(start):
        return b""
    environment.files_with_keys[path] = start
    return start


def read(context: Context, path: Path, known_as: str, pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Give a file's `pieces` as the program may see them. Binary data with a key is refused."""
    environment, scrubber = context.environment, context.scrubber
    start = _start_of(path)
    _note_read(environment, path, _noted(environment, path, known_as, start))
    if is_dotenv(path) or is_dotenv(known_as):
        mention_unbound(context, os.path.basename(known_as), start)
    # With stand-ins of another length, every offset and size inside it would be wrong.
    cover = refused if is_binary(start) else scrubber.stand_in
    return filter(None, scrubber.stream(pieces, cover))


def _note_read(environment: Environment, path: Path, content: bytes) -> None:
    environment.keys_read.update(HiddenFile(environment.scrubber, content, path.name).keys)


def _mentioned(context: Context) -> set[str]:
    return set(context.environment.config.env.allow + context.environment.options.env)


def mention_unbound(context: Context, name: str, dotenv: bytes) -> None:
    """Tell the user, once, of each secret in a `.env` file that the program gets as it is."""
    environment, mentioned = context.environment, context.shared(_mentioned)
    unbound = dict(unbound_secrets(environment.config, dotenv))
    if new := [variable for variable in unbound if variable not in mentioned]:
        mentioned.update(new)
        context.front_end.notice(advice_on_unbound(environment.places.config_file, name, new))


def shown_size(environment: Environment, path: Path, status: os.stat_result) -> int:
    """Give a file's size with its stand-ins, since a program may read just as many bytes."""
    is_searched = stat.S_ISREG(status.st_mode) and 0 < status.st_size <= SEARCHED_BYTES
    content = note_keys(environment, path) if is_searched else b""
    return (
        len(shown(environment, content)) if content and not is_binary(content) else status.st_size
    )


def hidden(environment: Environment, path: Path, content: bytes | None) -> HiddenFile:
    """A script may move a file aside, or remove it, just before it writes that file anew."""
    if content is None:
        content = environment.files_with_keys.get(path, b"")
    learn_keys(environment.scrubber, environment.config, content, path)
    return HiddenFile(environment.scrubber, content, path.name)


def restored(
    environment: Environment,
    path: Path,
    prior: bytes | None,
    content: bytes,
    *,
    is_own: bool = False,
) -> bytes:
    """Give what to put at `path`, in place of `prior`, for `content`.

    If that `is_own`, and not just a file that is moved, then no new stand-in or mask may remain.
    """
    is_forgotten = prior is None and environment.files_with_keys.get(path) == b""
    if is_forgotten and PREFIX.encode() in content:
        raise would_lose_key(path.name, "a stand-in")
    file = hidden(environment, path, prior)
    content = file.restored(content, environment.keys_read if is_own else ())
    if is_own:
        check_written(environment, path, content, prior or b"")
    return content


def check_written(
    environment: Environment, path: Path, content: bytes | Path, prior: bytes = b""
) -> None:
    """Refuse `content` if it would leave a new stand-in or mask in a file, even in an archive."""
    scrubber = environment.scrubber
    if not (scrubber or environment.files_with_keys or isinstance(content, bytes)):
        return
    with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
        whole = [content] if isinstance(content, bytes) else _overlapping(file)
        for piece in chain(whole, islice(_unpacked(file), _MOST_UNPACKED) if scrubber else ()):
            covers = covers_in(scrubber, piece)
            if covers and (new := covers - covers_in(scrubber, prior)):
                raise would_lose_key(path.name, next(iter(new)))


def _unpacked(file: IO[bytes]) -> Iterator[bytes]:
    """Give what is inside `file`, if it is compressed or a zip archive."""
    file.seek(0)
    start = file.read(3)
    file.seek(0)
    with suppress(*_NO_ARCHIVE):
        if start in _COMPRESSED:
            yield from _overlapping(_COMPRESSED[start](file))
        elif start.startswith(b"x"):  # As zlib.compress begins.
            yield zlib.decompressobj().decompress(file.read(SEARCHED_BYTES), 16 * SEARCHED_BYTES)
        elif start == b"PK\x03":
            archive = ZipFile(file)
            members = map(archive.open, archive.infolist())
            # Small members are searched together, so that they count as one piece.
            yield from _batched(chain.from_iterable(map(_overlapping, members)))


def _batched(pieces: Iterable[bytes]) -> Iterator[bytes]:
    batch = bytearray()
    for piece in pieces:
        batch += piece + b"\n"
        if len(batch) >= SEARCHED_BYTES:
            yield bytes(batch)
            batch.clear()
    yield bytes(batch)


def check_large(environment: Environment, path: Path, content: bytes | Path) -> None:
    """One side is too large to hold, so no key can be put back."""
    pieces = [content] if isinstance(content, bytes) else _pieces_of(content)
    if any(PREFIX.encode() in piece for piece in pieces):
        note_keys(environment, path)
        if any(shown(environment, piece) != piece for piece in _pieces_of(path)):
            raise would_lose_key(path.name, "a stand-in")


def _pieces_of(path: Path) -> Iterator[bytes]:
    with os_errors(path), path.open("rb") as file:
        yield from _overlapping(file)


def _overlapping(file: IO[bytes]) -> Iterator[bytes]:
    tail = b""
    for piece in iter(partial(file.read, SEARCHED_BYTES), b""):
        yield tail + piece
        tail = piece[-SEARCHED_BYTES // 16 :]


def would_drop_key(environment: Environment, path: Path, content: bytes | Path) -> bool:
    """Whether the file at `path` has a key that `content` lacks."""
    find = environment.scrubber.find
    had = {found.secret for found in find(note_keys(environment, path))}
    if not had:
        return False
    new = content if isinstance(content, bytes) else _start_of(content)
    return bool(had - {found.secret for found in find(new)})


def note_change(environment: Environment, path: str) -> None:
    if environment.keys_read:
        environment.changed_after_keys.add(Path(path))


def would_lose_read_key(environment: Environment, going: Collection[Path]) -> bool:
    """Whether `going` has the last copy of a key that the program may believe it has saved.

    If it encrypted or cut up what it read, it saved a stand-in, in a form that no check can find.
    """
    saved = {path for path in environment.changed_after_keys if path.is_file()} - set(going)
    return bool(saved) and _has_last_copy(environment, going, saved)


def would_write_over_read_key(environment: Environment, path: Path, content: bytes | Path) -> bool:
    """Whether `content` takes the place of such a last copy, as it does to encrypt a file in place.

    Content that keeps a word of the file is an edit, which may well mean to change or drop a key.
    """
    if not (environment.keys_read and (old := note_keys(environment, path))):
        return False
    new = content[:SEARCHED_BYTES] if isinstance(content, bytes) else _start_of(content)
    old_words, new_words = (set(_WORD.findall(each.replace(b"\0", b""))) for each in (old, new))
    if old_words & new_words:
        return False
    may_hold_it = bool(new.strip()) and _has_last_copy(environment, [path], set())
    return may_hold_it or would_lose_read_key(environment, [path])


def _has_last_copy(environment: Environment, going: Collection[Path], saved: set[Path]) -> bool:
    def keys_in(paths: Iterable[Path]) -> set[str]:
        contents = (note_keys(environment, path) for path in paths)
        return {
            found.secret for content in contents for found in environment.scrubber.find(content)
        }

    read = environment.scrubber.find(b"\n".join(key.spelling for key in environment.keys_read))
    lost = keys_in(going) & {found.secret for found in read}
    return bool(lost and lost - keys_in({*saved, *environment.files_with_keys} - set(going)))


def recall_read(call: Call[Any], environment: Environment) -> None:
    had_keys = PREFIX in call.output_json
    if had_keys or '"__blob"' in call.output_json:
        path = Path(loads(call.output_json).get("path", ""))
        if content := note_keys(environment, path, call.sent["path"]):
            _note_read(environment, path, content)
        elif had_keys:
            environment.files_with_keys.setdefault(path, b"")


def recall_rename(call: Call[Any], environment: Environment) -> None:
    if not call.error:
        path, to = (locate(environment, call.sent[end]).path for end in ("path", "to"))
        if content := note_keys(environment, to, path):
            environment.files_with_keys[path] = content
            _note_read(environment, path, content)
