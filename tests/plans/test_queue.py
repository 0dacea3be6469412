"""`--on-ask queue`: a run finishes its night, and `apply` sends what was reviewed, once."""

import json

import pytest

import anyruntime
from anyconsole.views.plans import describe_step
from anyconsole.views.receipt import receipt
from anyruntime.client import Client
from anyruntime.client.clues import Asked
from anyruntime.client.holds import Edit
from anyruntime.model.errors import UsageError
from anyruntime.model.holds import Hold
from tests.support import control
from tests.support.home import eventually
from tests.support.providers import Anthropic, Turn
from tests.support.server import Reply
from tests.support.steps import paths, program, rule

THREE = "return [http.post(U + path, json={'n': path}).json() for path in ('/a', '/b', '/c')]"


@pytest.fixture
def client(home):
    with Client() as client:
        yield client


def queued(home, server, body=THREE, **settings):
    result = home.run(program(body, U=server.url), queue=True, **settings)
    assert result.status == "ok", result.error
    return home.find(result.run_id)


def seqs(client, run):
    return [step.seq for step in client.plans.of(run).steps]


def test_the_commands_queue_list_and_send_once(home, server, client):
    home.policy(rule("http.post", "allow", 'path = { in = ["/first", "/b"] }'))
    file = home.write("a.py", program(f"http.post(U + '/first')\n{THREE}", U=server.url))
    line = home.json("run", file, "--on-ask", "queue")
    run = home.find(line["traceRef"])
    # The allowed /b waits behind /a, so that their order holds.
    assert (line["status"], line["queued"], paths(server.hits)) == ("ok", 3, ["/first"])
    assert line["value"][0]["n"] == "/a" and "queued" in line["value"][0]["anyconsole"]
    outcomes = [write.outcome for write in client.writes.listing()]
    assert (outcomes, run.sent) == (["queued"] * 3 + ["changed"], 1)
    assert (
        "3 writes are queued" in home.cli("pending").stdout and home.json("pending", "--json") == []
    )
    assert home.replay(run.id).value == line["value"]

    a, b, c = seqs(client, run)
    file.unlink()
    value = home.json("apply", run.id, "--yes", "--skip", b)["value"]
    assert value == {"run": run.id, "sent": [a, c], "leftOut": [b], "unsent": []}
    assert [hit.json() for hit in server.writes[1:]] == [{"n": "/a"}, {"n": "/c"}]
    assert anyruntime.apply(run.id).value["sent"] == [] and len(server.writes) == 3
    assert client.runs.with_queues() == []
    heading = home.cli("trace", "show", run.id).stdout.partition("\n")[0]
    assert heading.endswith("1 write · 2 sent by apply · 1 not sent")
    listed = home.json("writes", "--run", run.id, "--json")[:3]
    assert [(it["outcome"], it["queue"]) for it in listed] == [
        ("queued", state) for state in ("sent", "left out", "sent")
    ]
    table = home.cli("writes", "--run", run.id).stdout
    assert (table.count("applied"), table.count("left out"), "queued" in table) == (2, 1, False)
    assert home.execute(client.plans.apply_reviewed(client.plans.of(run), [])).value["sent"] == [b]


def test_it_stops_at_the_first_failure_and_that_step_asks_again(home, server, client):
    run = queued(home, server)
    a, b, c = seqs(client, run)
    server.routes["/b"] = Reply(status=502)
    result = anyruntime.apply(run.id)
    assert (result.status, result.value["sent"], result.value["unsent"]) == ("error", [a], [b, c])
    assert "may or may not have happened: 502" in result.error["message"]
    assert anyruntime.apply(run.id).status == "parked" and paths(server.hits) == ["/a", "/b"]
    assert anyruntime.apply("last", skip=[b]).value["sent"] == [c]
    assert paths(server.hits) == ["/a", "/b", "/c"] and not home.pending()


