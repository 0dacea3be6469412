"""Connections whose waits end at a halt or a deadline, so a request needs no thread of its own.

Handing a request to another thread and back costs as much as sending it on loopback.
"""

import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import httpcore

from anyruntime.broker.stop import Background, Stop

deadline: ContextVar[float] = ContextVar("deadline")
"""When this thread's request must be over, by the monotonic clock."""


class Sockets(httpcore.NetworkBackend):
    """Opens connections for httpcore."""

    def __init__(self, stop: Stop) -> None:
        self._stop = stop

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Any = None,
    ) -> httpcore.NetworkStream:
        return _Stream(self._stop, partial(httpcore.SyncBackend().connect_tcp, host, port, timeout))


class _Stream(httpcore.NetworkStream):
    """One of httpcore's own, which another thread cuts off by shutting its socket down."""

    def __init__(self, stop: Stop, opening: Callable[[], httpcore.NetworkStream]) -> None:
        self._stop = stop
        stop.check()
        try:
            # Nothing can cut off a name lookup or a handshake, so they are abandoned instead.
            self._inner: httpcore.NetworkStream = Background(stop, opening).result(
                max(0, deadline.get() - time.monotonic())
            )
        except TimeoutError:
            raise httpcore.ConnectTimeout from None
        self._socket: socket.socket = self._inner.get_extra_info("socket")

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        with self._stop.cutting_off(self._shut_down, deadline.get()):
            return self._inner.read(max_bytes, timeout)

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        with self._stop.cutting_off(self._shut_down, deadline.get()):
            self._inner.write(buffer, timeout)

    def _shut_down(self) -> None:
        with suppress(OSError):
            # An SSLSocket's own method would drop the encryption under the thread that is sending.
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.NetworkStream:
        handshake = partial(self._inner.start_tls, ssl_context, server_hostname, timeout)
        return _Stream(self._stop, handshake)

    def get_extra_info(self, info: str) -> Any:
        return self._inner.get_extra_info(info)

    def close(self) -> None:
        self._inner.close()
