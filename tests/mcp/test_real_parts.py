"""The relay between other makers' clients and servers."""

import json
import re
import shlex
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from anyruntime.store import holds
from anyruntime.store.database import Store
from tests.auth.scenes import attempt
from tests.mcp.bridge import Bridge
from tests.mcp.scenes import table
from tests.support import control
from tests.support.home import COMMAND, eventually
from tests.support.mcp_parts import FOLDER, node, python
from tests.support.programs import require
from tests.support.server import Reply

pytestmark = pytest.mark.long


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout


def through_the_sdk(mode, calls, server):
    command = python(FOLDER / "sdk_client.py", mode, json.dumps(calls), *COMMAND, "mcp", server)
    return json.loads(output_of(*command))


@pytest.fixture
def repository(home):
    home.config(table("git", command=python("-m", "mcp_server_git"), trust_hints=True))
    output_of(require("git"), "init", "--quiet")
    home.write("a.txt", "a")
    return {"repo_path": str(home.workspace)}


@pytest.mark.parametrize(
    ("mode", "version"),
    [("auto", "2026-07-28"), pytest.param("legacy", "2025-11-25", marks=pytest.mark.long)],
)
def test_the_sdk_works_on_a_repository(home, repository, mode, version):
    add = ["git_add", repository | {"files": ["a.txt"]}]
    calls = [["git_status", repository], add, ["git_reset", repository]]
    with ThreadPoolExecutor() as pool:
        client = pool.submit(through_the_sdk, mode, calls, "git")
        [hold] = eventually(lambda: home.pending() or (client.done() and client.result()))
        assert hold.question.facts.subject.description.startswith("Adds file")
        control.approve(home.store, hold)
        control.deny(home.store, eventually(home.pending)[0], "keep it staged")
        found = client.result()
    status, added, reset = found["results"]
    assert (found["version"], "a.txt" in status[1], added[0]) == (version, True, False)
    assert reset == [
        True,
        "anyconsole: approval_denied: mcp.git.git_reset was denied: keep it staged",
    ]
    assert output_of("git", "status", "--short") == "A  a.txt\n"
    assert [each["meta"].get("outcome") for each in home.effects()] == [None, "changed", "refused"]
    # The era that a program speaks finds the definitions as they were pinned.
    assert home.value(attempt("'a.txt' in mcp.call('git', 'git_status', repo_path='.').text")) == [
        True
    ]


def test_server_everything_samples_and_reports_progress(home):
    home.config(table("all", command=node("mcp-server-everything")))
    home.allow("mcp.all.*")
    calls = [
        ["echo", {"message": "hé"}],
        ["trigger-long-running-operation", {"duration": 0.2, "steps": 2}],
        ["trigger-sampling-request", {"prompt": "hello"}],
    ]
    found = through_the_sdk("auto", calls, "all")
    assert found["results"][0] == [False, "Echo: hé"]
    assert "a sampled answer" in found["results"][2][1]
    assert (found["version"], found["progress"][0]) == ("2025-11-25", 1)
    assert [each["input"]["tool"] for each in home.effects()] == [name for name, _ in calls]


@pytest.fixture
def sdk_url():
    with subprocess.Popen(python(FOLDER / "sdk_server.py"), stdout=subprocess.PIPE) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
        process.kill()


def conformance(folder, *words):
    """The checks that were made, by scenario."""
    subprocess.run(node("conformance", *words, "-o", folder), capture_output=True, timeout=900)
    return {
        re.sub(r"-\d{4}-\d\d-\d\dT.*", "", file.parent.name): json.loads(file.read_text())
        for file in folder.rglob("checks.json")
    }


# These look at the headers and status codes of the front, where only the bridge stands.
OF_THE_HTTP_FRONT = re.compile(
    r"sep-2575-(http-server|request-meta-invalid)|sep-2243-server-reject|tasks-headers-reject"
    r"|localhost-host-rebinding"
)


