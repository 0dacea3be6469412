"""Where the cage could lose or garble a file: it does what Python does, or it fails loudly."""

import os
import subprocess
import sys
import textwrap
import zipfile

import pytest

from tests.support.file_programs import POLICY, tree_of
from tests.support.packages import PURE
from tests.support.programs import require
from tests.support.steps import approve, program, rule

PRELUDE = """\
import atexit, csv, dbm.dumb, fileinput, gzip, io, logging, logging.handlers, os, shelve, shutil
import subprocess, sys, tarfile, tempfile, zipfile
from pathlib import Path
"""
LIKE_PYTHON = {
    "a zip that is never closed": """
        archive = zipfile.ZipFile("out.zip", "w")
        archive.writestr(zipfile.ZipInfo("a"), "a")
    """,
    "a zip in a function that raises": """
        def pack():
            archive = zipfile.ZipFile("out.zip", "w")
            archive.writestr(zipfile.ZipInfo("a"), "a")
            raise SystemExit(0)
        pack()
    """,
    "wrappers that are never closed": """
        class Holder:
            text = io.TextIOWrapper(open("text", "wb"))
        Holder.text.write("pending")
        rows = csv.writer(open("rows.csv", "w", newline=""))
        rows.writerow("ab")
        packed = gzip.GzipFile("a.gz", "wb", compresslevel=0, mtime=0)
        packed.write(b"packed")
    """,
    "a shelf that is never closed": """
        shelf = shelve.Shelf(dbm.dumb.open("shelf"), protocol=4, writeback=True)
        shelf["a"] = [1]
        shelf["a"].append(2)
    """,
    "a finalizer and an exit handler that save": """
        NAME = "saved"
        class Saves:
            def __del__(self, open=open, name=NAME):
                open(name, "w").write("late")
        saves, log = Saves(), open("log", "w")
        atexit.register(log.write, "at exit")
    """,
    "a command that fills an open temporary file": """
        with tempfile.NamedTemporaryFile(dir=".") as file:
            subprocess.run(["cp", "a", file.name], check=True)
            print(file.read())
    """,
    "a spooled file that is given its size": """
        with tempfile.SpooledTemporaryFile(2, "w+") as file:
            file.write("past its size"), file.seek(0)
            Path("out").write_text(file.read())
    """,
    "a command between two writes and two reads": """
        with open("a") as reader, open("out", "w") as out:
            print(reader.read().split())
            out.write("1"), out.flush()
            subprocess.run("echo more >> a; echo 2 >> out", shell=True)
            out.seek(0, os.SEEK_END), out.write("3")
            print(reader.read().split())
    """,
    "a list that a command shortens as it is read": """
        for line in open("a"):
            subprocess.run(["sed", "-i.old", "1d", "a"], check=True)
    """,
    "a command that was started before its file is removed": """
        copying = subprocess.Popen(["cp", "a", "copy"])
        if sys.platform != "wasi":
            copying.wait()  # A careless script sleeps here.
        os.remove("a")
    """,
    "a temporary file that a command finds in a list": """
        with tempfile.NamedTemporaryFile("w") as file:
            file.write("listed"), file.flush()
            Path("list").write_text(file.name)
            subprocess.run("xargs cat < list > out", shell=True)
        os.remove("list")
    """,
    "a command under the script's umask": """
        os.umask(0o077)
        subprocess.run(["touch", "made"])
    """,
    "the folder above a link": """
        Path("deep/../conf").write_text("in sub")
        print(os.path.relpath(os.path.realpath("deep/../conf")))
    """,
    "a temporary file in place of a link, and of a wider mode": """
        for name in ("link", "a"):
            descriptor, temporary = tempfile.mkstemp(dir=".")
            os.write(descriptor, b"new"), os.close(descriptor)
            os.utime(temporary, (5, 5))
            os.replace(temporary, name)
            print(os.stat(name).st_mtime)
    """,
    "a temporary file that stays in a spool": """
        with tempfile.NamedTemporaryFile("w", dir="sub/deep", delete=False) as file:
            file.write("job")
        os.rename("sub/deep", "spool")
        os.rename(next(Path("spool").iterdir()), "job")
    """,
    "a file that is edited in place": """
        os.chmod("a", 0o700)
        for line in fileinput.input("a", inplace=True):
            print(line.upper(), end="")
    """,
    "two log handlers on one file, one of which rotates another": """
        log = logging.getLogger("a")
        log.addHandler(logging.FileHandler("log")), log.addHandler(logging.FileHandler("log"))
        log.addHandler(logging.handlers.RotatingFileHandler("turned", maxBytes=8, backupCount=2))
        for number in range(5):
            log.warning("line %d", number)
    """,
    "links that lead nowhere": """
        os.rename("link", "a"), os.rename("deep", "sub/deep/astray")
        for name in ("a", "sub/deep/astray"):
            try:
                open(name, "w")
            except OSError as error:
                print(error.strerror, os.path.exists(name))
    """,
    "a name that ends in a slash": """
        for act in (shutil.move, shutil.copy, os.rename):
            try:
                act("a", "absent/")
            except OSError:
                print("refused")
    """,
    "a name that ends in a dot": """
        os.mkdir("empty")
        to_b, from_a = lambda name: os.rename(name, "b"), lambda name: os.rename("a", name)
        onto = lambda name: os.rename("sub", name)
        for act in (os.remove, os.rmdir, to_b, from_a, onto, lambda name: open(name, "w")):
            for name in ("a/.", "link/.", "absent/.", "empty/.", "empty/./", "sub/deep/.."):
                try:
                    act(name)
                except OSError:
                    print("refused")
        shutil.rmtree("sub/.", ignore_errors=True)
    """,
    "a copy onto itself through a link": """
        try:
            shutil.copy("a", "link")
        except shutil.SameFileError:
            print("the same")
    """,
}


