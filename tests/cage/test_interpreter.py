import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from anyruntime.drivers.program.cage.interpreter import GUEST, digest, ensure_interpreter, is_built
from anyruntime.model.errors import UsageError
from tests.cage.scripted import interpreter


@pytest.fixture
def builds(monkeypatch):
    """Stands a copy of the real interpreter in for the half minute that a build takes."""
    built, targets = interpreter().path, []

    def copy(target, progress, linked):
        targets.append(target)
        shutil.copyfile(built, target)

    monkeypatch.setattr("anyruntime.drivers.program.cage.interpreter.build", copy)
    return targets


def test_simultaneous_first_runs_build_once(tmp_path, builds):
    cache = tmp_path / "cache"
    assert not is_built(cache)
    with ThreadPoolExecutor() as pool:
        found = set(pool.map(ensure_interpreter, [cache] * 4))
    assert [each.path for each in found] == builds
    assert is_built(cache)
    assert cache.stat().st_mode & 0o077 == 0


def test_a_damaged_interpreter_is_built_again(tmp_path, builds):
    path = ensure_interpreter(tmp_path).path
    path.write_bytes(path.read_bytes()[:4096])
    assert not is_built(tmp_path)
    ensure_interpreter(tmp_path)
    assert builds == [path, path]


def test_damage_is_found_though_the_size_and_the_date_stand(tmp_path, builds):
    path = ensure_interpreter(tmp_path).path
    assert is_built(tmp_path)
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(before.st_size // 8)
        file.write(bytes(4096))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not is_built(tmp_path)
    ensure_interpreter(tmp_path)
    assert builds == [path, path]


def test_a_warm_start_does_not_read_the_interpreter_through(tmp_path, builds, monkeypatch):
    ensure_interpreter(tmp_path)
    monkeypatch.setattr(
        "anyruntime.drivers.program.cage.interpreter.time", SimpleNamespace(time=lambda: 0.0)
    )
    assert is_built(tmp_path)
    monkeypatch.setattr("anyruntime.drivers.program.cage.interpreter.zlib", None)
    assert is_built(tmp_path)


def test_old_builds_are_dropped(tmp_path, builds):
    for number in range(6):
        (tmp_path / f"interpreter-{number}.cwasm").touch()
    current = ensure_interpreter(tmp_path).path
    kept = [path.name for path in tmp_path.iterdir()]
    assert len(kept) == 5 and f".{current.name}.checked" in kept
    assert current.exists()


def test_a_failed_build_names_the_cause_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("anyruntime.drivers.program.cage.interpreter.WORLD", "no such syntax")
    stages = []
    with pytest.raises(UsageError, match=r"(?s)building the interpreter failed.*kernel\.wit"):
        ensure_interpreter(tmp_path, stages.append)
    assert stages == ["Building the interpreter (1/2)"]
    assert list(tmp_path.iterdir()) == []


def test_the_digest_follows_the_kernel_and_not_the_bundled_programs(tmp_path, monkeypatch):
    original = digest()
    guest = shutil.copytree(GUEST, tmp_path / "guest")
    monkeypatch.setattr("anyruntime.drivers.program.cage.interpreter.GUEST", guest)
    (guest / "programs").mkdir(exist_ok=True)
    (guest / "programs" / "new@v1.py").write_text("pass")
    assert digest() == original
    (guest / "door.py").write_text("pass")
    assert digest() != original
