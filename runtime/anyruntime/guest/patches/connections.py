"""Where HTTP libraries would open a connection.

urllib, urllib3, requests and httplib2 write to the socket under http.client. httpx, httpx2 and
aiohttp have transports of their own.
"""

import asyncio
import gzip
import http.client
import io
import socket
import sys
from collections.abc import Iterable
from typing import Any

from anyruntime.guest.launch import launch
from anyruntime.guest.patches import loop, messages, tls
from anyruntime.guest.patches.dead_ends import NO_SOCKETS
from anyruntime.guest.patches.messages import HttpCall, Result


class RequestReader:
    """Collects the bytes that a client writes, until they make a request."""

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._data = bytearray()

    def add(self, data: Any) -> None:
        self._data += memoryview(data)

    def take(self, timeout: object, connect_timeout: object) -> HttpCall | None:
        """The request, once all of it has been written."""
        head_end = self._data.find(b"\r\n\r\n")
        if head_end < 0:
            return None
        first, *lines = self._data[:head_end].decode("latin-1").replace("\r\n\t", " ").split("\r\n")
        method, target, _ = first.split(" ")
        if not target.startswith("/"):
            raise OSError(messages.NO_PROXIES)
        split = (line.partition(":") for line in lines)
        pairs = [(name, value.strip(" \t")) for name, _, value in split]
        body = self._body({name.lower(): value for name, value in pairs}, head_end + 4)
        if body is None:
            return None
        self._data.clear()
        return messages.call_for(
            method, self._origin + target, pairs, body, timeout, connect_timeout
        )

    def _body(self, headers: dict[str, str], start: int) -> bytes | None:
        data = self._data
        if "chunked" not in headers.get("transfer-encoding", "").lower():
            end = start + int(headers.get("content-length", 0))
            return bytes(data[start:end]) if len(data) >= end else None
        if not data.endswith(b"0\r\n\r\n"):
            return None
        chunks: list[bytearray] = []
        while (line_end := data.find(b"\r\n", start)) >= 0:
            if not (size := int(data[start:line_end].partition(b";")[0], 16)):
                return b"".join(chunks)
            start = line_end + 2 + size + 2
            chunks.append(data[line_end + 2 : start - 2])
        return None


def origin_of(is_secure: bool, host: str, port: int) -> str:
    host = f"[{host}]" if ":" in host else host
    scheme, default = ("https", 443) if is_secure else ("http", 80)
    return f"{scheme}://{host}" + ("" if port == default else f":{port}")


class _Broken(io.RawIOBase):
    """A response that never came. http.client expects to learn so when it reads."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        raise self._error


class Wire:
    """Stands for a socket: takes a request as bytes, and gives the effect's response as bytes."""

    def __init__(self, origin: str, timeout: object, urllib3_connection: Any = None) -> None:
        self._reader = RequestReader(origin)
        self._timeout = self._connect_timeout = timeout
        self._urllib3_connection = urllib3_connection
        self._sent: tuple[HttpCall, Result] | None = None

    def sendall(self, data: Any) -> None:
        self._reader.add(data)

    def settimeout(self, seconds: float | None) -> None:
        self._timeout = seconds

    def gettimeout(self) -> object:
        return self._timeout

    def flush(self) -> None:
        """Send what has been written, and raise if the server was not reached."""
        if call := self._reader.take(self._timeout, self._connect_timeout):
            result = call.perform()
            self._sent = call, result
            if "error" in result:
                try:
                    messages.answer_to(call, result)
                except OSError as error:
                    # With a socket, the others come when the response is read.
                    if messages.never_connected(error):
                        raise

    def makefile(self, *args: Any, **options: Any) -> io.BufferedReader:
        try:
            self.flush()
            sent, self._sent = self._sent, None
            if sent is None:
                raise ConnectionResetError("the request's body is shorter than its Content-Length")
            answer = messages.answer_to(*sent)
        except OSError as error:
            return io.BufferedReader(_Broken(self._as_the_library_has_it(error)))
        if answer.was_gzipped and not self._urllib3_connection:
            # The script asked for gzip by hand, and may unzip without a look at the headers.
            answer.headers.append(("Content-Encoding", "gzip"))
            answer.set_body(gzip.compress(answer.body, 1, mtime=0))
        return io.BufferedReader(io.BytesIO(answer.as_bytes()))

    def _as_the_library_has_it(self, error: OSError) -> Exception:
        """urllib3 counts a failure to connect apart from one to read, by its class."""
        connection = self._urllib3_connection
        is_its_own = launch.is_strict and connection and not isinstance(error, tls.SSLError)
        if not (is_its_own and messages.never_connected(error)):
            return error
        errors: Any = sys.modules["urllib3.exceptions"]
        if isinstance(error, TimeoutError):
            own: Exception = errors.ConnectTimeoutError(connection, str(error))
        elif isinstance(error, socket.gaierror) and hasattr(errors, "NameResolutionError"):
            own = errors.NameResolutionError(connection.host, connection, error)
        else:
            message = f"Failed to establish a new connection: {error}"
            own = errors.NewConnectionError(connection, message)
        own.__cause__ = error
        return own

    def _ignore(self, *args: Any) -> None:
        pass

    close = setsockopt = shutdown = _ignore


