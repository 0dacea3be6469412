"""The compiler against a plain evaluator that shares no code with it, and against junk."""

import json
import operator
import random
import re

import pytest

from anyruntime.analysis.query import QueryError, run_query
from anyruntime.analysis.query.expressions import OPERATORS
from tests.support.recorded import effect, record_run

SCALARS = [None, True, False, 0, 1, 1.0, -2, -2.5, 10, 0.25, "", "a", "ab", "B", "é", "a\0"]
EXTREMES = [2**53, 2**53 + 1, -(10**30), 1e300, 5e-324]
PATHS = ["a", "b", "c.a", "c.b", "nope"]
RANGES = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
TYPES = {"null": 0, "number": 1, "string": 2, "object": 3, "array": 4, "bool": 5}
MISSING = object()


def rank(value):
    if value is None or value is MISSING:
        return (0,)
    if isinstance(value, dict):
        return 3, sorted((key, rank(item)) for key, item in value.items())
    if isinstance(value, list):
        return 4, [rank(item) for item in value]
    return {bool: 5, str: 2}.get(type(value), 1), value


def get(doc, path):
    for part in path.split("."):
        doc = doc.get(part, MISSING) if isinstance(doc, dict) else MISSING
    return doc


def passes(value, name, operand):
    members = value if isinstance(value, list) else []
    ranks = [rank(item) for item in (value, *members)]
    if name in RANGES:
        return any(r[0] == rank(operand)[0] and RANGES[name](r, rank(operand)) for r in ranks)
    return {
        "$eq": lambda: rank(operand) in ranks,
        "$ne": lambda: rank(operand) not in ranks,
        "$in": lambda: any(rank(item) in ranks for item in operand),
        "$nin": lambda: all(rank(item) not in ranks for item in operand),
        "$all": lambda: bool(operand) and all(rank(item) in ranks for item in operand),
        "$exists": lambda: (value is not MISSING) == operand,
        "$size": lambda: isinstance(value, list) and len(value) == operand,
        "$type": lambda: value is not MISSING and any(r[0] == TYPES[operand] for r in ranks),
        "$regex": lambda: any(r[0] == 2 and re.search(operand, r[1]) for r in ranks),
        "$not": lambda: not all(passes(value, *test) for test in operand.items()),
    }[name]()


def matches(doc, filter):
    def holds(key, spec):
        if key in ("$and", "$or", "$nor"):
            found = [matches(doc, part) for part in spec]
            return {"$and": all(found), "$or": any(found), "$nor": not any(found)}[key]
        if key == "$expr":
            [(name, (left, right))] = spec.items()
            return RANGES[name](rank(get(doc, left[1:])), rank(get(doc, right[1:])))
        return all(passes(get(doc, key), *test) for test in spec.items())

    return all(holds(*entry) for entry in filter.items())


def accumulated(name, values):
    present = [value for value in values if value is not MISSING]
    numbers = [value for value in present if rank(value)[0] == 1]
    valued = [value for value in present if value is not None]
    return {
        "$sum": sum(numbers),
        "$avg": sum(numbers) / len(numbers) if numbers else None,
        "$min": min(valued, key=rank, default=None),
        "$max": max(valued, key=rank, default=None),
        "$count": len(values),
        "$first": None if values[0] is MISSING else values[0],
        "$last": None if values[-1] is MISSING else values[-1],
        "$push": present,
        "$addToSet": [v for n, v in enumerate(present) if rank(v) not in map(rank, present[:n])],
    }[name]


def grouped(docs, spec):
    [(name, path)] = spec["a"].items()
    found = []
    for doc in sorted(docs, key=lambda doc: rank(get(doc, spec["_id"][1:]))):
        key = accumulated("$first", [get(doc, spec["_id"][1:])])
        if not found or rank(found[-1][0]) != rank(key):
            found.append((key, []))
        found[-1][1].append(get(doc, path[1:]))
    return [{"id": key, "a": accumulated(name, values)} for key, values in found]


def with_field(doc, name, value):
    return {key: item for key, item in {**doc, name: value}.items() if item is not MISSING}


def evaluate(docs, name, spec):
    if name == "$sort":
        for path, direction in reversed(spec.items()):
            docs = sorted(docs, key=lambda doc, p=path: rank(get(doc, p)), reverse=direction < 0)
        return docs
    if name == "$unwind":
        values = ((doc, get(doc, spec[1:])) for doc in docs)
        return [
            with_field(doc, spec[1:], item)
            for doc, value in values
            if rank(value) != (0,)
            for item in (value if isinstance(value, list) else [value])
        ]
    return {
        "$match": lambda: [doc for doc in docs if matches(doc, spec)],
        "$skip": lambda: docs[spec:],
        "$limit": lambda: docs[:spec],
        "$count": lambda: [{spec: len(docs)}],
        "$group": lambda: grouped(docs, spec),
        "$set": lambda: [with_field(doc, "b", get(doc, spec["b"][1:])) for doc in docs],
        "$project": lambda: [
            {key: item for key, item in doc.items() if spec.get(key, 0 in spec.values())}
            for doc in docs
        ],
    }[name]()


def some_value(rng):
    scalar = rng.choice(SCALARS * 2 + EXTREMES)
    return rng.choice([scalar, scalar, scalar, rng.sample(SCALARS, rng.randrange(4))])


def some_doc(rng, depth=0):
    doc = {name: some_value(rng) for name in "ab" if rng.random() < 0.85}
    return doc if depth else {**doc, "c": some_doc(rng, 1), "pad": "x" * rng.choice([0, 2000])}


