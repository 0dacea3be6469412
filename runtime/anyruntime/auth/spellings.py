"""Finding secrets in bytes, however they are escaped or encoded.

A pattern for every spelling would be huge. So the data is decoded, one layer at a time, each layer
is searched for the plain secret, and only a hit is traced back to its place in the original.
"""

import binascii
import re
import string
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from html import unescape
from itertools import accumulate, pairwise

from anyruntime.auth.stand_ins import Found

_LAYERS = 4
_ESCAPE = re.compile(
    rb"""(\\(?:[\\/"'nrt]|u[0-9a-fA-F]{4}|x[0-7][0-9a-fA-F])|%[0-9a-fA-F]{2}"""
    rb"|&(?:\#[0-9]{1,7}|\#[xX][0-9a-fA-F]{1,6}|[A-Za-z]{2,16});)"
)
# The same without what stands for more than ASCII, which is most escapes in most of the world.
_ASCII_ESCAPE = re.compile(
    _ESCAPE.pattern.replace(b"u[0-9a-fA-F]{4}", b"u00[0-7][0-9a-fA-F]").replace(
        b"%[0-9a-fA-F]{2}", b"%[0-7][0-9a-fA-F]"
    )
)
_UNFINISHED_ESCAPE = re.compile(
    rb"(?:\\(?:u[0-9a-fA-F]{0,3}|x[0-7]?)?|%[0-9a-fA-F]?|&(?:\#[xX]?[0-9a-fA-F]{0,7}|[A-Za-z]{0,16}))\Z"
)
_LONGEST_ESCAPE = 18
SPELLING_GROWTH = 256
"""The most bytes that spell one character: escaped, each of those again, all in base64."""
# Nearly any letter could be the first digit of a secret in base64, so one proves nothing.
_TELLING_IN_BASE64 = 3
_CONTROLS = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}

_DIGITS = (string.ascii_letters + string.digits + "+/-_").encode()
_IS_DIGIT = bytes(byte in _DIGITS for byte in range(256))
_IS_IN_BASE64 = bytes(byte in _DIGITS + b"\r\n" for byte in range(256))
_IS_TEXT = bytes(byte in string.printable.encode() for byte in range(256))
# The digits with which a group of four can begin, if it stands for text.
_BEGINS_TEXT = bytes(byte in b"CDIJKLMNOPQRSTUVWXYZabcdef" for byte in range(256))
_STANDARD_DIGITS = bytes.maketrans(b"-_", b"+/")
_LINE_BREAK = re.compile(rb"([\r\n]+)")


