"""A draft policy's effect on the past, in words. Whoever shows the text makes it displayable."""

from anyconsole.views import figures
from anyruntime.model.titles import title_of_record, words_of
from anyruntime.model.trials import Change, Coverage, Trial


def heading(change: Change) -> str:
    """Changes of one kind stand together in a trial."""
    calls = "Writes" if change.record.is_write else "Reads"
    if change.now == "ask":
        return f"{calls} that would ask, and were {'denied' if change.was == 'deny' else 'allowed'}"
    return f"{calls} that it would newly {change.now}"


def history(change: Change) -> str:
    if change.you_denied:
        approval = change.record.approval
        return "you left it out" if approval and approval.via == "plan" else "you denied it"
    if change.record.meta.dry_run:
        return "dry run"
    return {"allow": "was allowed", "ask": "asked", "deny": "was denied"}[change.was]


def call(change: Change) -> str:
    record = change.record
    if record.is_write:
        return title_of_record(record).text
    return str(words_of(record.name, record.brief_input))


def summary(trial: Trial) -> str:
    judged = figures.counted(trial.judged, "past call")
    text = f"{len(trial.changes):,} of {judged} would be judged otherwise."
    if trial.unjudged:
        text += f" {trial.unjudged:,} more could not be judged: their records keep too little."
    return text


def covered(coverage: Coverage) -> str:
    among = "" if coverage.is_whole else ", among your latest runs"
    if not coverage.calls:
        return f"It would have covered no past call{among}."
    calls = figures.counted(coverage.calls, "past call")
    denials = f"You denied {coverage.denied:,}" if coverage.denied else "You denied none"
    return f"It would have covered {calls}{among}. {denials} of them."