def lay_out(folder):
    (folder / "sub/deep").mkdir(parents=True)
    (folder / "locked").mkdir()
    (folder / "a").write_text("one\ntwo\n")
    (folder / "link").symlink_to("a")
    (folder / "deep").symlink_to("sub/deep")


def run(home, source, **settings):
    lay_out(home.workspace)
    home.policy(POLICY + rule("sh.run", "allow"))
    return home.run(PRELUDE + textwrap.dedent(source), approve, shell=True, **settings)


@pytest.mark.parametrize("source", LIKE_PYTHON.values(), ids=LIKE_PYTHON)
def test_it_does_what_python_does(home, tmp_path, source):
    require("bash")
    result = run(home, source)
    assert result.error is None, result.error.get("traceback")
    lay_out(plain := tmp_path / "plain")
    (plain / "agent.py").write_text((home.workspace / "agent.py").read_text())
    printed = subprocess.check_output(
        [sys.executable, "-I", "-S", "agent.py"], cwd=plain, text=True
    )
    assert home.person.prints == printed.splitlines()
    for folder in (home.workspace, plain):
        (folder / "shelf.bak").unlink(missing_ok=True)  # Its age differs between Pythons.
    assert tree_of(home.workspace) == tree_of(plain)
    assert home.replay().status == "ok"


def test_a_zip_is_whole_though_the_script_failed(home):
    source = """
        def pack():
            archive = zipfile.ZipFile("out.zip", "w")
            archive.writestr("a", "kept")
            1 / 0
        pack()
    """
    assert run(home, source).error["type"] == "ZeroDivisionError"
    assert zipfile.ZipFile(home.workspace / "out.zip").read("a") == b"kept"


@pytest.mark.parametrize(
    "source",
    [
        'open("locked/a", "w").write(open("a").read()); os.remove("a")',
        'copy = open("locked/a", "w"); copy.write("x"); Path("a").write_text("")',
        'copy = open("locked/a", "a"); shutil.rmtree("sub", ignore_errors=True); os.remove("a")',
        'copy = open("locked/a", "w"); other = open("a", "w")',
        'copy = open("locked/a", "w"); subprocess.run(["rm", "a"])',
        'zipfile.ZipFile("locked/a.zip", "w").write("a"); os.remove("a")',
        """
        for name in ("a", "link"):
            try:
                open(f"locked/{name}", "w").write("x")
                os.remove(name)
            except Exception:
                pass
        """,
    ],
)
def test_after_a_refusal_that_the_script_cannot_hear_nothing_more_is_done(home, tmp_path, source):
    result = run(home, source)
    assert (result.status, result.error["type"]) == ("error", "PermissionError")
    assert "locked/a" in result.error["message"]
    lay_out(tmp_path / "untouched")
    (home.workspace / "agent.py").unlink()
    assert tree_of(home.workspace) == tree_of(tmp_path / "untouched")


def test_an_open_copy_is_saved_before_its_source_is_deleted_on_a_server(home, server):
    source = f"""
        from urllib.request import Request, urlopen
        with open("locked/mail", "wb") as copy:
            copy.write(urlopen({server.url!r}).read())
            urlopen(Request({server.url!r}, method="DELETE"))
    """
    assert (run(home, source).error["type"], server.writes) == ("PermissionError", [])


