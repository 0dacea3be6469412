"""What a held call means, as lines that a person can judge. All text here is displayable."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from msgspec.structs import replace

from anyconsole.display import displayable
from anyconsole.views import bodies, figures, wording
from anyruntime.client.payloads import read_mail
from anyruntime.model.facts import Facts
from anyruntime.model.holds import Hold, Question
from anyruntime.model.undo import undo_caveat
from anyruntime.model.values import Object, is_blob_ref

Tone = Literal["plain", "strong", "faint", "warning", "added", "removed"]

_PADDING = re.compile(r"[^\S\n]{17,}")
_BLANK_LINES = re.compile(r"\n(?:[^\S\n]*\n){3,}")
_LABEL_WIDTH = 9
_DESCRIPTION_CHARACTERS = 600
_OPTIONS_SHOWN_APART = ("url", "params", "headers", "json", "body", "parts", "credential")
# Every request of a library has these, and they change nothing that is sent.
_LIBRARY_OPTIONS = ("verbatim", "timed", "timeout", "redirects")


class Line(NamedTuple):
    """One line of a card or a receipt."""

    body: str
    tone: Tone = "plain"
    label: str = ""

    @property
    def gutter(self) -> str:
        """What stands left of the body. Data never does, so it cannot pose as a label."""
        return f"{self.label:<{_LABEL_WIDTH - 1}} "

    @property
    def text(self) -> str:
        return self.gutter + self.body


class Card(NamedTuple):
    """A title, and the lines under it."""

    title: str
    lines: list[Line]


def text_lines(label: str, text: str, tone: Tone = "plain") -> list[Line]:
    """Long padding becomes a count, so that it cannot push anything out of sight."""
    text = _BLANK_LINES.sub(lambda run: f"\n‹{run[0].count(chr(10)) - 1} blank lines›\n", text)
    text = _PADDING.sub(lambda run: f"‹{len(run[0])} spaces›", text)
    bodies = displayable(text, multiline=True).split("\n")
    return [Line(body, tone, "" if index else label) for index, body in enumerate(bodies)]


def json_lines(label: str, value: Any) -> list[Line]:
    return text_lines(label, json.dumps(value, indent=2, ensure_ascii=False))


def diff_lines(diff: str) -> list[Line]:
    tones: dict[str, Tone] = {"+": "added", "-": "removed", "@": "faint", "\\": "faint"}
    lines = diff.removesuffix("\n").split("\n")
    if len(lines) > 1 and lines[0].startswith("--- ") and lines[1].startswith("+++ "):
        lines = lines[2:]
    return [
        shown
        for index, line in enumerate(lines)
        for shown in text_lines("" if index else "diff", line, tones.get(line[:1], "plain"))
    ]


def reason_lines(hold: Hold) -> list[Line]:
    """The spans around a call say why the program makes it."""
    spans = hold.question.spans
    path = " › ".join(spans if len(spans) <= 6 else [*spans[:2], "…", *spans[-3:]])
    says_nothing = spans in ([], ["cell"], ["prompt"])
    return [] if says_nothing else text_lines("why", displayable(path), "faint")


def how_to_decide(hold: Hold) -> str:
    """From a terminal with no console."""
    if hold.question.reason == "secret":
        return "It needs this key. Paste it in the inbox: run `anyconsole`, then press i."
    if hold.question.reason != "outcome_unknown":
        return f"decide: anyconsole approve|deny {hold.id}"
    return (
        f"`anyconsole approve {hold.id}` sends it again; with --done it records that it "
        "happened; `deny` fails it."
    )


def describe_hold(
    hold: Hold, *, raw: bool = False, with_reason: bool = True, in_its_run: bool = False
) -> Card:
    """What the call carries comes last, where a card that overflows still shows its end."""
    question = hold.question
    facts = question.facts
    lines = [*_title_lines(question), *reason_lines(hold)] if with_reason else []
    if answer := hold.answer:
        edited = " with an edit, which goes in place of this" * (answer.edited is not None)
        text = f"Approved {figures.age(answer.at)}{edited}, and not yet sent."
        lines.append(Line(text, "warning", "note"))
    lines += text_lines("note", hold.note, "warning") if hold.note else []
    if caveat := undo_caveat(question):
        lines += text_lines("undo", caveat, "faint")
    if raw:
        lines += json_lines("payload", question.input)
        lines += json_lines("bound to", facts.binding) if facts.binding else []
    else:
        lines += _meaning(_from_the_workspace(question) if in_its_run else question)
    summary = str(facts.preview.get("summary") or "").partition("\n")[0]
    return Card(displayable(f"{facts.action} · {summary}" if summary else facts.action), lines)


def _title_lines(question: Question) -> list[Line]:
    """A command's title would only repeat the command."""
    title = wording.title_asked(question)
    is_command = question.facts.action in ("sh.run", "sh.spawn")
    return (
        text_lines("write", displayable(title.text), "strong") if title and not is_command else []
    )


