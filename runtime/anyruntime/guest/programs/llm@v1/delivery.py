"""Sending a request until it is answered, within bounds, and naming what went wrong."""

import re
from collections.abc import Callable
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING, Any

from endpoints import Endpoint
from shapes import Object, count
from streams import body_of

if TYPE_CHECKING:
    from anyruntime.guest.clock import now
    from anyruntime.guest.door import EffectError, effect
    from anyruntime.guest.web import Response, http

ATTEMPTS = 5
LONGEST_WAIT_SECONDS = 120
TIMEOUT_SECONDS = 600

_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|request_too_large"
    r"|maximum (number of tokens|prompt length|model length)",
    re.IGNORECASE,
)


class LlmError(Exception):
    """`kind` is auth, overflow, unavailable or rejected. `status` is the HTTP status, if any."""

    def __init__(self, kind: str, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.kind, self.status = kind, status


class _Passing(Exception):
    """A failure that another attempt may not meet."""

    def __init__(self, message: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(message)
        self.status, self.wait = status, wait


def deliver(endpoint: Endpoint, body: Object, read: Callable[[Object], Object]) -> Object:
    attempt = 1
    while True:
        try:
            return _read(endpoint, _post(endpoint, body), read)
        except _Passing as failure:
            wait = 2 ** (attempt - 1) if failure.wait is None else failure.wait
            if wait > LONGEST_WAIT_SECONDS:
                message = f"{failure}. It asks for a wait of {wait:.0f} s; try again then."
                raise LlmError("unavailable", message, failure.status) from None
            if attempt == ATTEMPTS:
                message = f"{failure}. Gave up after {ATTEMPTS} attempts."
                raise LlmError("unavailable", message, failure.status) from None
            print(f"{failure}. Trying again in {wait:.0f} s.")
        effect("sleep", {"seconds": wait})
        attempt += 1


def _post(endpoint: Endpoint, body: Object) -> "Response":
    options = endpoint.http_options() | ({"stream": True} if body.get("stream") else {})
    try:
        return http.post(endpoint.url, json=body, timeout=TIMEOUT_SECONDS, redirects=0, **options)
    except EffectError as error:
        if error.type != "URLError":
            raise
        if "refused" in error.message:
            message = f"nothing answers at {endpoint.host}. Start the server, or check its URL."
            raise LlmError("unavailable", message) from None
        raise _Passing(error.message.rstrip(".")) from None


def _read(endpoint: Endpoint, response: "Response", read: Callable[[Object], Object]) -> Object:
    text = "" if response.blob is not None else response.text
    body: Any = None
    with suppress(LookupError, TypeError, AttributeError, ValueError, RecursionError):
        body = body_of(text.removeprefix("\ufeff"))
    error = body.get("error") if isinstance(body, dict) else None
    if response.status // 100 == 2 and not error:
        try:
            return read(body)
        except (LookupError, TypeError, AttributeError, ValueError):
            message = f"{endpoint.host} sent no whole reply: {text[:200]!r}"
            raise _Passing(message, response.status, _asked_wait(response)) from None
    # A router that has already sent its 200 gives the real status in the body.
    status = response.status if response.status // 100 != 2 else count(error, "code") or 502
    detail = error.get("message") if isinstance(error, dict) else error
    detail = " ".join(str(detail or text)[:500].split()).rstrip(".")
    message = f"{endpoint.host} answered {status}" + (f": {detail}" if detail else "")
    # A stream that fails midway also holds what the model had said.
    complaint = str(body) if error else text
    if status == 401:
        raise LlmError("auth", f"{message}. {_key_advice(endpoint)}", status)
    if status == 413 or (status != 429 and _OVERFLOW.search(complaint)):
        raise LlmError("overflow", message, status)
    if (status in (408, 409, 429) or status >= 500) and "insufficient_quota" not in complaint:
        raise _Passing(message, status, _asked_wait(response))
    advice = ". Check the model's name and the base URL." if status == 404 or status < 400 else ""
    raise LlmError("rejected", message + advice, status)


def _key_advice(endpoint: Endpoint) -> str:
    if endpoint.ref:
        return f"Replace the key: anyconsole secret set {endpoint.ref}"
    return (
        f'No key was sent. In config.toml, add [credentials."llm.key.NAME"] with hosts = '
        f'["{endpoint.host}"], then run: anyconsole secret set llm.key.NAME'
    )


def _asked_wait(response: "Response") -> float | None:
    for header, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", value := response.headers.get(header, "").strip()):
            return float(value) / per_second
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(response.headers.get("retry-after", "")):
            return max(0.0, mktime_tz(date) - now())
    return None
