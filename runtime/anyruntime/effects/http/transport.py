"""Sending one request, and reading its response: as text, into a Blob, or as a stream."""

import base64
import hashlib
import io
import itertools
import math
import re
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Protocol

import httpcore
import httpx
import socksio

from anyruntime import proxies
from anyruntime.auth.scrub import Scrubber, refused
from anyruntime.auth.stand_ins import Found
from anyruntime.effects.http import sockets
from anyruntime.effects.http.decoding import (
    decompressed,
    exact_text_of,
    headers_of,
    known_codings,
    text_of,
)
from anyruntime.effects.http.model_routes import route_of
from anyruntime.effects.http.placing import hidden_in_header
from anyruntime.effects.http.replies import (
    AWS_EVENTS,
    JSON_LINES,
    SERVER_SENT_EVENTS,
    ArrivingReply,
    framing_of,
    scrubbed_blob,
    scrubbed_body,
    text_without_split_secrets,
    without_split_secrets,
)
from anyruntime.effects.http.request import OutgoingRequest
from anyruntime.hosts import DEFAULT_PORTS
from anyruntime.model import limits
from anyruntime.model.errors import EffectError, NetworkCause
from anyruntime.model.values import Object
from anyruntime.partial_output import PartialOutputs
from anyruntime.stop import Stop
from anyruntime.store.blobs import BlobStore

_TEXT_APPLICATIONS = frozenset(
    f"application/{name}"
    for name in ("json", "xml", "javascript", "x-ndjson", "x-www-form-urlencoded")
)
_USUAL_HEADERS = (
    (b"Accept", b"*/*"),
    (b"Accept-Encoding", b"gzip, deflate, br, zstd"),
    (b"Connection", b"keep-alive"),
    (b"User-Agent", b"anyconsole"),
)
_EVENT_STREAMS = (SERVER_SENT_EVENTS, AWS_EVENTS, *JSON_LINES)
_TIMEOUTS = ("read", "write", "pool")
_KEEPALIVE_SECONDS = 5
_TUNNEL_SECONDS = 30
_NEVER_LEFT = (
    httpcore.ConnectError,
    httpcore.ConnectTimeout,
    httpcore.ProxyError,
    socksio.SOCKSError,
)
_BROKEN_OFF = (httpcore.NetworkError, httpcore.ProtocolError, httpx.DecodingError, OSError)


class ResponseHead(NamedTuple):
    """A response's status and scrubbed headers, which describe the body as it is passed on."""

    status: int
    reason: str
    headers: list[tuple[str, str]]
    """A character to a byte. Those that frame the body are left out."""
    length: int | None = None
    """The body's length, where that is known beforehand."""
    is_short: bool = False
    """The server has declared a body that is short enough to wait for."""


class Receiver(Protocol):
    """Whoever takes a response as it arrives. It is called on the thread that sends."""

    flight: sockets.Flight
    kept_bytes: float
    """The record keeps a body of text up to this size, and if it is infinite, any body."""
    is_model_call: bool

    def begin(self, head: ResponseHead) -> None: ...

    def write(self, piece: bytes) -> None: ...

    def note_secret(self, found: Found) -> None:
        """The body holds a secret, which is about to be masked or refused."""


