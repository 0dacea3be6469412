"""Real git in the sandbox, against git's own HTTP server."""

import base64
import os
import random
import re
import subprocess

import pytest

from tests.sandbox.scenes import Running, refusing, requests_of
from tests.support.programs import require
from tests.support.server import Reply

pytestmark = pytest.mark.long

REMOTE = "https://github.com/ada/app.git"
AUTHOR = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in {"NAME": "Ada", "EMAIL": "ada@example.com", "DATE": "@0 +0000"}.items()
}


class Forge:
    def __init__(self, lab, folder):
        self.lab, self.folder = lab, folder
        lab.env |= AUTHOR
        self.git("init", "--bare", "--initial-branch=main", ".")
        self.git("config", "http.receivepack", "true")
        for path in ("info/refs", "git-upload-pack", "git-receive-pack"):
            lab.server.routes[f"/ada/app.git/{path}"] = self._answer
        self.sh(f"git init -b main . && git remote add origin {REMOTE}")
        self.sh("git commit --allow-empty -m first && git push origin main main:old")

    def git(self, *words, input=None, env=None):
        env = {"PATH": os.environ["PATH"], **(env or {})}
        how = {"cwd": self.folder, "capture_output": True, "check": True}
        return subprocess.run([require("git"), *words], input=input, env=env, **how).stdout

    def sh(self, script):
        done = self.lab.plain("sh", "-ec", script)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def refs(self):
        return self.git("show-ref").decode()

    def _answer(self, hit):
        env = {
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": hit.path.removeprefix("/ada/app.git"),
            "QUERY_STRING": hit.target.partition("?")[2],
            "REQUEST_METHOD": hit.method,
            "CONTENT_TYPE": hit.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": hit.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": hit.headers.get("Git-Protocol", ""),
        }
        head, _, body = self.git("http-backend", input=hit.body, env=env).partition(b"\r\n\r\n")
        return Reply(body, headers=[line.split(": ", 1) for line in head.decode().split("\r\n")])


@pytest.fixture
def forge(lab, tmp_path):
    return Forge(lab, tmp_path)


@pytest.mark.parametrize("protocol", ["2", "0"])
def test_a_clone_asks_nothing_and_equals_a_plain_one(lab, forge, protocol):
    # So many refs that git compresses its request.
    forge.sh("for n in $(seq 30); do git commit --allow-empty -m $n; git tag t$n; done")
    forge.sh("git push origin main --tags")
    clone = f"git -c protocol.version={protocol} clone -q {REMOTE} $0 && git -C $0 show-ref"
    plain, wrapped = lab.plain("sh", "-c", clone, "a"), refusing(lab, "sh", "-c", clone, "b")
    assert wrapped.stdout == plain.stdout != "", wrapped.stderr
    assert any(hit.headers["Content-Encoding"] == "gzip" for hit in lab.server.hits)
    assert {each["meta"]["class"] for each in requests_of(lab)} == {"read"}
    assert requests_of(lab)[-1]["output"]["download"]["bytes"]


def test_a_large_push_is_one_card_that_names_its_repository_and_refs(lab, forge):
    (lab.workspace / "big").write_bytes(random.Random(1).randbytes(3_000_000))
    head = forge.sh("git add big && git commit -qm big && git tag v1 && git rev-parse HEAD").strip()
    before = forge.refs()
    running = Running(lab, "git", "push", "origin", "main", "v1", ":old")
    card = running.card()
    assert "Push main, old (deleted), tag v1 to github.com/ada/app" in card
    assert "old: deleted" in card and f"to {head[:10]}" in card and "tag v1: new" in card
    assert forge.refs() == before
    running.approve(), running.end()
    assert (running.process.returncode, running.cards) == (0, 1), running.stderr
    assert forge.refs() == f"{head} refs/heads/main\n{head} refs/tags/v1\n"
    assert b"0000" in [hit.body for hit in lab.server.hits]


def test_a_denied_push_reaches_git_as_a_refusal_with_the_reason(lab, forge):
    forge.sh("git commit --allow-empty -m second")
    before, running = forge.refs(), Running(lab, "git", "push", "origin", "main")
    running.deny("open a pull request"), running.end()
    assert running.process.returncode == 1 and forge.refs() == before
    assert "[remote rejected] main -> main" in running.stderr
    assert "open a pull request" in running.stderr and "up-to-date" not in running.stderr


def test_a_push_that_the_server_rejects_has_failed(lab, forge):
    lab.allow("http.post"), forge.git("config", "receive.denyDeletes", "true")
    assert lab.wrap("git", "push", "origin", ":old").returncode == 1
    meta = requests_of(lab)[-1]["meta"]
    assert (meta["title"], meta["outcome"]) == ("Delete old from github.com/ada/app", "failed")