def test_an_apply_that_was_killed_is_run_again(home, server, client):
    run = queued(home, server)
    server.routes["/b"] = server.stall
    process = home.start("apply", run.id, "--yes")
    eventually(lambda: len(server.hits) == 2)
    with pytest.raises(UsageError, match="is sending the queue"):
        anyruntime.apply(run.id)
    process.kill()
    process.wait()
    assert anyruntime.apply(run.id).status == "parked"
    [hold] = home.pending()
    assert hold.question.reason == "outcome_unknown"
    control.mark_done(home.store, hold)
    assert anyruntime.apply(run.id).status == "ok" and paths(server.hits) == ["/a", "/b", "/c"]


def test_other_holds_park_and_a_resume_goes_on_queueing(home, server, client):
    home.policy(rule("http.put", "allow") + rule("http.delete", "deny"))
    body = """
        http.post(U + "/a")
        fs.write("note.txt", "x")
        http.put(U + "/b")
        return attempt(http.delete, U + "/c")
    """
    parked = home.run(program(body, U=server.url), queue=True, files=True)
    assert (parked.status, parked.queued) == ("parked", 1)
    reviewed = client.plans.of(home.find())
    result = home.resume(decide=control.approve)
    assert (result.value, result.queued, server.hits) == ("policy_denied", 2, [])
    # What joined the queue after the review is not covered by it.
    assert home.execute(client.plans.apply_reviewed(reviewed, [])).status == "ok"
    assert paths(server.hits) == ["/a"] and client.runs.with_queues()[0].waiting == 1
    home.policy(rule("http.put", "deny"))
    assert "denied by" in anyruntime.apply(parked.run_id).error["message"] and len(server.hits) == 1


@pytest.mark.parametrize("route", ["queue", "dry_run"])
def test_an_edited_step_is_sent_as_edited(home, server, client, route):
    run = home.find(home.run(program(THREE, U=server.url), **{route: True}).run_id)
    step = client.plans.of(run).steps[1]

    def edit(**fields):
        text = json.dumps(step.question.input | fields)
        checked = client.holds.check_edit(Hold("", run.id, "", 0, step.question), text)
        return client.plans.edit(run, step, checked)

    with pytest.raises(UsageError, match="a secret in it"):
        edit(headers={"Authorization": "Bearer typed-in-4f9a7c"})
    assert "mine" in "".join(line.text for line in describe_step(edit(json={"n": "mine"})).lines)
    assert anyruntime.apply(run.id).status == "ok"
    assert [hit.json()["n"] for hit in server.hits] == ["/a", "mine", "/c"]
    assert home.effects("http")[1]["meta"]["approval"]["edited"]["json"] == {"n": "mine"}


def test_a_stand_in_and_a_blob_outlast_a_prune(home, server, client, monkeypatch):
    key = "k3y-0f-the-service-91ab"
    monkeypatch.setenv("SERVICE_KEY", key)
    home.config(f'[credentials."local.key.s"]\nenv = "SERVICE_KEY"\nhosts = ["{server.host}"]')
    body = """
        import os
        headers = {"Authorization": "token " + os.environ["SERVICE_KEY"], "Cookie": "lang=en"}
        http.put(U, body=blob.from_bytes(bytes(range(256))), headers=headers)
    """
    run = queued(home, server, body)
    client.runs.prune(client.runs.prunable(older_than=None, keep=0))
    assert anyruntime.apply(run.id).status == "ok"
    [hit] = server.hits
    assert (hit.headers["Authorization"], hit.headers["Cookie"]) == (f"token {key}", "lang=en")
    assert hit.body == bytes(range(256)) and key.encode() not in home.stored_bytes()
    assert run.id in [each.id for each in client.runs.prunable(older_than=None, keep=0)]


@pytest.mark.parametrize("place", ["headers={'Authorization': 'Bearer ' + KEY}", "json=[KEY]"])
def test_a_write_with_a_secret_in_it_is_held_and_not_stored(home, server, monkeypatch, place):
    key = "k3y-0f-the-service-91ab"
    if place.startswith("json"):
        monkeypatch.setenv("OPENAI_API_KEY", key)
    home.allow("http.put")
    body = f"KEY = {key[::-1]!r}[::-1]\nhttp.post(U)\nhttp.put(U, {place})"
    assert home.run(program(body, U=server.url), queue=True).status == "parked"
    assert "cannot be queued" in home.pending()[0].note and "ahead of" in home.pending()[0].note
    assert key.encode() not in home.stored_bytes() and server.hits == []


