"""Why a call's flags do not tell its whole story."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from anyruntime.model.errors import UsageError
from anyruntime.model.facts import Facts
from anyruntime.model.values import Object

_MOST_TRIED = 50
_IN_GENERAL = {
    "sh": "it is more than one program with plain words, as with a pipe or an expansion",
    "mcp": "the tool has changed since it was pinned, or a name in the call is ambiguous",
    "tool": "the request that it makes could be read in more than one way",
}


def why_unparsed(name: str, payload: Object, describe: Callable[[Object], Facts]) -> str:
    """For a request, it names the part without which the rest is understood."""
    if (family := name.partition(".")[0]) in _IN_GENERAL:
        return _IN_GENERAL[family]
    for part, without in _lesser_requests(payload):
        with suppress(UsageError):
            if (facts := describe(without)).parsed:
                return f"no flag of {facts.action} accounts for {part}"
    return (
        "a server could take it for another request, as with `..`, `//`, odd case or a batch; "
        "or several of its parts are not in the catalog"
    )


def _lesser_requests(payload: Object) -> Iterator[tuple[str, Object]]:
    url = urlsplit(str(payload.get("url")))
    pairs = url.query.split("&") if url.query else []
    for pair in pairs[:_MOST_TRIED]:
        rest = url._replace(query="&".join(each for each in pairs if each != pair))
        yield f"`{pair.partition('=')[0]}` in the query", {**payload, "url": rest.geturl()}
    fields: Any = None
    with suppress(ValueError, RecursionError):
        fields = json.loads(payload.get("body") or "")
    for field in list(fields)[:_MOST_TRIED] if isinstance(fields, dict) else ():
        others = json.dumps({key: value for key, value in fields.items() if key != field})
        yield f"`{field}` in the body", {**payload, "body": others}
    if pairs:
        yield "all of the query", {**payload, "url": url._replace(query="").geturl()}
    if payload.get("body"):
        yield "all of the body", {"url": payload["url"]}
