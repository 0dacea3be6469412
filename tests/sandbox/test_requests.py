"""A sandboxed command's requests are the ordinary effects, and arrive as they would without us."""

import gzip
import json

import pytest

from tests.sandbox.scenes import (
    API,
    BOUND_KEY,
    KEY,
    Running,
    python,
    refusing,
    requests_of,
    same_in_both,
)
from tests.support import control
from tests.support.programs import require
from tests.support.providers import OpenAI
from tests.support.server import DROP, Reply
from tests.support.steps import rule

BINARY = bytes(range(256)) * 40


@pytest.fixture
def site(lab):
    lab.allow("http.*")
    cookies = [("Set-Cookie", "a=1; Path=/"), ("Set-Cookie", "session=0123456789; Path=/")]
    lab.server.routes.update(
        {
            "/text": Reply("héllo\n", headers=[("X-Name", "caf\xe9"), *cookies]),
            "/moved": Reply("", 302, {"Location": "https://other.example.org/text"}),
            "/missing": Reply({"error": "no"}, 404),
            "/empty": Reply(b"", 204),
            "/zipped": Reply(
                gzip.compress(b"unzipped", mtime=0), 200, {"Content-Encoding": "gzip"}
            ),
            "/echo": lambda hit: hit.body,
            "/cookies": lambda hit: hit.headers["Cookie"],
        }
    )
    (lab.workspace / "data.bin").write_bytes(BINARY)
    return lab


def test_curl_behaves_as_it_does_outside(site):
    script = f"""
        curl -sSi {API}/text | grep -v '^Date\\|^Content-Length'
        curl -sSL -w '%{{url_effective}} %{{http_code}}\\n' {API}/moved {API}/missing {API}/empty
        curl -sSI {API}/text | grep Content-Length
        curl -sS --compressed {API}/zipped; curl -sS {API}/zipped | gunzip
        curl -sS --data-binary @data.bin http://example.org/echo | cksum
        curl -sS -T - -X PATCH {API}/echo < data.bin | cksum
        curl -sS --http1.0 -X PROPFIND -d 'a b' "{API}/echo?q=a%20b&r=%2F"
        curl -sS -c /dev/null -o /dev/null {API}/text {API}/cookies
    """
    said = same_in_both(site, "sh", "-ec", f"{{ {script} }} | iconv -f latin1 -t utf8")
    assert "other.example.org/text 200" in said and "unzippedunzipped" in said
    assert said.endswith("session=0123456789; a=1") and said.count("Set-Cookie") == 2


@pytest.mark.long
def test_nodes_fetch_behaves_as_it_does_outside(site):
    script = f"""
        for (const path of ["text", "moved", "missing", "empty", "zipped"]) {{
            const got = await fetch("{API}/" + path);
            console.log(got.status, got.url, got.headers.getSetCookie(), await got.text());
        }}
        const sent = await fetch("{API}/echo", {{method: "POST", body: '{{"a": "é"}}'}});
        console.log(await sent.json());
    """
    said = same_in_both(site, require("node"), "--input-type=module", "-e", script)
    assert "{ a: 'é' }" in said and "unzipped" in said


@pytest.mark.long
def test_requests_and_httpx_behave_as_they_do_outside(site):
    script = f"""
        import httpx, requests, urllib.request
        for client in (requests.Session(), httpx.Client(follow_redirects=True)):
            for path in ("text", "moved", "missing", "empty", "zipped", "cookies"):
                got = client.get("{API}/" + path)
                print(got.status_code, got.url, got.headers.get("x-name"), got.content)
            print(client.put("{API}/echo", json=[1]).json(), client.delete("{API}/x").status_code)
        print(requests.post("{API}/echo", data=iter([b"in ", b"pieces"])).text)
        print(urllib.request.urlopen("http://example.org/text").read())
    """
    assert "in pieces" in same_in_both(site, *python(script))


def test_the_server_gets_the_clients_own_headers_and_no_others(site):
    command = ["curl", "-sS", "-H", "X-One: 1", "-H", "x-two: é", "-d", "", f"{API}/echo"]
    site.plain(*command), site.wrap(*command)
    plain, wrapped = (sorted(hit.headers.items()) for hit in site.server.hits)
    assert wrapped == plain


def test_a_query_that_is_not_ascii_arrives_escaped(site):
    done = site.wrap("curl", "-sS", "-d", "é", f"{API}/echo?q=Köln", f"{API}/echo?q=東")
    assert done.stdout == "éé"
    assert [hit.target for hit in site.server.hits] == ["/echo?q=K%C3%B6ln", "/echo?q=%E6%9D%B1"]


