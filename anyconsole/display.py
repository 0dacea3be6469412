"""The one way that text from a program, a server or a trace reaches a terminal."""

import re
import unicodedata

_NOT_PLAIN_ASCII = re.compile(r"[^ -~]")
_NAMED = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
_HIDDEN_CATEGORIES = {"Cc", "Cf", "Cs", "Co", "Zl", "Zp"}
# Letters and marks by category, yet they draw nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0e\uffa0"
    "\U000e0100-\U000e01ef]"
)
_JOINING = "[\u0620-\u06d3\u06fa-\u06ff\u0900-\u0dff]"  # Arabic script, and the Indic ones
_EMOJI = "[\u2190-\u2bff\ufe0f\U0001f300-\U0001faff]"
_SPELLS = re.compile(f"{_JOINING}[\u200c\u200d]{_JOINING}|{_EMOJI}\u200d{_EMOJI}")


def displayable(text: str, *, multiline: bool = False, prose: bool = False) -> str:
    """Turn control, bidi and zero-width characters into visible escapes.

    `prose` keeps a joiner that is part of a word's spelling, or of an emoji.
    """

    def escape(match: re.Match[str]) -> str:
        character = match[0]
        if character == "\n" and multiline:
            return character
        if prose and match.start() and _SPELLS.match(text, match.start() - 1):
            return character
        if unicodedata.category(character) not in _HIDDEN_CATEGORIES and not _BLANK.match(
            character
        ):
            return character
        return _NAMED.get(character) or ascii(character)[1:-1]

    return _NOT_PLAIN_ASCII.sub(escape, text)
