import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cage.scripted import STARTED, Run, run, run_main

STUBBORN = """
while True:
    try:
        effect("ready")
        while True:
            pass
    except BaseException:
        print("caught")
    finally:
        print("finally")
"""
# The way to the interpreter's own modules that needs neither an import nor a builtin.
BY_SUBCLASSES = """
importer = next(c for c in object.__subclasses__() if c.__name__ == "BuiltinImporter")
posix, _io, _socket = (importer.load_module(name) for name in ("posix", "_io", "_socket"))
"""


def test_a_run_opens_with_the_wiring_and_the_source():
    assert run("pass").calls == [
        ("runtime.get", {"key": "shell"}),
        ("module.resolve", {"spec": "agent.py", "frm": None}),
    ]


def test_fuel_ends_a_program_that_catches_everything():
    finished = run(STUBBORN, {"ready": None}, fuel=10**8)
    assert finished.error["type"] == "FuelExhausted"
    assert (finished.fuel_used, finished.prints) == (10**8, [])


def test_fuel_can_be_read_inside_the_door():
    metered = Run("def main(): return [effect('gauge'), sum(range(10**5)), effect('gauge')]")
    metered.answers["gauge"] = lambda payload: metered.cage.fuel_remaining()
    before, _, after = metered.start().value
    assert 10**11 > before > after + 10**5 > 10**11 - metered.fuel_used


@pytest.mark.parametrize(
    "source",
    [
        "bytearray(2**30)",
        "x = []\nwhile True: x.append(bytes(1000))",
        "x = None\nwhile True: x = (x,)",
        "x = bytearray(8 * 2**20)\neffect('large')",
    ],
)
def test_memory_is_bounded(source):
    error = run(source, {"large": "x" * 2**24}, memory_mib=48).error
    assert error["type"] == "MemoryError"
    assert "--memory" in error["message"]


def test_a_limit_below_the_interpreter_itself_is_a_memory_error():
    assert run("pass", memory_mib=1).error["type"] == "MemoryError"


@pytest.mark.parametrize("source", ["def f(): f()\nf()", "import json; json.loads('[' * 200000)"])
def test_endless_recursion_is_a_typed_error(source):
    assert run(source).error["type"] == "RecursionError"


def test_an_interruption_ends_one_cage_and_no_other():
    spinning, waiting = threading.Event(), threading.Event()
    stopped = Run(STUBBORN, {"ready": lambda payload: spinning.set()})
    other = Run("def main(): return effect('wait')", {"wait": lambda payload: waiting.wait(30)})
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(stopped.start), pool.submit(other.start)]
        assert spinning.wait(30)
        stopped.cage.interrupt()
        waiting.set()
    assert runs[0].result().error["type"] == "Interrupted"
    assert stopped.prints == []
    assert runs[1].result().value is True


def test_an_interruption_before_the_run_lets_nothing_happen():
    early = Run("print('hello')")
    early.cage.interrupt()
    assert early.start().error["type"] == "Interrupted"
    assert early.calls == []


def test_the_door_can_end_the_run():
    halted = Run(STUBBORN)

    def door(request):
        if request.startswith("ready"):
            halted.cage.interrupt()
            return "!"
        return halted.door(request)

    assert halted.cage.run("agent.py", None, door).error["type"] == "Interrupted"
    assert halted.effects == []


def test_ctrl_c_inside_the_door_reaches_the_host_and_not_the_program():
    def press(payload):
        raise KeyboardInterrupt

    interrupted = Run(STUBBORN, {"ready": press})
    with pytest.raises(KeyboardInterrupt):
        interrupted.start()
    assert interrupted.prints == []


@pytest.mark.parametrize(
    "attempt",
    [
        "open(PATH).read()",
        "open(PATH, 'w').write('x')",
        "import pathlib; pathlib.Path(PATH).read_text()",
        "import os; os.remove(PATH)",
        "import os; os.listdir('/')",
        "import sqlite3; sqlite3.connect(PATH + '.db').execute('create table t (a)')",
        BY_SUBCLASSES + "_io.FileIO(PATH).read()",
        BY_SUBCLASSES + "posix.open(PATH + '.new', posix.O_CREAT | posix.O_WRONLY)",
        "import subprocess; subprocess.run(['rm', PATH])",
        "import importlib; importlib.import_module('subprocess').run(['rm', PATH])",
        "import os; os.system('rm ' + PATH)",
        BY_SUBCLASSES + "posix.fork()",
    ],
)
def test_files_and_processes_are_out_of_reach(attempt, tmp_path):
    file = tmp_path / "diary"
    file.write_text("private")
    error = run(f"PATH = {str(file)!r}\n{attempt}").error
    assert error["type"] not in ("NameError", "StopIteration", "SyntaxError")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["private"]


@pytest.mark.parametrize(
    ("attempt", "error_type"),
    [
        ("import socket; socket.create_connection(ADDRESS)", "OSError"),
        (BY_SUBCLASSES + "_socket.socket().connect(ADDRESS)", "CageDenied"),
    ],
)
def test_the_network_is_out_of_reach(attempt, error_type):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        error = run(f"ADDRESS = {listener.getsockname()}\n{attempt}").error
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert error["type"] == error_type
    assert "http.get" in error["message"]


def test_the_hosts_environment_and_streams_are_out_of_reach(monkeypatch, capfd):
    monkeypatch.setenv("CANARY", "yellow")
    finished = run(BY_SUBCLASSES + "print(posix.environ)\nposix.write(1, b'escaped')")
    assert finished.prints[-1] == "{}"
    assert finished.error["type"] == "CageDenied"
    assert capfd.readouterr().out == ""


def test_the_hosts_packages_are_not_built_in():
    assert run("import wasmtime").error["type"] == "ModuleNotFoundError"


def test_randomness_follows_the_seed():
    draws = """
        import os, random, secrets, uuid
        return [rand(), random.Random().random(), secrets.token_hex(), str(uuid.uuid4()),
                str(uuid.uuid1()), os.urandom(1000).hex()]
    """
    first, again, other = (run_main(draws, seed=seed * 32).value for seed in ("01", "01", "02"))
    assert first == again
    assert all(ours != theirs for ours, theirs in zip(first, other, strict=True))


def test_every_build_has_the_same_hashes():
    assert run_main("return hash('a')").value == -468864544


def test_the_system_clock_stands_at_the_start_of_the_run():
    query = """
        import sqlite3
        return sqlite3.connect(":memory:").execute("select unixepoch()").fetchone()[0]
    """
    assert run_main(query).value == STARTED


def test_a_large_request_and_reply_cross_whole():
    echo = "text = 'é😀' * 10**6\nreturn effect('echo', text) == text"
    assert run_main(echo, {"echo": lambda payload: payload}).value is True


def test_an_oversized_request_never_reaches_the_door():
    polite = run("effect('echo', 'é' * 2**25)")
    assert "64 MiB" in polite.error["message"]
    direct = run("import sys; sys.modules['wit_world'].door('x' * (2**26 + 1))")
    assert "64 MiB" in direct.error["message"]
    assert polite.effects == direct.effects == []
