"""What a sandbox can connect to, what it is told of the rest, and what lending changes."""

import base64
import socket
import ssl
import threading
from contextlib import suppress

import pytest

from anyruntime.drivers.sandbox.reach import Reach
from anyruntime.model.errors import EffectError, UsageError
from tests.sandbox.scenes import API, Running, python, refusing, requests_of
from tests.support import control
from tests.support.home import eventually
from tests.support.lab import ELSEWHERE
from tests.support.steps import rule

OK = '{"ok": true}'


def serve(listener, converse):
    """Give the list of what `converse` makes of each connection."""
    heard = []

    def take(connection):
        with connection, suppress(OSError):
            converse(connection, heard)

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=take, args=[listener.accept()[0]], daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return heard


def shout(connection, heard):
    while data := connection.recv(1 << 16):
        heard.append(data)
        connection.sendall(data.upper())


@pytest.mark.parametrize(
    "address",
    [
        *("169.254.169.254", "169.254.170.2", "fe80::1", "fd00:ec2::254", "::ffff:169.254.0.1"),
        *("2852039166", "127.0.0.1", "127.9.9.9", "0.0.0.0", "::1", "::", "::ffff:127.0.0.1"),
    ],
)
def test_the_verdict_on_an_address_of_this_machine_or_its_link(address):
    reach = Reach([])
    assert reach.refusal(address, 80).type == "out_of_reach"
    assert "--connect" in reach.refusal_at("innocent.example", 443, address).message


def test_the_verdict_on_other_addresses():
    reach = Reach([5432, "DB.example.com:3306", "[fd00::1]:8080"], ["http://gpu.lan:8000/v1", "?"])
    for host, port in [("10.0.0.7", 443), ("::1", 5432), ("fd00::1", 8080), ("gpu.lan", 8000)]:
        assert reach.refusal(host, port) is None
    assert reach.refusal("other.example.com", 3306) and reach.refusal("10.0.0.7", 5432)
    assert reach.takes_any_protocol("db.example.com.", 3306)
    assert not reach.takes_any_protocol("gpu.lan", 8000)


def test_only_the_judged_addresses_of_a_name_are_used(monkeypatch):
    found = [(0, 0, 0, "", (address, 443)) for address in ("169.254.0.9", "192.0.2.1", "::1")]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
    assert Reach([]).addresses_of("mixed.example", 443) == ["192.0.2.1"]
    del found[1]
    with pytest.raises(EffectError, match="credentials"):
        Reach([]).addresses_of("mixed.example", 443)


@pytest.mark.parametrize("text", ["", "0", "70000", "db", "db:x", "a b:1", "*:22", "http://db:1"])
def test_what_cannot_be_lent_is_refused_with_an_example(text):
    with pytest.raises(UsageError, match="such as 5432"):
        Reach([text])


def test_the_hosts_loopback_is_out_of_reach_by_any_name(lab):
    own, web = lab.serve(), lab.serve(80)
    lab.addresses["rebound.example.com"] = "127.0.0.1"
    urls = [own.url, "http://localhost/", "http://rebound.example.com/"]
    done = refusing(lab, "curl", "-s", *urls)
    assert not own.hits and not web.hits
    for lent in (own.server_port, 80, "rebound.example.com:80"):
        assert f"--connect {lent}." in done.stderr
    assert [each["error"]["type"] for each in requests_of(lab)] == ["out_of_reach"] * 2


def test_a_lent_port_is_reached_and_still_gated(lab):
    own = lab.serve()
    port = own.server_port
    lab.config(f"[sandbox]\nconnect = [{port}]")
    script = f"curl -sS {own.url} https://localhost:{port}/; curl -sS -d x {own.url}"
    assert refusing(lab, "sh", "-c", script).stdout.startswith(f"{OK}{OK}anyconsole: http.post was")
    assert [hit.headers["Host"] for hit in own.hits] == [own.host, f"localhost:{port}"]


