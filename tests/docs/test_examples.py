import json
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def args():
    command = [sys.executable, EXAMPLES / "todo_server.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
        yield ["--args", json.dumps({"url": service.stdout.readline().split()[-1]})]
        service.kill()


@pytest.fixture
def value_of(home):
    home.allow("http.*", "fs.*", "sh.run")
    return lambda name, *words: home.json("run", EXAMPLES / name, *words)["value"]


def test_agent(value_of, args):
    assert value_of("agent.py", *args) == {"reminded": 1}


@pytest.mark.long
def test_sdk_agent(home, args):
    url = json.loads(args[1])["url"]
    home.json("run", EXAMPLES / "sdk_agent.py", "--", url, code=3)
    (hold,) = home.pending()
    assert "Renew the certificate" in hold.question.input["body"]
    home.cli("approve", hold.id)
    assert home.json("resume", "last")["value"] == "I sent one reminder."


def test_report_then_history(value_of, args):
    table = "Renew the certificate,overdue\r\nWater the plants,on time\r\n"
    assert value_of("report.py", *args) == {"received": table}
    assert value_of("history.py")["http.get"] == 3


def test_cells(value_of):
    assert value_of("cells.py") == sum(n * n for n in range(1000))


def test_inbox(home):
    home.json("run", EXAMPLES / "inbox.py", code=3)
    home.cli("send", "last", "buy milk")
    home.cli("stop", "last")
    assert home.json("resume", "last")["value"] == ["buy milk"]


def test_release(value_of):
    assert [value_of("release.py", "--shell") for _ in range(2)] == ["2", "3"]
