"""Whether a GraphQL request only reads."""

MAX_TOKENS = 50_000
MAX_CHARACTERS = 1 << 20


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