def test_another_port_of_another_host_needs_lending(lab):
    other, url = lab.serve(8443, ELSEWHERE), "https://api.example.com:8443/"
    assert "--connect api.example.com:8443" in refusing(lab, "curl", url).stderr
    lent = ["--connect", "api.example.com:8443"]
    done = refusing(lab, "curl", "-sS", url, url.replace("api", "www"), options=lent)
    assert done.stdout.startswith(OK) and "--connect www.example.com:8443" in done.stdout
    assert len(other.hits) == 1


def test_a_server_inside_is_the_sandboxs_own(lab):
    script = """
        import socket
        with socket.socket() as early:
            assert early.connect_ex(("127.0.0.1", 8123))
        with socket.create_server(("127.0.0.1", 8123)):
            socket.create_connection(("localhost", 8123)).close()
    """
    done = refusing(lab, *python(script))
    assert done.returncode == 0 and "--connect" not in done.stderr and not requests_of(lab)


def test_a_model_server_that_is_named_is_lent(lab):
    named, configured = lab.serve(), lab.serve(8000, ELSEWHERE)
    lab.config('[llm]\norigins = ["http://gpu.example.com:8000"]')
    script = """
        for url in $OPENAI_BASE_URL http://gpu.example.com:8000/v1; do
            curl -sS --json '{"model": "m"}' $url/chat/completions
        done
    """
    done = refusing(lab, "sh", "-c", script, env={"OPENAI_BASE_URL": f"{named.url}/v1"})
    assert done.stdout == OK * 2 and len(named.hits) == len(configured.hits) == 1


def test_ssh_smtp_and_grpc_are_told_what_would_lend_them(lab):
    script = """
        import smtplib, socket, ssl
        def ssh(port):
            with socket.create_connection(("github.com", port)) as client:
                client.sendall(b"SSH-2.0-test\\r\\n"), client.recv(10)
        def grpc():
            context = ssl.create_default_context()
            context.set_alpn_protocols(["h2"])
            context.wrap_socket(socket.create_connection(("rpc.example", 443)), server_hostname="x")
        mail = lambda: smtplib.SMTP("mx.example", 587)
        for attempt in (lambda: ssh(22), lambda: ssh(443), grpc, mail):
            try:
                attempt()
            except OSError:
                pass
    """
    said = refusing(lab, *python(script)).stderr
    for words in (
        "github.com:22 (SSH) is out of the sandbox's reach; lend it with --connect github.com:22",
        "an SSH connection to github.com:443; lend it with --connect github.com:443",
        "gRPC or HTTP/2 connection to rpc.example:443",
        "mx.example:587 (SMTP)",
    ):
        assert words in said


def test_a_connection_that_is_not_http_asks_once_and_says_that_it_is_unseen(lab):
    listener = lab.listen()
    port, heard = listener.getsockname()[1], serve(listener, shout)
    script = f"""
        import socket
        pool = [socket.create_connection(("localhost", {port})) for _ in range(2)]
        for each in pool:
            each.sendall(b"\\0ping")
        print([each.recv(10) for each in pool])
        with socket.create_connection(("localhost", {port})) as last:
            last.sendall(b"\\0" + b"x" * 99_999), last.shutdown(socket.SHUT_WR)
            print(last.makefile("rb").read().count(b"X"))
    """
    running = Running(lab, *python(script), options=["--connect", str(port)])
    hold = running.holds(2)[0]
    facts = hold.question.facts
    assert (facts.action, facts.flags["port"].value) == ("net.connect", port)
    assert "cannot see inside" in running.card() and not heard
    control.approve(lab.store, hold)
    assert running.end() == "[b'\\x00PING', b'\\x00PING']\n99999\n"
    assert [each["meta"]["outcome"] for each in lab.effects("net.")] == ["changed"] * 3


def test_what_a_command_sent_just_before_its_end_still_arrives(lab):
    def listen(connection, heard):
        heard.append(connection.makefile("rb").read())

    heard = serve(lab.listen(9000), listen)
    lab.allow("net.connect")
    script = "import socket; socket.create_connection(('localhost', 9000)).sendall(bytes(50_000))"
    refusing(lab, *python(script), options=["--connect", "9000"])
    assert eventually(lambda: heard) == [bytes(50_000)]


