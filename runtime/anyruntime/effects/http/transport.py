"""Sending one request, and reading its response as text or into a Blob."""

import base64
import io
import itertools
import threading
import time
from collections.abc import Iterator
from functools import partial

import httpx

from anyruntime import proxies
from anyruntime.auth.scrub import Scrubber
from anyruntime.broker.glimpses import Glimpses
from anyruntime.broker.stop import Background, Stop
from anyruntime.effects.http.compression import decompressed
from anyruntime.effects.http.decoding import exact_text_of, headers_of, text_of
from anyruntime.effects.http.placing import hidden_location
from anyruntime.effects.http.replies import ArrivingReply, without_split_secrets
from anyruntime.effects.http.request import Request
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.values import Object
from anyruntime.store.blobs import Blobs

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
_TIMEOUTS = ("connect", "read", "write", "pool")
_CONNECTIONS = httpx.Limits(max_keepalive_connections=limits.BATCH_CONCURRENCY)
_NEVER_LEFT = (
    httpx.ConnectError,
    httpx.ConnectTimeout,
    httpx.PoolTimeout,
    httpx.ProxyError,
    httpx.UnsupportedProtocol,
)


class _Upload(httpx.SyncByteStream):
    """A Blob that is too large to hold in memory."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces

    def __iter__(self) -> Iterator[bytes]:
        return self._pieces


class Transport:
    """A run's pooled connections. Safe to use from several threads."""

    def __init__(self, blobs: Blobs, scrubber: Scrubber, stop: Stop, glimpses: Glimpses) -> None:
        self._glimpses = glimpses
        self._blobs = blobs
        self._scrubber = scrubber
        self._stop = stop
        # Not httpx.Client, whose cookies, redirects and logins would send what no card showed.
        self._pools: dict[tuple[str | None, bool], httpx.HTTPTransport] = {}
        self._lock = threading.Lock()

    def _pool(self, proxy: str | None, uses_tls: bool) -> httpx.HTTPTransport:
        with self._lock:
            if (proxy, uses_tls) not in self._pools:
                try:
                    pool = proxies.new_transport(proxy, uses_tls=uses_tls, limits=_CONNECTIONS)
                except proxies.SettingsError as error:
                    raise EffectError("URLError", str(error)) from None
                self._pools[proxy, uses_tls] = pool
            return self._pools[proxy, uses_tls]

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()

    def exchange(self, request: Request, secret_headers: dict[str, str], url: httpx.URL) -> Object:
        """`url` is the request's own, but for the secrets in it."""
        # A proxy would read a credential that travels in the clear.
        may_use_proxy = not request.account or request.url.scheme == "https"
        proxy = proxies.proxy_for(request.url) if may_use_proxy else None
        pool = self._pool(proxy, request.url.scheme == "https")
        outgoing = self._outgoing(request, secret_headers, url)
        sending = Background(self._stop, partial(self._send, pool, outgoing, request))
        try:
            output: Object = sending.result(request.total_seconds)
        except (TimeoutError, httpx.TimeoutException) as error:
            message = f"{request.url.netloc.decode()} timed out"
            if isinstance(error, TimeoutError) or request.idle_seconds >= request.total_seconds:
                message += f": it exceeded the total timeout of {request.total_seconds:g} s"
            uncertain = not isinstance(error, _NEVER_LEFT)
            raise EffectError("URLError", message, uncertain=uncertain) from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
            message = f"{request.url.netloc.decode()}: {error or type(error).__name__}"
            uncertain = not isinstance(error, _NEVER_LEFT)
            raise EffectError("URLError", message, uncertain=uncertain) from None
        return output

    def _outgoing(
        self, request: Request, secret_headers: dict[str, str], url: httpx.URL
    ) -> httpx.Request:
        headers = request.headers
        if url.userinfo and "authorization" not in headers:
            login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            if not any(name.lower() == "authorization" for name in secret_headers):
                secret_headers = {**secret_headers, "Authorization": f"Basic {login}"}
        if secret_headers:
            headers = headers.copy()
            headers.update(secret_headers)
        own, (stream, length) = headers.raw, self._content(request)
        usual = [(b"Host", url.netloc), *(() if request.payload.verbatim else _USUAL_HEADERS)]
        given = {name.lower() for name, _ in own}
        lines = [*(pair for pair in usual if pair[0].lower() not in given), *own]
        is_empty_on_purpose = request.payload.verbatim and request.payload.body == ""
        if length or is_empty_on_purpose or request.method in ("POST", "PUT", "PATCH"):
            lines.append((b"Content-Length", b"%d" % length))
        timeout = {"timeout": dict.fromkeys(_TIMEOUTS, request.idle_seconds)}
        # Given a stream, httpx adds nothing of its own.
        return httpx.Request(request.method, url, headers=lines, stream=stream, extensions=timeout)

    def _content(self, request: Request) -> tuple[httpx.SyncByteStream, int]:
        if (content := request.content(self._blobs)) is not None:
            return httpx.ByteStream(content), len(content)
        assert request.blob_body is not None
        hash = request.blob_body["__blob"]
        return _Upload(self._blobs.pieces(hash)), self._blobs.path(hash).stat().st_size

    def _send(self, pool: httpx.HTTPTransport, outgoing: httpx.Request, request: Request) -> Object:
        started = time.monotonic()
        deadline = started + request.total_seconds
        scrubber = self._scrubber.including(request.literal_secrets())
        response = pool.handle_request(outgoing)
        try:
            body = self._body(response, request, scrubber, deadline)
        finally:
            response.close()
        received = response.headers
        headers = headers_of(received, verbatim=bool(request.payload.verbatim))
        if "location" in headers:
            headers["location"] = hidden_location(scrubber, headers["location"], request.url)
        url = str(request.url_without_user)
        output = {"status": response.status_code, "headers": headers, "url": url, "body": body}
        if request.payload.verbatim:
            output["reason"] = response.reason_phrase
            output["names"] = [name.decode("latin-1") for name, _ in received.raw]
        if request.payload.timed:
            output["seconds"] = round(time.monotonic() - started, 3)
        # The pipeline scrubs what the whole run knows.
        return scrubber.value(output) if request.literal_secrets() else output

    def _body(
        self, response: httpx.Response, request: Request, scrubber: Scrubber, deadline: float
    ) -> str | Object:
        content_type = scrubber.text(response.headers.get("content-type", ""))
        mime = content_type.partition(";")[0].strip().lower()
        wants_text = request.payload.response == "text" or bool(request.payload.stream)
        must_be_text = wants_text or mime.startswith("text/")
        may_be_text = not mime or mime in _TEXT_APPLICATIONS or mime.endswith(("+json", "+xml"))
        may_be_text = may_be_text or bool(request.payload.verbatim)
        pieces = self._pieces(response, request.method != "HEAD", deadline)
        if is_event_stream := mime == "text/event-stream":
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
                    text = text_of(start.getvalue(), response, lossy=must_be_text)
                if text is not None:
                    return without_split_secrets(text, scrubber) if is_event_stream else text
        everything = itertools.chain([start.getvalue()], pieces)
        mime = mime or "application/octet-stream"
        return self._blobs.put(scrubber.stream(everything), mime)

    def _watched(self, pieces: Iterator[bytes], scrubber: Scrubber) -> Iterator[bytes]:
        reply = ArrivingReply(scrubber)
        with self._glimpses.offering("reply", reply.so_far):
            for piece in pieces:
                reply.add(piece)
                yield piece

    def _pieces(self, response: httpx.Response, has_body: bool, deadline: float) -> Iterator[bytes]:
        declared = response.headers.get("content-length", "")
        if has_body and declared.isdecimal() and int(declared) > limits.RESPONSE_BYTES:
            raise _too_large(limits.RESPONSE_BYTES, "at all")
        size, codings = 0, response.headers.get_list("content-encoding", split_commas=True)
        for piece in decompressed(response.iter_raw(), codings):
            self._stop.check()
            size += len(piece)
            if size > limits.RESPONSE_BYTES:
                raise _too_large(limits.RESPONSE_BYTES, "at all")
            if size > max(limits.EXPANDED_BYTES, limits.EXPANSION * response.num_bytes_downloaded):
                raise _too_large(limits.EXPANDED_BYTES, "when it is compressed this tightly")
            if time.monotonic() > deadline:
                raise TimeoutError
            yield piece


def _too_large(limit: int, how: str) -> EffectError:
    message = f"the response is over {limit // limits.MIB} MiB, too large to read {how}"
    return EffectError("response_too_large", message, uncertain=True)
