"""Numbers as people read them."""

import time

from anyruntime.model.record import Totals
from anyruntime.model.runs import RunSummary


def duration(ms: float) -> str:
    seconds = ms / 1000
    if seconds < 1:
        return f"{ms:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24} days"
    return f"{hours}h {minutes:02}m" if hours else f"{minutes}m {seconds:02}s"


def short_age(epoch: float) -> str:
    seconds = max(0, time.time() - epoch)
    for unit, length in (("d", 86_400), ("h", 3_600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit}"
    return "now"


def age(epoch: float) -> str:
    short = short_age(epoch)
    return "just now" if short == "now" else f"{short} ago"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 1000:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if 0 < amount < 0.00005:
        return "<$0.0001"
    return f"${amount:.4f}" if amount < 1 else f"${amount:,.2f}"


def spent(amount: float | None) -> str:
    """For a turn. One that was served from a record, or never sent, has no price to show."""
    return "none" if amount == 0 else dollars(amount)


def cost(totals: Totals) -> str:
    """Empty when no model was called. An unpriced call never reads as free."""
    if totals.unpriced:
        return f"{dollars(totals.cost)} + unknown" if totals.cost else "unknown"
    return dollars(totals.cost) if totals.cost else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def tally(totals: Totals, *, with_effects: bool = True) -> list[str]:
    """The counts worth saying, leaving out those that are zero."""
    parts = [
        counted(totals.effects, "call") if with_effects else "",
        counted(totals.writes, "write") if totals.writes else "",
        f"{totals.denied:,} denied" if totals.denied else "",
        counted(totals.errors, "error") if totals.errors else "",
        "cost unknown" if cost(totals) == "unknown" else cost(totals),
    ]
    return [part for part in parts if part]


def run_tally(run: RunSummary, applied: int = 0) -> list[str]:
    """As `tally`, but a write that was not sent is counted apart, and so are the `applied`
    writes of its queue."""
    parts = tally(run.totals._replace(writes=run.sent))
    for count, state in ((run.unsent - applied, "not sent"), (applied, "sent by apply")):
        if count > 0:
            parts.insert(2 if run.sent else 1, f"{count:,} {state}")
    return parts
