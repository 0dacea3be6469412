"""A home that vanishes, a disk that fills, a power cut and Ctrl-Z."""

import fcntl
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from anyruntime.model.errors import UsageError
from anyruntime.store.database import Store
from tests.support import control
from tests.support.home import COMMAND, PATIENCE, eventually, has_host_traceback
from tests.support.programs import require
from tests.support.server import Reply

MIB = 2**20


def requires(*probe):
    require(probe[0])
    if subprocess.run(probe, capture_output=True).returncode:
        pytest.skip(f"this system does not let {probe[0]} do that")


@pytest.mark.parametrize("loss", ["home", "replaced", "log"])
def test_no_write_follows_the_loss_of_the_store(home, server, loss):
    def lose(hit):
        store = home.places.store
        if loss == "home":
            shutil.rmtree(home.places.data)
        elif loss == "replaced":
            os.replace(shutil.copy(store, store.with_name("copy")), store)
        else:
            os.unlink(f"{store}-wal")
        return {}

    server.routes["/0"] = lose
    home.allow("http.post")
    result = home.run(f"for n in range(5): http.post(f'{server.url}/{{n}}')")
    assert (result.error["type"], len(server.writes)) == ("StoreError", 1)
    assert "deleted or replaced" in result.error["message"]


def test_a_run_that_lost_its_record_does_not_end_well(home, server):
    server.routes["/"] = lambda hit: shutil.rmtree(home.places.data) or {}
    assert home.run(f"http.get('{server.url}/')").error["type"] == "StoreError"


class SmallDisk:
    """A real file system of 6 MiB, mounted where only this test's commands see it."""

    def __init__(self, folder, holder):
        self.home = folder / "home"
        self._enter = ["nsenter", "-t", str(holder.pid), "-U", "-m", "--preserve-credentials"]
        self._filler = Path(f"/proc/{holder.pid}/root{folder}/filler")

    def leave(self, room):
        self._filler.write_bytes(b"")
        self._filler.write_bytes(bytes(shutil.disk_usage(self._filler).free - room))

    def clear(self):
        self._filler.unlink()

    def cli(self, *args):
        words = [*self._enter, f"--wd={Path.cwd()}", *COMMAND, *map(str, args)]
        env = {**os.environ, "ANYCONSOLE_HOME": str(self.home)}
        done = subprocess.run(words, env=env, capture_output=True, text=True, timeout=180)
        assert not has_host_traceback(done.stderr), done.stderr
        return done

    def refuses(self, *args):
        done = self.cli(*args)
        assert done.returncode and re.search("the disk that holds .* is full", done.stderr), done
        assert "aside" not in done.stderr
        return done


@pytest.fixture
def disk(home, tmp_path):
    (folder := tmp_path / "disk").mkdir()
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=6m none "$0" && echo && cat']
    requires("unshare", "-rm", "mount", "-t", "tmpfs", "none", folder)
    with subprocess.Popen([*mount, folder], stdin=-1, stdout=-1) as holder:
        holder.stdout.readline()
        yield SmallDisk(folder, holder)


