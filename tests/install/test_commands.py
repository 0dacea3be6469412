"""The commands that need more of an install than its modules: uv, the hook, the bundled undo."""

import json
import os

from anyconsole.cli.main import cli
from tests.mcp.notes import Notes
from tests.mcp.scenes import HELLO, command_of
from tests.support.agents.stand_in import StandIn, answer_of
from tests.support.home import eventually
from tests.support.packages import Wheelhouse, script_block


def test_every_command_loads(home):
    listed = home.cli("--help").stdout
    assert all(f"\n  {name} " in listed for name in cli.list_commands(None))


def test_a_script_with_a_package_is_planned_applied_and_undone(home, tmp_path, monkeypatch):
    house = Wheelhouse(tmp_path / "wheels")
    house.add("greeting", "1.0", {"greeting.py": "WORD = 'hello'"})
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(house.folder))
    notes = home.write("notes.txt", "before")
    script = "import greeting\nopen('notes.txt', 'w').write(greeting.WORD)"
    home.write("agent.py", script_block("greeting") + script)
    home.json("run", "agent.py", "--files", "--dry-run")
    applied = home.json("apply", "last", "--yes")["traceRef"]
    assert notes.read_text() == "hello"
    assert [(w["outcome"], w["via"]) for w in home.json("writes", "--json")] == [
        ("changed", "plan")
    ]
    home.json("undo", applied, code=3)
    assert home.json("approve", home.pending()[0].id, "--resume")["status"] == "ok"
    assert notes.read_text() == "before"


def test_the_relay_gates_a_call_and_the_notifier_starts(home, tmp_path):
    told = tmp_path / "told"
    home.config(f'[notify]\ncommand = ["tee", {json.dumps(str(told))}]\nevents = ["done"]')
    requests = [("initialize", HELLO), ("tools/call", {"name": "save"})]
    lines = (json.dumps({"id": n, "method": m, "params": p}) for n, (m, p) in enumerate(requests))
    server = command_of(Notes(tmp_path))
    done = home.cli("mcp", "notes", "--on-ask", "deny", "--", *server, input="\n".join(lines))
    answers = {each["id"]: each for each in map(json.loads, done.stdout.splitlines())}
    assert answers[1]["result"]["isError"]
    assert eventually(lambda: told.exists() and "is done" in told.read_text())


def test_the_hook_reaches_the_gate(home):
    agent = StandIn(home)
    agent.send("SessionStart")
    assert answer_of(agent.ask("Read", {"file_path": "a"})) == {}
