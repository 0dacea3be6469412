"""Base URLs, route templates, and the ways in which a server might read a path."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self
from urllib.parse import quote, unquote, urlsplit

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_PLACEHOLDER = re.compile(r"\{([a-z0-9][a-z0-9-]*)(\*?)\}")
_HOST = re.compile(r"(\*\.)?[a-z0-9_.-]+|[0-9a-f:]+")
# Stands for a slash inside a segment. Decoding never yields a surrogate.
_INNER_SLASH = "\ud800"

Segments = tuple[str, ...]


def authority(host: str, port: int | None) -> tuple[str, int | None]:
    """Equal for every spelling of one server, over http or https."""
    return host.lower().rstrip("."), None if port in (80, 443) else port


class Base(NamedTuple):
    """Where a service answers."""

    scheme: str
    host: str
    port: int | None
    segments: Segments
    trusted: bool = True
    """False where a call counts for deny rules but must not earn an allow."""
    upload: bool = False

    @classmethod
    def parse(cls, url: str) -> Self:
        parts = urlsplit(url)
        host, port = authority(parts.hostname or "", parts.port)
        if (
            parts.scheme not in ("http", "https")
            or not _HOST.fullmatch(host)
            or "@" in parts.netloc
            or re.search(r"[^!-~]|[?#{}\\]", url)
            or climbs(parts.path)
        ):
            raise ValueError(f'"{url}" is not of the form http(s)://host[:port][/path]')
        return cls(parts.scheme, host, port, readings(parts.path)[0])

    def serves(self, host: str, port: int | None) -> bool:
        wild = self.host.startswith("*.") and host.endswith(self.host[1:])
        return port == self.port and (host == self.host or wild)

    def below(self, segments: Segments) -> Segments | None:
        depth = len(self.segments)
        if folded(segments[:depth]) != folded(self.segments):
            return None
        return segments[depth:]


def folded(segments: Segments) -> Segments:
    return tuple(segment.lower() for segment in segments)


def readings(path: str) -> list[Segments]:
    """The path's segments: as written first, then as more forgiving servers would take them."""
    written = tuple(unquote(segment) for segment in path.split("/") if segment)
    found = (written, _resolved(written), _resolved(_loose(path)))
    return list(dict.fromkeys(found))


def climbs(path: str) -> bool:
    """Whether any server could find a dot segment in it."""
    return not {".", ".."}.isdisjoint(_loose(path))


def _loose(path: str) -> Segments:
    decoded = unquote(unquote(unquote(path)))
    pieces = (piece.partition(";")[0].strip() for piece in re.split(r"[/\\]", decoded))
    return tuple(filter(None, pieces))


def _resolved(segments: Segments) -> Segments:
    kept: list[str] = []
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    return tuple(kept)


@dataclass(frozen=True)
class Route:
    """A method and a path template."""

    method: str
    template: str
    may_end_early: bool = False
    """Its closing `{x*}` may be empty, as the path of a root folder is."""

    @classmethod
    def parse(cls, text: str) -> Self:
        method, _, template = text.partition(" ")
        fixed = _PLACEHOLDER.sub("x", template)
        if (
            method not in METHODS
            or not re.fullmatch(r"/[\w/.:~@$&'()+,=!*-]*", fixed, re.ASCII)
            or "//" in fixed
            or not {".", ".."}.isdisjoint(fixed.split("/"))
        ):
            raise ValueError(f'"{text}" is not a route such as "GET /things/{{thing-id}}"')
        route = cls(method, template)
        if len(set(route.names)) < len(route.names):
            raise ValueError(f'"{text}" uses a placeholder twice')
        return route

    @property
    def names(self) -> list[str]:
        return [name for name, _ in _PLACEHOLDER.findall(self.template)]

    @property
    def specificity(self) -> int:
        return len(_PLACEHOLDER.sub("", self.template))

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        pieces = _PLACEHOLDER.split(self.template.strip("/"))
        pattern = re.escape(pieces[0])
        for star, literal in zip(pieces[2::3], pieces[3::3], strict=True):
            pattern += ("(.+)" if star else "([^/]+)") + re.escape(literal)
        if self.may_end_early:
            pattern = re.sub(r"(/?)\(\.\+\)$", r"(?:\1(.+))?", pattern)
        return re.compile(pattern, re.IGNORECASE | re.DOTALL)

    def match(self, segments: Segments) -> tuple[dict[str, str], bool] | None:
        """The placeholders' values, and whether the fixed text has the right case."""
        text = "/".join(segment.replace("/", _INNER_SLASH) for segment in segments)
        found = self._pattern.fullmatch(text)
        if not found:
            return None
        values = dict(zip(self.names, found.groups(""), strict=True))
        rebuilt = _PLACEHOLDER.sub(lambda slot: values[slot[1]], self.template.strip("/"))
        plain = {name: value.replace(_INNER_SLASH, "/") for name, value in values.items()}
        return plain, rebuilt.removesuffix("/") == text

    def fill(self, values: dict[str, str], joined: Collection[str] = ()) -> str:
        """The punctuation of a `joined` value is part of its style, and is not escaped."""

        def quoted(slot: re.Match[str]) -> str:
            value = values[slot[1]]
            text = quote(
                value, safe=("/" if slot[2] else "") + (",;=" if slot[1] in joined else "")
            )
            if not all(text.split("/")) or climbs(text):
                raise ValueError(f"--{slot[1]} cannot be empty or have an empty, . or .. segment")
            return text

        template = self.template
        if self.may_end_early and set(values[self.names[-1]].split("/")) <= {"", "."}:
            template = template.rpartition("/")[0] or "/"
        return _PLACEHOLDER.sub(quoted, template)
