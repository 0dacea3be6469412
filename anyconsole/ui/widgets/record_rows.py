"""How one record looks on one line. Marks differ in shape, so that colour only underlines."""

from rich.style import Style

from anyconsole.ui.drawing import Pieces
from anyconsole.ui.theming import Palette
from anyconsole.views import figures, labels
from anyruntime.model.record import Record, Totals

_BACKGROUND_EFFECTS = frozenset(
    {"kernel.boot", "runtime.get", "module.resolve", "bao.status", "mailbox.drain", "time.now"}
)


def record_pieces(row: Record, palette: Palette) -> Pieces:
    """Any row but a span's, which needs to know how the span went."""
    if row.kind == "print":
        return [("› ", palette.faint), (labels.compact(row.brief_output), palette.plain)]
    if row.kind == "begin":
        return span_title(row, palette, "▸")
    if row.kind != "effect":
        status = row.status or ("error" if row.error else "ok")
        mark, style = palette.status(status)
        return [(f"{mark} {labels.row_label(row)}", style)]
    verb, subject = labels.call_parts(row.name, row.brief_input)
    mark, style = _mark(row, palette)
    subject_style = palette.faint if style is palette.faint else palette.plain
    return [(f"{mark} {verb} ", style), (subject, subject_style)]


def narrowed(row: Record, pieces: Pieces, width: int) -> Pieces:
    """A URL or a path gives up its middle, since its end is what tells it from its neighbours."""
    (verb, verb_style), (subject, style) = pieces[0], pieces[-1]
    room = width - len(verb)
    if not row.name.startswith(("http.", "fs.")) or row.kind != "effect" or len(subject) <= room:
        return pieces
    start = subject.partition("/")[0][: max(0, room * 2 // 3)] + "…"
    return [
        (verb, verb_style),
        (start + subject[len(subject) - max(0, room - len(start)) :], style),
    ]


def _mark(row: Record, palette: Palette) -> tuple[str, Style]:
    if row.is_refused:
        return "⊘", palette.denied
    if row.outcome == "unknown":
        return "?", palette.held
    if row.is_write:
        return "◆", palette.mutate
    if row.error:
        return "✗", palette.error
    is_background = row.name in _BACKGROUND_EFFECTS or row.name.startswith(("trace.", "blob."))
    return ("·", palette.faint) if is_background else ("○", palette.read)


def effect_notes(row: Record, palette: Palette) -> Pieces:
    """What stands to the right of an effect: who allowed it, what it cost and how it went."""
    notes: Pieces = []
    approval = row.approval
    if approval and approval.by == "rule" and row.name not in _BACKGROUND_EFFECTS:
        notes.append((f" {labels.approver(approval, briefly=True)}", palette.faint))
    elif approval and approval.decision == "allow" and approval.by == "user":
        notes.append((" edited" if approval.edited else " approved", palette.faint))
    if row.meta.mock is not None and row.meta.mocked:
        notes.append((" mocked", palette.faint))
    if usage := row.meta.usage:
        price = usage.cost_usd
        notes.append(
            (" cost unknown" if price is None else f" {figures.dollars(price)}", palette.faint)
        )
    if outcome := labels.outcome(row):
        style = palette.error if row.is_error else palette.ok
        style = palette.denied if row.is_refused else style
        is_doubtful = row.outcome == "unknown" or row.meta.assumed
        notes.append((f" {outcome}", palette.held if is_doubtful else style))
    return notes


def span_title(row: Record, palette: Palette, mark: str) -> Pieces:
    subject = labels.span_subject(row.brief_input)
    return [
        (f"{mark} ", palette.accent),
        (row.name, palette.strong),
        (f" {subject}", palette.faint),
    ]


def span_notes(
    row: Record, end: Record | None, inside: Totals, is_folded: bool, palette: Palette
) -> Pieces:
    notes: Pieces = []
    kind = row.meta.kind or (end and end.meta.kind)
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
