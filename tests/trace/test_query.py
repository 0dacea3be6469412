from datetime import UTC, datetime

import pytest

from anyruntime.analysis import query
from anyruntime.analysis.query import QueryError, run_query
from anyruntime.analysis.query.functions import Functions, Matcher
from anyruntime.analysis.query.stages import compile_pipeline
from anyruntime.model.errors import Halt
from anyruntime.store import chunks
from tests.support.recorded import closing, effect, record_run, steps

SLOW_MATCH = [{"$match": {"output": {"$regex": "(a+)+$"}}}]
MANY = [{"$set": {"n": {"$literal": list(range(300))}}}, {"$unwind": "$n"}]


def date(*parts):
    return {"$date": int(datetime(*parts, tzinfo=UTC).timestamp() * 1000)}


DAY = date(2024, 1, 31, 15, 30)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ({"$literal": "$x"}, "$x"),
        ({"$add": [1, 2, "$seq"]}, 4),
        ({"$add": [1, "a"]}, None),
        ({"$add": [DAY, 60_000]}, date(2024, 1, 31, 15, 31)),
        ({"$subtract": [DAY, date(2024, 1, 31, 15, 29)]}, 60_000),
        ({"$multiply": [{"$abs": -2}, {"$divide": [1, 4]}]}, 0.5),
        ({"$divide": [1, 0]}, None),
        ([{"$round": [1.256, 2]}, {"$round": 2.5}], [1.26, 2]),
        ({"$concat": ["$effect", "!"]}, "http.get!"),
        ({"$split": ["$effect", "."]}, ["http", "get"]),
        ({"$replaceOne": {"input": "aaa", "find": "a", "replacement": "b"}}, "baa"),
        ({"$replaceAll": {"input": "aaa", "find": "a", "replacement": "b"}}, "bbb"),
        ([{name: {"input": " a "}} for name in ("$trim", "$ltrim", "$rtrim")], ["a", "a ", " a"]),
        ({"$trim": {"input": "-a-", "chars": "-"}}, "a"),
        ({"$cond": [{"$and": [1, {"$not": "$nope"}]}, "y", "n"]}, "y"),
        ({"$cond": {"if": {"$or": [0, None]}, "then": 1, "else": 2}}, 2),
        ({"$switch": {"branches": [{"case": 0, "then": 1}, {"case": "", "then": 2}]}}, 2),
        ({"$switch": {"branches": [{"case": False, "then": 1}], "default": 3}}, 3),
        ({"$ifNull": ["$nope", "$error", "x"]}, "x"),
        ([{"$cmp": [1, 2]}, {"$cmp": ["a", 2]}, {"$eq": [1, 1.0]}], [-1, 1, True]),
        ([{name: [1, 1]} for name in ("$ne", "$gt", "$gte", "$lt", "$lte")], [0, 0, 1, 0, 1]),
        (
            {"$dateAdd": {"startDate": DAY, "unit": "month", "amount": 1}},
            date(2024, 2, 29, 15, 30),
        ),
        ({"$dateDiff": {"startDate": DAY, "endDate": date(2024, 2, 1), "unit": "day"}}, 1),
        ({"$dateTrunc": {"date": DAY, "unit": "week"}}, date(2024, 1, 28)),
        ({"$dateTrunc": {"date": DAY, "unit": "quarter"}}, date(2024, 1, 1)),
        ({"$dateTrunc": {"date": DAY, "unit": "hour", "binSize": 6}}, date(2024, 1, 31, 12)),
        ([{"$year": 1e9}, {"$week": {"date": DAY}}, {"$year": 1e300}], [2001, 4, None]),
        ([{"a": "$seq", "b": "$nope"}, "$nope"], [{"a": 1}, None]),
    ],
)
def test_expressions(home, expression, expected):
    record_run(home.store, [effect()])
    assert run_query(home.places, [{"$project": {"x": expression}}]) == [{"x": expected}]


@pytest.mark.parametrize(
    ("stage", "named"),
    [
        *(({name: {}}, name) for name in ("$facet", "$lookup", "$out", "$merge")),
        ({"$match": {"$where": "1"}}, "$where"),
        ({"$match": {"a": {"$elemMatch": {}}}}, "$elemMatch"),
        ({"$match": {"a": {"$regex": "("}}}, "$regex"),
        ({"$match": {"a": {"$type": "decimal"}}}, "decimal"),
        ({"$group": {"_id": 1, "a": {"$median": 1}}}, "$median"),
        ({"$set": {"a": {"$toUpper": "a"}}}, "$toUpper"),
        ({"$set": {"a": "$$NOW"}}, "$$NOW"),
        ({"$set": {"a": {"$year": {"date": 1, "timezone": "CET"}}}}, "timezone"),
        ({"$set": {"a": {"$dateTrunc": {"date": 1, "unit": "eon"}}}}, "eon"),
        ({"$limit": -1}, "$limit"),
    ],
)
def test_what_is_unsupported_is_named(home, stage, named):
    record_run(home.store, [effect()])
    with pytest.raises(QueryError) as refusal:
        run_query(home.places, [stage])
    assert named in str(refusal.value)


