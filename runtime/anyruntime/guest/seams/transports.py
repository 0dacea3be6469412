"""The transports of the clients that do not use http.client: httpx, httpx2 and aiohttp."""

import asyncio
from collections.abc import Iterable
from typing import Any

from anyruntime.guest.seams import loop, messages, tls
from anyruntime.guest.seams.connections import RequestReader, origin_of
from anyruntime.guest.seams.dead_ends import NO_SOCKETS
from anyruntime.guest.seams.messages import Call, Result


def patch_httpx(httpx: Any) -> None:
    def start(self: Any, verify: Any = True, cert: Any = None, *args: Any, **options: Any) -> None:
        if cert:
            raise tls.SSLError(tls.NO_CLIENT_CERTIFICATES)
        # A client makes transports that it may never use, so these fail only when used.
        self._obstacle = NO_SOCKETS if options.get("uds") else ""
        self._obstacle = messages.NO_PROXIES if options.get("proxy") else self._obstacle

    def call_for(self: Any, request: Any, body: bytes) -> Call:
        url = request.url
        if self._obstacle:
            raise httpx.ConnectError(self._obstacle)
        if url.scheme not in ("http", "https"):
            raise httpx.UnsupportedProtocol("Request URL needs 'http://' or 'https://'.")
        target = f"{url.scheme}://{url.netloc.decode()}{url.raw_path.decode()}"
        pairs = [(k.decode("latin-1"), v.decode("latin-1")) for k, v in request.headers.raw]
        timeout = request.extensions.get("timeout", {}).get("read")
        return messages.call_for(request.method, target, pairs, body, timeout)

    def response_to(call: Call, result: Result) -> Any:
        try:
            answer = messages.answer_to(call, result)
        except TimeoutError as error:
            raise httpx.ReadTimeout(str(error)) from None
        except messages.Unreachable as error:
            raise httpx.ConnectError(str(error)) from None
        except ConnectionError as error:
            raise httpx.RemoteProtocolError(str(error)) from None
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


class _Stream(asyncio.Transport):
    """Stands for a connection under asyncio, and carries one request."""

    def __init__(self, origin: str, timeout: object, protocol: Any) -> None:
        super().__init__()
        self._reader, self._timeout, self._protocol = RequestReader(origin), timeout, protocol
        self._asker = asyncio.current_task()
        self._result: asyncio.Future[Result] | None = None
        self._is_closing = False

    def write(self, data: Any) -> None:
        self._reader.add(data)
        if call := self._reader.take(self._timeout):
            self._result = loop.send(call, self._asker)
            self._result.add_done_callback(lambda result: self._answer(call, result))

    def writelines(self, pieces: Iterable[Any]) -> None:
        self.write(b"".join(pieces))

    def _answer(self, call: Call, result: asyncio.Future[Result]) -> None:
        if self._is_closing:
            return
        try:
            self._protocol.data_received(messages.answer_to(call, result.result()).as_bytes())
        except TimeoutError as error:
            self._protocol.set_exception(error)
        except Exception as error:
            self._close(error)
        self.close()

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
        url, protocol = request.url, self._factory()
        origin = origin_of(request.is_ssl(), url.raw_host, url.port)
        protocol.connection_made(_Stream(origin, timeout.sock_read, protocol))
        protocol.force_close()
        return protocol

    connector.TCPConnector._create_connection = connect