class _Packed:
    """Passes on the server's own compressed bytes, once what they hold is found clean."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self._write = write
        self._held: list[bytes] = []
        self._unchecked = 0

    def taking(self, raw: Iterable[bytes]) -> Iterator[bytes]:
        for piece in raw:
            self._held.append(piece)
            yield piece
            # The next is asked for only when this one has been unpacked and searched.
            if not self._unchecked:
                self.flush()

    def counting(self, unpacked: Iterable[bytes]) -> Iterator[bytes]:
        for piece in unpacked:
            self._unchecked += len(piece)
            yield piece

    def clear(self, unpacked: bytes) -> None:
        self._unchecked -= len(unpacked)

    def flush(self) -> None:
        held, self._held = self._held, []
        if held:
            self._write(b"".join(held))


class Transport:
    """A run's pooled connections. Safe to use from several threads."""

    def __init__(
        self, blobs: BlobStore, scrubber: Scrubber, stop: Stop, partial_outputs: PartialOutputs
    ) -> None:
        self._partial_outputs = partial_outputs
        self._blobs = blobs
        self._scrubber = scrubber
        self._stop = stop
        # Not httpx.Client, whose cookies, redirects and logins would send what no card showed.
        self._pools: dict[tuple[str | None, bool], httpcore.ConnectionPool] = {}
        self._lock = threading.Lock()
        self.addresses_of: sockets.AddressesOf | None = None
        """Limits where a request with no receiver may connect."""

    def _pool(self, proxy: str | None, uses_tls: bool) -> httpcore.ConnectionPool:
        with self._lock:
            if (proxy, uses_tls) not in self._pools:
                try:
                    through, certificates = proxies.pool_settings(proxy, uses_tls=uses_tls)
                except proxies.SettingsError as error:
                    raise EffectError("URLError", str(error)) from None
                self._pools[proxy, uses_tls] = httpcore.ConnectionPool(
                    certificates,
                    httpcore.Proxy(_address(through.url), through.raw_auth) if through else None,
                    max_connections=None,
                    max_keepalive_connections=limits.BATCH_CONCURRENCY,
                    keepalive_expiry=_KEEPALIVE_SECONDS,
                    network_backend=sockets.Sockets(self._stop),
                )
            return self._pools[proxy, uses_tls]

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()

    def exchange(
        self,
        request: OutgoingRequest,
        secret_headers: dict[str, str],
        url: httpx.URL,
        receiver: Receiver | None = None,
        body: bytes | None = None,
    ) -> Object:
        """Send a request, and give its output. `url` and `body` are its own, but for secrets."""
        # A proxy would read a credential that travels in the clear.
        may_use_proxy = not request.account or request.url.scheme == "https"
        proxy = proxies.proxy_for(request.url) if may_use_proxy else None
        pool = self._pool(proxy, request.url.scheme == "https")
        outgoing = self._outgoing(request, secret_headers, url, body)
        _take_off(
            receiver.flight if receiver else sockets.Flight(self.addresses_of), request.url, proxy
        )
        try:
            return self._send(pool, outgoing, request, receiver)
        except (TimeoutError, httpcore.TimeoutException) as error:
            message = f"{request.url.netloc.decode()} timed out"
            uncertain = not isinstance(error, _NEVER_LEFT)
            cause: NetworkCause = "timeout" if uncertain else "connect_timeout"
            limit = request.idle_seconds if uncertain else request.connect_seconds
            if isinstance(error, TimeoutError) or limit >= request.total_seconds:
                message += f": it exceeded the total timeout of {request.total_seconds:g} s"
                cause = "deadline"
            raise EffectError("URLError", message, uncertain=uncertain, cause=cause) from None
        except (*_NEVER_LEFT, *_BROKEN_OFF, UnicodeError) as error:
            message = f"{request.url.netloc.decode()}: {error or type(error).__name__}"
            uncertain = not isinstance(error, _NEVER_LEFT)
            cause = "broken" if uncertain else _why_unconnected(error)
            raise EffectError("URLError", message, uncertain=uncertain, cause=cause) from None

    def tunnel(
        self, host: str, port: int, flight: sockets.Flight, *, may_use_proxy: bool, uses_tls: bool
    ) -> socket.socket:
        """Open a bare connection, through the user's proxy if it `may_use_proxy`."""
        flight.deadline = time.monotonic() + _TUNNEL_SECONDS
        try:
            url = httpx.URL(scheme="https", host=host, port=port)
            proxy = proxies.proxy_for(url) if may_use_proxy else None
            _take_off(flight, url, proxy)
            through, certificates = proxies.pool_settings(proxy, uses_tls=uses_tls)
            if through:
                stream = self._connect_through(
                    through, f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
                )
            else:
                stream = sockets.Sockets(self._stop).connect_tcp(host, port)
            if uses_tls and certificates:
                stream = stream.start_tls(certificates, host)
        except (*_NEVER_LEFT, *_BROKEN_OFF, ValueError, httpx.InvalidURL) as error:
            raise EffectError("URLError", str(error) or type(error).__name__) from None
        connection: socket.socket = stream.get_extra_info("socket")
        return connection

    def _connect_through(self, proxy: httpx.Proxy, target: str) -> httpcore.NetworkStream:
        if proxy.url.scheme != "http":
            raise httpcore.ProxyError("only an http:// proxy can carry it; add it to NO_PROXY")
        address, headers = _address(proxy.url), {"Host": target}
        address.target = target.encode()
        if login := proxy.raw_auth:
            headers["Proxy-Authorization"] = f"Basic {base64.b64encode(b':'.join(login)).decode()}"
        to_proxy = httpcore.HTTPConnection(
            address.origin, network_backend=sockets.Sockets(self._stop)
        )
        response = to_proxy.handle_request(
            httpcore.Request("CONNECT", address, headers=[*headers.items()])
        )
        if response.status != 200:
            to_proxy.close()
            raise httpcore.ProxyError(f"your proxy answered {response.status}")
        stream: httpcore.NetworkStream = response.extensions["network_stream"]
        return stream

    def _outgoing(
        self,
        request: OutgoingRequest,
        secret_headers: dict[str, str],
        url: httpx.URL,
        body: bytes | None,
    ) -> httpcore.Request:
        headers = request.headers
        if url.userinfo and "authorization" not in headers:
            login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            if not any(name.lower() == "authorization" for name in secret_headers):
                secret_headers = {**secret_headers, "Authorization": f"Basic {login}"}
        if secret_headers:
            headers = headers.copy()
            headers.update(secret_headers)
        own = headers.raw
        content, length = (body, len(body)) if body else self._content(request)
        usual = [(b"Host", url.netloc), *(() if request.payload.verbatim else _USUAL_HEADERS)]
        given = {name.lower() for name, _ in own}
        lines = [*(pair for pair in usual if pair[0].lower() not in given), *own]
        is_empty_on_purpose = request.payload.verbatim and request.payload.body == ""
        if length or is_empty_on_purpose or request.method in ("POST", "PUT", "PATCH"):
            lines.append((b"Content-Length", b"%d" % length))
        silences = dict.fromkeys(_TIMEOUTS, request.idle_seconds)
        timeout = {"timeout": {**silences, "connect": request.connect_seconds}}
        return httpcore.Request(
            request.method, _address(url), headers=lines, content=content, extensions=timeout
        )

    def _content(self, request: OutgoingRequest) -> tuple[bytes | Iterator[bytes], int]:
        if (content := request.content(self._blobs)) is not None:
            return content, len(content)
        assert request.blob_body is not None
        hash = request.blob_body["__blob"]
        return self._blobs.pieces(hash), self._blobs.path(hash).stat().st_size

    def _send(
        self,
        pool: httpcore.ConnectionPool,
        outgoing: httpcore.Request,
        request: OutgoingRequest,
        receiver: Receiver | None,
    ) -> Object:
        started = time.monotonic()
        sockets.flight.get().deadline = started + request.total_seconds
        # A library's cookies and the run's own tokens reach it whole. Only the records hide them.
        written = request.literal_secrets(
            with_cookies=bool(receiver) or not request.payload.verbatim
        )
        literal_secrets = [it for it in written if self._scrubber.for_record.text(it) == it]
        scrubber = self._scrubber.including(literal_secrets)
        response = pool.handle_request(outgoing)
        request.status = response.status
        try:
            headers = headers_of(response.headers, verbatim=False)
            if receiver:
                content = self._stream(response, headers, request, receiver, scrubber)
            elif request.payload.verbatim and _is_gzip_file(headers, request):
                pieces = self._still_packed(response.iter_stream(), headers, request, scrubber)
                content = {"body": self._blobs.put(pieces, "application/gzip"), "packed": True}
            else:
                pieces = self._pieces(response.iter_stream(), headers, request)
                content = {"body": self._body(pieces, headers, request, scrubber)}
        finally:
            response.close()
        if request.payload.verbatim:
            headers = headers_of(response.headers, verbatim=True)
        for name in headers.keys() & ("location", "link"):
            headers[name] = hidden_in_header(scrubber, name, headers[name], request.url)
        url = str(request.url_without_user)
        output = {"status": response.status, "headers": headers, "url": url, **content}
        if request.payload.verbatim:
            output["reason"] = response.extensions["reason_phrase"].decode("ascii", "ignore")
            output["names"] = [name.decode("latin-1") for name, _ in response.headers]
        if request.payload.timed:
            output["seconds"] = round(time.monotonic() - started, 3)
        # The pipeline scrubs what the whole run knows, and keeps a login's cookie off the record.
        if literal_secrets:
            output = scrubber.value(output)
            if "set-cookie" in headers and "cookie" in request.header_values:
                output["headers"]["set-cookie"] = headers["set-cookie"]
        return output

    def _still_packed(
        self, raw: Iterable[bytes], headers: Object, request: OutgoingRequest, scrubber: Scrubber
    ) -> Iterator[bytes]:
        """Give the server's own bytes, and fail if what they unpack to holds a secret."""
        taken: list[bytes] = []
        packed = _Packed(taken.append)
        for _ in scrubber.stream(self._pieces(packed.taking(raw), headers, request), refused):
            yield from taken
            taken.clear()
        packed.flush()
        yield from taken

    def _stream(
        self,
        response: httpcore.Response,
        headers: Object,
        request: OutgoingRequest,
        receiver: Receiver,
        scrubber: Scrubber,
    ) -> Object:
        """Pass the response on as it arrives, and give what the record keeps of its body."""
        mime, keeps_all = _mime_of(headers), receiver.kept_bytes == math.inf
        raw: Iterable[bytes] = response.iter_stream()
        is_decoded = _must_decode(response, headers, request)
        is_file = _is_file(response, headers, request)
        if not is_decoded:
            is_file = is_file or bool(_codings_of(headers))
            headers = {**headers, "content-encoding": ""}
        unpack = partial(self._pieces, headers=headers, request=request, is_limited=keeps_all)
        packed, length = None, _length_of(headers)
        # A client may save such a body as it comes, or check its hash.
        if is_decoded and length and not (receiver.is_model_call or mime in _EVENT_STREAMS):
            is_short = length <= limits.SHORT_BODY_BYTES
            raw = [b"".join(raw)] if is_short else raw
            if not (is_short and self._holds_secret(unpack(raw))):
                packed, is_decoded, is_file = _Packed(receiver.write), False, True
        arriving = packed.counting(unpack(packed.taking(raw))) if packed else unpack(raw)
        head = self._head(response, headers, request, is_decoded)
        receiver.begin(head)

        def passed_on() -> Iterator[bytes]:
            try:
                # Not `scrubber`, which would also hide the receiver's own cookies from it.
                for piece in scrubbed_body(
                    self._scrubber,
                    arriving,
                    mime,
                    is_model_reply=receiver.is_model_call,
                    keeps_length=head.length is not None,
                    is_file=is_file,
                    note=receiver.note_secret,
                ):
                    (packed.clear if packed else receiver.write)(piece)
                    yield piece
                if packed:
                    packed.flush()
            except _BROKEN_OFF:
                if not receiver.flight.is_abandoned:
                    raise

        if keeps_all:
            return {"body": self._body(passed_on(), headers, request, scrubber)}
        kept, size, digest = [], 0, hashlib.sha256()
        for piece in passed_on():
            size += len(piece)
            digest.update(piece)
            if size <= receiver.kept_bytes:
                kept.append(piece)
        if size <= receiver.kept_bytes and (text := exact_text_of(b"".join(kept))) is not None:
            return {"body": text}
        return {"body": "", "download": {"bytes": size, "sha256": digest.hexdigest(), "mime": mime}}

    def _holds_secret(self, pieces: Iterator[bytes]) -> bool:
        hits: list[Found] = []

        def note(found: Found, spelling: bytes) -> bytes:
            hits.append(found)
            return b"."

        return bool(self._scrubber) and any(hits for _ in self._scrubber.stream(pieces, note))

    def _head(
        self,
        response: httpcore.Response,
        headers: Object,
        request: OutgoingRequest,
        is_decoded: bool,
    ) -> ResponseHead:
        length = _length_of(headers)
        has_body = request.method != "HEAD" and response.status not in (204, 304)
        is_short = not has_body or (length is not None and length <= limits.SHORT_BODY_BYTES)
        left_out = ("content-length", "transfer-encoding", "content-encoding" if is_decoded else "")
        lines = []
        for name, value in (
            (n.decode("latin-1"), v.decode("latin-1")) for n, v in response.headers
        ):
            value = hidden_in_header(self._scrubber, name.lower(), value, request.url)
            if name.lower() not in left_out:
                lines.append((name, value))
        if has_body and (is_short or is_decoded or _mime_of(headers) in _EVENT_STREAMS):
            length = None
        reason = response.extensions["reason_phrase"].decode("ascii", "ignore")
        return self._scrubber.value(ResponseHead(response.status, reason, lines, length, is_short))

    def _body(
        self, pieces: Iterator[bytes], headers: Object, request: OutgoingRequest, scrubber: Scrubber
    ) -> str | Object:
        content_type = headers.get("content-type", "")
        mime = scrubber.text(content_type).partition(";")[0].strip().lower()
        wants_text = request.payload.response == "text" or bool(request.payload.stream)
        must_be_text = wants_text or mime.startswith("text/")
        may_be_text = not mime or mime in _TEXT_APPLICATIONS or mime.endswith(("+json", "+xml"))
        may_be_text = may_be_text or bool(request.payload.verbatim)
        framing = framing_of(mime, is_model_reply=route_of(request.url) is not None)
        if mime == SERVER_SENT_EVENTS:
            pieces = self._watched(pieces, scrubber)
        start = io.BytesIO()  # It hands over its bytes without a copy.
        if (must_be_text or may_be_text) and request.payload.response not in ("blob", "bytes"):
            for piece in pieces:
                start.write(piece)
                if start.tell() > limits.TEXT_RESPONSE_BYTES:
                    if wants_text:
                        raise _too_large(limits.TEXT_RESPONSE_BYTES, "as text")
                    break
            else:
                if request.payload.verbatim:
                    text = exact_text_of(start.getvalue())
                else:
                    text = text_of(start.getvalue(), content_type, lossy=must_be_text)
                if text is not None:
                    return text_without_split_secrets(scrubber, text, framing)
        pieces = itertools.chain([start.getvalue()], pieces)
        everything = without_split_secrets(
            scrubber, pieces, framing if scrubber else None, can_wait=True
        )
        mime = mime or "application/octet-stream"
        return self._blobs.put(scrubbed_blob(scrubber, everything), mime)

    def _watched(self, pieces: Iterator[bytes], scrubber: Scrubber) -> Iterator[bytes]:
        reply = ArrivingReply(scrubber)
        with self._partial_outputs.offering("reply", reply.so_far):
            for piece in pieces:
                reply.add(piece)
                yield piece

    def _pieces(
        self,
        raw: Iterable[bytes],
        headers: Object,
        request: OutgoingRequest,
        *,
        is_limited: bool = True,
    ) -> Iterator[bytes]:
        """Give the body, decompressed. Only one that is to be stored needs to be `is_limited`."""
        has_body = request.method != "HEAD"
        if is_limited and has_body and (_length_of(headers) or 0) > limits.RESPONSE_BYTES:
            raise _too_large(limits.RESPONSE_BYTES, "at all")
        size = downloaded = 0

        def counted() -> Iterator[bytes]:
            nonlocal downloaded
            for piece in raw:
                downloaded += len(piece)
                yield piece

        for piece in decompressed(counted(), _codings_of(headers)):
            self._stop.check()
            size += len(piece)
            if is_limited and size > limits.RESPONSE_BYTES:
                raise _too_large(limits.RESPONSE_BYTES, "at all")
            if is_limited and size > max(limits.EXPANDED_BYTES, limits.EXPANSION * downloaded):
                raise _too_large(limits.EXPANDED_BYTES, "when it is compressed this tightly")
            if time.monotonic() > sockets.flight.get().deadline:
                raise TimeoutError
            yield piece


