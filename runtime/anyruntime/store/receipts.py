"""A run's writes and refusals, sorted by what became of them."""

from typing import Literal, NamedTuple, get_args

from anyruntime.model.outcome import derived_outcome
from anyruntime.model.record import REFUSALS, Outcome, Record
from anyruntime.model.values import loads
from anyruntime.store.records import Records, decode_envelope

Section = Literal["changed", "failed", "refused", "not sent", "unknown", "served"]


class Entries(NamedTuple):
    """Some records of one section of a receipt, and how many it has in all."""

    total: int
    first: list[Record]
    alike: dict[str, int]
    """How many there are of each kind of title, where `first` is not all of them."""


def _flag(name: str) -> str:
    # The search for the name spares most rows the parsing.
    return f"(instr(envelope, '\"{name}\":true') AND json_extract(envelope, '$.meta.{name}'))"


_SECTION = f"""CASE
    WHEN {_flag("mocked")}
        THEN iif(json_type(envelope, '$.meta.mock') IS NULL, 'served', 'not sent')
    WHEN {_flag("dryRun")} THEN 'not sent'
    ELSE replace(coalesce(outcome, derived_outcome(envelope, output)), 'assumed', 'unknown') END"""
_REFUSED = f"json_extract(envelope, '$.error.type') IN {tuple(sorted(REFUSALS))}"
_WRITTEN = f"is_write AND NOT (is_error AND coalesce({_REFUSED}, 0))"
# Reads can be refused too.
_REFUSED_HERE = f"is_error AND kind = 'effect' AND {_REFUSED} AND NOT {_flag('mocked')}"
_KIND = "coalesce(json_extract(envelope, '$.meta.titleKind'), name)"


def _derived_outcome(envelope: str, output: str | None) -> Outcome:
    return derived_outcome(decode_envelope(envelope), loads(output or "null"))


def sections(records: Records, limit: int) -> dict[Section, Entries]:
    """At most `limit` records of each section that has any, except that `unknown` is whole."""
    store, run = records.store, (records.run_no,)
    store.connection.create_function("derived_outcome", 2, _derived_outcome, deterministic=True)
    counted = store.execute(
        f"SELECT {_SECTION}, count(*), min(seq) FROM records INDEXED BY writes "
        f"WHERE run = ? AND {_WRITTEN} GROUP BY 1 UNION ALL "
        "SELECT 'refused', count(*), min(seq) FROM records INDEXED BY errors "
        f"WHERE run = ? AND {_REFUSED_HERE}",
        run * 2,
    )
    found = {section: (count, first) for section, count, first in counted if count}
    entries = {}
    for section in filter(found.__contains__, get_args(Section)):
        count, first = found[section]
        where = (
            _REFUSED_HERE if section == "refused" else f"{_WRITTEN} AND {_SECTION} = '{section}'"
        )
        if section == "served":
            entries[section] = Entries(count, [], {})
        elif section == "unknown" or count <= limit:
            listed = records.select(f"{where} AND seq >= ?", first, limit=count)
            entries[section] = Entries(count, listed, {})
        else:
            entries[section] = _some_of_each_kind(records, where, count, limit)
    return entries


def _some_of_each_kind(records: Records, where: str, total: int, limit: int) -> Entries:
    """So that a hundred labels cannot crowd out the one deletion."""
    index = "errors" if where == _REFUSED_HERE else "writes"
    kinds = records.store.execute(
        f"SELECT {_KIND}, count(*), min(seq) FROM records INDEXED BY {index} "
        f"WHERE run = ? AND {where} GROUP BY 1 ORDER BY 2, 3 LIMIT ?",
        (records.run_no, limit),
    ).fetchall()
    listed: list[Record] = []
    for done, (kind, count, first) in enumerate(kinds):
        share = min(count, (limit - len(listed)) // (len(kinds) - done))
        listed += records.select(f"{where} AND {_KIND} = ? AND seq >= ?", kind, first, limit=share)
    listed.sort(key=lambda record: record.seq)
    return Entries(total, listed, {kind: count for kind, count, _ in kinds})