class Finder:
    """Looks for a fixed set of secrets under JSON, URL and HTML escapes, and in base64."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._needles = {
            needle: secret
            for secret in secrets
            for form in _forms(secret)
            # A secret may itself hold what reads as an escape.
            for needle in _layers(form.encode(errors="surrogateescape"), _ESCAPE)
            if len(needle) * 2 > len(secret)
        }
        is_text = all(all(needle.translate(_IS_TEXT)) for needle in self._needles)
        self._escape = _ASCII_ESCAPE if is_text else _ESCAPE
        lengths = [len(needle) for needle in self._needles] or [1]
        self._text_needed = b"\1" * min(lengths) if is_text else b""
        self._groups_needed = self._text_needed[: max(0, min(lengths) // 3 - 1)]
        self._long_run = re.compile(b"\1" * (min(lengths) * 4 // 3) + b"+")
        self.reach = SPELLING_GROWTH * max(lengths)
        """No spelling is longer."""
        self._wide = {widened(needle): secret for needle, secret in self._needles.items()}
        spelling = {*b"".join(self._needles), *_DIGITS, *b"\\%&#;=\r\n\"'"}
        self._in_a_spelling = bytes(byte in spelling for byte in range(256))

    def find(self, data: bytes) -> list[Found]:
        """Give each spelling of a secret in `data`, in order. Those that overlap count as one."""
        hits = self._escaped(data, True)
        if b"\0" in data and self._text_needed in data.translate(_IS_TEXT, b"\0"):
            hits += [found._replace(is_wide=True) for found in _plain(self._wide, data)]
        merged: list[Found] = []
        for found in sorted(hits, key=lambda each: (each.start, -each.end)):
            if merged and found.start < merged[-1].end:
                merged[-1] = merged[-1]._replace(end=max(found.end, merged[-1].end))
            else:
                merged.append(found)
        return merged

    def _escaped(self, data: bytes, may_be_base64: bool) -> list[Found]:
        # Binary data, and base64 read out of step, seldom hold a stretch of text long enough.
        if self._text_needed not in data.translate(_IS_TEXT):
            return []
        layers = _layers(data, self._escape)
        hits = self._in_base64(layers[-1]) if may_be_base64 else []
        while True:
            hits += _plain(self._needles, layers.pop())
            if not layers:
                return hits
            if hits:
                parts = self._escape.split(layers[-1])
                hits = _traced(hits, parts, _unescaped(parts))

    def start_of_unfinished(self, data: bytes) -> int:
        """Give the place from which `data` may be an unfinished secret, or else its length."""
        start = self._begins(data, _LAYERS, is_decoded_base64=False)
        if b"\0" in data[-2:]:
            start = min(start, _start_of_prefix(self._wide, data, 1))
        return start

    def _begins(self, data: bytes, layers: int, *, is_decoded_base64: bool) -> int:
        tail = data[-self.reach :]
        tail = tail[tail.translate(self._in_a_spelling).rfind(0) + 1 :]
        if not tail:
            return len(data)
        return len(data) - len(tail) + self._in_tail(tail, layers, is_decoded_base64)

    def _in_tail(self, data: bytes, layers: int, is_decoded_base64: bool) -> int:
        escape = _UNFINISHED_ESCAPE.search(data, max(0, len(data) - _LONGEST_ESCAPE))
        whole = data[: escape.start()] if escape else data
        least = _TELLING_IN_BASE64 if is_decoded_base64 else 1
        # In base64 the digit or the padding that ends a whole secret may be still to come.
        starts = []
        for text in {data, whole}:
            start = _start_of_prefix(self._needles, text, least, may_be_whole=is_decoded_base64)
            starts += [start] if start < len(text) else []
        parts = self._escape.split(whole) if _may_have_escapes(whole) else [whole]
        plain = _unescaped(parts)
        if layers and plain != parts:
            inner = self._begins(b"".join(plain), layers - 1, is_decoded_base64=is_decoded_base64)
            starts += _traced_start(inner, parts, plain)
        elif not is_decoded_base64:
            starts += self._begins_in_base64(whole)
        return min(starts, default=len(data if is_decoded_base64 else whole))

    def _begins_in_base64(self, data: bytes) -> Iterator[int]:
        data = data.removesuffix(b"=")
        before = data.translate(_IS_IN_BASE64).rfind(0) + 1
        digits = data[before:].translate(_STANDARD_DIGITS, b"\r\n")
        for skipped in range(min(4, len(digits) - _TELLING_IN_BASE64)):
            count = len(digits) - skipped
            decoded = binascii.a2b_base64(digits[skipped:] + b"A" * (-count % 4))[: count * 3 // 4]
            if (start := self._begins(decoded, _LAYERS, is_decoded_base64=True)) < len(decoded):
                parts = _LINE_BREAK.split(data[before:])
                lines = [b"" if i % 2 else part for i, part in enumerate(parts)]
                yield before + _traced_start(skipped + start * 4 // 3, parts, lines)[0]

    def _in_base64(self, data: bytes) -> list[Found]:
        # Mail and GitHub break base64 into lines.
        joined = data.translate(_STANDARD_DIGITS, b"\r\n")
        runs = [run.span() for run in self._long_run.finditer(joined.translate(_IS_DIGIT))]
        if not runs:
            return []
        digits = b"".join([joined[start:end] for start, end in runs])
        hits = []
        # Wherever an encoding starts among the digits, one of four readings is in step with it.
        for skipped in range(4):
            if self._groups_needed not in digits[skipped::4].translate(_BEGINS_TEXT):
                continue
            filler = b"A" * (-(len(digits) - skipped) % 4)
            for found in self._escaped(binascii.a2b_base64(digits[skipped:] + filler), False):
                start, end = skipped + found.start * 4 // 3, skipped - (-found.end * 4 // 3)
                hits.append(Found(start, min(end, len(digits)), found.secret, True))
        if not hits:
            return []
        edges = [0, *(edge for run in runs for edge in run)]
        parts = [joined[start:end] for start, end in pairwise(edges)]
        hits = _traced(hits, parts, [part if i % 2 else b"" for i, part in enumerate(parts)])
        hits = [hit._replace(end=hit.end + _padding(joined, hit.end)) for hit in hits]
        parts = _LINE_BREAK.split(data)
        return _traced(hits, parts, [b"" if i % 2 else part for i, part in enumerate(parts)])


def widened(text: bytes) -> bytes:
    """Spell ASCII text as UTF-16 does in either byte order, less the zero at one end."""
    return b"\0".join(text[at : at + 1] for at in range(len(text)))


def _plain(needles: dict[bytes, str], data: bytes) -> Iterator[Found]:
    for needle, secret in needles.items():
        end = 0
        while (start := data.find(needle, end)) >= 0:
            end = start + len(needle)
            yield Found(start, end, secret)


def _start_of_prefix(
    needles: Iterable[bytes], data: bytes, least: int, may_be_whole: bool = False
) -> int:
    """Find the longest end of `data` that is at least `least` bytes of a needle's start."""
    best = len(data)
    for needle in needles:
        at = data.find(needle[:least], max(0, len(data) - len(needle) + (not may_be_whole)))
        while at >= 0 and not needle.startswith(data[at:]):
            at = data.find(needle[:least], at + 1)
        if at >= 0:
            best = min(best, at)
    return best