def _take_off(flight: sockets.Flight, url: httpx.URL, proxy: str | None) -> None:
    """Make `flight` this thread's. Through the user's proxy, it is the server that is judged."""
    if proxy and (addresses_of := flight.addresses_of):
        flight.addresses_of = None
        # The proxy may know names that we cannot look up.
        with suppress(OSError, UnicodeError):
            addresses_of(url.raw_host.decode(), url.port or DEFAULT_PORTS[url.scheme])
    sockets.flight.set(flight)


def _mime_of(headers: Object) -> str:
    return str(headers.get("content-type", "")).partition(";")[0].strip().lower()


def _length_of(headers: Object) -> int | None:
    declared = headers.get("content-length", "")
    return int(declared) if declared.isdecimal() else None


def _codings_of(headers: Object) -> list[str]:
    return known_codings(headers.get("content-encoding", "").split(","))


def _is_file(response: httpcore.Response, headers: Object, request: OutgoingRequest) -> bool:
    """Whether a body looks like a download, and not like a page or an API's answer."""
    if request.method != "GET" or response.status not in (200, 206):
        return False
    is_stored = "last-modified" in headers or headers.get("accept-ranges") == "bytes"
    return (
        response.status == 206
        or (_length_of(headers) or 0) > limits.SHORT_BODY_BYTES
        or headers.get("content-disposition", "").lower().startswith("attachment")
        or (is_stored and not re.search("json|html", _mime_of(headers)))
    )


