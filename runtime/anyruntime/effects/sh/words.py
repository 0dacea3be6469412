"""One word of a bash line: its text without quotes, and whether bash expands it."""

import re
from typing import Literal, NamedTuple


class Word(NamedTuple):
    """One word without its quotes. A `pattern` has a glob or a `~`, so it becomes file names."""

    text: str
    kind: Literal["literal", "pattern", "unknown"] = "literal"
    may_split: bool = False
    """It may become several words."""


SUBSTITUTED = "\0"
# Not `${a:i}`, `${a[i]}` or `${!a}`, which evaluate what a variable holds.
_IN_BRACES = r"#?(?:[A-Za-z_]\w*(?:\[(?:\d+|@)\])?|\d+)(?:(?::?[-+]|[%#/])[\w%#/.*:-]*)?"
_VARIABLE = rf"\$(?:[A-Za-z_]\w*|[\d?#$!@*]|\{{{_IN_BRACES}\}})(?!\[)|\0+"
_PIECE = re.compile(
    r"""(?P<bare>[^ \t\n'"\\|&;<>()$`\0]+|\$(?![^\s/]))|\\(?P<escaped>[^\n\0])|(?P<joined>\\\n)"""
    rf"""|'(?P<single>[^'\0]*)'|"(?P<double>(?:[^"\\]|\\[^\0])*)"|(?P<variable>{_VARIABLE})"""
    r"""|\$'(?P<ansi>(?:[^'\\\0]|\\[abefnrtv])*)'|(?P<gap>[ \t]+)|(?P<syntax>.)""",
    re.DOTALL | re.ASCII,
)
_IN_QUOTES = re.compile(
    rf"""\\\n|\\(?P<escaped>[\\"$`])|(?P<variable>{_VARIABLE})"""
    r"""|(?P<syntax>`|\$(?![\s/|),.'\]]|\\.|\Z))""",
    re.ASCII,
)
_BRACES = re.compile(r"\{[^,.]*(?:,|\.\.|\.[^.])")
_PATTERN = re.compile(r"[*?[]|(?:^|[=:])~")


def read_word(source: str, masked: str) -> Word | None:
    """None if it is not one word that we understand. `masked` has its substitutions blanked."""
    texts, unquoted, is_known, may_split = [], [], True, False
    for piece in _PIECE.finditer(masked):
        kind = piece.lastgroup or "syntax"
        text = source[slice(*piece.span(kind))]
        if kind in ("syntax", "gap"):
            return None
        if kind == "double":
            if may_run_code(piece[kind]):
                return None
            variables = "".join(it["variable"] or "" for it in _IN_QUOTES.finditer(piece[kind]))
            is_known &= not variables
            may_split |= "@" in variables
            text = _IN_QUOTES.sub(_unescaped, text)
        is_known &= kind not in ("variable", "ansi")
        may_split |= kind == "variable" and text != "$?"
        if kind != "joined":
            texts.append(text)
            unquoted.append(text if kind == "bare" else "_")
    outline = "".join(unquoted)
    if not outline or outline.startswith("#"):
        return None
    has_braces = "}" in outline and bool(_BRACES.search(outline, outline.find("{")))
    is_pattern = bool(_PATTERN.search(outline))
    if has_braces or not is_known:
        return Word("".join(texts), "unknown", may_split or has_braces or is_pattern)
    return Word("".join(texts), "pattern" if is_pattern else "literal", is_pattern)


def may_run_code(quoted: str) -> bool:
    """Whether bash does more than fill in variables, in double quotes or a here-document."""
    return any(found["syntax"] for found in _IN_QUOTES.finditer(quoted))


def _unescaped(found: re.Match[str]) -> str:
    return found["escaped"] or ("" if found[0] == "\\\n" else found[0])


def split_words(text: str) -> list[Word] | None:
    """The words of a text that has nothing but words."""
    gaps = (piece.span() for piece in _PIECE.finditer(text) if piece.lastgroup == "gap")
    edges = [0, *(edge for gap in gaps for edge in gap), len(text)]
    sources = (text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    words = [read_word(source, source) for source in sources if source]
    return None if None in words else [word for word in words if word]
