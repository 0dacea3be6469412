"""A server on streamable HTTP, in either era. On asyncio, where a request can be cut short."""

import asyncio
import re
import secrets
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import httpx2

from anyruntime import proxies
from anyruntime.effects.mcp import messages
from anyruntime.effects.mcp.messages import Hear, Id, Lost, Message, Unreadable, as_id
from anyruntime.model import limits
from anyruntime.model.errors import EffectError

_EVENTS = "text/event-stream"
_SESSION = "Mcp-Session-Id"
_NEVER_LEFT = (
    httpx2.ConnectError,
    httpx2.ConnectTimeout,
    httpx2.ProxyError,
    httpx2.UnsupportedProtocol,
)
_CONNECT_SECONDS, _ORDER_SECONDS, _PROBE_SECONDS, _CLOSE_SECONDS = 30, 30, 3, 1.5
_FRUITLESS_RESUMPTIONS = 3
_REDIRECTS = 5
# A gateway that gave up on the server, or heard it fail, may answer with these.
_OF_GATEWAYS = (408, 424, 499)
_QUOTED_BYTES = 300
_NO_SESSION = re.compile(
    r"[\w ]*:? ?((no valid|invalid|unknown|expired|missing)( or \w+)? (mcp[- ])?session"
    r"|(mcp[- ])?session([- ]id)? (not found|expired|has (expired|been terminated)|terminated)).*"
)
_TOO_LONG = f"the server's answer was dropped: {messages.TOO_LONG}"
_OLD_TRANSPORT = (
    "this url speaks the old HTTP+SSE transport of 2024-11-05, which anyconsole does not. Give the "
    "server's streamable HTTP url, which often ends in /mcp, or a bridge to it as its `command`."
)

Refused = Callable[[httpx2.Response], str]
"""Told of a 401 or a 403. Returns what the user can do about it."""


class _SessionExpired(EffectError):
    """The server refused a message unread, because it no longer knows the session."""

    def __init__(self, said: str) -> None:
        super().__init__("mcp_unreachable", f"{said}, as when a session has expired")


@dataclass
class _StreamPlace:
    """What it takes to resume a stream of events."""

    last_id: str = ""
    retry_seconds: float = 1


