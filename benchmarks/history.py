"""File history on a large workspace, against git."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from anyruntime.config import UserConfig
from anyruntime.environment import Environment
from anyruntime.history.recording import FileHistory
from anyruntime.model.file_changes import WORKSPACE
from anyruntime.model.options import Options
from anyruntime.stop import Stop
from anyruntime.store.journal import Journal
from benchmarks.measuring import Bench, Line, at_most, duration, medians, timed, versus
from tests.support.home import Home

FILES, CHANGED = 50_000, 100
_GIT = ("git", "-c", "user.name=u", "-c", "user.email=u@example.com", "-c", "gc.auto=0")
_MARK = b"file content "


def _path(number: int) -> Path:
    return Path(f"d{number // 1000}/e{number // 50}/f{number}")


def _git(*words: str) -> None:
    subprocess.run([*_GIT, *words], stdout=subprocess.DEVNULL, check=True)


def _lay_out() -> None:
    for path in map(_path, range(FILES)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_MARK + os.urandom(1024).hex().encode())
    # Or git would take every file for one that may have changed within the same second.
    time.sleep(1.1)
    for words in (("init", "-q"), ("add", "."), ("commit", "-qm", "all"), ("repack", "-adq")):
        _git(*words)


@contextmanager
def _run(home: Home, number: int) -> Iterator[FileHistory]:
    options = Options(program="", workspace=os.getcwd(), shell=True)
    environment = Environment(home.places, UserConfig(), options)
    with closing(FileHistory(environment, Journal(home.store, number))) as history:
        yield history


def _begin_call(history: FileHistory) -> float:
    seconds = timed(lambda: history.before("1", WORKSPACE))
    for path in map(_path, range(CHANGED)):
        with path.open("a") as file:
            file.write("x")
    return seconds


def _end_call(history: FileHistory) -> None:
    files, keep = history.after("1", only_reads=False)
    keep()
    assert len(files) == CHANGED


def _copies(history: FileHistory) -> int:
    query = "SELECT count(*) FROM pieces WHERE substr(data, 1, ?) = ?"
    return int(history.keeper.contents._execute(query, len(_MARK), _MARK).fetchone()[0])


def measure(bench: Bench) -> Iterator[Line]:
    with bench.home() as home:
        os.mkdir("workspace")
        os.chdir("workspace")
        _lay_out()
        with _run(home, 1) as history:
            first = timed(lambda: history.start(str, Stop()))
            yield Line(f"The first snapshot of {FILES:,} files of 2 KB", duration(first))
            before, after, git = medians(
                9,
                before=lambda: _begin_call(history),
                after=lambda: timed(lambda: _end_call(history)),
                git=lambda: timed(lambda: _git("status")),
            ).values()
            copies = _copies(history)
        measure = f"Finding and keeping a call's {CHANGED} changes, against `git status`"
        yield at_most(3, after / git, measure, versus(after, git))
        measure = "The same, with the scan before the call that sets a person's edits apart"
        yield Line(measure, versus(before + after, git), f"{(before + after) / git:.2f}")
        with _run(home, 2) as history:
            second = timed(lambda: history.start(str, Stop()))
            again = _copies(history) - copies
        result = f"{again} files, in {duration(second)}"
        yield Line("What a second run copies again", result, "", "0", again == 0)
