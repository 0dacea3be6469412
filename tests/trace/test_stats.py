from anyruntime.analysis.stats import run_row, run_stats
from tests.support.recorded import closing, effect, record_run, span


def call(cost, stop="done", **meta):
    usage = {"in": 10, "out": 2, "cacheRead": 3, "cacheWrite": 1, "model": "m", "stop": stop}
    return effect("http.post", usage={**usage, "costUsd": cost}, durMs=5, **meta)


def test_turns_and_calls_outside_them(home):
    claimed = {"usage": {"in": 999, "costUsd": 9}}
    records = [
        call(1.0),
        *span("llm.chat", call(0.25, "tool"), output=claimed, durMs=20),
        *span("cell", effect(), *span("llm.chat", call(0.25), durMs=7)),
        *span("llm.chat", call(0.5), durMs=30),
        closing(),
    ]
    run = record_run(home.store, records)
    stats = run_stats(home.store, run)
    assert stats["turns"][0] == {
        "stop": "tool",
        "in": 20,
        "out": 4,
        "cacheRead": 6,
        "cacheWrite": 2,
        "cells": 1,
        "effects": 3,
        "llmMs": 27,
        "costUsd": 0.5,
    }
    total = stats["total"]
    assert (total["in"], total["effects"], total["llmMs"], total["stop"]) == (40, 4, 62, "done")
    assert total["costUsd"] == run.totals.cost == 2.0
    assert (stats["run"]["model"], stats["run"]["priced"], stats["run"]["fuel"]) == ("m", True, 7)
    assert run_row(home.store, run)["turns"] == 2


def test_an_unpriced_model_is_never_free(home):
    record_run(home.store, [*span("llm.chat", call(0.5)), *span("llm.chat", call(None))])
    stats = home.json("trace", "stats", "last", "--json")
    assert [turn["costUsd"] for turn in stats["turns"]] == [0.5, None]
    assert (stats["total"]["costUsd"], stats["run"]["priced"]) == (None, False)
    total = home.cli("trace", "stats", "last").stdout.splitlines()[-1]
    assert "unknown" in total
    assert "$" not in total


def test_a_served_call_costs_nothing(home):
    run = record_run(home.store, span("llm.chat", call(0.5, mocked=True)))
    total = run_stats(home.store, run)["total"]
    assert (total["in"], total["costUsd"]) == (10, 0)


def test_a_span_s_own_usage_counts_only_in_an_import_that_has_no_other(home):
    output = {"text": "long " * 900, "stop": "done", "usage": {"in": 7, "out": "junk"}}
    request = effect("http.post", {"json": {"model": "old"}})
    records = span("llm.chat", request, output=output)
    stats = run_stats(home.store, record_run(home.store, records, origin="import"))
    assert (stats["total"]["in"], stats["total"]["out"], stats["total"]["stop"]) == (7, 0, "done")
    assert (stats["run"]["model"], stats["run"]["priced"]) == ("old", False)
    assert run_stats(home.store, record_run(home.store, records))["total"]["in"] == 0
    measured = record_run(home.store, span("llm.chat", call(1), output=output), origin="import")
    assert run_stats(home.store, measured)["total"]["in"] == 10