def _is_gzip_file(headers: Object, request: OutgoingRequest) -> bool:
    """Whether a `.gz` file is served with its own compression as the response's encoding."""
    is_named_so = request.url.path.endswith((".gz", ".tgz")) or "gzip" in _mime_of(headers)
    return request.method == "GET" and is_named_so and _codings_of(headers) == ["gzip"]


def _must_decode(response: httpcore.Response, headers: Object, request: OutgoingRequest) -> bool:
    """Whether a stream is decompressed, so that it can be scrubbed.

    A compressed file that is served as it is stored, or a part of one, must arrive byte for byte.
    """
    codings = _codings_of(headers)
    if not codings or request.method == "HEAD" or response.status in (204, 304):
        return False
    accepted = request.header_values.get("accept-encoding", "").lower()
    was_asked_for = response.status != 206 and all(coding in accepted for coding in codings)
    return was_asked_for or bool(request.account)


def _why_unconnected(error: Exception) -> NetworkCause:
    """httpcore has one class for these, and gives it the system's error as its argument."""
    match error.args:
        case (ssl.SSLCertVerificationError(),):
            return "certificate"
        case (ssl.SSLError(),):
            return "tls"
        case (socket.gaierror(),):
            return "name"
    return "connect"


def _address(url: httpx.URL) -> httpcore.URL:
    return httpcore.URL(
        scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path
    )


def _too_large(limit: int, how: str) -> EffectError:
    message = f"the response is over {limit // limits.MIB} MiB, too large to read {how}"
    return EffectError("response_too_large", message, uncertain=True)
