"""The socket under http.client, which urllib, urllib3, requests and httplib2 all write to."""

import gzip
import http.client
import io
import socket
from typing import Any

from anyruntime.guest.seams import messages, tls
from anyruntime.guest.seams.messages import Call, Result


class RequestReader:
    """Collects the bytes that a client writes, until they make a request."""

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._data = bytearray()

    def add(self, data: Any) -> None:
        self._data += memoryview(data)

    def take(self, timeout: object) -> Call | None:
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
        return messages.call_for(method, self._origin + target, pairs, body, timeout)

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

    def __init__(self, error: OSError) -> None:
        self._error = error

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        raise self._error


class Wire:
    """Stands for a socket: takes a request as bytes, and gives the effect's response as bytes."""

    def __init__(self, origin: str, timeout: object, *, client_unzips: bool) -> None:
        self._reader = RequestReader(origin)
        self._timeout = timeout
        self._client_unzips = client_unzips
        self._sent: tuple[Call, Result] | None = None

    def sendall(self, data: Any) -> None:
        self._reader.add(data)

    def settimeout(self, seconds: float | None) -> None:
        self._timeout = seconds

    def gettimeout(self) -> object:
        return self._timeout

    def flush(self) -> None:
        """Send what has been written, and raise if the server was not reached."""
        if call := self._reader.take(self._timeout):
            result = call.perform()
            self._sent = call, result
            if "error" in result:
                try:
                    messages.answer_to(call, result)
                except (TimeoutError, ConnectionResetError):
                    return  # With a socket, these come when the response is read.

    def makefile(self, *args: Any, **options: Any) -> io.BufferedReader:
        try:
            self.flush()
            sent, self._sent = self._sent, None
            if sent is None:
                raise ConnectionResetError("the request's body is shorter than its Content-Length")
            answer = messages.answer_to(*sent)
        except OSError as error:
            return io.BufferedReader(_Broken(error))
        if answer.was_gzipped and not self._client_unzips:
            # The script asked for gzip by hand, and may unzip without a look at the headers.
            answer.headers.append(("Content-Encoding", "gzip"))
            answer.set_body(gzip.compress(answer.body, 1, mtime=0))
        return io.BufferedReader(io.BytesIO(answer.as_bytes()))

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
            raise tls.SSLError(tls.NO_CLIENT_CERTIFICATES)
        origin = origin_of(isinstance(self, module.HTTPSConnection), self.host, self.port)
        is_default = self.timeout is vars(socket)["_GLOBAL_DEFAULT_TIMEOUT"]
        timeout = socket.getdefaulttimeout() if is_default else self.timeout
        self.sock = Wire(origin, timeout, client_unzips=is_urllib3)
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
