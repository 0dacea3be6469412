"""Short notes that last from run to run. Saving or forgetting one is a write."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anyruntime.guest.door import EffectError, effect
    from anyruntime.guest.facades import Config
    from anyruntime.guest.spans import span

    config: Config

MAX_NOTES = 500
MAX_CHARACTERS = 2000


def save(text: str) -> int:
    """Keep one fact, worded to make sense alone. Returns its id."""
    if not isinstance(text, str) or not 0 < len(text := text.strip()) <= MAX_CHARACTERS:
        raise ValueError(f"a note is text of 1 to {MAX_CHARACTERS:,} characters")
    with span("memory.save", kind="mutator", input={"text": text}) as call:
        notes = dict(_notes())
        id = next((id for id, note in notes.items() if note == text), None)
        if id is None:
            id = min(set(range(1, len(notes) + 2)) - notes.keys())
            if id <= MAX_NOTES:
                # Another run may take this id while the save waits for approval.
                saved = effect("config.set", {"key": _key(id), "value": text, "orNext": True})
                id = int(saved.get("key", _key(id)).rpartition(".")[2])
            if id > MAX_NOTES:
                raise ValueError(f"memory holds {MAX_NOTES} notes at most; forget one first")
        call.output = id
    return id


def search(query: str = "", limit: int = 10) -> list[dict[str, Any]]:
    """`[{id, text}]`, those with the most words of `query` first. With no query, any note."""
    words = set(re.findall(r"\w+", query.casefold()))
    with span("memory.search", kind="getter", input={"query": query}) as call:
        scored = [(sum(w in text.casefold() for w in words), id, text) for id, text in _notes()]
        ranked = sorted((row for row in scored if row[0] or not words), reverse=True)
        found = call.output = [{"id": id, "text": text} for _, id, text in ranked[:limit]]
    return found


def forget(id: int) -> bool:
    """Remove a note. Returns whether there was one."""
    with span("memory.forget", kind="mutator", input={"id": id}) as call:
        text = dict(_notes()).get(id)
        if text is not None:
            config.set(_key(int(id)), None)
        call.output = {"forgotten": text}
    return text is not None


def _key(id: int) -> str:
    """A key for each note, so that a person approves that note and not the whole notebook."""
    return f"memory.note.{id}"


def _notes() -> Iterator[tuple[int, str]]:
    """Keys cannot be listed, so they have no gaps: a forgotten note leaves a null."""
    for id in range(1, MAX_NOTES + 1):
        try:
            text = config.get(_key(id))
        except EffectError as error:
            if error.type != "ConfigError":
                raise
            return
        if isinstance(text, str):
            yield id, text
