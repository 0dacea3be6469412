import os
import random
import re

import pytest

from anyruntime.effects.fs.diffs import hunks
from tests.support import control


def attempt(home, *expressions, decide=control.approve):
    """The value of each expression, or the type of its error."""
    source = f"""
        def attempt(call):
            try:
                return call()
            except EffectError as error:
                return error.type
        def main():
            return list(map(attempt, [{", ".join(f"lambda: ({e})" for e in expressions)}]))
    """
    return home.value(source, decide, shell=True)


def asked(home):
    return [hold.question.facts for hold in home.person.asked]


def test_reading_lines_and_bytes(home):
    path = home.write("a.txt", "one\ntwo\nthré")
    (home.workspace / "b.png").write_bytes(b"\xff\0")
    whole, *rest = attempt(
        home,
        "effect('fs.read', {'path': 'a.txt'})",
        "fs.read('a.txt', 2, 1), fs.read('a.txt', 3), fs.read('a.txt', 9), fs.read('a.txt', 1, 0)",
        "(it := fs.read('b.png', encoding='blob')).mime + bytes(it).hex()",
        *(f"fs.read({name!r})" for name in ("b.png", "missing", ".", "a\0", "a.txt/b", "x" * 300)),
    )
    about = {"path": str(path), "size": 13, "lines": 3, "offset": 1, "truncated": False}
    assert whole == {**about, "text": "one\ntwo\nthré"}
    assert rest[:2] == [["two\n", "thré", "", ""], "image/pngff00"]
    errors = ["UnicodeDecodeError", "FileNotFoundError", "OSError", "TypeError"]
    assert rest[2:] == [*errors, "OSError", "OSError"]
    assert not asked(home)


def test_a_large_file_is_read_in_parts(home):
    lines = [f"é{number}\n" for number in range(400_000)]
    home.write("big", "".join(lines))
    cut, part = attempt(
        home,
        "(it := fs.read('big')).truncated and [it.lines, len(it.encode()) // 4]",
        "fs.read('big', 120_000, 20_000)",
    )
    assert cut in ([400_000, 2**18], [400_000, 2**18 - 1])
    assert part == "".join(lines[119_999:139_999])


def test_a_file_past_the_limit_is_not_read_through(home):
    os.truncate(home.write("sparse", ""), 2**31 + 1)
    assert attempt(home, "fs.read('sparse')", "fs.write('sparse', '')") == ["fs.too_large"] * 2


def test_listing(home):
    home.write("d/a.txt", "abc")
    home.write("d/e/b.txt", "")
    (home.workspace / "d/link").symlink_to("..")
    shallow, deep = attempt(home, "fs.list('d')", "fs.list('d', '*.txt', 9)")
    folder = home.workspace / "d"
    assert shallow == [
        {"path": f"{folder}/a.txt", "kind": "file", "size": 3},
        {"path": f"{folder}/e", "kind": "dir", "size": None},
        {"path": f"{folder}/link", "kind": "symlink", "size": None},
    ]
    assert [entry["path"] for entry in deep] == [f"{folder}/a.txt", f"{folder}/e/b.txt"]
    for number in range(5001):
        (folder / str(number)).touch()
    [listing] = attempt(home, "effect('fs.list', {'path': 'd'})")
    assert (len(listing["entries"]), listing["truncated"]) == (5000, True)


def test_writing_keeps_the_mode_and_shows_the_diff(home):
    script = home.write("run.sh", "a\nb\n")
    script.chmod(0o750)
    assert attempt(
        home,
        "fs.write('run.sh', 'a\\nc')",
        "fs.write('new/b.bin', b'\\0\\xff')",
        "fs.write('other/c', '', mkdirs=False)",
    ) == [
        {"path": str(script), "bytes": 3, "created": False},
        {"path": f"{home.workspace}/new/b.bin", "bytes": 2, "created": True},
        "FileNotFoundError",
    ]
    assert (script.read_text(), script.stat().st_mode & 0o777) == ("a\nc", 0o750)
    assert (home.workspace / "new/b.bin").read_bytes() == b"\0\xff"
    assert sorted(os.listdir(home.workspace)) == ["agent.py", "new", "run.sh"]
    text, binary = (facts.diff for facts in asked(home))
    assert text.endswith("+++ run.sh\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n\\ No newline at end of file\n")
    assert "2 bytes" in binary
    assert home.effects("fs.")[0]["meta"]["diff"] == text


