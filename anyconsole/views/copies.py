"""Search hits that only repeat another run's record."""

from typing import NamedTuple

from anyruntime.client.history import Hit


class Folded(NamedTuple):
    """A hit, and how many copies of it were found besides."""

    hit: Hit
    copies: int = 0

    @property
    def mark(self) -> str:
        run, record, _ = self.hit
        origin = run.origin if run.origin == "replay" else "served"
        kind = origin if run.is_copy(record) else "not sent" if record.meta.dry_run else ""
        more = f"+{self.copies} {'copy' if self.copies == 1 else 'copies'}" if self.copies else ""
        return " ".join(filter(None, (kind, more)))


def folded(hits: list[Hit]) -> list[Folded]:
    """`hits` has copies last. One stays in the list only if what it repeats is not there."""
    kept: list[Folded] = []
    places: dict[object, int] = {}
    for hit in hits:
        run, record, snippet = hit
        likeness = (record.name, record.key, snippet)
        place = places.get((run.parent, likeness)) if run.is_copy(record) else None
        if place is None:
            place = len(kept)
            kept.append(Folded(hit))
        else:
            kept[place] = kept[place]._replace(copies=kept[place].copies + 1)
        places.setdefault((run.id, likeness), place)
    return kept
