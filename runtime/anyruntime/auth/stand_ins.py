"""Stand-ins: the harmless strings that a program holds in place of secrets.

`anyconsole_key__llm.key.openai__` stands for whatever key that ref has. With a tag, as in
`anyconsole_key__llm.key.openai__3f9a0c__`, it stands for one other value or spelling, such as a key
that is only in a `.env` file. No quoting for a URL, JSON, a shell or `.env` changes a character.
"""

import hashlib
import re
from typing import NamedTuple
from urllib.parse import unquote

PREFIX = "anyconsole_key__"
PATTERN = re.compile(PREFIX + r"((?:[A-Za-z0-9.-]|_[0-9A-F]{2}){1,600})__(?:([0-9a-f]{4,64})__)?")
TAG_DIGITS = 6
NO_REF = "hidden"
"""Named by the stand-in of a secret that no request may carry, such as a refresh token."""


class Found(NamedTuple):
    """Where a secret stands in some data: the place for a mask or a stand-in."""

    start: int
    end: int
    secret: str
    is_base64: bool = False


class StandIn(NamedTuple):
    """A stand-in, taken apart. `str` gives its text."""

    ref: str
    tag: str = ""

    def __str__(self) -> str:
        name = re.sub(r"[^A-Za-z0-9.-]", lambda c: "_" + c[0].encode().hex("_").upper(), self.ref)
        return f"{PREFIX}{name}__" + (f"{self.tag}__" if self.tag else "")

    @classmethod
    def of(cls, match: re.Match[str]) -> "StandIn":
        return cls(unquote(match[1].replace("_", "%")), match[2] or "")


def stand_ins_in(text: str) -> list[StandIn]:
    return [StandIn.of(match) for match in PATTERN.finditer(text)]


def tag_of(spelling: bytes, digits: int = TAG_DIGITS) -> str:
    """Tells values apart in any process. Too long to hit on, too short to give a key away."""
    return hashlib.sha256(spelling).hexdigest()[:digits]
