"""Write tests/trace/releases/VERSION from today's code: python -m scripts.record_release VERSION"""

import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import anyruntime
from anyruntime.client import Client
from anyruntime.places import Places

RELEASES = Path(__file__).parent.parent / "tests/trace/releases"
WORKSPACE = "/example"
NOTES = """\
import random


@span(kind="mutator")
def save(key, value):
    effect("config.set", {"key": key, "value": value})


def main(args):
    print("héllo " * 300)
    size = len(blob.from_bytes(b"some bytes").read())
    save("first", [args["n"], size, random.random()])
    save("second", 2)
    return {"n": args["n"], "size": size}
"""


def _make_runs() -> str:
    """Returns the id of the one to export."""
    Path("notes.py").write_text(NOTES, encoding="utf-8")
    Path("edit.py").write_text('fs.write("note.txt", "after")\n')
    Path("note.txt").write_text("before")
    results = [
        anyruntime.run("notes.py", {"n": 1}, approve=lambda request: True),
        anyruntime.run("notes.py", {"n": 2}, approve=lambda it: it.input["key"] == "first" or None),
        anyruntime.run("notes.py", {"n": 3}, dry_run=True),
        anyruntime.run("edit.py", files=True, approve=lambda request: True),
    ]
    assert [result.status for result in results] == ["ok", "parked", "ok", "ok"], results
    return results[0].run_id


def _dump(store: Path) -> str:
    with closing(sqlite3.connect(store)) as connection:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        pragmas = [f"PRAGMA user_version = {version};", "PRAGMA journal_mode = WAL;\n"]
        return "\n".join([*connection.iterdump(), *pragmas])


def record(release: Path, scratch: Path) -> None:
    workspace = scratch / "workspace"
    workspace.mkdir()
    own_paths = (scratch.name, str(RELEASES.parents[2]), f'"{Path.home()}"')
    os.environ |= {
        "ANYCONSOLE_CACHE": str(Places.find().cache),
        "ANYCONSOLE_HOME": str(scratch / "home"),
        "HOME": str(workspace / "home"),
        "LOGNAME": "user",
    }
    with chdir(workspace):
        exported = _make_runs()
    places = Places.find()
    with Client(places) as client:
        export = "".join(client.history.export(client.runs.find(exported)))
    shutil.rmtree(release, ignore_errors=True)
    shutil.copytree(places.blobs, release / "blobs", copy_function=shutil.copyfile)
    dumps = {"store.sql": _dump(places.store), "history.sql": _dump(places.data / "history.db")}
    for name, text in {"export.jsonl": export, **dumps}.items():
        portable = text.replace(str(workspace), WORKSPACE)
        for path in own_paths:
            assert path not in portable and path.encode().hex().upper() not in portable, path
        (release / name).write_text(portable, encoding="utf-8")


if __name__ == "__main__":
    (version,) = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        record(RELEASES / version, Path(folder).resolve())