def failures(checks):
    failed = (check["id"] for check in checks if check["status"] in ("FAILURE", "WARNING"))
    return sorted(id for id in failed if not OF_THE_HTTP_FRONT.match(id))


@pytest.fixture
def repeats_approved(home):
    """The suite calls a failing tool twice, and the second call asks, whatever the rules say."""
    is_over = threading.Event()

    def approve_repeats():
        with Store(home.places) as store:
            while not is_over.wait(0.05):
                for hold in holds.pending(store):
                    if "the same write" in hold.question.note:
                        control.approve(store, hold)

    (thread := threading.Thread(target=approve_repeats)).start()
    yield
    is_over.set()
    thread.join()


@pytest.mark.usefixtures("repeats_approved")
@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28"])
def test_the_conformance_suite_scores_the_same_as_direct(home, server, sdk_url, tmp_path, version):
    home.config(table(url=sdk_url))
    home.allow("mcp.*")
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    server.routes["/mcp"] = Bridge(lambda: home.start("mcp", "notes", **pipes))

    def score(name, url):
        found = conformance(tmp_path / name, "server", "--url", url, "--requirements", version)
        return {scenario: failures(checks) for scenario, checks in found.items()}

    direct = score("direct", sdk_url)
    assert score("relayed", f"{server.url}/mcp") == direct
    passed = sum(not failed for failed in direct.values())
    print(f"{version}: {passed} of {len(direct)} scenarios pass, both ways")
    assert passed >= 20


SIGN_INS = {
    "2025-11-25": """metadata-default metadata-var1 metadata-var2 metadata-var3 pre-registration
        scope-from-www-authenticate scope-from-scopes-supported scope-omitted-when-undefined
        scope-step-up token-endpoint-auth-basic token-endpoint-auth-post
        token-endpoint-auth-none""",
    "2026-07-28": """resource-mismatch offline-access-scope offline-access-not-supported
        iss-supported iss-not-advertised iss-supported-missing iss-wrong-issuer iss-unexpected
        iss-normalized metadata-issuer-mismatch authorization-server-migration""",
}


@pytest.mark.parametrize(
    ("version", "scenario"),
    [(era, name) for era, names in SIGN_INS.items() for name in names.split()],
)
def test_the_conformance_suite_accepts_our_sign_in(tmp_path, monkeypatch, version, scenario):
    monkeypatch.chdir(FOLDER.parents[2])
    command = shlex.join([sys.executable, "-m", "tests.mcp.signing_in"])
    words = ("--command", command, "--scenario", f"auth/{scenario}", "--spec-version", version)
    [checks] = conformance(tmp_path, "client", *words).values()
    assert {check["status"] for check in checks} - {"INFO", "SKIPPED"} == {"SUCCESS"}, checks


def test_a_session_that_the_sdks_server_has_ended_is_renewed(home, server, sdk_url, relay):
    """The loopback server stands in front, to learn the session's id."""

    def forward(hit):
        if hit.method != "POST":
            return Reply("", 405)
        headers = {name: it for name, it in hit.headers.items() if name.lower() != "host"}
        reply = httpx.post(sdk_url, content=hit.body, headers=headers, trust_env=False)
        kept = {name: reply.headers.get(name) for name in ("content-type", "mcp-session-id")}
        return Reply(reply.content, reply.status_code, kept)

    server.routes["/mcp"] = forward
    home.config(table(url=f"{server.url}/mcp"))
    home.allow("mcp.*")
    client = relay().greet()
    before = client.call("test_simple_text")["result"]
    first = server.writes[-1].headers["Mcp-Session-Id"]
    httpx.delete(sdk_url, headers={"Mcp-Session-Id": first}, trust_env=False).raise_for_status()
    assert client.call("test_simple_text")["result"] == before and not before.get("isError")
    assert server.writes[-1].headers["Mcp-Session-Id"] != first
