"""What a run did to the world, and who allowed it. All text here is displayable."""

from collections.abc import Iterator

from anyconsole.display import displayable
from anyconsole.views import figures, labels, wording
from anyconsole.views.cards import Line, Tone, text_lines
from anyruntime.client.traces import Entries, Section, Trace
from anyruntime.model.record import Record
from anyruntime.model.runs import RESUMABLE
from anyruntime.model.upkeep import UPKEEP

_FEWEST_GROUPED = 3
_NEAR_THE_END = 8
_NEVER_ALIKE = ("Run", "Start")
"""Commands share a verb and nothing else, and their order is the story."""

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
    for section in filter(found.__contains__, _TONES):
        lines += _section(section, found[section])
    unsettled = [] if run.is_live else list(_unsettled(trace))
    if not (unsettled or found.keys() & {"changed", "unknown"}):
        lines.insert(0, Line("nothing yet" if run.is_live else "nothing", "faint", "changed"))
    lines += unsettled
    if "served" in found:
        served = figures.counted(found["served"].total, "write")
        lines += _entry("served", f"{served} from another run's record, not sent again", "faint")
    lines += _waiting(trace, limit)
    lines += _approved(trace, limit)
    lines += _call_before_the_error(trace)
    if run.origin == "import":
        lines.append(Line("imported: this is its file's account, not ours", "faint", "note"))
    return lines


def _entry(label: str, text: str, tone: Tone) -> list[Line]:
    # Escaped first, so that a newline in the data cannot start an entry of its own.
    return text_lines(label, displayable(text), tone)


def _section(section: Section, entries: Entries) -> Iterator[Line]:
    """In the order of the run, except that alike writes stand with the first of them."""
    groups: dict[str | int, list[Record]] = {}
    for record in entries.first:
        title = wording.title_on(record)
        is_alone = not title or title.kind in _NEVER_ALIKE or section in ("failed", "unknown")
        groups.setdefault(title.kind if title and not is_alone else record.seq, []).append(record)
    told, left = [], entries.total
    for kind, records in groups.items():
        count = max(entries.alike.get(str(kind), 0), len(records))
        if count >= _FEWEST_GROUPED:
            told.append((records[0].seq, list(_group(section, str(kind), records, count))))
            left -= count
            continue
        for record in records:
            text = f"#{record.seq} {wording.of_record(record)}{_how(section, record)}"
            told.append((record.seq, _entry(section, text, _TONES[section])))
            left -= 1
    yield from (line for _, lines in sorted(told) for line in lines)
    if left:
        yield Line(f"and {left:,} more", "faint", "" if told else section)


def _group(section: Section, kind: str, records: list[Record], count: int) -> Iterator[Line]:
    hows = {_how(section, record) for record in records}
    shared = hows.pop() if len(hows) == 1 and count == len(records) else ""
    yield from _entry(section, f"{kind}, {count:,} times{shared}", _TONES[section])
    for record in records:
        subject = wording.of_record(record).subject
        text = f"  #{record.seq} {subject}{'' if shared else _how(section, record)}"
        yield from _entry("", text, _TONES[section])
    if count > len(records):
        yield Line(f"  and {count - len(records):,} more", "faint")


def _how(section: Section, record: Record) -> str:
    approval = record.approval
    outcome, who = labels.outcome(record), labels.approver(approval, briefly=section == "changed")
    if section == "not sent":
        skipped = who if record.meta.step else "dry run"
        outcome, who = "", skipped if record.meta.dry_run else "answered by a mock"
    elif (section == "refused" and who) or (
        section == "changed" and outcome.startswith("2") and wording.title_on(record)
    ):
        outcome = ""
    return (outcome and f" → {outcome}") + (who and f" · {who}")


def _unsettled(trace: Trace) -> Iterator[Line]:
    for intent in trace.unsettled_writes():
        call, who = wording.of_intent(intent), labels.approver(intent.approval)
        text = f"{call} → the run ended while this was being sent" + (who and f" · {who}")
        yield from _entry("unknown", text, "warning")


def _waiting(trace: Trace, limit: int) -> Iterator[Line]:
    pending = trace.pending_holds()
    for hold in pending[:limit]:
        call = wording.of_question(hold.question)
        yield from _entry("waiting", f"{call} · {hold.id}", "warning")
    if len(pending) > limit:
        yield Line(f"and {len(pending) - limit:,} more", "faint", "" if limit else "waiting")


def _approved(trace: Trace, limit: int) -> Iterator[Line]:
    unsent = [(hold.question, hold.id) for hold in trace.approved_holds()]
    unsent += [(step.question, f"#{step.seq} of the plan") for step in trace.unsent_steps()]
    state = "not yet sent" if trace.run.status in ("running", *RESUMABLE) else "never sent"
    for question, name in unsent[:limit]:
        call = wording.of_question(question)
        yield from _entry("approved", f"{call} → {state} · {name}", "warning")
    if len(unsent) > limit:
        yield Line(f"and {len(unsent) - limit:,} more", "faint", "" if limit else "approved")


def _call_before_the_error(trace: Trace) -> list[Line]:
    """A script that uses a refusal or a 401 as data dies of something that does not name it."""
    closing = trace.last() if trace.run.status == "error" else None
    if not (closing and closing.error):
        return []
    earlier = trace.before(closing.seq, _NEAR_THE_END, "story")
    call = next((it for it in earlier if it.kind == "effect" and it.name not in UPKEEP), None)
    if not (call and call.is_error) or (call.error and call.error.message in str(closing.error)):
        return []
    why = str(call.error) if call.error else labels.outcome(call)
    text = (
        f"the error came after #{call.seq} {wording.of_record(call)} → {labels.compact(why, 600)}"
    )
    return _entry("note", text, "warning")
