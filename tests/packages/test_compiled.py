"""The allowed compiled releases, from the real index, and the rewrite that links them."""

import pytest
from wasmtime import Engine, Module, wat2wasm

from anyruntime.drivers.program.packages import relink
from anyruntime.drivers.program.packages.lock import TESTED_COMPILED
from anyruntime.model.errors import UsageError
from anyruntime.store.runs import beginning_of
from tests.support.packages import SDKS, replay_elsewhere

EXTENSION = "a/b.cpython-314-wasm32-emscripten.so"

USES_EACH = """
import datetime, decimal, enum, jiter, pydantic, pydantic_core, rpds

class Colour(enum.Enum):
    RED = "red"

class Item(pydantic.BaseModel):
    code: str = pydantic.Field(pattern=r"^\\w+-\\d+$")
    price: decimal.Decimal
    when: pydantic.PastDatetime
    link: pydantic.HttpUrl
    colours: set[Colour]
    parts: list["Item"] = []

    @pydantic.field_validator("code")
    def upper(cls, code):
        return code.upper()

def main():
    text = '{"code":"é-1","price":"1.50","when":"2020-01-02T03:04:05Z","link":"http://a.example",'
    item = Item.model_validate_json(text + '"colours":["red"]}')
    try:
        Item(**item.model_dump() | {"code": "?", "price": "dear"})
    except pydantic.ValidationError as error:
        errors = [each["type"] for each in error.errors()]
    trie = rpds.HashTrieMap({str(n): n for n in range(20)}).remove("0")
    checked = [item.model_dump_json(), errors, sum(trie.values())]
    checked.append(jiter.from_json(b'{"a": [1, "tw', partial_mode="trailing-strings"))
    # These follow hash seeds and addresses, which differ first between two builds.
    return [checked, list(trie), repr(Item.__pydantic_serializer__), id(item), list({*"abcdef"})]
"""


@pytest.mark.long
def test_each_allowed_release_works(home):
    assert home.value(USES_EACH, packages=SDKS)[0] == [
        '{"code":"É-1","price":"1.50","when":"2020-01-02T03:04:05Z",'
        '"link":"http://a.example/","colours":["red"],"parts":[]}',
        ["string_pattern_mismatch", "decimal_parsing"],
        190,
        {"a": [1, "tw"]},
    ]
    locked = beginning_of(home.store, home.find()).packages["releases"]
    assert {(r.name, r.version, r.sha256) for r in TESTED_COMPILED.values()} <= {
        (r["name"], r["version"], r["sha256"]) for r in locked
    }


@pytest.mark.long
def test_a_panic_is_a_clear_error_that_replays(home):
    source = """
        from typing import Annotated
        from pydantic import AfterValidator, TypeAdapter
        growing = {"a": 1, "b": 2}
        grow = AfterValidator(lambda value: growing.setdefault(str(len(growing)), value))
        TypeAdapter(dict[str, Annotated[int, grow]]).validate_python(growing)
    """
    error = home.run(source, packages=SDKS).error
    assert error["type"] == "CompiledCodePanic"
    assert "changed size during iteration" in "".join(home.person.prints)
    assert home.replay().error == error


@pytest.mark.long
@pytest.mark.parametrize("imports", ["", "import agents, anthropic, github, openai, slack_sdk"])
def test_a_separate_build_replays_to_the_same_addresses_and_fuel(home, other_cache, imports):
    recorded = home.run(imports + USES_EACH, packages=SDKS)
    replayed = replay_elsewhere(home, other_cache, recorded.run_id)
    assert (replayed.status, replayed.error) == ("ok", None)
    assert replayed.value == recorded.value
    assert replayed.fuel_used == home.replay(recorded.run_id).fuel_used


def module_with(*instructions):
    """One function, from nothing to an i32, written as its opcodes."""
    body = bytes([0, *instructions, 0x0B])
    heading = bytes(wat2wasm("(module (func (result i32) unreachable))"))[:-7]
    return heading + bytes([10, len(body) + 2, 1, len(body)]) + body


def test_handlers_are_cut_out_and_the_rest_stays():
    block, try_, catch_all, delegate, end, number, i32 = 2, 6, 25, 24, 11, 0x41, 0x7F
    inner = (try_, i32, number, catch_all, delegate, 0)
    handler = (catch_all, try_, i32, number, 2, catch_all, number, 3, end)
    relinked = relink.for_wasi({EXTENSION: module_with(try_, i32, *inner, *handler, end)})
    module = relinked["a/b.cpython-314-wasm32-wasi.so"]
    assert module == module_with(block, i32, block, i32, number, catch_all, end, end)
    Module.validate(Engine(), module)


@pytest.mark.parametrize(
    ("path", "module", "why"),
    [
        (EXTENSION, module_with(0xFD, 12), "instruction 0xfd"),
        (EXTENSION, module_with(8, 0), "instruction 0x8"),
        (EXTENSION, module_with(0xFC, 17, 0), "instruction 0xfc"),
        (EXTENSION, module_with(0x41, 1)[:-2], "cut short"),
        (EXTENSION, bytes(wat2wasm('(module (import "env" "other" (tag)))')), "imports b'other'"),
        (EXTENSION, bytes(wat2wasm("(module (tag))")), "section of kind 13"),
        (EXTENSION, b"\x7fELF" * 4, "not WebAssembly"),
        ("a/b.abi3.so", module_with(0x41, 1), "no extension for Python 3.14"),
    ],
    ids=range(8),
)
def test_the_rewrite_refuses_what_it_does_not_know(path, module, why):
    with pytest.raises(UsageError, match=why):
        relink.for_wasi({path: module})
