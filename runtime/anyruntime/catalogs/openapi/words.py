"""A description's prose, made into names, help and titles."""

import re
import textwrap
import unicodedata
from collections.abc import Container, Mapping
from typing import Any

_LONGEST_LINE = 2000
_LONGEST_HELP = 240
_LONGEST_TITLE = 60
_LINK = re.compile(r"\[([^\[\]]*)\]\([^()]*\)")
_NAMING_FLAGS = (
    *("title", "subject", "name", "tag-name", "username"),
    *("labels", "tags", "assignees", "reviewers", "message", "text", "body"),
)
_KIND_FLAGS = ("type", "action", "event", "event-action", "operation")
_RECIPIENT_FLAGS = ("to", "recipient", "recipients", "email", "channel")
_COMPARISONS = {"<": "lt", "<=": "lte", ">": "gt", ">=": "gte", "!=": "not"}
_STATE_FLAGS = ("state", "status")
_THIRD_PERSON = re.compile(
    r"^(Add|Cancel|Change|Check|Create|Delete|Edit|Find|Get|List|Mark|Merge|Move|Place|Remove"
    r"|Replace|Return|Send|Set|Start|Stop|Update|Upload)s\b"
)

_SLOT = re.compile(r"([^/{}]*)/[^/{}]*\{\+?([^{}]+)\}")
_ID = re.compile(r"(?:.*[-_])?(?:id|ids|iid|gid|sid|uid|uuid|guid|index|number|num|sha|ts)")
_PLACES = re.compile(
    r"(?:account|app|board|bucket|calendar|channel|database|drive|group|guild|org|organi[sz]ation"
    r"|project|repo|site|space|team|tenant|user|workspace|zone)s?|repositories"
)


def line(node: Any) -> str:
    text = " ".join(node[:_LONGEST_LINE].split()) if isinstance(node, str) else ""
    return text if text.isprintable() else "".join(filter(str.isprintable, text))


def brief(node: Any) -> str:
    """As many whole sentences as fit in a flag's help, without Markdown's links."""
    text = _LINK.sub(r"\1", line(node))
    if len(text) <= _LONGEST_HELP:
        return text
    whole, stop, _ = text[: _LONGEST_HELP + 1].rpartition(". ")
    return f"{whole}." if stop else textwrap.shorten(text, _LONGEST_HELP, placeholder="…")


def slug(node: Any) -> str:
    text = unicodedata.normalize("NFKD", line(node)).encode("ascii", "ignore").decode()
    return "-".join(re.findall("[a-z0-9]+", re.sub("(?<=[a-z0-9])(?=[A-Z])", " ", text).lower()))


def flag_name(key: str | None) -> str:
    """The name of a parameter's flag. It spells out a comparison, as in `DateSent<`."""
    return slug(re.sub("[<>!]=|[<>]", lambda sign: f" {_COMPARISONS[sign[0]]} ", key or ""))


def unused(name: str, taken: Container[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}-{number}"
    return candidate


def title(summary: str, name: str, path: Mapping[str, str], texts: Container[str]) -> str:
    """Such as `Create an issue[: {owner}/{repo}][ "{title}"]`. `path` gives each path flag's
    type, and `texts` are the other flags that take text, or a list."""
    clause = re.split(r"[.,;:]\s|\s\(|\s-\s", re.sub(r"[{}\[\]`]", "", summary))[0].strip(". ")
    words = textwrap.shorten(clause, _LONGEST_TITLE, placeholder="…")
    if not words[:1].isalpha():
        words = name if name[0].isalpha() else f"Call {name}"
    words = _THIRD_PERSON.sub(r"\1", words[0].upper() + words[1:])
    if path:
        slots = (f"{' #' if kind == 'integer' else '/'}{{{it}}}" for it, kind in path.items())
        words += f"[: {''.join(slots).lstrip('/ ')}]"
    words += next((f"[ ({{{flag}}})]" for flag in _KIND_FLAGS if flag in texts), "")
    words += next((f"[ to {{{flag}}}]" for flag in _RECIPIENT_FLAGS if flag in texts), "")
    words += next((f'[ "{{{flag}}}"]' for flag in _NAMING_FLAGS if flag in texts), "")
    return words + next((f"[ → {{{flag}}}]" for flag in _STATE_FLAGS if flag in texts), "")


def pinned(route: str) -> list[str]:
    """The path flags of `route` that a proposed pattern should pin. One that pinned an item's id
    would never match a second call."""
    names = re.findall(r"\{\+?([^{}]+)\}", route)
    kinds = {name: kind.lower() for kind, name in _SLOT.findall(route)}
    return [
        name for name in names if not _ID.fullmatch(name) or _PLACES.fullmatch(kinds.get(name, ""))
    ]
