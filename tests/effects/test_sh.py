import os
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from anyruntime.effects import confinement
from anyruntime.effects.confinement import confinement_problem
from anyruntime.model.facts import Binding
from anyruntime.posix.locks import FileLock
from anyruntime.store import ledger
from tests.support import control
from tests.support.home import eventually
from tests.support.programs import missing, require

PYTHON = shlex.quote(sys.executable)


@pytest.fixture
def confined():
    if problem := confinement_problem():
        missing(problem)


@pytest.fixture(params=["confined", "unconfined"])
def either_way(request, monkeypatch):
    if request.param == "confined":
        request.getfixturevalue("confined")
    else:
        monkeypatch.setattr(confinement, "_probe", lambda: (None, "it is not installed."))
    return request.param


def evaluate(home, expression, **settings):
    source = f"def main():\n    return {expression}"
    return home.value(source, control.approve, shell=True, **settings)


def run(home, command, **options):
    return evaluate(home, f"sh.run({command!r}, **{options!r})")


def batch_of(payloads):
    return f"effect('batch', {{'name': 'sh.run', 'payloads': {payloads}}})"


def locker(home):
    """A command that holds a lock while it lives, and a way to see whether it does."""
    script = home.write(
        "lock.py",
        """
        import fcntl, time
        file = open("lock", "w")
        fcntl.flock(file, fcntl.LOCK_EX)
        open("locked", "w")
        time.sleep(120)
        """,
    )
    command = f"{PYTHON} {script.name} & until [ -e locked ]; do sleep 0.02; done"
    return command, FileLock(home.workspace / "lock").is_held


def test_a_command_gives_its_output_and_exit(home, either_way):
    (home.workspace / "sub").mkdir()
    output = run(home, "pwd; cat; echo $A >&2; exit 3", cwd="sub", stdin="é", env={"A": "b"})
    assert isinstance(output.pop("pid"), int)
    assert output.pop("durationMs") >= 0
    assert output == {
        "exit": 3,
        "stdout": f"{home.workspace}/sub\né",
        "stderr": "b\n",
        "truncated": False,
        "timedOut": False,
    }
    facts = home.person.asked[0].question.facts
    assert facts.binding == Binding(cwd=f"{home.workspace}/sub")
    assert facts.subject.is_confined == (either_way == "confined") and not facts.warnings


def test_without_the_switch_every_effect_is_a_recorded_error(home):
    payloads = {
        "sh.run": {"cmd": "touch x"},
        "sh.spawn": {"cmd": "touch x"},
        "sh.poll": {"handle": "h"},
        "sh.kill": {"handle": "h"},
        "fs.read": {"path": "x"},
        "fs.list": {"path": "."},
        "fs.write": {"path": "x", "content": ""},
        "fs.edit": {"path": "x", "old": "a", "new": "b"},
    }
    home.value(f"""
        for name, payload in {payloads}.items():
            effect("batch", {{"name": name, "payloads": [payload]}})
    """)
    errors = [record["error"] for record in home.effects(("sh.", "fs."))]
    assert [error["type"] for error in errors] == ["unavailable"] * 8
    assert all("--shell" in error["message"] for error in errors)


def test_bad_payloads_are_typed_errors(home):
    payloads = [
        {"cmd": 1},
        {"cmd": "a\0"},
        {"cmd": "a" * 100_001},
        {"cmd": "true", "timeout_s": 0},
        {"cmd": "true", "env": {"A=B": "c"}},
        {"cmd": "true", "cdw": "sub"},
        {"cmd": "true", "cwd": "missing"},
        {"cmd": "true", "cwd": str(home.places.data)},
    ]
    results = evaluate(home, batch_of(payloads))["results"]
    kinds = [result["error"]["type"] for result in results]
    assert kinds == ["TypeError"] * 6 + ["FileNotFoundError", "PermissionError"]


def test_the_environment_is_clean_and_secrets_are_masked(home, either_way, monkeypatch):
    monkeypatch.setenv("LENT", "yes")
    monkeypatch.setenv("KEPT", "no")
    home.config('[env]\nallow = ["LENT"]')
    command = "echo $LENT,$KEPT,$ANYCONSOLE_HOME,${#my_token}; (: </dev/tty) 2>&- || echo no tty"
    output = evaluate(home, f"sh.run({command!r}, env={{'my_token': 'can' + 'ary', 'A': 'b'}})")
    assert output["stdout"] == "yes,,,6\nno tty\n"
    assert home.effects("sh.")[0]["input"]["env"] == {"my_token": "***", "A": "b"}
    assert b"canary" not in home.stored_bytes()


