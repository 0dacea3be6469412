import base64
import hashlib
import json
import random
import tracemalloc

import pytest

from anyconsole.views.comparison import comparison
from anyconsole.views.outline import PrintedTree, heading
from anyconsole.views.receipt import receipt
from anyruntime import UsageError
from anyruntime.analysis.exporting import export_lines
from anyruntime.analysis.importing import import_file
from anyruntime.analysis.otlp import intervals
from anyruntime.analysis.stats import run_stats
from anyruntime.client.comparisons import align
from anyruntime.client.traces import Trace
from anyruntime.drivers import starts
from anyruntime.store import runs
from anyruntime.store.journal import Journal
from tests.support.exports import Elsewhere, as_text, exported, parsed, run_varied
from tests.support.home import eventually


@pytest.fixture
def elsewhere(tmp_path):
    with Elsewhere(tmp_path / "elsewhere") as store:
        yield store


@pytest.fixture
def sample(home, server):
    run_varied(home, server)
    return exported(home.store, home.find())


def hash_of(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def test_an_import_exports_the_same_bytes_and_replays(home, server, sample, elsewhere):
    hits, original = len(server.hits), home.find()
    run, warnings = elsewhere.take(sample)
    assert (run.id, run.origin, run.status, warnings) == (original.id, "import", "ok", [])
    assert (run.totals, run.duration_ms) == (original.totals, original.duration_ms)
    assert exported(elsewhere, run) == sample
    assert all(" " <= character <= "~" for character in sample.replace("\n", ""))
    assert elsewhere.replay(run).value == home.records()[-1]["value"]
    assert len(server.hits) == hits


def test_spills_blobs_and_their_likenesses_survive(home, elsewhere):
    result = home.run("""
        @span()
        def echo(value):
            return value

        def main():
            big = echo("é" * 400_000)
            kept = blob.from_bytes(bytes(range(256)) * 4000)
            blob.from_bytes(b"")
            echo({"__blob": "sha256:" + "0" * 64, "bytes": 1, "mime": "never/stored"})
            print(big)
            return echo({"__blob": kept.ref()["__blob"], "bytes": len(kept.read())})
    """)
    text = exported(home.store, home.find())
    lines = parsed(text)
    spill = next(line["output"] for line in lines if line.get("phase") == "end")
    pieces = [line["data"] for line in lines if line.get("hash") == spill["__blob"]]
    data = b"".join(map(base64.b64decode, pieces))
    assert spill == {"__blob": hash_of(data), "bytes": 800_002}
    assert len(pieces) == 3 and json.loads(data) == "é" * 400_000
    run, warnings = elsewhere.take(text)
    assert elsewhere.records(run) == home.records()
    assert exported(elsewhere, run) == text
    assert elsewhere.replay(run).value == result.value
    assert len(list(elsewhere.places.blobs.iterdir())) == 2
    assert "0" * 64 in warnings[0]


def test_a_large_blob_is_never_held_whole(home, elsewhere, tmp_path):
    home.run("pass")
    run = home.find()
    ref = home.store.blobs.put((bytes([n]) * 2**20 for n in range(24)), "x/y")
    Journal(home.store, run.no).keep_blobs([ref["__blob"]])
    tracemalloc.start()
    try:
        with (tmp_path / "run.jsonl").open("w") as file:
            file.writelines(export_lines(home.store, run))
        import_file(elsewhere, tmp_path / "run.jsonl")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 2**20
    assert elsewhere.blobs.path(ref["__blob"]).stat().st_size == ref["bytes"]


def test_an_import_brings_no_authority(home, server, elsewhere):
    policy = home.write("rules.toml", '[[rule]]\naction = "*"\ndecision = "allow"\n')
    home.run(f"http.post('{server.url}')", policy=policy, shell=True)
    lines = parsed(exported(home.store, home.find()))
    lines[0]["run"].update(shell=True, rules=[{"action": "*"}], mock={"from": "last"})
    run = elsewhere.take(as_text(lines)).run
    options = starts.fork(elsewhere, run, 2).options
    assert (options.rules, options.shell, options.mock, options.entry) == ([], False, None, None)
    with pytest.raises(UsageError, match="imported"):
        starts.resume(elsewhere, run)


def test_naming_a_local_blob_does_not_export_it(sample, elsewhere):
    private = elsewhere.blobs.put([b"private"], "text/plain")
    lines = parsed(sample)
    lines[-1]["value"] = private
    run = elsewhere.take(as_text(lines)).run
    assert base64.b64encode(b"private").decode() not in exported(elsewhere, run)


def test_an_open_intent_travels(home, server, elsewhere):
    home.allow("http.post")
    server.routes["/pay"] = server.stall
    process = home.start("run", home.write("agent.py", f"http.post('{server.url}/pay')"))
    eventually(lambda: server.writes)
    process.kill()
    process.wait()
    text = exported(home.store, home.find())
    run = elsewhere.take(text).run
    assert run.status == "incomplete" and exported(elsewhere, run) == text
    lines = receipt(Trace(elsewhere, run))
    assert any(line.label == "unknown" and "/pay" in line.body for line in lines)


def test_a_file_as_windows_saves_it_is_the_same_run(sample, elsewhere):
    lines = [json.dumps(line, ensure_ascii=False) for line in parsed(sample)]
    run, warnings = elsewhere.take("\ufeff" + "\r\n\r\n".join(lines) + "\r\n \r\n")
    assert (exported(elsewhere, run), warnings) == (sample, [])


def test_a_torn_file_is_incomplete_and_the_whole_one_still_imports(sample, elsewhere):
    torn, warnings = elsewhere.take(sample[:-20])
    assert torn.status == "incomplete"
    assert f"line {sample.count(chr(10))} is cut off" in warnings[0]
    whole, warnings = elsewhere.take(sample)
    assert whole.status == "ok" and whole.id.startswith(f"{torn.id}-") and whole.id in warnings[0]
    assert [elsewhere.take(text).run.no for text in (sample[:-20], sample)] == [torn.no, whole.no]
    assert len(runs.select_runs(elsewhere)) == 2


def test_damage_names_its_line_and_imports_nothing(sample, elsewhere):
    def first(**fields):
        lines = enumerate(parsed(sample))
        return next(index for index, line in lines if fields.items() <= line.items())

    post, blob, end = first(effect="http.post"), first(kind="blob"), first(phase="end")
    header = parsed(sample)[0]["run"]
    for index, change, complaint in [
        (0, {"schema": 3}, "newer"),
        (0, {"run": {**header, "id": "run_../../x"}}, "id"),
        (0, {"run": {**header, "seed": "zz"}}, "seed"),
        (0, {"run": {**header, "clock": -1}}, "clock"),
        (post, {"seq": 99}, "should be here"),
        (post, {"meta": {"t": "soon"}}, "meta.t"),
        (post, {"meta": {"approval": None}}, "approval"),
        (post, {"meta": {"usage": {"costUsd": 1e300}}}, "costUsd"),
        (post, {"error": {"type": "X"}}, "message"),
        (post, {"output": {"__blob": "sha256:" + "1" * 64, "bytes": 9}}, "missing"),
        (post, {"output": json.loads("[" * 300 + "]" * 300)}, "nested"),
        (post, {"output": float("nan")}, "NaN"),
        (post, {"output": "\ud800"}, "surrogate"),
        (end, {"span": "s9"}, "innermost"),
        (blob, {"data": base64.b64encode(b"x" * 200).decode()}, "hash"),
        (blob + 1, {"kind": "hold"}, "kind of record"),
    ]:
        lines = parsed(sample)
        lines[index].update(change)
        with pytest.raises(UsageError, match=f"line {index + 1}: .*{complaint}"):
            elsewhere.take(as_text(lines))
    lines = sample.splitlines(keepends=True)
    cut = [*lines[:4], lines[4][:30] + "\n", *lines[5:]]
    for text, number in [
        ("", 1),
        ("".join(cut), 5),
        (sample[:-2] + ",}\n", len(lines)),
        (sample * 2, len(lines) + 1),
    ]:
        with pytest.raises(UsageError, match=f"line {number}:"):
            elsewhere.take(text)
    assert elsewhere.is_empty()


def test_a_failure_while_writing_leaves_nothing(sample, elsewhere):
    elsewhere.places.blobs.write_text("not a folder")
    with pytest.raises(UsageError, match="private folder"):
        elsewhere.take(sample)
    assert elsewhere.is_empty()


@pytest.fixture
def anyrt_file(tmp_path):
    spill, huge, raw = json.dumps("s" * 70_000), json.dumps(["h" * 800_000]).encode(), b"\0\1"
    outputs = [
        {"__blob": hash_of(spill.encode()), "bytes": len(spill)},
        {"__blob": hash_of(huge), "bytes": len(huge), "mime": "application/json"},
        {"status": 200, "body": {"__blob": hash_of(raw), "bytes": 2, "mime": "image/png"}},
    ]
    span = {"kind": "span", "span": "s1", "name": "tool", "cell": "main"}
    effect = {"kind": "effect", "effect": "http.get", "cell": "main", "input": {}, "key": "any"}
    effect.update(error=None, span="s1", meta={"class": "read", "mocked": False, "durMs": 3})
    records = [
        {**span, "phase": "begin", "parent": None, "input": {}, "key": "any"},
        *({**effect, "output": output} for output in outputs),
        {**span, "phase": "end", "ok": True, "output": 1, "error": None, "meta": {"durMs": 9}},
        {"kind": "cell", "cell": "main", "ok": True, "metrics": {"duration_ms": 12}},
    ]
    header = {"kind": "header", "schema": 2, "run": {"id": "run_Old-1", "program": "p@v1"}}
    folder = tmp_path / "traces"
    (folder / "blobs").mkdir(parents=True)
    for data in (huge, raw):
        (folder / "blobs" / hash_of(data)[7:]).write_bytes(data)
    sidecar = as_text([{"hash": outputs[0]["__blob"], "data": spill}])
    (folder / "run_Old-1.jsonl.blobs").write_text(sidecar)
    path = folder / "run_Old-1.jsonl"
    path.write_text(as_text([header, *({**r, "seq": n} for n, r in enumerate(records, 1))]))
    return path


def test_an_anyrt_file_imports_with_its_sidecars(anyrt_file, elsewhere, home):
    run, warnings = import_file(elsewhere, anyrt_file)
    outputs = [record["output"] for record in elsewhere.records(run)[1:4]]
    assert (run.status, run.duration_ms, warnings) == ("ok", 12, [])
    assert outputs[:2] == ["s" * 70_000, ["h" * 800_000]]
    assert elsewhere.blobs.path(outputs[2]["body"]["__blob"]).read_bytes() == b"\0\1"
    assert import_file(elsewhere, anyrt_file).run.no == run.no
    text = exported(elsewhere, run)
    assert home.cli("trace", "import", "-", input=text).stdout == "run_Old-1\n"
    assert home.cli("trace", "export", "last").stdout == text
    assert "└ tool ok" in home.cli("trace", "show", "Old").stdout


def test_an_anyrt_file_without_sidecars_still_browses(anyrt_file, elsewhere):
    run, warnings = elsewhere.take(anyrt_file.read_text())
    assert run.status == "ok" and "and 2 more" in warnings[0]


def test_a_sidecar_cannot_lead_out_of_its_folder(anyrt_file, elsewhere, tmp_path):
    blobs = anyrt_file.parent / "blobs"
    blobs.symlink_to(blobs.rename(tmp_path / "outside"))
    with pytest.raises(UsageError, match="leads out"):
        import_file(elsewhere, anyrt_file)
    assert elsewhere.is_empty()


ODD = [None, True, False, -1, 0, 1.5, 2**63, 10**400, 1e308, "", "\0\x1b\n", "mutate", [], [1], {}]
FIELDS = ["usage", "approval", "answer", "mock", "batch", "hosted", "assumed", "error", "headers"]


def mutate(lines, rng):
    holder = rng.choice(lines)
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (holder[key] and isinstance(holder[key], dict | list)) or rng.random() < 0.15:
            break
        holder = holder[key]
    match rng.randrange(10):
        case 0:
            lines.insert(rng.randrange(len(lines)), lines.pop(rng.randrange(len(lines))))
        case 1 | 2:
            del holder[key]
        case 3 | 4 if isinstance(holder, dict):
            holder[rng.choice(FIELDS)] = rng.choice(ODD)
        case _:
            holder[key] = rng.choice(ODD)


@pytest.mark.long
def test_a_mutated_export_is_refused_or_harmless(sample, elsewhere):
    rng, outcomes = random.Random(6), []
    original = Trace(elsewhere, elsewhere.take(sample).run)
    for _ in range(150):
        mutate(lines := parsed(sample), rng)
        try:
            run = elsewhere.take(as_text(lines)).run
        except UsageError:
            outcomes.append("refused")
            continue
        trace = Trace(elsewhere, run)
        shown = [heading(run), *map(PrintedTree(trace).line, trace)]
        shown += [line.text for line in receipt(Trace(elsewhere, run))]
        shown += comparison(original, trace, align(original, trace))
        assert all(line.isprintable() for line in shown)
        assert run_stats(elsewhere, run)["run"]["id"] == run.id
        assert list(intervals(elsewhere, run, bodies=True))
        assert elsewhere.take(exported(elsewhere, run)).run.no == run.no
        result = elsewhere.replay(run)
        assert (result.error or {}).get("type") != "HostFault", result.error
        outcomes.append(result.status)
    assert {"refused", "ok", "diverged"} <= set(outcomes)


def test_an_export_says_which_blob_it_has_to_leave_out(home):
    home.value("kept = [blob.from_bytes(data, 'text/plain') for data in (b'one', b'two')]")
    run, told = home.find(), []
    assert list(export_lines(home.store, run, told.append)) and not told
    damaged, deleted = (hashlib.sha256(data).hexdigest() for data in (b"one", b"two"))
    (home.places.blobs / damaged).write_bytes(b"on")
    done = home.cli("trace", "export", "last")
    assert f"{damaged} is damaged" in done.stderr and f'"hash":"sha256:{deleted}"' in done.stdout
    (home.places.blobs / deleted).unlink()
    assert list(export_lines(home.store, run, told.append))
    assert len(told) == 1 and "lacks a blob and 1 more" in told[0]
