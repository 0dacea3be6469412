"""A pipeline, compiled stage by stage into one chain of common table expressions."""

from collections.abc import Callable, Iterator
from typing import Any

from anyruntime.analysis.query import expressions
from anyruntime.analysis.query.expressions import expression, is_operators
from anyruntime.analysis.query.functions import ACCUMULATORS
from anyruntime.analysis.query.statement import (
    PIPELINE_BYTES,
    STAGES,
    Lazy,
    QueryError,
    Statement,
    array,
    deeper,
    mapping,
    options,
    shown,
    split_path,
    unsupported,
    whole,
)
from anyruntime.analysis.stats import METERED_FIELDS
from anyruntime.model.record import OUTPUT_FIELD
from anyruntime.model.values import dumps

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


def compile_pipeline(pipeline: Any, collection: str) -> Statement:
    if len(dumps(pipeline).encode()) > PIPELINE_BYTES:
        raise QueryError(f"a pipeline is at most {PIPELINE_BYTES:,} bytes of JSON")
    stages = [_named(stage) for stage in array("a query", pipeline, 0, STAGES)]
    required: list[tuple[str, Any]] = []
    while stages and stages[0][0] == "$match":
        required += expressions.conjuncts(stages.pop(0)[1])
    statement = Statement()
    start(statement, collection, required)
    _require(statement, required)
    while stages:
        name, spec = stages.pop(0)
        if name == "$sort" and stages and stages[0][0] == "$limit":
            # In one step, SQLite keeps only the rows that are still in the running.
            _sort(statement, spec, statement.bind(whole(*stages.pop(0))))
        else:
            _STAGES[name](statement, spec)
    statement.need()
    return statement


def _named(stage: Any) -> tuple[str, Any]:
    if not isinstance(stage, dict) or len(stage) != 1:
        raise QueryError(f'a stage has one field, as in {{"$limit": 5}}; {shown(stage)} has not')
    [(name, spec)] = stage.items()
    if name not in _STAGES:
        raise unsupported("stage", name, _STAGES)
    return name, spec


def _require(statement: Statement, required: list[tuple[str, Any]]) -> None:
    def is_cheap(key: str) -> bool:
        head = key.partition(".")[0]
        return key[:1] != "$" and not any(head in lazy.fields for lazy in statement.lazy)

    cheap = [entry for entry in required if is_cheap(entry[0])]
    for entries in (cheap, [entry for entry in required if not is_cheap(entry[0])]):
        if conditions := [expressions.where(statement, *entry) for entry in entries]:
            statement.step(tail=f"WHERE {' AND '.join(conditions)}")


def _sort(statement: Statement, spec: Any, limit: str = "-1") -> None:
    if isinstance(spec, list) and all(isinstance(name, str) for name in spec):
        spec = {name.removeprefix("-"): -1 if name[:1] == "-" else 1 for name in spec}
    terms = ""
    for path, direction in mapping("$sort", spec, 1).items():
        if direction not in (1, -1):
            raise QueryError(f"$sort takes 1 or -1 for each field, not {shown(direction)}")
        terms += f"order_key(field(doc, {statement.path(path)})){' DESC' * (direction < 0)}, "
    statement.step(tail=f"ORDER BY {terms}arrival()", limit=limit)


def _count(statement: Statement, spec: Any) -> None:
    name = statement.literal([split_path(spec)])
    statement.lazy = []
    statement.step(f"assign('{{}}', {name}, CAST(count(*) AS TEXT))")