@pytest.mark.long
def test_a_full_disk_is_named_and_the_run_resumes_once_there_is_room(home, server, disk):
    content = os.urandom(MIB)
    server.routes["/big"] = Reply(content, headers={"Content-Type": "image/png"})
    (home.workspace / "big").write_bytes(content[::-1])
    source = """
        def main():
            try:
                return {}.size
            except Exception as error:
                return repr(error)
    """
    download = home.write("a.py", source.format(f"http.get('{server.url}/big').blob"))
    read = home.write("b.py", source.format("fs.read('big', encoding='blob')"))
    for room in (0, 40_000):
        disk.leave(room)
        disk.refuses("run", download)
    for program in (download, read):
        disk.leave(MIB - 100_000)
        done = disk.refuses("run", program, "--shell")
        assert json.loads(done.stdout)["error"]["type"] == "StoreError"
        disk.clear()
        assert json.loads(disk.cli("resume", "last").stdout)["value"] == MIB
    assert disk.cli("trace", "export", "last", "-o", "run.jsonl").returncode == 0
    disk.leave(MIB // 2)
    disk.refuses("trace", "import", "run.jsonl")


def test_doctor_finds_a_store_that_cannot_be_written(home):
    requires("unshare", "-U", "true")
    Store(home.places).close()
    home.places.store.chmod(0o400)
    # In a namespace of its own even root heeds a file's mode.
    done = subprocess.run(["unshare", "-U", *COMMAND, "doctor", "--json"], capture_output=True)
    store = next(row for row in json.loads(done.stdout) if row["check"] == "store")
    assert (done.returncode, store["status"]) == (1, "error")
    assert "may write its files" in store["detail"]


def test_an_old_sqlite_is_refused_before_anything_is_sent(home, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(UsageError, match=r"SQLite 3\.35 or later"):
        home.run("print(1)")


def test_each_intent_is_on_the_disk_before_its_write_leaves(home, server, tmp_path):
    requires("strace", "-o", os.devnull, "true")
    home.allow("http.post")
    program = home.write("a.py", f"for n in range(3): http.post(f'{server.url}/{{n}}')")
    log, calls = tmp_path / "calls", "trace=pwrite64,fsync,fdatasync,sendto"
    watched = ["strace", "--seccomp-bpf", "-fy", "-e", calls, "-o", log, *COMMAND, "run", program]
    subprocess.run(watched, check=True, capture_output=True)
    kinds = {r"pwrite64\(.*-wal>": "w", r"sync\(.*-wal>": "S", r'sendto\(.*"POST /': "P"}
    lines = log.read_text().splitlines()
    order = "".join(kind for line in lines for it, kind in kinds.items() if re.search(it, line))
    assert order.count("P") == order.count("wSP") == 3, order


def test_syncs_pass_the_drives_cache_where_the_system_can(home, monkeypatch):
    asked = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, command: asked.append(command))
    home.store.blobs.put([b"a"], "text/plain")
    assert asked == [51, 51]
    assert home.store.execute("PRAGMA fullfsync").fetchone() == (1,)


@pytest.mark.parametrize("is_api", [False, True])
def test_ctrl_z_never_leaves_the_store_locked(home, server, is_api, monkeypatch):
    # Storing a large answer takes a long transaction.
    server.routes["/"] = lambda hit: os.urandom(2 * MIB).hex()
    program = home.write("a.py", f"while True: http.get('{server.url}/')")
    home.store.wait_at_most(0)
    if is_api:
        caller = [sys.executable, "-c", "import anyruntime, sys; anyruntime.run(sys.argv[2])"]
        monkeypatch.setattr("tests.support.home.COMMAND", caller)
    process = home.start("run", program, process_group=0)

    def is_locked():
        try:
            with home.store.transaction():
                return False
        except sqlite3.OperationalError:
            return True

    for _ in range(3):
        eventually(lambda: server.hits and is_locked())
        process.send_signal(signal.SIGTSTP)
        stopped = eventually(lambda: os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOHANG))
        assert stopped.si_status == signal.SIGTSTP and not is_locked()
        process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize(
    "use",
    ["http.post(URL, body=data)", "http.post(URL, json={'a': data})", "fs.write('out', data)"],
)
def test_a_blob_that_changed_while_it_was_held_never_leaves(home, server, use):
    source = (
        f"URL = '{server.url}'\ndata = blob.from_bytes(b'the whole of it', 'text/plain')\n{use}"
    )

    def damage(content):
        (path,) = home.places.blobs.iterdir()
        path.write_bytes(content)

    def tamper_and_approve(store, hold):
        damage(b"the whole of IT!")
        control.approve(store, hold)

    assert home.run(source, shell=True).status == "parked"
    damage(b"the whole")
    control.approve(home.store, home.pending()[0])
    for result in (home.resume(), home.run(source, tamper_and_approve, shell=True)):
        assert result.status == "error"
    assert "does not match its hash" in home.effects()[-1]["error"]["message"]
    assert not server.hits and not (home.workspace / "out").exists()


@pytest.mark.long
def test_a_batch_of_large_bodies_needs_at_most_four_times_their_size(home, server):
    size, count = 4 * MIB, 12
    server.routes["/big"] = Reply(
        b"a line of text\n" * (size // 15), headers={"Content-Type": "text/plain"}
    )
    # A child starts with its parent's peak, so the parent must be a small one.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )

    def peak(path):
        call = f"http.get_many(['{server.url}{path}'] * {count})"
        program = home.write("a.py", f"def main(): return [len(it.text) for it in {call}]")
        words = [sys.executable, "-c", measure, *COMMAND, "run", program]
        result, most = subprocess.check_output(words, timeout=PATIENCE).splitlines()
        return json.loads(result)["value"], int(most) * (1 if sys.platform == "darwin" else 1024)

    home.value("pass")  # Building the interpreter must not count.
    (_, idle), (lengths, busy) = peak("/small"), peak("/big")
    assert lengths == [size // 15 * 15] * count
    assert busy - idle < 4 * size * count
