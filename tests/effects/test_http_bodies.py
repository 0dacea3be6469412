import gzip
import itertools
import random
import tracemalloc
import zlib
from contextlib import contextmanager

import brotli
import httpx
import pytest
import zstandard

from anyruntime.effects.http.decoding import decompressed
from anyruntime.model import limits
from tests.support.server import Reply
from tests.support.steps import program

MIB = limits.MIB
TEXT = "héllo wörld\n" * 500
CODINGS = [
    ("gzip", gzip.compress),
    ("GZIP", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:]) + bytes(3)),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("br", lambda data: brotli.compress(data, quality=1)),
    ("zstd", zstandard.compress),
    ("zstd", lambda data: zstandard.compress(data[:9]) + zstandard.compress(data[9:])),
    ("gzip, br", lambda data: brotli.compress(gzip.compress(data), quality=1)),
]


@contextmanager
def memory_under(most):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most
    finally:
        tracemalloc.stop()


def test_the_program_sees_what_was_compressed(home, server):
    for index, (coding, compress) in enumerate([*CODINGS, ("identity", bytes)]):
        headers = {"Content-Encoding": coding, "Content-Type": "text/plain"}
        server.routes[f"/{index}"] = Reply(compress(TEXT.encode()), headers=headers)
    body = "return [(http.get(U + p).text, http.head(U + p).text) for p in P]"
    value = home.value(program(body, U=server.url, P=list(server.routes)))
    assert value == [[TEXT, ""]] * len(server.routes)


@pytest.mark.parametrize(("coding", "compress"), CODINGS)
def test_it_does_not_matter_where_the_pieces_are_cut(coding, compress):
    chance = random.Random(1)
    data = chance.randbytes(3000) + bytes(3 * MIB) + chance.randbytes(100)
    packed = compress(data)
    for size in (1, 7, 1000, len(packed)):
        pieces = (packed[at : at + size] for at in range(0, len(packed), size))
        assert b"".join(decompressed(pieces, coding.split(", "))) == data


@pytest.mark.parametrize(("coding", "compress"), CODINGS)
def test_a_damaged_body_is_an_error_and_not_a_shorter_body(coding, compress):
    for damaged in (compress(TEXT.encode())[:-6], b"\xff plain text"):
        with pytest.raises(httpx.DecodingError):
            list(decompressed(iter([damaged]), coding.split(", ")))


def _bomb(coding):
    if coding == "br":
        compressor = brotli.Compressor(quality=2)
        return b"".join(compressor.process(bytes(MIB)) for _ in range(200)) + compressor.finish()
    if coding == "zstd":
        return zstandard.compress(bytes(16 * MIB)) * 200
    members = gzip.compress(bytes(4 * MIB)) * 800
    return members if coding == "gzip" else gzip.compress(members)


@pytest.mark.parametrize("coding", ["gzip", "br", "zstd", "gzip, gzip"])
def test_a_compression_bomb_is_refused_in_bounded_memory(home, server, coding):
    server.routes["/"] = Reply(_bomb(coding), headers={"Content-Encoding": coding})
    with memory_under(48 * MIB):
        value = home.value(program("return attempt(http.get, U)", U=server.url))
    assert value == "response_too_large"
    assert not list(home.places.blobs.iterdir())


def test_a_large_download_stays_out_of_memory(home, server):
    server.routes["/"] = Reply(itertools.repeat(bytes(MIB), 80))
    body = "b = http.get(U).blob; b.seek(-2, 2); return b.size, list(b.read())"
    with memory_under(24 * MIB):
        assert home.value(program(body, U=server.url)) == [80 * MIB, [0, 0]]


def test_limits_on_size(home, server, monkeypatch):
    monkeypatch.setattr(limits, "TEXT_RESPONSE_BYTES", 100)
    monkeypatch.setattr(limits, "RESPONSE_BYTES", 1000)
    server.routes.update({"/long": "x" * 101, "/declared": bytes(1001)})
    server.routes["/endless"] = Reply(itertools.repeat(bytes(100)))
    body = """
        return [
            http.get(U + "/long").blob.size,
            attempt(http.get, U + "/long", response="text"),
            attempt(http.get, U + "/declared"),
            attempt(http.get, U + "/endless"),
        ]
    """
    assert home.value(program(body, U=server.url)) == [101] + ["response_too_large"] * 3
