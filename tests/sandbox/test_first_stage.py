"""The first process in the sandbox, which holds the command back until the host lets it go."""

import marshal
import os
import socket
import subprocess
import sys

import pytest

from anyruntime.drivers.sandbox import first_stage


@pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")
def test_without_its_host_it_runs_nothing_and_says_nothing(tmp_path):
    (orders := tmp_path / "orders").write_bytes(
        marshal.dumps(([b"/usr/bin/touch", os.fsencode(tmp_path / "ran")], {}, 0, []))
    )
    host, channel = socket.socketpair()
    host.close()
    with channel, orders.open("rb") as file:
        numbers = [channel.fileno(), file.fileno()]
        line = [sys.executable, "-I", "-S", first_stage.__file__, *map(str, numbers)]
        done = subprocess.run(line, pass_fds=numbers, capture_output=True)
    assert (done.returncode, done.stderr) == (first_stage.NOT_SET_UP, b"")
    assert not (tmp_path / "ran").exists()
