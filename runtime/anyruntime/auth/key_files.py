"""Files that hold keys: a program reads stand-ins, and a write turns them back."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from anyruntime.auth import refs
from anyruntime.auth.scrub import MASK, Scrubber
from anyruntime.auth.spellings import Found
from anyruntime.auth.stand_ins import NO_REF, PATTERN, PREFIX, stand_ins_in
from anyruntime.config import Config
from anyruntime.model.errors import EffectError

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


def learn_keys(scrubber: Scrubber, config: Config, content: bytes, file_name: str = "") -> bool:
    """Note each value that `content` gives a variable which holds a key. Was there any?"""
    variables, content = refs.secret_variables(config), content[:SEARCHED_BYTES]
    if not any(name.encode() in content for name in variables):
        return False
    found = False
    for line in (_DOTENV_LINE if _DOTENV.fullmatch(file_name) else _OTHER_LINE).finditer(content):
        name, value = (part.decode(errors="surrogateescape") for part in line.groups() if part)
        if name in variables and not stand_ins_in(value):
            scrubber.add(value, variables[name])
            found = True
    return found


def learn_keys_in(scrubber: Scrubber, config: Config, path: Path) -> None:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                learn_keys(scrubber, config, file.read(SEARCHED_BYTES), path.name)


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
        self._check([match for match in covers if match.start() not in back], unplaced)
        return _COVER.sub(lambda match: back.get(match.start(), match[0]), written)

    def _check(self, left: list[re.Match[bytes]], unplaced: list[_Key]) -> None:
        """A stand-in that is new to its place must not be what a key is replaced with."""
        old = {(_place(match), match[0]) for match in _COVER.finditer(self.shown)}
        for cover in (match[0] for match in left if (_place(match), match[0]) not in old):
            is_unknown = not all(map(self._scrubber.behind, stand_ins_in(cover.decode())))
            if unplaced or (is_unknown and self.shown):
                raise would_lose_key(self._name, cover.decode())


def would_lose_key(name: str, cover: str) -> EffectError:
    return EffectError(
        "fs.key_at_risk",
        f"this could replace a key in {name} with {cover}, which only stands in for one. A key "
        "turns back only under the name that it has in the file; to move it, edit the file by hand",
    )


def _place(match: re.Match[bytes]) -> bytes:
    """What a value stands under: the variable that its line sets, or else the word before it."""
    before = match.string[max(0, match.start() - _LOOKED_BACK) : match.start()]
    line = re.split(rb"[\r\n]", before)[-1]
    if assignment := _ASSIGNMENT.fullmatch(line):
        return assignment[1] + b"="
    return b"".join(re.findall(rb"\w+", line)[-1:])


def _may_stand_for(cover: bytes, stand_in: bytes) -> bool:
    """The key may have changed since it was read, or have come as a mask, as from a server."""
    return len({each.ref for each in stand_ins_in((cover + stand_in).decode())} - {NO_REF}) <= 1
