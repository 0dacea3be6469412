"""A script that fails for what the cage lacks ends with the cause, and the command to use."""

import json

import pytest

from tests.support.steps import approve


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import smtplib; smtplib.SMTP('localhost')", "socket"),
        ("import sys, socket\ntry: socket.socket()\nexcept OSError: sys.exit('down')", "socket"),
        ("import subprocess; subprocess.run(['true'])", "subprocess"),
        ("import multiprocessing; multiprocessing.Pool()", "subprocess"),
        ("import asyncio; asyncio.run(asyncio.create_subprocess_exec('true'))", "subprocess"),
        ("import ctypes", "compiled_code"),
        ("import sqlite3; sqlite3.connect('state.db')", "files"),
        ("import queue; queue.Queue().get()", "threads"),
        ("import socket\ntry: socket.socket()\nexcept OSError: pass\n1 / 0", None),
        ("import not_declared", None),
    ],
)
def test_the_cause_is_on_the_result_and_on_the_record(home, source, cause):
    advice = home.run(source).error.get("sandbox")
    assert (advice and advice["cause"]) == cause
    assert home.records()[-1]["error"].get("sandbox") == advice


def test_a_server_that_was_never_waited_for_is_the_cause(home):
    source = "import subprocess\nserver = subprocess.Popen(['true'])\nserver.kill()\n1 / 0"
    assert home.run(source, approve, shell=True).error["sandbox"]["cause"] == "subprocess"


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ([], []),
        (["--dry-run"], ["--on-ask", "queue"]),
        (["--on-ask=queue"], ["--on-ask", "queue"]),
        (["--on-ask=deny"], ["--on-ask", "deny"]),
    ],
)
def test_the_last_line_is_the_command_with_the_runs_own_options(home, given, kept):
    home.write("my agent.py", "import socket; socket.socket()")
    rules = home.write("rules.toml", "")
    options = ["--env", "A", "--guard", "--max-cost", "0.0", "--policy", str(rules)]
    done = home.cli("run", "my agent.py", "--files", *given, *options, "--", "-n", "it's")
    words = " ".join(options + kept)
    command = f"""anyconsole run --sandbox 'my agent.py' {words} -- -n 'it'"'"'s'"""
    assert done.stderr.splitlines()[-1] == f"It needs a socket. Run it in the sandbox: {command}"
    assert json.loads(done.stdout)["error"]["sandbox"]["command"] == command