def _from_the_workspace(question: Question) -> Question:
    """With the resolved path of a file in the workspace starting at the workspace's own name."""
    facts = question.facts
    if facts.file is None or "diff" not in facts.preview:
        return question
    root = facts.file.workspace.rstrip("/") + "/"
    short = {
        name: f"…/{PurePath(root).name}/{path.removeprefix(root)}"
        for name in ("path", "to")
        if isinstance(path := facts.binding.get(name), str) and path.startswith(root)
    }
    return replace(question, facts=replace(facts, binding=facts.binding | short))


def _meaning(question: Question) -> list[Line]:
    facts, payload = question.facts, question.input
    if question.reason in ("secret", "consent"):
        shown = {key: value for key, value in facts.preview.items() if key != "summary"}
        return list(_fields("", shown))
    if not isinstance(payload, dict):
        return json_lines("payload", payload)
    if question.effect == "agent.call":
        return list(_agent_call(question))
    if question.reason == "budget" and facts.capability == "llm.chat":
        return text_lines(facts.preview["method"], facts.preview["url"], "strong")
    if question.effect == "mcp.call" and isinstance(payload.get("arguments", {}), dict):
        return list(_tool_call(facts, payload.get("arguments", {})))
    if "url" in facts.preview:
        return list(_request(question, facts.binding.get("request", payload)))
    if question.effect in ("sh.run", "sh.spawn") and "cmd" in payload:
        return list(_command(question))
    if "diff" in facts.preview:
        path = text_lines("file", displayable(str(facts.binding.get("path"))), "strong")
        if "to" in facts.binding:
            path += text_lines("to", displayable(str(facts.binding["to"])), "strong")
        if question.effect == "fs.write" and isinstance(payload.get("mode"), int):
            path += text_lines("mode", f"{payload['mode']:o}, if it is new")
        return path + _warning(facts.preview) + diff_lines(facts.preview["diff"])
    resolved = {**payload, **{key: facts.binding[key] for key in payload if key in facts.binding}}
    return [*_fields("", resolved), *_warning(facts.preview)]


def _agent_call(question: Question) -> Iterator[Line]:
    """Whatever of the tool's input the preview does not stand for is shown as it is."""
    preview, payload = question.facts.preview, question.input
    if payload.get("by"):
        yield from text_lines("by", displayable(payload["by"]))
    for note in preview.get("notes", ()):
        yield from text_lines("note", displayable(note), "warning")
    for name in preview.get("files", ()):
        yield from text_lines("file", displayable(name), "strong")
    if "url" in preview:
        yield from text_lines(preview["method"], preview["url"], "strong")
    shown = preview.get("shown", ())
    yield from _fields("input", {k: v for k, v in payload["input"].items() if k not in shown})
    if "cmd" in preview:
        yield from text_lines("in", displayable(question.facts.binding["cwd"]))
        yield from text_lines("$", preview["cmd"], "strong")
    if "diff" in preview:
        yield from diff_lines(preview["diff"])


def _warning(preview: Object) -> list[Line]:
    return text_lines("note", preview["warning"], "warning") if preview.get("warning") else []


def _fields(label: str, fields: Object) -> Iterator[Line]:
    """One `name: value` to a line. Strings that could be mistaken for anything else are quoted."""
    for name, value in fields.items():
        if is_blob_ref(value):
            shown = f"‹{figures.size(value['bytes'])} of {value['mime']}›"
        elif isinstance(value, str) and "\n" in value:
            shown = "\n" + re.sub(r"(?m)^", "  ", value.removesuffix("\n"))
        else:
            shown = json.dumps(value, ensure_ascii=False)
            if len(shown) > 100 and isinstance(value, dict | list):
                shown = json.dumps(value, indent=2, ensure_ascii=False)
        yield from text_lines(label, f"{displayable(name)}: {shown}")
        label = ""