def test_a_refusal_that_is_heard_ends_nothing_and_one_in_a_cell_ends_the_cell(home):
    source = """
        try:
            Path("locked/a").write_text("x")
        except PermissionError:
            cell = subcell('open("locked/a", "w").write("x"); fs.write("a", "")', "1")
            Path("after").write_text(cell["error"]["type"])
    """
    assert run(home, source).status == "ok"
    assert (home.workspace / "after").read_text() == "PermissionError"
    assert (home.workspace / "a").read_text() == "one\ntwo\n"


@pytest.mark.parametrize(("name", "mode"), [("a", "r+"), ("new", "x")])
def test_what_the_user_wrote_during_a_park_is_not_wiped(home, name, mode):
    home.write("a", "one\n")
    home.allow("fs.*")
    source = f"with open({name!r}, {mode!r}) as file:\n    config.set('k', 1), file.write('X')"
    assert home.run(source, files=True).status == "parked"
    with open(home.workspace / name, "a") as file:
        file.write("mine\n")
    before = (home.workspace / name).read_text()
    assert "--sandbox" in home.resume(decide=approve).error["message"]
    assert (home.workspace / name).read_text() == before


@pytest.mark.parametrize(
    "source",
    [
        'shutil.copy("link", "new", follow_symlinks=False)',
        'os.chmod("a", 0o4755)',
        """
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
            archive.add("link", "new")
        tarfile.open(fileobj=io.BytesIO(packed.getvalue())).extractall()
        """,
        """
        with open("a", "rb", buffering=0) as file:
            file.read(2)
            subprocess.run(["sed", "-i.old", "s/one/three/", "a"])
            open("new", "wb").write(file.read()) if file.read(1) else None
        """,
    ],
)
def test_what_would_differ_fails_and_names_the_sandbox(home, source):
    assert "--sandbox" in run(home, source).error["message"]
    assert not os.path.lexists(home.workspace / "new")


@pytest.mark.skipif(sys.platform == "darwin", reason="its file names are always Unicode")
def test_a_name_that_is_not_utf_8_is_listed_and_is_refused_before_any_copy(home):
    (home.workspace / "old/inner").mkdir(parents=True)
    for name in (b"old/a.txt", b"old/inner/b.txt", b"old/inner/caf\xe9"):
        open(name, "w").close()
    source = """
        print(ascii(os.listdir("old/inner")), len(list(Path("old").rglob("*.txt"))))
        shutil.copytree("old", "new")
    """
    assert "--sandbox" in run(home, source).error["message"]
    assert home.person.prints == [r"['b.txt', 'caf\udce9'] 2"]
    assert not (home.workspace / "new").exists()


def test_a_link_outside_the_workspace_survives_a_script_that_resolves_it(home, tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / "dotfile").symlink_to("real")
    source = f"""
        with tempfile.NamedTemporaryFile("w", delete=False) as file:
            file.write("new")
        os.replace(file.name, os.path.realpath({str(tmp_path / "dotfile")!r}))
    """
    assert run(home, source).status == "ok"
    assert (tmp_path / "dotfile").is_symlink() and (tmp_path / "real").read_text() == "new"


@pytest.mark.parametrize("files", [False, True])
def test_source_text_does_not_decide_what_a_library_finds(home, server, files):
    source = f"""
        import requests  # "~/.netrc"
        SKIPPED = [".netrc", "_netrc"]
        print(requests.get({server.url!r}).status_code)
    """
    result = home.run(source, packages=PURE, files=files)
    assert (result.status, home.person.prints) == ("ok", ["200"])


def test_a_template_loader_finds_the_hidden_folder_that_it_was_given(home, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    home.write("../me/.config/mine/page", "text")
    body = """
        import jinja2, os
        loader = jinja2.FileSystemLoader(os.path.expanduser("~/." + "config/" + "enim"[::-1]))
        return jinja2.Environment(loader=loader).get_template("page").render()
    """
    assert home.value(program(body), approve, packages=PURE, files=True) == "text"


def test_the_fuel_of_temporary_files_grows_with_their_number(home):
    source = "import tempfile\nfor _ in range({}):\n    tempfile.mkdtemp()"
    few, many = (home.run(source.format(count), files=True).fuel_used for count in (250, 1000))
    assert many < 4.5 * few
