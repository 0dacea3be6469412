import random
import subprocess

import pytest

from anyconsole.ui.widgets.trace_tree import TreeWalk
from anyruntime.client.traces import Trace
from tests.support import control
from tests.support.console import WIDE, console
from tests.support.programs import require
from tests.support.server import Reply


@pytest.fixture
def past(home, server):
    home.allow("http.post")
    server.routes["/items"] = {"items": [{"name": "needle", "tags": {"deep": {"er": 1}}}]}
    server.routes["/broken"] = Reply("no", 503)
    server.routes["/file"] = b"\x00\x01"
    run_id = home.run(f"""
    @span("outer", kind="getter")
    def outer():
        http.get("{server.url}/items")
        with span("inner"):
            http.post("{server.url}/write?x=[1]", headers={{"Authorization": "Bearer hunter2222"}},
                      body="it's\\n$(x)")
        http.get("{server.url}/broken")
    outer()
    http.get("{server.url}/file")
    raise ValueError("the end")
    """).run_id
    return lambda size=WIDE: console(home.places, run_id=run_id, size=size)


async def test_spans_fold_and_sum_up(past):
    async with past() as ui:
        await ui.see("▾ outer", "! getter writes 1 write", "○ GET", "◆ POST", "rule policy.toml #1")
        await ui.type("#4")
        await ui.press("enter")
        await ui.be_at("▾ outer")
        await ui.press("space")
        await ui.see("▸ outer", "3 calls · 1 write")
        assert "◆ POST" not in ui.text
        await ui.press("l", "j", "j", "j", "h")
        await ui.be_at("▾ inner")
        await ui.press("z")
        await ui.be_at("▸ outer")
        await ui.press("w")
        await ui.be_at("◆ POST")


@pytest.mark.long
async def test_filters_jumps_and_search(past):
    async with past() as ui:
        await ui.see("ValueError: the end")
        await ui.press("g", "x")
        await ui.be_at("/broken")
        await ui.press("o")
        await ui.see("Writes only")
        assert "○ GET" not in ui.text
        await ui.press("o")
        await ui.see("Errors only", "503")
        await ui.press("escape")
        await ui.type("/needle")
        await ui.press("enter")
        await ui.see("Matches for needle (1)")
        await ui.press("escape")
        await ui.see("▾ outer")
        await ui.be_at("/items")
        await ui.type("#999")
        await ui.press("enter")
        await ui.hear("no record #999")


async def test_details_fit_the_record(past):
    async with past() as ui:
        await ui.see("Summary", 'raise ValueError("the end")', "Receipt", "changed")
        await ui.type("#5")
        await ui.press("enter")
        await ui.see("Response 200", 'name: "needle"', "▸ tags: {1}")
        await ui.press("enter")
        while "tags" not in ui.app.screen.detail.selected.pieces[1][0]:
            await ui.press("j")
        await ui.press("space")
        await ui.see("deep: {1}")
        await ui.press("k", "c")
        assert ui.app.clipboard == "needle"
        await ui.press("escape", "w")
        await ui.see("rule policy.toml #1: allow http.post")


async def test_a_request_copied_as_curl_sends_the_same_but_no_secret(past, server):
    async with past() as ui:
        await ui.see("◆ POST")
        await ui.press("w", "C")
        command = ui.app.clipboard
    require("curl")
    subprocess.run(["bash", "-c", command], check=True, capture_output=True)
    original, copy = server.writes
    assert (copy.target, copy.body) == (original.target, original.body)
    assert copy.headers["Authorization"] == "***"


async def test_a_blob_and_an_export_are_saved_but_overwrite_nothing(home, past):
    async with past() as ui:
        await ui.see("/file")
        await ui.press("k")
        await ui.see("blob · 2 B")
        for heard in ("Saved", "File exists"):
            await ui.press("D", "enter")
            await ui.hear(heard)
        await ui.press("E", "enter")
        await ui.hear(".jsonl")
    assert [path.read_bytes() for path in home.workspace.glob("blob-*")] == [b"\x00\x01"]
    exported = (home.workspace / f"{home.find().id}.jsonl").read_text()
    assert exported == home.cli("trace", "export", "last").stdout