@pytest.mark.parametrize("text", ["'); DROP TABLE runs; --", 'a"b', "a\0b", "?1", "[0]", "é\\"])
def test_names_and_values_are_data(home, text):
    record_run(home.store, [effect(text, {text: text}), effect("a", {text: "a"})], text)
    pipeline = [
        {"$match": {f"input.{text}": text, "effect": text, "program": text}},
        {"$group": {"_id": f"$input.{text}", text: {"$count": {}}}},
    ]
    assert run_query(home.places, pipeline) == [{"id": text, text: 1}]
    assert "DROP" not in compile_pipeline(pipeline, "records").sql


def test_large_values_are_inflated_only_when_read(home, monkeypatch):
    inflated, unpack = [], chunks.unpack
    monkeypatch.setattr(chunks, "unpack", lambda *args: inflated.append(1) or unpack(*args))
    large = "x" * 5000 + "end"
    record_run(home.store, [*[effect("a", large, large)] * 5, closing(value=large)])

    def ask(*pipeline):
        inflated.clear()
        return run_query(home.places, list(pipeline)), len(inflated)

    assert ask({"$match": {"effect": "a"}}, {"$count": "n"}) == ([{"n": 5}], 0)
    ending = {"output": {"$regex": "END$", "$options": "i"}, "seq": {"$in": [2]}}
    assert ask({"$match": ending}, {"$project": {"seq": 1}}) == ([{"seq": 2}], 1)
    [last], count = ask({"$sort": {"seq": -1}}, {"$limit": 1})
    assert (last["value"], count) == (large, 1)
    assert ask({"$set": {"input": 1}}, {"$limit": 1})[0][0]["input"] == 1
    assert ask({"$group": {"_id": 0, "r": {"$first": "$$ROOT"}}})[0][0]["r"]["input"] == large


def test_a_match_on_run_id_reads_no_other_run(home):
    store = home.store
    run = record_run(store, [effect()] * 3)
    Functions(store, Matcher([], 0))
    statement = compile_pipeline([{"$match": {"runId": run.id}}, {"$count": "n"}], "records")

    def cost():
        return steps(store, lambda: store.execute(statement.sql, statement.parameters).fetchall())

    alone = cost()
    for _ in range(50):
        record_run(store, [effect()] * 20)
    assert cost() < alone * 1.2


@pytest.mark.parametrize("pipeline", [SLOW_MATCH, [*MANY * 5, {"$count": "n"}]])
def test_an_endless_query_is_timed_out_or_stopped(home, pipeline):
    record_run(home.store, [effect(output="a" * 80 + "!")])
    with pytest.raises(QueryError, match="took more than"):
        run_query(home.places, pipeline, seconds=0.2)

    def stop():
        raise Halt("interrupted", "Interrupted", "stopped")

    with pytest.raises(Halt):
        run_query(home.places, pipeline, check_stop=stop)


def test_results_and_what_a_query_builds_are_bounded(home, monkeypatch):
    monkeypatch.setattr(query, "RESULT_ROWS", 100)
    record_run(home.store, [effect(output="a" * 1000)])
    growing = {"$replaceAll": {"input": "$output", "find": "a", "replacement": "$output"}}
    for pipeline, reason in (
        (MANY, "add a .limit"),
        ([{"$set": {"output": growing}}] * 3, "builds more"),
        ([{"$set": {".".join("a" * 30): "$$ROOT"}}] * 10, "nested"),
        ([{"$set": {".".join("a" * 30): "$$ROOT"}}] * 50, "too complex|nested"),
        ([{"$skip": 0}] * 51, "50"),
    ):
        with pytest.raises(QueryError, match=reason):
            run_query(home.places, pipeline)


def test_the_command_and_the_other_collections(home):
    ref = home.store.blobs.put([b"abc"], "text/plain")
    run = record_run(home.store, [effect(output=ref)], status="error")
    recent = '[{"$match": {"startedAt": {"$gt": {"$date": 5000000000}}, "turns": 0}}]'
    [row] = home.json("trace", "query", recent, "--coll", "runs")
    assert (row["id"], row["status"]) == (run.id, "FAILED")
    [blob] = run_query(home.places, [], "blobs")
    assert (blob["hash"], blob["bytes"], blob["runId"]) == (ref["__blob"], 3, run.id)
    for arguments in (["[{"], ['[{"$out": 1}]'], ["[]", "--coll", "holds"]):
        assert home.cli("trace", "query", *arguments).returncode == 2