def patch(module: Any) -> None:
    """`module` is http.client or urllib3.connection."""
    is_urllib3 = module is not http.client

    def connect(self: Any) -> None:
        if self._tunnel_host or getattr(self, "proxy", None):
            raise OSError(messages.NO_PROXIES)
        if getattr(self, "cert_file", None):
            raise tls.no_client_certificates()
        origin = origin_of(isinstance(self, module.HTTPSConnection), self.host, self.port)
        is_default = self.timeout is vars(socket)["_GLOBAL_DEFAULT_TIMEOUT"]
        timeout = socket.getdefaulttimeout() if is_default else self.timeout
        self.sock = Wire(origin, timeout, self if is_urllib3 else None)
        self.is_verified = True

    module.HTTPConnection.connect = module.HTTPSConnection.connect = connect
    # urllib3 would poll the socket before using it again. A new one costs nothing.
    module.HTTPConnection.is_connected = False


def patch_httplib2(module: Any) -> None:
    """Google's API client is built on it. Its connections would open sockets of their own."""

    def connect(self: Any) -> None:
        if self.proxy_info and self.proxy_info.isgood() and self.proxy_info.applies_to(self.host):
            raise OSError(messages.NO_PROXIES)
        http.client.HTTPConnection.connect(self)

    module.HTTPConnectionWithTimeout.connect = module.HTTPSConnectionWithTimeout.connect = connect


def install() -> None:
    # A response whose request was malformed is finalized without ever having had a file.
    http.client.HTTPResponse.fp = None  # type: ignore[assignment]
    patch(http.client)
    request = http.client.HTTPConnection.request

    def request_and_send(self: Any, *args: Any, **options: Any) -> None:
        """A script need not ask for the response, and urllib expects a failed connection here."""
        request(self, *args, **options)
        if isinstance(self.sock, Wire):
            self.sock.flush()

    http.client.HTTPConnection.request = request_and_send  # type: ignore[method-assign]


def patch_httpx(httpx: Any) -> None:
    def start(self: Any, verify: Any = True, cert: Any = None, *args: Any, **options: Any) -> None:
        if cert:
            raise tls.no_client_certificates()
        # A client makes transports that it may never use, so these fail only when used.
        self._obstacle = NO_SOCKETS if options.get("uds") else ""
        self._obstacle = messages.NO_PROXIES if options.get("proxy") else self._obstacle

    def call_for(self: Any, request: Any, body: bytes) -> HttpCall:
        url = request.url
        if self._obstacle:
            raise httpx.ConnectError(self._obstacle)
        if url.scheme not in ("http", "https"):
            raise httpx.UnsupportedProtocol("Request URL needs 'http://' or 'https://'.")
        target = f"{url.scheme}://{url.netloc.decode()}{url.raw_path.decode()}"
        pairs = [(k.decode("latin-1"), v.decode("latin-1")) for k, v in request.headers.raw]
        timeouts = map(request.extensions.get("timeout", {}).get, ("read", "connect"))
        return messages.call_for(request.method, target, pairs, body, *timeouts)

    def response_to(call: HttpCall, result: Result) -> Any:
        try:
            answer = messages.answer_to(call, result)
        except OSError as error:
            is_timeout = isinstance(error, TimeoutError)
            if messages.never_connected(error):
                kind = httpx.ConnectTimeout if is_timeout else httpx.ConnectError
            else:
                kind = httpx.ReadTimeout if is_timeout else httpx.RemoteProtocolError
            raise kind(str(error)) from None
        return httpx.Response(
            answer.status,
            headers=[(_bytes(name), _bytes(value)) for name, value in answer.headers],
            stream=httpx.ByteStream(answer.body),
            extensions={"http_version": b"HTTP/1.1", "reason_phrase": _bytes(answer.reason)},
        )

    def handle(self: Any, request: Any) -> Any:
        call = call_for(self, request, b"".join(request.stream))
        return response_to(call, call.perform())

    async def handle_async(self: Any, request: Any) -> Any:
        call = call_for(self, request, b"".join([piece async for piece in request.stream]))
        return response_to(call, await loop.send(call))

    for transport, base, names in (
        (httpx.HTTPTransport, httpx.BaseTransport, "__enter__ __exit__ close"),
        (httpx.AsyncHTTPTransport, httpx.AsyncBaseTransport, "__aenter__ __aexit__ aclose"),
    ):
        transport.__init__ = start
        for name in names.split():
            setattr(transport, name, getattr(base, name))
    httpx.HTTPTransport.handle_request = handle
    httpx.AsyncHTTPTransport.handle_async_request = handle_async