def test_what_an_apply_sent_can_be_undone(home, server, client):
    home.config(f'[tools.calendar]\nbase_url = "{server.url}"\ncredential = ""\n')
    event, events = {"id": "e1", "etag": "1", "status": "confirmed"}, "/calendars/primary/events"
    server.routes |= {events: event, f"{events}/e1": event}
    run = queued(home, server, "tools.run('calendar', ['events', 'create', '--summary', 'Tea'])")
    assert "it was queued" in anyruntime.undo(run.id).value["skipped"][0]["why"]
    sent = anyruntime.apply(run.id).run_id
    assert len(anyruntime.undo(sent, approve=lambda request: True).value["undone"]) == 1
    assert [hit.method for hit in server.writes] == ["POST", "DELETE"]


def test_the_undo_of_an_apply_knows_what_the_queuing_run_read(home, server, client):
    home.config(f'[tools.github]\nbase_url = "{server.url}"\ncredential = ""\n')
    path, began = "/repos/o/r/issues/7", {"number": 7, "state": "open", "title": "A", "labels": []}
    issue = dict(began)
    server.routes |= {
        path: lambda hit: issue.update(json.loads(hit.body or "{}")) or issue,
        f"{path}/labels": lambda hit: issue.update(labels=[{"name": "bug"}]) or issue["labels"],
        f"{path}/labels/bug": lambda hit: issue.update(labels=[]) or [],
    }
    body = f"""
        http.get(at := U + "{path}")
        http.post(at + "/labels", json={{"labels": ["bug"]}})
        http.patch(at, json={{"state": "closed", "title": "B"}})
        http.patch(at, json={{"title": "C"}})
    """
    run = queued(home, server, body)
    plan = client.plans.of(run)
    found = client.clues.about(run.id, [Asked(step.shown, step.seq) for step in plan.steps])
    assert [clues.has_read_item for clues in found] == [True] * 3
    first = anyruntime.apply(run.id, skip=[plan.steps[-1].seq]).run_id
    second = home.execute(client.plans.apply_reviewed(client.plans.of(run), [])).run_id
    assert (issue["state"], issue["title"]) == ("closed", "C")
    assert f"by {first}, {second}" in "".join(it.text for it in receipt(client.traces.of(run)))

    assert anyruntime.undo(second, approve=lambda request: True).value["skipped"] == []
    assert (issue["state"], issue["title"]) == ("closed", "B")
    assert anyruntime.undo(first, approve=lambda request: True).value["skipped"] == []
    assert issue == began


def test_a_chat_queues_and_its_model_is_told_so(home, server, other_server):
    provider = Anthropic(server).script(
        Turn("Posting.", f"print(http.post({other_server.url!r}, json={{'n': 1}}).status)"), "Done."
    )
    done = home.cli("chat", "post it", *provider.flags, "--on-ask", "queue")
    line = json.loads(done.stdout)
    assert (line["value"], line["queued"], other_server.hits) == ("Done.", 1, []), done.stderr
    assert "1 write is queued" in done.stderr and "do not send it again" in provider.heard()
    assert len(home.json("apply", "last", "--yes")["value"]["sent"]) == 1
    assert ([hit.json() for hit in other_server.hits], len(server.hits)) == ([{"n": 1}], 2)


def test_one_notification_says_how_many_wait(home, server):
    log = home.workspace / "told"
    home.config(f'[notify]\ncommand = ["sh", "-c", "cat >> {log}"]\nevents = ["hold", "done"]')
    home.write("a.py", program(THREE, U=server.url))
    assert anyruntime.run("a.py", on_ask="queue").queued == 3
    told = eventually(lambda: log.exists() and log.read_text())
    assert "has 3 queued writes" in json.loads(told)["text"]


