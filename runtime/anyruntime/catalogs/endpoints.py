"""GraphQL endpoints that no catalog file describes."""

import re
from urllib.parse import urlsplit

from anyruntime.catalogs.operations import runs_a_query
from anyruntime.catalogs.schema import CatalogSpec, CommandSpec
from anyruntime.catalogs.wire import WireRequest

_OPENING = re.compile(r"(?:[\s,\ufeff]|#[^\n]*\n)*+(?:\{\s*[\w.#]|(?:query|mutation|fragment)\b)")


def endpoint_spec(tool: str, url: str) -> CatalogSpec:
    """What `graphql = URL` under `[tools.ID]` stands for."""
    parts = urlsplit(url)
    command = CommandSpec(
        name="graphql",
        summary=f"Run a GraphQL operation at {url}; a query only reads",
        title=f"Run on {tool}: {{query}}",
        kind="graphql",
        route=f"POST {parts.path or '/'}",
        side_effect=True,
        target=["query", "operation-name"],
    )
    return CatalogSpec(
        id=tool,
        summary=f"GraphQL at {url}",
        base_url=f"{parts.scheme}://{parts.netloc}",
        unlisted_get_reads=True,
        command=[command],
    )


def looks_like_graphql(call: WireRequest) -> bool:
    """Enough to read its answer by, and never enough to take it for a read."""
    if call.method != "POST" or b'"query"' not in (call.content or b""):
        return False
    match call.body.document:
        case {"query": str(text)}:
            return "{" in text and bool(_OPENING.match(text))
    return False


def advice_on(call: WireRequest) -> str | None:
    """For a request that looks like GraphQL: the setting that would let it pass, if one would."""
    document = call.body.document
    if not runs_a_query(document["query"], document.get("operationName")):
        return None
    url = f"{call.url.scheme}://{call.url.netloc.decode()}{call.path}"
    return (
        f'This looks like a GraphQL query. With graphql = "{url}" under [tools.NAME] in '
        "config.toml, queries there are reads and mutations still ask."
    )