def test_ranges_conditions_and_expectations_behave_as_they_do_outside(site):
    def ranged(hit):
        if not hit.headers["Range"]:
            return Reply(BINARY, 304 if hit.headers["If-None-Match"] else 200, {"ETag": '"a"'})
        return Reply(BINARY[9:], 206, {"Content-Range": f"bytes 9-{len(BINARY) - 1}/{len(BINARY)}"})

    site.server.routes["/file"] = ranged
    script = f"""
        head -c 9 data.bin > part; curl -sS -C - -o part {API}/file; cmp part data.bin
        curl -sS -w '%{{http_code}}\\n' -H 'If-None-Match: "a"' {API}/file
        curl -sS -H 'Expect: 100-continue' -T data.bin {API}/echo | cmp - data.bin
        gzip -n < data.bin | curl -sS -H 'Content-Encoding: gzip' -T - {API}/echo | gunzip | cksum
        curl -sS --http2 -X GET -d asked http://example.org/echo
    """
    said = same_in_both(site, "sh", "-ec", script)
    assert said.startswith("304\n") and said.endswith("asked")


def test_a_write_waits_under_its_catalogs_title_and_can_be_undone(lab):
    labels = "/repos/ada/app/issues/7/labels"
    routes = lab.server.routes
    routes[labels] = lambda hit: [{"name": "bug"}] * len(lab.server.writes)
    routes["/repos/ada/app/issues/7"] = lambda hit: {"number": 7, "labels": routes[labels](hit)}
    script = """
        curl() { command curl -sS -H "Authorization: Bearer $GITHUB_TOKEN" "$@"; }
        curl -o /dev/null https://api.github.com/repos/ada/app/issues/7
        curl --json '{"labels": ["bug"]}' https://api.github.com/repos/ada/app/issues/7/labels
    """
    running = Running(lab, "sh", "-c", script, env={"GITHUB_TOKEN": KEY})
    card = running.card()
    assert "ada/app" in card and "bug" in card and not lab.server.writes
    assert "curl/" not in card and "User-Agent" in card
    assert running.approve().question.facts.action.startswith("github.")
    assert json.loads(running.end()) == [{"name": "bug"}]
    assert [hit.headers["Authorization"] for hit in lab.server.writes] == [f"Bearer {KEY}"]
    assert KEY.encode() not in lab.stored_bytes()
    lab.share_interpreter(), lab.allow("github.*")
    undo = lab.cli("undo", "last", env={"GITHUB_TOKEN": KEY})
    sent = [(hit.method, hit.path) for hit in lab.server.writes]
    assert sent == [("POST", labels), ("DELETE", f"{labels}/bug")], undo.stderr


@pytest.mark.long
@pytest.mark.parametrize("client", ["curl", "node"])
def test_an_uploads_card_shows_its_fields_and_the_server_gets_its_bytes(lab, client):
    (lab.workspace / "data.bin").write_bytes(BINARY)
    script = f"""
        const body = new FormData();
        body.append("to", "ada@example.com");
        body.append("file", new Blob([require("fs").readFileSync("data.bin")]), "data.bin");
        fetch("{API}", {{method: "POST", body}});
    """
    words = {
        "curl": ["-F", "to=ada@example.com", "-F", "file=@data.bin", API],
        "node": ["-e", script],
    }
    lab.plain(require(client), *words[client])
    running = Running(lab, client, *words[client])
    assert "ada@example.com" in running.card()
    running.approve(), running.end()
    plain, wrapped = (
        hit.body.replace(hit.headers.get_boundary().encode(), b"") for hit in lab.server.hits
    )
    assert wrapped == plain and BINARY in plain


@pytest.mark.long
def test_garbage_is_refused_and_the_run_goes_on(lab):
    script = f"""
        import random, socket, urllib.request
        chance = random.Random(1)
        whole = b"POST http://a.example:80/x HTTP/1.1\\r\\nHost: a.example\\r\\n"
        whole += b"Content-Type: multipart/x; boundary=b\\r\\nContent-Length: 3\\r\\n\\r\\n--b"
        odd = [b"", b"[", b"]", b":", b"@", b"%", b"..", b"\\xff", b"\\0", b" ", b"9" * 70, b"#"]
        for _ in range(400):
            data = bytearray(chance.choice([whole, whole.replace(b"POST http://", b"CONNECT ")]))
            for _ in range(chance.randrange(1, 4)):
                at = chance.randrange(len(data))
                data[at : at + chance.randrange(3)] = chance.choice(odd)
            with socket.create_connection(("a.example", 80)) as client:
                client.sendall(data)
            with socket.socket(type=socket.SOCK_DGRAM) as asker:
                asker.sendto(chance.randbytes(chance.randrange(40)), ("127.0.0.53", 53))
        print(urllib.request.urlopen("{API}").status)
    """
    done = refusing(lab, *python(script))
    assert (done.returncode, done.stdout) == (0, "200\n") and "Exception" not in done.stderr
    assert len(lab.server.hits) == 1


