"""A call as a person would say it. The text is raw: whoever shows it makes it displayable."""

import re
from typing import NamedTuple

from anyconsole.views import labels
from anyruntime.model.holds import Intent, Question
from anyruntime.model.record import Failure, Record, Title
from anyruntime.model.titles import title_of

_BARE_REQUEST = re.compile(r"(GET|HEAD|POST|PUT|PATCH|DELETE) \S+")


class Words(NamedTuple):
    """What was done, and to what: ("Label", "o/r#7 bug")."""

    verb: str
    subject: str

    def __str__(self) -> str:
        return " ".join(filter(None, self))


def of_record(record: Record) -> Words:
    if title := title_on(record):
        return _split(title)
    if record.name == "mailbox.drain" and (mail := _mail(record)):
        return mail
    return Words(*labels.call_parts(record.name, record.edited or record.brief_input))


def of_question(question: Question) -> Words:
    if title := title_asked(question):
        return _split(title)
    return Words(*labels.call_parts(question.effect, question.input))


def of_intent(intent: Intent) -> Words:
    if title := _telling(intent.title, intent.effect):
        return _split(title)
    return Words(*labels.call_parts(intent.effect, intent.input))


def title_on(record: Record) -> Title | None:
    text, kind = record.meta.title, record.meta.title_kind
    return _telling(Title(text, kind or text) if text else None, record.name)


def title_asked(question: Question) -> Title | None:
    facts = question.facts
    return _telling(title_of(facts, question.input) if facts.mutates else None, question.effect)


def _telling(title: Title | None, effect: str) -> Title | None:
    """None for a title that says no more than the call's own name or address does."""
    if not title or _BARE_REQUEST.fullmatch(title.kind) or effect == "config.set":
        return None
    return None if re.fullmatch(r"\w+(\.[\w-]+)+", title.kind) else title


def _split(title: Title) -> Words:
    if not title.text.startswith(title.kind):
        return Words("", title.text)
    rest = title.text.removeprefix(title.kind)
    return Words(title.kind + ":" * rest.startswith(":"), rest.removeprefix(":").strip())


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
