"""One-line descriptions of records. The text is raw: whoever shows it makes it displayable."""

import re
from collections.abc import Container
from pathlib import PurePath
from typing import Any

from anyconsole.views import figures
from anyruntime.model.record import Approval, Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.titles import compact as compact
from anyruntime.model.titles import words_of
from anyruntime.model.undo import UNDO_PROGRAM
from anyruntime.model.values import Object, is_blob_ref

_LONGEST = 300
_LONGEST_OBJECT = 120
_REPR = re.compile(r"[\w.<>]+\(\w+=")

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")


def span_subject(input: Any) -> str:
    if not isinstance(input, dict):
        return "" if input is None else compact(input)
    if "preview" in input:
        return compact(input["preview"])
    shown = {
        key: compact(value) for key, value in input.items() if isinstance(value, str | int | float)
    }
    # A message is its text; elsewhere a long argument would only crowd out the short ones.
    longest = _LONGEST + 1 if "text" in shown else 40
    short = [f"{key}={text}" for key, text in shown.items() if len(text) <= longest]
    # An object is recorded as its repr, which is long, and often the only argument.
    objects = [
        f"{key}={compact(text, _LONGEST_OBJECT)}"
        for key, text in shown.items()
        if len(text) > longest and _REPR.match(text)
    ]
    return " ".join(short + objects)


def outcome(record: Record) -> str:
    """A few words on how an effect went."""
    if error := record.error:
        if record.meta.uncertain:
            return "outcome unknown"
        if record.is_source and error.type == "KeyError":
            return "not found"
        return "denied" if error.type == "approval_denied" else error.type
    if record.outcome == "queued":
        return "queued"
    if record.meta.assumed:
        return "not sent" if record.meta.dry_run else "marked done"
    return answer_of(record)


def answer_of(record: Record) -> str:
    """Its result, with what the service meant by it where that is not plain."""
    result = result_of(record.brief_output)
    if record.outcome == "failed" and result in ("307", "308"):
        return f"{result} redirected, nothing changed here"
    return " ".join(filter(None, (result, record.meta.complaint)))


def result_of(output: Any) -> str:
    match output:
        case {"status": int(status), "body": body} if is_blob_ref(body):
            return f"{status} {figures.size(body['bytes'])}"
        case {"status": int(status), "download": {"bytes": int(size)}}:
            return f"{status} {figures.size(size)}"
        case {"status": int(status)}:
            return str(status)
        case {"isError": True}:
            return "error"
        case {"timedOut": True}:
            return "timed out"
        case {"exit": int(code)}:
            return f"exit {code}"
    return ""


def approver(approval: Approval | None, *, briefly: bool = False) -> str:
    """Who or what let a call through, or stopped it."""
    if not approval:
        return ""
    if approval.by == "rule":
        source, _, rule = str(approval.rule).partition(": ")
        name = "this run's rule" if source == "this run" else f"rule {source}"
        return name if briefly or not rule else f"{name}: {rule}"
    verb = {"allow": "approved", "deny": "denied", "done": "marked done"}
    if (approval.via, approval.decision) == ("plan", "deny"):
        return "left out of the plan by you"
    by = {"api": "by a Python callback", "plan": "by you in the list"}.get(approval.via or "")
    words = f"{verb[approval.decision]} {by or 'by you'}"
    words = f"edited and {words}" if approval.edited else words
    return f"{words}: {approval.reason}" if approval.reason else words


def error_text(error: Object) -> str:
    return f"{error['type']}: {error.get('message', '')}"


def record_label(record: Record) -> str:
    """The whole row in plain words, without its indent."""
    if record.kind == "print":
        return f"print {compact(record.brief_output)}"
    if record.kind == "begin":
        return f"{record.name} {span_subject(record.brief_input)}".rstrip()
    if record.kind == "effect":
        result = outcome(record)
        return str(words_of(record.name, record.brief_input)) + (f" → {result}" if result else "")
    if record.error:
        return compact(str(record.error))
    return "ok" if record.brief_output is None else f"ok → {compact(record.brief_output)}"


def program_name(run: RunSummary) -> str:
    return "chat" if is_chat(run) else "undo" if run.program == UNDO_PROGRAM else run.program


def folder_name(run: RunSummary) -> str:
    return PurePath(run.workspace).name if run.workspace else ""


def run_name(run: RunSummary) -> str:
    """Its program, its folder and its title, which together tell it from the next run."""
    folder = folder_name(run)
    return " ".join(filter(None, (program_name(run), folder and f"{folder}/", run_title(run))))


def run_title(run: RunSummary) -> str:
    return " · ".join(filter(None, ("" if run.origin == "live" else run.origin, run.title)))


def run_state(run: RunSummary, runs_with_holds: Container[str]) -> str:
    is_waiting = run.awaits_message or (run.is_live and run.id in runs_with_holds)
    return "waiting" if is_waiting else run.status


def is_chat(run: RunSummary) -> bool:
    return run.is_chat


def last_lines(text: str, count: int) -> list[str]:
    """As a terminal would leave them: a progress bar shows its latest state, without colours."""
    lines = text.rstrip().split("\n")[-count:] if text.strip() else []
    return [_COLOUR.sub("", line).rstrip().rpartition("\r")[2].expandtabs(4) for line in lines]
