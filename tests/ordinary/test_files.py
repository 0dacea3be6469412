"""Where open() and its kin differ from Python's: what asks, what is refused, what is off."""

import hashlib

import pytest
from msgspec.structs import replace

from tests.support.steps import approve, deny, program

TRIED = """
import glob, os, shutil, sqlite3, subprocess
from pathlib import Path

def tried(*calls):
    for call in calls:
        try:
            yield call()
        except Exception as error:
            yield f"{type(error).__name__}: {error}"

# Code with Python's own builtins is not the program's.
library = {"__builtins__": vars(__import__("builtins")), "__name__": "library"}
exec(compile('''
import netrc, os, pathlib
def settings():
    cache = pathlib.Path.home() / ".cache" / __name__.upper()
    cache.mkdir(parents=True, exist_ok=True)
    (cache / "note").write_text("cached")
    found = [os.path.exists(os.path.expanduser(name)) for name in ("~/." + "netrc", "/etc/passwd")]
    return found + [os.path.isfile(".env"), (cache / "note").read_text()]
def load_kept(folders):
    return load(folders[0] / "page")
def load(path):
    return open(path).read()
''', "/site-packages/library.py", "exec"), library)
"""


def tried(home, calls, decide=None, **settings):
    return home.value(f"{TRIED}\ndef main(): return list(tried({calls}))", decide, **settings)


def test_without_the_option_every_look_says_so(home):
    home.write("here.txt", "x")
    calls = """
        Path("here.txt").exists, lambda: os.path.isfile("here.txt"), lambda: glob.glob("*"),
        lambda: list(os.walk(".")), lambda: list(Path().rglob("*")), lambda: open("here.txt"),
        lambda: Path("~/.netrc").expanduser().exists(), lambda: os.mkdir("new"),
        lambda: library["load"]("here.txt"), lambda: glob.glob("/tmp/*"),
    """
    assert all("--files" in str(answer) for answer in tried(home, calls))
    assert "--shell" in tried(home, "lambda: subprocess.run(['true'])", files=True)[0]
    assert not home.effects("sh.")