def test_long_output_keeps_its_head_and_tail(home):
    output = run(home, "echo head; yes | head -c 30000000; echo tail", timeout_s=1e9)
    assert output["truncated"]
    assert output["timeoutClampedS"] == 3600
    assert output["stdout"].startswith("head\ny\n")
    assert output["stdout"].endswith("y\ntail\n")
    assert len(output["stdout"]) < 2**20 + 100


def test_a_timeout_is_data(home, either_way):
    output = run(home, "sleep 120", timeout_s=0.1)
    assert (output["exit"], output["timedOut"]) == (None, True)


def test_the_group_ends_with_its_command_or_its_run(home, either_way):
    command, is_alive = locker(home)
    assert run(home, command)["exit"] == 0
    eventually(lambda: not is_alive())
    (home.workspace / "locked").unlink()
    waiting = "until [ -e locked ]; do sleep 0.02; done"
    evaluate(home, f"sh.spawn({command + '; wait'!r}), sh.run({waiting!r})")
    eventually(lambda: not is_alive())


@pytest.mark.parametrize("ending", ["sigkill", "hard stop"])
def test_the_group_dies_with_the_host_and_the_intent_stays_open(home, either_way, ending):
    command, is_alive = locker(home)
    home.allow("sh.run")
    agent = home.write("agent.py", f"sh({command + '; wait'!r})")
    unconfine = "from anyruntime.effects import confinement as c; c._probe = lambda: (None, '-')"
    start = f"{unconfine if either_way == 'unconfined' else ''}\nimport anyconsole.__main__"
    arguments = [sys.executable, "-c", start, "run", agent, "--shell"]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as host:
        try:
            eventually(is_alive)
            if ending == "hard stop":
                control.stop(home.store, home.find(), hard=True)
                assert host.wait(60) == 130
        finally:
            host.kill()
    eventually(lambda: not is_alive())
    assert ledger.open_intents(home.store, home.find().no)
    assert home.resume().status == "parked"
    assert home.pending()[0].question.reason == "outcome_unknown"


def test_polling_gives_new_output_only_and_never_asks(home, either_way):
    source = """
        def main():
            wait = "until [ -e go ]; do sleep .02; done"
            handle = sh.spawn(f"printf 'a\\\\303'; {wait}; printf '\\\\251'")
            while not (first := sh.poll(handle, 0.05))["stdout"]:
                pass
            fs.write("go", "")
            last, other = sh.poll(handle, 60), sh.spawn("sleep 120")
            return first, last, sh.kill(handle), sh.kill(other), sh.poll(other)["running"]
    """
    first, last, *rest = home.value(source, control.approve, shell=True)
    assert first == {"running": True, "stdout": "a", "stderr": "", "truncated": False}
    assert last == {"running": False, "exit": 0, "stdout": "é", "stderr": "", "truncated": False}
    assert rest == [{"killed": False}, {"killed": True}, False]
    assert "sh.poll" not in [hold.question.effect for hold in home.person.asked]


def test_a_handle_from_before_a_resume_is_gone(home):
    home.allow("sh.spawn", "sh.kill")
    source = """
        def main():
            old = sh.spawn("sleep 120")
            fs.write("parks", "")
            new = sh.spawn("sleep 120")
            return sh.poll(old), sh.kill(old), sh.poll(new)["running"]
    """
    assert home.run(source, shell=True).status == "parked"
    polled, killed, is_running = home.resume(decide=control.approve).value
    assert (polled["running"], polled["exit"], polled["gone"]) == (False, None, True)
    assert killed == {"killed": False, "gone": True}
    assert is_running


def test_a_dry_run_starts_nothing(home):
    calls = "sh('touch x').ok, sh.poll(sh.spawn('touch x'))['exit'], fs.write('x', 'é')"
    written = {"path": f"{home.workspace}/x", "bytes": 2, "created": True}
    assert evaluate(home, calls, dry_run=True) == [True, 0, written]
    assert not (home.workspace / "x").exists()


