import os
import random
import sqlite3
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from anyruntime.model.errors import UsageError
from anyruntime.model.values import dumps
from anyruntime.places import Places
from anyruntime.store import chunks, runs, schema
from anyruntime.store.database import Store
from tests.support.home import COMMAND
from tests.support.tmux import Tmux


def test_many_connections_may_be_the_first(tmp_path):
    together = threading.Barrier(8)

    def open_store(places):
        together.wait()
        with Store(places) as store:
            store.remember("opened", True)
            return store.setting("digest_key")

    with ThreadPoolExecutor(8) as pool:
        for attempt in range(10):
            assert len(set(pool.map(open_store, [Places.find(tmp_path / str(attempt))] * 8))) == 1


def test_many_runs_start_at_once_on_an_empty_home(home):
    home.write("agent.py", "for n in range(50): print(uuid4())")
    processes = [home.start("run", "agent.py") for _ in range(6)]
    for process in processes:
        errors = process.communicate()[1]
        assert process.returncode == 0, errors
    assert [len(home.effects("uuid4", run.id)) for run in runs.select_runs(home.store)] == [50] * 6


@pytest.mark.long
def test_consoles_and_writing_runs_share_a_store_from_its_first_moment(home, server):
    home.allow("http.post")
    home.write("agent.py", f"for n in range(30): http.post({server.url!r}, json=n)")
    embedding, watching = [*COMMAND, "run", "agent.py"], COMMAND
    with Tmux(embedding) as first, Tmux(embedding) as second, Tmux(watching) as third:
        processes = [home.start("run", "agent.py") for _ in range(3)]
        for process in processes:
            errors = process.communicate()[1]
            assert process.returncode == 0, errors
        screens = [first.wait_for("✓ ok"), second.wait_for("✓ ok"), third.wait_for("5 runs")]
    assert len(server.writes) == 150 and "locked" not in "".join(screens)


def test_a_newer_store_is_refused_untouched(home):
    with Store(home.places) as store:
        store.execute(f"PRAGMA user_version = {schema.VERSION + 1}")
    before = home.stored_bytes()
    done = home.cli("run", home.write("agent.py", "pass"))
    assert done.returncode == 2 and "newer anyconsole" in done.stderr
    assert home.stored_bytes() == before


def test_a_damaged_store_is_refused_untouched(home):
    home.places.store.write_bytes(b"not a database" * 100)
    with pytest.raises(UsageError, match="cannot open the store"):
        Store(home.places)
    assert home.places.store.read_bytes() == b"not a database" * 100


def test_the_store_is_its_owners_alone(home):
    home.run("blob.from_bytes('a')")
    files = [*home.places.data.glob("store.db*"), *home.places.blobs.iterdir()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}


def test_a_failed_transaction_leaves_nothing(home):
    with pytest.raises(KeyError), home.store.transaction(durable=True):
        home.store.remember("half", 1)
        raise KeyError
    assert home.store.setting("half") is None


def test_a_durable_commit_syncs_the_log_and_a_plain_one_does_not(home, monkeypatch):
    store, synced = home.store, []
    monkeypatch.setattr(
        "anyruntime.store.database.sync_file",
        lambda descriptor, **_: synced.append((os.fstat(descriptor).st_ino, store.setting("key"))),
    )
    for durable in (False, True, False):
        with store.transaction(durable=durable):
            store.remember("key", durable)
    assert synced == [(os.stat(f"{home.places.store}-wal").st_ino, True)]


def test_reading_does_not_wait_for_a_writer(home):
    run_id = home.run("pass").run_id
    with closing(sqlite3.connect(home.places.store, isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        with Store(home.places) as reader:
            assert runs.find_run(reader, run_id[4:9]).id == run_id


def test_a_repeated_history_is_stored_about_once(home):
    chance, history, writer = random.Random(1), [], chunks.ChunkWriter(home.store, 1)
    for _ in range(100):
        history.append({"role": "user", "content": chance.randbytes(300).hex() + "é"})
        assert chunks.unpack(home.store, writer.pack(dumps(history))) == dumps(history)
    (stored,) = home.store.execute("SELECT sum(length(data)) FROM chunks").fetchone()
    assert stored < 5 * len(dumps(history))
