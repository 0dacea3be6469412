"""Responses reach a sandboxed client as they arrive, scrubbed, and end only once on record."""

import gzip
import hashlib
import json
import random
import sqlite3
import threading

import pytest

from tests.sandbox.scenes import (
    API,
    BOUND_KEY,
    EVENTS,
    KEY,
    Paused,
    Running,
    python,
    refusing,
    requests_of,
)
from tests.support.home import PATIENCE, eventually
from tests.support.server import Reply

pytestmark = pytest.mark.long

MODEL = "https://api.openai.com/v1/chat/completions"
ASK = ["curl", "-sSN", "--json", '{"model": "gpt-4o", "stream": true}', MODEL]
FILE = random.Random(1).randbytes(3_000_000)


def event(text):
    chunk = {"model": "gpt-4o", "choices": [{"index": 0, "delta": {"content": text}}]}
    return f"data: {json.dumps(chunk)}\n\n".encode()


def test_a_models_first_words_arrive_before_its_last_are_written(lab):
    route = Paused(event("Hello "), event("there."), b"data: [DONE]\n\n", headers=EVENTS)
    lab.server.routes["/v1/chat/completions"] = route
    running = Running(lab, *ASK)
    assert "Hello" in running.line() and not requests_of(lab)
    route.go_on.set()
    assert running.end().endswith("data: [DONE]\n\n")
    assert "there." in requests_of(lab)[0]["output"]["body"]


def test_the_end_of_a_stream_waits_for_its_record(lab):
    route = Paused(event("Hello "), event("there."), b"data: [DONE]\n\n", headers=EVENTS)
    lab.server.routes["/v1/chat/completions"] = route
    running = Running(lab, *ASK)
    running.line(), running.line()
    rest = []
    with sqlite3.connect(lab.places.store, isolation_level=None) as other:
        other.execute("BEGIN IMMEDIATE")
        route.go_on.set()
        assert "there." in running.line() and not running.line()
        reader = threading.Thread(target=lambda: rest.append(running.line()))
        reader.start(), reader.join(0.5)
        assert not rest
        other.execute("ROLLBACK")
    reader.join()
    assert rest == ["data: [DONE]"] and requests_of(lab)


def test_a_key_that_is_split_across_events_reaches_nobody(lab):
    pieces = [event(f"It is {KEY[:11]}"), event(f"{KEY[11:]}, I think.")]
    lab.server.routes["/v1/chat/completions"] = Reply(iter(pieces), headers=EVENTS)
    said = refusing(lab, *ASK, env={"OPENAI_API_KEY": KEY}).stdout
    events = [json.loads(line[6:]) for line in said.splitlines() if line]
    assert (
        "".join(each["choices"][0]["delta"]["content"] for each in events) == "It is ***, I think."
    )
    assert KEY[:11].encode() not in lab.stored_bytes()


def test_an_echoed_key_is_hidden_in_headers_and_in_bodies_of_any_kind(lab):
    lab.config(BOUND_KEY)
    long = f"{'x' * 2_000_000} {KEY} end"
    lab.allow("http.post")
    lab.server.routes["/short"] = Reply(f"key {KEY}\n", headers={"X-Key": KEY})
    lab.server.routes["/long"] = long
    headers = {"Content-Encoding": "gzip", "Content-Type": "text/plain"}
    lab.server.routes["/zipped"] = Reply(gzip.compress(f"zipped {KEY}".encode()), headers=headers)
    script = f"""
        curl -sSi {API}/short; curl -sSd x {API}/long | tail -c 40
        curl -sS -H "Authorization: Bearer $API_KEY" {API}/zipped
    """
    done = refusing(lab, "sh", "-ec", script, env={"API_KEY": KEY})
    assert KEY not in done.stdout and done.returncode == 0, done.stderr
    assert "X-Key: ***" in done.stdout and done.stdout.endswith(f"{'*' * len(KEY)} endzipped ***")
    for path in ("short", "long", "zipped"):
        assert f"{API}/{path} holds local.key.api, and was handed over with a mask" in done.stderr


