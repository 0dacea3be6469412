import random
import subprocess

import pytest

from anyruntime.effects.sh.scripts import literal_words, read_script
from tests.support.programs import require


def plain_argv(command):
    """The words that bash would pass to one program, or None if it would do anything else."""
    script = read_script(command)
    if not script.is_simple or script.unexplained:
        return None
    return [word.text for word in script.programs[0].words]


@pytest.mark.parametrize(
    ("command", "argv"),
    [
        ("git status", ["git", "status"]),
        ("  git\tshow HEAD~1 ", ["git", "show", "HEAD~1"]),
        ("git commit -m 'a; b $(c) #1'", ["git", "commit", "-m", "a; b $(c) #1"]),
        ('echo "a \\"b\\" \\n" c\\ d ""', ["echo", 'a "b" \\n', "c d", ""]),
        ("\\rm a#b --x=1 café", ["rm", "a#b", "--x=1", "café"]),
    ],
)
def test_a_plain_command_is_split(command, argv):
    assert plain_argv(command) == argv


@pytest.mark.parametrize(
    "command",
    [
        *("", " ", "a | b", "a && b", "a; b", "a &", "a\nb", "a\r", "a > b", "a < b", "(a)"),
        *("a $(b)", "a `b`", 'a "$b"', 'a "`b`"', "a $'b'", "a *", "a ?", "a [b]", "a {b,c}"),
        *("a ~", "a ~/b", "a b=~", "a b=c:~", "a # b", "A=b c", "! a", "if a", "a 'b"),
        *("a \\", "eval a", "exec a", "%1", "test -v 'a[$(b)]'", "printf -v'a[$(b)]' c"),
    ],
)
def test_shell_syntax_is_not(command):
    assert plain_argv(command) is None


def test_splitting_agrees_with_bash(tmp_path):
    rng = random.Random(7)
    pieces = [*"aab/-=:~#%^,.+@é\u00a0", *"    \t''\"\"\\\\", *"$`*?[]{}!;&|<>()", "''", "a="]
    (tmp_path / "a").touch()
    texts = ("".join(rng.choices(pieces, k=rng.randint(1, 9))) for _ in range(60_000))
    found = {text: literal_words(f"show {text}") for text in texts}
    plain = {text: [word.text for word in words] for text, words in found.items() if words}
    assert len(plain) > 3000
    script = "show() { printf '%s\\0' show \"$@\"; echo; }\n"
    script += "".join(f"show {text}\n" for text in plain)
    done = subprocess.run(
        [require("bash")], input=script, cwd=tmp_path, capture_output=True, encoding="utf-8"
    )
    assert done.stderr == ""
    seen = [line.split("\0")[:-1] for line in done.stdout.split("\n")[:-1]]
    assert dict(zip(plain, seen, strict=True)) == plain


def test_long_input_is_handled_in_one_pass():
    assert plain_argv("a" * 50_000 + " '" * 25_001) is None
    assert plain_argv("a " + "=" * 90_000) == ["a", "=" * 90_000]
