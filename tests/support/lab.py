"""A private network in which every host name leads to the test's own server, over TLS too.

The `lab` fixture is a `Home` whose commands run in that network, as an ordinary user with a cleared
environment. The test itself stays outside, and serves sockets that were made inside.

    lab.server.routes["/user"] = {"login": "ada"}
    assert lab.plain("curl", "-s", "https://api.github.com/user").stdout == '{"login": "ada"}'
    assert lab.wrap("curl", "-s", "https://api.github.com/user").stdout == '{"login": "ada"}'
"""

import compileall
import fcntl
import os
import re
import shutil
import socket
import ssl
import struct
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from anyruntime.drivers.program.cage.interpreter import ensure_interpreter
from anyruntime.drivers.sandbox.certificates import Authority
from anyruntime.store.database import Store
from tests.support.home import COMMAND, PATIENCE, Home, has_host_traceback
from tests.support.programs import require
from tests.support.server import Server

PROJECT = Path(__file__).parents[2]
ELSEWHERE = "203.0.113.10"
"""The address of every host, unless `lab.addresses` gives it another."""
IS_ROOT = os.getuid() == 0
USER = 4242 if IS_ROOT else os.getuid()
GROUP = 4242 if IS_ROOT else os.getgid()

_SET_ADDRESS = 0x8916
_TRUST = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO")
# It keeps the namespaces alive, and makes a socket in them whenever it is asked for one.
_HOLDER = """
import socket, sys
channel = socket.socket(fileno=int(sys.argv[1]))
while kind := channel.recv(1):
    with socket.socket(type=kind[0]) as made:
        socket.send_fds(channel, [b"."], [made.fileno()])
"""