class HttpLink:
    """One POST for each message, whose answer is a message or a stream of them."""

    def __init__(self, url: str, headers: dict[str, str], hear: Hear, refused: Refused) -> None:
        self._hear, self._refused = hear, refused
        try:
            self._url = httpx2.URL(url)
            # Its cookies last as long as the link, and it only ever calls one origin.
            self._client = proxies.new_client_for(
                url,
                httpx2.AsyncClient,
                headers={"User-Agent": "anyconsole", "Accept-Encoding": "identity"},
                timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
                limits=httpx2.Limits(max_connections=limits.MCP_CONNECTIONS),
            )
        except (proxies.SettingsError, httpx2.InvalidURL) as error:
            raise EffectError("mcp_unreachable", str(error)) from None
        self._client.headers.update(headers)
        self._own_cookies = self._client.headers.pop("Cookie", None)
        self._client.event_hooks["request"].append(self._add_own_cookies)
        self._session: dict[str, str] = {}
        """What `initialize` settled, which every later request of the 2025 era repeats."""
        self._greeting: Message | None = None
        self._own_id = f"anyconsole-{secrets.token_hex(8)}"
        self._renewal: Message | Unreadable | None = None
        self._renewals = 0
        self._credentials: dict[str, str] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._requests: dict[Id, tuple[Message, asyncio.Task[None] | None]] = {}
        self._in_order = asyncio.Lock()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    async def _add_own_cookies(self, request: httpx2.Request) -> None:
        """Given as a header, they would keep out those that the server sets."""
        if self._own_cookies:
            cookies = (request.headers.get("Cookie"), self._own_cookies)
            request.headers["Cookie"] = "; ".join(filter(None, cookies))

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
                if _SESSION in self._session:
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
                if task:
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
                renewals = self._renewals
            try:
                await self._post(message, headers, id)
            except _SessionExpired:
                await self._renew(renewals)
                await self._post(message, headers, id)
        except Exception as error:  # Whatever went wrong, someone waits for an answer.
            if id is not None and id in self._requests:
                del self._requests[id]
                self._hear(Lost(id, self._explained(error)))

    def _explained(self, error: Exception) -> EffectError:
        if isinstance(error, EffectError):
            return error
        # A protocol error quotes the headers.
        cause = "" if isinstance(error, httpx2.LocalProtocolError) else str(error)
        text = f"{self._url.netloc.decode()}: {cause or type(error).__name__}"
        return EffectError("mcp_unreachable", text, uncertain=not isinstance(error, _NEVER_LEFT))

    async def _renew(self, renewals: int) -> None:
        """Greet the server again as the client did, unless another request has just done so."""
        async with self._in_order:
            if renewals != self._renewals or self._greeting is None:
                return
            greeting = Message.of(**{**self._greeting.fields, "id": self._own_id})
            expired, self._renewal = self._session, None
            self._requests[self._own_id] = (greeting, None)
            try:
                async with asyncio.timeout(_ORDER_SECONDS):
                    await self._post(greeting, self._credentials, self._own_id)
                    _require_success(self._renewal)
                    ready = Message.of(method="notifications/initialized")
                    await self._post(ready, self._credentials, None)
                self._renewals, expired = renewals + 1, self._session
            except Exception as error:
                why = self._explained(error)
                message = f"the session has expired, and no new one began: {why.message}"
                raise EffectError(why.type, message) from None
            finally:
                self._session = expired
                self._requests.pop(self._own_id, None)
        # The server may have been replaced by a newer one.
        self._hear(Message.of(method="notifications/tools/list_changed"))

    async def _post(self, message: Message, headers: dict[str, str], id: Id | None) -> None:
        is_greeting, place = message.method == "initialize", _StreamPlace()
        if is_greeting:
            self._greeting, self._session = message, {}
        headers = ({} if message.version else self._session) | headers
        headers |= {"Content-Type": "application/json", "Accept": f"application/json, {_EVENTS}"}
        async with self._open("POST", headers, message.text.encode()) as reply:
            if is_greeting and (session := reply.headers.get(_SESSION)):
                self._session[_SESSION] = session
            if _is_stream(reply):
                with suppress(httpx2.TransportError):
                    await self._read_stream(reply, place, id)
            else:
                await self._read_whole(reply, message, id)
        if message.method == "notifications/initialized":
            self._start(self._listen())
        if id in self._requests and place.last_id and not message.version:
            await self._follow(place, id)
        if id in self._requests:
            raise _unanswered("the server closed the connection without an answer")

    @asynccontextmanager
    async def _open(
        self, method: str, headers: dict[str, str], body: bytes | None = None
    ) -> AsyncIterator[httpx2.Response]:
        """Send a request, and follow each redirect that only says where the server now is."""
        url = self._url
        for left in reversed(range(_REDIRECTS + 1)):
            async with self._client.stream(method, url, content=body, headers=headers) as reply:
                moved = _moved_to(reply) if left else None
                if moved is None:
                    self._url = url if reply.is_success else self._url
                    yield reply
                    return
            url = moved

    async def _read_whole(self, reply: httpx2.Response, sent: Message, id: Id | None) -> None:
        body, status = bytearray(), reply.status_code
        async for piece in reply.aiter_bytes():
            body += piece
            if len(body) > limits.MCP_MESSAGE_BYTES:
                raise _unanswered(_TOO_LONG)
        heard = messages.from_server(bytes(body))
        error = heard.failure if isinstance(heard, Message) else {}
        said = f"the server answered HTTP {status}"
        said += f": {error['message']}" if "message" in error else _excuse(reply, body)
        if status in (401, 403):
            has_run = heard.id == id and error.get("code") == messages.INTERNAL_ERROR
            message = f"{said}. {self._refused(reply)}"
            raise EffectError("mcp_unauthorized", message, uncertain=has_run)
        if id is None:
            return
        if _SESSION in reply.request.headers and _has_expired(status, error, heard.id == id):
            raise _SessionExpired(said)
        if error and status < 500:
            # One that is refused before it is read is refused without its id.
            self._deliver(heard if heard.id == id else Message.of(id=id, error=error))
        elif (error and heard.id == id and sent.method != "tools/call") or (
            isinstance(heard, Message) and reply.is_success
        ):
            self._deliver(heard)
        elif isinstance(heard, Unreadable) and reply.is_success:
            raise _unanswered(f"{said} with something that is not JSON-RPC: {heard.why}")
        elif reply.has_redirect_location:
            message = f"{said}, pointing to {reply.headers['location']}; correct the url"
            # A 302 or a 303 is also how a server says that it has acted.
            raise EffectError("mcp_unreachable", message, uncertain=status in (302, 303))
        elif status in (400, 404, 405) and sent.method in ("initialize", "server/discover"):
            await self._refuse_old_transport()
            raise EffectError("mcp_unreachable", f"{said}; check the url")
        else:
            raise EffectError(
                "mcp_unreachable", said, uncertain=status >= 500 or status in _OF_GATEWAYS
            )

    async def _refuse_old_transport(self) -> None:
        """Raises EffectError if a GET opens a stream that names where to POST."""
        headers = self._credentials | {"Accept": _EVENTS}
        with suppress(TimeoutError, httpx2.TransportError):
            async with asyncio.timeout(_PROBE_SECONDS), self._open("GET", headers) as reply:
                if _is_stream(reply):
                    async for _ in _messages_in(reply, _StreamPlace()):
                        return

    async def _read_stream(self, reply: httpx2.Response, at: _StreamPlace, id: Id | None) -> None:
        async for heard in _messages_in(reply, at):
            self._deliver(heard)
            if id is not None and id not in self._requests:
                return

    def _deliver(self, heard: Message | Unreadable) -> None:
        if heard.method is None and heard.id is not None:
            request, _ = self._requests.pop(heard.id, (None, None))
            if request and request.method == "initialize" and isinstance(heard, Message):
                version = str(heard.result.get("protocolVersion", ""))
                self._session |= {"MCP-Protocol-Version": version} if version else {}
        if heard.id == self._own_id:
            self._renewal = heard
        else:
            self._hear(heard)

    async def _listen(self) -> None:
        """The stream on which a server of the 2025 era speaks unasked. It need not offer one."""
        with suppress(Exception):
            await self._follow(_StreamPlace(), None)

    async def _follow(self, place: _StreamPlace, id: Id | None) -> None:
        """Read on from the last event. Nothing is sent again."""
        failures, session = 0, self._session
        await asyncio.sleep(0 if id is None else place.retry_seconds)
        while failures < _FRUITLESS_RESUMPTIONS:
            last, failures = place.last_id, failures + 1
            headers = self._credentials | session | {"Accept": _EVENTS}
            headers |= {"Last-Event-ID": last} if last else {}
            with suppress(httpx2.TransportError):
                async with self._open("GET", headers) as reply:
                    if not _is_stream(reply):
                        return
                    failures = 0 if id is None else failures
                    await self._read_stream(reply, place, id)
            if id is not None and id not in self._requests:
                return
            failures = failures if place.last_id == last else 0
            await asyncio.sleep(place.retry_seconds)


