"""Sending a request until it is answered, within bounds, and naming what went wrong."""

import re
from collections.abc import Callable
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING, Any

from endpoints import Endpoint
from shapes import Object, listed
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
# Anthropic's and OpenAI's codes for money that has run out, which no wait brings back.
_CAP = re.compile(
    r"\b(\w+_(spend|usage)_limit_(reached|exceeded)|insufficient_quota"
    r"|credit_balance_exhausted|billing_not_active)\b"
)
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}
_UNREADABLE = (LookupError, TypeError, AttributeError, ValueError, RecursionError)


class LlmError(Exception):
    """`kind` is auth, overflow, unavailable or rejected. `status` is the HTTP status, if any."""

    def __init__(
        self, kind: str, message: str, status: int | None = None, *, is_final: bool = False
    ) -> None:
        super().__init__(message)
        self.kind, self.status = kind, status
        self.is_final = is_final
        """No change to the request would help."""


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
    text = response.text if response.blob is None else response.blob.text()
    body: Any = None
    with suppress(*_UNREADABLE):
        body = body_of(text.removeprefix("\ufeff"))
    error = body.get("error") if isinstance(body, dict) else None
    if response.status // 100 != 2 or error:
        raise _failure(endpoint, response, error or body or text)
    try:
        return read(body)
    except _UNREADABLE:
        message = f"{endpoint.host} sent no whole reply: {text[:200]!r}"
        if _should_retry(response) is False:
            raise LlmError("unavailable", message, response.status) from None
        raise _Passing(message, response.status, _asked_wait(response)) from None


def _failure(endpoint: Endpoint, response: "Response", error: Any) -> Exception:
    """`error` holds nothing that the model said, so its words can be searched."""
    status = _status_in(error) if response.status // 100 == 2 else response.status
    detail = " ".join(_message_in(error)[:500].split()).rstrip(".")
    message = f"{endpoint.host} answered {status}" + (f": {detail}" if detail else "")
    complaint, should_retry = str(error), _should_retry(response)
    passing = _Passing(message, status, _asked_wait(response, error))
    if should_retry:
        return passing
    if cap := _CAP.search(complaint):
        advice = f"A spending cap is reached ({cap[0]}): raise it, or add credit, at the provider."
        return LlmError("rejected", f"{message}. {advice}", status, is_final=True)
    # Google answers a bad key with 400.
    if status == 401 or "API_KEY_INVALID" in complaint:
        return LlmError("auth", f"{message}. {_key_advice(endpoint)}", status)
    if status == 413 or (status != 429 and _OVERFLOW.search(complaint)):
        return LlmError("overflow", message, status)
    if status in (408, 409, 429) or status >= 500:
        if should_retry is None:
            return passing
        return LlmError("unavailable", f"{message}. It says not to try again.", status)
    advice = ". Check the model's name and the base URL." if status == 404 or status < 400 else ""
    return LlmError("rejected", message + advice, status, is_final=status == 402)


def _status_in(error: Any) -> int:
    """A server that has already sent its 200 gives the real status in the body."""
    if not isinstance(error, dict):
        return 502
    if re.fullmatch("[45][0-9][0-9]", str(error.get("code"))):
        return int(error["code"])
    return _STATUS_OF_TYPE.get(str(error.get("type")), 502)


def _message_in(error: Any) -> str:
    if isinstance(error, list):
        return "; ".join(map(_message_in, error))
    if isinstance(error, dict):
        for name in ("message", "detail", "msg", "errors", "error"):
            if error.get(name):
                return _message_in(error[name])
    return str(error)


def _should_retry(response: "Response") -> bool | None:
    """The server's own word, which outranks its status."""
    word = response.headers.get("x-should-retry", "")
    return {"true": True, "false": False}.get(word.strip().lower())


def _key_advice(endpoint: Endpoint) -> str:
    if endpoint.ref:
        return f"Replace the key: anyconsole secret set {endpoint.ref}"
    return (
        f'No key was sent. In config.toml, add [credentials."llm.key.NAME"] with hosts = '
        f'["{endpoint.host}"], then run: anyconsole secret set llm.key.NAME'
    )


def _asked_wait(response: "Response", error: Any = None) -> float | None:
    for header, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", value := response.headers.get(header, "").strip()):
            return float(value) / per_second
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(response.headers.get("retry-after", "")):
            return max(0.0, mktime_tz(date) - now())
    # Google's RetryInfo, whose delay is seconds and an "s".
    for detail in listed(error.get("details")) if isinstance(error, dict) else ():
        delay = detail.get("retryDelay") if isinstance(detail, dict) else None
        if re.fullmatch(r"\d{1,12}(\.\d+)?s", str(delay)):
            return float(str(delay)[:-1])
    return None
