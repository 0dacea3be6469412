"""What the tests of the sandbox's network share."""

import os
import subprocess
import textwrap
import threading

from tests.support import control
from tests.support.home import PATIENCE, eventually, has_host_traceback
from tests.support.server import Reply

API = "https://api.example.com"
KEY = "real-key-0123456789abcdef"
BOUND_KEY = '[credentials."local.key.api"]\nhosts = ["api.example.com"]\nenv = "API_KEY"\n'
EVENTS = {"Content-Type": "text/event-stream"}


def python(source):
    return ["python", "-uc", textwrap.dedent(source)]


def same_in_both(lab, *command, options=(), **how):
    """Run `command` plainly and in the sandbox, and give the output, which must be the same."""
    plain = lab.plain(*command, **how)
    assert plain.returncode == 0, plain.stderr
    sent = [(hit.method, hit.headers["Host"], hit.target, hit.body) for hit in lab.server.hits]
    lab.server.hits.clear()
    wrapped = lab.wrap(*command, options=["--on-ask", "deny", *options], **how)
    assert (wrapped.returncode, wrapped.stdout) == (0, plain.stdout), wrapped.stderr
    again = [(hit.method, hit.headers["Host"], hit.target, hit.body) for hit in lab.server.hits]
    assert again == sent, (again, sent)
    return plain.stdout


def refusing(lab, *command, options=(), **how):
    """Run `command` in the sandbox, with nobody there to approve anything."""
    return lab.wrap(*command, options=["--on-ask", "deny", *options], **how)


def requests_of(lab):
    return lab.effects("http.")


class Running:
    """A command in the sandbox, while the test plays the person and feeds its standard input."""

    def __init__(self, lab, *command, options=(), env=None):
        self.lab = lab
        self.process = lab.start("wrap", *options, "--", *command, stdin=subprocess.PIPE, env=env)

    def holds(self, count=1):
        def look():
            assert self.process.poll() is None, self.process.communicate()
            return found if len(found := self.lab.pending()) >= count else None

        return eventually(look)

    def approve(self):
        hold = self.holds()[0]
        control.approve(self.lab.store, hold)
        return hold

    def deny(self, reason=None):
        hold = self.holds()[0]
        control.deny(self.lab.store, hold, reason)
        return hold

    def card(self):
        self.holds()
        return self.lab.cli("pending").stdout

    def line(self):
        """The next line that it prints. Read byte by byte, so that `end` gets all the rest."""
        line = b""
        while not line.endswith(b"\n"):
            line += (byte := os.read(self.process.stdout.fileno(), 1))
            assert byte, (line, self.process.stderr.read())
        return line.decode().rstrip("\n")

    def go_on(self):
        self.process.stdin.write("\n")
        self.process.stdin.flush()

    def end(self):
        self.stdout, self.stderr = self.process.communicate(timeout=PATIENCE)
        self.lab.forget(self.process)
        assert not has_host_traceback(self.stderr) and "Exception in" not in self.stderr, (
            self.stderr
        )
        return self.stdout

    @property
    def cards(self):
        """How many times it asked, once it has ended."""
        query = "SELECT count(*) FROM holds WHERE run = ?"
        (placed,) = self.lab.store.execute(query, (self.lab.find().id,)).fetchone()
        return max(placed, self.stderr.count("held: "))


class Paused:
    """A route whose response stops after `first`, until the test lets it go on."""

    def __init__(self, first, *rest, headers=()):
        self.first, self.rest, self.headers = first, rest, headers
        self.go_on = threading.Event()

    def __call__(self, hit):
        return Reply(self._pieces(), headers=self.headers)

    def _pieces(self):
        yield self.first
        self.go_on.wait(PATIENCE)
        yield from self.rest
