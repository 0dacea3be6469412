import pytest

PAST = """
    @span("cell")
    def model_cell(cell, preview):
        now()
        save()

    @span("save", kind="mutator")
    def save():
        effect("config.set", {"key": "k", "value": "v" * 5000})

    def main(args):
        print("hello")
        model_cell("c1", "x" * 3000)
        try:
            effect("config.get", {"key": "unset"})
        except EffectError:
            pass
        return [effects.of(), effects.of(all=True), effects.of("main"), effects.of("c1")]
"""


def names(rows):
    return [row.get("effect") or row["name"] for row in rows]


def test_this_run_and_a_past_one(home):
    home.allow("config.set")
    notable, everything, main, cell = home.value(PAST)
    assert names(notable) == ["cell", "config.get"]
    assert notable[1]["error"] == "ConfigError"
    assert names(everything)[:2] == names(main)[:2] == ["kernel.boot", "runtime.get"]
    assert "" not in names(main)
    assert names(cell) == ["time.now", "save"]
    assert cell[1] == {
        "seq": cell[1]["seq"],
        "span": "s2",
        "name": "save",
        "kind": "mutator",
        "ok": True,
        "class": "mutate",
        "mutations": 1,
        "effects": 1,
        "mocked": 0,
        "mockedSpan": False,
        "error": None,
    }
    past = home.find().id
    write, record, stats, counts = home.value(f"""
        def main(args):
            [write] = effects.of(span="s2", run="{past}")
            counts = effects.query([
                {{"$match": {{"runId": "{past}", "meta.class": "mutate"}}}},
                {{"$group": {{"_id": "$effect", "n": {{"$sum": 1}}}}}},
            ])
            return write, effects.get(write["seq"], run="{past}"), effects.stats("{past}"), counts
    """)
    assert write == {
        "seq": record["seq"],
        "effect": "config.set",
        "class": "mutate",
        "span": "s2",
        "mocked": False,
        "unmatched": False,
        "error": None,
    }
    assert record["input"] == {"key": "k", "value": "v" * 5000}
    assert (stats["run"]["status"], stats["turns"]) == ("ok", [])
    assert counts == [{"id": "config.set", "n": 1}]


def test_finding_runs_and_replaying_what_was_found(home):
    home.run("def main(args): raise ValueError('no')")
    failed = home.find().id
    found = home.value("""
        def main(args):
            return [
                effects.runs("gent.p"),
                effects.runs("a.ent"),
                effects.runs(filter={"status": "FAILED", "tokens.in": 0}),
                effects.runs(sort=["-costUsd", "startedAt"], limit=1),
                effects.runs(limit=0),
            ]
    """)
    assert [[run["status"] for run in runs] for runs in found] == [
        *(["incomplete", "FAILED"], [], ["FAILED"], ["FAILED"], ["incomplete", "FAILED"])
    ]
    assert (found[2][0]["id"], found[2][0]["errorType"]) == (failed, "ValueError")
    assert home.replay().value == found


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("effects.of(run='last')", "ValueError"),
        ("effects.stats('run_0')", "KeyError"),
        ("effects.get(10**30)", "KeyError"),
        ("effects.get('1')", "TypeError"),
        ("effects.runs(filter=3)", "ValueError"),
        ("effects.query([{'$facet': {}}])", "ValueError: the stage $facet"),
    ],
)
def test_errors_are_typed(home, call, expected):
    caught = home.value(f"""
        def main(args):
            try:
                {call}
            except EffectError as error:
                return str(error)
    """)
    assert caught.startswith(expected)


def test_the_run_s_time_limit_ends_a_query(home):
    source = """
        def main(args):
            print("a" * 80 + "!")
            effects.query([{"$match": {"text": {"$regex": "(a+)+$"}}}])
    """
    assert "Time" in home.run(source, timeout=1).error["type"]
    assert home.effects("trace.query") == []
