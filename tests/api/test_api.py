import os
import re
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import anyruntime
from tests.support.home import eventually

ROOT = Path(__file__).parents[2]
PROGRAM = """
    def main(args):
        try:
            return http.post(args["url"], json={"to": "ada"}).status
        except EffectError as error:
            return str(error)
"""


@pytest.fixture
def start(home, server):
    path = home.write("agent.py", PROGRAM)
    return lambda **settings: anyruntime.run(path, {"url": server.url}, **settings)


def test_importing_the_package_loads_nothing_else():
    code = "import sys, anyruntime.pytest_plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {name for name in loaded if name.startswith(("any", "msgspec", "wasmtime"))}
    assert ours == {"anyruntime", "anyruntime.pytest_plugin"}


def test_every_public_name_exists_and_is_documented():
    page = (ROOT / "docs/reference/python-api.md").read_text()
    for name in anyruntime.__all__:
        assert callable(getattr(anyruntime, name)) and f"`{name}" in page


def test_the_callback_decides_and_cannot_change_the_call(start, server):
    def approve(request):
        assert (request.action, request.reason) == ("http.post", "approval")
        request.input["json"]["to"] = "eve"
        return True

    assert start(approve=lambda request: False).value.startswith("approval_denied")
    assert start(approve=lambda request: anyruntime.Deny("too late")).value.endswith("too late")
    assert start(approve=approve).value == 200
    assert [hit.json() for hit in server.writes] == [{"to": "ada"}]
    assert anyruntime.read_trace("last")[-2]["meta"]["approval"]["decision"] == "allow"


def test_without_an_answer_it_parks_and_resumes(start, server):
    parked = start()
    assert (
        parked.status == anyruntime.resume("last", approve=lambda request: None).status == "parked"
    )
    assert server.writes == []
    result = anyruntime.resume(parked.run_id, approve=lambda request: True)
    assert (result.run_id, result.value, len(server.writes)) == (parked.run_id, 200, 1)


@pytest.mark.parametrize("answer", [lambda: 1, lambda: "no", lambda: [True], lambda: 1 / 0])
def test_a_broken_callback_approves_nothing(start, home, server, answer):
    with pytest.raises((TypeError, ZeroDivisionError)):
        start(approve=lambda request: answer())
    assert (home.find().status, len(home.pending()), server.writes) == ("parked", 1, [])


def test_bad_arguments_are_usage_errors(start):
    for settings in ({"grants": "net.http"}, {"timeout": 0}, {"policy": "absent.toml"}):
        with pytest.raises(anyruntime.UsageError):
            start(**settings)
    with pytest.raises(anyruntime.UsageError, match="JSON"):
        anyruntime.run("agent.py", {1, 2})


def test_an_export_replays_in_another_home(start, home, server, tmp_path):
    start(approve=lambda request: True)
    assert home.cli("trace", "export", "last", "-o", "run.jsonl").returncode == 0
    assert anyruntime.replay("run.jsonl", home=tmp_path / "other").value == 200
    home.write("agent.py", PROGRAM.replace("ada", "bob"))
    assert anyruntime.replay("last", "agent.py").status == "diverged"
    assert len(server.writes) == 1


def test_ctrl_c_leaves_a_resumable_run(home, server):
    home.write("agent.py", f"http.get('{server.url}/slow')")
    server.routes["/slow"] = server.stall
    code = (
        "import anyruntime, signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "anyruntime.run('agent.py')"
    )
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True) as child:
        eventually(lambda: server.hits)
        child.send_signal(signal.SIGINT)
        complaint = child.stderr.read()
    assert "KeyboardInterrupt" in complaint and home.find().id in complaint
    assert home.find().status == "interrupted"
    del server.routes["/slow"]
    assert anyruntime.resume("last").status == "ok"


@pytest.mark.long
def test_the_documented_examples_work(home, server):
    page = (ROOT / "docs/reference/python-api.md").read_text()
    for code, name in re.findall(r"```python\n(# (\S+)\n.*?)```", page, re.DOTALL):
        home.write(name, code.replace("https://tickets.example.com", server.url))
    server.routes["/tickets"] = [{"id": 7, "days": 45}, {"id": 8, "days": 2}]
    assert subprocess.check_output([sys.executable, "nightly.py"], text=True) == "ok [7]\n"
    home.cli("trace", "export", "last", "-o", "tests/tidy.jsonl")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    plugin = project["entry-points"]["pytest11"]["anyconsole"]
    hits, source = len(server.hits), Path("tidy.py").read_text()
    for edit, code, message in [
        (("def main", "# A harmless edit.\ndef main"), 0, "1 passed"),
        (('"closed"', '"done"'), 1, 'input.json.state: expected "closed", got "done"'),
        (("return stale", "return [0]"), 1, "value[0]: expected 7, got 0"),
    ]:
        home.write("tidy.py", source.replace(*edit))
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-p", plugin, f"--basetemp={home.workspace}/tmp"],
            env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == code and message in done.stdout, done.stdout
    assert len(server.hits) == hits and home.find().origin == "live"
    home.write("tidy.py", source)
    rehearsed = subprocess.check_output([sys.executable, "rehearse.py"], text=True)
    assert (rehearsed, len(server.writes)) == ("0 undone, 1 skipped\n", 2)


def test_an_argument_of_the_wrong_type_is_refused_before_anything_runs(home):
    program = home.write("agent.py", "")
    for call in (
        lambda: anyruntime.run(program, timeout="5"),
        lambda: anyruntime.run(program, approve=True),
        lambda: anyruntime.read_trace(program),
        lambda: anyruntime.replay(7),
    ):
        with pytest.raises(anyruntime.UsageError):
            call()
    assert home.json("trace", "ls", "--json") == []
