import os
import time

import pytest

from anyruntime.store import pruning, runs
from tests.support import control
from tests.support.home import eventually

BULKY = """
    import random
    def main(args):
        blob.from_bytes(b"shared"), blob.from_bytes(args["own"])
        print("the same in every run " * 200)
        return args["own"] + random.randbytes(200_000).hex()
"""


def left(home):
    return {run.id for run in runs.select_runs(home.store)}


def test_pruning_frees_what_only_the_old_run_used(home):
    old, new = (home.run(BULKY, args={"own": own}) for own in ("old-canary", "new"))
    assert home.json("trace", "search", "canary", "--json")
    assert "Would prune 1 run" in home.cli("trace", "prune", "--keep", 1, "--dry-run").stdout
    assert left(home) == {old.run_id, new.run_id}
    records, before = home.records(), len(home.stored_bytes())
    assert [run["id"] for run in home.json("trace", "prune", "--keep", 1, "--json")] == [old.run_id]
    assert left(home) == {new.run_id} and home.records() == records
    assert {path.read_bytes() for path in home.places.blobs.iterdir()} == {b"shared", b"new"}
    assert len(home.stored_bytes()) < before - 200_000 and b"canary" not in home.stored_bytes()


def test_age_counts_from_the_end_and_nothing_is_left_behind(home, server):
    home.run(f"blob.from_bytes('x' * 9); print('y' * 9999); http.post('{server.url}')")
    control.send(home.store, home.find(), "never read")
    control.stop(home.store, home.find(), hard=True)
    runs.update_run(home.store, home.find().no, started_at=time.time() - 9000)
    assert pruning.prunable(home.store, older_than=3600) == []
    runs.update_run(home.store, home.find().no, ended_at=time.time() - 8000)
    assert "Pruned 0 runs" in home.cli("trace", "prune", "--older-than", "3h").stdout
    assert "Pruned 1 run" in home.cli("trace", "prune", "--older-than", "2h").stdout
    for table in ("runs", "records", "chunks", "run_chunks", "run_blobs", "holds", "mail"):
        assert home.store.execute(f"SELECT * FROM {table}").fetchall() == []


@pytest.mark.long
def test_unfinished_business_is_spared(home, server):
    program = f"http.put('{server.url}')"
    parent = home.run(program, control.approve).run_id
    parked = home.fork(2, program="agent.py").run_id
    finished = home.run("pass").run_id
    home.allow("http.post")
    server.routes["/pay"] = server.stall
    path = home.write("pay.py", f"http.post('{server.url}/pay')")
    crashed = home.start("run", path)
    eventually(lambda: len(server.writes) == 2)
    crashed.kill()
    crashed.wait()
    uncertain = home.find().id
    home.start("run", path)
    eventually(lambda: len(server.writes) == 3)
    live = home.find().id
    fresh, stale = (
        home.store.blobs.path(home.store.blobs.put([data], "x/y")["__blob"])
        for data in (b"1", b"2")
    )
    os.utime(stale, (0, 0))
    gone = pruning.prune(home.store, pruning.prunable(home.store, keep=0)).runs
    assert [run.id for run in gone] == [finished]
    assert left(home) == {parent, parked, uncertain, live}
    assert fresh.exists() and not stale.exists()
    assert pruning.prune(home.store, runs.select_runs(home.store)).runs == []


def test_prune_needs_to_be_told_what(home):
    home.run("pass")
    for options in ([], ["--older-than", "30"], ["--keep", "-1"]):
        assert home.cli("trace", "prune", *options).returncode == 2
    assert len(left(home)) == 1
