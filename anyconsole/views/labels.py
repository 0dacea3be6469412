"""One-line descriptions of records. The text is raw: whoever shows it makes it displayable."""

import re
import shlex
from collections.abc import Container
from typing import Any

from anyconsole.views import figures
from anyruntime.model.record import Approval, Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.undo import UNDO_PROGRAM
from anyruntime.model.values import Object, dumps, is_blob_ref

_LONGEST = 300
_LONGEST_WORD = 60
_LONGEST_OBJECT = 120
_REPR = re.compile(r"[\w.<>]+\(\w+=")
_SUBJECT_FIELDS = ("cmd", "path", "line", "spec", "key", "name", "provider", "handle", "seconds")
_TOOL_SUBJECT_FIELDS = (
    *("command", "file_path", "notebook_path", "pattern", "path", "url", "query"),
    *("description", "message"),
)


def compact(value: Any, longest: int = _LONGEST) -> str:
    text = value if isinstance(value, str) else dumps(value)
    return text if len(text) <= longest else text[:longest] + "…"


def call_parts(name: str, input: Any) -> tuple[str, str]:
    """What was done, and to what: ("GET", "api.example.com/items")."""
    fields = input if isinstance(input, dict) else {}
    if name.startswith("http.") and "url" in fields:
        url = re.sub(r"^https?://([^/?#]*@)?", "", compact(fields["url"]))
        params = fields.get("params")
        if isinstance(params, dict) and params:
            url += "&" if "?" in url else "?"
            url += "&".join(f"{key}={compact(value)}" for key, value in params.items())
        return name.removeprefix("http.").upper(), url
    if name == "tool.run" and isinstance(fields.get("argv"), list):
        words = (compact(word, _LONGEST_WORD) for word in fields["argv"])
        return compact(fields.get("tool")), compact(shlex.join(words))
    if name.startswith("fs.") and "to" in fields:
        return name, f"{compact(fields.get('path'))} to {compact(fields['to'])}"
    if name == "mcp.call" and {"server", "tool"} <= fields.keys():
        arguments = compact(_named_values(fields.get("arguments") or {}))
        return f"mcp.{compact(fields['server'])}.{compact(fields['tool'])}", arguments
    if name == "agent.call" and isinstance(fields.get("input"), dict):
        return compact(fields.get("tool")), _tool_subject(fields)
    if name == "kernel.boot":
        return name, ""
    subject = next((fields[field] for field in _SUBJECT_FIELDS if field in fields), input)
    return name, "" if subject in ({}, None) else compact(subject)


def _named_values(arguments: Any) -> str:
    if not isinstance(arguments, dict):
        return compact(arguments)
    return " ".join(f"{name}={compact(value, _LONGEST_WORD)}" for name, value in arguments.items())


def _tool_subject(use: Object) -> str:
    """Of a wrapped agent's own tool."""
    input = use["input"]
    field = next((field for field in _TOOL_SUBJECT_FIELDS if field in input), None)
    subject = input[field] if field else input or ""
    if use.get("tool") == "apply_patch":
        return compact(", ".join(re.findall(r"(?m)^\s*\*\*\* \w+ File: (.*)", str(subject))))
    if field and field.endswith("path"):
        subject = str(subject).removeprefix(f"{use.get('cwd')}/")
    return compact(subject)


def call_label(name: str, input: Any) -> str:
    return " ".join(filter(None, call_parts(name, input)))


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
        if (record.name, error.type) == ("module.resolve", "KeyError"):
            return "not found"
        return "denied" if error.type == "approval_denied" else error.type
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
    by = {"api": "by a Python callback", "plan": "by you in the plan"}.get(approval.via or "")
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
        return call_label(record.name, record.brief_input) + (f" → {result}" if result else "")
    if record.error:
        return compact(str(record.error))
    return "ok" if record.brief_output is None else f"ok → {compact(record.brief_output)}"


def program_name(run: RunSummary) -> str:
    return "chat" if is_chat(run) else "undo" if run.program == UNDO_PROGRAM else run.program


def run_title(run: RunSummary) -> str:
    return " · ".join(filter(None, ("" if run.origin == "live" else run.origin, run.title)))


def run_state(run: RunSummary, runs_with_holds: Container[str]) -> str:
    is_waiting = run.awaits_message or (run.is_live and run.id in runs_with_holds)
    return "waiting" if is_waiting else run.status


def is_chat(run: RunSummary) -> bool:
    return run.program.rpartition(":")[2].startswith("toolcaller@v")
