"""`wrap -- COMMAND` behaves like the command itself."""

import re
import shlex
import signal
import subprocess

import pytest

from anyruntime.client import Client
from anyruntime.effects import confinement
from anyruntime.model.errors import UsageError
from anyruntime.model.front_end import FrontEnd
from tests.support.home import COMMAND, PATIENCE, eventually
from tests.support.tmux import Tmux

CLEANS_UP = "trap 'echo cleaned; exit 7' INT TERM HUP USR1; echo ready; while :; do sleep .1; done"


@pytest.mark.parametrize(
    "script",
    [
        "tr a-z A-Z; echo problem >&2; exit 3",
        "yes | head -1; kill -TERM $$",
        "grep 'Sig[BI]' /proc/self/status; ls /proc/self/fd; umask; ulimit -n; pwd; id -u",
        'printf \'[%s]\' "$0" "$@"',
    ],
)
def test_input_output_and_exit_code_are_the_commands(lab, script):
    command = ("sh", "-c", script, "", "--help", "é $x")
    plain, wrapped = lab.plain(*command, input="abc\n"), lab.wrap(*command, input="abc\n")
    code = plain.returncode if plain.returncode >= 0 else 128 - plain.returncode
    assert (wrapped.stdout, wrapped.returncode) == (plain.stdout, code)
    assert wrapped.stderr.startswith(plain.stderr)


@pytest.mark.long
def test_a_command_that_cannot_start_has_a_shells_code(lab):
    lab.write("plain.txt", "echo ran")
    done = lab.wrap("no-such-command")
    assert (done.returncode, done.stdout) == (127, "")
    assert "no-such-command: not found" in done.stderr
    assert lab.wrap("./plain.txt").returncode == 126
    (lab.workspace / "plain.txt").chmod(0o755)
    assert lab.wrap("./plain.txt").stdout == "ran\n"


def test_pipes_that_a_shell_opened_reach_the_command(lab):
    done = lab.plain("bash", "-c", f"{shlex.join(COMMAND)} wrap -- cat <(echo piped)")
    assert done.stdout == "piped\n", done.stderr


def test_a_command_in_a_scripts_background_ignores_what_it_would_alone(lab):
    ask = "grep SigIgn /proc/self/status"
    script = f"nohup {ask} & wait; nohup {shlex.join(COMMAND)} wrap -- {ask} & wait"
    plain, wrapped = lab.plain("sh", "-c", script).stdout.splitlines()
    assert wrapped == plain and plain.endswith("7")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"])
def test_a_signal_reaches_the_command(lab, name):
    process = lab.start("wrap", "--", "sh", "-c", CLEANS_UP, start_new_session=True)
    assert process.stdout.readline() == "ready\n"
    process.send_signal(signal.Signals[name])
    assert (process.communicate(timeout=PATIENCE)[0], process.returncode) == ("cleaned\n", 7)


@pytest.mark.parametrize("ending", ["exit", "killed", "timeout", "stop"])
def test_nothing_outlives_the_run(lab, ending):
    options = ["--timeout", "5"] if ending == "timeout" else []
    script = "setsid sleep 1000 & echo ready; read line"
    process = lab.start("wrap", *options, "--", "sh", "-c", script, stdin=subprocess.PIPE)
    assert process.stdout.readline() == "ready\n"
    if ending == "exit":
        print(file=process.stdin, flush=True)
    elif ending == "killed":
        process.kill()
    elif ending == "stop":
        lab.cli("stop", "last")
    # The pipe ends only when `sleep`, which has it too, is gone.
    assert process.stdout.read() == ""
    assert (process.wait(PATIENCE) == 0) == (ending == "exit")


def test_the_receipt_has_a_line_of_its_own_and_names_only_the_likely_cause(lab):
    lab.listen(8765)
    script = "curl -s -o /dev/null localhost:8765; printf end; false"
    with Tmux(lab.line(*COMMAND, "wrap", "--", "sh", "-c", script)) as tmux:
        screen = tmux.wait_for("exit=1")
    assert re.search(r"^end *$.*^run_\w+: error", screen, re.MULTILINE | re.DOTALL), screen
    assert "--connect 8765" in screen.replace("\n", "") and "missed a file" not in screen


