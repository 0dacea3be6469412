"""The first run's guide, followed in a real terminal. `make install-matrix` covers its install."""

import re
import shlex
import subprocess
from pathlib import Path

from tests.support.home import COMMAND
from tests.support.tmux import Tmux

PAGE = (Path(__file__).parents[2] / "docs/guides/first-run.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)


def words(line):
    name, *rest = shlex.split(line)
    assert name == "anyconsole"
    return rest


def approve(line, diff, file):
    before = file.read_text()
    with Tmux([*COMMAND, *words(line)]) as terminal:
        screen = terminal.wait_for("y approve")
        assert re.search(".*\n.*".join(map(re.escape, diff.splitlines())), screen), screen
        assert file.read_text() == before
        terminal.press("y")
        terminal.wait_for("✓ ok")
        terminal.press("q")
        terminal.wait_for("exit=0")


def test_the_write_is_approved_listed_and_undone(home):
    _install, make_list, run, writes, undo = blocks("sh")
    (script,), (diff, opposite) = blocks("python"), blocks("diff")
    subprocess.run(make_list, shell=True, check=True)
    home.write("tidy.py", script)
    todo = home.workspace / "todo.txt"
    original = todo.read_text()

    approve(run, diff, todo)
    assert todo.read_text() == "buy milk\nwater the plants\n"
    assert re.search("changed .* Write todo.txt", home.cli(*words(writes)).stdout)
    with Tmux([*COMMAND, *words(writes)]) as terminal:
        assert re.match("Write todo.txt\n  .{10,78}\n", screen := terminal.wait_for("exit=0"))
        assert " · changed · " in screen
    approve(undo, opposite, todo)
    assert todo.read_text() == original