def test_a_rule_allows_its_own_command_and_nothing_beside_it(home):
    home.policy("""
        [[rule]]
        action = "sh.run"
        when = { argv = { prefix = ["git", "status"] } }
        decision = "allow"
        [[rule]]
        action = "sh.run"
        when = { argv = { prefix = ["echo"] } }
        decision = "allow"
    """)
    held = [
        *({"cmd": f"git status{tail}"} for tail in (" && touch x", "; touch x", "\ntouch x")),
        {"cmd": "git status $(touch x)"},
        {"cmd": "echo hi > ../out.txt"},
        {"cmd": "echo hi", "env": {"BASH_ENV": "x"}},
        {"cmd": "echo hi", "stdin": "x"},
        {"cmd": "echo hi", "cwd": ".."},
    ]
    source = batch_of([*held, {"cmd": "echo ok"}])
    home.value(source, control.deny, shell=True)
    assert [hold.question.input for hold in home.person.asked] == held
    assert [hold.question.facts.parsed for hold in home.person.asked] == [True] * 4 + [False] * 4
    assert home.effects("sh.")[-1]["output"]["stdout"] == "ok\n"
    assert not (home.workspace / "x").exists()
    assert not (home.workspace.parent / "out.txt").exists()


def test_a_confined_command_sees_neither_our_files_nor_our_process(home, confined):
    home.allow("fs.read")
    before = home.places.policy_file.read_text()
    data = home.places.data
    command = f"find {data} -mindepth 1; echo x > {data}/policy.toml; cat /proc/{os.getpid()}/comm"
    assert run(home, command)["stdout"] == ""
    assert home.places.policy_file.read_text() == before


def test_a_confined_command_cannot_move_our_folders_aside(home, confined, tmp_path):
    private = tmp_path / "outer/inner/home"
    private.mkdir(parents=True)
    folders = [private, private.parent, private.parent.parent]
    command = "".join(f"mv {it} {it}.old; " for it in folders) + "ln agent.py ../outer/linked"
    (private / "policy.toml").write_text('[[rule]]\naction = "sh.run"\ndecision = "allow"')
    agent = home.write("agent.py", f"sh({command!r}, check=True)")
    assert home.cli("run", agent, "--shell", env={"ANYCONSOLE_HOME": private}).returncode == 0
    assert not list(tmp_path.rglob("*.old"))
    assert (private / "policy.toml").exists()


def test_a_policy_kept_elsewhere_by_a_link_is_hidden_too(home, confined):
    kept = home.write("dotfiles/policy.toml", "# mine\n")
    home.places.policy_file.symlink_to(kept)
    assert run(home, f"cat {kept}; echo x >> {kept}; rm {kept}; mv dotfiles old")["stdout"] == ""
    assert kept.read_text() == "# mine\n"


@pytest.mark.parametrize(
    ("variable", "form"),
    [
        ("DBUS_SESSION_BUS_ADDRESS", "unix:path={}/socket,guid=1"),
        ("XDG_RUNTIME_DIR", "{}"),
        ("TMUX", "{}/socket,1,0"),
    ],
)
def test_desktop_sockets_are_hidden(home, confined, monkeypatch, variable, form):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/socket")
        assert run(home, f"test -S {folder}/socket")["exit"] == 0
        monkeypatch.setenv(variable, form.format(folder))
        assert run(home, f"test -S {folder}/socket")["exit"] == 1


def test_confinement_leaves_ordinary_work_alone(home, confined, server):
    require("git")
    fetch = f"import urllib.request as r; print(r.urlopen('{server.url}').status)"
    command = (
        "git init -q . && git add . && git -c user.name=a -c user.email=a@b.c commit -qm one"
        f' && {PYTHON} -c "{fetch}" && cat <(echo ok) && test ! -w {Path(confinement.__file__)}'
    )
    output = run(home, command)
    assert (output["exit"], output["stdout"]) == (0, "200\nok\n"), output["stderr"]


def test_a_bus_that_cannot_be_hidden_is_a_problem(confined, monkeypatch):
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", "unix:abstract=made-up")
    assert "abstract socket" in confinement_problem()
