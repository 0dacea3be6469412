"""How a flag's value is compared with what a rule says.

An allow is read strictly. An ask or a deny is read widely, so that no spelling dodges it.
"""

import glob
import posixpath
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from decimal import Decimal
from fnmatch import fnmatchcase
from os.path import basename, expanduser, join, normpath, realpath
from typing import Any, Literal
from urllib.parse import unquote

from anyruntime.hosts import DEFAULT_PORTS, ascii_name, canonical_host, split_port, unicode_name
from anyruntime.model.facts import Facts
from anyruntime.model.values import dumps

Test = Literal["eq", "glob", "prefix"]

_USUAL_PORTS = {str(port) for port in DEFAULT_PORTS.values()}
_MOST_OPTIONS = 32
_ESCAPES = re.compile("(%[0-9A-Fa-f]{2})+")
_NUMBER = re.compile(r"[+-]?[0-9]{1,40}(\.[0-9]{1,40})?")
_MAILBOX = re.compile(r"(?:[^<>@]*<|mailto:)?([^\s<>@]*)@([^\s<>@]{1,255})>?")


class Reading(ABC):
    """The comparisons that a condition is made of."""

    @abstractmethod
    def passes(self, value: Any, test: Callable[[str, str], bool], options: list[Any]) -> bool: ...

    @abstractmethod
    def has_items(self, value: Any, wanted: list[Any]) -> bool: ...

    @abstractmethod
    def begins_with_items(self, value: Any, wanted: list[Any]) -> bool: ...

    @abstractmethod
    def equals(self, text: str, wanted: str) -> bool: ...

    @abstractmethod
    def globs(self, text: str, wanted: str) -> bool: ...

    @abstractmethod
    def begins(self, text: str, wanted: str) -> bool: ...


class StrictReading(Reading):
    """Every value must match, as it is spelled."""

    def __init__(self, facts: Facts, name: str) -> None:
        self._is_host = name == "host"
        self._is_path = name == "path"
        self._is_file = self._is_path and facts.action.startswith("fs.")
        self._resolved = facts.binding.path or None
        self._workspace = facts.file.workspace if facts.file else None
        self._in_worktree = facts.file.in_worktree if facts.file else ""

    def passes(self, value: Any, test: Callable[[str, str], bool], options: list[Any]) -> bool:
        values = texts(value)
        return bool(values) and all(any(test(it, one) for one in texts(options)) for it in values)

    def has_items(self, value: Any, wanted: list[Any]) -> bool:
        return texts(value) == texts(wanted)

    def begins_with_items(self, value: Any, wanted: list[Any]) -> bool:
        return texts(value)[: len(wanted)] == texts(wanted)

    def equals(self, text: str, wanted: str) -> bool:
        return any(text == pattern for text, pattern in self._pairs(text, wanted))

    def globs(self, text: str, wanted: str) -> bool:
        compare = globs_by_segment if self._is_path else fnmatchcase
        return any(compare(*pair) for pair in self._pairs(text, wanted))

    def begins(self, text: str, wanted: str) -> bool:
        return any(self._begins(*pair) for pair in self._pairs(text, wanted))

    def _begins(self, text: str, prefix: str) -> bool:
        if self._is_file and prefix == ".":
            return not text.startswith("/")
        if self._is_path:
            # `ws` covers `ws/a`, and not `ws-old/a`.
            return f"{text}/".startswith(prefix.rstrip("/") + "/")
        return text.startswith(prefix)

    def _pairs(self, text: str, pattern: str) -> list[tuple[str, str]]:
        if self._is_host:
            return [(text, pattern), (re.sub(r":\d+$", "", text), pattern)]
        if not self._is_file:
            return [(text, pattern)]
        if pattern.startswith("~/"):
            # A call may have two paths, so each is made absolute by itself.
            absolute = normpath(join(self._workspace, text)) if self._workspace else self._resolved
            return [(absolute or text, realpath(expanduser("~")) + pattern[1:])]
        if text.startswith("/") != pattern.startswith("/"):
            return []
        names = [text] if text.startswith("/") else filter(None, (text, self._in_worktree))
        return [(name, pattern.removeprefix("./") or ".") for name in names]


