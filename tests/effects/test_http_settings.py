"""The proxy and CA settings of the environment."""

import socket
import threading
from contextlib import suppress

import httpx
import pytest

from anyruntime import proxies
from anyruntime.client import Client
from tests.support.server import Server
from tests.support.steps import approve, program
from tests.support.tls import tls_context


@pytest.fixture
def secure_server(tmp_path):
    certificate = tmp_path / "certificate.pem"
    context = tls_context(certificate)
    server = Server()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url, server.certificate = f"https://{server.host}", certificate
    with server:
        yield server


def post(home, url):
    return home.value(program("return attempt(lambda: http.post(U).status)", U=url), approve)


def test_a_certificate_is_trusted_only_when_the_environment_says_so(
    home, secure_server, monkeypatch
):
    assert post(home, secure_server.url) == "URLError"
    assert "uncertain" not in home.effects("http")[0]["meta"]
    assert not secure_server.hits
    monkeypatch.setenv("SSL_CERT_FILE", str(secure_server.certificate))
    assert post(home, secure_server.url) == 200


def test_a_proxy_carries_all_but_loopback(home, server, other_server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", other_server.url)
    monkeypatch.setenv("ALL_PROXY", f"socks5://{other_server.host}")
    monkeypatch.setenv("NO_PROXY", "fd00::/8,[::1],not/one")
    post(home, "http://service.invalid/a")
    post(home, server.url + "/b")
    assert [hit.target for hit in other_server.hits] == ["http://service.invalid/a"]
    assert [hit.target for hit in server.hits] == ["/b"]
    assert Client().machine.check_proxy() == ["not/one"]
    assert "NO_PROXY skips 'not/one'" in home.cli("doctor").stdout


def carry(source, sink):
    with suppress(OSError):
        while piece := source.recv(65536):
            sink.sendall(piece)
        sink.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize(
    ("scheme", "answers"),
    [
        ("http", [b"HTTP/1.1 200 OK\r\n\r\n"]),
        ("socks5", [b"\x05\x00", b"\x05\x00\x00\x01" + bytes(6)]),
        ("socks5", [b"nonsense"]),
    ],
)
def test_a_tunnel_carries_tls(home, secure_server, monkeypatch, scheme, answers):
    heard = []

    def tunnel():
        with listener.accept()[0] as near, socket.create_connection(address) as far:
            for answer in answers:
                heard.append(near.recv(4096))
                near.sendall(answer)
            threading.Thread(target=carry, args=(far, near), daemon=True).start()
            carry(near, far)

    address = secure_server.server_address
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=tunnel, daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{listener.getsockname()[1]}")
        monkeypatch.setenv("SSL_CERT_FILE", str(secure_server.certificate))
        answer = post(home, "https://service.invalid/a")
    if answers == [b"nonsense"]:
        assert answer == "URLError" and "uncertain" not in home.effects("http")[0]["meta"]
    else:
        assert answer == 200 and b"service.invalid" in heard[-1]
        assert [hit.target for hit in secure_server.hits] == ["/a"]


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("a.test", "a.test b.a.test A.TEST. a.test:81", "ba.test test"),
        (".a.test, *.b.test", "x.a.test x.b.test", "c.test"),
        ("a.test:81", "a.test:81", "a.test"),
        ("10.0.0.0/8,192.0.2.1", "10.9.8.7 192.0.2.1", "11.0.0.1 192.0.2.10"),
        ("fd00::/8 [2001:db8::1]:80", "[fd12::1] [2001:db8::1]", "[fe00::1] [2001:db8::1]:81"),
        ("127.0.0.0/8", "127.0.0.1", "128.0.0.1"),
        ("*", "a.test", ""),
        ("", "localhost 127.0.0.2 [::1]", "a.test"),
    ],
)
def test_what_no_proxy_covers(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("ALL_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    for hosts, expected in ((direct, None), (proxied, "http://proxy.test:3128")):
        for host in hosts.split():
            assert proxies.proxy_for(httpx.URL(f"http://{host}/")) == expected, host
    assert proxies.unreadable_exemptions() == []


@pytest.mark.parametrize("name", ["HTTP_PROXY", "SSL_CERT_FILE"])
def test_a_broken_setting_is_named(home, server, monkeypatch, name):
    monkeypatch.setenv("HTTP_PROXY", server.url)
    monkeypatch.setenv(name, f"gopher://{server.host}")
    assert post(home, "http://service.invalid/") == "URLError"
    assert name in home.effects("http")[0]["error"]["message"]
    assert not server.hits


def test_netrc_lends_no_password(home, server, monkeypatch):
    netrc = home.write("netrc", "machine 127.0.0.1 login me password hunter2")
    monkeypatch.setenv("NETRC", str(netrc))
    post(home, server.url)
    assert "Authorization" not in server.hits[0].headers
