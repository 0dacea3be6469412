"""A server on streamable HTTP, in either era. On asyncio, where a request can be cut short."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx

from anyruntime import proxies
from anyruntime.effects.mcp import messages
from anyruntime.effects.mcp.events import EventStream, TooLong
from anyruntime.effects.mcp.messages import Closed, Hear, Id, Lost, Message, Unreadable, as_id
from anyruntime.model import limits
from anyruntime.model.errors import EffectError

_EVENTS = "text/event-stream"
_NEVER_LEFT = (
    httpx.ConnectError,
    httpx.ConnectTimeout,
    httpx.ProxyError,
    httpx.UnsupportedProtocol,
)
_CONNECT_SECONDS, _ORDER_SECONDS, _CLOSE_SECONDS = 30, 30, 1.5
_FRUITLESS_RESUMPTIONS = 3

Refused = Callable[[httpx.Response], str]
"""Told of a 401 or a 403. Returns what the user can do about it."""


class HttpLink:
    """One POST for each message, whose answer is a message or a stream of them."""

    def __init__(self, url: str, hear: Hear, refused: Refused) -> None:
        self._hear, self._refused = hear, refused
        try:
            self._url = httpx.URL(url)
            self._client = proxies.new_async_client(
                proxies.proxy_for(self._url),
                headers={"User-Agent": "anyconsole", "Accept-Encoding": "identity"},
                cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
                timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
                limits=httpx.Limits(max_connections=limits.MCP_CONNECTIONS),
            )
        except (proxies.SettingsError, httpx.InvalidURL) as error:
            raise EffectError("mcp_unreachable", str(error)) from None
        self._session: dict[str, str] = {}
        """What `initialize` settled, which every later request of the 2025 era repeats."""
        self._credentials: dict[str, str] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._requests: dict[Id, tuple[Message, asyncio.Task[None]]] = {}
        self._in_order = asyncio.Lock()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def send(self, message: Message, headers: Mapping[str, str]) -> None:
        self._loop.call_soon_threadsafe(self._dispatch, message, dict(headers))

    def close(self) -> None:
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(self._close(), self._loop).result(2 * _CLOSE_SECONDS)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(_CLOSE_SECONDS)
        if not self._thread.is_alive():
            self._loop.close()

    async def _close(self) -> None:
        # A cancellation that was just sent gets its turn first.
        with suppress(Exception):
            async with asyncio.timeout(_CLOSE_SECONDS), self._in_order:
                if "Mcp-Session-Id" in self._session:
                    await self._client.delete(self._url, headers=self._credentials | self._session)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._client.aclose()
        await self._loop.shutdown_asyncgens()

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _dispatch(self, message: Message, headers: dict[str, str]) -> None:
        self._credentials = {k: v for k, v in headers.items() if not k.lower().startswith("mcp-")}
        if message.method == "notifications/cancelled":
            id = as_id(message.params.get("requestId"))
            if id is not None and id in self._requests:
                request, task = self._requests.pop(id)
                task.cancel()
                if request.version:
                    return  # In that era, closing the stream is the cancellation.
        task = self._start(self._exchange(message, headers))
        if message.method and message.id is not None:
            self._requests[message.id] = (message, task)

    async def _exchange(self, message: Message, headers: dict[str, str]) -> None:
        id = message.id if message.method else None
        try:
            async with self._in_order:
                # What follows may depend on these having arrived. Requests go side by side.
                if id is None or message.method == "initialize":
                    async with asyncio.timeout(_ORDER_SECONDS):
                        await self._post(message, headers, id)
                    return
            await self._post(message, headers, id)
            return
        except EffectError as error:
            failure = error
        except TooLong:
            failure = _unanswered(f"the server's answer was dropped: {messages.TOO_LONG}")
        except Exception as error:  # Whatever went wrong, someone waits for an answer.
            # A protocol error quotes the headers.
            cause = "" if isinstance(error, httpx.LocalProtocolError) else str(error)
            text = f"{self._url.netloc.decode()}: {cause or type(error).__name__}"
            uncertain = not isinstance(error, _NEVER_LEFT)
            failure = EffectError("mcp_unreachable", text, uncertain=uncertain)
        self._lose(id, failure)

    def _lose(self, id: Id | None, error: EffectError) -> None:
        if id is not None and id in self._requests:
            del self._requests[id]
            self._hear(Lost(id, error))

    async def _post(self, message: Message, headers: dict[str, str], id: Id | None) -> None:
        headers = ({} if message.version else self._session) | headers
        headers |= {"Content-Type": "application/json", "Accept": f"application/json, {_EVENTS}"}
        body, stream = message.text.encode(), EventStream()
        async with self._client.stream("POST", self._url, content=body, headers=headers) as reply:
            if message.method == "initialize" and (session := reply.headers.get("mcp-session-id")):
                self._session["Mcp-Session-Id"] = session
            if reply.is_success and _is_stream(reply):
                with suppress(httpx.TransportError):
                    await self._read_stream(reply, stream, id)
            else:
                await self._read_whole(reply, id)
        if message.method == "notifications/initialized":
            self._start(self._listen())
        if id in self._requests and stream.last_id and not message.version:
            await self._follow(stream, id)
        if id in self._requests:
            raise _unanswered("the server closed the connection without an answer")

    async def _read_whole(self, reply: httpx.Response, id: Id | None) -> None:
        body, status = bytearray(), reply.status_code
        async for piece in reply.aiter_bytes():
            body += piece
            if len(body) > limits.MCP_MESSAGE_BYTES:
                raise TooLong
        heard = messages.from_server(bytes(body))
        said = f"the server answered HTTP {status}"
        if status in (401, 403):
            raise EffectError("mcp_unauthorized", f"{said}. {self._refused(reply)}")
        is_own = isinstance(heard, Message) and heard.id == id
        if status == 404 and "Mcp-Session-Id" in reply.request.headers and not is_own:
            self._lose(id, EffectError("mcp_unreachable", "the session has expired"))
            self._hear(Closed("the server has ended the session"))
        elif id is None:
            return
        elif isinstance(heard, Message) and status < 500 and "error" in heard.fields:
            # One that is refused before it is read is refused without its id.
            self._deliver(heard if is_own else Message.of(**{**heard.fields, "id": id}))
        elif isinstance(heard, Message) and reply.is_success:
            self._deliver(heard)
        elif isinstance(heard, Unreadable) and reply.is_success:
            raise _unanswered(f"{said} with something that is not JSON-RPC: {heard.why}")
        elif reply.has_redirect_location:
            where = reply.headers["location"]
            raise EffectError("mcp_unreachable", f"{said}, pointing to {where}; correct the url")
        else:
            raise EffectError("mcp_unreachable", said, uncertain=status >= 500)

    async def _read_stream(self, reply: httpx.Response, stream: EventStream, id: Id | None) -> None:
        stream.restart()
        async for piece in reply.aiter_bytes():
            for data in stream.feed(piece):
                self._deliver(messages.from_server(data))
            if id is not None and id not in self._requests:
                return

    def _deliver(self, heard: Message | Unreadable) -> None:
        if heard.method is None and heard.id is not None:
            request, _ = self._requests.pop(heard.id, (None, None))
            if request and request.method == "initialize" and isinstance(heard, Message):
                version = str(heard.result.get("protocolVersion", ""))
                self._session |= {"MCP-Protocol-Version": version} if version else {}
        self._hear(heard)

    async def _listen(self) -> None:
        """The stream on which a server of the 2025 era speaks unasked. It need not offer one."""
        with suppress(Exception):
            await self._follow(EventStream(), None)

    async def _follow(self, stream: EventStream, id: Id | None) -> None:
        """Read on from the last event. Nothing is sent again."""
        failures = 0
        await asyncio.sleep(0 if id is None else stream.retry_seconds)
        while failures < _FRUITLESS_RESUMPTIONS:
            last, failures = stream.last_id, failures + 1
            headers = self._credentials | self._session | {"Accept": _EVENTS}
            headers |= {"Last-Event-ID": last} if last else {}
            with suppress(httpx.TransportError):
                async with self._client.stream("GET", self._url, headers=headers) as reply:
                    if not (reply.is_success and _is_stream(reply)):
                        return
                    failures = 0 if id is None else failures
                    await self._read_stream(reply, stream, id)
            if id is not None and id not in self._requests:
                return
            failures = failures if stream.last_id == last else 0
            await asyncio.sleep(stream.retry_seconds)


def _is_stream(reply: httpx.Response) -> bool:
    return bool(reply.headers.get("content-type", "").lower().startswith(_EVENTS))


def _unanswered(text: str) -> EffectError:
    return EffectError("mcp_unreachable", text, uncertain=True)
