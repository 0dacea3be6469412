"""Takes back another run's writes, newest first. The host works out each way back."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anyruntime.guest.door import EffectError, effect
    from anyruntime.guest.spans import span

_NAME_CHARACTERS = 120
_FAILURES = {
    "failed": "its service refused the inverse",
    "refused": "its inverse was left out of the plan",
    "unknown": "the outcome of its inverse is unknown",
}


def main(args: dict[str, Any]) -> dict[str, Any]:
    undone, skipped = [], []
    for write in effect("undo.list", {})["writes"]:
        why, before = write.pop("why"), write.pop("before", None)
        which = {"before": before} if before else {"seq": write["seq"]}
        is_undone, why = (False, why) if why else _take_back(which, write["title"])
        if is_undone:
            undone.append(write | ({"note": why} if why else {}))
        else:
            skipped.append(write | {"why": why})
        print(f"{'Undo' if is_undone else 'Skip'}: {write['title']}" + (why and f" ({why})"))
    return {"run": args["run"], "undone": undone, "skipped": skipped}


def _take_back(which: dict[str, int], title: str) -> tuple[bool, str]:
    # The host knows a write's inverse by this span.
    name = f"undo #{which['seq']}" if "seq" in which else f"undo before #{which['before']}"
    with span(name, kind="mutator", input=which):
        step = effect("undo.step", which)
        if not step["writes"]:
            return False, step["why"]
        # A card gives its spans as the reason for its write.
        with span(title[:_NAME_CHARACTERS]):
            for done, write in enumerate(step["writes"]):
                if why := _failure_of(write):
                    return False, f"undone in part: {why}" if done else why
        return True, step["why"]


def _failure_of(write: dict[str, Any]) -> str | None:
    try:
        effect(write["effect"], write["payload"])
    except EffectError as error:
        return error.message
    answer = effect("undo.outcome", {})
    if ignored := answer.get("ignored"):
        return f"its inverse was sent, but its service shows another --{', --'.join(ignored)}"
    return _FAILURES.get(answer["outcome"])