@pytest.mark.parametrize(("mark", "end"), [("", "\n"), ("\ufeff", "\n"), ("\ufeff", "\r\n")])
def test_an_edit_keeps_the_way_the_file_was_saved(home, mark, end):
    path = home.workspace / "a"
    path.write_bytes(f"{mark}é{end}b{end}c{end}".encode())
    edits = ("fs.edit('a', 'é\\nb', 'x\\ny')", "fs.edit('a', 'c', 'c\\nd')")
    assert attempt(home, *edits) == [1, 1]
    assert path.read_bytes() == f"{mark}x{end}y{end}c{end}d{end}".encode()
    assert "\r" not in asked(home)[0].diff


def test_an_edit_that_cannot_happen_bothers_nobody(home):
    home.write("a", "x x")
    (home.workspace / "big").write_bytes(b"x" * (2**24 + 1))
    assert attempt(
        home,
        *(f"fs.edit({name!r}, 'x', 'y')" for name in ("a", "big", "missing")),
        *("fs.edit('a', 'z', 'y')", "fs.edit('a', '', 'y')", "fs.edit('a', 'x', 'y', all=True)"),
    ) == [
        *("fs.edit_ambiguous", "fs.too_large", "FileNotFoundError"),
        *("fs.edit_not_found", "TypeError", 2),
    ]
    assert len(asked(home)) == 1


def test_a_failing_edit_tells_nothing_of_a_file_that_may_not_be_read(home):
    home.write("../secret", "abc")
    home.write(".env", "abc")
    home.policy('[[rule]]\naction = "fs.read"\nwhen.path.glob = "**/.env"\ndecision = "deny"')
    calls = ("fs.edit('../secret', 'z', '')", "fs.read('../secret')", "fs.list('../missing')")
    results = attempt(home, *calls, "fs.edit('.env', 'z', '')", decide=control.deny)
    assert results == ["approval_denied"] * 3 + ["policy_denied"]
    assert {facts.warnings[0] for facts in asked(home)} == {"outside the workspace"}


@pytest.mark.parametrize("condition", ['glob = "ws/**"', 'prefix = "ws"', 'prefix = "./ws/"'])
def test_rules_see_the_resolved_path(home, condition):
    home.policy(f'[[rule]]\naction = "fs.write"\nwhen.path.{condition}\ndecision = "allow"')
    home.write("ws/keep", "")
    home.write("sibling/keep", "")
    (home.workspace / "ws/link").symlink_to("../sibling")
    (home.workspace / "ws/b").symlink_to("../dangling")
    paths = ("ws/link/a", "ws/b", "ws/../c", "ws-old/d", "ws/deep/ok")
    results = attempt(
        home, *(f"fs.write({p!r}, '')['created']" for p in paths), decide=control.deny
    )
    assert results == ["approval_denied"] * 4 + [True]
    resolved = [f"{home.workspace}/{name}" for name in ("sibling/a", "dangling", "c", "ws-old/d")]
    assert [facts.binding.path for facts in asked(home)] == resolved


@pytest.mark.parametrize("call", ["fs.write('a', 'new')", "fs.edit('a', 'old', 'new')"])
@pytest.mark.parametrize("change", ["content", "link"])
def test_a_file_that_changed_during_the_hold_is_left_alone(home, call, change):
    path, other = home.write("a", "old"), home.write("b", "old")

    def meddle(store, hold):
        path.unlink()
        path.write_text("mine") if change == "content" else path.symlink_to(other)
        control.approve(store, hold)

    assert attempt(home, call, decide=meddle) == ["approval_stale"]
    assert path.read_text() == ("mine" if change == "content" else "old")


def test_our_own_files_are_off_limits_by_any_name(home):
    home.allow("fs.*")
    policy, data = home.places.policy_file, home.places.data
    (home.workspace / "soft").symlink_to(data)
    os.link(policy, home.workspace / "hard")
    home.places.config_file.symlink_to(home.write("dotfiles/config.toml", ""))
    names = [policy, "soft/policy.toml", "hard", "dotfiles/config.toml", f"/proc/self/root{policy}"]
    forms = ("fs.read('{}')", "fs.write('{}', '')", "fs.edit('{}', 'rule', 'x')")
    calls = [form.format(name) for name in names for form in forms]
    calls += [f"fs.list('{data}')", f"fs.write('{data}/tools/x', '')", "fs.list('/proc/self')"]
    *refused, listed = attempt(home, *calls, f"fs.list('{data.parent}', 'policy.toml', 2)")
    assert set(refused) == {"PermissionError"}
    assert str(policy) not in [entry["path"] for entry in listed]


