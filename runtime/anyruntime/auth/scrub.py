"""Taking secrets out of whatever comes back from the world, and out of all that is stored."""

import json
import re
import string
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import msgspec

from anyruntime.auth import refs
from anyruntime.auth.spellings import SPELLING_GROWTH, Finder, widened
from anyruntime.auth.stand_ins import NO_REF, TAG_DIGITS, Found, StandIn, is_ordinary_text, tag_of
from anyruntime.config import UserConfig
from anyruntime.model.errors import EffectError
from anyruntime.model.masks import MASK

_SHORTEST = 6
# Until it is used, nothing shows that a variable's value is a key.
_SHORTEST_UNUSED = 12
_WORD_REACH = 200
_IN_A_SPELLING = string.ascii_letters + string.digits + string.punctuation

HARMLESS_START = 3
"""So many of a secret's first characters may pass, where holding them would stall ordinary text."""
LOOKED_BACK = (HARMLESS_START + 1) * SPELLING_GROWTH

T = TypeVar("T")
Cover = Callable[[Found, bytes], bytes]
"""From a secret and its spelling to what takes its place."""


def masked(found: Found, spelling: bytes) -> bytes:
    return MASK.encode()


def starred(found: Found, spelling: bytes) -> bytes:
    """Mask a secret without changing the length of the data."""
    return b"*" * len(spelling)


def refused(found: Found, spelling: bytes) -> bytes:
    """Fail at a secret, in binary data that any change would corrupt."""
    raise EffectError(
        "key_in_data",
        "the data is binary and holds one of your keys. Hiding the key would corrupt it, so it "
        "was not handed over. A command can write it straight to a file",
        uncertain=True,
    )


