"""DNS, TLS and HTTP/1.1 for a sandbox's sockets. It connects nowhere: the gateway gets it all.

Clients arrive by its made-up addresses, and are given no proxy variable: some ignore those, and
others would behave differently, as `curl -i` does. One that is set to use a proxy is served too.
"""

import ipaddress
import re
import select
import selectors
import socket
import ssl
import struct
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from http.client import responses
from typing import Protocol

import h11

from anyruntime.drivers.sandbox import closed_ports
from anyruntime.drivers.sandbox.certificates import Authority
from anyruntime.drivers.sandbox.reach import (
    WEB_PORTS,
    Reach,
    closed_port,
    is_host,
    is_own,
    named,
    not_lent,
)
from anyruntime.effects.http.decoding import escaped_high_bytes
from anyruntime.hosts import DEFAULT_PORTS, canonical_host, split_port
from anyruntime.model import limits
from anyruntime.model.errors import EffectError

PER_HOP = frozenset(
    {"connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "trailer"}
    | {"expect", "transfer-encoding", "content-length", "upgrade", "http2-settings"}
)
NO_UPGRADE = "upgrade_refused"
TOO_LARGE = "request_too_large"

_MADE_UP = ipaddress.ip_network("198.18.0.0/15")
_PIECE = 256 * 1024
_SILENCE_SECONDS = 1
"""A client that is silent for this long waits for its server to speak, which HTTP's never do."""
_LINGER_SECONDS = 2
_AT_ONCE, _MOST_REFUSALS = 100, 1000
_WOULD_WAIT = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_TLS_HANDSHAKE = b"\x16"
# An alert, which in TLS 1.3 is told by its length alone.
_TLS_GOODBYE = (b"\x15", b"\x17\x03\x03\x00\x13")
# The protocols that a TLS client offers, as its first message lists them.
_OFFERS_HTTP1 = b"\x08http/1.1"
_OFFERS_HTTP2_ALONE = re.compile(rb"\x00\x10\x00.\x00.(\x08grpc-exp)?\x02h2", re.DOTALL)
_HTTP_START = re.compile(rb"[A-Z]*\Z|[\w-]+ (/|https?://|\S+ HTTP/1\.)")


class Names:
    """Gives each name a made-up address, which later tells the name. No query leaves the host."""

    def __init__(self) -> None:
        self._addresses: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def host_at(self, address: str) -> str:
        return self._names.get(address, address)

    def reply_to(self, query: bytes) -> bytes:
        """Answer a DNS query. Raises IndexError if it is none."""
        labels, end = [], 12
        while query[end]:
            labels.append(query[end + 1 : end + 1 + query[end]].decode("latin-1").lower())
            end += query[end] + 1
        address, answer = self._address_of(".".join(labels)), b""
        if address and query[end + 1 : end + 3] == b"\0\1":
            # The name of the question, its type and class, an hour to live, and four bytes.
            answer = struct.pack("!3HIH", 0xC00C, 1, 1, 3600, 4) + socket.inet_aton(address)
        found, no_such_name = 0x8180, 0x8183
        counts = struct.pack("!5H", found if address else no_such_name, 1, bool(answer), 0, 0)
        return query[:2] + counts + query[12 : end + 5] + answer

    def _address_of(self, name: str) -> str | None:
        if not is_host(name) or ":" in name:
            return None
        if is_own(name):
            return "127.0.0.1"
        if name not in self._addresses and len(self._addresses) < limits.SANDBOX_NAMES:
            address = str(_MADE_UP[len(self._addresses) + 1])
            self._addresses[name], self._names[address] = address, name
        return self._addresses.get(name)


class Incoming:
    """A connection from inside, and the address that it was meant for."""

    def __init__(self, connection: socket.socket, host: str, port: int) -> None:
        self.socket, self.host, self.port = connection, host, port
        self.read_ahead = b""
        """What was taken from the socket before it turned out to be a tunnel."""
        self.wants_proxy = port in WEB_PORTS
        """Outside the sandbox, it would have gone through the user's own proxy."""
        self._has_left = False

    @property
    def uses_tls(self) -> bool:
        return isinstance(self.socket, ssl.SSLSocket)

    @property
    def has_left(self) -> bool:
        """Whether it has stopped waiting for an answer. Safe on any thread."""
        try:
            self._has_left = self._has_left or self._has_closed()
        except (OSError, ValueError):
            self._has_left = True
        return self._has_left

    def _has_closed(self) -> bool:
        events = events_of(self.socket, select.POLLIN | select.POLLRDHUP, 0)
        if events != select.POLLIN:
            return bool(events)
        # asyncio says goodbye in TLS, and then keeps the connection open to hear ours.
        start = socket.socket.recv(self.socket, 5, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        return self.uses_tls and start.startswith(_TLS_GOODBYE)

    def relay(self, server: socket.socket, flushed: Callable[[], object]) -> None:
        """Copy each way until both have ended, and tell when all of the client's is `flushed`."""
        other = {self.socket: server, server: self.socket}
        reading, unsent = set(other), {self.socket: b"", server: self.read_ahead}
        for end in other:
            end.setblocking(False)
        # On one thread, since a TLS connection takes no more.
        while reading or any(unsent.values()):
            readers = [end for end in reading if not unsent[other[end]]]
            _wait_for(readers, [end for end in other if unsent[end]])
            for end in readers:
                with suppress(*_WOULD_WAIT):
                    # More than a TLS record, so that nothing stays where a wait cannot see it.
                    unsent[other[end]] = end.recv(_PIECE)
                    if not unsent[other[end]]:
                        reading.remove(end)
                        socket.socket.shutdown(other[end], socket.SHUT_WR)
                        if end is self.socket:
                            flushed()
            for end in filter(unsent.get, other):
                with suppress(*_WOULD_WAIT):
                    unsent[end] = unsent[end][end.send(unsent[end]) :]


class IncomingRequest(Incoming):
    """A request whose head has been read, and the way to answer it."""

    def __init__(self, client: Incoming, http: h11.Connection, head: h11.Request) -> None:
        super().__init__(client.socket, client.host, client.port)
        self._http, self.wants_proxy = http, True
        self.method = head.method.decode()
        lines = [(n.decode(), v.decode("latin-1")) for n, v in head.headers.raw_items()]
        if len(head.target) + sum(len(n) + len(v) for n, v in lines) > limits.SANDBOX_HEAD_BYTES:
            raise h11.RemoteProtocolError("the head is too long", 431)
        self.values = {name.lower(): value for name, value in lines}
        """The last value of each header, by its lower-case name."""
        self.url = self._url(head.target.decode())
        self.headers = self._passed_on(lines)

    def _url(self, target: str) -> str:
        scheme = "https" if self.uses_tls else "http"
        if whole := re.match(r"(?i)(https?)://(?:[^/?#]*@)?([^/?#]*)", target):
            scheme, (host, port) = whole[1].lower(), split_port(whole[2])
            self.host, self.port = _address_in(host, port or str(DEFAULT_PORTS[scheme]))
            target = target[whole.end() :]
        elif not target.startswith("/"):
            raise h11.RemoteProtocolError("the request names no path")
        elif is_own(self.host) and is_own(name := self._named_host) and is_host(name):
            self.host = name
        address = named(self.host, self.port).removesuffix(f":{DEFAULT_PORTS[scheme]}")
        return f"{scheme}://{address}{target}"

    @property
    def _named_host(self) -> str:
        return split_port(self.values.get("host", ""))[0].lower()

    def _passed_on(self, lines: list[tuple[str, str]]) -> dict[str, str]:
        left_out = set(PER_HOP)
        # One that names another host stays, and is refused with the request.
        if canonical_host(self._named_host) == canonical_host(self.host):
            left_out.add("host")
        headers: dict[str, str] = {}
        for name, value in lines:
            if name.lower() not in left_out:
                separator = "; " if name.lower() == "cookie" else ", "
                headers[name] = headers[name] + separator + value if name in headers else value
        return headers

    def body(self) -> Iterator[bytes]:
        """Read the body. Raises EffectError as soon as it is known to be too large."""
        size = 0
        _check_size(int(self.values.get("content-length", 0)))
        if self._http.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=100, headers=[]))
        while isinstance(event := _next_event(self.socket, self._http), h11.Data):
            _check_size(size := size + len(event.data))
            yield bytes(event.data)

    def begin(
        self, status: int, reason: str, headers: Iterable[tuple[str, str]], length: int | None
    ) -> None:
        self._send(self._head(status, reason, headers, length))

    def write(self, piece: bytes) -> None:
        if piece:
            self._send(h11.Data(data=piece))

    def end(self, piece: bytes) -> None:
        self._send(*([h11.Data(data=piece)] if piece else []), h11.EndOfMessage())

    def reply(
        self,
        status: int,
        headers: Iterable[tuple[str, str]],
        body: bytes,
        reason: str = "",
        declared: int | None = None,
    ) -> None:
        """Send a whole response. `declared` is the length of a body that HTTP leaves out."""
        has_body = self.method != "HEAD" and status not in (204, 304)
        head = self._head(status, reason, headers, len(body) if has_body else declared)
        self._send(head, *([h11.Data(data=body)] if has_body else []), h11.EndOfMessage())

    def _head(
        self, status: int, reason: str, headers: Iterable[tuple[str, str]], length: int | None
    ) -> h11.Response:
        # Alt-Svc would send the client to HTTP/3, which leads nowhere.
        lines = [
            (name.encode(), value.encode("latin-1", "replace"))
            for name, value in headers
            if name.lower() not in PER_HOP and name.lower() != "alt-svc"
        ]
        if length is not None:
            lines.append((b"Content-Length", b"%d" % length))
        if self._http.their_state is h11.SEND_BODY:
            lines.append((b"Connection", b"close"))
        reason = reason or responses.get(status, "")
        return h11.Response(status_code=status, reason=reason, headers=lines)

    def _send(self, *events: h11.Event) -> None:
        try:
            self.socket.sendall(b"".join(self._http.send(event) or b"" for event in events))
        except OSError:
            self._has_left = True
            self._http.send_failed()
            raise


