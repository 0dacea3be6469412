"""How one record looks on one line. Marks differ in shape, so that colour only underlines."""

import re

from rich.style import Style

from anyconsole.ui.drawing import Pieces
from anyconsole.ui.theming import Palette
from anyconsole.views import figures, labels, wording
from anyruntime.model.record import Record, Totals

_SPEAKERS = {"user": "you", "assistant": "agent", "notice": "notice"}


def record_pieces(record: Record, palette: Palette) -> Pieces:
    """Any row but a span's, which needs to know how the span went."""
    if record.kind == "print":
        return [("› ", palette.faint), (labels.compact(record.brief_output), palette.plain)]
    if record.kind == "begin":
        return span_title(record, palette, "▸")
    if record.kind != "effect":
        status = record.status or ("error" if record.error else "ok")
        mark, style = palette.status(status)
        return [(f"{mark} {wording.row(record)}", style)]
    verb, subject = wording.of_record(record)
    mark, style = _mark(record, palette)
    subject_style = palette.faint if style is palette.faint else palette.plain
    return [(f"{mark} {verb} ", style), (subject, subject_style)]


def narrowed(record: Record, pieces: Pieces, width: int) -> Pieces:
    """A URL or a path gives up its middle, since its end is what tells it from its neighbours."""
    (verb, verb_style), (subject, style) = pieces[0], pieces[-1]
    room = width - len(verb)
    if (
        not record.name.startswith(("http.", "fs."))
        or (record.name.startswith("http.") and wording.title_on(record))
        or record.kind != "effect"
        or len(subject) <= room
    ):
        return pieces
    start = subject.partition("/")[0][: max(0, room * 2 // 3)] + "…"
    return [
        (verb, verb_style),
        (start + subject[len(subject) - max(0, room - len(start)) :], style),
    ]


def _mark(record: Record, palette: Palette) -> tuple[str, Style]:
    if record.is_refused:
        return "⊘", palette.denied
    if record.outcome == "unknown":
        return "?", palette.held
    if record.is_write:
        return "◆", palette.mutate
    if record.error:
        return "✗", palette.error
    return ("·", palette.faint) if record.is_upkeep else ("○", palette.read)


def effect_notes(record: Record, palette: Palette) -> Pieces:
    """What stands to the right of an effect: who allowed it, what it cost and how it went."""
    notes: Pieces = []
    approval = record.approval
    if record.is_write and record.meta.mocked and record.meta.mock is None:
        notes.append((" served", palette.faint))
    elif approval and approval.by == "rule" and not (record.is_upkeep or approval.is_by_sandbox):
        notes.append((f" {labels.approver(approval, briefly=True)}", palette.faint))
    elif approval and approval.decision == "allow" and approval.by == "user":
        notes.append((" edited" if approval.edited else " approved", palette.faint))
    if record.meta.mock is not None and record.meta.mocked:
        notes.append((" mocked", palette.faint))
    if usage := record.meta.usage:
        price = usage.cost_usd
        notes.append(
            (" cost unknown" if price is None else f" {figures.dollars(price)}", palette.faint)
        )
    if outcome := labels.outcome(record):
        has_failed = record.is_error or re.fullmatch(r"exit (?!0$).*", outcome)
        style = palette.error if has_failed else palette.ok
        style = palette.denied if record.is_refused else style
        is_doubtful = record.outcome == "unknown" or record.meta.assumed
        notes.append((f" {outcome}", palette.held if is_doubtful else style))
    return notes


def span_title(record: Record, palette: Palette, mark: str) -> Pieces:
    name, subject = record.name, labels.span_subject(record.brief_input)
    match name, record.brief_input:
        case "chat.message", {"role": str(role), "text": str(text)} if role in _SPEAKERS:
            name, subject = _SPEAKERS[role], " ".join(text.split())
    return [
        (f"{mark} ", palette.accent),
        (name, palette.strong),
        (f" {subject}", palette.faint),
    ]


def span_notes(
    record: Record, end: Record | None, inside: Totals, is_folded: bool, palette: Palette
) -> Pieces:
    notes: Pieces = []
    kind = record.meta.kind or (end and end.meta.kind)
    if kind == "getter" and (inside.writes or inside.denied):
        notes.append((" ! getter writes", palette.held))
    if tally := figures.tally(inside, with_effects=is_folded):
        notes.append((" " + " · ".join(tally), palette.faint))
    if end and end.error and not end.is_forced_end:
        notes.append((" failed", palette.error))
    return notes


def waterfall(start_ms: float, length_ms: float, run_ms: float, width: int) -> tuple[str, str, str]:
    """The track before, the bar, and the track after."""
    scale = width / max(run_ms, 1)
    first = max(0, min(width - 1, int(start_ms * scale)))
    cells = max(1, min(width - first, round(length_ms * scale)))
    bar = "━" * cells if length_ms * scale >= 0.5 else "╸"
    return "·" * first, bar, "·" * (width - first - cells)
