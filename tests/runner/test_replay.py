import random

import pytest

from anyruntime.model.errors import UsageError
from tests.support import control
from tests.support.server import DROP, Reply
from tests.support.steps import approve, deny, edit, in_turn, paths, program, rule

STATEMENTS = [
    "seen.append(now())",
    "seen.append(uuid4())",
    "seen.append((rand(), secrets.token_hex(4), str(uuid.uuid4())))",
    "seen.append(list({'a', 'b', 'c', str(len(seen))}))",
    "seen.append(fuel.state()['remaining'])",
    "seen.append(http.get(U + '/count').text)",
    "seen.append(list(bytes(http.get(U + '/bytes').blob)))",
    "seen.append(attempt(http.get, U + '/drop'))",
    "seen.append(attempt(lambda: http.post(U + '/moved', json=seen[-2:]).text))",
    "seen.append([str(r) for r in http.get_many([U + '/moved', 'bad', U + '/count'])])",
    "seen.append(attempt(config.set, 'k', seen[-1:]))",
    "seen.append(attempt(config.get, 'k'))",
    "seen.append(attempt(effect, 'nope'))",
    "seen.append(mailbox.drain())",
    "seen.append(use('part@v1').drawn)",
    "seen.append(subcell('print(now()); 1 / 0', 'c')['prints'])",
    "seen.append(bao.status(str(len(seen))))",
    "print(seen[-1:])",
    "print('x' * 2000)",
    "time.sleep(0.001)",
]


def _block(chance, depth):
    for _ in range(chance.randint(2, 7)):
        if depth and chance.random() < 0.3:
            yield chance.choice(["with span('s', input=seen[-1:]):", "if rand() < 0.8:"])
            yield from ("    " + line for line in _block(chance, depth - 1))
        else:
            yield chance.choice(STATEMENTS)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.long
def test_a_generated_program_replays_and_forks_to_the_same_end(home, server, seed):
    chance = random.Random(seed)
    server.routes.update({"/count": lambda hit: str(len(server.hits)), "/bytes": b"\xff\0"})
    server.routes.update({"/drop": DROP, "/moved": Reply("", 307, {"Location": "/count"})})
    part = home.write("part@v1.py", "drawn = uuid4()")
    lines = ["import secrets, time, uuid", "seen = []", *_block(chance, 2), *_block(chance, 2)]
    ending = chance.choice(["return seen", "return seen", "raise KeyError(seen)"])
    result = home.run(program("\n".join([*lines, ending]), U=server.url))
    prints = home.person.prints
    while result.status == "parked":
        control.send(home.store, home.find(), "hello")
        hold = home.pending()[0]
        field = "value" if hold.question.effect == "config.set" else "json"
        chance.choice([approve, deny, edit(**{field: 0})])(home.store, hold)
        result = home.resume()
        prints += home.person.prints
    assert result.status == "ok" or result.error["type"] == "KeyError"
    records, hits = home.records(), len(server.hits)
    assert [record["text"] for record in records if record["kind"] == "print"] == prints
    part.unlink()
    (home.workspace / "agent.py").unlink()
    for again in (home.replay, home.replay, lambda: home.fork(len(records), result.run_id)):
        served = again()
        assert (served.status, served.value) == (result.status, result.value)
        assert (served.error, home.person.prints) == (result.error, prints)
        assert [r.get("key") for r in home.records()] == [r.get("key") for r in records]
    assert len(server.hits) == hits


def test_a_replay_needs_neither_config_nor_policy_and_never_sleeps(home, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("anyruntime.model.limits.SLEEP_SECONDS", 0)
        assert home.value(program("return effect('sleep', {'seconds': 9999})")) == {"slept": 9999}
    monkeypatch.setattr("anyruntime.stop.Stop.sleep", lambda *_: pytest.fail("it slept"))
    home.config("broken")
    home.policy("broken")
    assert home.replay().value == {"slept": 9999}
    assert all(record["meta"]["mocked"] for record in home.effects()[1:])


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("http.get(U, params={'page': 2})", "input.params.page: expected 1, got 2"),
        ("now()", 'got "the call time.now"'),
        ("pass", "the call http.get, but the program finished"),
        ("http.get(U, params={'page': 1}); http.post(U)", "the end of the run, but got"),
        ("http.get(U, params={'page': 1}); 1 / 0", "the program to finish"),
    ],
)
def test_a_divergence_names_the_record_and_the_field(home, server, body, complaint):
    home.value(program("http.get(U, params={'page': 1})", U=server.url))
    result = home.replay(program=str(home.write("edited.py", program(body, U=server.url))))
    assert (result.status, result.error["type"]) == ("diverged", "DivergenceError")
    assert complaint in result.error["message"] and f"#{result.error['seq']}" in str(result.error)
    assert len(server.hits) == 1


def test_edited_code_may_print_and_import_otherwise(home, server):
    home.value(program("print('old'); http.get(U)", U=server.url))
    home.write("helper.py", "def status(url): return http.get(url).status")
    body = "import helper; print('new'); print('more'); return helper.status(U)"
    assert home.replay(program=str(home.write("b.py", program(body, U=server.url)))).value == 200
    assert len(server.hits) == 1


def test_a_replay_of_an_unfinished_run_ends_where_its_records_do(home, server):
    home.run(program("print('a'); http.post(U)", U=server.url))
    assert home.replay().error["type"] == "RecordEnded"
    assert home.person.prints == ["a"] and not server.hits
    with pytest.raises(UsageError, match="replay"):
        home.resume()
    with pytest.raises(UsageError, match="never read"):
        control.send(home.store, home.find(), "hello")


def test_a_fork_asks_before_it_repeats_its_parents_write(home, server):
    home.allow("http.post")
    body = "return rand(), [attempt(lambda: http.post(U + p).status) for p in P]"
    parent = home.run(program(body, U=server.url, P=["/1", "/2"]))
    edited = home.write("edited.py", program(body, U=server.url, P=["/1", "/2", "/3"]))
    fork = home.fork(home.effects("http")[1]["seq"], program=str(edited), decide=in_turn(deny))
    assert fork.value == [parent.value[0], [200, "approval_denied", 200]]
    assert parent.run_id in home.person.asked[0].question.note
    assert paths(server.hits) == ["/1", "/2", "/3"] and home.find().parent == parent.run_id
    assert home.replay().value == fork.value


def test_a_fork_inherits_no_decision_and_can_be_resumed(home, server):
    home.run(program("with span('s'): return now(), http.post(U).status", U=server.url))
    approve(home.store, home.pending()[0])
    epoch = home.effects("time.now")[0]
    assert home.fork(epoch["seq"] + 1).status == "parked" and not server.hits
    assert home.resume(decide=approve).value == [epoch["output"]["epoch"], 200]


def test_a_fork_of_a_replay_keeps_the_rules_and_grants(home, server):
    home.allow("http.post")
    policy = home.write("strict.toml", rule("http.post", "deny"))
    source = program("return attempt(http.post, U), attempt(uuid4)", U=server.url)
    value = home.value(source, policy=str(policy), grants=["net.http"])
    home.replay()
    assert home.fork(1).value == value == ["policy_denied", "capability_denied"]


def test_a_fork_starts_at_a_record_that_exists(home):
    home.run("pass")
    for at in (0, 99):
        with pytest.raises(UsageError, match="has records #1 to"):
            home.fork(at)