def test_an_apply_gives_the_dry_runs_answer_to_an_equal_model_request(home, server, client):
    server.routes["/v1/messages"] = lambda hit: {"text": f"wording {len(server.hits)}"}
    body = """
        for prompt in ("a", "a", http.get(U + "/third").text):
            http.post(U + "/say", json=http.post(U + "/v1/messages", json={"q": prompt}).json())
    """
    server.routes["/third"] = "b"
    run = home.find(home.run(program(body, U=server.url), dry_run=True).run_id)
    reviewed = [step.question.input["json"] for step in client.plans.of(run).steps]
    server.routes["/third"] = "c"
    assert anyruntime.apply(run.id).status == "parked"
    assert home.resume(decide=control.approve).status == "ok"
    said = [hit.json() for hit in server.hits if hit.path == "/say"]
    assert said[:2] == reviewed[:2] and said[0] != said[1] and said[2] != reviewed[2]
    assert paths(server.hits).count("/v1/messages") == 4


def test_an_apply_says_what_it_did_not_send(home, server):
    file = home.write(
        "a.py", f"import sys\nfor line in sys.stdin: http.post('{server.url}', body=line)"
    )
    run = json.loads(home.cli("run", file, "--dry-run", input="a\nb\n").stdout)["traceRef"]
    done = home.cli("apply", run, "--yes")
    assert (done.returncode, server.hits) == (1, []) and "2 writes" in done.stderr
    assert home.replay().status == "ok"
    assert home.cli("apply", run, "--yes", input="a\nb\n").returncode == 0 and len(server.hits) == 2


def test_a_crashed_dry_run_says_that_its_plan_is_partial(home):
    file = home.write("a.py", "fs.write('a', 'x'); 1 / 0")
    assert "plan is partial" in home.cli("run", file, "--dry-run", "--files").stderr


def test_a_folder_that_was_left_out_is_not_made_unasked(home, client):
    home.allow("fs.*")
    source = "import os; os.mkdir('out'); fs.write('out/a', 'x')"
    run = home.find(home.run(source, dry_run=True, files=True).run_id)
    assert anyruntime.apply(run.id, skip=seqs(client, run)[:1]).status == "parked"
    assert "you left out" in home.pending()[0].note and not (home.workspace / "out").exists()


@pytest.mark.parametrize("meddled", [False, True])
def test_steps_in_a_folder_do_not_each_read_the_folder(home, server, monkeypatch, meddled):
    from anyruntime.gate import footprints

    source = f"""
        import os
        for n in range(40): fs.write(f"out/{{n % 2}}/{{n}}", "x")
        http.get("{server.url}")
        os.rename("out", "done")
    """
    home.write("out/old", "kept")
    run = home.run(source, dry_run=True, files=True).run_id
    if meddled:
        server.routes["/"] = lambda hit: home.write("out/1/theirs", "x") and "ok"
    weighed, weight = [], footprints._weight
    monkeypatch.setattr(footprints, "_weight", lambda it: weighed.extend(it := [*it]) or weight(it))
    assert anyruntime.apply(run).status == ("parked" if meddled else "ok")
    assert len(weighed) < 40 * 10


def test_the_card_of_a_replaced_file_has_its_diff(home, client):
    home.write("conf", "old\n")
    source = "import os\nwith open('tmp', 'w') as f: f.write('new\\n')\nos.replace('tmp', 'conf')"
    run = home.find(home.run(source, dry_run=True, files=True).run_id)
    shown = "\n".join(line.text for line in describe_step(client.plans.of(run).steps[-1]).lines)
    assert "-old" in shown and "+new" in shown and "cannot be undone" not in shown, shown


def test_a_queued_retry_of_an_uncertain_write_asks(home, server):
    home.allow("http.post")
    server.routes["/a"] = Reply("", 502)
    run = queued(home, server, "http.post(U + '/a'); http.post(U + '/a')")
    assert anyruntime.apply(run.id).status == "parked"
    (hold,) = home.pending()
    assert f"{run.id} may have made this same write" in hold.note and len(server.hits) == 1


