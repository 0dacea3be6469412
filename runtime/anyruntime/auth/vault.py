"""The OS keyring, behind a time limit. Nothing falls back to a file."""

import itertools
import os
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

import platformdirs

from anyruntime.model.errors import UsageError
from anyruntime.places import APP, Places
from anyruntime.posix.locks import FileLock

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

T = TypeVar("T")

TIMEOUT_SECONDS = 10.0

# Windows refuses an entry of more than 1,280 characters.
_CHUNK = 1200
_CHUNKED = "anyconsole chunks "


class KeyringProblem(NamedTuple):
    """Why the keyring cannot be used, and the fix."""

    kind: Literal["missing", "locked", "hung", "failed"]
    cause: str
    fix: str

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}"


MISSING = KeyringProblem(
    "missing",
    "No keyring was found.",
    "Install and start a Secret Service, such as gnome-keyring or KeePassXC; over SSH it needs "
    "a D-Bus session (`dbus-run-session`).",
)
LOCKED = KeyringProblem(
    "locked",
    "The keyring is locked.",
    "Unlock it in your desktop session, with `gnome-keyring-daemon --unlock` on Linux, or with "
    "`security unlock-keychain` on macOS.",
)
HUNG = KeyringProblem(
    "hung",
    "The keyring did not answer in time.",
    "Answer its dialog if one is open on the desktop, or restart its service.",
)


class KeyringUnusable(UsageError):
    """Raised with a `KeyringProblem`."""

    def __init__(self, problem: KeyringProblem) -> None:
        super().__init__(str(problem))
        self.problem = problem


def keyring_problem(timeout: float | None = None) -> KeyringProblem | None:
    try:
        _with_backend(lambda backend: backend.get_password(APP, "is anyone there"), timeout)
    except KeyringUnusable as error:
        return error.problem
    return None


class Vault:
    """Named values of any length. Every method may raise KeyringUnusable."""

    def __init__(self, places: Places) -> None:
        self._lock_path = places.locks / "keyring"
        # Hosts and locks belong to one home, so its secrets must too.
        is_usual = places.data == Path(platformdirs.user_data_dir(APP)).resolve()
        self._service = APP if is_usual else f"{APP} {places.data}"

    def get(self, name: str) -> str | None:
        return self._with_entry(name, _KeyringEntry.read)

    def set(self, name: str, value: str) -> None:
        self._with_entry(name, lambda entry: entry.write(value))

    def delete(self, name: str) -> bool:
        return self._with_entry(name, _KeyringEntry.delete)

    def _with_entry(self, name: str, work: "Callable[[_KeyringEntry], T]") -> T:
        def locked(backend: "KeyringBackend") -> T:
            lock = FileLock(self._lock_path)
            if not lock.acquire(TIMEOUT_SECONDS):
                raise KeyringUnusable(HUNG)
            try:
                return work(_KeyringEntry(backend, self._service, name))
            finally:
                lock.release()

        return _with_backend(locked, None)


class _KeyringEntry:
    """A long value lives in one of two sets of chunks, and one last write switches between them."""

    def __init__(self, backend: "KeyringBackend", service: str, name: str) -> None:
        self._backend = backend
        self._service = service
        self._name = name

    def _get(self, suffix: str = "") -> str | None:
        return self._backend.get_password(self._service, self._name + suffix)

    def read(self) -> str | None:
        head = self._get()
        if head is None or not head.startswith(_CHUNKED):
            return head
        side, count = head.removeprefix(_CHUNKED).split()
        chunks = [self._get(f"#{side}{index}") for index in range(int(count))]
        return "".join(filter(None, chunks)) if all(chunks) else None

    def write(self, value: str) -> None:
        old, new = "ab" if (self._get() or "").startswith(f"{_CHUNKED}a") else "ba"
        self._sweep(new)
        if len(value) > _CHUNK or value.startswith(_CHUNKED):
            chunks = [value[start : start + _CHUNK] for start in range(0, len(value), _CHUNK)]
            for index, chunk in enumerate(chunks):
                self._backend.set_password(self._service, f"{self._name}#{new}{index}", chunk)
            value = f"{_CHUNKED}{new} {len(chunks)}"
        self._backend.set_password(self._service, self._name, value)
        # The new value is in place, and the next write or delete sweeps again.
        with suppress(Exception):
            self._sweep(old)

    def delete(self) -> bool:
        existed = self._get() is not None
        if existed:
            self._backend.delete_password(self._service, self._name)
        self._sweep("a")
        self._sweep("b")
        return existed

    def _sweep(self, side: str) -> None:
        suffixes = (f"#{side}{index}" for index in itertools.count())
        # Last first: a keyring cannot be listed, so a gap would hide the rest for ever.
        for suffix in reversed(list(itertools.takewhile(self._get, suffixes))):
            self._backend.delete_password(self._service, self._name + suffix)


def _with_backend(work: "Callable[[KeyringBackend], T]", timeout: float | None) -> T:
    outcomes: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def attempt() -> None:
        try:
            outcomes.put(work(_backend()))
        except Exception as error:
            outcomes.put(_problem_of(error))

    threading.Thread(target=attempt, daemon=True).start()
    try:
        outcome: T = outcomes.get(timeout=timeout or TIMEOUT_SECONDS)
    except queue.Empty:
        raise KeyringUnusable(HUNG) from None
    if isinstance(outcome, KeyringProblem):
        raise KeyringUnusable(outcome)
    return outcome


def _backend() -> "KeyringBackend":
    import keyring
    from keyring.backends.chainer import ChainerBackend

    try:
        backend = keyring.get_keyring()
    except (RuntimeError, ImportError, AttributeError):
        raise KeyringUnusable(MISSING) from None
    if isinstance(backend, ChainerBackend) and backend.backends:
        backend = backend.backends[0]
    # Below 1 are the backends that write a plain file, which only the user may choose.
    if backend.priority <= 0 or (
        backend.priority < 1 and "PYTHON_KEYRING_BACKEND" not in os.environ
    ):
        raise KeyringUnusable(MISSING)
    return backend


def _problem_of(error: Exception) -> KeyringProblem:
    from keyring import errors

    if isinstance(error, KeyringUnusable):
        return error.problem
    if isinstance(error, errors.KeyringLocked):
        return LOCKED
    if isinstance(error, errors.NoKeyringError | errors.InitError):
        return MISSING
    # Only the name: a backend's message may quote the value.
    cause = f"The keyring failed ({type(error).__name__})."
    return KeyringProblem("failed", cause, "`keyring diagnose` shows how it is set up.")
