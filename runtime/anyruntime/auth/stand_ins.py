"""Stand-ins: the harmless strings that a program holds in place of secrets.

`anyconsole_key__llm.key.openai__` stands for whatever key that ref has. With a tag, as in
`anyconsole_key__llm.key.openai__3f9a0c__`, it stands for one other value or spelling, such as a key
that is only in a `.env` file. No quoting for a URL, JSON, a shell or `.env` changes a character.

In the sandbox a stand-in follows its key's public start, such as `sk-ant-`, since some libraries
check that. A secret that no credential names has the ref `env.NAME`, after its variable.
"""

import hashlib
import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote

PREFIX = "anyconsole_key__"
PATTERN = re.compile(PREFIX + r"((?:[A-Za-z0-9.-]|_[0-9A-F]{2}){1,600})__(?:([0-9a-f]{4,64})__)?")
TAG_DIGITS = 6
NO_REF = "hidden"
"""Named by the stand-in of a secret that no request may carry, such as a refresh token."""
UNBOUND = "env."
"""Begins the ref of a secret that no credential names."""
PUBLIC_START = re.compile(
    r"sk-(?:ant-(?:(?:api|oat|ort|admin)\d\d-)?|proj-|svcacct-|admin-|or-v1-|lf-)?"
    r"|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|hf_|xox[abeprs]-|xapp-|AIza|ya29\."
    r"|gsk_|xai-|csk-|pplx-|nvapi-|r8_|tvly-|lsv2_(?:pt|sk)_|pcsk_|npm_|pypi-|SG\.|ntn_"
    r"|lin_api_|do[opr]_v1_|shp(?:at|ss)_|\d{6,12}:(?=AA|anyconsole)"
)
"""How the keys of well-known services begin."""
WITH_PUBLIC_START = re.compile(f"(?P<start>{PUBLIC_START.pattern})?(?P<stand_in>{PATTERN.pattern})")

_WORD = re.compile(r"[A-Za-z][a-z]{1,10}|[A-Z]{1,11}|\d{1,9}")
_PLACEHOLDER_WORD = re.compile(
    r"sk|api|key|token|my|your|here|no|not|none|null|needed|required|used|unused|set|empty"
    r"|test|value|provided|does|matter|ignored|insert|goes|for|abc|abc123|123"
    r"|dummy|fake|placeholder|example|change|me|changeme|todo|x*|any|anything|whatever|na|n|a"
    r"|local|localhost|ollama|lm|studio|lmstudio|llama|cpp|llamacpp|vllm|openai|anthropic|1234"
    r"|true|false|yes|on|off|password|postgres|mysql|redis|admin|root|guest"
)


class Found(NamedTuple):
    """Where a secret stands in some data: the place for a mask or a stand-in."""

    start: int
    end: int
    secret: str
    is_base64: bool = False
    is_wide: bool = False
    """It is in UTF-16."""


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


def is_placeholder(value: str) -> bool:
    """Say whether `value` is plainly no secret, as `ollama` and `your-api-key-here` are."""
    return all(map(_PLACEHOLDER_WORD.fullmatch, re.split(r"[-_ ./]", value.strip("<>").lower())))


def is_ordinary_text(value: str) -> bool:
    """Say whether `value` stands in text by chance more often than it is echoed there."""
    is_word = _WORD.fullmatch(value) and "secret" not in value.lower()
    return len(value) < 6 or is_placeholder(value) or bool(is_word)


def public_start(secret: str) -> str:
    return found[0] if (found := PUBLIC_START.match(secret)) else ""


def swapped(match: re.Match[str], secrets: Mapping[StandIn, str]) -> str:
    """Give what takes the place of a match of WITH_PUBLIC_START, if it is one of `secrets`."""
    secret, start = secrets.get(stand_ins_in(match["stand_in"])[0]), match["start"] or ""
    if secret is None:
        return match[0]
    return secret if secret.startswith(start) else start + secret


def stand_ins_in(text: str) -> list[StandIn]:
    return [StandIn.of(match) for match in PATTERN.finditer(text)]


def tag_of(spelling: bytes, digits: int = TAG_DIGITS) -> str:
    """Tells values apart in any process. Too long to hit on, too short to give a key away."""
    return hashlib.sha256(spelling).hexdigest()[:digits]
