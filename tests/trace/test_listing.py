import random
import time
from contextlib import suppress

import pytest

from anyruntime.model.errors import UsageError
from anyruntime.store.listing import SORTS, RunFilter, count, page, parse_filter
from anyruntime.store.runs import select_runs
from tests.support.home import COMMAND
from tests.support.recorded import effect, record_run, steps
from tests.support.tmux import Tmux

ALL = RunFilter()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "triage.py 100%.py live.py"),
        ("status:parked program:triage cost>0.10", "triage.py"),
        ("status:p,run", "triage.py live.py"),
        ("status: cost> age< program: cost>.", "triage.py 100%.py live.py"),
        ("writes>0", "live.py"),
        ("effects<1 duration>=5s duration<1m", "triage.py"),
        ("duration>1h", "live.py"),
        ("age>2d", "100%.py"),
        ("age<2d origin:fork", "triage.py"),
        ("ÉTÉ", "triage.py"),
        ('title:"été [1]', "triage.py"),
        ("%", "100%.py"),
        ("* ?", ""),
        ("';--", ""),
    ],
)
def test_filters(home, text, expected):
    store, now = home.store, time.time()
    record_run(store, [], "100%.py")
    write = effect(**{"class": "mutate"})
    record_run(store, [write], "live.py", started_at=now - 7200, status="running", writes=0)
    columns = {"status": "parked", "cost": 0.2, "duration_ms": 5000, "title": "L'été [1]"}
    record_run(store, [], "triage.py", "fork", now, **columns)
    found = page(store, parse_filter(text), limit=9)
    assert {run.program for run in found} == set(expected.split())
    assert count(store, parse_filter(text)) == len(found)


@pytest.mark.parametrize("text", ["colour:red", "status:x", "cost>a", "age<2y", "id>3", "x" * 501])
def test_a_wrong_term_is_refused(text):
    with pytest.raises(UsageError):
        parse_filter(text)


def test_each_stage_of_typing_a_filter_is_accepted(home):
    text = 'status:parked cost>=$0.10 duration>500ms age<2d origin:fork title:"a b"'
    for end in range(len(text) + 1):
        assert page(home.store, parse_filter(text[:end]), limit=1) == []


@pytest.mark.parametrize("sort", SORTS)
@pytest.mark.parametrize("descending", [True, False])
def test_pages_tile_the_list_in_both_directions(home, sort, descending):
    store, rng = home.store, random.Random(1)
    for _ in range(23):
        columns = {name: rng.randrange(3) for name in ("duration_ms", "effects", "writes", "cost")}
        columns["status"] = rng.choice(["ok", "error", "running"])
        record_run(store, [effect()] * 5, rng.choice("ab"), started_at=rng.randrange(4), **columns)
    order = "DESC" if descending else "ASC"
    expected = [run.no for run in select_runs(store, order=f"{SORTS[sort]} {order}, no {order}")]
    down = page(store, ALL, sort, descending, limit=4)
    up = page(store, ALL, sort, descending, last=True, limit=4)
    for _ in range(6):
        down += page(store, ALL, sort, descending, after=down[-1], limit=4)
        up[:0] = page(store, ALL, sort, descending, before=up[0], limit=4)
    assert [run.no for run in down] == [run.no for run in up] == expected


def test_a_page_of_50_000_runs_costs_what_one_of_50_does(home):
    store = home.store

    def costs(total):
        store.execute("DELETE FROM runs")
        store.execute(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) "
            "INSERT INTO runs (id, program, origin, status, started_at, header) "
            "SELECT 'run_' || i, 'a.py', 'live', 'ok', i, '{}' FROM n",
            (total,),
        )
        [middle] = select_runs(store, "id = ?", f"run_{total // 2}")
        return [
            steps(store, lambda s=sort, p=place, f=filter: page(store, f, s, limit=20, **p))
            for sort in SORTS
            for place in ({}, {"last": True}, {"after": middle}, {"before": middle})
            for filter in (ALL, parse_filter("status:ok"))
        ]

    assert all(many <= few * 1.1 for few, many in zip(costs(50), costs(50_000), strict=True))
    assert count(store, ALL) == 1000


def test_the_command(home):
    assert home.json("trace", "ls", "--json") == []
    record_run(home.store, [], "old.py", started_at=1)
    record_run(home.store, [], "\x1b[2J.py", status="parked", parent="run_p")
    [row] = home.json("trace", "ls", "--json", "--limit", "1")
    assert (row["status"], row["parent"], row["writes"], row["turns"]) == ("parked", "run_p", 0, 0)
    listed = home.cli("trace", "ls", "status:parked").stdout
    assert "\\x1b[2J.py" in listed
    assert "old.py" not in listed
    assert home.cli("trace", "ls", "cost>lots").returncode == 2


def test_any_filter_is_answered_or_refused(home):
    home.value("pass")
    chance = random.Random(3)
    pieces = ["status", "program", "origin", "cost", "age", "duration", "ok", "waiting"]
    pieces += ["1e9", "9", "d", "ms", "é"]
    pieces += [*":<>=,.$\"' *?[]%\\\0\ud800", "9" * 400]
    answered = 0
    for _ in range(3000):
        with suppress(UsageError):
            chosen = parse_filter("".join(chance.choices(pieces, k=chance.randint(1, 6))))
            assert len(page(home.store, chosen, limit=5)) <= 1
            answered += 1
    assert answered > 1000


def test_ls_fits_its_rows_to_a_terminal(home):
    run = home.json("run", home.write("a_script_with_quite_a_long_name.py", "print(1)"))["traceRef"]
    with Tmux([*COMMAND, "ls"]) as terminal:
        heading, row, ending = terminal.wait_for("exit=").strip().splitlines()
    assert "WRITES" in heading and row.startswith(run) and ending == "exit=0"
    assert "TOOK" in home.cli("ls").stdout and "TOOK" not in heading
