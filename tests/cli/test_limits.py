"""Each stated limit, passed through the real command under a cap on memory and CPU time."""

import gzip
import json
import os
import resource
import subprocess
from contextlib import suppress

import pytest

from tests.mcp.notes import Notes
from tests.mcp.scenes import Peer, command_of, text_of
from tests.support.agents.stand_in import StandIn, answer_of
from tests.support.home import eventually, has_host_traceback
from tests.support.packages import script_block
from tests.support.server import Reply
from tests.support.steps import program

pytestmark = pytest.mark.long

MIB = 2**20
NESTED = "v = []\nfor _ in range(5000): v = [v]\n"


def _cap():
    # Wasmtime reserves gigabytes of addresses that it never uses, so RLIMIT_AS would not do.
    resource.setrlimit(resource.RLIMIT_DATA, (1536 * MIB,) * 2)
    # Each thread's whole stack counts as data, used or not.
    resource.setrlimit(resource.RLIMIT_STACK, (4 * MIB,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


@pytest.fixture
def capped(home):
    home.value("pass")  # Building the interpreter needs more than the cap.

    def command(*words):
        process = home.start(*words, preexec_fn=_cap)
        output, errors = process.communicate(timeout=300)
        assert "anyruntime/" not in errors, errors
        return process.returncode, output, errors

    return command


@pytest.fixture
def outcome(home, server, capped):
    """The program's value, or the type of its error."""
    server.routes.update(
        {
            "/text": lambda hit: Reply("a" * 33 * MIB),
            "/declared": Reply(iter([b"a"]), headers={"Content-Length": 3 * 2**30}),
            "/bomb": lambda hit: Reply(
                gzip.compress(bytes(64 * MIB)) * 64, headers={"Content-Encoding": "gzip"}
            ),
            "/loop": Reply("", 302, {"Location": "/loop"}),
        }
    )
    home.allow("http.*", "sh.run", "sh.spawn", "fs.*")

    def run(body, *options):
        agent = home.write("agent.py", program(body, U=server.url))
        result = json.loads(capped("run", agent, "--shell", *options)[1])
        error = result["error"]
        if error and error["type"] == "EffectError":
            return error["message"].partition(":")[0]
        return error["type"] if error else result["value"]

    return run


@pytest.mark.parametrize(
    ("options", "body", "expected"),
    [
        ("--fuel 1000000000", "while True: pass", "FuelExhausted"),
        ("--timeout 0.5", "import re; re.match('(a+)+$', 'a' * 99 + 'b')", "Timeout"),
        ("--memory 256", "return len([bytearray(2**20) for _ in range(9999)])", "MemoryError"),
        ("", "return len(bytearray(1500 * 2**20))", "MemoryError"),
    ],
)
def test_limits_of_the_cage(outcome, options, body, expected):
    assert outcome(body, *options.split()) == expected


IN_PROGRAMS = {
    "recursion": ("return main(args)", "RecursionError"),
    "recursion in C": ("import json; json.loads('[' * 200_000)", "RecursionError"),
    "payload": ("config.set('a', 'a' * 65 * 2**20)", "ValueError"),
    "value": ("return 'a' * 65 * 2**20", "ValueError"),
    "nesting": ("v = []\nfor _ in range(201): v = [v]\nconfig.set('a', v)", "ValueError"),
    "print": ("print('a' * 99 * 2**20); return len(effects.get(4)['text']) < 66_000", True),
    "span input": (NESTED + "with span('s', input=[v, 'a' * 99 * 2**20]): return 1", 1),
    "span name": ("with span('a' * 501): pass", "TypeError"),
    "open spans": ("while True: effect('span.begin', {'name': 's'})", "ValueError"),
    "cell repr": ("return len(subcell('\"a\" * 2**25', 'c')['last']['repr']) <= 2**20 + 99", True),
    "own Blob": ("blob.from_bytes(bytes(33 * 2**20))", "ValueError"),
    "Blobs in json": ("http.post(U, json=[blob.from_bytes(bytes(2**20))] * 9999)", "ValueError"),
    "batch": ("effect('batch', {'name': 'uuid4', 'payloads': [{}] * 10**6})", "TypeError"),
    "text response": ("return http.get(U + '/text').blob.size", 33 * MIB),
    "text asked for": ("http.get(U + '/text', response='text')", "response_too_large"),
    "any response": ("http.get(U + '/declared')", "response_too_large"),
    "compressed response": ("http.get(U + '/bomb')", "response_too_large"),
    "redirects": ("return http.get(U + '/loop', redirects=10**9).status", 302),
    "output": ("return len(sh('yes | head -c 300M').out) <= 2**20 + 99", True),
    "command": ("sh('a' * 100_001)", "TypeError"),
    "spawned": ("for _ in range(65): sh.spawn('sleep 99')", "OSError"),
    "file": ("sh('truncate -s 3G big'); fs.read('big')", "fs.too_large"),
    "edit": ("sh('truncate -s 17M big'); fs.edit('big', 'a', 'b')", "fs.too_large"),
    "text read": ("sh('truncate -s 300M big'); return fs.read('big').truncated", True),
    "source": ("sh('truncate -s 3G huge.py'); import huge", "ValueError"),
    "stages": ("effects.query([{'$skip': 0}] * 51)", "ValueError"),
    "pipeline": ("effects.query([{'$match': {'a': 'a' * 2**21}}])", "ValueError"),
    "argv": ("tools.run('github', ['api'] * 10**6)", "TypeError"),
}


@pytest.mark.parametrize("name", IN_PROGRAMS)
def test_limits_that_a_program_meets(outcome, name):
    body, expected = IN_PROGRAMS[name]
    assert outcome(body) == expected


@pytest.mark.parametrize(
    "words",
    [
        ("run", "HUGE"),
        ("run", "agent.py", "--policy", "HUGE"),
        ("run", "agent.py", "--requirements", "HUGE"),
        ("policy", "try", "HUGE"),
        ("trace", "import", "HUGE"),
        ("tools", "lint", "HUGE"),
        ("tools", "import", "HUGE"),
        ("approve", "hold_", "--edit", "HUGE"),
    ],
    ids=lambda words: " ".join(words),
)
def test_a_huge_file_is_refused_unread(home, capped, words):
    home.write("agent.py", "")
    with (home.workspace / "HUGE").open("wb") as file:
        file.truncate(8 * 2**30)
    code, output, errors = capped(*words)
    assert code in (1, 2) and "MiB" in output + errors


PACKAGE_LISTS = {
    "names": ("", "".join(f"a{n}\n" for n in range(100_000)), "1000 packages at most"),
    "blank lines": ("", "\n" * 5 * MIB, "MiB"),
    "includes": ("", "".join(f"-r {n}.txt\n" for n in range(20_000)), "1000 files at most"),
    "one line": ("", "a" + " " * MIB + "b", "is refused"),
    "block": (script_block(*(f"a{n}" for n in range(100_000))), "", "1000 packages at most"),
    "block starts": ("# /// script\n" * 300_000 + "# ///\n", "", "is not TOML"),
}


@pytest.mark.parametrize("name", PACKAGE_LISTS)
def test_limits_of_a_package_list(home, capped, name):
    source, listed, complaint = PACKAGE_LISTS[name]
    (home.workspace / "agent.py").write_text(source)
    (home.workspace / "list.txt").write_text(listed)
    code, _, errors = capped("run", "agent.py", "--requirements", "list.txt")
    assert code == 2 and complaint in errors


def test_a_plan_of_three_hundred_steps(home, server, capped):
    body = """
        for n in range(150):
            http.post(U + "/same")
            with open("log.txt", "a") as log: log.write(f"{n} ")
    """
    plan = home.run(program(body, U=server.url), dry_run=True, files=True).run_id
    skips = [f"--skip={record['seq']}" for record in home.effects("http")[::2]]
    code, _, errors = capped("apply", plan, "--yes", *skips)
    assert (code, len(server.writes)) == (0, 75), errors[-2000:]
    assert (home.workspace / "log.txt").read_text().split() == [*map(str, range(150))]


@pytest.fixture
def relay(home, tmp_path):
    """The relay's process, and its client."""
    home.allow("mcp.notes.look", "mcp.notes.raw")
    words = ("mcp", "notes", "--", *command_of(Notes(tmp_path)))
    process = home.start(*words, stdin=subprocess.PIPE, preexec_fn=_cap)
    answers = os.fdopen(os.dup(process.stdout.fileno()), "rb")
    return process, Peer(os.fdopen(os.dup(process.stdin.fileno()), "wb", 0), answers).greet()


def test_limits_of_mcp_lines(home, relay):
    process, client = relay
    text = 'é\\"' + "," * 2 * MIB
    assert json.loads(text_of(client.call("look", text=text))) == {"text": text}
    assert "over 32 MiB" in client.call("look", text="a" * 33 * MIB)["error"]["message"]
    client.write(f'{{"id":"many","method":"ping","params":[{"{}," * 10 * MIB}0]}}\n')
    assert "1,000,000 values" in client.answer("many")["error"]["message"]
    many = '{"id":$ID,"result":[' + '"a",' * MIB + "0]}"
    assert "1,000,000 values" in text_of(client.call("raw", text=many))
    held = [client.start_call("save", text=str(n)) for n in range(257)]
    assert "256 calls wait" in text_of(client.answer(held[-1]))
    with suppress(BrokenPipeError):
        for _ in range(3000):
            client.write(b"a" * MIB)
    assert process.wait() == 1 and not has_host_traceback(process.stderr.read())
    assert "no end of line" in home.records()[-1]["error"]["message"] and not home.pending()


def test_limits_of_hook_events(home):
    agent = StandIn(home, preexec_fn=_cap)
    read = agent.ask("Read", {"file_path": "a"})
    assert answer_of(read) == {}
    agent.send("PostToolUse", **read.use, tool_response="é" * MIB)
    write = agent.ask("Write", {"file_path": "a", "content": "a line\n" * 20_000})
    eventually(home.pending)
    deep = agent.event("PreToolUse", **read.use).replace('"a"', "[" * 10**5 + "]" * 10**5)
    many = agent.event("PreToolUse", **read.use).replace('"a"', f"[{'{},' * 20 * MIB}0]")
    for event, why in ((deep, "200 levels"), (many, "000 values"), (" " * 99 * MIB, "64 MiB")):
        hook = agent.start_hook(event.encode())
        assert why in hook.communicate()[1].decode() and hook.returncode == 2
    assert not has_host_traceback(agent.end())
    assert answer_of(write)["permissionDecision"] == "deny"
    assert [call["error"] is None for call in home.effects("agent")] == [True, False]