@pytest.mark.long
def test_it_has_the_terminal_with_its_keys(lab):
    wrap = f"{shlex.join(COMMAND)} wrap --"
    with Tmux(lab.line("bash", "--norc", env={"PS1": "outer> ", "TERM": "xterm"})) as terminal:

        def enter(line, expected):
            terminal.tmux("send-keys", "-l", f"{line}\n")
            return terminal.wait_for(expected)

        script = "stty size; read a; echo got-$a; read a; kill -STOP $$; echo on-$a"
        enter(f"{wrap} sh -c '{script}'", "24 80")
        terminal.press("C-z")
        terminal.wait_for("Stopped")
        enter("clear; fg", "wrap")
        enter("one", "got-one")
        enter("two", "Stopped")
        enter("fg", "on-two")
        terminal.wait_for(": ok")
        enter(f"clear; {wrap} sh -c {shlex.quote(CLEANS_UP)}; echo code-$?", "ready\n")
        terminal.press("C-c")
        assert terminal.wait_for("code-7").count("cleaned\n") == 1
        loop = f"for n in 1 2; do {wrap} sh -c 'echo pass-$0; exec sleep 60' $n; done"
        enter(f"clear; bash -c {shlex.quote(loop)}", "pass-1")
        terminal.press("C-c")
        terminal.wait_for("changed  nothing")
        assert "pass-2" not in enter("echo code-$?", "code-130")
        # A shell inside takes the terminal, and a script that called us needs it back.
        inner = f"PS1=in-\\$?. {wrap} bash --norc; read a; echo back-$a"
        enter(f"clear; sh -c {shlex.quote(inner)}", "in-0.")
        enter("exit", ": ok")
        enter("here", "back-here")


def test_a_write_is_held_and_the_receipt_names_it(lab):
    lab.server.routes["/post"] = "posted"
    process = lab.start("wrap", "--", "curl", "-s", "-d", "a=1", "https://example.org/post")
    (hold,) = eventually(lab.pending)
    assert not lab.server.hits
    lab.cli("approve", hold.id)
    printed, said = process.communicate(timeout=PATIENCE)
    assert (printed, process.returncode) == ("posted", 0)
    assert hold.id in said and "example.org/post" in said.partition(f"{hold.run}: ok")[2]


@pytest.mark.long
def test_what_the_sandbox_cannot_do_is_refused_clearly(lab):
    lab.write("agent.py", "open('ran', 'w')")
    assert lab.wrap("true").returncode == 0
    for words, why in [
        (("replay", "last"), "it ran in the sandbox"),
        (("resume", "last"), "it ran in the sandbox"),
        (("fork", "last", "--at", "1"), "it ran in the sandbox"),
        (("wrap", "--dry-run", "--", "touch", "ran"), "--on-ask queue"),
        (("wrap", "touch", "-c", "ran"), "put -- first"),
        (("wrap", "claude", "--read", "/etc"), "Add --sandbox"),
        (("wrap", "claude", "--max-cost", "1"), "--sandbox"),
        (("run", "--sandbox", "--dry-run", "agent.py"), "--on-ask queue"),
        (("run", "--sandbox", "--fuel", "9", "agent.py"), "--fuel is for the cage"),
        (("run", "--sandbox", "toolcaller@v1"), "takes a Python file"),
        (("run", "--connect", "80", "agent.py"), "Add --sandbox"),
    ]:
        done = lab.cli(*words)
        assert (done.returncode, why in done.stderr) == (2, True), (words, done.stderr)
    assert not (lab.workspace / "ran").exists()


@pytest.mark.parametrize("given", ["TOKEN=ghp_0a1b2c3d4e5f", "ghp_0a1b2c3d4e5f", "TOKEN,OTHER"])
def test_env_takes_a_name_and_neither_shows_nor_stores_a_value(home, monkeypatch, given):
    monkeypatch.setenv("TOKEN", "ghp_0a1b2c3d4e5f")
    done = home.cli("wrap", "--env", given, "--", "true")
    assert done.returncode == 2 and "variable's name" in done.stderr
    assert "ghp_" not in done.stderr and home.cli("ls", "--json").stdout.strip() in ("", "[]")


def refusal(home):
    with Client() as client:
        with pytest.raises(UsageError) as refused:
            client.wrap.claim("touch", ["ran"], FrontEnd("wait"))
        assert client.machine.sandbox_problem() == str(refused.value)
        assert client.runs.listing().count(1) == 0 and not (home.workspace / "ran").exists()
    return str(refused.value)


def test_without_a_working_bubblewrap_nothing_runs_and_the_fix_is_given(home, monkeypatch):
    broken = home.write("bwrap", "#!/bin/sh\necho 'bwrap: setting up uid map: denied' >&2; exit 1")
    broken.chmod(0o755)
    monkeypatch.setattr(confinement, "system_program", lambda name: None)
    assert "Install your system's `bubblewrap`" in refusal(home)
    monkeypatch.setattr(confinement, "system_program", lambda name: str(broken))
    monkeypatch.setattr(confinement, "APPARMOR_SWITCH", home.write("switch", "0\n"))
    assert "uid map" in refusal(home) and "user namespaces" in refusal(home)
    home.write("switch", "1\n")
    assert f"profile bwrap {broken} flags=(unconfined) {{ userns, }}" in refusal(home)


def test_elsewhere_than_linux_it_refuses_in_one_line(home, monkeypatch):
    monkeypatch.setattr("anyruntime.drivers.sandbox.process.platform.system", lambda: "Darwin")
    assert refusal(home) == "the sandbox needs Linux. Run anyconsole in a Linux container or VM."


def test_doctor_starts_a_sandbox(home):
    with Client() as client:
        assert client.machine.sandbox_problem() is None