class Gatekeeper(Protocol):
    """What decides about all that arrives. It is called on each connection's own thread."""

    def request(self, incoming: IncomingRequest, refusal: EffectError | None = None) -> None:
        """Answer a request."""

    def tunnel(self, incoming: Incoming, refusal: EffectError | None = None) -> None:
        """Serve a connection that is not HTTP, until it ends."""

    def notice(self, text: str) -> None:
        """Tell the user why something could not pass."""

    def count_served(self) -> int:
        """Count the connections whose request or tunnel it has in hand."""


class Proxy:
    """Serves the sandbox's sockets: one thread for them all, and one for each connection."""

    def __init__(self, authority: Authority, reach: Reach, gateway: Gatekeeper) -> None:
        self._authority, self._reach, self._gateway = authority, reach, gateway
        self._names = Names()
        self._connections: set[socket.socket] = set()
        self._selector = selectors.DefaultSelector()
        self._stopping, self._stopped = socket.socketpair()
        self._refusals: socket.socket | None = None
        self._closed_ports: set[tuple[str, int]] = set()
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def start(self, dns: socket.socket, listeners: Sequence[socket.socket]) -> None:
        if refusals := closed_ports.watch_refusals(dns):
            self._refusals = refusals
            self._watch(refusals, self._explain_refusals)
        self._selector.register(self._stopped, selectors.EVENT_READ)
        self._watch(dns, self._resolve)
        for listener in listeners:
            self._watch(listener, self._accept)
        self._thread.start()

    def stop(self) -> None:
        """Take no more connections, and say what is left to say."""
        self._stopping.close()
        if self._thread.is_alive():
            self._thread.join()
        self._selector.close()
        for each in filter(None, (self._stopped, self._refusals)):
            each.close()

    def hear_last_words(self) -> None:
        """Once the command has ended, wait until the gateway has all that it sent before that."""
        self.stop()
        deadline = time.monotonic() + _LINGER_SECONDS
        while len(self._connections) > self._gateway.count_served() and time.monotonic() < deadline:
            time.sleep(0.001)

    def _watch(self, watched: socket.socket, serve: Callable[[socket.socket], None]) -> None:
        watched.setblocking(False)
        self._selector.register(watched, selectors.EVENT_READ, partial(serve, watched))

    def _serve(self) -> None:
        while True:
            ready = [key.data for key, _ in self._selector.select()]
            for serve in filter(None, ready):
                with suppress(OSError):
                    serve()
            if None in ready:
                return

    def _resolve(self, dns: socket.socket) -> None:
        query, sender = dns.recvfrom(512)
        with suppress(IndexError):
            dns.sendto(self._names.reply_to(query), sender)

    def _explain_refusals(self, refusals: socket.socket) -> None:
        for _ in range(_AT_ONCE):
            address, port = closed_ports.refused_address(refusals.recv(128))
            if (address, port) in self._closed_ports or len(self._closed_ports) > _MOST_REFUSALS:
                continue
            self._closed_ports.add((address, port))
            host = self._names.host_at(address)
            # A client may just be waiting for a server of its own, inside.
            if not is_own(host) or closed_ports.host_listens_on(port):
                refusal = self._reach.refusal_at(host, port, host) or closed_port(host, port)
                self._gateway.notice(refusal.message)

    def _accept(self, listener: socket.socket) -> None:
        most = limits.SANDBOX_CONNECTIONS
        for _ in range(_AT_ONCE):
            connection = listener.accept()[0]
            if len(self._connections) < most:
                self._connections.add(connection)
                threading.Thread(target=self._converse, args=(connection,), daemon=True).start()
            else:
                connection.close()
                self._gateway.notice(f"a connection was refused, since {most:,} are open already")

    def _converse(self, connection: socket.socket) -> None:
        address, port = connection.getsockname()
        client = Incoming(connection, self._names.host_at(address), port)
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while self._is_http(client) and self._take_requests(client):
                pass
        except ssl.SSLError as error:
            if re.search("ALERT_.*(_CA|CERTIFICATE)|ALERT_CERTIFICATE", error.reason or ""):
                self._gateway.notice(
                    f"a client of {client.host} does not trust the sandbox's certificate, so its "
                    "request cannot pass; have it trust the file that $SSL_CERT_FILE names"
                )
        except OSError:
            pass
        finally:
            client.socket.close()
            self._connections.discard(connection)

    def _is_http(self, client: Incoming) -> bool:
        """Tell by its first bytes, and begin TLS. Anything else is served here, as a tunnel."""
        host, port = client.host, client.port
        may_be_anything = self._reach.takes_any_protocol(host, port)
        is_for_http = port in WEB_PORTS
        patience = None if is_for_http else _SILENCE_SECONDS
        start = None
        if events_of(client.socket, select.POLLIN, patience) or not (
            may_be_anything or self._reach.refusal(host, port)
        ):
            start = client.socket.recv(_PIECE, socket.MSG_PEEK)
        if start == b"":
            return False
        if start and start.startswith(_TLS_HANDSHAKE):
            # Not every client of HTTP says that it is one. On a lent port, those that do not ask.
            is_presumed = is_for_http or not may_be_anything
            if _OFFERS_HTTP1 in start or (is_presumed and not _OFFERS_HTTP2_ALONE.search(start)):
                context = self._authority.context_for(host)
                client.socket = context.wrap_socket(client.socket, server_side=True)
                return True
        elif start and _HTTP_START.match(start):
            return True
        refusal = None
        if not may_be_anything:
            why = f"the sandbox cannot see inside {_protocol_of(start)} to {named(host, port)}"
            refusal = self._reach.refusal(host, port) or not_lent(host, port, why)
        self._gateway.tunnel(client, refusal)
        return False

    def _take_requests(self, client: Incoming) -> bool:
        """Serve requests until the connection ends. True if a CONNECT has given it a new target."""
        http = h11.Connection(h11.SERVER, limits.SANDBOX_HEAD_BYTES)
        try:
            while isinstance(head := _next_head(client.socket, http), h11.Request):
                if head.method == b"CONNECT" and not client.uses_tls:
                    client.host, client.port = _address_in(*split_port(head.target.decode()))
                    client.wants_proxy = True
                    client.socket.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
                    return True
                self._hand_over(IncomingRequest(client, http, head), head, http)
                if (http.our_state, http.their_state) != (h11.DONE, h11.DONE):
                    break
                http.start_next_cycle()
        except h11.RemoteProtocolError as error:
            if not client.has_left:
                self._refuse_malformed(client, error)
                _linger(client)
            return False
        if http.our_state in (h11.MUST_CLOSE, h11.DONE):
            _linger(client)
        return False

    def _hand_over(
        self, incoming: IncomingRequest, head: h11.Request, http: h11.Connection
    ) -> None:
        host, port = incoming.host, incoming.port
        protocol = incoming.values.get("upgrade", "h2c").lower()
        if protocol.startswith(("h2c", "tls")):  # Offers, which a server may ignore.
            self._gateway.request(incoming, self._reach.refusal(host, port))
        elif self._reach.takes_any_protocol(host, port):
            lines = [b"%s %s HTTP/1.1" % (head.method, head.target)]
            lines += [b"%s: %s" % line for line in head.headers.raw_items()]
            incoming.read_ahead = b"\r\n".join([*lines, b"", http.trailing_data[0]])
            self._gateway.tunnel(incoming)
        else:
            what = "a WebSocket" if protocol == "websocket" else "an upgraded connection"
            why = f"the sandbox cannot see inside {what} to {named(host, port)}"
            refusal = EffectError(NO_UPGRADE, not_lent(host, port, why).message)
            self._gateway.request(incoming, refusal)

    def _refuse_malformed(self, client: Incoming, error: h11.RemoteProtocolError) -> None:
        status = error.error_status_hint
        # Not the error's own words, which quote the request and so perhaps a secret.
        why = "is not valid HTTP/1.1"
        if status == 431:
            why = f"has more than {limits.SANDBOX_HEAD_BYTES // 1024} KiB of headers"
        text = f"a request to {named(client.host, client.port)} {why}, and was not sent"
        self._gateway.notice(text)
        head = f"HTTP/1.1 {status} {responses[status]}\r\nConnection: close\r\n\r\n"
        client.socket.sendall(f"{head}anyconsole: {text}\n".encode())


