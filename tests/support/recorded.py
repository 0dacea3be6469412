"""Runs written straight into a store, for tests of what reads them."""

from anyruntime.store import runs
from anyruntime.store.journal import Journal


def effect(name="http.get", input=None, output=None, error=None, **meta):
    meta = {"class": "read", "mocked": False, **meta}
    record = {"kind": "effect", "effect": name, "cell": "main", "error": error, "meta": meta}
    return {**record, "input": input, "output": output}


def span(name, *inside, input=None, output=None, **meta):
    common = {"kind": "span", "name": name, "span": "s1", "cell": "main"}
    end = {**common, "phase": "end", "ok": True, "output": output, "error": None, "meta": meta}
    return [{**common, "phase": "begin", "input": input}, *inside, end]


def closing(status="ok", value=None):
    ending = {"ok": status == "ok", "error": None, "status": status, "value": value}
    return {"kind": "cell", "cell": "main", "metrics": {"fuel_used": 7}, **ending}


def record_run(store, records=(), program="agent.py", origin="live", started_at=1e9, **columns):
    header = {"kind": "header", "run": {"id": runs.new_run_id(), "program": program}}
    with store.transaction():
        run = runs.create_run(store, header, None, origin=origin, started_at=started_at)
        journal = Journal(store, run.no)
        for record in records:
            journal.append_record(record)
        runs.update_run(store, run.no, **{"status": "ok", **journal.totals._asdict(), **columns})
    return runs.get_run(store, run.id)


def steps(store, work):
    """How many instructions SQLite takes for `work`: a measure of cost that needs no clock."""
    taken = []
    store.connection.set_progress_handler(lambda: taken.append(1), 1)
    work()
    store.connection.set_progress_handler(None, 1)
    return len(taken)
