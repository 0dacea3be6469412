"""The same script under plain Python and in the cage: the same output, and the same files left."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import require
from tests.support.steps import approve

SCRIPTS = Path(__file__).parent / "scripts"
WORDS = ["--word", "it's"]
FILES = {
    "saved.csv": "\ufeffnäme,size\r\n\r\nold\rmac\r\n".encode(),
    "data.bin": bytes(range(256)),
    "notes/a.txt": b"first\nsecond\n",
    "notes/inner/plugin.py": b"NAME = __name__\n",
}


def lay_out(folder, source):
    for name, content in (FILES | {"agent.py": source.encode()}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    os.utime(folder / "data.bin", (0, 1234.5))
    (folder / "link").symlink_to("notes")


def left_in(folder):
    return {
        str(path.relative_to(folder)): (
            oct(path.lstat().st_mode),
            path.is_file() and path.read_bytes(),
        )
        for path in folder.rglob("*")
    }


@pytest.fixture
def under_python(home, tmp_path):
    """Lays the files out twice, and gives a script's source, output and files left."""

    def run(name):
        source, folder = (SCRIPTS / name).read_text(), tmp_path / "plain"
        lay_out(folder, source), lay_out(home.workspace, source)
        command = [sys.executable, "-B", "-X", "utf8", "agent.py", *WORDS]
        printed = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout
        return source, printed.decode().splitlines(), left_in(folder)

    umask = os.umask(0o022)
    yield run
    os.umask(umask)


def printed_by(home):
    prints = (record["text"] for record in home.records() if record["kind"] == "print")
    return "\n".join(prints).splitlines()


@pytest.mark.parametrize(
    ("script", "option"),
    [("reading_and_writing.py", "files"), ("folders.py", "files"), ("commands.py", "shell")],
)
@pytest.mark.long
def test_parked_at_every_write_it_does_what_python_does_and_replays(
    home, under_python, script, option
):
    require("bash")
    source, printed, files = under_python(script)
    result = home.run(source, argv=WORDS, **{option: True})
    while result.status == "parked":
        (hold,) = home.pending()
        approve(home.store, hold)
        result = home.resume()
    assert result.error is None, result.error.get("traceback")
    assert printed_by(home) == printed
    assert left_in(home.workspace) == files

    if script == "reading_and_writing.py":
        written = [record["input"]["path"] for record in home.effects("fs.write")]
        assert [written.count(name) for name in ("out.txt", "run.log", "unclosed.txt")] == [1] * 3
    assert home.replay().status == "ok"
    assert (printed_by(home), left_in(home.workspace)) == (printed, files)


@pytest.mark.parametrize("script", ["reading_and_writing.py", "folders.py"])
def test_a_dry_run_sees_its_own_writes_and_makes_none(home, under_python, script):
    source, printed, _ = under_python(script)
    before = left_in(home.workspace)
    result = home.run(source, files=True, dry_run=True)
    assert result.error is None, result.error.get("traceback")
    assert left_in(home.workspace) == before
    assert printed_by(home) == printed
