"""A recorded request as a curl command. Records hold no secrets, so neither does this."""

import shlex

from anyconsole.display import displayable
from anyruntime.client.payloads import sent_request
from anyruntime.model.errors import UsageError
from anyruntime.model.values import Object


def as_curl(record: Object) -> str:
    if (request := sent_request(record)) is None:
        raise UsageError("only an http record can be copied as curl.")
    words = ["curl", "--globoff"]
    words += {"GET": [], "HEAD": ["--head"]}.get(request.method, ["-X", request.method])
    words.append(request.url)
    for header, value in request.headers:
        words += ["-H", f"{header}: {value}"]
    if request.text is not None:
        words += ["--data-raw", request.text]
    elif request.binary:
        words += ["--data-binary", f"@{request.binary}"]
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
