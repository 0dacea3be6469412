"""A kill just before a whole new file is moved into place leaves its draft, until we are back."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import control

DIES_AT_THE_MOVE = """
import os, runpy, signal, sys

def die(event, arguments):
    if event == "os.rename" and arguments[1] == "note":
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(die)
runpy.run_module("anyconsole", run_name="__main__")
"""
ANOTHERS_DRAFT = ".anyconsole-01234567-0123456789abcdef"


@pytest.fixture(autouse=True)
def _files(home):
    home.allow("fs.*")
    home.write("agent.py", "fs.write('d/note', 'new')")
    home.write("d/note", "old")
    home.write(f"d/{ANOTHERS_DRAFT}", "")


def killed(home, *words):
    done = subprocess.run([sys.executable, "-c", DIES_AT_THE_MOVE, *words], capture_output=True)
    assert done.returncode == -signal.SIGKILL, done.stderr
    assert len(os.listdir("d")) == 3
    return home.find().id


def assert_tidy(text):
    assert (sorted(os.listdir("d")), Path("d/note").read_text()) == ([ANOTHERS_DRAFT, "note"], text)


@pytest.mark.parametrize("options", [[], ["--no-snapshot"]])
def test_a_resume_clears_it_though_nothing_more_is_written(home, options):
    home.resume(killed(home, "run", "--files", *options, "agent.py"), control.deny)
    assert_tidy("old")
    assert (home.places.data / "history.db").exists() == (not options)


@pytest.mark.parametrize("options", [[], ["--no-snapshot"]])
def test_an_undo_clears_it(home, undo, options):
    undo(killed(home, "run", "--files", *options, "agent.py"))
    assert_tidy("old")


def test_an_undo_that_is_given_again_clears_the_draft_of_the_first(home, undo):
    run_id = home.run("fs.write('d/note', 'new')", files=True).run_id
    killed(home, "undo", run_id)
    undo(run_id)
    assert_tidy("old")
