"""Reading a payload as the runtime does when it sends one."""

import re
from typing import NamedTuple

from anyruntime.model.masks import MASK
from anyruntime.model.values import Object, dumps


class SentRequest(NamedTuple):
    """An HTTP request as it went out, with its secrets masked."""

    method: str
    url: str
    headers: list[tuple[str, str]]
    text: str | None
    binary: str | None
    """A name for a body that is not text."""


def sent_request(record: Object) -> SentRequest | None:
    """None unless `record`, in the trace format, is of an http effect."""
    import httpx

    from anyruntime.call import checked
    from anyruntime.effects.http.request import OutgoingRequest, Payload, mask

    name = str(record.get("effect"))
    if not re.fullmatch(r"http\.[a-z]+", name):
        return None
    sent = record["meta"].get("approval", {}).get("edited") or record["input"]
    # An imported trace was never masked by us.
    payload = checked(name, mask(sent) if isinstance(sent, dict) else sent, Payload)
    request = OutgoingRequest(name.removeprefix("http.").upper(), payload)
    headers = httpx.Headers(request.headers)
    if credential := payload.credential:
        headers[credential.header] = credential.prefix + MASK
    body = payload.body if payload.json is None else dumps(payload.json)
    text = body if isinstance(body, str) else None
    binary = "multipart-body" if payload.parts else "blob" if body and text is None else None
    pairs = [(header.decode(), value.decode(headers.encoding)) for header, value in headers.raw]
    return SentRequest(request.method, str(request.url), pairs, text, binary)


def read_mail(raw: str) -> Object | None:
    """The envelope, text and attachments of a message in Gmail's `raw` form."""
    from anyruntime.catalogs.mail import decode_mail

    return decode_mail(raw)
