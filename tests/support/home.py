"""A private home and workspace, with ways to run programs in them."""

import json
import os
import re
import subprocess
import sys
import textwrap
import time
from functools import cached_property

from anyruntime.drivers import starts
from anyruntime.drivers.program.runner import Runner
from anyruntime.drivers.queue import QueueSender
from anyruntime.model.front_end import FrontEnd
from anyruntime.places import Places
from anyruntime.store import holds
from anyruntime.store.database import Store
from anyruntime.store.records import Records
from anyruntime.store.runs import find_run

PATIENCE = int(os.environ.get("ANYCONSOLE_TEST_PATIENCE", "90"))
"""Seconds after which a wait counts as a hang."""
_INSTALLED = os.environ.get("ANYCONSOLE_TEST_COMMAND")
COMMAND = [_INSTALLED] if _INSTALLED else [sys.executable, "-m", "anyconsole"]


def eventually(look, seconds=PATIENCE):
    """What `look` returns once that is true. The deadline only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def has_host_traceback(text):
    """A frame of ours, wherever it is installed. A program's own traceback shows none."""
    # A clone is called anyconsole too, and its .venv holds the libraries of sandboxed programs.
    inside = r'(?!guest/|[^"]*site-packages/)[^"]*'
    return re.search(rf'File "/[^"]*/(anyconsole|anyruntime)/{inside}\.py", line', text)


class Person(FrontEnd):
    """Answers each hold with `decide(store, hold)`, as another terminal would."""

    def __init__(self, places, decide, on_ask):
        super().__init__(on_ask or ("wait" if decide else "park"))
        self.places, self.decide = places, decide
        self.asked, self.prints, self.notices = [], [], []
        self.printed, self.notice = self.prints.append, self.notices.append

    def held(self, hold):
        self.asked.append(hold)
        if self.decide:
            with Store(self.places) as store:
                self.decide(store, hold)


class Home:
    def __init__(self, workspace):
        self.workspace = workspace
        self.places = Places.find()
        self.person = None
        """The front end of the latest run in this process."""
        self._processes = []

    @cached_property
    def store(self):
        return Store(self.places)

    def write(self, name, text):
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def config(self, text):
        self.places.config_file.write_text(textwrap.dedent(text))

    def policy(self, text):
        self.places.policy_file.write_text(textwrap.dedent(text))

    def allow(self, *actions):
        self.policy("".join(f'[[rule]]\naction = "{a}"\ndecision = "allow"\n' for a in actions))

    def plan(self, source, **settings):
        return starts.fresh(self.store, str(self.write("agent.py", source)), **settings)

    def execute(self, plan, decide=None, on_ask=None):
        self.person = Person(self.places, decide, on_ask)
        driver = QueueSender if plan.options.driver == "queue" else Runner
        return driver(self.places, plan, self.person).execute()

    def run(self, source, decide=None, on_ask=None, **settings):
        """Run `source` in this process. `settings` are fields of Options."""
        return self.execute(self.plan(source, **settings), decide, on_ask)

    def value(self, source, decide=None, **settings):
        result = self.run(source, decide, **settings)
        assert result.status == "ok", result.error
        return result.value

    def resume(self, run="last", decide=None, on_ask=None):
        return self.execute(starts.resume(self.store, self.find(run)), decide, on_ask)

    def replay(self, run="last", program=None):
        return self.execute(starts.replay(self.store, self.find(run), program))

    def fork(self, at, run="last", program=None, decide=None):
        return self.execute(starts.fork(self.store, self.find(run), at, program), decide)

    def find(self, run="last"):
        return find_run(self.store, run)

    def records(self, run="last"):
        records = Records(self.store, self.find(run).no)
        return [records.record(row) for row in records.rows()]

    def effects(self, prefix="", run="last"):
        found = (record for record in self.records(run) if record["kind"] == "effect")
        return [record for record in found if record["effect"].startswith(prefix)]

    def pending(self):
        return holds.pending(self.store)

    def cli(self, *args, input=None, env=None):
        """Run the real command to its end."""
        done = subprocess.run(
            [*COMMAND, *map(str, args)],
            input=input or "",
            capture_output=True,
            text=True,
            env={**os.environ, **(env or {})},
            timeout=180,
        )
        assert not has_host_traceback(done.stderr), done.stderr
        return done

    def json(self, *args, code=0):
        done = self.cli(*args)
        assert done.returncode == code, done.stderr
        return json.loads(done.stdout)

    def start(self, *args, **popen):
        """Start the real command. It is killed when the test ends."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen([*COMMAND, *map(str, args)], text=True, **{**pipes, **popen})
        self._processes.append(process)
        return process

    def stored_bytes(self):
        """Everything on disk in the home, for canary scans."""
        files = (path for path in self.places.data.rglob("*") if path.is_file())
        return b"".join(path.read_bytes() for path in files)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self._processes:
            process.kill()
            process.communicate()
        if "store" in vars(self):
            self.store.close()
