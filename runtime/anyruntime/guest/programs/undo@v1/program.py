"""Takes back another run's writes, newest first. The host works out each way back."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anyruntime.guest.door import EffectError, effect
    from anyruntime.guest.spans import span

_FAILURES = {
    "failed": "its service refused the inverse",
    "unknown": "the outcome of its inverse is unknown",
}


def main(args: dict[str, Any]) -> dict[str, Any]:
    undone, skipped = [], []
    for write in effect("undo.list", {})["writes"]:
        why = write.pop("why")
        is_undone, why = (False, why) if why else _take_back(write["seq"], write["title"])
        if is_undone:
            undone.append(write | ({"note": why} if why else {}))
        else:
            skipped.append(write | {"why": why})
        print(f"{'Undo' if is_undone else 'Skip'}: {write['title']}" + (why and f" ({why})"))
    return {"run": args["run"], "undone": undone, "skipped": skipped}


def _take_back(seq: int, title: str) -> tuple[bool, str]:
    # The host knows a write's inverse by this span.
    with span(f"undo #{seq}", kind="mutator", input={"seq": seq, "text": title}):
        step = effect("undo.step", {"seq": seq})
        for done, write in enumerate(step["writes"]):
            try:
                effect(write["effect"], write["payload"])
                why = _FAILURES.get(effect("undo.outcome", {})["outcome"])
            except EffectError as error:
                why = error.message
            if why:
                return False, f"undone in part: {why}" if done else why
        return bool(step["writes"]), step["why"]