def _bytes(text: str) -> bytes:
    return text.encode("latin-1", "replace")


class _AsyncWire(asyncio.Transport):
    """Stands for a connection of aiohttp's, and carries one request."""

    def __init__(self, request: Any, timeout: Any, protocol: Any) -> None:
        super().__init__()
        url, self._key = request.url, request.connection_key
        self._reader = RequestReader(origin_of(request.is_ssl(), url.raw_host, url.port))
        self._timeout, self._protocol = timeout, protocol
        self._asker = asyncio.current_task()
        self._result: asyncio.Future[Result] | None = None
        self._is_closing = False

    def write(self, data: Any) -> None:
        self._reader.add(data)
        if call := self._reader.take(self._timeout.sock_read, self._timeout.sock_connect):
            self._result = loop.send(call, self._asker)
            self._result.add_done_callback(lambda result: self._answer(call, result))

    def writelines(self, pieces: Iterable[Any]) -> None:
        self.write(b"".join(pieces))

    def _answer(self, call: HttpCall, result: asyncio.Future[Result]) -> None:
        if self._is_closing:
            return
        try:
            self._protocol.data_received(messages.answer_to(call, result.result()).as_bytes())
        except Exception as error:
            if launch.is_strict and isinstance(error, OSError):
                self._protocol.set_exception(self._as_aiohttp_has_it(error))
            elif isinstance(error, TimeoutError):
                self._protocol.set_exception(error)
            else:
                self._close(error)
        self.close()

    def _as_aiohttp_has_it(self, error: OSError) -> Any:
        aiohttp: Any = sys.modules["aiohttp"]
        is_early = messages.never_connected(error)
        if isinstance(error, TimeoutError):
            name = "ConnectionTimeoutError" if is_early else "SocketTimeoutError"
            return getattr(aiohttp, name, aiohttp.ServerTimeoutError)(str(error))
        if not is_early:
            return aiohttp.ServerDisconnectedError(str(error))
        name = {
            tls.SSLCertVerificationError: "ClientConnectorCertificateError",
            tls.SSLError: "ClientConnectorSSLError",
            socket.gaierror: "ClientConnectorDNSError",
        }.get(type(error), "")
        error.strerror = str(error)
        return getattr(aiohttp, name, aiohttp.ClientConnectorError)(self._key, error)

    def _close(self, error: Exception | None = None) -> None:
        if not self._is_closing:
            self._is_closing = True
            if self._result:
                self._result.cancel()
            asyncio.get_event_loop().call_soon(self._protocol.connection_lost, error)

    def is_closing(self) -> bool:
        return self._is_closing

    def _ignore(self) -> None:
        pass

    abort = close = _close
    pause_reading = resume_reading = _ignore


def patch_aiohttp(connector: Any) -> None:
    async def connect(self: Any, request: Any, traces: Any, timeout: Any) -> Any:
        if request.proxy:
            raise OSError(messages.NO_PROXIES)
        protocol = self._factory()
        protocol.connection_made(_AsyncWire(request, timeout, protocol))
        protocol.force_close()
        return protocol

    connector.TCPConnector._create_connection = connect
