"""What a run did to the world, and who allowed it. All text here is displayable."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from anyconsole.display import displayable
from anyconsole.views import figures, labels, wording
from anyconsole.views.cards import Line, Tone, diff_lines, text_lines
from anyruntime.client.traces import Section, SectionRecords, Trace
from anyruntime.model.file_changes import RUNS_LATER, by_repository
from anyruntime.model.record import Record
from anyruntime.model.runs import RESUMABLE
from anyruntime.model.values import loads

_FEWEST_GROUPED = 3
_NEAR_THE_END = 8
_DIFF_LINES_PER_ENTRY = 2
_NEVER_ALIKE = ("Run", "Start")
"""Commands share a verb and nothing else, and their order is the story."""

_TONES: dict[Section, Tone] = {
    "changed": "plain",
    "ran": "plain",
    "files": "plain",
    "failed": "removed",
    "refused": "removed",
    "not sent": "faint",
    "queued": "warning",
    "assumed": "warning",
    "unknown": "warning",
}


def receipt(trace: Trace, limit: int = 20) -> list[Line]:
    """At most `limit` entries of each kind, except that every uncertain write is listed."""
    run, found = trace.run, trace.writes_by_outcome(limit)
    lines: list[Line] = []
    for section in filter(found.__contains__, _TONES):
        lines += _section(section, found[section])
    if "looked" in found:
        looks = figures.counted(found["looked"].total, "command")
        lines += _entry("looked", f"{looks} that only read", "faint")
    lines[:0] = files = list(_files(trace, limit))
    unsettled = [] if run.is_live else list(_unsettled(trace))
    if not (files or unsettled or found.keys() & {"changed", "files", "ran", "assumed", "unknown"}):
        lines.insert(0, Line("nothing yet" if run.is_live else "nothing", "faint", "changed"))
    lines += unsettled
    if "served" in found:
        served = figures.counted(found["served"].total, "write")
        lines += _entry("served", f"{served} from another run's record, not sent again", "faint")
    if "queued" in found:
        # First, because a long queue would push out of sight what is to be done about it.
        lines[:0] = _queue(trace)
    lines += _not_undone(trace, limit)
    lines += _waiting(trace, limit)
    lines += _approved(trace, limit)
    lines += _call_before_the_error(trace)
    if hidden := run.about_hidden_variables:
        lines += _entry("note", hidden, "warning")
    if run.origin == "import":
        lines.append(Line("imported: this is its file's account, not ours", "faint", "note"))
    return lines


def _files(trace: Trace, limit: int) -> Iterator[Line]:
    """The run's net change to files: those that run later, then the others, then the diff."""
    files = trace.changed_files()
    risky = {file for file in files if file.runs_later}
    doubtful = {file.path for file in by_repository(trace.doubtful_files() if files else ())}
    rows: list[tuple[str, Tone]] = []
    for file, words in by_repository(files).items():
        doubt = " (the change may be yours)" if file.path in doubtful else ""
        tone: Tone = "warning" if file in risky else "plain" if words == file.path else "faint"
        rows.append((f"{file.change:<7} {words}{doubt}", tone))
    if any(file.change != "removed" for file in risky):
        yield Line(RUNS_LATER, "warning", "warning")
    # "And 1 more" would take the room of the line that it stands for.
    shown = rows if limit and len(rows) == limit + 1 else rows[:limit]
    for index, (text, tone) in enumerate(shown):
        yield from _entry("" if index else "files", text, tone)
    if len(rows) > len(shown):
        yield Line(f"and {len(rows) - limit:,} more", "faint", "" if limit else "files")
    most = limit * _DIFF_LINES_PER_ENTRY
    every_line = (line for each in trace.diff(briefly=True) for line in each.split("\n")[:-1])
    diff = list(islice(every_line, most + 1))
    if diff[:most]:
        yield from diff_lines("\n".join(diff[:most]))
    if diff[most:]:
        yield Line(f"all of it: anyconsole writes --run {trace.run.id} --diff", "faint")


def _entry(label: str, text: str, tone: Tone) -> list[Line]:
    # Escaped first, so that a newline in the data cannot start an entry of its own.
    return text_lines(label, displayable(text), tone)


def _label(section: Section) -> str:
    return "changed" if section == "files" else section


def _section(section: Section, entries: SectionRecords) -> Iterator[Line]:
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
            told.append((record.seq, _entry(_label(section), text, _TONES[section])))
            left -= 1
    yield from (line for _, lines in sorted(told) for line in lines)
    if left:
        yield Line(f"and {left:,} more", "faint", "" if told else _label(section))