def test_a_file_with_a_key_arrives_as_it_is_or_not_at_all(lab):
    text, plain = f"token = {KEY}\n", {"Content-Type": "text/plain"}
    long = FILE.hex() + text
    files = {
        "long": long,
        "attached": Reply(text, headers={"Content-Disposition": "attachment"}),
        "stored": Reply(text, headers={"Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}),
        "part": Reply(text, 206),
        "packed": Reply(gzip.compress(long.encode(), 1), 200, {"Content-Encoding": "gzip"} | plain),
    }
    lab.server.routes |= {f"/{name}": reply for name, reply in files.items()}
    script = f"for p in {' '.join(files)}; do curl -fs --compressed -O {API}/$p || echo $p; done"
    done = refusing(lab, "sh", "-c", script, env={"SHOP_TOKEN": KEY})
    assert done.stdout.split() == list(files)
    assert done.stderr.count("lend that with --env SHOP_TOKEN.\n") >= len(files)
    assert not any(KEY[:9] in path.read_text() for path in lab.workspace.iterdir())
    lent = refusing(lab, "sh", "-c", script, env={"SHOP_TOKEN": KEY}, options=["--env=SHOP_TOKEN"])
    saved = [(lab.workspace / name).read_text() for name in files]
    assert (lent.stdout, saved) == ("", [long, text, text, text, long])


def test_a_compressed_body_arrives_byte_for_byte(lab):
    lab.config(BOUND_KEY)
    # The last ends as a key begins, so that its end has to wait.
    contents = [b"short", FILE, FILE + KEY[:9].encode()]
    bodies = [gzip.compress(each, 1) for each in contents]
    script = ""
    for number, body in enumerate(bodies):
        lab.server.routes[f"/{number}"] = Reply(body, headers={"Content-Encoding": "gzip"})
        for header in ("Accept-Encoding: gzip", "X-Key: $API_KEY"):
            script += f'curl -sS -H "{header}" {API}/{number} | sha256sum\n'
    done = refusing(lab, "sh", "-ec", script, env={"API_KEY": KEY})
    hashes = [hashlib.sha256(body).hexdigest() for body in bodies for _ in range(2)]
    assert done.stdout.split()[::2] == hashes and "curl" not in done.stderr
    assert requests_of(lab)[0]["output"]["body"] == "short"


def test_a_download_streams_and_is_recorded_without_its_body(lab):
    headers = {"Content-Length": len(FILE), "Content-Type": "application/zip"}
    route = lab.server.routes["/file"] = Paused(FILE[:100_000], FILE[100_000:], headers=headers)
    script = f"""
        import hashlib, urllib.request
        response = urllib.request.urlopen("{API}/file")
        start = response.read(1000)
        print(response.headers["Content-Length"])
        print(hashlib.sha256(start + response.read()).hexdigest())
    """
    running = Running(lab, *python(script))
    assert running.line() == str(len(FILE))
    route.go_on.set()
    digest = hashlib.sha256(FILE).hexdigest()
    assert running.end() == f"{digest}\n"
    download = {"bytes": len(FILE), "sha256": digest, "mime": "application/zip"}
    assert requests_of(lab)[0]["output"]["download"] == download
    assert FILE[:1000] not in lab.stored_bytes()
    assert "3.0 MB" in lab.cli("trace", "show", "last").stdout


def test_a_short_text_is_recorded_unless_a_package_manager_fetched_it(lab):
    lab.server.routes["/"] = "an index"
    refusing(lab, "sh", "-c", f"curl {API}; curl -A 'npm/10.8 node/v20' {API}")
    assert [each["output"]["body"] for each in requests_of(lab)] == ["an index", ""]


def test_a_download_that_is_cut_short_fails_in_the_client(lab):
    lab.server.routes["/sized"] = Reply(iter([FILE]), headers={"Content-Length": 2 * len(FILE)})
    zipped = gzip.compress(FILE, 1)[:-9]
    lab.server.routes["/zipped"] = Reply(zipped, headers={"Content-Encoding": "gzip"})
    script = (
        f"for p in sized zipped; do curl -s --compressed -o /dev/null {API}/$p || echo cut; done"
    )
    assert refusing(lab, "sh", "-c", script).stdout.split() == ["cut", "cut"]
    assert [each["error"]["type"] for each in requests_of(lab)] == ["URLError"] * 2


def test_a_stream_is_closed_when_its_client_leaves(lab):
    lab.server.routes["/events"] = route = Paused(b"data: one\n\n", headers=EVENTS)
    script = f"""
        import sys, urllib.request
        with urllib.request.urlopen("{API}/events") as response:
            print(response.readline().decode().strip())
        sys.stdin.readline()
    """
    running = Running(lab, *python(script))
    assert running.line() == "data: one"
    (record,) = eventually(lambda: requests_of(lab), PATIENCE / 2)
    assert (record["output"]["body"], record["error"]) == ("data: one\n\n", None)
    route.go_on.set(), running.end()
