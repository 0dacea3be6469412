"""GraphQL: whether a request only reads, and endpoints that no catalog file describes."""

import re
from urllib.parse import urlsplit

from anyruntime.catalogs.schema import CatalogSpec, CommandSpec
from anyruntime.catalogs.wire import WireRequest

MAX_TOKENS = 50_000
MAX_CHARACTERS = 1 << 20

_OPENING = re.compile(r"(?:[\s,\ufeff]|#[^\n]*\n)*+(?:\{\s*[\w.#]|(?:query|mutation|fragment)\b)")


def runs_a_query(document: object, operation_name: object) -> bool:
    """True only when the one operation that the server will execute is a query."""
    from graphql import GraphQLError, parse
    from graphql.language import FragmentDefinitionNode, OperationDefinitionNode, OperationType

    if not isinstance(document, str) or len(document) > MAX_CHARACTERS:
        return False
    # Parsers disagree on whether a lone CR ends a comment, and so on what follows it.
    if "\r" in document.replace("\r\n", ""):
        return False
    try:
        definitions = parse(document, no_location=True, max_tokens=MAX_TOKENS).definitions
    except (GraphQLError, RecursionError):
        return False
    chosen = []
    for definition in definitions:
        if isinstance(definition, OperationDefinitionNode):
            name = definition.name and definition.name.value
            if operation_name is None or operation_name == name:
                chosen.append(definition.operation)
        elif not isinstance(definition, FragmentDefinitionNode):
            return False
    return chosen == [OperationType.QUERY]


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
