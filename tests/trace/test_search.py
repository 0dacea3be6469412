import json
import random
import sqlite3
from contextlib import closing as closed

import pytest

from anyruntime.analysis import search as searching
from anyruntime.analysis.search import catch_up, search
from anyruntime.store.journal import Journal
from anyruntime.store.records import Records
from anyruntime.store.search_index import forget
from tests.support.recorded import closing, effect, record_run


def seqs(store, text, **options):
    assert catch_up(store)
    return [hit.row.seq for hit in search(store, text, **options)]


@pytest.mark.parametrize(
    ("stored", "text", "is_found"),
    [
        ("https://api.github.com/repos/a/b?x=1", "github.com/repos/a", True),
        ("https://api.github.com/repos/a/b", "github.com/a", False),
        ("/etc/my_app/config.toml", "my_app/conf", True),
        ("C:\\new\\table.txt", "C:\\new\\table", True),
        ("To: Ana.B@Example.org", "ana.b@example.org", True),
        ("ana@other.org, bob@example.org", "ana@example.org", False),
        ("line one\ninvoices due", "due INVOIC", True),
        ("invoices", "invoices overdue", False),
        ("Crème brûlée, Straße, Łódź", "creme BRULEE strasse lodz", True),
        ("cafe\u0301", "café", True),
        ("明日は東京都で会議", "京都", True),
        ("東の京", "東京", False),
        ("회의록을 보냄", "회의", True),
        ("Привет", "прив", True),
        ("shipped 🚀", "🚀", True),
        (json.dumps({"body": "hello\nZoë"}), "zoe", True),
        ("a NOT b", 'a NOT "b* (', True),
        ("alpha", "alpha OR beta", False),
        ("alpha", "text:alpha", False),
        ("alpha", '" * -', False),
    ],
)
def test_what_people_type(home, stored, text, is_found):
    record_run(home.store, [effect("x", output=stored)])
    assert seqs(home.store, text) == [1] * is_found


def test_no_text_is_syntax(home):
    record_run(home.store, [effect(output="plain")])
    catch_up(home.store)
    rng = random.Random(3)
    pieces = [*"\"'*^():{}+-,\\\0 é東\udcff", "AND", "NEAR", "NOT"]
    for _ in range(200):
        assert search(home.store, "".join(rng.choices(pieces, k=6))) == []


def test_newest_first_within_a_limit_or_a_run(home):
    old, new = (record_run(home.store, [effect(output="needle")] * 2) for _ in range(2))
    catch_up(home.store)
    hits = search(home.store, "needle", limit=3)
    assert [(h.run.no, h.row.seq) for h in hits] == [(new.no, 2), (new.no, 1), (old.no, 2)]
    assert {hit.run.no for hit in search(home.store, "needle", run_no=old.no)} == {old.no}


def test_a_large_value_is_searched_up_to_the_bound(home, monkeypatch):
    monkeypatch.setattr(searching, "VALUE_BYTES", 300_000)
    filler = ["".join(f"ﬁé {n}\n" for n in range(at, at + 15_000)) for at in (0, 20_000, 40_000)]
    record_run(home.store, [effect(output=f"{filler[0]} Needle {filler[1]}{filler[2]} beyond")])
    assert seqs(home.store, "beyond") == []
    [hit] = search(home.store, "needle")
    assert "14999 Needle" in hit.snippet
    assert len(hit.snippet) < 200


def test_a_repeated_history_is_indexed_once_but_each_write_is_found(home):
    rng = random.Random(5)
    said = [{"text": f"turn{n}x {rng.randbytes(400).hex()}"} for n in range(150)]
    record_run(home.store, [effect("http.post", said[:n]) for n in range(1, 151)])
    assert 21 in seqs(home.store, "turn20x")
    with closed(sqlite3.connect(home.places.data / "search.db")) as index:
        [(size,)] = index.execute("SELECT sum(length(text)) FROM passages")
    assert size < 6 * len(json.dumps(said))
    run = record_run(home.store, [effect("http.post", said[:9], **{"class": "mutate"})] * 2)
    assert seqs(home.store, "turn3x", run_no=run.no) == [2, 1]


def test_closing_records_are_superseded_on_resume(home):
    store = home.store
    run = record_run(store, [effect(output="kept"), closing("parked", "stale " * 500)])
    assert seqs(store, "stale") == [2]
    journal = Journal(store, run.no)
    journal.continue_after(Records(store, run.no).last_before_closing())
    journal.append_record(effect(output="fresh"))
    assert (seqs(store, "stale"), seqs(store, "fresh"), seqs(store, "kept")) == ([], [2], [1])
    journal.append_record(closing("ok", "stale " * 500))
    assert seqs(store, "stale") == [3]


def test_it_stops_goes_on_and_never_writes_to_the_store(home, monkeypatch):
    monkeypatch.setattr(searching, "_TRANSACTION_SECONDS", 0)
    store, reports = home.store, []
    record_run(store, [*[effect(output="needle")] * 9, closing()])
    store.execute("PRAGMA query_only = ON")
    assert not catch_up(store, lambda: len(reports) == 3, lambda *report: reports.append(report))
    assert len(search(store, "needle")) == 3
    assert len(seqs(store, "needle")) == 9


def test_several_processes_index_at_once(home):
    for _ in range(4):
        record_run(home.store, [effect(output=f"needle {n}") for n in range(1500)])
    started = [home.start("trace", "search", "needle", "1499", "--json") for _ in range(3)]
    assert [len(json.loads(process.communicate()[0])) for process in started] == [4] * 3


@pytest.mark.parametrize("harm", ["forget", "junk", "version", "another store"])
def test_the_index_is_private_and_rebuilt(home, harm):
    store, path = home.store, home.places.data / "search.db"
    record_run(store, [effect(output="needle"), closing()])
    catch_up(store)
    if harm == "forget":
        forget(home.places)
        assert not list(home.places.data.glob("search.db*"))
    elif harm == "junk":
        path.write_bytes(b"junk" * 2000)
    elif harm == "version":
        with closed(sqlite3.connect(path)) as index:
            index.executescript("DROP TABLE passages; PRAGMA user_version = 1")
    else:
        store.execute("UPDATE runs SET id = 'run_other'")
        store.execute("""UPDATE records SET output = '"needle too"' WHERE seq = 2""")
    assert seqs(store, "needle") == ([2, 1] if harm == "another store" else [1])
    assert path.stat().st_mode & 0o077 == 0
