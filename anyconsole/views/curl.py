"""A recorded request as a curl command. Records hold no secrets, so neither does this."""

import re
import shlex

import httpx

from anyconsole.display import displayable
from anyruntime.auth.scrub import MASK
from anyruntime.call import checked
from anyruntime.effects.http.request import Payload, Request, mask
from anyruntime.model.errors import UsageError
from anyruntime.model.values import Object, dumps


def as_curl(record: Object) -> str:
    name = str(record.get("effect"))
    if not re.fullmatch(r"http\.[a-z]+", name):
        raise UsageError("only an http record can be copied as curl.")
    sent = record["meta"].get("approval", {}).get("edited") or record["input"]
    # An imported trace was never masked by us.
    payload = checked(name, mask(sent) if isinstance(sent, dict) else sent, Payload)
    request = Request(name.removeprefix("http.").upper(), payload)
    headers = httpx.Headers(request.headers)
    if credential := payload.credential:
        headers[credential.header] = credential.prefix + MASK
    words = ["curl", "--globoff"]
    words += {"GET": [], "HEAD": ["--head"]}.get(request.method, ["-X", request.method])
    words.append(str(request.url))
    for header, value in headers.raw:
        words += ["-H", f"{header.decode()}: {value.decode(headers.encoding)}"]
    if payload.json is not None:
        words += ["--data-raw", dumps(payload.json)]
    elif payload.parts:
        words += ["--data-binary", "@multipart-body"]
    elif isinstance(payload.body, str):
        words += ["--data-raw", payload.body]
    elif payload.body:
        words += ["--data-binary", "@blob"]
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """A control character pasted into a terminal acts even inside quotes, so it is spelt out."""
    if displayable(word) == word:
        return shlex.quote(word)
    spelt = (
        chr(byte) if 32 <= byte < 127 and byte not in b"\\'" else f"\\x{byte:02x}"
        for byte in word.encode()
    )
    return f"$'{''.join(spelt)}'"
