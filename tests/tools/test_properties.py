"""Both doors agree, and no input ends in a traceback."""

import base64
import copy
import json
import os
import random
import tomllib
from contextlib import suppress
from dataclasses import replace

import httpx
import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from anyruntime.catalogs import Catalogs
from anyruntime.catalogs.catalog import build_catalog
from anyruntime.catalogs.mail import decode_mail
from anyruntime.catalogs.openapi import draft_catalog
from anyruntime.catalogs.registry import SHIPPED
from anyruntime.catalogs.schema import read_spec
from anyruntime.model.errors import UsageError
from tests.tools.samples import OPENAPI

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))
LEAVES = [
    (path.stem, leaf)
    for path in sorted(SHIPPED.glob("*.toml"))
    for leaf in build_catalog(read_spec(path), path).leaves.values()
]
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\ufffd"), max_size=8)
WORD = st.text("abcXYZé -_@?#&=+", min_size=1, max_size=8).filter(lambda it: it == it.strip())
JUNK = [None, True, 0, -1, 1.5, "", " ", "a b", "a.b[]", "[]", "é\n\x1b", "{x}", "/{", "*", "--x"]
JUNK += [[], [[]], [""], ["x"], {}, {"x": {}}, {"$ref": "#/paths"}, "api", "graphql", "array"]


def values_of(field):
    if field.place == "mail" and field.name not in ("subject", "body"):
        return st.sampled_from(["a@example.com", "b+c@mail.example"])
    if field.place in ("path", "mail") and field.type == "string":
        return WORD
    return {
        "string": TEXT,
        "integer": st.integers(0, 10**9),
        "boolean": st.booleans(),
        "json": st.lists(st.dictionaries(TEXT, TEXT, max_size=1), max_size=2),
    }[field.type]


def spelled(field, value):
    if field.type == "boolean":
        return [f"--{field.name}" if value else f"--no-{field.name}"]
    return [f"--{field.name}", value if field.type == "string" else json.dumps(value)]


@pytest.mark.parametrize(
    ("tool", "leaf"),
    [
        pytest.param(tool, leaf, id=leaf.action)
        for tool, leaf in LEAVES
        if leaf.routes and not leaf.spec.recipe  # No raw request is a recipe.
    ],
)
@settings(max_examples=8, derandomize=True, database=None, deadline=None)
@given(data=st.data())
def test_both_doors_agree(shipped, tool, leaf, data):
    argv, expected = list(leaf.spec.words), {}
    for name, field in leaf.fields.items():
        needed = field.place == "path" or name in (*leaf.spec.required, "query")
        if field.place == "derived" or not (needed or data.draw(st.booleans())):
            continue
        values = data.draw(st.lists(values_of(field), min_size=1, max_size=1 + field.repeat))
        argv += [word for value in values for word in spelled(field, value)]
        values = [value.lower() if field.lower else value for value in values]
        expected[name] = values if field.repeat else values[0]

    resolved = shipped.resolve(tool, argv)
    assert (resolved.action, resolved.parsed) == (leaf.action, True)
    assert resolved.side_effect == leaf.side_effect
    typed = {name: flag.value for name, flag in resolved.flags.items() if flag.set}
    typed.pop("recipients", None)
    assert typed == expected

    payload = resolved.request
    sent = httpx.Request(
        resolved.method, payload["url"], headers=payload.get("headers"), json=payload.get("json")
    )
    matched = shipped.match(sent.method, sent.url, dict(sent.headers), sent.content)
    assert matched == replace(resolved, request=None)


def recordable(found):
    return json.dumps([found.flags, found.usage, found.request], ensure_ascii=False).encode()


def test_any_argv_gives_a_request_or_usage(shipped, capsys):
    rng = random.Random(1)
    noise = ["", "-", "--", "-h", "--x=", "..", "%", "\0", "\ud800", "é", "1", "9" * 5000, "NaN"]
    noise += ["[" * 5000, '"\\ud800"', '{"a":1,"a":2}', "a@b.c", "<@", "/", "a=b", "x" * 70_000]
    for _ in range(ROUNDS * 5):
        tool, leaf = rng.choice(LEAVES)
        argv = list(leaf.spec.words)
        for name, field in leaf.fields.items():
            if field.place == "path" or name in leaf.spec.required or rng.random() < 0.2:
                argv += [f"--{name}", rng.choice(noise) if rng.random() < 0.4 else "1"]
        if rng.random() < 0.3:
            argv.insert(rng.randint(0, len(argv)), rng.choice(noise))
        found = shipped.resolve(tool, argv)
        assert (found.request is None) != (found.usage is None)
        assert recordable(found)
    assert capsys.readouterr() == ("", "")