async def test_replay_and_fork_from_a_row(home, server, past):
    async with past() as ui:
        await ui.see("◆ POST")
        hits = len(server.hits)
        await ui.press("P")
        await ui.see("· replay ·", "✗ error")
        assert len(server.hits) == hits
        await ui.press("escape")
        await ui.lose("· replay ·")
        await ui.press("w", "F", "enter")
        await ui.see("· fork ·", "Held", "made this same write at #7")
    assert len(server.writes) == 1


async def test_following_pauses_and_counts_what_is_new(home, running):
    source = "while not any(m['kind'] == 'break' for m in mailbox.drain(wait=True)): print('got')"
    async with running(source) as ui:
        await ui.see("Nothing but upkeep")
        await ui.press(".")
        await ui.see("module.resolve", "following")
        await ui.press("k")
        await ui.type("mhello")
        await ui.press("enter")
        await ui.see("› got", "2 new")
        await ui.be_at("runtime.get")
        await ui.press("f")
        await ui.be_at("› got")
        await ui.press("S")
        await ui.see("✓ ok")


async def test_the_stop_key_ends_an_endless_loop(home, running):
    async with running("with span('spin'):\n    while True: pass") as ui:
        await ui.see("spin")
        await ui.press("s")
        await ui.see("■ interrupted")
    assert home.records()[-1]["error"]["type"] == "Interrupted"


async def test_the_mouse_selects_and_folds(past):
    async with past() as ui:
        await ui.see("▾ outer")
        await ui.pilot.click("#tree", offset=(10, 0), times=2)
        await ui.be_at("▸ outer")


@pytest.mark.long
async def test_a_large_deep_trace_loads_on_demand_and_ends_in_its_card(home, server, running):
    server.routes["/big"] = "x" * 10_000_000
    source = f"""
    http.get("{server.url}/big")
    for _ in range(3000): now()
    for level in range(200): effect("span.begin", {{"name": f"level {{level}}"}})
    http.post("{server.url}/send")
    """
    async with running(source, size=WIDE) as ui:
        await ui.see("Held", "level 199", "held after #3,204")
        await ui.press("g")
        await ui.see("▸ Contents 10.0 MB")
        control.deny(home.store, home.pending()[0])
        await ui.see("✗ error")


def test_walking_the_tree_in_steps_drops_no_row_whatever_is_folded(home):
    home.run("""
    import random
    random.seed(1)
    depth = 0
    for _ in range(300):
        step = random.choice("bbeep")
        if step == "b":
            effect("span.begin", {"name": "s"}); depth += 1
        elif step == "e" and depth:
            failure = random.choice([None, {"type": "E", "message": ""}])
            effect("span.end", {"ok": not failure, "error": failure}); depth -= 1
        else:
            print("x")
    """)
    trace, chance = Trace(home.store, home.find()), random.Random(2)
    rows = list(trace)
    for _ in range(20):
        walk = TreeWalk(trace)
        walk.shows_upkeep = chance.random() < 0.5
        folded = [row for row in rows if row.kind == "begin" and chance.random() < 0.1]
        for span in folded:
            walk.set_folded(span.seq, True)
        expected = [
            row.seq
            for row in rows
            if not any(span.seq < row.seq <= span.pair for span in folded)
            and (row.kind != "effect" or walk.shows_upkeep)
            and (row.kind != "end" or (row.error and row.error.type == "E"))
        ]
        down, up = [], []
        while page := walk.after(down[-1] if down else None, chance.randint(1, 9)):
            down += page
        while page := walk.before(up[0] if up else None, chance.randint(1, 9)):
            up = page + up
        assert [row.seq for row in down] == [row.seq for row in up] == expected
