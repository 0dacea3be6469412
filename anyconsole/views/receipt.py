"""What a run did to the world, and who allowed it. All text here is displayable."""

from collections.abc import Iterator
from typing import Literal

from anyconsole.display import displayable
from anyconsole.views import figures, labels
from anyconsole.views.cards import Line, Tone, text_lines
from anyruntime.store import holds, intents
from anyruntime.store.database import Store
from anyruntime.store.records import REFUSALS, Record, Records
from anyruntime.store.runs import RunSummary

_Section = Literal["changed", "failed", "unknown", "refused", "not sent", "served"]

_TONES: dict[_Section, Tone] = {
    "changed": "plain",
    "failed": "removed",
    "refused": "removed",
    "not sent": "faint",
    "unknown": "warning",
}
_REFUSED = f"json_extract(envelope, '$.error.type') IN {tuple(sorted(REFUSALS))}"


def _flag(name: str) -> str:
    # The search for the name spares most rows the parsing.
    return f"(instr(envelope, '\"{name}\":true') AND json_extract(envelope, '$.meta.{name}'))"


_SECTION = f"""CASE
    WHEN is_error AND {_REFUSED} THEN 'refused'
    WHEN {_flag("mocked")}
        THEN iif(json_type(envelope, '$.meta.mock') IS NULL, 'served', 'not sent')
    WHEN {_flag("dryRun")} THEN 'not sent'
    WHEN {_flag("uncertain")} OR {_flag("assumed")} THEN 'unknown'
    WHEN is_error AND output GLOB '{{"status":4*' THEN 'failed'
    WHEN is_error AND output GLOB '{{"status":5*' THEN 'unknown'
    WHEN NOT is_error OR json_extract(envelope, '$.error') IS NULL THEN 'changed'
    ELSE 'failed' END"""
_REFUSED_HERE = f"is_error AND kind = 'effect' AND {_REFUSED} AND NOT {_flag('mocked')}"


def receipt(store: Store, run: RunSummary, limit: int = 20) -> list[Line]:
    """At most `limit` entries of each kind, except that every uncertain write is listed."""
    records = Records(store, run.no)
    found = _survey(store, run)
    lines: list[Line] = []
    for section, tone in _TONES.items():
        count, first = found.get(section, (0, 0))
        where = _REFUSED_HERE if section == "refused" else f"is_write AND {_SECTION} = '{section}'"
        most = count if section == "unknown" else min(count, limit)
        for row in records.select(f"{where} AND seq >= ?", first, limit=most):
            lines += _entry(section, _told(section, row), tone)
        if count > most:
            lines.append(Line(f"and {count - most:,} more", "faint", "" if most else section))
    unsettled = [] if run.is_live else list(_unsettled(store, run))
    if not (unsettled or found.keys() & {"changed", "unknown"}):
        lines.insert(0, Line("nothing yet" if run.is_live else "nothing", "faint", "changed"))
    lines += unsettled
    if "served" in found:
        served = figures.counted(found["served"][0], "write")
        lines += _entry("served", f"{served} from another run's record, not sent again", "faint")
    lines += _waiting(store, run, limit)
    if run.origin == "import":
        lines.append(Line("imported: this is its file's account, not ours", "faint", "note"))
    return lines


def _survey(store: Store, run: RunSummary) -> dict[str, tuple[int, int]]:
    """By section, how many records it has and the seq of the first."""
    writes = store.execute(
        f"SELECT {_SECTION}, count(*), min(seq) FROM records INDEXED BY writes "
        "WHERE run = ? AND is_write GROUP BY 1",
        (run.no,),
    )
    found = {section: (count, first) for section, count, first in writes}
    # Reads can be refused too.
    count, first = store.execute(
        "SELECT count(*), min(seq) FROM records INDEXED BY errors "
        f"WHERE run = ? AND {_REFUSED_HERE}",
        (run.no,),
    ).fetchone()
    return {**found, "refused": (count, first or 0)}


def _entry(label: str, text: str, tone: Tone) -> list[Line]:
    # Escaped first, so that a newline in the data cannot start an entry of its own.
    return text_lines(label, displayable(text), tone)


def _told(section: _Section, row: Record) -> str:
    approval = row.meta.get("approval") or {}
    call = labels.call_label(row.name, approval.get("edited") or row.brief_input)
    outcome, who = labels.outcome(row), labels.approver(approval, briefly=section == "changed")
    if section == "not sent":
        outcome, who = "", "dry run" if row.meta.get("dryRun") else "answered by a mock"
    elif section == "refused" and who:
        outcome = ""
    return f"#{row.seq} {call}" + (outcome and f" → {outcome}") + (who and f" · {who}")


def _unsettled(store: Store, run: RunSummary) -> Iterator[Line]:
    for intent in intents.open_intents(store, run.no).values():
        call, who = labels.call_label(intent.effect, intent.input), labels.approver(intent.approval)
        text = f"{call} → the run ended while this was being sent" + (who and f" · {who}")
        yield from _entry("unknown", text, "warning")


def _waiting(store: Store, run: RunSummary, limit: int) -> Iterator[Line]:
    pending = holds.pending(store, run.id)
    for hold in pending[:limit]:
        call = labels.call_label(hold.question.effect, hold.question.input)
        yield from _entry("waiting", f"{call} · {hold.id}", "warning")
    if len(pending) > limit:
        yield Line(f"and {len(pending) - limit:,} more", "faint", "" if limit else "waiting")
