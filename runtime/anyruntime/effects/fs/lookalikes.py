"""Names that a person would take for the one that was asked for. They are named, never opened."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from anyruntime.model.errors import EffectError

_NAMES_COMPARED = 100_000
_TYPED_AS = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2010\u2013\u2014\u2212", "'''\"\"----")


def about_lookalike(path: Path) -> str | None:
    """A sentence, if the first missing part of `path` has a lookalike beside it."""
    missing = next((p for p in (*reversed(path.parents), path) if not os.path.lexists(p)), None)
    if missing is None:
        return None
    wanted = _as_seen(missing.name)
    with suppress(OSError), os.scandir(missing.parent) as entries:
        for entry in islice(entries, _NAMES_COMPARED):
            if _as_seen(entry.name) == wanted:
                return f"{entry.name!a} is there, which looks like {missing.name!a} but is not"
    return None


@contextmanager
def naming_lookalike(path: Path) -> Iterator[None]:
    try:
        yield
    except EffectError as error:
        if error.type == "FileNotFoundError" and (remark := about_lookalike(path)):
            raise EffectError(error.type, f"{error.message}; {remark}") from None
        raise


def _as_seen(name: str) -> str:
    if name.isascii():
        return name
    visible = (c for c in unicodedata.normalize("NFKC", name) if unicodedata.category(c) != "Cf")
    return "".join(visible).translate(_TYPED_AS)