def test_a_rule_decides_a_connection_whose_server_speaks_first(lab):
    def greet(connection, heard):
        heard.append("connected"), connection.sendall(b"220 ready\r\n")

    heard = serve(lab.listen(587, ELSEWHERE), greet)
    lab.policy(
        rule("net.connect", "allow", 'host = { eq = "mx.example.com" }, port = { eq = 587 }')
    )
    script = """
        import socket
        both = [socket.create_connection((f"mx.example.{end}", 587)) for end in ("com", "org")]
        print([each.recv(100) for each in both])
    """
    lent = ["--connect", "mx.example.com:587", "--connect", "mx.example.org:587"]
    done = refusing(lab, *python(script), options=lent)
    assert (done.stdout, heard) == ("[b'220 ready\\r\\n', b'']\n", ["connected"])
    assert "no connection was made to mx.example.org:587" in done.stderr


WEBSOCKET = """
    import socket, ssl
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    plain = socket.create_connection(("ws.example.com", %d))
    client = context.wrap_socket(plain, server_hostname="ws.example.com")
    head = [b"GET /live HTTP/1.1", b"Host: ws.example.com", b"Upgrade: websocket", b"", b""]
    client.sendall(b"\\r\\n".join(head))
    print(client.recv(1000).decode())
"""


@pytest.mark.long
def test_a_websocket_is_refused_with_426_unless_its_address_is_lent(lab):
    done = refusing(lab, *python(WEBSOCKET % 443))
    assert "426" in done.stdout and not lab.server.hits
    assert "a WebSocket to ws.example.com:443; lend it with --connect" in done.stderr

    def secured(connection, heard):
        with suppress(ssl.SSLError):
            shout(lab.tls("ws.example.com").wrap_socket(connection, server_side=True), heard)

    serve(lab.listen(8443, ELSEWHERE), secured), lab.allow("net.connect")
    done = refusing(lab, *python(WEBSOCKET % 8443), options=["--connect", "ws.example.com:8443"])
    assert done.stdout.startswith("GET /LIVE HTTP/1.1") and "UPGRADE: WEBSOCKET" in done.stdout


@pytest.mark.long
def test_the_users_own_proxy_carries_what_leaves_and_lends_nothing(lab):
    def relay(connection, heard):
        heard.append(connection.recv(1 << 16).decode())
        with lab.connect(443) as server:
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            back = threading.Thread(target=copy, args=(server, connection), daemon=True)
            back.start(), copy(connection, server)
            server.shutdown(socket.SHUT_RDWR), back.join()

    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)

    listener = lab.listen()
    heard = serve(listener, relay)
    lab.addresses |= {"api.example.com": None, "rebound.example.com": "127.0.0.1"}
    lab.allow("net.connect")
    env = {"HTTPS_PROXY": f"http://ada:secret@127.0.0.1:{listener.getsockname()[1]}"}
    done = refusing(lab, "curl", "-sS", API, "https://rebound.example.com/", env=env)
    assert done.stdout.startswith(OK) and "loopback" in done.stdout
    lent = ["--connect", "ws.example.com:443"]
    done = refusing(lab, *python(WEBSOCKET % 443), options=lent, env=env)
    assert "200" in done.stdout, done.stderr
    assert [text.split()[1] for text in heard] == ["api.example.com:443", "ws.example.com:443"]
    assert all(base64.b64encode(b"ada:secret").decode() in text for text in heard)


def test_a_client_that_is_set_to_use_a_proxy_is_gated_all_the_same(lab):
    curl = "curl -sS --proxy example.org:80"
    script = f"{curl} {API} http://example.org/; {curl} -d x {API}"
    assert refusing(lab, "sh", "-c", script).stdout.startswith(f"{OK}{OK}anyconsole: http.post was")
    assert [each["input"]["url"] for each in requests_of(lab)][:2] == [
        f"{API}/",
        "http://example.org/",
    ]
