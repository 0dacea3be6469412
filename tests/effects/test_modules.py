import pytest

from anyruntime.drivers import starts
from anyruntime.model import limits
from anyruntime.model.errors import UsageError
from tests.support.steps import program


def test_versions_are_exact_and_a_file_beats_a_folder(home):
    home.write("a@v1.py", "name = 'file'")
    home.write("a@v1/program.py", "name = 'folder'")
    home.write("a@v2/program.py", "name = 'second'")
    body = "return use('a@v1').name, use('a@v2').name, use('a@v1') is use('a@v1')"
    assert home.value(program(body)) == ["file", "second", True]
    outputs = [record["output"] for record in home.effects("module.resolve")[1:]]
    assert [output["cache"] for output in outputs] == ["miss", "miss", "hit", "hit"]
    assert outputs[0]["source"] == "name = 'file'"


def test_an_alias_keeps_its_modules_to_its_own_folder(home):
    home.config(f'[aliases]\nwork = "{home.workspace / "work"}"')
    home.write("work/a@v1.py", "import helper\nnames = use('b@v1').name, helper.name")
    for folder in ("work", "."):
        home.write(f"{folder}/b@v1.py", f"name = {folder!r}")
        home.write(f"{folder}/helper.py", f"name = {folder!r}")
    home.write("c@v1.py", "")
    body = "return use('work:a@v1').names, use('b@v1').name, attempt(use, 'work:c@v1')"
    assert home.value(program(body)) == [["work", "work"], ".", "KeyError"]


def test_equal_siblings_of_two_folder_programs_are_two_modules(home):
    for name in "ab":
        home.write(f"{name}@v1/program.py", "import helper, shared")
        home.write(f"{name}@v1/helper.py", "from settings import name")
        home.write(f"{name}@v1/settings.py", f"name = {name!r}")
    home.write("shared.py", "")
    body = (
        "a, b = use('a@v1'), use('b@v1'); return a.helper.name, b.helper.name, a.shared is b.shared"
    )
    assert home.value(program(body)) == ["a", "b", True] == home.replay().value


def test_a_traceback_quotes_the_right_sibling(home):
    for name in "ab":
        home.write(f"{name}@v1/program.py", "from helper import fail")
        home.write(f"{name}@v1/helper.py", f"def fail(): raise KeyError  # in {name}")
    error = home.run(program("a, b = use('a@v1'), use('b@v1'); a.fail()")).error
    assert 'File "a@v1/helper.py"' in error["traceback"] and "# in a" in error["traceback"]


def test_a_spec_runs_from_the_programs_folder(home):
    home.write("repo/job@v3.py", "def main(args): return args")
    plan = starts.fresh(home.store, "job@v3", programs="repo", args=[1])
    assert home.execute(plan).value == [1]


def test_only_modules_inside_the_folders_resolve(home):
    home.write("notes.txt", "private")
    (home.workspace / "link@v1.py").symlink_to("notes.txt")
    (home.workspace / "loop@v1.py").symlink_to("loop@v1.py")
    home.write("../outside@v1.py", "")
    specs = ["link@v1", "loop@v1", "../outside@v1", "./../outside", "notes.txt", "x:a@v1", "a", ""]
    specs.append("x" * 5000 + "@v1")
    assert home.value(program("return [attempt(use, s) for s in S]", S=specs)) == ["KeyError"] * 9


@pytest.mark.parametrize(
    "content",
    [b"# coding: hex\n", b"# coding: utf-7\nx = '+2AA-'", b"#" * (limits.SOURCE_BYTES + 1)],
    ids=["no text codec", "lone surrogate", "too large"],
)
def test_a_source_that_cannot_be_read_is_a_typed_error(home, content):
    (home.workspace / "odd@v1.py").write_bytes(content)
    assert home.value(program("return attempt(use, 'odd@v1')")) == "ValueError"
    with pytest.raises(UsageError, match="cannot read"):
        home.execute(starts.fresh(home.store, "odd@v1.py"))


@pytest.mark.parametrize("files", [False, True])
def test_sys_path_reaches_the_folders_below_the_program_and_no_others(home, files):
    home.write("app/my-lib/helper.py", "from kit import part\nNAME = part.NAME")
    home.write("app/src/kit/part.py", "NAME = 'part'")
    home.write("above.py", "")
    source = """
        import os, sys
        from pathlib import Path
        sys.path.insert(0, os.path.join(os.path.dirname(os.path.abspath(__file__)), "my-lib"))
        sys.path += [str(Path(__file__).parent / "src"), str(Path(__file__).parent / "..")]
        import helper
        print(helper.NAME)
        import above
    """
    home.write("app/run.py", source)
    result = home.execute(starts.fresh(home.store, "app/run.py", files=files))
    assert home.person.prints == ["part"], result.error
    assert "sys.path has ..," in result.error["message"]
    assert home.replay().error == result.error
