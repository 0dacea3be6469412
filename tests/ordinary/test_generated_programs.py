"""For any program that changes files, the cage leaves what Python leaves, or fails loudly."""

import os

import pytest

from tests.support.file_programs import KEY, POLICY, generate, tree_of

SEEDS = int(os.environ.get("ANYCONSOLE_TEST_SEEDS", "12"))


@pytest.fixture(autouse=True)
def _usual_umask():
    umask = os.umask(0o022)
    yield
    os.umask(umask)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_it_leaves_the_tree_that_python_leaves_or_stops_and_names_the_sandbox(
    home, tmp_path, monkeypatch, seed
):
    monkeypatch.setenv("GITHUB_TOKEN", KEY)
    home.policy(POLICY)
    program = generate(seed)
    program.lay_out(home.workspace)
    result = home.run(program.source, files=True)
    printed = home.person.prints
    if result.error and "--sandbox" in result.error["message"]:
        program = program.cut_after(len(printed))
    else:
        expected = "PermissionError" if program.is_refused else None
        assert (result.error or {}).get("type") == expected, result.error
    # A dropped file is refused after its step has ended, so the step still prints.
    in_python = program.run_under_python(tmp_path / "plain")
    assert printed[: len(in_python)] == in_python
    left, left_by_python = tree_of(home.workspace), tree_of(tmp_path / "plain")
    del left["agent.py"], left_by_python["agent.py"]
    assert left == left_by_python
    assert KEY.encode() not in home.stored_bytes()