def test_a_hard_link_is_read_while_another_run_clears_a_folder_of_ours(home, monkeypatch):
    os.link(home.write("a", "linked"), "b")
    (passing := home.places.data / "passing").mkdir(parents=True)
    scandir = os.scandir

    def too_late(path="."):
        if str(path) == str(passing):
            raise FileNotFoundError(2, "No such file or directory")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", too_late)
    assert attempt(home, "fs.read('a')") == ["linked"]


def test_fifos_devices_and_link_loops_are_refused(home):
    os.mkfifo(home.workspace / "fifo")
    (home.workspace / "loop").symlink_to("loop")
    forms = ("fs.read('{}')", "fs.write('{}', 'x')", "fs.list('{}')")
    calls = [form.format(name) for name in ("fifo", "loop") for form in forms]
    assert set(attempt(home, *calls, "fs.read('/dev/zero')")) == {"OSError"}


def test_a_huge_change_is_shown_whole_and_recorded_clipped(home):
    home.write("a", "".join(f"{number % 7}\n" for number in range(100_000)))
    attempt(home, "fs.write('a', 'x\\n' * 50_000 + 'TAIL\\n')")
    diff = asked(home)[0].diff
    assert (diff.count("\n+x"), diff[-6:]) == (50_000, "+TAIL\n")
    assert len(home.effects("fs.")[0]["meta"]["diff"]) < 4200


def patched(lines, diff):
    result, at = [], 0
    for line in diff.splitlines(keepends=True):
        if heading := re.match(r"@@ -(\d+),(\d+)", line):
            start = int(heading[1]) - (heading[2] != "0")
            result, at = result + lines[at:start], start
        elif line[0] in " -":
            assert lines[at] == line[1:]
            at += 1
        result += [line[1:]] if line[0] in " +" else []
    return result + lines[at:]


def test_a_diff_turns_the_old_text_into_the_new():
    rng = random.Random(3)
    for _ in range(400):
        old = rng.choices(["a\n", "b\n", "c\n", "\n"], k=rng.choice([0, 1, 5, 30, 30, 2500]))
        new = list(old)
        for _ in range(rng.randint(0, 4)):
            at = rng.randint(0, len(new))
            new[at : at + rng.randint(0, 2)] = rng.choices(["a\n", "z\n"], k=rng.randint(0, 2))
        assert patched(old, hunks("".join(old).encode(), "".join(new).encode())) == new


@pytest.mark.parametrize(
    ("glob", "names"),
    [("*.py", ["a.py"]), ("d/*.py", ["b.py"]), ("**/*.py", ["a.py", "b.py", "c.py"])],
)
def test_a_glob_with_a_slash_matches_the_path(home, glob, names):
    for name in ("ws/a.py", "ws/d/b.py", "ws/d/e/c.py", "ws/d/note.txt"):
        home.write(name, "")
    entries = home.value(f"def main(): return fs.list('ws', {glob!r})", shell=True)
    assert [entry["path"].rpartition("/")[2] for entry in entries] == names


@pytest.mark.parametrize("decision", ["deny", "ask"])
def test_a_deep_listing_stays_out_of_a_folder_that_a_rule_closes(home, decision):
    for name in ("d/open/a.txt", "d/private/b.txt", "d/private/more/c.txt"):
        home.write(name, "")
    (home.workspace / "link").symlink_to("d")
    rule = 'action = "fs.*"\nwhen.path = { glob = "d/private/**" }'
    home.policy(f'[[rule]]\n{rule}\ndecision = "{decision}"')
    lists = ("'d', depth=9", "'link', '**/*.txt'", "'.', 'd/private/*'", "'d/private', depth=9")
    names = (f"[e['path'].rpartition('/')[2] for e in fs.list({each})]" for each in lists)
    *above, itself = attempt(home, *names)
    assert above == [["open", "a.txt", "private"], ["a.txt"], []]
    assert itself == ("policy_denied" if decision == "deny" else ["b.txt", "more", "c.txt"])
    assert home.effects("fs.list")[0]["output"]["closed"] == [f"{home.workspace}/d/private"]
