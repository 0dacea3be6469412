"""The first step of a statement: a collection's documents, narrowed by the store's own columns."""

from typing import Any

from anyruntime.analysis.query.filters import is_operators
from anyruntime.analysis.query.statement import Lazy, Statement, unsupported
from anyruntime.analysis.stats import METERED_FIELDS
from anyruntime.model.record import OUTPUT_FIELD

_LISTED_VALUES = 1000
_SIGNS = {"$eq": "=", "$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}

_OUTPUT_NAME = "CASE kind {} ELSE 'output' END".format(
    " ".join(f"WHEN '{kind}' THEN '{name}'" for kind, name in OUTPUT_FIELD.items())
)
_RECORDS = f"""
SELECT substr(envelope, 1, length(envelope) - 1)
    || iif(input IS NULL OR input_chunks NOTNULL, '', ',"input":' || input)
    || iif(output IS NULL OR output_chunks NOTNULL, '', ',"' || {_OUTPUT_NAME} || '":' || output)
    || ',"runId":' || json_quote(id) || ',"program":' || json_quote(program) || '}}' AS doc,
    input_chunks, output_chunks, {_OUTPUT_NAME} AS output_name
FROM runs CROSS JOIN records ON run = no
"""
_LARGE_VALUES = (
    Lazy(
        frozenset({"input"}),
        "input_chunks",
        "iif(input_chunks IS NULL, doc, inflated(doc, 'input', input_chunks))",
    ),
    Lazy(
        frozenset({"output", *OUTPUT_FIELD.values()}),
        "output_chunks, output_name",
        "iif(output_chunks IS NULL, doc, inflated(doc, output_name, output_chunks))",
    ),
)
_BLOBS = """
SELECT json_object('hash', hash, 'bytes', blob_bytes(hash), 'runId', id, 'program', program) AS doc
FROM runs CROSS JOIN run_blobs ON run = no
"""
_OF_RUN = {"runId": "no IN (SELECT no FROM runs WHERE id IN ({}))", "program": "program IN ({})"}


def start(statement: Statement, collection: str, required: list[tuple[str, Any]]) -> None:
    """`required` is tested again later, so the columns need only rule out what cannot pass."""
    if collection == "records":
        columns = {**_OF_RUN, "effect": "name IN ({})", "name": "name IN ({})"}
        narrowed = _among(statement, columns, required) + _seq_bounds(statement, required)
        select, order = _RECORDS, "no, seq"
        statement.lazy = list(_LARGE_VALUES)
    elif collection == "runs":
        narrowed = _among(statement, {**_OF_RUN, "id": _OF_RUN["runId"]}, required)
        select, order = "SELECT run_row(no) AS doc, no FROM runs", "started_at DESC, no DESC"
        statement.lazy = [Lazy(METERED_FIELDS, "no", "metered(doc, no)")]
    elif collection == "blobs":
        narrowed, select, order = _among(statement, _OF_RUN, required), _BLOBS, "no, hash"
    else:
        raise unsupported("collection", collection, ("records", "runs", "blobs"))
    statement.add(f"{select} WHERE {' AND '.join(narrowed) or 1} ORDER BY {order}")


def _operators(value: Any) -> dict[str, Any]:
    return value if is_operators(value) else {"$eq": value}


def _among(
    statement: Statement, columns: dict[str, str], required: list[tuple[str, Any]]
) -> list[str]:
    conditions = []
    for field, value in required:
        tests = _operators(value)
        values = tests.get("$in", [tests.get("$eq")])
        is_short = isinstance(values, list) and len(values) <= _LISTED_VALUES
        if field in columns and is_short and all(isinstance(item, str) for item in values):
            conditions.append(columns[field].format(", ".join(map(statement.bind, values))))
    return conditions


def _seq_bounds(statement: Statement, required: list[tuple[str, Any]]) -> list[str]:
    return [
        f"seq {_SIGNS[name]} {statement.bind(bound)}"
        for field, value in required
        for name, bound in _operators(value).items()
        if field == "seq" and name in _SIGNS and type(bound) is int and abs(bound) < 2**63
    ]
