"""A plan and its steps, in words. All text here is displayable."""

from collections.abc import Iterator

from msgspec.structs import replace

from anyconsole.views import figures
from anyconsole.views.cards import Card, Line, describe_hold, text_lines
from anyruntime.model.holds import Hold
from anyruntime.model.plans import Plan, Step
from anyruntime.model.runs import RESUMABLE

# Their diffs come from what the file holds, which the dry run's earlier steps did not change.
_DIFFED_FROM_DISK = ("fs.edit", "fs.copy", "fs.rename")


def describe_step(step: Step, *, raw: bool = False) -> Card:
    question = step.question
    facts = question.facts
    if facts.futile or (step.follows and question.effect in _DIFFED_FROM_DISK):
        preview = {name: value for name, value in facts.preview.items() if name != "diff"}
        question = replace(question, facts=replace(facts, preview=preview))
    card = describe_hold(Hold("", "", "", 0, question, twins=step.twins), raw=raw)
    return Card(f"#{step.seq} {card.title}", [*_remarks(step), *card.lines])


def _remarks(step: Step) -> Iterator[Line]:
    if step.spent_by:
        text = f"{step.spent_by} has used up this step. Unless you leave it out, it asks again."
        yield from text_lines("note", text, "warning")
    if step.telltale:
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
    elif step.question.facts.futile:
        yield Line("It would fail as things stood in the dry run.", "warning", "note")
    if step.replaces and (step.follows or step.question.facts.futile):
        yield Line("It replaces what is at its destination.", "warning", "note")


def mark(step: Step) -> str:
    """A word or two for a list."""
    if step.spent_by:
        return "used up"
    if step.twins:
        return "also in another run"
    if step.telltale:
        return "rests on assumed"
    return "may differ" if step.after_assumed else ""


def cautions(plan: Plan) -> Iterator[str]:
    """What to know of a plan as a whole."""
    if plan.run.status != "ok":
        yield f"The dry run did not finish ({plan.run.status}), so writes may be missing here."
    if spent := sum(step.spent_by is not None for step in plan.steps):
        yield f"Applied before: {figures.counted(spent, 'step')} used up, which will ask again."
    if twins := [step for step in plan.steps if step.twins and not step.spent_by]:
        steps = figures.counted(len(twins), "step")
        yield f"Other runs have sent or hold the same write as {steps}, from #{twins[0].seq}."
    for run in plan.applies:
        if run.status in RESUMABLE:
            yield f"To go on with the apply that is {run.status}: anyconsole resume {run.id}"