def _group(section: Section, kind: str, records: list[Record], count: int) -> Iterator[Line]:
    hows = {_how(section, record) for record in records}
    shared = hows.pop() if len(hows) == 1 and count == len(records) else ""
    yield from _entry(_label(section), f"{kind}, {count:,} times{shared}", _TONES[section])
    for record in records:
        subject = wording.of_record(record).subject
        text = f"  #{record.seq} {subject}{'' if shared else _how(section, record)}"
        yield from _entry("", text, _TONES[section])
    if count > len(records):
        yield Line(f"  and {count - len(records):,} more", "faint")


def _how(section: Section, record: Record) -> str:
    approval, is_done = record.approval, section in ("changed", "files", "ran")
    outcome, who = labels.outcome(record), labels.approver(approval, briefly=is_done)
    if section == "not sent":
        skipped = who if record.meta.step else "dry run"
        mocked = "answered by a mock" if record.meta.mocked else "the mock had no answer"
        outcome, who = "", skipped if record.meta.dry_run else mocked
    elif (
        section == "queued"
        or (section == "refused" and who and approval and approval.decision == "deny")
        or (is_done and outcome.startswith("2") and wording.title_on(record))
    ):
        outcome = ""
    return (outcome and f" → {outcome}") + (who and f" · {who}")


def _unsettled(trace: Trace) -> Iterator[Line]:
    for intent in trace.unsettled_writes():
        call, who = wording.of_intent(intent), labels.approver(intent.approval)
        text = f"{call} → the run ended while this was being sent" + (who and f" · {who}")
        yield from _entry("unknown", text, "warning")


def _queue(trace: Trace) -> Iterator[Line]:
    if count := trace.count_queued():
        yield from _entry("note", wording.of_queue(trace.run, count), "warning")
    else:
        yield Line("none of its queue waits any more", "faint", "note")
    if applies := trace.applied_by():
        yield from _entry("applied", f"by {', '.join(applies)}; see there what was sent", "plain")


def _first_of(label: str, texts: Iterable[str], total: int, limit: int) -> Iterator[Line]:
    """Warn of the first `limit` of `total` things, and count the rest."""
    for text in islice(texts, limit):
        yield from _entry(label, text, "warning")
    if total > limit:
        yield Line(f"and {total - limit:,} more", "faint", "" if limit else label)


def _not_undone(trace: Trace, limit: int) -> Iterator[Line]:
    left = trace.not_undone()
    return _first_of("skipped", (f"{title} ({why})" for title, why in left), len(left), limit)


def _waiting(trace: Trace, limit: int) -> Iterator[Line]:
    pending = trace.pending_holds()
    texts = (f"{wording.of_question(hold.question)} · {hold.id}" for hold in pending)
    return _first_of("waiting", texts, len(pending), limit)


def _approved(trace: Trace, limit: int) -> Iterator[Line]:
    unsent = [(hold.question, hold.id) for hold in trace.approved_holds()]
    for step in trace.unsent_steps():
        unsent.append((step.question, f"#{step.seq} of the {'queue' if step.state else 'plan'}"))
    state = "not yet sent" if trace.run.status in ("running", *RESUMABLE) else "never sent"
    texts = (f"{wording.of_question(question)} → {state} · {name}" for question, name in unsent)
    return _first_of("approved", texts, len(unsent), limit)


def _call_before_the_error(trace: Trace) -> list[Line]:
    """A script that uses a refusal or a 401 as data dies of something that does not name it."""
    closing = trace.last() if trace.run.status == "error" else None
    if not (closing and closing.error):
        return []
    earlier = trace.before(closing.seq, _NEAR_THE_END, "no upkeep")
    calls = [it for it in earlier if it.kind == "effect" and not it.is_upkeep]
    # The last call of such a run is the command itself, whose failure is the run's.
    call = next(iter(calls[1:] if trace.run.driver == "sandbox" else calls), None)
    if not (call and call.is_error) or (call.error and call.error.message in str(closing.error)):
        return []
    why = str(call.error) if call.error else labels.outcome(call)
    with suppress(ValueError, TypeError, KeyError):  # Where model providers say what is wrong.
        why += f": {loads(trace.as_json(call)['output']['body'])['error']['message']}"
    text = (
        f"the error came after #{call.seq} {wording.of_record(call)} → {labels.compact(why, 600)}"
    )
    return _entry("note", text, "warning")
