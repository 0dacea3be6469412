"""Parking changes nothing: the same bytes on the wire, and the same values in the program."""

import random
from collections import Counter

import pytest

from anyruntime.drivers import starts
from anyruntime.drivers.program.runner import Runner
from anyruntime.model.front_end import FrontEnd
from anyruntime.store.database import Store
from tests.support.server import Reply
from tests.support.steps import approve, deny, edit, program, rule

KEY = "c4n4ry-parking-key"
TARGETS = ["/ok", "/307", "/307", "/303", "/to-asked", "/asked", "/504", "/504", "/404", "/echo"]
BODY = """
    def seen(reply):
        return [reply.status, reply.text] if hasattr(reply, "status") else str(reply)

    def request(target, n, extra):
        fields = {"url": f"{U}{target}?n={n}", "redirects": 3}
        if extra == "credential":
            fields["credential"] = {"ref": "local.key.test", "prefix": "Bearer "}
        if extra == "header":
            fields["headers"] = {"Authorization": "Bearer literal-token"}
        return fields

    values = []
    for kind, items in STEPS:
        fields = [request(*item) for item in items]
        if kind == "reads":
            values.append([seen(reply) for reply in http.get_many(fields)])
        elif kind == "writes":
            slots = effect("batch", {"name": "http.post", "payloads": fields})["results"]
            values.append([slot.get("body") or slot.get("error", {}).get("type") for slot in slots])
        elif kind == "get":
            values.append(seen(attempt(http.get, **fields[0])))
        else:
            # Each write carries all that came before, so no difference can hide.
            body = repr(values)
            with span("write"):
                body = blob.from_bytes(body.encode()) if kind == "blob" else body
                values.append(seen(attempt(http.post, body=body, **fields[0])))
    return values
"""


def generated(seed):
    chance = random.Random(seed)

    def item():
        extra = chance.choice(["credential", "header", ""])
        return chance.choice(TARGETS), chance.randrange(2), extra

    kinds = chance.choices(["reads", "writes", "writes", "get", "post", "blob"], k=6)
    return [(kind, [item() for _ in range(4 if kind.endswith("s") else 1)]) for kind in kinds]


class Person(FrontEnd):
    """Gives each hold the answer that its position fixes, but stays for only so many."""

    def __init__(self, places, seed, stays_for):
        self.places, self.seed, self.stays_for = places, seed, stays_for
        self.prompts, self.left_at = {}, None

    @property
    def on_ask(self):
        return "wait" if self.stays_for > 0 else "park"

    def held(self, hold):
        self.left_at = hold
        if self.stays_for > 0:
            self.decide()
            self.stays_for -= 1

    def decide(self):
        hold = self.left_at
        typed = edit(headers={"Authorization": f"Bearer typed-at-{hold.position}"})
        decisions = [approve, approve, deny, edit(params={"edited": 1}), typed, typed]
        with Store(self.places) as store:
            random.Random(f"{self.seed} {hold.position}").choice(decisions)(store, hold)


def serve(server):
    server.routes.update({"/504": Reply(status=504), "/404": Reply(status=404)})
    server.routes.update({"/ok": lambda hit: hit.target, "/echo": f"key {KEY}"})
    server.routes["/303"] = Reply("", 303, {"Location": "/ok"})
    server.routes["/307"] = Reply("", 307, {"Location": "/ok"})
    server.routes["/to-asked"] = Reply("", 307, {"Location": "/asked"})


def wire(server):
    """Writes in order. Reads of a batch race each other, so they are only counted."""
    sent = [(hit.method, hit.target, tuple(hit.headers.items()), hit.body) for hit in server.hits]
    return [each for each in sent if each[0] != "GET"], Counter(sent)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.long
def test_parking_anywhere_changes_nothing(home, server, monkeypatch, seed):
    monkeypatch.setenv("TEST_KEY", KEY)
    home.config(f'[credentials."local.key.test"]\nenv = "TEST_KEY"\nhosts = ["{server.host}"]')
    home.policy(
        rule("http.get", "ask", 'path = { eq = "/asked" }')
        + rule("http.post", "allow", 'path = { in = ["/504", "/303"] }')
    )
    source = program(BODY, U=server.url, STEPS=generated(seed))
    serve(server)
    live = Runner(home.places, home.plan(source), Person(home.places, seed, 1000)).execute()
    assert live.status == "ok", live.error
    sent_live = wire(server)

    server.hits.clear()
    start, parks, chance = home.plan(source), 0, random.Random(seed)
    while True:
        person = Person(home.places, seed, chance.choice([0, 0, 1, 2]) if parks else 0)
        if (result := Runner(home.places, start, person).execute()).status != "parked":
            break
        person.decide()
        start, parks = starts.resume(home.store, home.find()), parks + 1
    assert parks and (result.value, wire(server)) == (live.value, sent_live)
    assert home.replay().value == live.value
    assert len(home.effects("http", result.run_id)) == len(home.effects("http", live.run_id))
