"""anyrt's first traces: any id, no spans, a model call as an effect, a record after each cell."""

import pytest

from anyruntime.analysis.stats import run_stats
from tests.support.exports import as_text, exported, parsed
from tests.support.steps import program


def effect(name, cell, output):
    fields = {"input": {}, "key": "sha256:0", "output": output, "error": None}
    return {"kind": "effect", "effect": name, "cell": cell, **fields, "meta": {"class": "read"}}


def turn(tokens_in, tokens_out, stop):
    return effect("llm.chat", None, {"stop": stop, "usage": {"in": tokens_in, "out": tokens_out}})


CELL_END = {"kind": "cell", "cell": "cell_001", "ok": True, "error": None, "interrupted": False}
RECORDS = [
    turn(100, 20, "tool"),
    effect("time.now", "cell_001", {"epoch": 1}),
    effect("uuid4", "cell_001", {"hex": "a"}),
    CELL_END,
    turn(150, 5, "done"),
]


def imported(home, records):
    header = {"kind": "header", "schema": 2, "run": {"id": "golden-conv", "program": "agent@v1"}}
    lines = [header, *({**record, "seq": seq} for seq, record in enumerate(records, 1))]
    done = home.cli("trace", "import", "-", input=as_text(lines))
    assert done.stdout == "golden-conv\n", done.stderr
    assert parsed(exported(home.store, home.find("golden-conv"))) == lines
    return home.find("golden-conv")


@pytest.mark.parametrize("length", [4, 5])
def test_a_cell_record_closes_only_its_cell(home, length):
    assert imported(home, RECORDS[:length]).status == "incomplete"
    assert "uuid4" in home.cli("trace", "show", "golden-conv", "--json").stdout


def test_each_model_call_is_a_turn_and_a_cell_has_its_effects(home):
    stats = run_stats(home.store, imported(home, RECORDS))
    turns = [(t["in"], t["out"], t["stop"], t["cells"], t["effects"]) for t in stats["turns"]]
    assert turns == [(100, 20, "tool", 1, 3), (150, 5, "done", 0, 1)]
    body = "return [row['effect'] for row in effects.of('cell_001', run='golden-conv')]"
    assert home.value(program(body)) == ["time.now", "uuid4"]


def test_an_unknown_cell_or_span_has_no_effects(home):
    body = (
        "subcell('now()', 'c1'); return effects.of('c1'), effects.of('c9'), effects.of(span='s9')"
    )
    assert home.value(program(body)) == [[], [], []]