def events_of(watched: socket.socket, wanted: int, seconds: float | None) -> int:
    poll = select.poll()
    poll.register(watched, wanted)
    return sum(events for _, events in poll.poll(None if seconds is None else seconds * 1000))


def _wait_for(readers: list[socket.socket], writers: list[socket.socket]) -> None:
    poll = select.poll()
    for end in {*readers, *writers}:
        reads, writes = (
            select.POLLIN if end in readers else 0,
            select.POLLOUT if end in writers else 0,
        )
        poll.register(end, reads | writes)
    poll.poll()


def _next_event(connection: socket.socket, http: h11.Connection) -> object:
    while (event := http.next_event()) is h11.NEED_DATA:
        http.receive_data(connection.recv(_PIECE))
    return event


def _next_head(connection: socket.socket, http: h11.Connection) -> object:
    """Escape what is not ASCII in the request's line. curl sends it, and servers take it."""
    is_in_line = b"\n" not in http.trailing_data[0]
    while (event := http.next_event()) is h11.NEED_DATA:
        data = connection.recv(_PIECE)
        if is_in_line:
            line, end, rest = data.partition(b"\n")
            data, is_in_line = escaped_high_bytes(line) + end + rest, not end
        http.receive_data(data)
    return event


def _address_in(host: str, port: str) -> tuple[str, int]:
    if not (is_host(host.lower()) and re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536):
        raise h11.RemoteProtocolError("the request names no host and port")
    return host.lower().rstrip("."), int(port)


def _check_size(size: int) -> None:
    if size > limits.SANDBOX_BODY_BYTES:
        most = limits.SANDBOX_BODY_BYTES // limits.MIB
        raise EffectError(TOO_LARGE, f"the request is over {most} MiB, and was not sent")


def _protocol_of(start: bytes | None) -> str:
    if start and start.startswith(b"SSH-"):
        return "an SSH connection"
    if start and (start.startswith(b"PRI *") or _OFFERS_HTTP2_ALONE.search(start)):
        return "a gRPC or HTTP/2 connection"
    return "a connection that is not HTTP"


def _linger(client: Incoming) -> None:
    """Say goodbye, and read on a little: closing on unread bytes would wipe out our answer."""
    connection, deadline = client.socket, time.monotonic() + _LINGER_SECONDS
    connection.settimeout(0)
    if isinstance(connection, ssl.SSLSocket):
        with suppress(OSError):
            connection.unwrap()
    connection.shutdown(socket.SHUT_WR)
    connection.settimeout(_LINGER_SECONDS)
    while time.monotonic() < deadline and connection.recv(_PIECE):
        pass
