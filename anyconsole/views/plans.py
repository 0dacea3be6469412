"""A plan and its steps, in words. All text here is displayable, except the raw titles."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from msgspec.structs import replace

from anyconsole.views import figures
from anyconsole.views.cards import Card, Line, describe_hold, reason_lines, text_lines
from anyruntime.client.clues import sent_values
from anyruntime.model.clues import Clues
from anyruntime.model.facts import FileAccess
from anyruntime.model.holds import Hold
from anyruntime.model.plans import Plan, Step, writes_in_words
from anyruntime.model.runs import RESUMABLE
from anyruntime.model.titles import RECIPIENT_KEY, compact, title_of

_LONGEST_DIFFERENCE = 40
_LONGEST_START = 200


def describe_step(
    step: Step, *, raw: bool = False, clues: Clues | None = None, with_title: bool = True
) -> Card:
    question = step.shown
    facts = question.facts
    match facts.subject:
        # The dry run's earlier steps did not change the file that such a diff was made from.
        case FileAccess() as files if facts.futile or (step.follows and files.is_diffed_from_disk):
            facts = replace(facts, subject=replace(files, diff=None))
    if facts.futile and step.follows:
        # It would fail only for want of the earlier step, and files can be put back.
        facts = replace(facts, undo="")
    question = replace(question, facts=facts)
    hold = Hold("", "", "", 0, question, duplicates=step.duplicates, clues=clues)
    card = describe_hold(hold, raw=raw, with_reason=with_title)
    reason = [] if with_title else reason_lines(hold)
    return Card(f"#{step.seq} {card.title}", [*_remarks(step), *reason, *card.lines])


def _remarks(step: Step) -> Iterator[Line]:
    if step.spent_by:
        text = f"{step.spent_by} has tried this write. Unless you leave it out, it asks again."
        yield from text_lines("note", text, "warning")
    if step.edit:
        yield Line("You have edited it, and it is sent as it stands here.", "warning", "edited")
    if step.same_as:
        yield Line(f"It is the very same write as #{step.same_as}.", "warning", "note")
    if step.state:
        if step.telltale and not step.edit:
            text = f"It holds {step.telltale}, perhaps from a made-up answer. It is sent as is."
            yield from text_lines("assumed", text, "warning")
    elif step.telltale:
        text = (
            f"It holds {step.telltale}, so it seems to rest on an assumed answer. "
            "Expect it to differ, and to ask again."
        )
        yield from text_lines("assumed", text, "warning")
    elif step.after_assumed:
        text = "It may rest on an earlier step's assumed answer. If it differs, it asks."
        yield from text_lines("assumed", text, "faint")
    if step.follows:
        yield Line(f"It takes its file as #{step.follows} leaves it.", "faint", "after")
    elif step.shown.facts.futile:
        yield Line("It would fail as things stood in the dry run.", "warning", "note")
    if step.replaces and (step.follows or step.shown.facts.futile):
        yield Line("It replaces what is at its destination.", "warning", "note")


def row_titles(steps: list[Step]) -> dict[int, str]:
    """A raw title for each step, by seq. Where two would be alike, each ends in what differs."""
    alike: dict[str, list[Step]] = defaultdict(list)
    for step in steps:
        alike[title_of(step.shown.facts, step.shown.input).text].append(step)
    titles = {}
    for title, group in alike.items():
        endings = _differences(group) if group[1:] else [_first_recipient(group[0], title)]
        for step, ending in zip(group, endings, strict=True):
            titles[step.seq] = f"{title} · {ending}" if ending else title
    return titles


def start_of_text(step: Step, title: str) -> str:
    """The raw start of the longest text that a request sends, unless its row's title has it."""
    if not (request := step.shown.facts.request):
        return ""
    texts = (text for _, text in sent_values(step.shown) if text not in request.url)
    start = " ".join(max(texts, key=len, default="")[:_LONGEST_START].split())
    return "" if start[: _LONGEST_DIFFERENCE // 2] in title else start


def telling_starts(titles: Iterable[str]) -> dict[str, int]:
    """For each title that ends in free text, how much of its start tells it from the others."""
    ordered = sorted(set(titles))
    shared = dict.fromkeys(ordered, 0)
    for pair in pairwise(ordered):
        length = _shared_length(*pair)
        shared |= {title: max(shared[title], length) for title in pair}
    return {it: shared[it] + 1 for it in ordered if ": " in it and " · " not in it}


def _first_recipient(step: Step, title: str) -> str:
    to = (text for key, text in sent_values(step.shown) if RECIPIENT_KEY.fullmatch(key))
    return f"to {first}" if (first := next(to, "")) and first not in title else ""


def _differences(steps: list[Step]) -> list[str]:
    """For each step, its first values that the others do not all share, from where they part."""
    sent = [sent_values(step.shown) or _changed_lines(step) for step in steps]
    shared = set.intersection(*map(set, sent))
    own = [[text for key, text in values if (key, text) not in shared][:2] for values in sent]
    start = _shared_words([each[0] for each in own if each])
    start = start if start > _LONGEST_DIFFERENCE // 2 else 0
    cut = ([f"…{each[0][start:]}", *each[1:]] if start and each else each for each in own)
    return [compact(" ".join(", ".join(each).split()), _LONGEST_DIFFERENCE) for each in cut]


def _shared_words(texts: list[str]) -> int:
    """The length of the whole words that all of them begin with."""
    first, last = min(texts, default=""), max(texts, default="")
    return first.rfind(" ", 0, _shared_length(first, last)) + 1


def _shared_length(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))


