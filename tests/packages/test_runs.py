"""A run's lock: how it is declared, recorded, and fetched again."""

import json
import shutil

import pytest

import anyruntime
from anyruntime.model.errors import UsageError
from anyruntime.store.runs import beginning_of
from tests.support.packages import script_block
from tests.support.steps import approve

VERSION = "import greeter\ndef main():\n    return greeter.VERSION\n"


def add_greeter(wheels, version, extra=""):
    source = f"import helper\nVERSION = {version!r}\n{extra}"
    wheels.add("helper", "1.0", {"helper.py": ""})
    return wheels.add("greeter", version, {"greeter/__init__.py": source}, requires=["helper"])


def empty_the_cache(home):
    (folder,) = home.places.cache.glob("packages-*")
    shutil.rmtree(folder)


def test_each_way_to_declare_and_the_lock_on_record(home, wheels):
    add_greeter(wheels, "1.0")
    add_greeter(wheels, "2.0")
    assert home.value(script_block("greeter<2") + VERSION) == "1.0"
    lock = beginning_of(home.store, home.find()).packages
    assert lock["requested"] == ["greeter<2"]
    assert [(r["name"], r["version"], r["requiredBy"]) for r in lock["releases"]] == [
        ("greeter", "1.0", []),
        ("helper", "1.0", ["greeter"]),
    ]
    assert [r["effect"] for r in home.effects()] == ["kernel.boot", "runtime.get", "module.resolve"]

    home.write("agent.py", VERSION)
    home.write("needs.txt", "greeter<2\n")
    first = home.cli("run", "agent.py", "--with", "Greeter")
    assert json.loads(first.stdout)["value"] == "2.0"
    assert "Resolving packages" in first.stderr and "Compiling greeter==2.0" in first.stderr
    shutil.rmtree(wheels.folder)
    again = home.cli("run", "agent.py", "--requirements", "needs.txt")
    assert json.loads(again.stdout)["value"] == "1.0" and "packages" not in again.stderr
    assert anyruntime.run("agent.py", packages=["Greeter"]).value == "2.0"
    assert anyruntime.run("agent.py", requirements="needs.txt").value == "1.0"
    with pytest.raises(UsageError, match="packages is a list"):
        anyruntime.run("agent.py", packages="greeter")


def test_resume_replay_and_fork_fetch_the_recorded_lock(home, wheels, server):
    add_greeter(wheels, "1.0")
    sends = f"{VERSION}http.post({server.url!r}, json=greeter.VERSION)\n"
    parked = home.run(script_block("greeter") + sends)
    assert parked.status == "parked"
    add_greeter(wheels, "2.0")
    for again in (
        lambda: home.resume(decide=approve),
        home.replay,
        lambda: home.fork(2, parked.run_id, decide=approve),
    ):
        empty_the_cache(home)
        assert again().value == "1.0"
    assert [hit.json() for hit in server.writes] == ["1.0", "1.0"]

    newer = home.write("newer.py", script_block("greeter>=2") + sends)
    assert home.fork(2, parked.run_id, str(newer), approve).value == "2.0"
    assert home.replay().value == "2.0"


def test_a_replay_elsewhere_fetches_the_lock_or_says_what_is_wrong(home, wheels, tmp_path):
    wheel = add_greeter(wheels, "1.0")
    home.value(VERSION, packages=["greeter"])
    export = tmp_path / "run.jsonl"
    export.write_text(home.cli("trace", "export", "last").stdout)

    def replay_elsewhere():
        empty_the_cache(home)
        shutil.rmtree(tmp_path / "uv")
        return anyruntime.replay(export, home=tmp_path / "elsewhere")

    assert replay_elsewhere().value == "1.0"
    add_greeter(wheels, "1.0", extra="changed = True")
    with pytest.raises(
        UsageError, match=r"greeter==1\.0 has other files than the one that was rec"
    ):
        replay_elsewhere()
    wheel.unlink()
    with pytest.raises(UsageError, match=r"cannot fetch greeter==1\.0:"):
        replay_elsewhere()


def test_a_damaged_cache_is_filled_again(home, wheels):
    add_greeter(wheels, "1.0")
    home.value(VERSION, packages=["greeter"])
    files = list(home.places.cache.glob("packages-*/[!.]*"))
    assert len(files) == 3
    for damage in (lambda content: content[:9] + bytes(20) + content[29:], lambda content: b""):
        for file in files:
            file.write_bytes(damage(file.read_bytes()))
        assert home.value(VERSION, packages=["greeter"]) == "1.0"


def test_a_program_with_no_packages_touches_none(home, no_index):
    home.value(script_block() + "pass")
    assert beginning_of(home.store, home.find()).packages is None
    assert not list(home.places.cache.glob("packages-*"))