def test_a_push_logs_in_with_a_token_that_git_never_sees(lab, forge):
    token, answer = f"ghp_{'a1B2' * 9}", lab.server.routes["/ada/app.git/info/refs"]
    login = "Basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode()
    refusal = Reply("", 401, {"WWW-Authenticate": "Basic"})
    lab.server.routes["/ada/app.git/info/refs"] = lambda hit: (
        answer(hit) if hit.headers["Authorization"] == login else refusal
    )
    running = Running(lab, "git", "push", "origin", "main:new", env={"GITHUB_TOKEN": token})
    running.approve(), running.end()
    assert "refs/heads/new" in forge.refs() and running.cards == 1
    assert lab.server.hits[-1].headers["Authorization"] == login
    assert token.encode() not in lab.stored_bytes()


def test_a_queued_push_succeeds_for_git_and_arrives_with_apply(lab, forge):
    head = forge.sh("git commit -q --allow-empty -m second && git rev-parse HEAD").strip()
    script = "git push origin main && curl -sS -w '%{http_code}' -d done https://example.org/log"
    done = lab.wrap("sh", "-c", script, options=["--on-ask", "queue"])
    assert "main -> main" in done.stderr and "is queued" in done.stdout
    assert done.stdout.endswith("202")
    assert head not in forge.refs()
    applied = lab.cli("apply", "last", "--yes")
    assert f"{head} refs/heads/main" in forge.refs(), applied.stderr
    assert lab.server.hits[-1].body == b"done"


def committed(forge):
    return forge.sh("git show --name-only --format=").split()


def test_no_commit_gets_a_stand_in(lab, forge):
    forge.sh("echo JWT_SECRET=only-for-the-tests > .env.test; git add .; git commit -m env")
    forge.sh("mkdir 'an app'; echo API_TOKEN=abcd1234efgh5678 > 'an app/.env'")
    done = lab.wrap("sh", "-ec", "echo new > new; git add -A; git commit -am new; cat .env.test")
    assert "anyconsole_key__" in done.stdout and "Git tracks" in done.stderr, done.stderr
    assert committed(forge) == ["new"]


def test_git_inside_hides_no_edit_of_a_read_only_file_from_git_outside(lab, forge):
    edit = "echo JWT_SECRET=for-tests-$n | tee .env.test .vscode/settings.json"
    forge.sh(f"mkdir .vscode; n=1; {edit}; git add .; git commit -m 1")
    forge.sh(f"n=2; {edit}; git stash; git stash pop")
    assert lab.wrap("sh", "-ec", "git status; git add -A; git commit -m 2").returncode == 0
    assert committed(forge) == [".vscode/settings.json"]
    assert "+JWT_SECRET=for-tests-2" in forge.sh("git diff .env.test")


def test_a_failure_of_git_names_the_options_that_mend_it(lab, forge):
    def advice(*words, **how):
        done = lab.wrap("git", *words, **how)
        assert done.returncode
        return re.findall(r"(--(?:read|write)) (\S+)", done.stderr)

    assert advice("remote", "add", "b", REMOTE) == [("--write", ".git/config")]
    forge.sh("mkdir pkg; touch a pkg/b; git add .; git commit -m a; echo b > pkg/b")
    forge.sh("git worktree add tree")
    top = lab.workspace
    for folder in (top / "tree", top / "pkg"):
        options = [word for pair in advice("status", cwd=folder) for word in pair]
        done = lab.wrap("git", "commit", "--allow-empty", "-am", "b", options=options, cwd=folder)
        assert done.returncode == 0, done.stderr
    assert committed(forge) == ["pkg/b"]
    half_lent = {"options": ["--write", "../.git"], "cwd": top / "pkg"}
    assert advice("commit", "-am", "c", **half_lent) == [("--read", str(top))]


def test_packing_moves_no_branch(lab, forge):
    assert "branch" not in lab.wrap("git", "gc", "--quiet").stderr


def test_the_later_of_two_queued_pushes_has_both_commits(lab, forge):
    script = "for n in 1 2; do git commit -q --allow-empty -m $n; git push -q origin main; done"
    assert lab.wrap("sh", "-ec", script, options=["--on-ask", "queue"]).returncode == 0
    first = next(it["seq"] for it in requests_of(lab) if it["meta"].get("outcome") == "queued")
    applied = lab.cli("apply", "last", "--yes", "--skip", first)
    assert forge.sh("git rev-parse HEAD").strip() in forge.refs(), applied.stderr
