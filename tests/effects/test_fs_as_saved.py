"""Files as people really name and save them."""

import pytest

from anyruntime.effects.fs import line_endings
from anyruntime.effects.fs.diffs import hunks
from tests.support.steps import approve, program


@pytest.mark.parametrize(
    ("text", "old", "new", "edited"),
    [
        ("a\r\nb\r\nc\nd\n", "b\nc\nd", "B\nc\nD", "a\r\nB\r\nc\nD\n"),
        ("a\r\nb\r\nc\nd\n", "b\r\nc\r\n", "x\nb\nc\n", "a\r\nx\r\nb\r\nc\nd\n"),
        ("a\r\nb\r\nc\nd\n", "b\nc\n", "c\n", "a\r\nc\nd\n"),
        ("a\r\nb\r\nc\nd\n", "a", "a\nz", "a\r\nz\r\nb\r\nc\nd\n"),
        ("a\r\nb\r\nc\nd\n", "c", "c\r\nz", "a\r\nb\r\nc\nz\nd\n"),
        ("x\r\nx\nx", "x", "1\n2", "1\r\n2\r\n1\n2\n1\n2"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\nb\n", "a\r\nb", "\\1", "\\1\n"),
    ],
)
def test_an_edit_matches_either_ending_and_takes_that_of_its_place(text, old, new, edited):
    found = line_endings.occurrences(text.encode(), old.encode())
    assert line_endings.replace_all(text.encode(), found, new.encode()) == edited.encode()


def test_a_write_is_exact_and_an_edit_keeps_the_files_endings(home):
    written, edited = home.workspace / "written", home.workspace / "edited"
    written.write_bytes(b"\xef\xbb\xbfa\r\nb\r\nc\r\n")
    edited.write_bytes(b"a\r\nb\r\nc\nd\n")
    body = "fs.write('written', NEW); fs.edit('edited', OLD, OLD.upper())"
    home.value(program(body, NEW="a\nB\nc\n", OLD="b\nc\nd"), approve, shell=True)
    assert (written.read_bytes(), edited.read_bytes()) == (b"a\nB\nc\n", b"a\r\nB\r\nC\nD\n")
    diff = home.person.asked[0].question.facts.diff
    assert "mark is removed" in diff and diff.endswith(" a\n-b\n+B\n c\n")


def test_a_diff_says_in_words_that_the_mark_and_the_endings_change():
    assert hunks(b"\xef\xbb\xbfa\r\nb\r\nc\r\n", b"a\nB\nc\n") == (
        "\\ The byte order mark is removed\n\\ The line endings change from CRLF to LF\n"
        "@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n"
    )
    assert hunks(b"a\n", b"a\r\n") == "\\ The line endings change from LF to CRLF\n"
    assert "+b\r\n" in hunks(b"a\nb\n", b"a\nb\r\n")


@pytest.mark.parametrize(
    ("saved", "typed", "escaped"),
    [
        ("9.05\u202fAM.txt", "9.05 AM.txt", "9.05\\u202fAM.txt"),
        ("cafe\u0301/menu.txt", "caf\u00e9/menu.txt", "cafe\\u0301"),
    ],
)
def test_a_lookalike_is_named_and_never_opened(home, saved, typed, escaped):
    real = home.write(saved, "real")
    body = """
        messages = []
        for call in (lambda: fs.read(TYPED), lambda: fs.edit(TYPED, "real", "x")):
            try:
                call()
            except EffectError as error:
                messages.append(str(error))
        fs.write(TYPED, "twin")
        return messages
    """
    read, edit = home.value(program(body, TYPED=typed), approve, shell=True)
    (hold,) = home.person.asked
    assert read.startswith("FileNotFoundError") and escaped in read and escaped in edit
    assert escaped in hold.question.facts.warnings[0]
    assert real.read_text() == "real"


def test_appending_keeps_the_file_and_shows_only_what_is_added(home):
    log = home.write("log.txt", "one\n")
    inode = log.stat().st_ino
    body = "effect('fs.write', {'path': 'log.txt', 'content': 'two\\n', 'append': True})"
    home.value(program(body), approve, shell=True)
    assert home.person.asked[0].question.facts.diff.endswith(" one\n+two\n")
    assert (log.read_text(), log.stat().st_ino) == ("one\ntwo\n", inode)
