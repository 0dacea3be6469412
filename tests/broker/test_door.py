import json
import random
from contextlib import suppress

import msgspec
import pytest

from anyconsole.cli.headless import Terminal
from anyruntime.drivers.program.runner import Runner
from anyruntime.effects import all_effects
from anyruntime.model import limits
from anyruntime.model.values import key_of
from tests.support.steps import approve, program

SEEDS = 3
RAW = """
    door = effect.__globals__["door"]

    def cross(message):
        reply = door(message)
        return door("#") if reply[0] == "#" else reply

    return [cross(message) for message in MESSAGES]
"""
ATOMS = [
    *(None, True, False, 0, -1, 1, 2**63, 10**400, -(10**30), 1e-300, -1e308, "", "x", "é\0\x1b"),
    *("x" * 3000, "sha256:" + "0" * 64, "a@v1", "./a", "$a", "last", "unclosed_span", [], {}),
    {"__blob": "../x", "bytes": 1, "mime": "\n"},
]
BROKEN = [
    "",
    "{",
    "NaN",
    "[1e999]",
    '"\\ud800"',
    '{"a":1,"a":2}',
    "[" * 300 + "]" * 300,
    "9" * 5000,
]
DECLARED = {
    "span.begin": {"name": str, "input": object, "kind": str},
    "span.end": {"ok": bool, "output": object, "error": dict | None},
    "print": {"text": str},
    "batch": {},
    **{name: {} for name in ("", "#", "kernel.boot", "http", "http.trace", "x" * 900, "a\0b")},
}
NESTED_KEYS = ["mock", "type", "ref", "total", "from", "records", "Authorization", "$match", "é"]


def _messages(chance, url):
    """No text in them names a tool, a provider or any server but the test's own."""
    fields = {
        name: {field.name: field.type for field in msgspec.structs.fields(effect.payload)}
        for name, effect in all_effects().items()
    }
    fields.update(DECLARED)
    names = sorted(fields)

    def junk(depth=2):
        shape = chance.randrange(6) if depth else 0
        if shape == 4:
            return [junk(depth - 1) for _ in range(chance.randrange(3))]
        if shape == 5:
            return {key: junk(depth - 1) for key in chance.sample(NESTED_KEYS, 2)}
        return chance.choice(ATOMS)

    def fitting(kind):
        """Mostly of the right type, so as to get past the first check."""
        for _ in range(chance.choice([1, 50, 50, 50])):
            with suppress(msgspec.ValidationError):
                msgspec.convert(value := junk(), kind)
                break
        return value

    def payload(name):
        share = 0.15 if name.startswith("http") else 0.8
        made = {key: fitting(kind) for key, kind in fields[name].items() if chance.random() < share}
        if name == "batch":
            item = chance.choice(names)
            made = {"name": item, "payloads": [payload(item), junk()] if item != name else []}
        if name.startswith("http") and chance.random() < 0.9:
            made["url"] = url + chance.choice(["", "/é %zz?#", "/../a", "/" + "x" * 70_000])
        # These would wait, which is no fault.
        if name == "sleep":
            made["seconds"] = chance.choice([0, -1, "1", None])
        if made.get("wait") is True:
            del made["wait"]
        return made

    for name in names * 6 + ["span.begin", "span.end", "http.get", "http.post", "batch"] * 20:
        shape = chance.randrange(10)
        text = json.dumps(junk() if shape == 1 else payload(name))
        yield f"{name}\n{chance.choice(BROKEN) if shape == 0 else text}"


@pytest.mark.parametrize("seed", range(SEEDS))
def test_any_message_gets_an_answer_on_the_record_and_replays(home, server, seed):
    chance = random.Random(seed)
    messages = list(_messages(chance, server.url))
    chance.shuffle(messages)
    home.allow("http.post", "config.set")
    plan = home.plan(program(RAW, MESSAGES=messages))
    result = Runner(home.places, plan, Terminal("deny")).execute()
    assert result.status == "ok", result.error.get("traceback", result.error)
    recorded = {record["seq"]: record.get("error") for record in home.records()}
    errors = [json.loads(reply[1:]) for reply in result.value if reply[0] == "-"]
    assert len(errors) > len(messages) / 4 and server.hits
    for error in errors:
        assert recorded[error.pop("seq")] == error
    assert home.replay().value == result.value


def test_json_that_would_not_round_trip_is_refused_unrecorded(home):
    replies = home.value(program(RAW, MESSAGES=[f"config.set\n{text}" for text in BROKEN]))
    assert {json.loads(reply[1:])["type"] for reply in replies} == {"ValueError"}
    assert {tuple(record["input"]) for record in home.effects("config")} == {("refusedCharacters",)}


def test_a_value_round_trips_exactly(home):
    value = [2**80, -(2**63) - 1, 1e-7, 1e22, -0.0, 1.0, "\0\u2028😀", {"": {"__blob": 1}}]
    source = program("config.set('k', V); return repr(config.get('k'))", V=value)
    assert home.value(source, approve) == repr(value) == home.replay().value


def test_the_key_is_the_hash_of_name_and_sorted_json():
    digest = "c1860f5a02153c5636a64c6fa5b9b82a35c2bd560bd83e2308eb78a40dbb5c10"
    assert key_of("config.set", {"value": 1, "key": "é"}) == f"sha256:{digest}"


def test_spans_and_prints_have_limits(home, monkeypatch):
    monkeypatch.setattr(limits, "SPAN_DEPTH", 2)
    monkeypatch.setattr(limits, "PRINT_CHARACTERS", 10)
    body = """
        for _ in range(5):
            print("four")
        return [attempt(effect, "span.end", {"ok": True})] + [
            attempt(effect, "span.begin", {"name": "s"}) for _ in range(3)
        ]
    """
    value = home.value(program(body))
    assert value == ["no_open_span", {"span": "s1"}, {"span": "s2"}, "ValueError"]
    assert home.person.prints[:2] == ["four"] * 2 and "dropped" in home.person.prints[2]
    assert len(home.person.prints) == 3
    assert [record["error"]["type"] for record in home.records()[-3:-1]] == ["unclosed_span"] * 2
    assert home.replay().value == value


def test_a_program_cannot_write_the_hosts_closing_record(home):
    body = """
        effect("span.begin", {"name": "s"})
        return attempt(effect, "span.end", {"ok": False, "error": {"type": "unclosed_span"}})
    """
    assert home.value(program(body)) == "TypeError" == home.replay().value
