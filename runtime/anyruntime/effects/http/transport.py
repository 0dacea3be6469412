"""Sending one request, and reading its response as text or into a Blob."""

import base64
import io
import itertools
import threading
import time
from collections.abc import Iterator

import httpcore
import httpx
import socksio

from anyruntime import proxies
from anyruntime.auth.scrub import Scrubber
from anyruntime.broker.glimpses import Glimpses
from anyruntime.broker.stop import Stop
from anyruntime.effects.http import sockets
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
_KEEPALIVE_SECONDS = 5
_NEVER_LEFT = (
    httpcore.ConnectError,
    httpcore.ConnectTimeout,
    httpcore.ProxyError,
    socksio.SOCKSError,
)
_BROKEN_OFF = (httpcore.NetworkError, httpcore.ProtocolError, httpx.DecodingError, OSError)


class Transport:
    """A run's pooled connections. Safe to use from several threads."""

    def __init__(self, blobs: Blobs, scrubber: Scrubber, stop: Stop, glimpses: Glimpses) -> None:
        self._glimpses = glimpses
        self._blobs = blobs
        self._scrubber = scrubber
        self._stop = stop
        # Not httpx.Client, whose cookies, redirects and logins would send what no card showed.
        self._pools: dict[tuple[str | None, bool], httpcore.ConnectionPool] = {}
        self._lock = threading.Lock()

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

    def exchange(self, request: Request, secret_headers: dict[str, str], url: httpx.URL) -> Object:
        """`url` is the request's own, but for the secrets in it."""
        # A proxy would read a credential that travels in the clear.
        may_use_proxy = not request.account or request.url.scheme == "https"
        proxy = proxies.proxy_for(request.url) if may_use_proxy else None
        pool = self._pool(proxy, request.url.scheme == "https")
        outgoing = self._outgoing(request, secret_headers, url)
        try:
            return self._send(pool, outgoing, request)
        except (TimeoutError, httpcore.TimeoutException) as error:
            message = f"{request.url.netloc.decode()} timed out"
            if isinstance(error, TimeoutError) or request.idle_seconds >= request.total_seconds:
                message += f": it exceeded the total timeout of {request.total_seconds:g} s"
            uncertain = not isinstance(error, _NEVER_LEFT)
            raise EffectError("URLError", message, uncertain=uncertain) from None
        except (*_NEVER_LEFT, *_BROKEN_OFF, UnicodeError) as error:
            message = f"{request.url.netloc.decode()}: {error or type(error).__name__}"
            uncertain = not isinstance(error, _NEVER_LEFT)
            raise EffectError("URLError", message, uncertain=uncertain) from None

    def _outgoing(
        self, request: Request, secret_headers: dict[str, str], url: httpx.URL
    ) -> httpcore.Request:
        headers = request.headers
        if url.userinfo and "authorization" not in headers:
            login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            if not any(name.lower() == "authorization" for name in secret_headers):
                secret_headers = {**secret_headers, "Authorization": f"Basic {login}"}
        if secret_headers:
            headers = headers.copy()
            headers.update(secret_headers)
        own, (content, length) = headers.raw, self._content(request)
        usual = [(b"Host", url.netloc), *(() if request.payload.verbatim else _USUAL_HEADERS)]
        given = {name.lower() for name, _ in own}
        lines = [*(pair for pair in usual if pair[0].lower() not in given), *own]
        is_empty_on_purpose = request.payload.verbatim and request.payload.body == ""
        if length or is_empty_on_purpose or request.method in ("POST", "PUT", "PATCH"):
            lines.append((b"Content-Length", b"%d" % length))
        timeout = {"timeout": dict.fromkeys(_TIMEOUTS, request.idle_seconds)}
        return httpcore.Request(
            request.method, _address(url), headers=lines, content=content, extensions=timeout
        )

    def _content(self, request: Request) -> tuple[bytes | Iterator[bytes], int]:
        if (content := request.content(self._blobs)) is not None:
            return content, len(content)
        assert request.blob_body is not None
        hash = request.blob_body["__blob"]
        return self._blobs.pieces(hash), self._blobs.path(hash).stat().st_size

    def _send(
        self, pool: httpcore.ConnectionPool, outgoing: httpcore.Request, request: Request
    ) -> Object:
        started = time.monotonic()
        sockets.deadline.set(started + request.total_seconds)
        literal_secrets = request.literal_secrets()
        scrubber = self._scrubber.including(literal_secrets)
        response = pool.handle_request(outgoing)
        try:
            headers = headers_of(response.headers, verbatim=False)
            body = self._body(self._pieces(response, headers, request), headers, request, scrubber)
        finally:
            response.close()
        if request.payload.verbatim:
            headers = headers_of(response.headers, verbatim=True)
        if "location" in headers:
            headers["location"] = hidden_location(scrubber, headers["location"], request.url)
        url = str(request.url_without_user)
        output = {"status": response.status, "headers": headers, "url": url, "body": body}
        if request.payload.verbatim:
            output["reason"] = response.extensions["reason_phrase"].decode("ascii", "ignore")
            output["names"] = [name.decode("latin-1") for name, _ in response.headers]
        if request.payload.timed:
            output["seconds"] = round(time.monotonic() - started, 3)
        # The pipeline scrubs what the whole run knows.
        return scrubber.value(output) if literal_secrets else output

    def _body(
        self, pieces: Iterator[bytes], headers: Object, request: Request, scrubber: Scrubber
    ) -> str | Object:
        content_type = headers.get("content-type", "")
        mime = scrubber.text(content_type).partition(";")[0].strip().lower()
        wants_text = request.payload.response == "text" or bool(request.payload.stream)
        must_be_text = wants_text or mime.startswith("text/")
        may_be_text = not mime or mime in _TEXT_APPLICATIONS or mime.endswith(("+json", "+xml"))
        may_be_text = may_be_text or bool(request.payload.verbatim)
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
                    text = text_of(start.getvalue(), content_type, lossy=must_be_text)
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

    def _pieces(
        self, response: httpcore.Response, headers: Object, request: Request
    ) -> Iterator[bytes]:
        declared, has_body = headers.get("content-length", ""), request.method != "HEAD"
        if has_body and declared.isdecimal() and int(declared) > limits.RESPONSE_BYTES:
            raise _too_large(limits.RESPONSE_BYTES, "at all")
        size = downloaded = 0

        def counted() -> Iterator[bytes]:
            nonlocal downloaded
            for piece in response.iter_stream():
                downloaded += len(piece)
                yield piece

        codings = [coding.strip() for coding in headers.get("content-encoding", "").split(",")]
        for piece in decompressed(counted(), codings):
            self._stop.check()
            size += len(piece)
            if size > limits.RESPONSE_BYTES:
                raise _too_large(limits.RESPONSE_BYTES, "at all")
            if size > max(limits.EXPANDED_BYTES, limits.EXPANSION * downloaded):
                raise _too_large(limits.EXPANDED_BYTES, "when it is compressed this tightly")
            if time.monotonic() > sockets.deadline.get():
                raise TimeoutError
            yield piece


def _address(url: httpx.URL) -> httpcore.URL:
    return httpcore.URL(
        scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path
    )


def _too_large(limit: int, how: str) -> EffectError:
    message = f"the response is over {limit // limits.MIB} MiB, too large to read {how}"
    return EffectError("response_too_large", message, uncertain=True)
