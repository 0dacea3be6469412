"""Files that hold keys: a program reads stand-ins, and a write turns them back."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from anyruntime.auth import refs
from anyruntime.auth.scrub import Scrubber
from anyruntime.auth.stand_ins import NO_REF, PATTERN, PREFIX, Found, stand_ins_in
from anyruntime.config import Config
from anyruntime.model.errors import EffectError
from anyruntime.model.masks import MASK

SEARCHED_BYTES = 1 << 20

_DOTENV = re.compile(r"(?!.*(example|sample|template|dist)$)(\.env([.-].*|rc)?|.*\.env)")
_SETS = rb"(?:^|\r)(?:\xef\xbb\xbf)?[ \t#]*(?:export[ \t]+)?'?(\w+)'?"
_DOTENV_LINE = re.compile(
    _SETS
    + rb"""[ \t]*=[ \t]*(?!["']?\$)(?:"([^"\r\n]{8,})"|'([^'\r\n]{8,})'|["']?([^\s"']{8,}))""",
    re.MULTILINE,
)
# In any other text the value must look like a key, since it may be code or a placeholder.
_OTHER_LINE = re.compile(
    _SETS + rb"""(?:=|[ \t]*=[ \t]*["'])(?=[\w./+=~:-]*\d)([\w./+=~:-]{16,})""", re.MULTILINE
)
_ASSIGNMENT = re.compile(_SETS + rb"""[ \t]*=[ \t]*["']?""")
_COVER = re.compile(PATTERN.pattern.encode() + b"|" + re.escape(MASK.encode()))
_LOOKED_BACK = 200
_PIECES_OF_PREFIX = (b"anyconsole", b"_key__")


def learn_keys(scrubber: Scrubber, config: Config, content: bytes, *paths: str | Path) -> None:
    """Note each value that `content`, of a file known by `paths`, gives a key's variable."""
    variables, content = refs.secret_variables(config), content[:SEARCHED_BYTES]
    if not any(name.encode() in content for name in variables):
        return
    is_dotenv = any(_DOTENV.fullmatch(os.path.basename(path)) for path in paths)
    for line in (_DOTENV_LINE if is_dotenv else _OTHER_LINE).finditer(content):
        name, value = (part.decode(errors="surrogateescape") for part in line.groups() if part)
        if name in variables and not stand_ins_in(value):
            scrubber.add(value, variables[name])


def learn_keys_in(scrubber: Scrubber, config: Config, path: Path) -> None:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                learn_keys(scrubber, config, file.read(SEARCHED_BYTES), path)


def dotenv_files(folder: Path) -> list[Path]:
    with suppress(OSError):
        return [folder / name for name in sorted(os.listdir(folder)) if _DOTENV.fullmatch(name)]
    return []


class _Key(NamedTuple):
    """One appearance of a key in a file."""

    place: bytes
    stand_in: bytes
    spelling: bytes


class HiddenFile:
    """A file's content as a program may see it."""

    def __init__(self, scrubber: Scrubber, content: bytes, name: str) -> None:
        self._scrubber, self._name = scrubber, name
        spellings: dict[bytes, bytes] = {}

        def cover(found: Found, spelling: bytes) -> bytes:
            stand_in = scrubber.stand_in(found, spelling)
            spellings[stand_in] = spelling
            return stand_in

        self.shown = scrubber.data(content, cover)
        self._keys = [
            _Key(_place(match), match[0], spellings[match[0]])
            for match in (_COVER.finditer(self.shown) if spellings else ())
            if match[0] in spellings
        ]

    def restored(self, written: bytes) -> bytes:
        """`written`, with each key back where it stood. Raises rather than lose one by mistake."""
        if not self._keys and PREFIX.encode() not in written:
            return written
        covers, unplaced = list(_COVER.finditer(written)), list(self._keys)
        back: dict[int, bytes] = {}
        for fits in (bytes.__eq__, _may_stand_for):
            for match in (each for each in covers if each.start() not in back):
                place = _place(match)
                here = (key for key in unplaced if key.place == place)
                if key := next((key for key in here if fits(match[0], key.stand_in)), None):
                    unplaced.remove(key)
                    back[match.start()] = key.spelling
        self._check(written, [match for match in covers if match.start() not in back], unplaced)
        return _COVER.sub(lambda match: back.get(match.start(), match[0]), written)

    def _check(self, written: bytes, left: list[re.Match[bytes]], unplaced: list[_Key]) -> None:
        """A key may be deleted, but what stood in for it must not be all that is left of it."""
        old = {(_place(match), match[0]) for match in _COVER.finditer(self.shown)}
        for match in (each for each in left if (_place(each), each[0]) not in old):
            if unplaced or self._may_replace_unknown_key(match):
                raise would_lose_key(self._name, match[0].decode())
        if unplaced:
            before, after = (_COVER.sub(b"", each).lower() for each in (self.shown, written))
            if any(after.count(piece) > before.count(piece) for piece in _PIECES_OF_PREFIX):
                raise would_lose_key(self._name, "an altered stand-in")

    def _may_replace_unknown_key(self, match: re.Match[bytes]) -> bool:
        """After a resume, the variable that told which text is the key may be unset."""
        if all(map(self._scrubber.behind, stand_ins_in(match[0].decode()))):
            return False
        changed = set(self.shown.splitlines()) - set(match.string.splitlines())
        return any(line.startswith(_start_of_line(match)) for line in changed)


def would_lose_key(name: str, cover: str) -> EffectError:
    return EffectError(
        "fs.key_at_risk",
        f"this could replace a key in {name} with {cover}, which only stands in for one. A key "
        "turns back only under the name that it has in the file; to move it, edit the file by hand",
    )


def _start_of_line(match: re.Match[bytes]) -> bytes:
    before = match.string[max(0, match.start() - _LOOKED_BACK) : match.start()]
    return before[max(before.rfind(b"\n"), before.rfind(b"\r")) + 1 :]


def _place(match: re.Match[bytes]) -> bytes:
    """What a value stands under: the variable that its line sets, or else the word before it."""
    line = _start_of_line(match)
    if assignment := _ASSIGNMENT.fullmatch(line):
        return assignment[1] + b"="
    return b"".join(re.findall(rb"\w+", line)[-1:])


def _may_stand_for(cover: bytes, stand_in: bytes) -> bool:
    """The key may have changed since it was read, or have come as a mask, as from a server."""
    return len({each.ref for each in stand_ins_in((cover + stand_in).decode())} - {NO_REF}) <= 1
