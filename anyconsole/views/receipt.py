"""What a run did to the world, and who allowed it. All text here is displayable."""

from collections.abc import Iterator

from anyconsole.display import displayable
from anyconsole.views import figures, labels
from anyconsole.views.cards import Line, Tone, text_lines
from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary
from anyruntime.store import holds, intents
from anyruntime.store.database import Store
from anyruntime.store.receipts import Section, sections
from anyruntime.store.records import Records

_TONES: dict[Section, Tone] = {
    "changed": "plain",
    "failed": "removed",
    "refused": "removed",
    "not sent": "faint",
    "unknown": "warning",
}


def receipt(store: Store, run: RunSummary, limit: int = 20) -> list[Line]:
    """At most `limit` entries of each kind, except that every uncertain write is listed."""
    found = sections(Records(store, run.no), limit)
    lines: list[Line] = []
    for section, tone in _TONES.items():
        count, first = found.get(section, (0, []))
        for row in first:
            lines += _entry(section, _told(section, row), tone)
        if count > len(first):
            lines.append(
                Line(f"and {count - len(first):,} more", "faint", "" if first else section)
            )
    unsettled = [] if run.is_live else list(_unsettled(store, run))
    if not (unsettled or found.keys() & {"changed", "unknown"}):
        lines.insert(0, Line("nothing yet" if run.is_live else "nothing", "faint", "changed"))
    lines += unsettled
    if "served" in found:
        served = figures.counted(found["served"].total, "write")
        lines += _entry("served", f"{served} from another run's record, not sent again", "faint")
    lines += _waiting(store, run, limit)
    if run.origin == "import":
        lines.append(Line("imported: this is its file's account, not ours", "faint", "note"))
    return lines


def _entry(label: str, text: str, tone: Tone) -> list[Line]:
    # Escaped first, so that a newline in the data cannot start an entry of its own.
    return text_lines(label, displayable(text), tone)


def _told(section: Section, row: Record) -> str:
    approval = row.approval
    call = labels.call_label(row.name, row.edited or row.brief_input)
    outcome, who = labels.outcome(row), labels.approver(approval, briefly=section == "changed")
    if section == "not sent":
        outcome, who = "", "dry run" if row.meta.dry_run else "answered by a mock"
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
