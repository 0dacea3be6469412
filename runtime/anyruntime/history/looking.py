"""Reading the state of a path, and keeping a file's content without the keys in it."""

import hashlib
import os
import re
import stat
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Literal

from anyruntime.auth import refs
from anyruntime.auth.key_files import (
    SEARCHED_BYTES,
    dotenv_files,
    is_dotenv,
    learn_keys,
    unbound_secrets,
)
from anyruntime.auth.keys import stored_secrets
from anyruntime.auth.scrub import Scrubber
from anyruntime.auth.spellings import widened
from anyruntime.auth.stand_ins import NO_REF, Found, StandIn, tag_of
from anyruntime.auth.variables import secrets_in
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.file_changes import FileState, Gap, git_folder_of
from anyruntime.posix.files import open_unlinked, opened_folder
from anyruntime.store.contents import Contents
from anyruntime.store.database import Store

KEPT_FILE_BYTES = 256 * limits.MIB
DIFFED_BYTES = 16 * limits.MIB

Keep = Literal["all", "text", "nothing"]
"""Which contents a look keeps. What nothing is about to replace is wanted only for a diff."""

_READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_PRIVATE_KEY = re.compile(rb"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[nr])*[A-Za-z0-9+/]{40}")


def plain_state(status: os.stat_result) -> FileState:
    return FileState(status.st_mode, status.st_size, status.st_mtime_ns, status.st_ino)


def gap_at(path: Path) -> Gap:
    """Say why no copy of a file could be kept, for a card. Keys under a name are not looked for."""
    try:
        if not stat.S_ISREG((status := path.lstat()).st_mode):
            return ""
        with open_unlinked(path) as file:
            if _has_private_key(file.read(SEARCHED_BYTES)):
                return "private key"
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError:
        return "unreadable"
    return "too large" if status.st_size > KEPT_FILE_BYTES else ""


def _has_private_key(head: bytes) -> bool:
    return b"PRIVATE KEY" in head and _PRIVATE_KEY.search(head) is not None


