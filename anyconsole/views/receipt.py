"""What a run did to the world, and who allowed it. All text here is displayable."""

from collections.abc import Iterator

from anyconsole.display import displayable
from anyconsole.views import figures, labels
from anyconsole.views.cards import Line, Tone, text_lines
from anyruntime.client.traces import Section, Trace
from anyruntime.model.record import Record
from anyruntime.model.runs import RESUMABLE

_TONES: dict[Section, Tone] = {
    "changed": "plain",
    "failed": "removed",
    "refused": "removed",
    "not sent": "faint",
    "unknown": "warning",
}


def receipt(trace: Trace, limit: int = 20) -> list[Line]:
    """At most `limit` entries of each kind, except that every uncertain write is listed."""
    run, found = trace.run, trace.writes_by_outcome(limit)
    lines: list[Line] = []
    for section, tone in _TONES.items():
        count, first = found.get(section, (0, []))
        for record in first:
            lines += _entry(section, _told(section, record), tone)
        if count > len(first):
            lines.append(
                Line(f"and {count - len(first):,} more", "faint", "" if first else section)
            )
    unsettled = [] if run.is_live else list(_unsettled(trace))
    if not (unsettled or found.keys() & {"changed", "unknown"}):
        lines.insert(0, Line("nothing yet" if run.is_live else "nothing", "faint", "changed"))
    lines += unsettled
    if "served" in found:
        served = figures.counted(found["served"].total, "write")
        lines += _entry("served", f"{served} from another run's record, not sent again", "faint")
    lines += _waiting(trace, limit)
    lines += _approved(trace, limit)
    if run.origin == "import":
        lines.append(Line("imported: this is its file's account, not ours", "faint", "note"))
    return lines


def _entry(label: str, text: str, tone: Tone) -> list[Line]:
    # Escaped first, so that a newline in the data cannot start an entry of its own.
    return text_lines(label, displayable(text), tone)


def _told(section: Section, record: Record) -> str:
    approval = record.approval
    call = labels.call_label(record.name, record.edited or record.brief_input)
    outcome, who = labels.outcome(record), labels.approver(approval, briefly=section == "changed")
    if section == "not sent":
        skipped = who if record.meta.step else "dry run"
        outcome, who = "", skipped if record.meta.dry_run else "answered by a mock"
    elif section == "refused" and who:
        outcome = ""
    return f"#{record.seq} {call}" + (outcome and f" → {outcome}") + (who and f" · {who}")


def _unsettled(trace: Trace) -> Iterator[Line]:
    for intent in trace.unsettled_writes():
        call, who = labels.call_label(intent.effect, intent.input), labels.approver(intent.approval)
        text = f"{call} → the run ended while this was being sent" + (who and f" · {who}")
        yield from _entry("unknown", text, "warning")


def _waiting(trace: Trace, limit: int) -> Iterator[Line]:
    pending = trace.pending_holds()
    for hold in pending[:limit]:
        call = labels.call_label(hold.question.effect, hold.question.input)
        yield from _entry("waiting", f"{call} · {hold.id}", "warning")
    if len(pending) > limit:
        yield Line(f"and {len(pending) - limit:,} more", "faint", "" if limit else "waiting")


def _approved(trace: Trace, limit: int) -> Iterator[Line]:
    unsent = [(hold.question, hold.id) for hold in trace.approved_holds()]
    unsent += [(step.question, f"#{step.seq} of the plan") for step in trace.unsent_steps()]
    state = "not yet sent" if trace.run.status in ("running", *RESUMABLE) else "never sent"
    for question, name in unsent[:limit]:
        call = labels.call_label(question.effect, question.input)
        yield from _entry("approved", f"{call} → {state} · {name}", "warning")
    if len(unsent) > limit:
        yield Line(f"and {len(unsent) - limit:,} more", "faint", "" if limit else "approved")
