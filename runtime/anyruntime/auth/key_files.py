"""Files that hold keys: a program reads stand-ins, and a write turns them back."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from anyruntime.auth import refs
from anyruntime.auth.scrub import Scrubber, word_before
from anyruntime.auth.spellings import Finder
from anyruntime.auth.stand_ins import PATTERN, PREFIX, Found, stand_ins_in
from anyruntime.auth.variables import assignments_in, codec_of, secrets_in
from anyruntime.config import UserConfig
from anyruntime.model.errors import EffectError
from anyruntime.model.masks import MASK

SEARCHED_BYTES = 1 << 20

_DOTENV = re.compile(r"(?!.*(example|sample|template|dist)$)(\.env([.-].*|rc)?|.*\.env)")
_SETS = rb"(?:^|\r)(?:\xef\xbb\xbf)*[ \t#]*(?:export[ \t]+)?'?(\w+)'?"
# What follows a variable's name in JSON, YAML, TOML, XML, a script or a Dockerfile. The value must
# look like a key there, since it may be code or a placeholder.
_GIVEN_A_KEY = (
    r"""(?:=|(?:\\?["']\]?)?"""
    r"""(?:,?\s+"?value"?[ \t]*[:=]|(?:: \w+)?[ \t]*(?:[:?]=|=>|[:=,>])|[ \t])[ \t]*"""
    r"""(?:\\?["']|(?![\w.]*\.|[A-Z_\d]+\b)))"""
    r"(?=[\w./+=~:-]*\d)([\w./+=~:-]{16,})(?![\w(\[])"
)
_SHORTEST_IN_DOTENV = 8
_ASSIGNMENT = re.compile(_SETS + rb"""[ \t]*=[ \t]*["']?""")
_COVER = re.compile(PATTERN.pattern.encode() + b"|" + re.escape(MASK.encode()))
_LONE_MASK = re.compile(rb"(?<!\*)\*{3}(?!\*)")
_BEFORE_A_VALUE = re.compile(rb"""(=\s*["']?|:\s*["'])\Z""")
_STAND_INS = Finder([PREFIX])
_LOOKED_BACK = 200
_PIECES_OF_PREFIX = (b"anyconsole", b"_key__")


def is_dotenv(path: str | Path) -> bool:
    return bool(_DOTENV.fullmatch(os.path.basename(path)))


def _text(content: bytes) -> str:
    # Without its single zeros, UTF-16 reads as ASCII. Longer runs part the files of an archive.
    parted = re.sub(rb"\0\0+", b"\n", content[:SEARCHED_BYTES])
    narrow = parted.replace(b"\0", b"").lstrip(b"\xff\xfe")
    return narrow.decode(errors="surrogateescape")


def learn_keys(scrubber: Scrubber, config: UserConfig, content: bytes, *paths: str | Path) -> None:
    """Note each value that `content`, of a file known by `paths`, gives a key's variable."""
    text = _text(content)
    in_capitals = text.upper()
    variables = {
        name: ref
        for name, ref in refs.secret_variables(config).items()
        if name.upper() in in_capitals
    }
    assigned = [*assignments_in(text)] if variables and any(map(is_dotenv, paths)) else []
    for name, ref in variables.items():
        values = [value for each, value, _ in assigned if each == name]
        # A name such as .env.json promises no more than that the file has keys.
        for value in values or re.findall(rf"\b(?i:{re.escape(name)}){_GIVEN_A_KEY}", text):
            is_key = len(value) >= _SHORTEST_IN_DOTENV and not value.startswith("$")
            if is_key and PREFIX not in value:
                scrubber.add(value, ref)


def unbound_secrets(config: UserConfig, dotenv: bytes) -> list[tuple[str, str]]:
    """Give each secret-looking value in a `.env` file that no credential names, after its name."""
    bound = refs.secret_variables(config)
    named = ((name, value) for name, value, _ in assignments_in(_text(dotenv)) if name not in bound)
    return [(name, secret) for name, value in named for secret in secrets_in(name, value)]


def learn_keys_in(scrubber: Scrubber, config: UserConfig, path: Path) -> None:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                learn_keys(scrubber, config, file.read(SEARCHED_BYTES), path)


def dotenv_files(folder: Path) -> list[Path]:
    with suppress(OSError):
        return [folder / name for name in sorted(os.listdir(folder)) if is_dotenv(name)]
    return []


def is_binary(content: bytes) -> bool:
    return b"\0" in content and codec_of(content) == "utf-8"


def _as_utf8(content: bytes) -> bytes:
    codec = codec_of(content)
    return content if codec == "utf-8" else content.decode(codec).encode()


class KeyInFile(NamedTuple):
    """One appearance of a key in a file."""

    place: bytes
    stand_in: bytes
    spelling: bytes


class HiddenFile:
    """A file's content as a program may see it, and the way back from that."""

    def __init__(self, scrubber: Scrubber, content: bytes, name: str) -> None:
        self._scrubber, self._name = scrubber, name
        spellings: dict[bytes, bytes] = {}

        def cover(found: Found, spelling: bytes) -> bytes:
            stand_in = scrubber.stand_in(found, spelling)
            spellings[stand_in] = spelling
            return stand_in

        self.shown = scrubber.data(content, cover)
        self._text = _as_utf8(self.shown)
        self.keys = [
            KeyInFile(_place(match), match[0], spellings[match[0]])
            for match in (_COVER.finditer(self._text) if spellings else ())
            if match[0] in spellings
        ]

    def restored(self, written: bytes, read: Iterable[KeyInFile] = ()) -> bytes:
        """Give `written` with each key back where it stood, here or in a file that was `read`.

        Raises rather than lose a key by mistake.
        """
        text = _as_utf8(written)
        if not self.keys and PREFIX.encode() not in text:
            return written
        covers, unplaced = list(_COVER.finditer(text)), list(self.keys)
        # In binary data, a key of another length than its stand-in would shift all that follows.
        known = [*self.keys, *([] if is_binary(written) else read)]
        back: dict[int, bytes] = {}
        # Stand-ins first, since a mask may be any key that they leave.
        for match in sorted(covers, key=lambda each: each[0] == MASK.encode()):
            place, keys = _place(match), unplaced if match[0] == MASK.encode() else unplaced + known
            if key := next((k for k in keys if k.place == place and self._fits(match[0], k)), None):
                back[match.start()] = key.spelling
                if key in unplaced:
                    unplaced.remove(key)
        self._check(text, [match for match in covers if match.start() not in back], unplaced)
        mended = _COVER.sub(lambda match: back.get(match.start(), match[0]), text)
        return mended if text is written else mended.decode().encode(codec_of(written))

    def _fits(self, cover: bytes, key: KeyInFile) -> bool:
        """A key has another stand-in once the run has learnt that it is a credential's own."""
        if cover in (key.stand_in, MASK.encode()):
            return True
        secrets = set(map(self._scrubber.behind, stand_ins_in((cover + key.stand_in).decode())))
        return len(secrets) == 1 and None not in secrets

    def _check(self, text: bytes, left: list[re.Match[bytes]], unplaced: list[KeyInFile]) -> None:
        """A key may be deleted, but what stood in for it must not be all that is left of it."""
        old = {(_place(match), match[0]) for match in _COVER.finditer(self._text)}
        for match in (each for each in left if (_place(each), each[0]) not in old):
            if unplaced or self._may_replace_unknown_key(match):
                raise would_lose_key(self._name, match[0].decode())
        if unplaced:
            before, after = (_COVER.sub(b"", each).lower() for each in (self._text, text))
            if any(after.count(piece) > before.count(piece) for piece in _PIECES_OF_PREFIX):
                raise would_lose_key(self._name, "an altered stand-in")

    def _may_replace_unknown_key(self, match: re.Match[bytes]) -> bool:
        """After a resume, the variable that told which text is the key may be unset."""
        if all(map(self._scrubber.behind, stand_ins_in(match[0].decode()))):
            return False
        changed = set(self._text.splitlines()) - set(match.string.splitlines())
        return any(line.startswith(_start_of_line(match)) for line in changed)


def covers_in(scrubber: Scrubber, content: bytes) -> Counter[str]:
    """Count the stand-ins for the run's keys in `content`, and the masks that the run made."""
    text, found = content.replace(b"\0", b""), Counter[str]()
    if PREFIX.encode() in text:
        stand_ins = stand_ins_in(text.decode("latin-1"))
        # One with a tag may stand for a key that only an earlier process of the run knew.
        found.update(str(each) for each in stand_ins if each.tag or scrubber.behind(each))
    if scrubber:
        found["an encoded stand-in"] = sum(each.is_base64 for each in _STAND_INS.find(text))
    if words := set(scrubber.masked_after):
        for mask in _LONE_MASK.finditer(text):
            before, word = _start_of_line(mask), word_before(text, mask.start())
            # At the start of a line, it is Markdown.
            is_made = _BEFORE_A_VALUE.search(before) or (before.strip() and word in words)
            found[MASK] += bool(is_made or text.strip() == mask[0])
    return +found


def would_lose_key(name: str, cover: str) -> EffectError:
    return EffectError(
        "fs.key_at_risk",
        f"this could replace a key in {name} with {cover}, which only stands in for one. A key "
        "turns back only in a text file, under the name that it had where the script read it. "
        "Otherwise copy the file whole, as shutil.copy does, or edit it by hand",
    )


def _start_of_line(match: re.Match[bytes]) -> bytes:
    before = match.string[max(0, match.start() - _LOOKED_BACK) : match.start()]
    return before[max(before.rfind(b"\n"), before.rfind(b"\r")) + 1 :]


def _place(match: re.Match[bytes]) -> bytes:
    """Give what a value stands under: the variable that its line sets, or the word before it."""
    if assignment := _ASSIGNMENT.fullmatch(_start_of_line(match)):
        return assignment[1] + b"="
    return word_before(match.string, match.start())