def _leaves(stage: str, spec: Any, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """`{a: {b: 1}}` means `{"a.b": 1}`."""
    for name, value in mapping(stage, spec, 1).items():
        if isinstance(value, dict) and value and not any(key[:1] == "$" for key in value):
            yield from _leaves(stage, value, f"{prefix}{name}.", deeper(depth))
        else:
            yield prefix + name, value


def _assigning(statement: Statement, doc: str, fields: dict[str, Any]) -> str:
    values = "".join(f", {expression(statement, value)}" for value in fields.values())
    return f"assign({doc}, {statement.literal(list(map(split_path, fields)))}{values})"


def _set(statement: Statement, spec: Any) -> None:
    fields = mapping("$set", dict(_leaves("$set", spec)))
    statement.need({split_path(path)[0] for path in fields})
    statement.step(_assigning(statement, "doc", fields))


def _project(statement: Statement, spec: Any) -> None:
    fields = mapping("$project", dict(_leaves("$project", spec)))
    flags = {path: value for path, value in fields.items() if isinstance(value, int | float)}
    dropped = [split_path(path) for path, value in flags.items() if not value]
    if len(dropped) == len(fields):
        _drop(statement, dropped)
        return
    if any(path != ["id"] for path in dropped):
        raise QueryError("$project either keeps fields or drops them; use two stages for both")
    kept = [split_path(path) for path, value in flags.items() if value]
    statement.need({path[0] for path in kept})
    computed = {path: value for path, value in fields.items() if path not in flags}
    doc = _assigning(statement, f"keep(doc, {statement.literal(kept)})", computed)
    statement.lazy = []
    statement.step(doc)


def _drop(statement: Statement, paths: list[list[str]]) -> None:
    gone = {path[0] for path in paths if len(path) == 1}
    statement.lazy = [lazy for lazy in statement.lazy if not lazy.fields <= gone]
    statement.need({path[0] for path in paths})
    statement.step(f"assign(doc, {statement.literal(paths)}{', NULL' * len(paths)})")


def _unwind(statement: Statement, spec: Any) -> None:
    keep, index = "preserveNullAndEmptyArrays", "includeArrayIndex"
    spec = spec if isinstance(spec, dict) else {"path": spec}
    given = options("$unwind", spec, ["path"], keep, index)
    if not isinstance(given["path"], str) or given["path"][:1] != "$":
        raise QueryError(f'$unwind takes a path such as "$items", not {shown(given["path"])}')
    path = statement.path(given["path"][1:])
    numbered = split_path(given[index]) if index in given else []
    statement.need(numbered[:1])
    members = f"json_each(members(doc, {path}, {int(bool(given.get(keep)))})) AS member"
    doc = f"unwound(doc, {path}, member.value, {statement.literal(numbered)})"
    statement.step(doc, f"CROSS JOIN {members}")


def _group(statement: Statement, spec: Any) -> None:
    fields = dict(mapping("$group", spec))
    if ("_id" in fields) == ("id" in fields):
        raise QueryError("$group needs one _id: what to group by, or null for a single group")
    key = expression(statement, fields.pop("_id" if "_id" in fields else "id"))
    inputs, results = "", ""
    for number, (field, accumulator) in enumerate(fields.items()):
        if not isinstance(accumulator, dict) or len(accumulator) != 1:
            raise QueryError(f'{shown(field)} in $group takes an accumulator such as {{"$sum": 1}}')
        [(name, operand)] = accumulator.items()
        if name not in ACCUMULATORS:
            raise unsupported("accumulator", name, ACCUMULATORS)
        inputs += f", {expression(statement, operand)} AS value{number}"
        results += f", accumulate({statement.bind(name)}, place, value{number})"
    names = statement.literal([["id"], *map(split_path, fields)])
    statement.lazy = []
    statement.add(f"SELECT {key} AS id, arrival() AS place{inputs} FROM {statement.last}")
    doc = f"assign('{{}}', {names}, accumulate('$first', place, id){results})"
    statement.step(doc, "GROUP BY order_key(id) ORDER BY order_key(id)")


_STAGES: dict[str, Callable[[Statement, Any], None]] = {
    "$match": lambda statement, spec: _require(statement, expressions.conjuncts(spec)),
    "$sort": _sort,
    "$skip": lambda statement, spec: statement.step(skip=statement.bind(whole("$skip", spec))),
    "$limit": lambda statement, spec: statement.step(limit=statement.bind(whole("$limit", spec))),
    "$count": _count,
    "$project": _project,
    "$addFields": _set,
    "$set": _set,
    "$unwind": _unwind,
    "$group": _group,
}
