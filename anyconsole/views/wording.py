"""A call as a person would say it. The text is raw: whoever shows it makes it displayable."""

from anyconsole.views import labels
from anyruntime.model.holds import Intent, Question
from anyruntime.model.record import Failure, Record, Title
from anyruntime.model.runs import RunSummary
from anyruntime.model.titles import Words, is_telling, title_of, words_of


def of_record(record: Record) -> Words:
    if title := title_on(record):
        return _split(title)
    if record.name == "mailbox.drain" and (mail := _mail(record)):
        return mail
    return words_of(record.name, record.edited or record.brief_input)


def of_question(question: Question) -> Words:
    if title := title_asked(question):
        return _split(title)
    return words_of(question.effect, question.input)


def of_intent(intent: Intent) -> Words:
    if title := _telling(intent.title, intent.effect, intent.action):
        return _split(title)
    return words_of(intent.effect, intent.input)


def title_on(record: Record) -> Title | None:
    text, kind = record.meta.title, record.meta.title_kind
    return _telling(Title(text, kind or text) if text else None, record.name, record.meta.action)


def title_asked(question: Question) -> Title | None:
    facts = question.facts
    title = title_of(facts, question.input) if facts.mutates else None
    return _telling(title, question.effect, facts.action)


def _telling(title: Title | None, effect: str, action: str | None) -> Title | None:
    return title if title and is_telling(title, effect, action) else None


def _split(title: Title) -> Words:
    if not title.text.startswith(title.kind):
        return Words("", title.text)
    rest = title.text.removeprefix(title.kind)
    verb = f"{title.kind}:" if rest.startswith(":") else title.kind
    return Words(verb, rest.removeprefix(":").strip())


def _mail(record: Record) -> Words | None:
    match record.brief_input, record.brief_output:
        case dict(asked), {"items": [*items]} if items:
            said = (item.get("text", item.get("kind")) for item in items if isinstance(item, dict))
            text = labels.compact(" ".join(" ".join(map(str, said)).split()))
            if prompt := " ".join(str(asked.get("prompt") or "").split()):
                return Words("input", f"{labels.compact(prompt)} → {text}")
            return Words("input" if asked.get("stdin") else "message", text)
    return None


def failure(error: Failure) -> str:
    """On one line."""
    text = " ".join(labels.compact(str(error)).split())
    # A divergence quotes values as JSON.
    return text.replace("\\n", "⏎") if error.type == "DivergenceError" else text


def row(record: Record) -> str:
    """A whole row of a tree, without its indent."""
    if record.kind == "effect":
        result = labels.outcome(record)
        return str(of_record(record)) + (f" → {result}" if result else "")
    return failure(record.error) if record.error else labels.record_label(record)


def of_queue(run: RunSummary, count: int) -> str:
    writes = "1 write is" if count == 1 else f"{count:,} writes are"
    return f"{writes} queued. Review and send with: anyconsole apply {run.id}"
