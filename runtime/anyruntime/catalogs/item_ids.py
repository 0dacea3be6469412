"""Telling the flags that name a place, such as a repository, from the id of one item in it."""

import re

_SLOT = re.compile(r"([^/{}]*)/[^/{}]*\{\+?([^{}]+)\}")
_ID = re.compile(r"(?:.*[-_])?(?:id|ids|iid|gid|sid|uid|uuid|guid|index|number|num|sha|ts)")
_PLACES = re.compile(
    r"(?:account|app|board|bucket|calendar|channel|database|drive|group|guild|org|organi[sz]ation"
    r"|project|repo|site|space|team|tenant|user|workspace|zone)s?|repositories"
)


def pinned(route: str) -> list[str]:
    """The path flags of `route` that a proposed pattern should pin. One that pinned an item's id
    would never match a second call."""
    names = re.findall(r"\{\+?([^{}]+)\}", route)
    kinds = {name: kind.lower() for kind, name in _SLOT.findall(route)}
    return [
        name for name in names if not _ID.fullmatch(name) or _PLACES.fullmatch(kinds.get(name, ""))
    ]