def test_a_librarys_look_for_its_settings_neither_asks_nor_fails(home, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    home.write("../me/.netrc", "private"), home.write(".env", "")
    assert tried(home, "library['settings']") == [[False, False, False, "cached"]]
    assert "'.env'" in home.person.prints[0] and "--files" in home.person.prints[0]
    assert tried(home, "library['settings']", files=True) == [[False, False, True, "cached"]]
    assert not home.person.asked and not (tmp_path / "me" / ".cache").exists()

    calls = "Path('~/.netrc').expanduser().exists, lambda: library['load'](Path.home() / '.netrc')"
    assert tried(home, calls, approve, files=True) == [True, "private"]
    assert [hold.question.effect for hold in home.person.asked] == ["fs.stat", "fs.read"]


def test_a_hidden_folder_that_the_program_names_is_really_looked_at(home, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    home.write("../me/.config/mine/page", "text")
    calls = "lambda: library['load_kept']([Path.home() / '.config/mine'])"
    assert tried(home, calls, approve, files=True) == ["text"]


def test_a_command_finds_open_files_but_a_log_is_still_one_write(home):
    body = """
        import subprocess, tempfile
        log, plain = open("log", "a"), open("plain", "w")
        log.write("1"), plain.write("a")
        with tempfile.NamedTemporaryFile("w") as file:
            file.write("b")
            seen = sh(f"cat pl* {file.name}").out
        log.write("2")
        subprocess.run(["true"])
        return seen
    """
    assert home.value(program(body), approve, shell=True) == "ab"
    written = [record["input"] for record in home.effects("fs.write")]
    assert [it["content"] for it in written if it["path"] == "log"] == ["12"]


def test_a_program_that_needs_no_files_makes_the_same_records_in_both_guests(home):
    body = """
        import argparse, inspect, logging, mimetypes, os, platform, tempfile, traceback, warnings
        argparse.ArgumentParser().parse_args([])
        logging.warning("%s", [mimetypes.guess_type("a.png"), platform.platform()])
        warnings.warn(inspect.getsource(main)[:3] + traceback.format_stack()[-1])
        repr(license), repr(copyright)
        class Faulty:
            def __del__(self): argparse.Namespace(1)
        Faulty()
        with tempfile.NamedTemporaryFile("w", "text/csv", delete=False) as file:
            file.write("é")
        return file.blob.text()
    """
    keys = []
    for guest_version in (1, 2):
        plan = home.plan(program(body), shell=True)
        result = home.execute(
            replace(plan, options=replace(plan.options, guest_version=guest_version))
        )
        assert result.value == "é", result.error
        keys.append([record["key"] for record in home.effects()])
    assert keys[0] == keys[1]


def test_a_run_of_the_first_guest_has_none_of_it(home):
    home.write("here.txt", "x")
    body = """
        import os, sys
        try:
            import subprocess
        except ImportError:
            return [os.path.exists("here.txt"), os.getcwd(), sys.stdin.read(), __file__]
    """
    plan = home.plan(program(body), shell=True)
    result = home.execute(replace(plan, options=replace(plan.options, guest_version=1)))
    assert result.value == [False, "/", "", "agent.py"]


def test_a_refusal_arrives_once_with_its_reason(home):
    home.write("a", "a")
    calls = "lambda: Path('a').write_text('b'), lambda: shutil.move('a', 'b')"
    answers = tried(home, calls, lambda store, hold: deny(store, hold, "not today"), files=True)
    assert all(it.startswith("PermissionError") and "not today" in it for it in answers)
    assert [hold.question.effect for hold in home.person.asked] == ["fs.write", "fs.rename"]
    assert home.person.asked[0].question.facts.diff.count("\n+b") == 1


def test_an_unclosed_file_is_written_however_the_program_ends(home):
    source = """
        import gc
        circle = [open("collected", "w")]
        circle[0].write("one")
        circle.append(circle)
        del circle
        gc.collect()
        now()
        held = open("held", "w")
        held.write("two")
        raise ValueError("late")
    """
    assert home.run(source, approve, files=True).error["message"] == "late"
    assert [(home.workspace / name).read_text() for name in ("collected", "held")] == ["one", "two"]
    names = [record["effect"] for record in home.effects()]
    assert names.index("time.now") < names.index("fs.write")
    refused = home.run("kept = open('x', 'w')", deny, files=True)
    assert (refused.status, refused.error["type"]) == ("error", "PermissionError")


@pytest.mark.long
def test_large_files_and_long_listings(home):
    content = hashlib.shake_128(b"").digest(9 * 2**20)
    (home.workspace / "large").write_bytes(content)
    (home.workspace / "many").mkdir()
    for number in range(5003):
        (home.workspace / "many" / str(number)).touch()
    body = """
        import os
        with open("large", "rb") as source, open("copy", "wb") as copy:
            while piece := source.read(100_000):
                copy.write(piece)
        return len(set(os.listdir("many")))
    """
    assert home.value(program(body), approve, files=True) == 5003
    assert (home.workspace / "copy").read_bytes() == content
    assert len(home.person.asked) == 1 and len(home.effects("blob.read")) <= 3


def test_what_cannot_work_says_why(home):
    calls = """
        lambda: sqlite3.connect("a.db"), lambda: os.symlink("a", "b"), lambda: os.fork(),
        lambda: __import__("getpass").getpass(), lambda: shutil.disk_usage("."),
        lambda: os.get_terminal_size(), lambda: os.close(7), lambda: os.dup2(1, 2),
    """
    answers = tried(home, calls, shell=True)
    for answer, words in zip(
        answers, ["in memory", "run a command", "one process", "recorded"], strict=False
    ):
        assert words in answer
    assert all(answer.startswith("OSError") for answer in answers[1:]), answers


def test_a_key_survives_each_way_of_saving_its_file(home, monkeypatch):
    key = "ghp_canary12345678901234567890"
    monkeypatch.setenv("GITHUB_TOKEN", key)
    file = home.write(".env", f"GITHUB_TOKEN={key}\n")
    body = """
        import os, subprocess, tempfile
        from pathlib import Path
        env = Path(".env")
        env.write_text(env.read_text() + "A=1\\n")
        with env.open("a") as appended:
            appended.write("B=1\\n")
        Path("draft").write_text(env.read_text() + "C=1\\n")
        os.replace("draft", env)
        with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as temporary:
            temporary.write(env.read_text() + "D=1\\n")
        os.replace(temporary.name, env)
        return repr(subprocess.check_output(["cat", ".env", "-"], input=b"\\xff"))
    """
    assert "GITHUB_TOKEN=" in home.value(program(body), approve, shell=True)
    assert file.read_text() == f"GITHUB_TOKEN={key}\nA=1\nB=1\nC=1\nD=1\n"
    assert key.encode() not in home.stored_bytes()


def test_a_command_does_not_remove_what_a_refused_append_was_to_keep(home):
    (home.workspace / "a.txt").write_text("precious")
    home.allow("sh.run")
    body = """
        import subprocess
        with open("archive", "a") as archive:
            archive.write(open("a.txt").read())
            subprocess.run("rm *.txt", shell=True)
    """
    assert home.run(program(body), deny, shell=True).status == "error"
    assert (home.workspace / "a.txt").read_text() == "precious"


def test_a_refusal_that_a_sync_swallows_still_keeps_the_original(home):
    (home.workspace / "a.txt").write_text("precious")
    home.allow("fs.remove")
    body = """
        import contextlib, os
        with open("archive", "w") as archive, contextlib.suppress(OSError):
            print("precious", file=archive, flush=True)
            os.fsync(archive.fileno())
        os.remove("a.txt")
    """
    assert home.run(program(body), deny, files=True).status == "error"
    assert (home.workspace / "a.txt").read_text() == "precious"


def test_a_synced_file_is_on_disk_when_the_run_parks(home, server):
    home.allow("fs.write")
    body = """
        import os
        with open("done", "a") as done:
            print("a", file=done, flush=True)
            os.fsync(done.fileno())
            http.post(U)
            print("b", file=done)
    """
    assert home.run(program(body, U=server.url), files=True).status == "parked"
    assert (home.workspace / "done").read_text() == "a\n"
    assert home.resume(decide=approve).status == "ok"
    assert (home.workspace / "done").read_text() == "a\nb\n"