def some_test(rng):
    tests = [{name: some_value(rng)} for name in ("$eq", "$ne", *RANGES)]
    tests += [{name: rng.sample(SCALARS, rng.randrange(3))} for name in ("$in", "$nin", "$all")]
    tests += [{"$exists": rng.random() < 0.5}, {"$size": rng.randrange(3)}]
    test = rng.choice([*tests, {"$type": rng.choice(list(TYPES))}, {"$regex": "^a.|B"}])
    return {"$not": test} if rng.random() < 0.2 else test


def some_filter(rng, depth=0):
    if depth < 2 and rng.random() < 0.3:
        return {rng.choice(["$and", "$or", "$nor"]): [some_filter(rng, depth + 1) for _ in "ab"]}
    if rng.random() < 0.1:
        return {"$expr": {rng.choice(list(RANGES)): [f"${p}" for p in rng.sample(PATHS, 2)]}}
    return {rng.choice(PATHS): some_test(rng)}


def some_stage(rng):
    path, other = (f"${path}" for path in rng.sample(PATHS, 2))
    names = ["$sum", "$avg", "$min", "$max", "$count", "$first", "$last", "$push", "$addToSet"]
    stages = [
        {"$match": some_filter(rng)},
        {"$sort": {path: rng.choice([1, -1]) for path in rng.sample(PATHS, 2)}},
        {"$group": {"_id": path, "a": {rng.choice(names): other}}},
        {"$skip": rng.randrange(9)},
        {"$limit": rng.randrange(30)},
        {"$count": "a"},
        {"$set": {"b": path}},
        {"$project": dict.fromkeys(rng.sample("abc", 2), rng.randrange(2))},
        {"$unwind": rng.choice(["$a", "$b"])},
    ]
    return rng.choices(stages, [8, 4, 4, 1, 2, 0.5, 1, 1, 2])[0]


@pytest.mark.long
def test_pipelines_agree_with_the_reference(home):
    rng = random.Random(11)
    docs = [some_doc(rng) for _ in range(40)]
    record_run(home.store, [effect(input=doc) for doc in docs])
    lifted = {"$project": {name: f"$input.{name}" for name in "abc"}}
    for _ in range(400):
        pipeline = [some_stage(rng) for _ in range(rng.randint(1, 4))]
        expected = [with_field(doc, "pad", MISSING) for doc in docs]
        for stage in pipeline:
            expected = evaluate(expected, *next(iter(stage.items())))
        found = run_query(home.places, [lifted, *pipeline])
        assert json.dumps(found, sort_keys=True) == json.dumps(expected, sort_keys=True), pipeline


def test_narrowing_by_columns_changes_no_result(home):
    rng = random.Random(12)
    ids = [record_run(home.store, [effect(n) for n in "abab"], name).id for name in "ab"]
    docs = run_query(home.places, [])
    values = [*ids, "a", "b", None, 1, 2, 2.5, True, 10**30, ["a"]]
    for _ in range(300):
        filter = {
            field: rng.choice(
                [{rng.choice(["$eq", "$ne", *RANGES]): rng.choice(values)}] * 3
                + [{"$in": rng.sample(values[:6], rng.randrange(3))}]
            )
            for field in rng.sample(
                ["runId", "program", "effect", "name", "seq"], rng.randint(1, 2)
            )
        }
        assert run_query(home.places, [{"$match": filter}]) == evaluate(docs, "$match", filter)


VOCABULARY = """
    $match $sort $skip $limit $count $project $set $unwind $group $expr $and $or $nor
    $not $in $all $size $type $exists $regex $options $cond $switch $ifNull $push $sum
    $date $literal $$ROOT $input.a $input.0 $seq input.a.0 a.b _id path unit day $ . (
    date includeArrayIndex preserveNullAndEmptyArrays
"""
WORDS = [*OPERATORS, *VOCABULARY.split()]


def mutated(rng, value):
    if isinstance(value, dict) and value and rng.random() < 0.85:
        key = rng.choice(list(value))
        if rng.random() < 0.15:
            return {rng.choice(WORDS) if name == key else name: v for name, v in value.items()}
        return {**value, key: mutated(rng, value[key])}
    if isinstance(value, list) and value and rng.random() < 0.85:
        at = rng.randrange(len(value))
        return [*value[:at], mutated(rng, value[at]), *value[at + 1 :]]
    junk = rng.choice([some_value(rng), rng.choice(WORDS), {}, {"$date": rng.choice(EXTREMES)}])
    return rng.choice([junk, junk, [value], {rng.choice(WORDS): value}, {rng.choice(WORDS): junk}])


def some_call(rng):
    name = rng.choice(list(OPERATORS))
    pool = ["$input.a", "$input.b", "month", "day", {"$date": 0}, 10**400, *EXTREMES, 3, "a"]
    operands = rng.choices(pool, k=min(3, OPERATORS[name].most))
    return {name: dict(zip(OPERATORS[name].names, operands, strict=False)) or operands}


@pytest.mark.long
def test_junk_is_answered_or_refused_and_nothing_else(home):
    rng, answered = random.Random(13), 0
    record_run(home.store, [effect(input=some_doc(rng)) for _ in range(6)])
    for _ in range(2500):
        unwind = {"path": "$input.a", "includeArrayIndex": "n", "preserveNullAndEmptyArrays": True}
        first = rng.choice([{"$set": {"a": some_call(rng)}}, {"$unwind": unwind}, some_stage(rng)])
        pipeline = [first, some_stage(rng)]
        for _ in range(rng.randrange(3)):
            pipeline = mutated(rng, pipeline)
        try:
            found = run_query(home.places, pipeline)
        except QueryError:
            continue
        assert all(isinstance(row, dict) for row in found)
        answered += 1
    assert 500 < answered < 2000
