"""The text of a record as search sees it: its words, and a snippet around a match."""

import bisect
import json
import re
import unicodedata

_SNIPPET_BEFORE = 16
_SNIPPET_CHARACTERS = 160
_BLOCK = 4096

# Thai, Lao, kana, Han, Hangul and pictographs: no spaces part them, so each is a word.
_UNSPACED = (
    "\u0e01-\u0eff\u2600-\u27bf\u3041-\u30ff\u3400-\u9fff\uac00-\ud7a3"
    "\U0001f300-\U0001faff\U00020000-\U0003ffff"
)
_WORD = re.compile(f"[^\\W_{_UNSPACED}]+|[{_UNSPACED}]")
_ACCENTS = re.compile("[\u0300-\u036f]")
_STROKED = str.maketrans("øłđ\u0131", "oldi")
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


def unescaped(fragment: str) -> str:
    """Readable text from any stretch of JSON. A response body is often JSON in a JSON string."""
    for _ in range(2 if '\\":' in fragment else 1):
        fragment = _ESCAPES.sub(lambda match: json.loads(f'"{match[0]}"'), fragment)
    return fragment.encode(errors="replace").decode()


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_STROKED)


def words(text: str) -> list[str]:
    """Without case, accents or punctuation."""
    return _WORD.findall(_folded(text))


def snippet(text: str, phrases: list[list[str]]) -> str:
    """Around the phrases if they stand together, or else around the first."""
    together = [word for phrase in phrases for word in phrase]
    at = _position(text, together) or _position(text, phrases[0])
    start = max(0, at - _SNIPPET_BEFORE)
    end = start + _SNIPPET_CHARACTERS
    return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))


def _position(text: str, phrase: list[str]) -> int:
    boundary = "(?<![a-z0-9])" if phrase[0].isascii() else ""
    pattern = re.compile(boundary + r"[\W_]{0,20}".join(map(re.escape, phrase)))
    for start in range(0, len(text), _BLOCK):
        block = text[start : start + _BLOCK + _SNIPPET_CHARACTERS]
        if match := pattern.search(_folded(block)):
            return start + _unfolded_offset(block, match.start())
    return 0


def _unfolded_offset(text: str, offset: int) -> int:
    return bisect.bisect_left(range(len(text)), offset, key=lambda n: len(_folded(text[:n])))