class WideReading(Reading):
    """One value is enough, in any of its spellings. Subclasses know those of hosts and paths."""

    def passes(self, value: Any, test: Callable[[str, str], bool], options: list[Any]) -> bool:
        return any(test(it, one) for it in self._values(value) for one in texts(options))

    def has_items(self, value: Any, wanted: list[Any]) -> bool:
        # Where there is one value, a list can only mean a choice.
        if wanted and not isinstance(value, list):
            return self.passes(value, self.equals, wanted)
        return {fold(it) for it in texts(value)} == {fold(it) for it in texts(wanted)}

    def begins_with_items(self, value: Any, wanted: list[Any]) -> bool:
        if not isinstance(value, list):
            return self.passes(value, self.begins, wanted)
        return self.has_items(value[: len(wanted)], wanted)

    def equals(self, text: str, wanted: str) -> bool:
        return any(text == pattern for text, pattern in self._folded(text, wanted, "eq"))

    def globs(self, text: str, wanted: str) -> bool:
        pairs = self._folded(text, wanted, "glob")
        # Brackets may be meant as they stand, as in `[::1]` or `[id].tsx`.
        return any(self._globs(*pair) for pair in pairs) or self.equals(text, wanted)

    def begins(self, text: str, wanted: str) -> bool:
        pairs = self._folded(text, wanted, "prefix")
        return any(text.startswith(prefix) for text, prefix in pairs) or self.equals(text, wanted)

    def _folded(self, text: str, wanted: str, test: Test) -> list[tuple[str, str]]:
        """Folded last, as links are followed by their real names. `[!A]` needs the unfolded."""
        names, patterns = self._spellings(text, wanted, test)
        pairs = [(name, pattern) for name in names for pattern in patterns]
        return pairs + [(fold(name), fold(pattern)) for name, pattern in pairs]

    def _values(self, value: Any) -> list[str]:
        return texts(value)

    def _globs(self, text: str, pattern: str) -> bool:
        return fnmatchcase(text, pattern)

    def _spellings(self, text: str, wanted: str, test: Test) -> tuple[set[str], set[str]]:
        """Those of the value, and those of what the rule wants."""
        patterns = {wanted, unquote(wanted), _plain(wanted) if test != "prefix" else wanted}
        return {text, _plain(text)}, patterns


def _plain(text: str) -> str:
    """A number or a mail address in its one spelling."""
    text = text.strip()
    if _NUMBER.fullmatch(text):
        number = f"{Decimal(text):f}"
        return number.rstrip("0").rstrip(".") if "." in number else number
    if mailbox := _MAILBOX.fullmatch(text):
        return f"{mailbox[1]}@{ascii_name(mailbox[2]).rstrip('.')}"
    return text


class CommandReading(WideReading):
    """`argv`: any word or the whole line, with the program's folder or without."""

    def has_items(self, value: Any, wanted: list[Any]) -> bool:
        return _words(value) == _words(wanted)

    def begins_with_items(self, value: Any, wanted: list[Any]) -> bool:
        words = _words(wanted)
        return any(each[: len(words)] == words for each in _with_and_without_options(value))

    def _values(self, value: Any) -> list[str]:
        words = texts(value)
        named = [basename(words[0]), *words[1:]] if words else []
        return words and [*words, named[0], " ".join(words), " ".join(named)]

    def _spellings(self, text: str, wanted: str, test: Test) -> tuple[set[str], set[str]]:
        return {text}, {wanted, " ".join(wanted.split())}


def could_begin(known: list[str], wanted: list[Any]) -> bool:
    """Whether a command whose later words are unknown could start with `wanted`."""
    return any(
        all(ours == theirs for ours, theirs in zip(words, _words(wanted), strict=False))
        for words in _with_and_without_options(known)
    )


