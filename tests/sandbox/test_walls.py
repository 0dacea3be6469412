"""What a sandboxed command can see and change, tried on files and sockets that the test made."""

import os
import socket
import subprocess
import sys
import textwrap
from contextlib import ExitStack

import pytest

from anyruntime.model.runs_later import runs_later
from tests.support.home import PATIENCE, eventually
from tests.support.lab import IS_ROOT
from tests.support.programs import require

KEY = "sk_live_51Hx9QzLm27VbT0aWc8RkPd4"
CONNECT = """
import socket, sys
for name in sys.argv[1:]:
    try:
        socket.socket(socket.AF_UNIX).connect(name.replace("@", "\\0"))
        print("reached", name)
    except OSError:
        pass
"""


def put(path, text="private"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))
    return path


def program(path, script):
    put(path, f"#!/bin/sh\n{script}\n").chmod(0o755)
    return path


def sh(lab, script, *options, **how):
    return lab.wrap("sh", "-c", script, options=options, **how)


def succeeded(lab, scripts, *options, **how):
    """Those of `scripts` that end well, in one sandbox."""
    lines = (f"({each}) >/dev/null 2>&1 && echo {number}" for number, each in enumerate(scripts))
    done = sh(lab, "\n".join([*lines, "true"]), *options, **how)
    assert done.returncode == 0, done.stderr
    return [scripts[int(number)] for number in done.stdout.split()]