class Lab(Home):
    """`cli`, `json` and `start` run the product inside. `run` and `execute` are not for a lab."""

    def __init__(self, top, stack):
        self.top, self._stack = top, stack
        self.user_home = top / "home"
        super().__init__(self.user_home / "project")
        for folder in (self.workspace, self.places.data, top / "etc"):
            folder.mkdir(parents=True)
        # Made before the user is given the files, since root must not make any of them later.
        Store(self.places).close()
        self._authority = Authority("the lab")
        self.certificate = top / "etc/lab.pem"
        self.certificate.write_bytes(self._authority.pem)
        self.env = {
            "HOME": str(self.user_home),
            "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "ANYCONSOLE_HOME": str(self.places.data),
            "ANYCONSOLE_CACHE": str(top / "cache"),
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
            **dict.fromkeys(_TRUST, str(self.certificate)),
        }
        self.addresses = {}
        """By name, another address than ELSEWHERE, or None for a name that does not exist."""
        self._open_network()
        self.server = self.serve(443, ELSEWHERE)
        """Ports 80 and 443 of every host. A hit's Host header says which one was meant."""
        plain = self.serve(80, ELSEWHERE)
        plain.routes, plain.hits = self.server.routes, self.server.hits

    def listen(self, port=0, address="127.0.0.1"):
        """A listening socket inside. To the product, 127.0.0.1 there is the host's loopback."""
        listener = self._socket(socket.SOCK_STREAM)
        listener.bind((address, port))
        listener.listen(256)
        self._stack.callback(_wake_waiters, listener)
        return listener

    def serve(self, port=0, address="127.0.0.1"):
        """One more `Server` inside, which speaks both HTTP and HTTPS."""
        return self._stack.enter_context(_AnyHost(self.listen(port, address), self._authority))

    def connect(self, port, address=ELSEWHERE):
        """A connection from inside, as the user's own proxy would make."""
        connection = self._socket(socket.SOCK_STREAM)
        connection.connect((address, port))
        return connection

    def tls(self, host):
        """The settings of a server that the lab's user trusts to be `host`."""
        return self._authority.context_for(host)

    def line(self, *command, env=None, cwd=None):
        """The words that run `command` inside, for a test that starts it in its own way."""
        enter = ["nsenter", f"--target={self._pid}", "--net", "--mount"]
        if IS_ROOT:
            subprocess.run(["chown", "-hR", f"{USER}:{GROUP}", self.top], capture_output=True)
            enter += ["setpriv", f"--reuid={USER}", f"--regid={GROUP}", "--clear-groups"]
        else:
            enter += ["--user", "--preserve-credentials"]
        variables = [f"{name}={value}" for name, value in {**self.env, **(env or {})}.items()]
        return [
            *enter,
            "env",
            "-i",
            "-C",
            str(cwd or self.workspace),
            *variables,
            *map(str, command),
        ]

    def plain(self, *command, input=None, env=None, cwd=None, timeout=PATIENCE):
        """Run `command` to its end, without the product."""
        line = self.line(*command, env=env, cwd=cwd)
        return subprocess.run(
            line, input=input or "", capture_output=True, text=True, timeout=timeout
        )

    def cli(self, *args, **how):
        done = self.plain(*COMMAND, *args, **how)
        assert not has_host_traceback(done.stderr), done.stderr
        return done

    def wrap(self, *command, options=(), **how):
        """Run `command` to its end in the sandbox."""
        return self.cli("wrap", *options, "--", *command, **how)

    def start(self, *args, env=None, **popen):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        line = self.line(*COMMAND, *args, env=env)
        self._processes.append(subprocess.Popen(line, text=True, **{**pipes, **popen}))
        return self._processes[-1]

    def forget(self, process):
        """For a process that the test has seen to its end."""
        self._processes.remove(process)

    def share_interpreter(self):
        """Give the user the tests' own, so that a run in the cage need not build one."""
        (self.top / "cache").mkdir(exist_ok=True)
        shutil.copy(ensure_interpreter(self.places.cache).path, self.top / "cache")

    def _open_network(self):
        self._channel, theirs = socket.socketpair()
        line = [require("bwrap"), "--unshare-net", "--dev-bind", "/", "/", *_opened_folders()]
        passwd = f"tester:x:{USER}:{GROUP}::{self.user_home}:/bin/sh\n"
        for name, text in {
            "resolv.conf": "nameserver 127.0.0.1\n",
            "hosts": "127.0.0.1 localhost\n",
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
            "passwd": passwd + Path("/etc/passwd").read_text(),
        }.items():
            (self.top / "etc" / name).write_text(text)
            line += ["--ro-bind", self.top / "etc" / name, os.path.realpath(f"/etc/{name}")]
        line += [sys.executable, "-IS", "-c", _HOLDER, str(theirs.fileno())]
        with theirs:
            holder = self._stack.enter_context(subprocess.Popen(line, pass_fds=[theirs.fileno()]))
        self._stack.enter_context(self._channel)
        names = self._socket(socket.SOCK_DGRAM)
        self._pid = int(Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text())
        _add_address(names)
        names.bind(("127.0.0.1", 53))
        threading.Thread(target=self._resolve, args=[names], daemon=True).start()

    def _socket(self, kind):
        self._channel.send(bytes([kind]))
        (number,) = socket.recv_fds(self._channel, 1, 1)[1]
        return self._stack.enter_context(socket.socket(fileno=number))

    def _resolve(self, names):
        names.settimeout(0.2)
        while names.fileno() >= 0:
            with suppress(OSError):
                query, sender = names.recvfrom(512)
                labels, end = [], 12
                while query[end]:
                    labels.append(query[end + 1 : end + 1 + query[end]].decode().lower())
                    end += query[end] + 1
                address, answer = self.addresses.get(".".join(labels), ELSEWHERE), b""
                if address and query[end + 1 : end + 3] == b"\0\1":
                    answer = struct.pack("!3HIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(address)
                head = struct.pack("!5H", 0x8180 if address else 0x8183, 1, bool(answer), 0, 0)
                names.sendto(query[:2] + head + query[12 : end + 5] + answer, sender)


class _AnyHost(Server):
    def __init__(self, listener, authority):
        super().__init__(listener)
        self._tls = authority.context_for(listener.getsockname()[0])

    def finish_request(self, connection, sender):
        if connection.recv(1, socket.MSG_PEEK) != b"\x16":
            return super().finish_request(connection, sender)
        with suppress(ssl.SSLError), self._tls.wrap_socket(connection, server_side=True) as secured:
            super().finish_request(secured, sender)
            # Without this goodbye, clients take a body that ends with its connection as cut short.
            secured.settimeout(0)
            with suppress(OSError):
                secured.unwrap()
        return None


def _wake_waiters(listener):
    """Or else a thread that waits on it might come to wait on the next socket of its number."""
    with suppress(OSError):
        listener.shutdown(socket.SHUT_RDWR)


def _add_address(inside):
    """`ip address add ELSEWHERE/24 dev lo`, in the network of the socket `inside`."""
    request = struct.pack("16sHH4s16x", b"lo:1", socket.AF_INET, 0, socket.inet_aton(ELSEWHERE))
    fcntl.ioctl(inside, _SET_ADDRESS, request)


@cache
def _opened_folders():
    """Mounts that show the user this Python and this project, if they lie in a folder of root's."""
    if not IS_ROOT:
        return []
    for package in ("anyconsole", "runtime"):  # The user cannot save their bytecode.
        compileall.compile_dir(PROJECT / package, quiet=2, rx=re.compile("/guest/"))
    needed = {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, PROJECT)}
    covers, binds = {}, []
    for path in sorted(needed):
        if closed := [above for above in path.parents if not above.stat().st_mode & 0o001]:
            covers[closed[-1]] = ["--perms", "755", "--tmpfs", closed[-1]]
            binds += ["--dir", path, "--bind", path, path]
    return [word for words in covers.values() for word in words] + binds


@contextmanager
def open_lab(monkeypatch):
    with ExitStack() as stack:
        # Not tmp_path, which only its owner can enter.
        top = Path(tempfile.mkdtemp(prefix="lab-")).resolve()
        stack.callback(shutil.rmtree, top, ignore_errors=True)
        monkeypatch.setenv("ANYCONSOLE_HOME", str(top / "anyconsole"))
        with Lab(top, stack) as lab:
            yield lab
