"""A write's outcome is one field, whoever recorded it and however its JSON is laid out."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from anyruntime.analysis.exporting import export_lines
from anyruntime.analysis.importing import import_file
from anyruntime.store import ledger, schema
from anyruntime.store.records import Records
from tests.support.recorded import steps
from tests.support.server import DROP, Reply
from tests.support.steps import deny, program, rule

EXPECTED = ["changed", "failed", "unknown", "unknown", "refused"]


def run_one_of_each(home, server):
    home.policy(rule("http.post", "allow") + rule("http.post", "ask", 'path = { eq = "/no" }'))
    server.routes.update({"/404": Reply("x" * 5000, 404), "/502": Reply(status=502), "/lost": DROP})
    body = "for path in ('ok', '404', '502', 'lost', 'no'): attempt(http.post, f'{U}/{path}')"
    home.run(program(body, U=server.url), deny)


def check_outcomes(store, run):
    records = Records(store, run.no)
    assert [write.outcome for write in records.writes()] == EXPECTED
    counts = {name: found.total for name, found in ledger.receipt(records, 20).items()}
    assert counts == {"changed": 1, "failed": 1, "unknown": 2, "refused": 1}
    assert [write.is_error for write in records.writes()] == [False, True, True, True, True]


def test_an_import_with_sorted_keys_and_no_outcomes_reads_the_same(home, server):
    run_one_of_each(home, server)
    check_outcomes(home.store, home.find())
    lines = [json.loads(line) for line in export_lines(home.store, home.find())]
    assert [line["meta"].pop("outcome") for line in lines if line.get("effect") == "http.post"]
    lines[0]["run"]["id"] = "run_sorted"
    path = home.write("run.jsonl", "\n".join(json.dumps(line, sort_keys=True) for line in lines))
    check_outcomes(home.store, import_file(home.store, path).run)


def test_a_record_stored_without_an_outcome_has_it_derived(home, server):
    run_one_of_each(home, server)
    home.store.execute(
        "UPDATE records SET outcome = NULL, envelope = json_remove(envelope, '$.meta.outcome')"
    )
    check_outcomes(home.store, home.find())


def test_a_record_keeps_the_facts_that_it_was_judged_on(home, server):
    home.run(f"http.get('{server.url}/' + 'a' * 3000); http.get('{server.url}/b')")
    records = Records(home.store, home.find().no)
    kept = [records.facts(each) for each in records.effects() if each.name == "http.get"]
    assert [facts.flags["path"].value for facts in kept] == ["/" + "a" * 3000, "/b"]


def test_upgrading_a_store_costs_the_same_however_many_records_it_has(tmp_path):
    def cost(records):
        with closing(sqlite3.connect(tmp_path / f"{records}.db", isolation_level=None)) as old:
            old.executescript((Path(__file__).parent / "releases/0.1.0/store.sql").read_text())
            old.execute("PRAGMA journal_mode = WAL")
            columns = [name for _, name, *_ in old.execute("PRAGMA table_info(records)")][2:]
            old.execute(
                "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) "
                f"INSERT INTO records SELECT 99, i, {', '.join(columns)} "
                "FROM n, (SELECT * FROM records LIMIT 1)",
                (records,),
            )
            taken = steps(SimpleNamespace(connection=old), lambda: schema.migrate(old))
            assert old.execute("PRAGMA user_version").fetchone() == (schema.VERSION,)
            return taken

    assert cost(5000) == cost(5)
