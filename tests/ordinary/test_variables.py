"""A variable that a script asks for: hidden and said to be, or passed with --env."""

import json

from tests.support.programs import require
from tests.support.steps import approve, program

SCRIPT = 'import os\nopen(os.getenv("REPO", "a") + ".txt", "w").close()\n'


def test_the_card_the_plan_and_the_receipt_name_a_hidden_variable(home):
    home.write("agent.py", SCRIPT)

    def said(*words):
        done = home.cli(*words, env={"REPO": "b"})
        return " ".join((done.stdout + done.stderr).split())

    said("run", "agent.py", "--files", "--dry-run")
    plan = said("apply", "last")
    said("run", "agent.py", "--files")
    for text in (plan, said("pending"), said("trace", "show", "last")):
        assert text.count("REPO was hidden") == 1 and "--env REPO" in text

    passed = home.cli("run", "agent.py", "--files", "--env", "REPO", env={"REPO": "b"})
    assert json.loads(passed.stdout)["status"] == "parked" and "hidden" not in passed.stderr
    assert [hold.question.input["path"] for hold in home.pending()] == ["a.txt", "b.txt"]


def test_allowed_variables_are_in_a_copy_and_a_command_gets_them_unasked(home, monkeypatch):
    require("bash")
    for name in ("PASSED", "ALLOWED", "HIDDEN", "GITHUB_TOKEN"):
        monkeypatch.setenv(name, f"value of {name}")
    home.config('[env]\nallow = ["ALLOWED", "UNSET"]')
    body = """
        import os, subprocess
        command = "echo $PASSED,$HIDDEN,$OWN"
        env = os.environ.copy() | {"OWN": "own"}
        return os.environ.copy(), subprocess.check_output(command, shell=True, env=env, text=True)
    """
    copy, printed = home.value(program(body), approve, shell=True, env=["PASSED", "GITHUB_TOKEN"])
    assert copy == {"ALLOWED": "value of ALLOWED", "PASSED": "value of PASSED"}
    assert printed == "value of PASSED,,own\n"
    assert home.effects("sh.run")[0]["input"]["env"] == {"OWN": "own"}
