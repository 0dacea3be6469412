"""Wherever a request waits, a stop and its total timeout each end the wait."""

import socket
import ssl
import threading
from contextlib import suppress

import pytest

from anyruntime.drivers.program.runner import Runner
from anyruntime.effects.http import sockets
from anyruntime.model.front_end import FrontEnd
from tests.support.server import Reply
from tests.support.steps import program
from tests.support.tls import tls_context

SEND = "return attempt(lambda: http.post(U, body='x' * N, timeout=T).text)"
# What the server says before it falls to a trickle, and the size of the request.
PLACES = {
    "upload": (None, 8_000_000),
    "headers": (b"HTTP/1.1 200 OK\r\nX-Slow: ", 1),
    "body of known length": (b"HTTP/1.1 200 OK\r\nContent-Length: 999999\r\n\r\n", 1),
    "body that ends with its connection": (b"HTTP/1.1 200 OK\r\n\r\n", 1),
}


class Dawdler:
    """Takes one connection, and keeps it just busy enough that no silence times out."""

    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        self.host = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.over = threading.Event()

    def serve(self, opening, context=None, then=lambda: None):
        def dawdle():
            with suppress(OSError), self.listener.accept()[0] as plain:
                connection = context.wrap_socket(plain, server_side=True) if context else plain
                with connection:
                    connection.recv(4096)
                    connection.sendall(opening or b"")
                    then()
                    while not self.over.wait(0.02):
                        connection.sendall(b"x") if opening else connection.recv(4096)

        threading.Thread(target=dawdle, daemon=True).start()


@pytest.fixture
def dawdler(home):
    home.allow("http.post")
    dawdler = Dawdler()
    with dawdler.listener:
        yield dawdler
        dawdler.over.set()


@pytest.fixture(params=["http", "https"])
def scheme(request):
    return request.param


@pytest.fixture
def context(scheme, tmp_path, monkeypatch) -> ssl.SSLContext | None:
    if scheme == "https":
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate.pem"))
        return tls_context(tmp_path / "certificate.pem")
    return None


def stopped_in(home, dawdler, source, opening, context=None):
    runner = Runner(home.places, home.plan(source), FrontEnd())
    dawdler.serve(opening, context, then=runner.interrupt)
    return runner.execute()


@pytest.mark.parametrize("place", PLACES)
def test_the_total_timeout_ends_it(home, dawdler, scheme, context, place):
    opening, size = PLACES[place]
    dawdler.serve(opening, context)
    assert home.value(program(SEND, U=f"{scheme}://{dawdler.host}", N=size, T=0.4)) == "URLError"
    (record,) = home.effects("http")
    assert "total timeout" in record["error"]["message"]


@pytest.mark.parametrize("place", PLACES)
def test_a_stop_ends_it_and_leaves_the_outcome_open(home, dawdler, scheme, context, place):
    opening, size = PLACES[place]
    source = program(SEND, U=f"{scheme}://{dawdler.host}", N=size, T=None)
    assert stopped_in(home, dawdler, source, opening, context).status == "interrupted"
    assert not home.effects("http")
    assert home.resume().status == "parked"


# The head of a TLS record of 16 KiB.
HANDSHAKE = b"\x16\x03\x03\x40\x00"


def test_a_write_that_times_out_in_its_handshake_never_left(home, dawdler):
    dawdler.serve(HANDSHAKE)
    assert home.value(program(SEND, U=f"https://{dawdler.host}", N=1, T=0.4)) == "URLError"
    assert "uncertain" not in home.effects("http")[0]["meta"]


def test_a_stop_abandons_a_handshake(home, dawdler):
    source = program(SEND, U=f"https://{dawdler.host}", N=1, T=None)
    assert stopped_in(home, dawdler, source, HANDSHAKE).status == "interrupted"


@pytest.mark.parametrize(("host", "look_ups"), [("127.0.0.1", 0), ("localhost", 1)])
def test_a_new_connection_starts_no_thread(home, server, monkeypatch, host, look_ups):
    started, background = [], sockets.Background
    monkeypatch.setattr(
        sockets, "Background", lambda *given: started.append(given) or background(*given)
    )
    server.routes["/"] = Reply(headers={"Connection": "close"})
    url = f"http://{host}:{server.server_port}/"
    assert home.value(program("return [http.get(U).status for _ in range(5)]", U=url)) == [200] * 5
    assert len(started) == look_ups


def test_a_write_that_times_out_while_connecting_never_left(home):
    home.allow("http.post")
    # Once its backlog is full, a listener leaves further connections unanswered.
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener:
        host, port = listener.getsockname()
        with socket.create_connection((host, port)):
            assert home.value(program(SEND, U=f"http://{host}:{port}", N=1, T=0.3)) == "URLError"
    assert "uncertain" not in home.effects("http")[0]["meta"]