async def _messages_in(
    reply: httpx2.Response, place: _StreamPlace
) -> AsyncIterator[Message | Unreadable]:
    reply.encoding = "utf-8-sig"
    try:
        async for event in httpx2.EventSource(reply, limits.MCP_MESSAGE_BYTES):
            if event.id and event.id.isascii() and event.id.isprintable():
                place.last_id = event.id
            if event.retry is not None:
                place.retry_seconds = min(max(50, event.retry), 10**6) / 1000
            if event.event == "endpoint":
                raise EffectError("mcp_unreachable", _OLD_TRANSPORT)
            if event.event == "message" and event.data.strip():
                yield messages.from_server(event.data.encode())
    except httpx2.SSEError:
        raise _unanswered(_TOO_LONG) from None


def _moved_to(reply: httpx2.Response) -> httpx2.URL | None:
    """Where to send the same request, if the server has not acted and the origin is the same."""
    if reply.next_request is None:
        return None
    here, there = reply.request.url, reply.next_request.url
    adds_a_slash = there.path != here.path and there.path.rstrip("/") == here.path.rstrip("/")
    if adds_a_slash and there.host == here.host:
        # Behind a load balancer, a server names the scheme and the port that it sees itself.
        there = here.copy_with(raw_path=there.raw_path)
    is_move = reply.status_code in (301, 307, 308) or (reply.status_code == 302 and adds_a_slash)
    is_near = (there.scheme, there.netloc, there.userinfo) == (here.scheme, here.netloc, b"")
    return there if is_move and is_near else None


def _excuse(reply: httpx2.Response, body: bytearray) -> str:
    """What a refusal that is not JSON-RPC says. It is never cut, since a key might be."""
    text = " ".join(body.decode(errors="replace").split()) if len(body) <= _QUOTED_BYTES else ""
    return f": {text}" if reply.is_error and text and not text.startswith("<") else ""


def _has_expired(status: int, error: dict[str, Any], was_read: bool) -> bool:
    """The spec says 404. Servers made from the TypeScript SDK's example say 400. But an error with
    the request's own id may be that of a tool which ran, so it must say just what the SDKs say."""
    code, message = error.get("code"), str(error.get("message")).lower()
    if code in (messages.NO_SUCH_METHOD, messages.INVALID_PARAMS):
        return False
    if was_read:
        is_about_session = code != messages.INTERNAL_ERROR and _NO_SESSION.fullmatch(message)
        return bool(is_about_session) and status in (400, 404)
    if "session" in message:
        return status in (400, 404)
    return status == 404


def _require_success(response: Message | Unreadable | None) -> None:
    if not isinstance(response, Message):
        raise EffectError("mcp_error", "the server's answer could not be read")
    if isinstance(answer := messages.answer_of(response), EffectError):
        raise answer


def _is_stream(reply: httpx2.Response) -> bool:
    kind = reply.headers.get("content-type", "").partition(";")[0]
    return reply.is_success and kind.strip().lower() == _EVENTS


def _unanswered(text: str) -> EffectError:
    return EffectError("mcp_unreachable", text, uncertain=True)