def test_any_message_is_still_a_send(raw):
    rng = random.Random(2)
    pieces = [b"\nTo: ", b"\r\nCc:", b"\nSubject: ", b"a@b.c", b"\n\n", b"\n--b\n", b"\n--b--\n"]
    pieces += [b"\nContent-Type: multipart/mixed; boundary=b", b"\nContent-Type: message/rfc822"]
    pieces += [b"\nContent-Type: text/plain; charset=", b"\nContent-Transfer-Encoding: base64"]
    pieces += [b"; name*=", b"; name*0*=", b"; name=", b"utf-7", b"idna", b"=?utf-8?q?=FF?=", b"''"]
    pieces += [bytes([byte]) for byte in b'<>()[]",;:@.\\ \xff\0']
    for _ in range(ROUNDS * 5):
        content = b"".join(rng.choices(pieces, k=rng.randint(1, 20))).lstrip()
        text = base64.urlsafe_b64encode(content).decode()
        found = raw(
            "POST https://gmail.googleapis.com/gmail/v1/users/me/messages/send", {"raw": text}
        )
        assert (found.action, found.side_effect) == ("gmail.messages_send", True)
        assert recordable(found)
        assert json.dumps(decode_mail(text), ensure_ascii=False).encode()


def mutated(document, rng, junk):
    document = copy.deepcopy(document)
    slots, pending = [], [document]
    while pending:
        node = pending.pop()
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            slots.append((node, key))
            pending += [node[key]] if isinstance(node[key], dict | list) else []
    node, key = rng.choice(slots)
    if isinstance(node, dict) and rng.random() < 0.3:
        node[str(rng.choice(junk))] = node.pop(key)
    else:
        node[key] = rng.choice(junk)
    return document


def exercise(path):
    """Loads one catalog, and runs each of its leaves with every flag given."""
    catalog = build_catalog(read_spec(path), path)
    for words, leaf in catalog.leaves.items():
        typed = [field for field in leaf.fields.values() if field.place != "derived"]
        argv = [*words, *(word for field in typed for word in spelled(field, "1"))]
        found = Catalogs([catalog]).resolve(catalog.spec.id, argv)
        assert found.action == leaf.action
        assert (found.request is None) != (found.usage is None)
    return catalog


@pytest.mark.long
def test_any_catalog_works_or_is_a_usage_error(tmp_path):
    rng = random.Random(3)
    documents = [tomllib.loads(path.read_text()) for path in sorted(SHIPPED.glob("*.toml"))]
    path, loaded = tmp_path / "fuzzed.toml", 0
    for _ in range(ROUNDS):
        document = rng.choice(documents)
        small = {**document, "command": rng.sample(document["command"], 2)}
        used = [name for command in small["command"] for name in command.get("include", [])]
        small["sets"] = {name: document["sets"][name] for name in used}
        path.write_text(tomlkit.dumps(mutated(small, rng, JUNK[1:])), encoding="utf-8")
        with suppress(UsageError):
            loaded += bool(exercise(path))
    assert 0 < loaded < ROUNDS


@pytest.mark.long
def test_any_import_is_a_safe_catalog_or_a_usage_error(tmp_path):
    rng = random.Random(4)
    source, path, drafted = tmp_path / "api.json", tmp_path / "draft.toml", 0
    for _ in range(ROUNDS):
        source.write_text(json.dumps(mutated(OPENAPI, rng, [*JUNK, "\ud800", "\U0001f600"])))
        try:
            path.write_text(draft_catalog(source).toml, encoding="utf-8")
        except UsageError:
            continue
        drafted += 1
        assert all(leaf.spec.side_effect for leaf in exercise(path).leaves.values())
    assert 0 < drafted < ROUNDS
