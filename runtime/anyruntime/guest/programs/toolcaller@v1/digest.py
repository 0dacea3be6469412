"""What the model learns of a cell, in a bounded number of characters."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anyruntime.guest.door import EffectError
    from anyruntime.guest.facades import Effects

    effects: Effects

Object = dict[str, Any]

MOST_LISTED_EFFECTS = 12
MOST_OPENED_SPANS = 20

_REFUSALS = ("approval_denied", "policy_denied", "capability_denied")
_UPKEEP = ("bao.status", "sh.poll", "oauth.refresh")


def clip(text: str, limit: int, advice: str = "") -> str:
    """Keeps both ends, since a test run or a traceback says most at its end."""
    if len(text) <= limit:
        return text
    marker = f"\n[… cut from {len(text):,} characters{advice}]\n"
    half = max(1, (limit - len(marker)) // 2)
    return text[:half] + marker + text[-half:]


def digest(cell: str, result: Object, side_effects: str, room: int) -> str:
    ending = []
    if error := result["error"]:
        text = error.get("traceback") or f"{error['type']}: {error['message']}"
        ending.append("error:\n" + clip(text.rstrip(), room // 4))
    if side_effects:
        ending.append("side effects:\n" + clip(side_effects, room // 3))
    room -= sum(map(len, ending)) + 80
    prints, last = result["prints"], result["last"]
    printed = "\n".join(view["repr"] for view in prints)
    sections = [f"cell {cell}: {'ok' if result['ok'] else 'failed'}"]
    if prints:
        share = max(room // 2, room - (last["size"] if last else 0))
        advice = f'; values.get("{cell}", i) is print i of {len(prints)}'
        sections.append("printed:\n" + (printed := clip(printed, share, advice)))
    if last:
        advice = f'; values.get("{cell}") is all of it: {last["schema"][:200]}'
        sections.append("value:\n" + clip(last["repr"], room - len(printed), advice))
    return "\n".join(sections + ending)


def side_effects_in(span_id: str) -> str:
    """From the trace, so that the model hears of a refusal even if its cell caught the error."""
    try:
        rows = _writes_and_refusals(span_id)
        listed = sorted(rows, key=lambda row: not row["error"])[:MOST_LISTED_EFFECTS]
        lines = [_line(row) for row in sorted(listed, key=lambda row: row["seq"])]
    except EffectError as error:
        return f"not known ({error.type})"
    if rest := len(rows) - len(listed):
        lines.append(f'and {rest:,} more: effects.of(span="{span_id}")')
    return "\n".join(lines)


def _writes_and_refusals(span_id: str) -> list[Object]:
    found, spans = [], [span_id]
    for opened in spans:
        for row in effects.of(span=opened):
            if "effect" not in row:
                if row["mutations"] and len(spans) < MOST_OPENED_SPANS:
                    spans.append(row["span"])
            elif row["error"] in _REFUSALS or (
                row["class"] == "mutate" and row["effect"] not in _UPKEEP
            ):
                found.append(row)
    return found


def _line(row: Object) -> str:
    record = effects.get(row["seq"])
    meta, error, output = record["meta"], record.get("error"), record.get("output")
    if error:
        outcome = f"{error['type']}: {clip(error['message'], 1000)}"
        outcome += " (it may have happened)" if meta.get("uncertain") else ""
    elif meta.get("outcome") == "queued":
        outcome = "queued: it will be sent after the user's review, so do not send it again"
    elif meta.get("dryRun"):
        outcome = "not really sent: this is a dry run"
    else:
        codes = output if isinstance(output, dict) else {}
        outcome = next((f"{k} {codes[k]}" for k in ("status", "exit") if k in codes), "done")
    if edited := meta.get("approval", {}).get("edited"):
        outcome += f"; the user edited it to {clip(str(edited), 1000)}"
    payload = record["input"] if isinstance(record["input"], dict) else {}
    target = next((payload[k] for k in ("url", "path", "cmd", "key") if k in payload), "")
    return f"#{row['seq']} {meta.get('action') or row['effect']} {target!s:.100} -> {outcome}"
