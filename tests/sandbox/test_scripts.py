"""`run --sandbox`: a script on a real Python, with the console or a result line."""

import json
import threading

import pytest

from tests.support.home import COMMAND, PATIENCE, eventually
from tests.support.packages import Wheelhouse, script_block
from tests.support.tmux import Tmux

pytestmark = pytest.mark.long


def run(lab, *words, **how):
    done = lab.cli("run", "--sandbox", *words, **how)
    return done, json.loads(done.stdout or "null")


def prints(lab):
    return [record["text"] for record in lab.records() if record["kind"] == "print"]


def test_its_output_is_on_record_and_its_exit_code_is_the_value(lab):
    lab.write(
        "agent.py",
        """
        import sqlite3, subprocess, sys
        sqlite3.connect("state.db").execute("create table a (b)")
        print(sys.argv, input())
        subprocess.run("printf 'caf\\\\351\\\\r\\\\n' >&2", shell=True)
        print("no end", end="")
        sys.exit(int(sys.argv[1]))
        """,
    )
    done, result = run(lab, "agent.py", "--", "0", "--flag", input="piped\n")
    assert (done.returncode, result["status"], result["value"]) == (0, "ok", {"exit": 0})
    assert prints(lab) == ["['agent.py', '0', '--flag'] piped", "caf\ufffd", "no end"]
    assert "no end" in done.stderr and (lab.workspace / "state.db").exists()
    (lab.workspace / "state.db").unlink()
    done, result = run(lab, "agent.py", "--", "3", input="\n")
    assert (done.returncode, result["status"], result["value"]) == (1, "error", {"exit": 3})


def test_a_hold_waits_since_it_cannot_park(lab):
    lab.server.routes["/post"] = "posted"
    lab.write("agent.py", "import requests\nprint(requests.post('https://example.org/post').text)")
    process = lab.start("run", "--sandbox", "agent.py")
    lab.cli("approve", eventually(lab.pending)[0].id)
    assert json.loads(process.communicate(timeout=PATIENCE)[0])["value"] == {"exit": 0}
    assert prints(lab) == ["posted"]


def test_its_python_is_the_active_one_or_the_workspaces(lab):
    lab.write("agent.py", "import sys; print(sys.prefix)")
    active = lab.user_home / "environments/active"
    lab.plain("python", "-m", "venv", "--without-pip", ".venv", active)
    run(lab, "agent.py", env={"VIRTUAL_ENV": active})
    assert prints(lab) == [str(active)]
    run(lab, "agent.py")
    assert prints(lab) == [str(lab.workspace / ".venv")]


def test_a_script_from_elsewhere_has_its_modules_and_hears_what_it_lacks(lab):
    lab.write("../tools/helper.py", "NAME = 'data.csv'")
    data = lab.write("../tools/data.csv", "a").resolve()
    lab.write("../tools/agent.py", f"import helper\nopen('{data.parent}/' + helper.NAME)")
    done, _ = run(lab, "../tools/agent.py")
    assert f"--read {data}" in done.stderr
    assert run(lab, "--read", data, "../tools/agent.py")[1]["status"] == "ok"


def test_declared_packages_are_installed_as_wheels_and_run_only_inside(lab):
    wheels, outside = Wheelhouse(lab.top / "wheels"), lab.top / "ran outside"
    hook = f"import os; os.path.exists('{lab.top}/wheels') and open('{outside}', 'w')\n"
    scripts = "[console_scripts]\ngreet = greeter:main\n"
    files = {"greeter.py": "def main(): print('hello')", "hook.pth": hook}
    wheels.add("greeter", "1.0", files, entry_points=scripts)
    wheels.add("extra", "1.0", {"extra.py": ""})
    (wheels.folder / "source-1.0.tar.gz").touch()
    source = "import extra, greeter, os\n"
    source += "os.system(f'greet; touch {greeter.__file__} 2>&-; echo $?')"
    lab.write("agent.py", script_block("greeter") + source)
    env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels.folder, "UV_NO_CONFIG": "1"}
    for is_first in (True, False):
        done, _ = run(lab, "--with", "extra", "agent.py", env=env)
        assert prints(lab) == ["hello", "1"], done.stderr
        assert ("Installing" in done.stderr) == is_first
    assert not outside.exists()
    done, _ = run(lab, "--with", "source", "agent.py", env=env)
    assert done.returncode == 2 and "Only wheels" in done.stderr


def test_q_waits_for_the_request_that_is_under_way_and_not_for_the_script(lab):
    answer = threading.Event()
    lab.server.routes["/post"] = lambda hit: answer.wait(60) and "posted"
    lab.allow("http.post")
    source = "import urllib.request as u\nwhile True: u.urlopen('https://example.org/post', b'x')"
    line = lab.line(
        *COMMAND, "run", "--sandbox", lab.write("agent.py", source), env={"TERM": "xterm"}
    )
    with Tmux(line) as terminal:
        terminal.wait_for("under way")
        eventually(lambda: lab.server.hits)
        terminal.press("q")
        terminal.wait_for("y leave")
        terminal.press("y")
        terminal.wait_for("cut it off")
        answer.set()
        terminal.wait_for("exit=130", PATIENCE)
    assert [record["meta"]["outcome"] for record in lab.effects("http")] == ["changed"]


def test_the_console_shows_its_prints_takes_its_input_and_holds_its_write(lab):
    lab.server.routes["/post"] = "posted"
    lab.write(
        "agent.py",
        """
        import requests
        print("started")
        print(requests.post("https://example.org/post", data=input("Your name? ")).text)
        """,
    )
    line = lab.line(*COMMAND, "run", "--sandbox", "agent.py", env={"TERM": "xterm-256color"})
    with Tmux(line) as terminal:
        assert "started" in terminal.wait_for("The program asks: Your name?")
        terminal.press("Ada", "Enter")
        terminal.wait_for("example.org/post")
        assert not lab.server.hits
        terminal.press("y")
        terminal.wait_for("posted")
        eventually(lambda: lab.find().status == "ok")
    assert [hit.body for hit in lab.server.hits] == [b"Ada"]
