"""The scrubber by itself: what it finds, and what it leaves alone."""

import base64
import json
from random import Random

import pytest

from anyruntime.auth.scrub import Scrubber
from anyruntime.auth.stand_ins import StandIn, stand_ins_in
from tests.auth.spellings import escaped, spelled

KEY = "c4n4ry-Zm9v/key=="
AWKWARD = [KEY, 'pa ss"w\\ord+1', "50%41&amp;more-to-it", "/starts/with/a/slash"]


@pytest.mark.parametrize("secret", AWKWARD)
def test_any_mix_of_escapes_is_masked_exactly(secret):
    scrubber, random = Scrubber().including([secret]), Random(1)
    for _ in range(150):
        once = escaped(random, secret)
        for spelling in (once, escaped(random, once)):
            assert scrubber.text(f"é %20 <{spelling}> \\n") == "é %20 <***> \\n", spelling


def test_any_spelling_is_found_wherever_a_stream_is_cut():
    scrubber, random = Scrubber().including([KEY]), Random(2)
    spellings = [f"<{spelled(random, KEY)}>".encode() for _ in range(300)]
    alone = [scrubber.data(spelling) for spelling in spellings]
    assert all(each.count(b"***") == 1 for each in alone)
    for size, count in ((1, 10), (97, 100), (1000, 300)):
        data = b"".join(spellings[:count])
        pieces = (data[at : at + size] for at in range(0, len(data), size))
        assert b"".join(scrubber.stream(pieces)).count(b"***") == count


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_stream_gives_the_same_wherever_it_is_cut(encoding):
    scrubber = Scrubber().including([KEY])
    data = f"a {KEY} b {KEY[:9]} c {KEY}{KEY} c4".encode(encoding)
    for cut in range(len(data)):
        scrubbed = b"".join(scrubber.stream([data[:cut], data[cut:]]))
        assert scrubbed.decode(encoding) == f"a *** b {KEY[:9]} c ****** c4"


@pytest.mark.parametrize(
    ("piece", "passes"),
    [
        (b"data: hello\n\n", b"data: hello\n\n"),
        (b"tick 1", b"tick 1"),
        (b"QUJD" * 50_000, b"QUJD" * 50_000),
        (b"it is c4n4", b"it is "),
        (b"it is %63%34n%3", b"it is "),
        (b"it is " + base64.b64encode(KEY.encode())[:9], b"it is "),
    ],
    ids=lambda value: value[:20].decode(),
)
def test_only_what_may_begin_a_secret_waits(piece, passes):
    assert next(Scrubber().including([KEY]).stream([piece, b" and more"])) == passes


def test_base64_keeps_nothing_of_the_key():
    scrubber = Scrubber().including([KEY])
    assert scrubber.text(base64.b64encode(KEY.encode()).decode()) == "***"
    assert (
        scrubber.text("Basic " + base64.b64encode(f"me:{KEY}".encode()).decode()) == "Basic bWU6***"
    )


def test_a_key_is_found_without_its_case_or_its_padding():
    assert Scrubber().including([KEY]).text(f"{KEY.lower()} {KEY.rstrip('=')}") == "*** ***"


def test_a_secret_that_is_not_ascii_is_found_escaped():
    scrubber = Scrubber().including(["pässwörter"])
    assert scrubber.text("p%C3%A4ssw&ouml;rter p\\u00e4ssw\\u00f6rter") == "*** ***"


def test_what_holds_no_secret_is_unchanged():
    scrubber, random = Scrubber().including([KEY]), Random(3)
    data = (
        random.randbytes(600_000) + escaped(random, KEY[:-3] * 50).encode() + b"&#9999999;\\ud800"
    )
    assert scrubber.data(data) == data
    assert scrubber.text("lone \ud800 surrogate") == "lone \ud800 surrogate"


def test_a_document_stays_json():
    document = json.dumps({KEY: ["\\" + KEY, json.dumps(KEY.replace("/", "\\/")), 1.5, None]})
    scrubbed = Scrubber().including([KEY]).json(document)
    assert json.loads(scrubbed) == {"***": ["\\***", '"***"', 1.5, None]}


@pytest.mark.parametrize("ref", ["llm.key.openai", "a_b__c", "google.me+x@é.example", "x_"])
def test_a_stand_in_names_its_ref(ref):
    both = [StandIn(ref), StandIn(ref, "0a1b")]
    assert stand_ins_in(f"bot{both[0]}/x_{both[1]}__") == both