@pytest.mark.long
def test_past_1000_connections_one_is_refused(lab):
    script = """
        import resource, socket
        resource.setrlimit(resource.RLIMIT_NOFILE, (2000, 2000))
        connections = [socket.create_connection(("example.org", 80)) for _ in range(1001)]
        print(connections[-1].recv(1))
    """
    done = refusing(lab, *python(script))
    assert done.stdout == "b''\n" and "1,000 are open already" in done.stderr


def test_an_edited_request_is_sent_as_edited_but_never_out_of_reach(lab):
    own = lab.serve(80)
    running = Running(lab, "sh", "-c", f"for _ in 1 2; do curl -sS -d typo {API}; echo; done")
    for change in ({"body": "mended"}, {"url": "http://localhost/"}):
        hold = running.holds()[0]
        control.approve(lab.store, hold, hold.question.input | change)
        said = running.line()
    assert [hit.body for hit in lab.server.hits] == [b"mended"]
    assert "--connect 80" in said and not own.hits


def test_a_denial_is_a_403_that_gives_the_reason(lab):
    running = Running(lab, "curl", "-sS", "-w", "%{http_code}", "--retry", "3", "-d", "x", API)
    running.deny("not today")
    assert running.end() == "anyconsole: http.post was denied: not today\n403"
    assert (running.cards, lab.server.hits) == (1, [])


def test_a_rule_denies_a_read_and_a_json_client_gets_json(lab):
    lab.policy(rule("http.get", "deny", 'host = { eq = "api.example.com" }'))
    said = json.loads(lab.wrap("curl", "-sS", "-H", "Accept: application/json", API).stdout)
    assert said["error"]["type"] == "policy_denied" and "policy.toml #1" in said["message"]
    assert not lab.server.hits


def test_a_host_header_cannot_name_another_server(lab):
    said = refusing(lab, "curl", "-sS", "-H", "Host: other.example.org", API).stdout
    assert "Host header" in said and not lab.server.hits


def test_a_server_that_cannot_be_reached_is_a_502(lab):
    lab.addresses["gone.example.com"] = None
    done = refusing(lab, "curl", "-sS", "-w", "%{http_code}", "https://gone.example.com/")
    assert done.stdout.startswith("anyconsole: gone.example.com: ") and done.stdout.endswith("502")


@pytest.mark.long
def test_a_write_that_may_have_happened_is_not_sent_again_by_a_retry(lab):
    lab.allow("http.post")
    lab.server.routes["/pay"] = DROP
    done = refusing(lab, "curl", "-sS", "--retry", "1", "-d", "x", f"{API}/pay")
    assert "may have happened" in done.stdout and len(lab.server.writes) == 1
    assert [each["meta"]["outcome"] for each in requests_of(lab)] == ["unknown", "refused"]


def test_the_guard_asks_from_the_start_and_once_for_each_host(lab):
    script = f"for n in 1 2 3; do curl -sS {API}/$n & done; wait; curl -sS {API}/4"
    running = Running(lab, "sh", "-c", script, options=["--guard"])
    assert "can read the workspace" in running.holds(3)[0].note
    running.approve()
    assert running.end().count("ok") == 4


def test_max_mutations_counts_requests_and_not_the_command(lab):
    lab.allow("http.post")
    script = f"curl -sS -d 1 {API}; curl -sS -d 2 {API}"
    refusing(lab, "sh", "-c", script, options=["--max-mutations", "1"])
    assert [hit.body for hit in lab.server.writes] == [b"1"]


@pytest.mark.long
def test_a_model_is_priced_and_stopped_at_max_cost(lab):
    OpenAI(lab.server).script("One.", "Two.")
    script = """
        import openai
        for _ in range(2):
            asked = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Count."}]}
            try:
                events = openai.chat.completions.create(**asked, stream=True)
                print("".join(e.choices[0].delta.content or "" for e in events if e.choices))
            except openai.PermissionDeniedError as error:
                print(error.type)
    """
    options, env = ["--max-cost", "0.001"], {"OPENAI_API_KEY": KEY}
    done = refusing(lab, *python(script), options=options, env=env)
    assert done.stdout.split() == ["One.", "approval_denied"], done.stderr
    assert [hit.headers["Authorization"] for hit in lab.server.hits] == [f"Bearer {KEY}"]
    assert lab.find().totals.cost == pytest.approx(0.0035)


