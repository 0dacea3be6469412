"""Where a scene plays: a home, a workspace, a loopback service, and children to kill."""

import os
import select
import shutil
import signal
import sys
import threading
import traceback
from contextlib import contextmanager, nullcontext
from functools import cache

import httpx

from anyruntime.catalogs import Catalogs
from anyruntime.drivers.program import runner
from tests.support.home import PATIENCE, Home
from tests.support.server import Server

WATCHED = tuple(
    f"anyruntime/{part}"
    for part in (
        *("broker/", "gate/gate", "gate/holds", "gate/applying", "store/holds", "store/journal"),
        *("store/ledger", "store/database", "store/plans", "drivers/opening"),
        *("drivers/closing", "drivers/call_loop", "drivers/mcp/", "effects/http/verbs"),
        *("drivers/queue", "drivers/sandbox/gateway", "drivers/sandbox/session"),
        *("effects/fs/writing", "effects/undo/__init__", "files.py"),
        *("history/recording", "store/file_history"),
    )
)


class Doom:
    """Counts this thread's steps, and kills the process at `fatal_step`, if there is one.

    A step is a call or a return in a watched file, which puts one on each side of an SQL statement.
    """

    def __init__(self, fatal_step=None, watched=WATCHED):
        self.fatal_step, self.steps = fatal_step, 0
        self._watched, self._is_watched = watched, {}

    def _call(self, frame, event, argument):
        file = frame.f_code.co_filename
        if (is_watched := self._is_watched.get(file)) is None:
            is_watched = self._is_watched[file] = any(part in file for part in self._watched)
        if not is_watched:
            return None
        frame.f_trace_lines = False
        return self._step(frame, event, argument)

    def _step(self, frame, event, argument):
        self.steps += 1
        if self.steps == self.fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)
        return self._step

    def __enter__(self):
        sys.settrace(self._call)

    def __exit__(self, *exception):
        sys.settrace(None)


def _load_once():
    """The catalogs, the certificates and the interpreter's check would be most of a child's work.

    They only read.
    """
    httpx.create_ssl_context = cache(httpx.create_ssl_context)
    runner.ensure_interpreter = cache(runner.ensure_interpreter)
    load, loaded = Catalogs.load, {}

    def catalogs(places, config):
        if (key := repr(config.tools)) not in loaded:
            loaded[key] = load(places, config)
        return loaded[key]

    Catalogs.load = staticmethod(catalogs)


class Stage:
    """One to a process. Between plays no thread works and no store is open, so it can fork."""

    def __init__(self, folder):
        self.live, self._ready = folder / "live", folder / "ready"
        self.server = Server()
        os.environ["ANYCONSOLE_HOME"] = str(self.live / "home")
        _load_once()

    def clear(self):
        for folder in (self.live, self._ready):
            shutil.rmtree(folder, ignore_errors=True)
        (self.live / "workspace").mkdir(parents=True)
        os.chdir(self.live / "workspace")
        self.server.routes.clear()

    def keep(self):
        shutil.copytree(self.live, self._ready)

    def restore(self):
        shutil.rmtree(self.live)
        shutil.copytree(self._ready, self.live)
        os.chdir(self.live / "workspace")
        self.server.hits.clear()

    def play_here(self, action, doom=None):
        """In this process, so that each later child finds everything imported and loaded."""
        with self._serving():
            self._play(action, doom)

    def play_in_child(self, action, doom=None):
        """Returns whether it was killed. A child that fails has printed why."""
        if not (child := os.fork()):
            self.server.socket.close()
            signal.alarm(PATIENCE)
            try:
                self._play(action, doom)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        with self._serving():
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code == 0 or (doom and code == -signal.SIGKILL), f"a child exited with {code}"
        return code != 0

    def _play(self, action, doom):
        with Home(self.live / "workspace") as home, doom or nullcontext():
            action(home)

    @contextmanager
    def _serving(self):
        """On leaving, the service has read all that was sent to it, even by the dead."""
        over, end = os.pipe()

        def serve():
            while self.server in select.select([self.server, over], [], [])[0]:
                self.server.handle_request()

        acceptor = threading.Thread(target=serve)
        acceptor.start()
        try:
            yield
        finally:
            os.close(end)
            acceptor.join()
            os.close(over)
        for thread in set(threading.enumerate()) - {threading.current_thread()}:
            # The runtime's idle threads stay, hold no lock, and are forgotten at a fork.
            if not thread.name.endswith("(_serve)"):
                thread.join(PATIENCE)
                assert not thread.is_alive(), f"{thread.name} outlived its run"
