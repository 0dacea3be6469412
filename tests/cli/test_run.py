import json
import os
import signal

import pytest

from anyruntime.drivers import starts
from anyruntime.store.runs import select_runs
from tests.support.home import eventually
from tests.support.steps import program

SOURCE = "def main(args):\n    text = '''é\n'''\n\n    return text\n"


def test_one_line_of_result_with_prints_kept_apart(home):
    home.write("agent.py", program("print('a\\x1b[2K'); bao.status('Busy'); return args"))
    done = home.cli("run", "agent.py", "--args", '{"é": "\\u202e"}')
    (line,) = done.stdout.splitlines()
    result = json.loads(line)
    assert list(result) == ["status", "traceRef", "durationMs", "fuelUsed", "value", "error"]
    assert (done.returncode, result["value"], result["error"]) == (0, {"é": "\u202e"}, None)
    assert line.isascii() and result["traceRef"] == home.find().id
    assert done.stderr == "a\\x1b[2K\nstatus: Busy\n"


def test_a_failure_exits_1_and_a_divergence_4(home):
    home.write("agent.py", "now()\n1 / 0\n")
    error = home.json("run", "agent.py", code=1)["error"]
    assert error["type"] == "ZeroDivisionError" and '"agent.py", line 2' in error["traceback"]
    home.write("agent.py", "uuid4()")
    assert home.json("replay", "last", "--program", "agent.py", code=4)["status"] == "diverged"
    assert home.json("fork", "last", "--at", "1")["status"] == "ok"


@pytest.mark.parametrize(
    ("work", "limit", "error_type"),
    [
        ("while True: pass", {"fuel": 50_000_000}, "FuelExhausted"),
        ("hoard = [bytearray(2**20) for _ in range(999)]", {"memory": 200}, "MemoryError"),
        ("while True: pass", {"timeout": 0.5}, "Timeout"),
        ("effect('sleep', {'seconds': 300})", {"timeout": 0.5}, "Timeout"),
    ],
)
def test_a_limit_ends_the_run_with_a_typed_error_and_a_whole_trace(home, work, limit, error_type):
    result = home.run(f"with span('work'):\n    {work}", **limit)
    assert (result.status, result.error["type"]) == ("error", error_type)
    records = home.records()
    assert records[-1]["error"] == result.error and home.find().error_type == error_type
    phases = [record["phase"] for record in records if record["kind"] == "span"]
    assert phases == ["begin", "end"] or (error_type == "Timeout" and not phases)
    assert home.replay().error["type"] == error_type


@pytest.mark.parametrize(
    "content",
    [
        SOURCE.encode("utf-8-sig"),
        SOURCE.replace("\n", "\r\n").encode("utf-8-sig"),
        SOURCE.replace("    ", "\t").rstrip().encode(),
        b"#!/usr/bin/env python\n# -*- coding: latin-1 -*-\n" + SOURCE.encode("latin-1"),
    ],
    ids=["bom", "crlf", "tabs", "declared"],
)
def test_a_program_as_people_save_it(home, content):
    (home.workspace / "my agént (1)").write_bytes(content)
    assert home.execute(starts.fresh(home.store, "my agént (1)")).value == "é\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["run", "absent.py"], "is not a file"),
        (["run", "absent@v1"], "no module absent@v1"),
        (["run", "wide.py"], "save it as UTF-8"),
        (["run", "agent.py", "--args", "{'a': 1}"], "--args is not valid JSON"),
        (["run", "agent.py", "--args", "[NaN]"], "not a JSON number"),
        (["run", "agent.py", "--timeout", "nan"], "--timeout"),
        (["run", "agent.py", "--policy", "agent.py"], "not valid TOML"),
        (["run", "agent.py", "--grant", "*.x"], "--grant"),
        (["run", "agent.py", "--unmatched", "live"], "add --mock"),
        (["resume", "last"], "no runs yet"),
        (["replay", os.fsdecode(b"\xff")], "UTF-8"),
    ],
)
def test_bad_usage_exits_2_and_starts_nothing(home, arguments, complaint):
    home.write("agent.py", "pass")
    (home.workspace / "wide.py").write_bytes(SOURCE.encode("utf-16"))
    done = home.cli(*arguments)
    assert (done.returncode, done.stdout) == (2, "") and complaint in done.stderr
    assert not select_runs(home.store)


def test_send_and_a_soft_stop_are_mail(home):
    body = "first = mailbox.drain(wait=True); print('ready'); return first + mailbox.drain(True)"
    assert home.run(program(body)).status == "parked"
    assert "once resumed" in home.cli("send", "last", "héllo").stderr
    process = home.start("resume", "last", "--on-ask", "wait")
    assert process.stderr.readline() == "ready\n"
    assert home.cli("stop", "last").returncode == 0
    value = json.loads(process.communicate()[0])["value"]
    assert value == [{"kind": "inject", "text": "héllo"}, {"kind": "break", "hard": False}]
    assert home.cli("send", "last", "late").returncode == 2
    assert home.replay().value == value


ENDLESS = """
    http.post(U)
    with span("loop"):
        while http.get(U).text != "enough":
            try:
                print("working")
                effect("sleep", {"seconds": 0.02})
            except BaseException:
                pass
    return "finished"
"""


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGHUP", "closed pipe", "stop --hard"])
def test_an_ended_run_can_be_resumed(home, server, ending):
    home.allow("http.post")
    agent = home.write("agent.py", program(ENDLESS, U=server.url))
    process = home.start(
        "run", agent, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    )
    eventually(lambda: len(server.hits) > 2)
    if ending == "closed pipe":
        process.stdout.close()
        process.stderr.close()
        process.stdout = process.stderr = None
    elif ending == "stop --hard":
        home.cli("stop", "last", "--hard")
    else:
        process.send_signal(getattr(signal, ending))
    assert process.wait(60) == 130
    if process.stdout:
        assert json.loads(process.stdout.read())["error"]["type"] == "Interrupted"
    assert home.find().status == "interrupted" and home.records()[-1]["interrupted"]
    server.routes["/"] = "enough"
    assert home.resume().value == "finished" and len(server.writes) == 1


def test_a_scripts_own_option_is_shown_its_place(home):
    done = home.cli("run", home.write("agent.py", ""), "--limit", "3")
    assert done.returncode == 2 and "anyconsole run agent.py -- --limit" in done.stderr
    assert "write: anyconsole run agent.py" in home.cli("agent.py").stderr