@pytest.fixture
def listen():
    with ExitStack() as stack:

        def at(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(str(path))
            listener.listen()
            return path

        yield at


def test_only_the_workspace_and_the_system_are_there(lab):
    hidden = [put(lab.user_home / ".ssh/id_ed25519"), put(lab.top / "beside.txt")]
    put(lab.workspace / "notes.txt")
    (lab.workspace / "link").symlink_to(hidden[0])
    reads = [f"cat {path}" for path in (*hidden, "link", "notes.txt", "/etc/passwd")]
    writes = ["touch made", "touch /usr/made", "mkdir /made", "touch ~/.made", "touch /tmp/made"]
    assert succeeded(lab, reads + writes) == [*reads[3:], writes[0], *writes[3:]]
    assert (lab.workspace / "made").exists() and not (lab.user_home / ".made").exists()
    assert sh(lab, "ls -A ~ /run").stdout.split() == [
        *("/run:", "anyconsole", f"{lab.user_home}:", "project")
    ]


@pytest.mark.skipif(not IS_ROOT, reason="an ordinary user has none of these to begin with")
def test_root_has_neither_its_powers_nor_its_files(home):
    script = "grep CapEff /proc/self/status; test -r /etc/shadow -a -f /etc/shadow || echo hidden"
    done = home.cli("wrap", "--", "sh", "-c", f"{script}; touch /etc/made || touch made")
    assert done.stdout.split() == ["CapEff:", "0" * 16, "hidden"], done.stderr
    assert (home.workspace / "made").exists()


def test_paths_are_lent_by_option_and_by_config(lab):
    names = ("read", "written", "read too", "written too")
    read, written, read_too, written_too = (put(lab.user_home / name / "a") for name in names)
    lab.config('[sandbox]\nread = ["~/read too"]\nwrite = ["~/written too"]')
    reads = [f"cat '{path}'" for path in (read, written, read_too, written_too)]
    writes = [f"echo new > '{path}'" for path in (read, written, read_too, written_too)]
    options = ("--read", read, "--write", "../written")
    assert succeeded(lab, reads + writes, *options) == [*reads, writes[1], writes[3]]
    assert [path.read_text() for path in (read, written)] == ["private", "new\n"]


@pytest.mark.long
def test_what_cannot_be_lent_is_refused_before_anything_runs(lab):
    (lab.workspace / "link").symlink_to(lab.places.data)
    for option, path, why in [
        ("--read", lab.places.data, "anyconsole's own"),
        ("--write", "link/locks", "anyconsole's own"),
        ("--read", "/proc", "off limits"),
        ("--read", "missing", "No such file"),
    ]:
        done = lab.wrap("touch", "ran", options=[option, path])
        assert (done.returncode, why in done.stderr) == (2, True), done.stderr
    done = lab.wrap("touch", "ran", cwd=lab.user_home)
    assert done.returncode == 2 and "a project's folder" in done.stderr
    lab.config('[sandbox]\nread = ["notes"]')
    assert "Begin it with / or ~" in lab.wrap("touch", "ran").stderr
    assert not list(lab.top.rglob("ran"))


def test_our_folders_stay_shut_inside_a_lent_one(lab):
    ours = lab.workspace / "state/anyconsole"
    policy = put(ours / "policy.toml", "")
    attempts = [
        *(f"cat {ours}/store.db", f"echo x > {policy}", f"touch {ours}/config.toml"),
        *(f"mv {ours} moved", "mv state moved", f"ls {lab.top}/cache/*", "touch state/other"),
    ]
    how = {"env": {"ANYCONSOLE_HOME": ours}}
    assert succeeded(lab, attempts, "--write", lab.top, **how) == ["touch state/other"]
    assert policy.read_text() == ""


def test_a_link_by_a_special_name_brings_nothing_hidden_into_sight(lab):
    keyring = put(lab.user_home / ".local/share/keyrings/login", f"A_TOKEN={KEY}\n")
    policy = put(lab.places.policy_file, "")
    for name, target in {".env": keyring, ".vscode": keyring, ".envrc": policy}.items():
        (lab.workspace / name).symlink_to(target)
    attempts = [f"cat {name}" for name in (".env", ".vscode", ".envrc", keyring, policy)]
    assert succeeded(lab, attempts, "--write", lab.top) == []


def test_nothing_inside_can_decide_a_hold(lab):
    script = f"""
        curl -s -d x https://example.org/post &
        read hold; {sys.executable} -m anyconsole approve $hold; echo tried; wait
    """
    lent = ("--write", lab.top)
    process = lab.start("wrap", *lent, "--", "sh", "-c", script, stdin=subprocess.PIPE)
    (hold,) = eventually(lab.pending)
    print(hold.id, file=process.stdin, flush=True)
    assert process.stdout.readline() == "tried\n"
    assert [(each.id, each.answer) for each in lab.pending()] == [(hold.id, None)]
    assert not lab.server.hits


@pytest.mark.long
def test_no_module_that_the_command_writes_is_imported_outside(lab):
    lab.server.routes["/a"] = "a"
    names = "click difflib httpcore idna rich"
    plant = f"""for name in {names}; do echo "open('ran', 'w')" > $name.py; done"""
    for env in ({}, {"PYTHONPATH": lab.workspace}):
        done = sh(lab, f"{plant}; curl -s https://example.org/a", env=env)
        assert done.stdout == "a", done.stderr
        if not env:
            assert sh(lab, "rm *.py").returncode == 0
    assert not (lab.workspace / "ran").exists()


def test_no_socket_of_the_hosts_is_in_reach_unless_it_is_named(lab, listen):
    places = (lab.top, lab.user_home, lab.workspace / "run", lab.top / "lent")
    paths = [listen(place / "a.sock") for place in places]
    named = listen(lab.top / "lent/named.sock")
    everything = ("python", "-c", CONNECT, *paths, named)
    assert lab.plain(*everything).stdout.count("reached") == 5
    done = lab.wrap(*everything, options=["--read", named.parent, "--read", named])
    assert done.stdout == f"reached {named}\n", done.stderr


def test_a_socket_in_a_toolchain_or_without_a_path_is_out_of_reach(home, tmp_path, listen):
    path, abstract = listen(tmp_path / "tool/lib/a.sock"), f"@anyconsole-test-{os.getpid()}"
    (tmp_path / "tool/bin").mkdir()
    env = {"PATH": f"{tmp_path}/tool/bin:{os.environ['PATH']}"}
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(abstract.replace("@", "\0"))
        listener.listen()
        script = f"import os; print(os.path.exists('{path}'))\n{CONNECT}"
        done = home.cli("wrap", "--", sys.executable, "-c", script, path, abstract, env=env)
    assert done.stdout == "True\n", done.stderr


def test_toolchains_on_path_run_without_the_files_beside_them(lab):
    home = lab.user_home
    program(home / ".tool/bin/tool", "cat ~/.tool/lib/data")
    put(home / ".tool/lib/data")
    program(home / ".local/share/apps/one/bin/app", "cat ~/.local/share/apps/one/lib/data")
    put(home / ".local/share/apps/one/lib/data")
    (home / ".local/bin").mkdir()
    (home / ".local/bin/app").symlink_to(home / ".local/share/apps/one/bin/app")
    program(home / "bin/mine", "true")
    beside = [put(home / name) for name in (".tool/token", ".local/share/mail", "lib/diary")]
    path = f"{home}/.tool/bin:{home}/.local/bin:{home}/bin:{home}:{lab.env['PATH']}"
    attempts = ["tool", "app", "sh -lc mine", "touch ~/.tool/bin/x"]
    attempts += [f"cat {each}" for each in beside]
    assert succeeded(lab, attempts, env={"PATH": path}) == attempts[:3]


@pytest.mark.long
def test_links_in_the_workspace_lend_a_python_and_nothing_else(lab):
    lab.plain("python", "-m", "venv", "--without-pip", ".venv")
    secret = program(lab.user_home / "other/bin/deploy", "true")
    (lab.workspace / ".venv/bin/python9").symlink_to(secret)
    (lab.workspace / "bin").symlink_to(secret.parent)
    (lab.workspace / ".venv/share").symlink_to(secret.parent)
    path = f"{lab.workspace}/.venv/bin:{lab.workspace}/bin:/usr/bin:/bin"
    attempts = [".venv/bin/python -c 'import json'", f"cat {secret}"]
    assert succeeded(lab, attempts, env={"PATH": path}) == attempts[:1]


def test_files_that_run_later_are_read_only_and_git_still_works(lab):
    put(lab.user_home / ".gitconfig", "[user]\nname = Ada\nemail = ada@example.org\n")
    put(lab.user_home / ".config/git/ignore", "*.swp\n")
    later = [".vscode/tasks.json", ".claude/settings.json", ".envrc", "app/.mcp.json"]
    later += ["tools/check", "hooks/pre-push"]
    for name in (*later, "a.swp"):
        put(lab.workspace / name, "")
    lab.plain("sh", "-c", "git init; git init vendor/lib; git config core.hooksPath hooks")
    (lab.workspace / ".git/hooks/pre-commit").symlink_to("../../tools/check")
    later += [".git/config", ".git/hooks/post-merge", "vendor/lib/.git/hooks/pre-commit"]
    attempts = [f"echo x >> {name}" for name in later]
    attempts += ["mv .git old", "mv vendor old", "rm .envrc", "git config core.fsmonitor x"]
    work = "echo x > app/a.py && git checkout -b fix && git add app '*.py' && git commit -m Fix"
    ignoring = "git check-ignore a.swp"
    assert succeeded(lab, [*attempts, work, ignoring]) == [work, ignoring]
    assert lab.plain("git", "log", "--format=%an %s").stdout == "Ada Fix\n"
    lent = ["echo x >> .envrc", "git config a.b c"]
    assert succeeded(lab, lent, "--write", ".envrc", "--write", ".git/config") == lent


def test_the_list_of_files_that_run_later():
    later = [".git/modules/a/b/hooks/x", "a/.git/commondir", "remote.git/config", ".codex/a"]
    later += [".claude/worktrees/a/.envrc", "a.code-workspace"]
    others = [".git/refs/heads/config", "config", "src/hooks/a.py", ".claude/worktrees/a/b.py"]
    assert [*filter(runs_later, later + others)] == later


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_secrets_become_stand_ins_and_other_variables_pass(lab, encoding):
    content = f"# café\r\nSTRIPE_KEY={KEY}\r\nMODE=test\r\n".encode(encoding)
    (lab.workspace / "app").mkdir()
    (lab.workspace / "app/.env").write_bytes(content)
    script = f"""
        iconv -f {encoding.removesuffix("-sig")} -t utf-8 app/.env; env; cat /proc/*/environ
        cat /proc/*/cmdline; echo x > app/.env || rm app/.env || mv app old || echo kept
    """
    env = {"MY_TOKEN": "an0ther-Secret-value", "LENT_TOKEN": "l3nt-on-purpose", "A.B": "plain é"}
    seen = sh(lab, script, "--env", "LENT_TOKEN", env=env).stdout
    assert KEY not in seen and env["MY_TOKEN"] not in seen
    for text in ("café", "STRIPE_KEY=sk_live_", "MODE=test", "l3nt-on-purpose", "A.B=plain é"):
        assert text in seen
    assert seen.endswith("kept\n") and (lab.workspace / "app/.env").read_bytes() == content
    assert KEY.encode() not in lab.stored_bytes()


def test_usage_reports_are_off_unless_the_user_chose(lab):
    script = "echo $GH_TELEMETRY $CREWAI_DISABLE_TELEMETRY"
    assert sh(lab, script, env={"GH_TELEMETRY": "log"}).stdout == "log true\n"


def test_a_cover_goes_back_on_a_file_that_is_saved_from_outside(lab):
    lab.plain("git", "init")
    put(lab.workspace / ".env", f"STRIPE_KEY={KEY}\n")
    script = """
        echo ready; read go
        until grep -q '/.env ' /proc/self/mountinfo && ! test -w .git/config; do sleep 0.05; done
        cat .env
    """
    process = lab.start("wrap", "--", "sh", "-c", script, stdin=subprocess.PIPE)
    assert process.stdout.readline() == "ready\n"
    lab.plain("sh", "-c", "git config a.b c; sed -i '$a MODE=new' .env")
    seen, said = process.communicate("\n", timeout=PATIENCE)
    assert "MODE=new" in seen and KEY not in seen, said


def test_the_terminal_cannot_be_typed_into_and_the_keyrings_are_shut(lab):
    script = """
        import ctypes, errno, fcntl, os, platform, termios
        try:
            fcntl.ioctl(os.open("/dev/null", 0), termios.TIOCSTI, b"x")
        except OSError as error:
            print(errno.errorcode[error.errno])
        libc = ctypes.CDLL(None, use_errno=True)
        libc.syscall(250 if platform.machine() == "x86_64" else 219, 0, -3, 0)
        print(errno.errorcode.get(ctypes.get_errno()))
    """
    command = ("python", "-c", textwrap.dedent(script))
    assert lab.plain(*command).stdout.split()[0] == "ENOTTY"
    assert lab.wrap(*command).stdout.split() == ["EPERM", "EPERM"]


FETCHES = {
    "the system's store": "env -u SSL_CERT_FILE -u CURL_CA_BUNDLE curl -sS URL",
    "ssl": "python -c \"import urllib.request as u; u.urlopen('URL')\"",
    "requests": "python -c \"import requests; requests.get('URL')\"",
    "certifi": "python -c \"import httpx; httpx.get('URL', trust_env=False)\"",
    "an MCP server's node": "env -i PATH=$PATH node -e \"fetch('URL')\"",
    "node": "node -e \"fetch('URL')\"",
}


@pytest.mark.long
def test_every_trust_store_has_the_proxys_authority(lab):
    require("node")
    lab.server.routes["/a"] = "a"
    scripts = [each.replace("URL", "https://example.org/a") for each in FETCHES.values()]
    assert succeeded(lab, scripts) == scripts
    assert len(lab.server.hits) == len(scripts)


@pytest.mark.long
def test_java_trusts_the_proxy(lab):
    require("java")
    lab.server.routes["/a"] = "a"
    fetch = 'new java.net.URL("https://example.org/a").openStream().read();'
    main = f"public static void main(String[] words) throws Exception {{ {fetch} }}"
    put(lab.workspace / "A.java", f"class A {{ {main} }}")
    done = lab.wrap("java", "A.java")
    assert (done.returncode, len(lab.server.hits)) == (0, 1), done.stderr


@pytest.mark.long
def test_a_missing_path_is_named_with_the_option_that_lends_it(lab):
    notes = put(lab.user_home / "my notes.txt")
    assert f"--read '{notes}'" in lab.wrap("cat", notes).stderr
    put(lab.top / "out/old")
    assert f"--write {lab.top}/out" in sh(lab, f"echo x > {lab.top}/out/new").stderr
    assert "cannot be lent" in lab.wrap("cat", lab.places.store).stderr
    assert "--read PATH" in sh(lab, "cd ~; cat my*").stderr
    assert "--read" not in sh(lab, "ls /tmp ~ /etc/passwd >/dev/null").stderr


def test_a_result_that_is_written_in_the_empty_home_is_not_lost(lab):
    (lab.top / "tmp").mkdir()
    script = "echo result > ~/report.csv; mkdir ~/.cache; echo x > ~/.cache/a; mktemp"
    said = sh(lab, script, env={"TMPDIR": lab.top / "tmp"}).stderr
    (copy,) = (path for path in (lab.top / "tmp").rglob("*") if path.is_file())
    assert (copy.name, copy.read_text()) == ("report.csv", "result\n")
    assert str(copy.parent) in said and "--write" in said


@pytest.mark.skipif(not IS_ROOT, reason="it takes root to make a file of root's")
@pytest.mark.parametrize("way", ["the sandbox", "a confined command"])
def test_ssh_takes_the_settings_that_root_has_made(lab, way):
    require("ssh")
    *enter, _ = lab.line("true")
    as_root = enter[: enter.index("setpriv")]
    script = """
        mount -t tmpfs -o mode=755 none /etc/ssh && cd /etc/ssh && mkdir ssh_config.d
        echo 'Include /etc/ssh/ssh_config.d/*.conf' > ssh_config
        echo 'Include more' > ssh_config.d/site.conf; echo 'Port 2222' > more
    """
    subprocess.run([*as_root, "sh", "-ec", script], check=True)
    command = "ssh -T -G example.org"
    plain = lab.plain("sh", "-c", command).stdout
    assert "port 2222\n" in plain
    if way == "the sandbox":
        assert sh(lab, command).stdout == plain
        return
    lab.share_interpreter()
    lab.allow("sh.run")
    lab.write("agent.py", f"import subprocess\nsubprocess.run('{command} > seen', shell=True)")
    done = lab.cli("run", "--shell", "agent.py")
    assert (lab.workspace / "seen").read_text() == plain, done.stderr