def _changed_lines(step: Step) -> list[tuple[str, str]]:
    lines = (step.shown.facts.diff or "").splitlines()[2:]
    return [("", line) for line in lines if line.startswith(("+", "-"))]


def mark(step: Step, clues: Clues | None = None) -> str:
    """A word or two for a list."""
    if step.spent_by:
        return "tried before"
    if clues and any(source.where == "text" for source in clues.sources):
        return "recipient from a text"
    if step.edit:
        return "edited"
    if step.same_as:
        return f"same as #{step.same_as}"
    if step.duplicates:
        return "also in another run"
    if step.telltale:
        return "rests on assumed"
    return "may differ" if step.after_assumed and not step.state else ""


def cautions(plan: Plan) -> Iterator[str]:
    """What to know of a plan as a whole."""
    if plan.run.status != "ok":
        kind = "run has not finished" if plan.is_queue else "dry run did not finish"
        yield f"The {kind} ({plan.run.status}), so writes may be missing here."
    if plan.sent:
        yield f"Sent already, and not listed: {figures.counted(plan.sent, 'write')}."
    out = [step for step in plan.steps if step.is_left_out]
    if doubtful := [step.seq for step in out if step.files.is_doubtful]:
        yield (
            f"Left out at first, since the change may be yours: {writes_in_words(doubtful)}. "
            "To undo that too, tick it in the console's list, or run undo without --dry-run."
        )
    if left_out := [step.seq for step in out if not step.files.is_doubtful]:
        yield f"Left out before, and out until you take it back: {writes_in_words(left_out)}."
    if hidden := plan.run.about_hidden_variables:
        yield hidden
    if spent := sum(step.spent_by is not None for step in plan.steps):
        yield f"Applied before: {figures.counted(spent, 'write')} tried, which will ask again."
    if duplicates := [step for step in plan.steps if step.duplicates and not step.spent_by]:
        which = f"{len(duplicates):,} of these writes (first: #{duplicates[0].seq})"
        yield f"Another run already sent, or waits to send, {which}."
    for run in plan.applies:
        if run.status in RESUMABLE and not plan.is_queue:
            yield f"To go on with the apply that is {run.status}: anyconsole resume {run.id}"
