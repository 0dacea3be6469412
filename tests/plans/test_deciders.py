"""Who decided, where and when."""

import getpass
import json
import time
from datetime import UTC, datetime

import pytest

import anyruntime
from anyconsole.views.receipt import receipt
from anyruntime.client import Client
from anyruntime.model.errors import UsageError
from anyruntime.model.moments import parse_moment


def test_a_decision_says_where_it_was_made_and_an_export_keeps_that(home, server):
    home.policy('[[rule]]\naction = "http.put"\ndecision = "allow"\n')
    source = f"def main(args):\n for v in 'post', 'patch', 'put': getattr(http, v)({server.url!r})"
    began = time.time()
    run = home.run(source).run_id
    home.cli("approve", home.pending()[0].id)
    assert anyruntime.resume(run, approve=lambda request: True).status == "ok"
    typed, called, ruled = approvals = [e["meta"]["approval"] for e in home.effects("http")]
    assert (typed["via"], called["via"], typed["who"]) == ("cli", "api", getpass.getuser())
    assert began < typed["at"] <= called["at"] < time.time()
    assert not ruled.keys() & {"via", "who", "at"}
    with Client() as client:
        lines = [line.text for line in receipt(client.traces.find(run))]
        export = home.write("run.jsonl", "".join(client.history.export(home.find(run))))
    assert "approved by you" in lines[0] and "approved by a Python callback" in lines[1]
    with Client(home.workspace / "other") as other:
        trace = other.traces.of(other.history.import_file(export)[0])
        kept = [trace.as_json(r)["meta"]["approval"] for r in trace if r.approval]
    assert json.dumps(kept) == json.dumps(approvals)


def test_a_moment_is_an_age_a_day_or_a_date():
    assert time.time() - parse_moment(" 1.5H ") == pytest.approx(5400, abs=60)
    assert parse_moment("2026-03-01T09:30Z") == datetime(2026, 3, 1, 9, 30, tzinfo=UTC).timestamp()
    assert parse_moment("2026-03-01") == datetime(2026, 3, 1).timestamp()
    assert parse_moment("yesterday") < parse_moment("today") <= time.time()
    for text in ("", "7", "-1d", "soon", "2026-13-01", "0001-01-01", "9" * 400 + "d"):
        with pytest.raises(UsageError, match="is not a time"):
            parse_moment(text)