def _with_and_without_options(argv: Any) -> Iterator[list[str]]:
    """`git -C app push` is a `git push`. An option may take the next word, or not."""
    words = texts(argv)
    starts = {1}
    for at in range(1, min(len(words), _MOST_OPTIONS) + 2):
        if at in starts:
            yield _words([*words[:1], *words[at:]])
            if (option := "".join(words[at : at + 1])).startswith("-"):
                is_whole = "=" in option or option.startswith("--no-")
                starts |= {at + 1} if is_whole else {at + 1, at + 2}


def _words(argv: Any) -> list[str]:
    words = texts(argv)
    words[:1] = map(basename, words[:1])
    return fold(" ".join(words)).split()


class HostReading(WideReading):
    """A name or an address, with its port or without."""

    def _spellings(self, text: str, wanted: str, test: Test) -> tuple[set[str], set[str]]:
        host, port = split_port(text)
        canonical = canonical_host(host)
        hosts = {host, canonical, unicode_name(canonical)}
        if test == "prefix":
            hosts.add(f"{canonical}.")
        wanted = wanted.strip()
        wanted_host, wanted_port = split_port(wanted)
        wanted_port = wanted_port.lstrip("0") or wanted_port
        # The prefix `10.` is no address, and `api.` is more than `api`.
        tidy = ascii_name if test == "prefix" else canonical_host
        as_written = wanted_host.rstrip(".") if test == "glob" else wanted_host
        wanted_hosts = {as_written, tidy(wanted_host)}
        if wanted_port:
            hosts = {f"{it}:{port}" for it in hosts}
            wanted_hosts = {f"{it}:{wanted_port}" for it in wanted_hosts}
        as_shown = text.removesuffix(f":{port}") if port in _USUAL_PORTS else text
        return {as_shown, *hosts}, {wanted, *wanted_hosts}


class PathReading(WideReading):
    """What a URL's path and a file's share: `*` crosses segments, and `**/` may be none."""

    def _globs(self, text: str, pattern: str) -> bool:
        return fnmatchcase(text, pattern) or globs_by_segment(text, pattern)


class UrlPathReading(PathReading):
    """A path as it is sent, and as the more forgiving servers would take it."""

    def _spellings(self, text: str, wanted: str, test: Test) -> tuple[set[str], set[str]]:
        decoded = unquote(text)
        pieces = re.split(r"[/\\]", unquote(unquote(decoded)))
        loose = "/".join(re.split("[;\0]", piece)[0].strip() for piece in pieces)
        paths = {text, decoded, rooted(decoded), rooted(loose)}
        patterns = {wanted}
        # `.` and `..` start from a folder, so under `*` they speak of files alone.
        if wanted.partition("/")[0] not in (".", ".."):
            escape = glob.escape if test == "glob" else str
            plain = _ESCAPES.sub(lambda run: escape(unquote(run[0])), wanted.strip())
            patterns |= {rooted(wanted), rooted(plain), rooted(plain.replace("\\", "/"))}
        return with_and_without_slash(paths), patterns


def rooted(path: str) -> str:
    """With one leading slash, no empty or dot segment, and its trailing slash kept."""
    tidy = posixpath.normpath("/" + path.lstrip("/"))
    return tidy + "/" if path.endswith("/") and tidy != "/" else tidy


def with_and_without_slash(paths: set[str]) -> set[str]:
    return {it for path in paths for it in (path, path.rstrip("/"), path.rstrip("/") + "/")}


def fold(text: str) -> str:
    """Without regard to case, or to how an accent is encoded."""
    return unicodedata.normalize("NFC", text.casefold())


def texts(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [] if value is None else [value]
    return [item if isinstance(item, str) else dumps(item) for item in values]


def globs_by_segment(path: str, pattern: str) -> bool:
    segments, reached = path.split("/"), [0]
    for wanted in pattern.split("/"):
        if wanted == "**" and reached:
            reached = list(range(reached[0], len(segments) + 1))
        else:
            reached = [
                at + 1 for at in reached if at < len(segments) and fnmatchcase(segments[at], wanted)
            ]
    return len(segments) in reached
