"""Connections whose waits end at a halt or a deadline, so a request needs no thread of its own.

Handing a request to another thread and back costs as much as sending it on loopback.
"""

import errno
import ipaddress
import math
import os
import selectors
import socket
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import httpcore
from httpcore._backends.sync import SyncStream

from anyruntime.hosts import is_link_local
from anyruntime.stop import Background, Stop

AddressesOf = Callable[[str, int], Sequence[str]]
"""From a host and a port to the addresses that may be connected to. Raises EffectError if none."""

_SECONDS_BETWEEN_LOOKS = 0.05
_NAME_SECONDS = 30
"""How long a name's addresses are used before it is looked up again."""


class Flight:
    """One request on its way: where it may connect, when it must be over, and a way to drop it."""

    def __init__(self, addresses_of: AddressesOf | None = None) -> None:
        self.addresses_of = addresses_of
        self.deadline = math.inf
        """By the monotonic clock."""
        self.is_abandoned = False
        self._cut: Callable[[], None] | None = None
        self._lock = threading.Lock()

    def abandon(self) -> None:
        """Stop waiting for the response. Safe on any thread."""
        with self._lock:
            self.is_abandoned = True
            if self._cut:
                self._cut()

    def cut_by(self, cut: Callable[[], None] | None) -> None:
        """Say how to end the wait that begins now. With None, the wait is over."""
        # Locked, so that no connection is cut once it may have passed to another request.
        with self._lock:
            self._cut = cut
            if cut and self.is_abandoned:
                cut()


flight: ContextVar[Flight] = ContextVar("flight")
"""This thread's request."""


class Sockets(httpcore.NetworkBackend):
    """Opens connections for httpcore."""

    def __init__(self, stop: Stop) -> None:
        self._stop = stop
        self._found: dict[tuple[str, int], tuple[float, Sequence[str]]] = {}
        """By host and port, when it was looked up, and its addresses."""

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Any = None,
    ) -> httpcore.NetworkStream:
        self._stop.check()
        try:
            *others, last = self._addresses(host, port)
            for address in others:
                with suppress(OSError):
                    return self._connect(address, port, timeout)
            return self._connect(last, port, timeout)
        except OSError as error:
            self._found.pop((host, port), None)
            is_late = isinstance(error, TimeoutError)
            raise (httpcore.ConnectTimeout if is_late else httpcore.ConnectError)(error) from error

    def _addresses(self, host: str, port: int) -> Sequence[str]:
        """Those that were judged, where the request has a judge: a second look-up might differ."""
        own, now = flight.get(), time.monotonic()
        look_up = partial(own.addresses_of or _look_up, host, port)
        if _is_address(host):
            return look_up()
        found_at, addresses = self._found.get((host, port), (-math.inf, ()))
        if own.addresses_of or now > found_at + _NAME_SECONDS:
            # Nothing can cut off a look-up, so it gets a thread, which a halt abandons.
            addresses = Background(self._stop, look_up).result(max(0, own.deadline - now))
            self._found[host, port] = (now, addresses)
        return addresses

    def _connect(self, address: str, port: int, timeout: float | None) -> "_Stream":
        deadline = min(flight.get().deadline, time.monotonic() + (timeout or math.inf))
        family, _, _, _, target = socket.getaddrinfo(
            address, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST
        )[0]
        connection = socket.socket(family)
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.setblocking(False)
            if (code := connection.connect_ex(target)) == errno.EINPROGRESS:
                self._wait_until_writable(connection, deadline)
                code = connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
            if code:
                raise OSError(code, os.strerror(code))
            connection.setblocking(True)
        except BaseException:
            connection.close()
            raise
        return _Stream(self._stop, SyncStream(connection))

    def _wait_until_writable(self, connection: socket.socket, deadline: float) -> None:
        # In short waits, since not every system can shut down a socket that is still connecting.
        with selectors.DefaultSelector() as selector:
            selector.register(connection, selectors.EVENT_WRITE)
            while not selector.select(_SECONDS_BETWEEN_LOOKS):
                self._stop.check()
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _look_up(host: str, port: int) -> list[str]:
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return as_judged(
        host, [socket.getnameinfo(each[4], socket.NI_NUMERICHOST)[0] for each in found]
    )


def as_judged(host: str, addresses: list[str]) -> list[str]:
    """Leave out the link-local addresses of a name that the gate did not take for one."""
    if kept := [each for each in addresses if is_link_local(host) or not is_link_local(each)]:
        return kept
    raise OSError(f"it leads to the link-local address {addresses[0]}; ask for that address itself")


def _shut_down(connection: socket.socket) -> None:
    with suppress(OSError):
        # An SSLSocket's own method would drop the encryption under the thread that is sending.
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


class _Stream(httpcore.NetworkStream):
    """One of httpcore's own, which another thread cuts off by shutting its socket down."""

    def __init__(self, stop: Stop, inner: httpcore.NetworkStream) -> None:
        self._stop, self._inner = stop, inner
        self._socket: socket.socket = inner.get_extra_info("socket")
        self._shut_down = partial(_shut_down, self._socket)

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        own = flight.get()
        own.cut_by(self._shut_down)
        try:
            with self._stop.cutting_off(self._shut_down, own.deadline):
                return self._inner.read(max_bytes, timeout)
        finally:
            own.cut_by(None)

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        if buffer:  # httpcore also writes the empty body and the empty end of each request.
            with self._stop.cutting_off(self._shut_down, flight.get().deadline):
                self._inner.write(buffer, timeout)

    def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.NetworkStream:
        # The handshake takes over the socket's descriptor, so it is cut off through a copy.
        with socket.socket(fileno=os.dup(self._socket.fileno())) as copy:
            try:
                with self._stop.cutting_off(partial(_shut_down, copy), flight.get().deadline):
                    secure = self._inner.start_tls(ssl_context, server_hostname, timeout)
            except TimeoutError:
                raise httpcore.ConnectTimeout from None
        return _Stream(self._stop, secure)

    def get_extra_info(self, info: str) -> Any:
        return self._inner.get_extra_info(info)

    def close(self) -> None:
        self._inner.close()
