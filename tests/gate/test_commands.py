"""Rules see each program of a command line, for `sh.run` and for a wrapped agent alike."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from anyruntime.call import Call
from anyruntime.config import load_config
from anyruntime.effects import find_effect
from anyruntime.environment import Environment
from anyruntime.gate import patterns
from anyruntime.gate.policy import Policy, read_rules
from anyruntime.gate.rules import parse_rule
from anyruntime.model.errors import UsageError
from anyruntime.model.options import Options
from tests.support.programs import require

SHIPPED = read_rules(Path(__file__).parents[2] / "examples" / "read-only-commands.toml")


def rule(decision, words="", action="sh.run", **when):
    when |= {"argv": {"prefix": words.split()}} if words else {}
    return parse_rule({"action": action, "decision": decision, "when": when}, "test", "test")


def allowing(*programs):
    return [rule("allow", words) for words in programs]


class Judged:
    def __init__(self, home):
        options = Options(
            program="claude", workspace=str(home.workspace), driver="hooks", shell=True
        )
        self.environment = Environment(home.places, load_config(home.places), options)

    def of_program(self, line, **payload):
        return Call(find_effect("sh.run"), {"cmd": line, **payload}, "1").describe(self.environment)

    def of_agent(self, input, tool="Bash"):
        use = {"agent": "claude", "tool": tool, "input": input, "cwd": os.getcwd()}
        return Call(find_effect("agent.call"), use, "1").describe(self.environment)

    def __call__(self, line, rules):
        facts = (self.of_program(line), self.of_agent({"command": line}))
        [decision] = {Policy(rules).judge(each).decision for each in facts}
        return decision


@pytest.fixture
def judged(home):
    home.write("src/a.py", "")
    return Judged(home)


WRAPPERS = ("env", "xargs", "sudo", "sh", "bash", "find", "timeout", "time", "nice")
USUAL = [
    *allowing("ok", "cat", "test", "git status", *WRAPPERS),
    rule("deny", "bad"),
    rule("ask", "hm"),
]
PLACES = [
    *("{}", "ok && {}", "{} || ok", "ok; {}", "ok | {}", "ok |& {}", "{} &", "ok\n{}", "({})"),
    *("{{ {}; }}", "! {}", "ok $({})", 'ok "a $({}) $(ok)"', "ok `{}`", "ok <({})", "ok >({})"),
    *(
        "if ok; then ok; elif ok; then {}; fi",
        "for f in *.py; do {} $f; done",
        "while {}; do ok; done",
    ),
    *(
        "cd src && {} 2>&1 | cat",
        "{} >/dev/null",
        "2>/dev/null {}",
        "{} < src/a.py",
        "ok \\\n && {}",
    ),
    *("cat <<'E' | {}\n$(bad)\nE", 'ok <<< "$({})"', "x=$({}); ok $x", "{} # ; bad", "{} 'a; bad'"),
    *("env {}", "env -u A -- {}", "ok | xargs -n1 {}", "xargs -I % {} %", "sudo -u root {}"),
    *("sh -c '{}'", "bash -lc 'ok; {}'", "find . -exec {} {{}} +", "timeout -s KILL 5 {}"),
    *(
        "ok - <<'E' 2>&1 | {}\n\\bad\r\nEbad\nE",
        "ok <<E; {}\n\t${{x%.a}} \\$(bad)\nE",
        "ok - 2>&1; {}",
    ),
    *("ok <<-E && ok <<\\F\n\tbad\n\tE\nbad\nF\n{}", "ok '<<E '\n{}\nok 'a\nE\n'", "ok # <<E\n{}"),
    *("ok \"$(cat <<'E'\nE's bad\nE\n{})\"", '[ -n "$({})" ] && ok "a$\\|[$]" "${{x:-a}}"'),
    *("find . -exec ok \\; -execdir {} \\;", "time {}", "nice -n 5 env sh -c \"sh -c '{}'\""),
]


def test_every_part_is_judged_wherever_it_stands(judged):
    for place in PLACES:
        found = [judged(place.format(program), USUAL) for program in ("ok", "other", "hm", "bad")]
        assert found == ["allow", "ask", "ask", "deny"], place


UNEXPLAINED = [
    *("PATH=. {}", "PATH=.; {}", "env LD_PRELOAD=a {}", "export PATH=.; {}", "{} > a", "{} >> a"),
    *("{} &> a", "{} >&a", "cd /; {}", "cd ..; {}", "cd $x; {}", "cd; {}", "pushd /; {}"),
    *("{} < /etc/hostname", "{} >/dev/tcp/a/1", "ok() {{ {}; }}; ok", "for PATH in .; do {}; done"),
    *("cat <<E\n$({})\nE", "cat <<E\n`{}`\nE", "bash <<'E'\n{}\nE", "ok ${{a:-$({})}}", "eval {}"),
    *("ok $(($({})))", "[[ $({}) ]]", "case a in a) {};; esac", "env -S '{} a'", "sudo -i {}"),
    *("trap '{} a' EXIT", "command {}", "exec {}", "{}; ok '", "for f in a; do cd src; {}; done"),
    *("time PATH=.; {}", "time -p A=1 PATH=. && {}", "cat <<E\n$({} $(ok))\nE", ". ./a; {}"),
    *("[ $x ] && {}", '[ "$x" "$y" ] && {}', "ok ${{a[x]}}; {}"),
]


def test_what_is_not_explained_asks_and_a_deny_still_holds(judged):
    rules = USUAL + allowing("cd", "eval", "export", "pushd", "trap", "command", "exec")
    for place in UNEXPLAINED:
        assert [judged(place.format(it), rules) for it in ("ok", "bad")] == ["ask", "deny"], place


def test_no_spelling_gets_a_denied_program_past_an_allow_of_everything(judged):
    rules = [rule("allow"), rule("deny", "rm"), rule("deny", "git push")]
    for line in ("r\\m a", "'r'm a", "/bin/rm a", "git 2>/dev/null push", "$'rm' a"):
        assert judged(line, rules) == "deny", line
    for line in (
        "$x a",
        "r{m,} a",
        "/bin/r? a",
        "echo rm a | sh",
        "git $x",
        "echo push | xargs git",
        "env 'BASH_ENV=$(rm a)' bash -c ls",
        "ls <<E 'a\nE\n'; rm a\nE",
        "ls $(cat <<E\nE); (rm a\nE\n)",
    ):
        assert (judged(line, rules), judged(line, rules[:1])) == ("ask", "allow"), line
    for line in ("git log $x > a", "A=b make *.o", "git rm a", "xargs grep rm", "cd / && ls"):
        assert judged(line, rules) == "allow", line


def test_options_before_a_subcommand_do_not_hide_it(judged):
    rules = [rule("allow"), rule("deny", "git push"), rule("ask", "kubectl delete")]
    for line in ("git -C src push", 'git -C "$d" push', "git --no-pager -c a='b c' --bare push"):
        assert judged(line, rules) == "deny", line
    for line in ("kubectl -n prod delete pod a", "kubectl --context=a delete", "git -C src $x"):
        assert judged(line, rules) == "ask", line
    for line in ("git -C src stash push", "git --no-pager log push", "kubectl -n a get delete"):
        assert judged(line, rules) == "allow", line
    assert judged("git -c core.fsmonitor=a status", allowing("git status")) == "ask"


def test_one_deny_does_not_make_everyday_lines_ask(judged):
    rules = [rule("allow"), rule("deny", "git push")]
    for line in (
        *("source .venv/bin/activate && pytest", 'export PATH="$(pwd)/bin:$PATH"', "bash -x a.sh"),
        "python3 - <<'PY' >log 2>&1\nPYTHON = " + "f($1) | " * 1000 + "\nPY\ngit apply - <<E\nE",
        *('for f in *; do [ -f "$f" ] && mv "$f" "${f%.py}"; done', "[ $? -ne 0 ] || exit 1"),
        *('make | tail; echo "${PIPESTATUS[0]}"', "bash -c 'cat <<E\ngit push\nE\n'"),
    ):
        assert judged(line, rules) == "allow", line
    for line in ("source /dev/stdin", "source $a", "export PS4='$(a)'", "read 'a[$(b)]'"):
        assert judged(line, rules) == "ask", line


def test_a_slash_in_a_text_is_not_the_root_folder(judged):
    rules = SHIPPED + allowing("git commit", "du")
    for line in ("git commit -m 'Read / write .. ~ 5'", "git commit -F - <<E\n// a\nE", "tr / _"):
        assert judged(line, rules) == "allow", line
    assert Policy(rules).judge(judged.of_agent({"command": "echo / | du /"})).decision == "ask"


def test_an_allow_never_counts_on_a_word_that_the_shell_works_out(judged):
    rules = [*allowing("git status"), rule("allow", argv={"eq": ["rm", "*.o"]})]
    assert [judged(it, rules) for it in ("git status $x", "rm '*.o'")] == ["allow"] * 2
    assert [judged(it, rules) for it in ("git $status", "git statu?", "rm *.o")] == ["ask"] * 3


def test_a_rule_that_spells_what_a_wrapper_runs_is_enough(judged):
    rules = [*allowing("sudo systemctl restart", "env CI=1 make"), rule("ask", action="*")]
    assert [judged(it, rules) for it in ("sudo systemctl restart a", "env CI=1 make")] == [
        "allow"
    ] * 2
    assert judged("sudo systemctl restart a", [*rules, rule("deny", "systemctl")]) == "deny"


def test_a_redirection_answers_to_the_rules_on_files(judged):
    locked = [rule("deny", action="fs.*", path={"prefix": "src/locked"}), rule("allow")]
    for line in ("ok > src/locked", "cd src && ok >> locked", "sh -c 'ok < src/locked'"):
        assert judged(line, locked) == "deny", line
    assert judged("cd src && ok > src/locked", locked) == "allow"


def test_a_line_can_be_allowed_whole_and_only_whole(judged):
    line = "A=1 make > log && bad"
    whole = [rule("allow", line={"eq": line})]
    assert [judged(it, whole) for it in (line, f"{line}; a", "make")] == ["allow", "ask", "ask"]
    assert judged(line, whole + USUAL) == "deny"
    assert Policy(whole).judge(judged.of_program(line, env={"PATH": "."})).decision == "ask"
    with pytest.raises(UsageError, match="takes `line` whole"):
        rule("allow", line={"glob": "git status*"})


def test_leaving_the_agents_sandbox_needs_a_rule_that_says_so(judged):
    facts = judged.of_agent({"command": "ok | ok", "dangerouslyDisableSandbox": True})
    for rules in ([rule("allow")], allowing("ok"), [rule("allow", action="*")]):
        assert Policy(rules).judge(facts).decision == "ask"
    assert Policy([rule("allow", "ok", unsandboxed={"eq": True})]).judge(facts).decision == "allow"


def test_the_shipped_rule_allows_only_looking_and_only_here(judged, home):
    os.symlink("/etc", "link")
    for line in (
        *(
            "ls -la src; pwd",
            "grep -rn '/api/v1' . --include=*.py | sort -k2 | uniq -c",
            "wc -l s*/*",
        ),
        *("find . -name '*.py' -not -path './.git/*'", "sed -n '1,5p;/^a/,$p' src/a.py", "rg -n a"),
        *("cd src", "[ -f a ] && timeout 5 cat a || echo none $?", "jq -r .a a 2>/dev/null"),
        *('echo "--- src/a.py ---"; ls .env*', "cut -d/ -f1 a | cut -d '/' -f2", "rg --json a"),
        "ls &>/dev/null && ls",
        r"sed -n '/^\[tool/,/^[^ ]/p;s/\s*\/w b//' a",
    ):
        assert judged(line, SHIPPED) == "allow", line
    for line in (
        *("find . -delete", "find . -fprint a", "find . -exec rm {} +", "find * -name a", "./ls"),
        *("sed -i s/a/b/ a", "sed 's/a/b/e' a", "sed -n 'w b' a", "sed 1p a --in-pl", "uniq a b"),
        *("rg --pre=sh a", "grep --filter=a b", "sort -ro a", "sort --out=a", "tree -o a", "env"),
        *("cat /etc/passwd", "cat link/passwd", "cat l*/passwd", "ls ..", "ls ~", "cat $HOME/a"),
        *(
            "grep -f/etc/passwd a",
            "ls .*",
            "jq -n env",
            "printf -v PATH .",
            "git status",
            "xargs cat",
        ),
        *("cd src && ls ../..", "time -o a ls", "diff -l a b", "ls .?", "echo /etc/*"),
        *(
            "printf %n PATH; ls",
            "sed 's/[/]/a/w b' a",
            "ls &>/dev/null touch a",
            "ls &>/dev/null 2>&1 touch a",
            r"sed 's/a\\/b/w c/' a",
            "cut -d/ /etc/passwd",
        ),
    ):
        assert judged(line, SHIPPED) == "ask", line


BUG_FIX = """\
ls -R src | head -40
git status --short
git log --oneline -5 -- src/dates.py
find . -name 'test_*.py' -not -path './.venv/*' | sort
cat setup.cfg
cd {0}/src && pytest -x -q 2>&1 | tail -15
rg -n "parse_day|leap" --type py
grep -rn "strptime(" src --include="*.py" | grep -v test | head
sed -n '20,60p' src/dates.py
wc -l src/*.py
git log -p -2 -- src/dates.py | head -80
git blame -L 20,60 src/dates.py
python3 -c "import calendar; print(calendar.isleap(2100))"
cd {0}/src && python3 repro.py
cd {0}/src && pytest -q test_dates.py::test_leap 2>&1 | tail -30
curl -s http://127.0.0.1:8000/holidays.json | jq '.[0]'
pip install --target .deps python-dateutil 2>&1 | tail -1
grep -rn "old_parse\\|parse_v1" . --include="*.py" || echo "unused"
rm src/old_dates.py
ruff format src && ruff check src
sed -i 's/every fourth year/most fourth years/' README.md
head -3 README.md
rm -f src/repro.py
cd {0} && git diff --stat
git checkout -b fix/leap-years
git add -A && git status --short
git commit -m "$(cat <<'EOF'\\nTreat 2100 as common\\n\\nIt isn't a leap year (or 1900).\\nEOF\\n)"
git show --stat HEAD | head
"""


def test_the_shipped_rule_and_a_dozen_more_leave_a_bug_fix_few_approvals(judged, home):
    git = ("status", "log", "diff", "blame", "show", "add", "commit", "checkout -b")
    dozen = allowing("pytest", "ruff", *(f"git {words}" for words in git))
    dozen += [rule("allow", action=it, path={"prefix": "."}) for it in ("fs.edit", "fs.write")]
    lines = [line.replace("\\n", "\n") for line in BUG_FIX.format(home.workspace).splitlines()]
    asked = [line for line in lines if judged(line, SHIPPED + dozen) != "allow"]
    assert len(dozen) == 12
    programs = [line.rpartition("&& ")[2].split()[0] for line in asked]
    assert programs == ["python3", "python3", "curl", "pip", "rm", "sed", "rm"]
    edit = {"file_path": "src/a.py", "old_string": "a", "new_string": "b"}
    assert Policy(dozen).judge(judged.of_agent(edit, "Edit")).decision == "allow"


@pytest.mark.parametrize(
    ("line", "label", "covered", "left_out"),
    [
        ("git checkout -b fix", None, "git checkout -b other", "git checkout ."),
        ("git checkout .", None, "git checkout .", "git checkout a"),
        ("A=1 make > log", None, "A=1 make > log", "A=2 make > log"),
        ("git push origin a", "this program", "git push", "git reset"),
        ("gh repo view a", "this program", "gh repo view b", "gh repo delete a"),
        ("aws s3 ls", "this program", "aws s3 ls s3://a", "aws s3 rm s3://a"),
        ("python3 -m pytest -q", "this program", "python3 -m pytest a", "python3 -m pip"),
        ("cd src && make a | tail", "these programs", "make b; tail a", "cat a"),
        ("sed -n 1p a", "this program", "sed -n 2p b", "sed -i d a"),
        ("sudo make a", "these programs", "sudo make b", "sudo rm a"),
        ("ls | wc -l", "commands that only read", "cat a", "rm a"),
        ("make | tail", "these, and all that only read", "make a; cat a", "rm a"),
    ],
)
def test_what_a_card_offers_for_a_command(judged, line, label, covered, left_out):
    offered = patterns.choices(judged.of_program(line), Policy([]))
    text = patterns.all_to_text(dict(offered)[label] if label else offered[0].rules)
    rules = patterns.all_from_text(text, "this run")
    assert [judged(it, rules) for it in (line, covered, left_out)] == ["allow", "allow", "ask"]


def test_huge_and_deep_lines_ask(judged):
    for line in ("ok|" * 5000, "ok;" * 5000, "(" * 900 + "ok" + ")" * 900, "env " * 5000 + "ok"):
        assert judged(line, USUAL) == "ask"


NOISE = [
    *(*"'\"\\`#(){};&|<>\n\t$!=*~, ", "\\\n", "$(", "<<E", "<<'E'", "\nE\n", " bad ", " ok ", "2"),
    *("$x", "x=bad;", "x=", "\r", "é", "$'", "{,}", " -- ", "<<<", ">f", " - ", " [ ", "E)"),
]


def generated(dice):
    """A nesting of the places above, which noise then breaks in odd ways."""
    line = dice.choice(["ok", "ok a", "ok", "bad"])
    for _ in range(dice.randint(1, 2)):
        line = dice.choice(PLACES + UNEXPLAINED[:7]).format(line)
    for _ in range(dice.randint(0, 3)):
        at = dice.randint(0, len(line))
        line = line[:at] + dice.choice(NOISE) + line[at + dice.randint(0, 1) :]
    return line


def test_bash_runs_nothing_but_what_the_rules_allowed(judged, home, tmp_path):
    """Each program is a stub that logs being run, but for the wrappers, which are real."""
    (stubs := tmp_path / "stubs").mkdir()
    for name in ("ok", "cat", "bad"):
        (stubs / name).write_text(f'#!/bin/sh\necho {name} >>"$LOG"\nexit $STATUS\n')
        (stubs / name).chmod(0o755)
    # After a pipe, `time` is a program, which this machine may lack.
    (stubs / "time").write_text('#!/bin/sh\nexec env "$@"\n')
    (stubs / "time").chmod(0o755)
    for name in ("env", "xargs", "sh", "bash", "find", "timeout", "nice"):
        (stubs / name).symlink_to(shutil.which(name))
    (start := tmp_path / "start").write_text('command_not_found_handle() { echo other >>"$LOG"; }')
    narrow, wide = Policy(USUAL[:-2]), Policy([rule("allow"), rule("deny", "bad")])
    dice, log, counts = random.Random(5), tmp_path / "log", {narrow: 0, wide: 0}
    for line in (generated(dice) for _ in range(1200)):
        # No loop without an end, no login shell, and no path of this machine but /dev/null.
        if any(it in line for it in ("while", "sudo", "-l")) or "/" in line.replace(
            ">/dev/null", ""
        ):
            continue
        facts = judged.of_program(line)
        allowed_by = [it for it in counts if it.judge(facts).decision == "allow"]
        if not allowed_by:
            continue
        log.write_text("")
        files = sorted(home.workspace.rglob("*"))
        variables = {"PATH": stubs, "HOME": home.workspace, "LOG": log, "BASH_ENV": start}
        subprocess.run(
            [require("bash"), "-c", "--", line],
            env={**variables, "STATUS": dice.choice("001")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        )
        ran, made = set(log.read_text().split()), set(home.workspace.rglob("*")) - set(files)
        assert "bad" not in ran, line
        assert narrow not in allowed_by or (ran <= {"ok", "cat"} and not made), line
        for path in made:
            path.unlink()
        for policy in allowed_by:
            counts[policy] += 1
    assert counts[narrow] > 100 and counts[wide] > counts[narrow]