def test_the_card_for_a_spent_budget_offers_no_resume(lab):
    body = '{"model": "gpt-4o", "messages": []}'
    url = "https://api.openai.com/v1/chat/completions"
    running = Running(lab, "curl", "-sS", "--json", body, url, options=["--max-cost", "0"])
    card = running.card()
    running.deny()
    running.end()
    assert "uses up --max-cost" in card and "resume" not in card


def test_the_timeout_ends_a_request_that_hangs(lab):
    lab.server.routes["/"] = lab.server.stall
    done = lab.wrap("curl", "-sS", API, options=["--timeout", "1"])
    assert done.returncode and "--timeout" in done.stderr


@pytest.mark.long
def test_waiting_for_a_person_does_not_count_against_the_timeout(lab):
    script = f"curl -sS -d x {API} & sleep 8.5; echo later; wait"
    running = Running(lab, "sh", "-c", script, options=["--timeout", "8"])
    assert running.line() == "later"
    running.approve()
    assert running.end() == '{"ok": true}' and running.process.returncode == 0


def test_a_key_in_a_binary_upload_is_neither_sent_nor_stored(lab):
    lab.allow("http.post"), lab.config(BOUND_KEY)
    (lab.workspace / "dump").write_bytes(b"\0\xff" + KEY.encode())
    done = lab.wrap("curl", "-sS", "--data-binary", "@dump", API, env={"API_KEY": KEY})
    assert "holds one of your keys" in done.stdout and not lab.server.hits
    assert KEY.encode() not in lab.stored_bytes()


def test_a_request_past_a_limit_is_refused_before_it_is_read(lab):
    lab.allow("http.*")
    script = """
        import http.client
        for headers in ({"Content-Length": str(2**30)}, {"X-Long": "x" * 500_000}):
            client = http.client.HTTPSConnection("api.example.com")
            client.request("POST", "/", headers=headers)
            response = client.getresponse()
            print(response.status, response.read().decode().strip())
    """
    too_large, too_long = lab.wrap(*python(script)).stdout.splitlines()
    assert too_large.startswith("413") and "512 MiB" in too_large
    assert too_long.startswith("431") and "128 KiB" in too_long
    assert not lab.server.hits


@pytest.mark.long
def test_past_256_holds_a_request_is_refused_at_once(lab):
    script = """
        import select, socket
        waiting = [socket.create_connection(("example.org", 80)) for _ in range(257)]
        for number, each in enumerate(waiting):
            each.sendall(b"POST /%d HTTP/1.1\\r\\nHost: example.org\\r\\n\\r\\n" % number)
        (answered,) = select.select(waiting, [], [])[0]
        print(answered.recv(1000).decode())
    """
    said = lab.wrap(*python(script)).stdout
    assert "403" in said and "256 calls wait for approval already" in said
    assert not lab.server.hits and not lab.pending()


def test_a_client_that_does_not_trust_the_sandbox_is_told_about(lab):
    (lab.workspace / "own.pem").write_bytes(lab.certificate.read_bytes())
    script = f"import requests; requests.get('{API}', verify='own.pem')"
    assert "does not trust the sandbox's certificate" in lab.wrap("python", "-c", script).stderr


def test_a_server_that_the_user_does_not_trust_is_not_trusted(lab):
    env = {"SSL_CERT_FILE": "/etc/ssl/certs/ca-certificates.crt"}
    said = refusing(lab, "curl", "-sS", "--insecure", API, env=env).stdout
    assert "CERTIFICATE_VERIFY_FAILED" in said and not lab.server.hits


MCP = ["curl", "-sS", "-H", "Accept: application/json, text/event-stream", "--json"]


def mcp(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def test_an_mcp_session_asks_only_about_its_tool_calls(lab):
    lab.server.routes["/mcp"] = Reply({"result": {}}, headers={"Mcp-Session-Id": "s1"})
    script = f"""
        import subprocess
        for body in {[mcp("initialize"), mcp("tools/list"), mcp("tools/call", name="send_mail")]}:
            subprocess.run([*{MCP}, body, "{API}/mcp"]), print()
        for session in ("s1", "s2"):
            subprocess.run(["curl", "-sXDELETE", "-HMcp-Session-Id: " + session, "{API}/mcp"])
    """
    refusal = json.loads(refusing(lab, *python(script)).stdout.splitlines()[2])["result"]
    assert refusal["isError"] and "was denied" in refusal["content"][0]["text"]
    assert [hit.method for hit in lab.server.hits] == ["POST", "POST", "DELETE"]
    titles = [each["meta"].get("title") for each in requests_of(lab)]
    assert list(filter(None, titles)) == [
        "Call the MCP tool send_mail at api.example.com",
        "DELETE api.example.com/mcp",
    ]