def test_a_step_like_one_whose_outcome_is_unknown_asks(home, server, client):
    server.routes["/a"] = Reply("", 502)
    run = queued(home, server, "for path in '/b', '/a', '/a', '/b': http.post(U + path)")
    _, first, second, _ = seqs(client, run)
    assert anyruntime.apply(run.id).status == "error"
    assert anyruntime.apply(run.id, skip=[first]).status == "parked"
    assert anyruntime.apply(run.id, skip=[first, second]).status == "ok"
    assert paths(server.hits) == ["/b", "/a", "/b"]


@pytest.mark.parametrize("is_allowed", [True, False])
def test_a_fork_does_not_send_again_what_its_parents_queue_has_sent(
    home, server, client, is_allowed
):
    run = queued(home, server)
    first = seqs(client, run)[0]
    sent = anyruntime.apply(run.id)
    if is_allowed:
        home.allow("http.post")
    fork = home.fork(first, run.id)
    assert fork.queued == 3 and anyruntime.apply(fork.run_id).status == "parked"
    assert f"{sent.run_id} made this same write" in home.pending()[0].note
    assert paths(server.hits) == ["/a", "/b", "/c"]


def test_the_cost_limit_of_a_run_holds_for_its_queue(home, server):
    usage = {"input_tokens": 10**6, "output_tokens": 1, "input_tokens_details": {}}
    server.routes["/v1/responses"] = {"model": "gpt-4o", "usage": usage}
    body = """
        tools = [{"type": "mcp", "server_url": "https://tools.example"}]
        for text in "ab":
            http.post(U + "/v1/responses", json={"model": "gpt-4o", "input": text, "tools": tools})
    """
    run = queued(home, server, body, max_cost=1)
    assert anyruntime.apply(run.id).status == "parked"
    assert (home.pending()[0].question.reason, len(server.hits)) == ("budget", 1)
    assert home.json("apply", run.id, "--yes", "--max-cost", 10)["status"] == "ok"
    assert len(server.hits) == 2


@pytest.mark.parametrize("change", ["left out", "edited"])
def test_a_review_that_another_has_overtaken_sends_nothing(home, server, client, change):
    run = queued(home, server)
    plan = client.plans.of(run)
    step = plan.steps[0]
    if change == "edited":
        client.plans.edit(run, step, Edit(step.question.input | {"json": 2}, step.question.facts))
    else:
        client.plans.leave_out(run, step, is_out=True)
    with pytest.raises(UsageError, match=f"#{step.seq} was left out or edited"):
        client.plans.apply_reviewed(plan, [])
    assert server.hits == []


def test_a_queue_that_waits_is_named_by_the_next_and_can_keep_it_from_starting(
    home, server, client
):
    file = home.write("a.py", program(THREE, U=server.url))
    first = home.find(home.json("run", file, "--on-ask", "queue")["traceRef"])
    assert [step.duplicates for step in client.plans.of(first).steps] == [""] * 3
    refused = home.cli("run", file, "--on-ask", "queue", "--unless-waiting")
    assert (refused.returncode, json.loads(refused.stdout)["traceRef"]) == (3, first.id)
    step = client.plans.of(queued(home, server)).steps[0]
    assert step.duplicates == f"{first.id} has this same write in its queue."


def test_an_apply_follows_the_redirect_that_a_library_would_have(home, server):
    server.routes["/a"] = Reply("", 307, {"Location": "/a/"})
    body = """
        from urllib.request import Request, urlopen
        urlopen(Request(U + "/a", b"text", {"Cookie": "lang=en; theme=dark"}))
    """
    assert anyruntime.apply(queued(home, server, body).id).status == "parked"
    assert home.resume(decide=control.approve).status == "ok"
    sent = [(hit.path, hit.body, hit.headers["Cookie"]) for hit in server.hits]
    assert sent == [(path, b"text", "lang=en; theme=dark") for path in ("/a", "/a/")]