def _tool_call(facts: Facts, arguments: Object) -> Iterator[Line]:
    """The description is the server's own word, and must not crowd out the arguments."""
    if description := " ".join(str(facts.preview.get("description", "")).split()):
        is_long = len(description) > _DESCRIPTION_CHARACTERS
        yield from text_lines(
            "about", description[:_DESCRIPTION_CHARACTERS] + "…" * is_long, "faint"
        )
    yield from _warning(facts.preview)
    if change := facts.preview.get("change"):
        yield from diff_lines(change)
    if account := facts.binding.get("account"):
        yield from text_lines("as", displayable(account))
    yield from _fields("with", arguments) if arguments else [Line("no arguments", "faint", "with")]


def _request(question: Question, payload: Object) -> Iterator[Line]:
    facts = question.facts
    url = facts.preview["url"]
    body = payload.get("json") if payload.get("json") is not None else payload.get("body")
    body = bodies.json_in(payload) or body
    if account := facts.binding.get("account"):
        yield from text_lines("as", displayable(account))
    if mail := _mail(facts.action, body):
        yield from _envelope(mail)
        body = _without_raw(body)
    yield from text_lines(facts.preview["method"], url, "plain" if mail else "strong")
    if not facts.parsed:
        yield Line("Unusual in form, so no rule can allow it.", "faint", "note")
    if hint := facts.preview.get("hint"):
        yield from text_lines("hint", displayable(hint), "faint")
    if "%" in (query := urlsplit(url).query):
        for index, (name, value) in enumerate(parse_qsl(query, keep_blank_values=True)):
            yield from _fields("" if index else "query", {name: value})
    headers = {k: v for k, v in (payload.get("headers") or {}).items() if isinstance(v, str)}
    for index, (name, value) in enumerate(headers.items()):
        yield from text_lines("" if index else "headers", f"{name}: {value}", "faint")
    options = {key: value for key, value in payload.items() if key not in _OPTIONS_SHOWN_APART}
    if payload.get("verbatim") and payload.get("redirects") == 0:
        options = {key: value for key, value in options.items() if key not in _LIBRARY_OPTIONS}
    yield from _fields("options", options)
    parts = [(bodies.name_of_part(p["head"]), p["body"]) for p in payload.get("parts") or ()]
    if fields := parts or bodies.form_in(payload):
        for index, (name, value) in enumerate(fields):
            yield from _fields("" if index else "form", {name: value})
    elif is_blob_ref(body):
        yield from _fields("body", {"blob": body})
    elif isinstance(body, dict) and (body or mail):
        yield from _fields("json", body)
    elif isinstance(body, str) and payload.get("json") is None:
        yield from text_lines("body", body)
    elif body is not None:
        yield from json_lines("json", body)
    for text in (mail["body"],) if mail else _carried_texts(question, body):
        yield from text_lines("text", text.replace("\r\n", "\n").rstrip("\n"))


def _carried_texts(question: Question, body: Any) -> Iterator[str]:
    """What the body holds in a form that nobody could read."""
    yield from question.facts.preview.get("blobs", {}).values()
    match body:
        case {"content": str(content)} if question.facts.action == "github.contents_put":
            with suppress(ValueError):
                yield base64.b64decode(content.replace("\n", ""), validate=True).decode()


def _mail(action: str, body: Any) -> Object | None:
    match body:
        case {"raw": str(raw)} | {"message": {"raw": str(raw)}} if action.startswith("gmail."):
            return read_mail(raw)
    return None


def _envelope(mail: Object) -> Iterator[Line]:
    for name in ("from", "to", "cc", "bcc", "subject"):
        if value := mail[name]:
            text = value if isinstance(value, str) else ", ".join(value)
            yield from text_lines(name, displayable(text), "strong")
    for file in mail["attachments"]:
        text = f"{file['name']} ({file['mime']}, {figures.size(file['bytes'])})"
        yield from text_lines("attached", displayable(text))


def _without_raw(body: Any) -> Object:
    """What is left to show of a message whose `raw` has been decoded."""
    if isinstance(body.get("raw"), str):
        return {key: value for key, value in body.items() if key != "raw"}
    rest = {**body, "message": _without_raw(body["message"])}
    return {key: value for key, value in rest.items() if value != {}}


def _command(question: Question) -> Iterator[Line]:
    facts, payload = question.facts, question.input
    if not facts.preview.get("confined"):
        warning = "unconfined: it can reach your keyring and anyconsole's own files"
        yield Line(warning, "warning", "note")
    yield from _warning(facts.preview)
    yield from text_lines("in", displayable(str(facts.binding.get("cwd"))))
    yield from _fields("env", payload.get("env") or {})
    yield from text_lines("$", payload["cmd"], "strong")
    if payload.get("stdin"):
        yield from text_lines("stdin", str(payload["stdin"]))
