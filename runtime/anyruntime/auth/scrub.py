"""Taking secrets out of whatever comes back from the world, and out of all that is stored."""

import json
import string
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from anyruntime.auth import refs
from anyruntime.auth.stand_ins import NO_REF, TAG_DIGITS, Found, StandIn, tag_of
from anyruntime.config import Config
from anyruntime.model.masks import MASK

if TYPE_CHECKING:
    from anyruntime.auth.spellings import Finder

# Shorter than this, a value is found in ordinary text more often than it is echoed.
_SHORTEST = 6
# A variable may hold a placeholder such as "ollama", which is an ordinary word.
_SHORTEST_UNUSED = 12
_WINDOW = 1 << 18
_IN_A_SPELLING = string.ascii_letters + string.digits + string.punctuation

T = TypeVar("T")
Cover = Callable[[Found, bytes], bytes]
"""From a secret and its spelling to what takes its place."""


def masked(found: Found, spelling: bytes) -> bytes:
    return MASK.encode()


class Scrubber:
    """The secrets that a run knows. One thread adds to it, and any thread may scrub."""

    def __init__(self) -> None:
        self._refs: dict[str, str] = {}
        self._own: dict[str, str] = {}
        self._tagged: dict[StandIn, tuple[bytes, str]] = {}
        self._finder: Finder | None = None

    @classmethod
    def for_config(cls, config: Config) -> "Scrubber":
        """Knows the keys in this process's environment."""
        scrubber = cls()
        for variable, ref in refs.secret_variables(config).items():
            if len(value := refs.value_in(variable) or "") >= _SHORTEST_UNUSED:
                is_own = ref is not None and refs.variable_set_for(config, ref) == variable
                scrubber.add(value, ref, is_own=is_own)
        return scrubber

    def __bool__(self) -> bool:
        return bool(self._refs)

    def add(self, secret: str, ref: str | None = None, *, is_own: bool = False) -> None:
        """`is_own`: it is the key that `credential=` sends for `ref`, and not just one for it."""
        if len(secret) < _SHORTEST:
            return
        if ref and is_own:
            self._own[ref] = secret
        is_new = secret not in self._refs
        # Its first ref stays, so that its stand-in does.
        if not self.has_ref(secret):
            self._refs[secret] = ref or NO_REF
        if is_new:
            from anyruntime.auth.spellings import Finder

            self._finder = Finder(self._refs)

    def including(self, secrets: Iterable[str]) -> "Scrubber":
        wider = Scrubber()
        wider._refs, wider._finder = dict(self._refs), self._finder
        wider._own, wider._tagged = self._own, self._tagged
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
        return b"".join(self.stream([data], cover))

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
        """How many bytes at the end of `data` are the start of a secret, short of its whole."""
        secrets = [secret.encode(errors="surrogateescape") for secret in list(self._refs)]
        if data.endswith(tuple(secrets)):
            return 0
        starts = (secret[:size] for secret in secrets for size in range(len(secret)))
        return max(map(len, filter(data.endswith, starts)), default=0)

    def across(self, before: bytes, after: bytes) -> tuple[int, int]:
        """How many bytes on each side of a cut belong to a secret that it runs through."""
        cut = len(before)
        for found in self._finder.find(before + after) if self._finder and before else ():
            if found.start < cut < found.end:
                return cut - found.start, found.end - cut
        return 0, 0

    def value(self, value: T, cover: Cover = masked) -> T:
        """Every string in `value`, be it JSON or typed. Gives `value` itself if it is clean."""
        if not self:
            return value
        # One search of all the strings costs far less than one of each.
        strings: list[str] = []
        _gather(value, strings)
        joined = "\0".join(strings)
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
        if self._finder is None:
            yield from pieces
            return
        finder, waiting = self._finder, bytearray()
        window = max(_WINDOW, finder.reach)
        for piece in pieces:
            waiting += piece
            # A secret may straddle the window's end, so the search looks past it.
            while len(waiting) > window + finder.reach:
                covered, used = _covered(finder, waiting[: window + finder.reach], window, cover)
                del waiting[:used]
                yield covered
        yield _covered(finder, waiting, len(waiting), cover)[0]


def _gather(value: Any, strings: list[str]) -> None:
    if isinstance(value, str):
        strings.append(value)
    elif isinstance(value, msgspec.Struct):
        _gather(msgspec.structs.astuple(value), strings)
    elif isinstance(value, dict | list | tuple):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            _gather(item, strings)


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


def _covered(finder: "Finder", ahead: bytearray, end: int, cover: Cover) -> tuple[bytes, int]:
    """`ahead` up to `end`, or to the end of a secret that starts before it; and how far that is."""
    data, parts, at = bytes(ahead), [], 0
    for found in finder.find(data):
        if found.start < end:
            parts += [data[at : found.start], cover(found, data[found.start : found.end])]
            at = found.end
    return b"".join([*parts, data[at:end]]), max(at, end)
