"""A person edits a masked payload. Each mask that they leave stands for what it hid."""

import re
from typing import Any

MASK = "***"


def unmasked(edited: Any, masked: Any, literal: Any) -> Any:
    match edited, masked, literal:
        case dict(), dict(), dict():
            return {
                key: unmasked(value, masked[key], literal[key])
                if key in masked and key in literal
                else value
                for key, value in edited.items()
            }
        case list(), list(), list() if len(edited) == len(masked) == len(literal):
            return list(map(unmasked, edited, masked, literal))
        case str(), _, _ if edited == masked:
            return literal
        case str(), str(), str() if masked != literal:
            return _restored(edited, masked, literal)
    return edited


def _restored(edited: str, masked: str, literal: str) -> str:
    """For a mask inside a longer text, such as the password in a URL."""
    found = re.fullmatch("(.*?)".join(map(re.escape, masked.split(MASK))), literal, re.DOTALL)
    first, *rest = edited.split(MASK)
    if not found or len(rest) != len(found.groups()):
        return edited
    return first + "".join(map(str.__add__, found.groups(), rest))


def with_masks_as(value: Any, filler: str) -> Any:
    if isinstance(value, dict):
        return {key: with_masks_as(item, filler) for key, item in value.items()}
    if isinstance(value, list):
        return [with_masks_as(item, filler) for item in value]
    return value.replace(MASK, filler) if isinstance(value, str) else value