class Keeper:
    """Looks at paths, and keeps the contents of files. No look follows a link."""

    def __init__(self, environment: Environment, contents: Contents) -> None:
        self._environment, self.contents = environment, contents
        self._scrubber: Scrubber | None = None
        lent = (*environment.options.env, *environment.config.env.allow)
        self._secrets = set(_secrets_in_variables(lent))
        self._stored_keys: list[str] | None = None
        self._spellings: dict[bytes, bytes] = {}
        """Each key that was met, by the stand-in that the history holds for it."""

    def learn_stored_keys(self) -> None:
        """Read the keyring, once. That may be slow, so a write of one named file does without."""
        if self._stored_keys is None and not self._environment.options.demo:
            with Store(self._environment.places) as store:
                self._stored_keys = stored_secrets(store)
            self._secrets.update(self._stored_keys)
            if self._scrubber is not None:
                self._scrubber = self._scrubber.including(self._stored_keys)

    @contextmanager
    def looking(self, key_files: Iterable[str] = ()) -> Iterator[None]:
        """Open a series of looks. `key_files` are read first, since others may hold their keys."""
        if self._scrubber is not None:
            yield
            return
        # A copy, so that what the run hides from its program does not depend on the history.
        self._scrubber = self._environment.scrubber.including(self._secrets)
        try:
            for path in (*map(str, dotenv_files(self._environment.workspace)), *key_files):
                self.keys_at(path)
            with self.contents.writing():
                yield
        finally:
            self._scrubber = None

    def look(self, path: str, keep: Keep) -> FileState | None:
        """None if nothing is there, or if a link stands on the way."""
        try:
            with opened_folder(Path(path).parent) as folder:
                status = os.lstat(os.path.basename(path) or "/", dir_fd=folder)
                return self.look_in(folder, path, status, keep)
        except OSError:
            return None

    def look_in(self, folder: int, path: str, status: os.stat_result, keep: Keep) -> FileState:
        name, state = os.path.basename(path), plain_state(status)
        try:
            if state.is_link:
                return state._replace(digest=os.readlink(name, dir_fd=folder))
            if not state.is_file:
                return state
            if state.size > KEPT_FILE_BYTES:
                return state._replace(gap="too large")
            with open(os.open(name, _READ_FLAGS, dir_fd=folder), "rb") as file:
                if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    return self._read(file, path, state, keep)
        except OSError:
            pass
        return state._replace(gap="unreadable")

    def _read(self, file: IO[bytes], path: str, state: FileState, keep: Keep) -> FileState:
        head = file.read(SEARCHED_BYTES)
        digest = hashlib.sha256(head)
        for piece in _rest_of(file):
            digest.update(piece)
        state = state._replace(digest=digest.hexdigest(), size=file.tell())
        if path.endswith("/index") and git_folder_of(path) and state.size <= 4 * DIFFED_BYTES:
            file.seek(0)
            state = state._replace(staged=_staged(file.read()))
        if _has_private_key(head):
            return state._replace(gap="private key")
        if self.contents.has(state.digest):
            return state._replace(gap="keys" if self.contents.lacks_keys(state.digest) else "")
        if keep == "all" or (keep == "text" and b"\0" not in head and state.size <= DIFFED_BYTES):
            file.seek(len(head))
            return self._keep(head, file, path, state)
        return state

    def _keep(self, head: bytes, file: IO[bytes], path: str, state: FileState) -> FileState:
        """The content is hashed again as it is copied, since the file may be changing."""
        digest, met = hashlib.sha256(), set[str]()

        def hashed() -> Iterator[bytes]:
            for piece in chain([head], _rest_of(file)):
                digest.update(piece)
                yield piece

        scrubber = self.learn(head, path)
        pieces = self.contents.put_pieces(scrubber.stream(hashed(), partial(self._cover, met)))
        (self.contents.name_covered if met else self.contents.name)(digest.hexdigest(), pieces)
        return state._replace(digest=digest.hexdigest(), gap="keys" if met else "")

    def learn(self, head: bytes, path: str) -> Scrubber:
        """Note the keys that a file names. Gives all that is known of keys."""
        assert self._scrubber is not None, "a look needs `looking`"
        learn_keys(self._scrubber, self._environment.config, head, path)
        for _, secret in unbound_secrets(self._environment.config, head) if is_dotenv(path) else ():
            self._scrubber.add(secret)
        return self._scrubber

    def _cover(self, met: set[str], found: Found, spelling: bytes) -> bytes:
        """The stand-in depends on the key alone, so that any later run gives the same one."""
        met.add(found.secret)
        self._secrets.add(found.secret)
        self._spellings[stand_in := _stand_in_for(spelling)] = spelling
        return stand_in

    def keys_in(self, content: bytes, path: str) -> set[str]:
        met: set[str] = set()
        self.learn(content, path).data(content, partial(self._cover, met))
        return met

    def keys_at(self, path: str) -> set[str]:
        """The keys in a file as it is now. From here on, `with_keys` can put them back."""
        with suppress(OSError):
            resolved = Path(os.path.realpath(path))
            if resolved.is_file():
                with open_unlinked(resolved) as file:
                    return self.keys_in(file.read(KEPT_FILE_BYTES), path)
        return set()

    def with_keys(self, digest: str) -> bytes | None:
        """A kept content with its keys back in it. None unless that comes out exactly."""
        variables = refs.secret_variables(self._environment.config)
        values = (*map(refs.value_in, variables), *(self._stored_keys or ()))
        values += tuple(_secrets_in_variables(os.environ))
        at_hand = [os.fsencode(value) for value in values if value]
        content = self.contents.read(digest)
        for spelling in (*self._spellings.values(), *at_hand):
            stand_in = _stand_in_for(spelling)
            content = content.replace(stand_in, spelling)
            content = content.replace(widened(stand_in), widened(spelling))
        return content if hashlib.sha256(content).hexdigest() == digest else None

    def keep_content(self, content: bytes, path: str) -> None:
        """Keep what a file once held."""
        met: set[str] = set()
        covered = self.learn(content, path).data(content, partial(self._cover, met))
        name = self.contents.name_covered if met else self.contents.name
        name(hashlib.sha256(content).hexdigest(), self.contents.put_pieces([covered]))


def _secrets_in_variables(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        yield from secrets_in(name, os.environ.get(name, ""))


def _stand_in_for(spelling: bytes) -> bytes:
    return str(StandIn(NO_REF, tag_of(spelling))).encode()


def _rest_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, limits.MIB), b"")


def _staged(index: bytes) -> str:
    """Hash the entries of a git index without their times. Empty for a form that is not known."""
    is_sha1 = hashlib.sha1(index[:-20], usedforsecurity=False).digest() == index[-20:]
    if not is_sha1 or index[:8] not in (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3"):
        return ""
    digest, at = hashlib.sha256(), 12
    try:
        for _ in range(struct.unpack_from(">I", index, 8)[0]):
            # Ten numbers of which the seventh is the mode, an object, flags, a name, and padding.
            name_at = at + (64 if index[at + 60] & 0x40 else 62)
            end = index.index(b"\0", name_at)
            digest.update(index[at + 24 : at + 28] + index[at + 40 : end + 1])
            at += (end - at) // 8 * 8 + 8
    except (IndexError, ValueError, struct.error):
        return ""
    # A split index keeps its entries in another file.
    return "" if index.startswith(b"link", at) else digest.hexdigest()