def _traced_start(start: int, before: list[bytes], after: list[bytes]) -> list[int]:
    """As `_traced`, for one place. Gives none for the end of `after`."""
    if start >= sum(map(len, after)):
        return []
    return [_traced([Found(start, start + 1, "")], before, after)[0].start]


def _forms(secret: str) -> Iterator[str]:
    """A form swaps spaces and pluses, host and header names lose their case, and padding drops."""
    yield from (secret.replace(" ", "+"), secret.replace("+", " "), secret.lower())
    yield from (secret.rstrip("="), secret)


def _padding(data: bytes, at: int) -> int:
    return data.startswith(b"=", at) + data.startswith(b"==", at)


def _may_have_escapes(data: bytes) -> bool:
    return b"\\" in data or b"%" in data or b"&" in data


def _layers(data: bytes, escape: re.Pattern[bytes]) -> list[bytes]:
    """`data`, then what is left each time that its escapes are undone."""
    layers = [data]
    while len(layers) <= _LAYERS and _may_have_escapes(data):
        data = b"".join(_unescaped(escape.split(data)))
        if len(data) == len(layers[-1]):
            break
        layers.append(data)
    return layers


def _unescaped(parts: list[bytes]) -> list[bytes]:
    """Every second part is an escape."""
    plain = parts.copy()
    plain[1::2] = map(_meaning, parts[1::2])
    return plain


@lru_cache(maxsize=4096)
def _meaning(escape: bytes) -> bytes:
    if escape.startswith(b"%"):
        return bytes([int(escape[1:], 16)])
    if escape.startswith(b"&"):
        return unescape(escape.decode()).encode()
    if len(escape) > 2:
        return chr(int(escape[2:], 16)).encode(errors="replace")
    return _CONTROLS.get(escape[1:], escape[1:])


def _traced(hits: list[Found], before: list[bytes], after: list[bytes]) -> list[Found]:
    """From places in `after`, joined, to those in `before`. A part that changed counts whole."""
    old, new = ([0, *accumulate(map(len, parts))] for parts in (before, after))

    def span_of(at: int) -> tuple[int, int]:
        part = bisect_right(new, at) - 1
        if len(before[part]) != len(after[part]):
            return old[part], old[part + 1]
        return old[part] + at - new[part], old[part] + at - new[part] + 1

    return [hit._replace(start=span_of(hit.start)[0], end=span_of(hit.end - 1)[1]) for hit in hits]
