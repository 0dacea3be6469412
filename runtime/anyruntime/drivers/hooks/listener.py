"""The private socket that hooks call. It takes reports, and has no way to decide a hold."""

import hashlib
import os
import shlex
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from anyruntime.drivers.call_loop import Work
from anyruntime.files import replace_file
from anyruntime.model import limits
from anyruntime.model.values import Object, dumps
from anyruntime.places import Places, private_folder

EVENT_BYTES = limits.PAYLOAD_BYTES
OPEN_BYTES = 4 * EVENT_BYTES
OPEN_HOOKS = 200
PATIENCE_SECONDS = 10
_LONGEST_FOLDER = 70
"""A socket's whole path must fit in about 100 bytes."""


class Hook:
    """One run of the hook, which waits for an answer."""

    def __init__(self, line: socket.socket) -> None:
        line.settimeout(PATIENCE_SECONDS)
        self.line = line
        self.size = 0
        self.when_gone: Work = lambda: None

    def answer(self, output: Object | None = None) -> bool:
        """False if nobody was there to take it."""
        return self._send("+" + (dumps(output) if output else ""))

    def refuse(self, why: str) -> None:
        self._send("-" + why.replace("\0", ""))

    def _send(self, text: str) -> bool:
        try:
            self.line.sendall(text.encode(errors="replace") + b"\0")
        except OSError:
            return False
        finally:
            with suppress(OSError):
                self.line.shutdown(socket.SHUT_RDWR)
        return True

    def read(self, count: int) -> bytes:
        data, deadline = bytearray(), time.monotonic() + PATIENCE_SECONDS
        while len(data) < count:
            piece = self.line.recv(min(count - len(data), limits.MIB))
            if not piece or time.monotonic() > deadline:
                raise TimeoutError
            data += piece
        return bytes(data)

    def wait_until_closed(self) -> None:
        while True:
            try:
                self.line.recv(1)
            except TimeoutError:
                continue
            except OSError:
                pass
            return


class Listener:
    """Reads each hook's event on a thread of its own, and posts it to the run's."""

    def __init__(self, places: Places) -> None:
        self._script = _install_script(places)
        is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER
        self._folder = tempfile.TemporaryDirectory(
            None, "anyconsole-", None if is_short else "/tmp"
        )
        self.folder = Path(self._folder.name)
        self._path = str(self.folder / "hooks")
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.bind(self._path)
        self._socket.listen(OPEN_HOOKS)
        self._open: set[Hook] = set()
        self._lock = threading.Lock()
        self._is_closed = False

    def command(self, failure_code: int) -> str:
        """With `exec`, the agent's signal to a hook that it gives up on reaches the hook itself."""
        words = (sys.executable, "-I", "-S", self._script, self._path, os.getpid(), failure_code)
        return "exec " + shlex.join(map(str, words))

    def is_called(self, seconds: float) -> bool:
        """Before `serve`: whether a hook calls within that time. It is told no."""
        self._socket.settimeout(seconds)
        try:
            with self._socket.accept()[0] as line:
                Hook(line).refuse("this start only checks the hooks")
        except TimeoutError:
            return False
        return True

    def serve(self, post: Callable[[Work], None], hear: Callable[[Hook, bytes], None]) -> None:
        self._socket.settimeout(0.2)
        threading.Thread(target=self._accept, args=(post, hear), daemon=True).start()

    def _accept(self, post: Callable[[Work], None], hear: Callable[[Hook, bytes], None]) -> None:
        while not self._is_closed:
            try:
                hook = Hook(self._socket.accept()[0])
            except OSError:
                time.sleep(0.001)  # Out of descriptors, or merely time to look at the flag.
                continue
            with self._lock:
                if has_room := len(self._open) < OPEN_HOOKS and not self._is_closed:
                    self._open.add(hook)
            if has_room:
                threading.Thread(target=self._attend, args=(hook, post, hear), daemon=True).start()
            else:
                hook.refuse(f"{OPEN_HOOKS} calls are waiting already; try again later")
                hook.line.close()

    def _attend(
        self, hook: Hook, post: Callable[[Work], None], hear: Callable[[Hook, bytes], None]
    ) -> None:
        try:
            size = int.from_bytes(hook.read(8), "big")
            if size > EVENT_BYTES:
                hook.refuse(f"an event takes up to {EVENT_BYTES // limits.MIB} MiB")
            elif not self._reserve(hook, size):
                hook.refuse(f"{OPEN_BYTES // limits.MIB} MiB of calls are waiting; try again later")
            else:
                post(partial(hear, hook, hook.read(size)))
                hook.wait_until_closed()
        except OSError:
            hook.refuse(f"the event did not arrive whole within {PATIENCE_SECONDS} s")
        post(partial(self._release, hook))

    def _reserve(self, hook: Hook, size: int) -> bool:
        with self._lock:
            if fits := size + sum(other.size for other in self._open) <= OPEN_BYTES:
                hook.size = size
            return fits

    def _release(self, hook: Hook) -> None:
        hook.when_gone()
        with self._lock:
            self._open.discard(hook)
        hook.line.close()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for hook in self._open:
                hook.refuse("the run has ended, so no tool may run")
                hook.line.close()
            self._open.clear()
        self._socket.close()
        self._folder.cleanup()


def _install_script(places: Places) -> Path:
    """Among our private files, which the agent's file tools cannot touch. Our code may lie in
    its workspace."""
    source = Path(__file__).with_name("hook.py").read_bytes()
    script = private_folder(places.data) / f"hook-{hashlib.sha256(source).hexdigest()[:8]}.py"
    if not script.is_file() or script.read_bytes() != source:
        replace_file(script, source)
    return script