class Scrubber:
    """The secrets that a run knows. One thread adds to it, and any thread may scrub."""

    def __init__(self) -> None:
        self._refs: dict[str, str] = {}
        self._own: dict[str, str] = {}
        self._tagged: dict[StandIn, tuple[bytes, str]] = {}
        self._finder: Finder | None = None
        self._for_record: Scrubber | None = None
        self.masked_after: set[bytes] = set()
        """The word before each mask that was made, by which to know the mask in a file."""

    @classmethod
    def for_config(cls, config: UserConfig) -> "Scrubber":
        """Knows the keys in this process's environment."""
        scrubber = cls()
        for variable, ref in refs.secret_variables(config).items():
            if len(value := refs.value_in(variable) or "") >= _SHORTEST_UNUSED:
                is_own = ref is not None and refs.variable_set_for(config, ref) == variable
                scrubber.add(value, ref, is_own=is_own)
        return scrubber

    def __bool__(self) -> bool:
        return self._finder is not None

    def add(self, secret: str, ref: str | None = None, *, is_own: bool = False) -> None:
        """Learn a secret. One that reads as ordinary text can have a stand-in, but is not sought.

        `is_own` says that it is the key which `credential=` sends for `ref`.
        """
        if ref and is_own:
            self._own[ref] = secret
        is_new = secret not in self._refs
        # Its first ref stays, so that its stand-in does.
        if not self.has_ref(secret):
            self._refs[secret] = ref or NO_REF
        if is_new and not is_ordinary_text(secret):
            self._seek_anew()
        if self._for_record is not None:
            self._for_record.add(secret, ref, is_own=is_own)

    def forget(self, secret: str) -> None:
        self._refs.pop(secret, None)
        self._seek_anew()

    def _seek_anew(self) -> None:
        self._finder = Finder(each for each in self._refs if not is_ordinary_text(each))

    @property
    def for_record(self) -> "Scrubber":
        """Knows all that this one does, and may be told of secrets that the program itself has."""
        if self._for_record is None:
            self._for_record = self.including(())
            self._for_record.masked_after = set()
        return self._for_record

    def including(self, secrets: Iterable[str]) -> "Scrubber":
        wider = Scrubber()
        wider._refs, wider._finder = dict(self._refs), self._finder
        wider._own, wider._tagged = self._own, self._tagged
        wider.masked_after = self.masked_after
        for secret in secrets:
            wider.add(secret)
        return wider

    def has_ref(self, secret: str) -> bool:
        return self._refs.get(secret, NO_REF) != NO_REF

    def stand_in(self, found: Found, spelling: bytes) -> bytes:
        """A `Cover` that can be undone."""
        ref = NO_REF if found.is_base64 else self._refs[found.secret]
        stand_in, digits = StandIn(ref), TAG_DIGITS
        if spelling != self._own.get(ref, "").encode(errors="surrogateescape"):
            meaning = (spelling, found.secret)
            while True:
                stand_in = StandIn(ref, tag_of(spelling, digits))
                if self._tagged.setdefault(stand_in, meaning)[0] == spelling:
                    break
                digits += 1
        return str(stand_in).encode()

    def stand_in_for(self, secret: str, ref: str | None) -> str:
        """Learn a secret, and give the stand-in for its plain spelling."""
        self.add(secret, ref)
        return self.stand_in(Found(0, 0, secret), secret.encode(errors="surrogateescape")).decode()

    def behind(self, stand_in: StandIn) -> str | None:
        """The secret that `stand_in` names, if this run has met it."""
        if not stand_in.tag:
            return self._own.get(stand_in.ref)
        if stand_in in self._tagged:
            return self._tagged[stand_in][1]
        for secret, ref in list(self._refs.items()):
            tag = tag_of(secret.encode(errors="surrogateescape"), len(stand_in.tag))
            if StandIn(ref, tag) == stand_in:
                return secret
        return None

    def data(self, data: bytes, cover: Cover = masked) -> bytes:
        return self._covered(data, self.find(data), cover)

    def find(self, data: bytes) -> list[Found]:
        return self._finder.find(data) if self._finder else []

    def text(self, text: str, cover: Cover = masked) -> str:
        if not self or len(text) < _SHORTEST:
            return text
        data = text.encode(errors="surrogatepass")
        scrubbed = self.data(data, cover)
        return text if scrubbed == data else scrubbed.decode(errors="surrogatepass")

    def unfinished(self, text: str) -> str:
        """Scrubs text that is still arriving, less its end where that could begin a secret."""
        # An encoded key is one word, and a key that is not known yet is learnt once it is whole.
        text = self.text(text).rstrip(_IN_A_SPELLING)
        data = text.encode(errors="surrogatepass")
        return data[: len(data) - self.begun(data)].decode(errors="surrogatepass")

    def begun(self, data: bytes) -> int:
        """Count the bytes at the end of `data` that may be the start of a secret."""
        return len(data) - self.settled(data)[1]

    def settled(self, data: bytes) -> tuple[list[Found], int]:
        """Give the secrets in data that is still arriving, and how much of it is beyond doubt."""
        if self._finder is None:
            return [], len(data)
        hits, end = self._finder.find(data), self._finder.start_of_unfinished(data)
        if last := next((found for found in hits if found.start < end < found.end), None):
            # Spellings that overlap count as one, and a chain of them has no greatest length.
            end = last.start if last.end - last.start <= self._finder.reach else last.end
        return [found for found in hits if found.end <= end], end

    def across(self, before: bytes, after: bytes) -> tuple[int, int]:
        """How many bytes on each side of a cut belong to a secret that it runs through."""
        cut = len(before)
        for found in self.find(before + after) if before else ():
            if found.start < cut < found.end:
                return cut - found.start, found.end - cut
        return 0, 0

    def value(self, value: T, cover: Cover = masked) -> T:
        """Every string in `value`, be it JSON or typed. Gives `value` itself if it is clean."""
        if not self:
            return value
        # One search of all the strings costs far less than one of each.
        joined = "\0".join(_strings_in(value))
        if self.text(joined) is joined:
            return value
        scrubbed: T = _mapped(value, lambda text: self.text(text, cover))
        return scrubbed

    def json(self, text: str) -> str:
        """Scrubs a JSON document, which stays one. Most hold no secret, and are never parsed."""
        if self.text(text) is text:
            return text
        return json.dumps(self.value(json.loads(text)), ensure_ascii=False, separators=(",", ":"))

    def stream(self, pieces: Iterable[bytes], cover: Cover = masked) -> Iterator[bytes]:
        """Scrub bytes as they arrive. Only an end that may begin a secret waits for more."""
        given = waiting = b""
        for piece in pieces:
            # What was given is searched again, since the first digits of base64 do not wait.
            data = given + waiting + piece
            hits, end = self.settled(data)
            end = max(end, len(given))
            if covered := self._covered(data[:end], hits, cover, len(given)):
                yield covered
            given, waiting = data[max(0, end - LOOKED_BACK) : end], data[end:]
        if waiting:
            yield self._covered(given + waiting, self.find(given + waiting), cover, len(given))

    def _covered(self, data: bytes, hits: list[Found], cover: Cover, at: int = 0) -> bytes:
        """Give `data` from `at` on, with each of the `hits` covered."""
        parts = []
        for found in (each for each in hits if each.end > at):
            spelling = data[max(at, found.start) : found.end]
            covered = (
                widened(cover(found, spelling[::2])) if found.is_wide else cover(found, spelling)
            )
            parts += [data[at : found.start], covered]
            at = found.end
            if covered.startswith(b"*"):
                self.masked_after.add(word_before(data, found.start))
        return b"".join([*parts, data[at:]])


def word_before(data: bytes, at: int) -> bytes:
    line = re.split(rb"[\r\n\0]", data[max(0, at - _WORD_REACH) : at])[-1]
    return b"".join(re.findall(rb"\w+", line)[-1:])


def _strings_in(value: Any) -> list[str]:
    strings, ahead = [], [value]
    for each in ahead:
        if isinstance(each, str):
            strings.append(each)
        elif isinstance(each, dict):
            ahead += [*each, *each.values()]
        elif isinstance(each, (list, tuple)):
            ahead += each
        elif isinstance(each, msgspec.Struct):
            # Most of a record's fields are empty, and every call pays for each that is looked at.
            ahead += filter(None, msgspec.structs.astuple(each))
    return strings


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    match value:
        case str():
            return change(value)
        case dict():
            return {_mapped(key, change): _mapped(item, change) for key, item in value.items()}
        case msgspec.Struct():
            fields = msgspec.structs.asdict(value).items()
            return type(value)(**{name: _mapped(item, change) for name, item in fields})
        case list() | tuple():
            return getattr(value, "_make", type(value))(_mapped(item, change) for item in value)
    return value
