"""What a held call means, as lines that a person can judge. All text here is displayable."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import PurePath
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from msgspec import to_builtins

from anyconsole.display import displayable
from anyconsole.views import figures, wording
from anyruntime.client.clues import depends_on_a_read, recipients
from anyruntime.client.payloads import read_mail
from anyruntime.model.clues import Clues, FirstSeen
from anyruntime.model.facts import (
    ConsentWanted,
    Facts,
    FileAccess,
    HttpRequest,
    KeyForHost,
    KeyWanted,
    McpTool,
    ShellCommand,
)
from anyruntime.model.holds import PROMPTS, Hold, Question
from anyruntime.model.masks import MASK
from anyruntime.model.titles import compact
from anyruntime.model.undo import undo_caveat
from anyruntime.model.values import Object, is_blob_ref

Tone = Literal["plain", "strong", "faint", "warning", "final", "added", "removed"]
"""`final` is for the line that says that a write cannot be undone, and marks its whole card."""

_PADDING = re.compile(r"[^\S\n]{17,}")
_BLANK_LINES = re.compile(r"\n(?:[^\S\n]*\n){3,}")
_UNCONFINED = "unconfined: it can reach your keyring and anyconsole's own files"
_NOT_READ = "This cannot be undone: the run has not read the item first."
_PLACES = ("text", None, "field", "user")
_MOST_SOURCES = 3
_QUICK_LOOK = 10_000
_FILE_ARGUMENT = re.compile(r"(?i).*(path|file|file_?name)")
_TEXT_ARGUMENT = re.compile(r"(?i).*(content|text|edits|data|patch|diff|str|string)s?")
_LABEL_WIDTH = 9
_DESCRIPTION_CHARACTERS = 600
_DESCRIPTION_LINE = 64
_OPTIONS_SHOWN_APART = ("url", "params", "headers", "json", "body", "parts", "credential")
# Every request of a library has these, and they change nothing that is sent.
_LIBRARY_OPTIONS = ("verbatim", "timed", "timeout", "redirects")
# Only while it is short, since a folded header must not be a place to hide much.
_USUAL_HEADER = re.compile(
    r"(accept(-encoding|-language)?|user-agent|connection|sec-fetch-mode|git-protocol|time-zone"
    r"|x-stainless-[a-z-]+): [\w .,;:=/*+()-]{0,120}"
    r"|content-type: application/(json|x-www-form-urlencoded|x-git-[a-z-]+)(; ?charset=utf-8)?",
    re.IGNORECASE | re.ASCII,
)

_FORM = re.compile(r"[^\s&=;{]+=[^\s&;]*(?:&[^\s&=;]+=[^\s&;]*)*")
_USUAL_PART = re.compile(
    r'content-disposition: form-data; name="([^"\r]*)"(?:; filename="([^"\r]*)")?'
    r"(?:\r\ncontent-type: ([^\r]*))?",
    re.IGNORECASE,
)


class Line(NamedTuple):
    """One line of a card or a receipt."""

    body: str
    tone: Tone = "plain"
    label: str = ""
    is_routine: bool = False
    """It gives a person nothing to judge, so a card that is short of room leaves it out."""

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
    shown: list[Line] = []
    for line, following in pairwise([*lines, ""]):
        names_a_file = line.startswith("\\") and following.startswith("@@")
        tone = "strong" if names_a_file else tones.get(line[:1], "plain")
        shown += text_lines("" if shown else "diff", line, tone)
    return shown


def reason_lines(hold: Hold) -> list[Line]:
    """The spans around a call say why the program makes it."""
    spans = hold.question.spans
    path = " › ".join(spans if len(spans) <= 6 else [*spans[:2], "…", *spans[-3:]])
    says_nothing = spans in ([], ["cell"], ["prompt"])
    return [] if says_nothing else text_lines("why", displayable(path), "faint")


def announce_hold(hold: Hold) -> str:
    """Tell a terminal with no console what waits, why, and how to answer."""
    question = hold.question
    if isinstance(question.facts.subject, KeyForHost):
        label = describe_hold(hold).title
    else:
        label = displayable(str(wording.of_question(question)))
    advice = f"see it: anyconsole pending    {how_to_decide(hold)}"
    return "\n  ".join(filter(None, (f"held: {label}", hold.note, advice)))


def how_to_decide(hold: Hold) -> str:
    """From a terminal with no console."""
    if isinstance(hold.question.facts.subject, KeyForHost):
        return f"decide: anyconsole approve|deny {hold.id} (for this run), or approve --always"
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
    if isinstance(facts.subject, KeyForHost):
        return _key_for_host(facts.subject, facts)
    lines = [*_title_lines(question), *reason_lines(hold)] if with_reason else []
    if answer := hold.answer:
        edited = "" if answer.edited is None else " with an edit, which goes in place of this"
        text = f"Approved {figures.age(answer.at)}{edited}, and not yet sent."
        lines.append(Line(text, "warning", "note"))
    lines += text_lines("note", hold.note, "warning") if hold.note else []
    lines += _undo_lines(hold)
    lines += _clue_lines(hold)
    if facts.hint and not facts.request:
        lines += text_lines("hint", displayable(facts.hint), "faint")
    if raw:
        lines += json_lines("payload", question.input)
        lines += json_lines("bound to", bound) if (bound := to_builtins(facts.binding)) else []
    else:
        lines += _meaning(question, in_its_run)
    summary = facts.summary.partition("\n")[0]
    return Card(displayable(f"{facts.action} · {summary}" if summary else facts.action), lines)


def _undo_lines(hold: Hold) -> list[Line]:
    question, caveat = hold.question, undo_caveat(hold.question)
    if not question.facts.mutates or question.facts.housekeeping or question.reason in PROMPTS:
        return []
    if hold.clues and depends_on_a_read(question):
        if hold.clues.is_pending:
            return [Line("Checking whether this can be undone…", "faint", "undo")]
        caveat = "" if hold.clues.has_read_item else _NOT_READ
    return text_lines("undo", caveat or "This can be undone.", "final" if caveat else "faint")


def in_order(clues: Clues | None) -> list[FirstSeen]:
    """The sources as a card lists them, so that a short list leaves out the most ordinary."""
    return sorted(clues.sources if clues else (), key=lambda it: _PLACES.index(it.where))


def _clue_lines(hold: Hold) -> Iterator[Line]:
    """Facts for the person to weigh. A field is no safer than a text, so nothing calls it so."""
    if hold.clues is None:
        return
    if hold.clues.is_pending and recipients(hold.question, _QUICK_LOOK):
        yield Line("Looking for where its recipients first appeared…", "faint", "source")
    for named in hold.clues.names:
        name = json.dumps(compact(" ".join(named.name.split()), 60), ensure_ascii=False)
        text = f"{named.id} is named {name} in the result of #{named.seq}"
        yield Line(displayable(text), "strong", "id")
    sources = in_order(hold.clues)
    for index, source in enumerate(sources[:_MOST_SOURCES]):
        text = displayable(f"{compact(source.address, 80)} {_first_appearance(source)}")
        yield Line(
            text, "warning" if source.where == "text" else "plain", "" if index else "source"
        )
    if rest := sources[_MOST_SOURCES:]:
        in_texts = sum(source.where == "text" for source in rest)
        which = f", of which {in_texts:,} first appeared inside a text" if in_texts else ""
        yield Line(f"and {len(rest):,} more{which}", "warning" if in_texts else "faint")


def _first_appearance(source: FirstSeen) -> str:
    if source.where is None:
        return "is in no earlier record of this run"
    if (record := source.record) is None:
        return "first appeared in the run's arguments"
    if source.where == "user":
        return f"first appeared in your own message or program, #{record.seq}"
    place = "inside the text of" if source.where == "text" else "as a field of"
    whose = ", a model's reply" if record.meta.usage else ""
    return f"first appeared {place} #{record.seq}{whose}"


def _key_for_host(asked: KeyForHost, facts: Facts) -> Card:
    lines = text_lines("key", displayable(asked.key), "strong")
    lines += text_lines("goes to", displayable(asked.host), "strong")
    if facts.address:
        lines += text_lines("for", displayable(f"{facts.address.methods[0]} {facts.address.path}"))
    note = "The command has only a stand-in, and that host would get the key. A write still asks."
    title = displayable(f"Send {asked.key} to {asked.host}?")
    return Card(title, lines + text_lines("note", note, "faint"))


def _title_lines(question: Question) -> list[Line]:
    """A command's title would only repeat the command."""
    title = wording.title_asked(question)
    is_command = isinstance(question.facts.subject, ShellCommand)
    return (
        text_lines("write", displayable(title.text), "strong") if title and not is_command else []
    )


def _meaning(question: Question, in_its_run: bool) -> Iterator[Line]:
    facts, payload = question.facts, question.input
    if isinstance(facts.subject, KeyWanted | ConsentWanted):
        yield from _fields("", {k: v for k, v in to_builtins(facts.subject).items() if k != "type"})
        return
    if not isinstance(payload, dict):
        yield from json_lines("payload", payload)
        return
    if isinstance(facts.subject, ShellCommand) and not facts.subject.is_confined:
        yield Line(_UNCONFINED, "warning", "note")
    for warning in facts.warnings:
        yield from text_lines("note", displayable(warning), "warning")
    for label, text in facts.details:
        yield from text_lines(displayable(label)[: _LABEL_WIDTH - 1], text)
    match facts.subject:
        case _ if facts.agent_fields is not None:
            yield from _agent_call(facts, payload)
        case HttpRequest(method, url) if question.reason == "budget" and facts.is_model_call:
            yield from text_lines(method, url, "strong")
        case HttpRequest() as request:
            yield from _request(facts, request, facts.binding.request or payload)
        case McpTool() as tool if isinstance(payload.get("arguments", {}), dict):
            yield from _tool_call(facts, tool, payload.get("arguments", {}))
        case ShellCommand() as command:
            yield from _command(facts, command, payload)
        case FileAccess(diff=str(diff), new_mode=mode):
            for label, path in zip(("file", "to"), facts.binding.paths, strict=False):
                shown = _from_the_workspace(facts, path) if in_its_run else path
                yield from text_lines(label, displayable(shown), "strong")
            if mode is not None:
                yield from text_lines("mode", f"{mode:o}, if it is new")
            yield from diff_lines(diff)
        case _ if not facts.details:
            resolved = {k: v for k, v in to_builtins(facts.binding).items() if k in payload}
            yield from _fields("", payload | resolved)


def _from_the_workspace(facts: Facts, path: str) -> str:
    """A path in the workspace, starting at the workspace's own name."""
    root = facts.file.workspace.rstrip("/") + "/" if facts.file else None
    is_inside = root and path.startswith(root)
    return f"…/{PurePath(root).name}/{path.removeprefix(root)}" if root and is_inside else path


def _agent_call(facts: Facts, payload: Object) -> Iterator[Line]:
    """Whatever of the tool's input the subject does not stand for is shown as it is."""
    if payload.get("by"):
        yield from text_lines("by", displayable(payload["by"]))
    match facts.subject:
        case FileAccess(names):
            for name in names:
                yield from text_lines("file", displayable(name), "strong")
        case HttpRequest(method, url):
            yield from text_lines(method, url, "strong")
    shown = facts.agent_fields or ()
    yield from _fields("input", {k: v for k, v in payload["input"].items() if k not in shown})
    if isinstance(facts.subject, ShellCommand):
        yield from _command(facts, facts.subject, {})
    if facts.diff is not None:
        yield from diff_lines(facts.diff)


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


def _tool_call(facts: Facts, tool: McpTool, arguments: Object) -> Iterator[Line]:
    """The description is the server's own word, and must not crowd out the arguments. Where the
    tool writes a file, its new text comes first, and one line of description follows."""
    description = " ".join(tool.description.split())
    writes_file = all(any(map(it.fullmatch, arguments)) for it in (_FILE_ARGUMENT, _TEXT_ARGUMENT))
    longest = _DESCRIPTION_LINE if writes_file else _DESCRIPTION_CHARACTERS
    about = text_lines("about", compact(description, longest), "faint") if description else []
    if not writes_file:
        yield from about
    if tool.change:
        yield from diff_lines(tool.change)
    if account := facts.binding.account:
        yield from text_lines("as", displayable(account))
    yield from _fields("with", arguments) if arguments else [Line("no arguments", "faint", "with")]
    if writes_file:
        yield from about


def _request(facts: Facts, request: HttpRequest, payload: Object) -> Iterator[Line]:
    url = request.url
    body = payload.get("json") if payload.get("json") is not None else payload.get("body")
    body = _json_in(payload) or body
    if account := facts.binding.account:
        yield from text_lines("as", displayable(account))
    if mail := _mail(request, body):
        yield from _envelope(mail)
        body = _without_raw(body)
    yield from text_lines(request.method, url, "plain" if mail else "strong")
    if not facts.parsed:
        yield Line("Unusual in form, so no rule can allow it.", "faint", "note")
    if facts.hint:
        yield from text_lines("hint", displayable(facts.hint), "faint")
    if "%" in (query := urlsplit(url).query):
        for index, (name, value) in enumerate(parse_qsl(query, keep_blank_values=True)):
            yield from _fields("" if index else "query", {name: value})
    yield from _headers(payload, request)
    options = {key: value for key, value in payload.items() if key not in _OPTIONS_SHOWN_APART}
    if payload.get("verbatim") and payload.get("redirects") == 0:
        options = {key: value for key, value in options.items() if key not in _LIBRARY_OPTIONS}
    yield from _fields("options", options)
    parts = [(_name_of_part(p["head"]), p["body"]) for p in payload.get("parts") or ()]
    if fields := parts or _form_in(payload):
        for index, (name, value) in enumerate(fields):
            yield from _fields("" if index else "form", {name: value})
    elif request.encodes == "push" and isinstance(body, dict):
        yield Line(f"git's own format, {figures.size(body['bytes'])}", "faint", "body")
    elif is_blob_ref(body):
        yield from _fields("body", {"blob": body})
    elif isinstance(body, dict) and (body or mail):
        yield from _fields("json", body)
    elif isinstance(body, str) and payload.get("json") is None:
        yield from text_lines("body", body)
    elif body is not None:
        yield from json_lines("json", body)
    for text in (mail["body"],) if mail else _carried_texts(request, body):
        yield from text_lines("text", text.replace("\r\n", "\n").rstrip("\n"))


def _headers(payload: Object, request: HttpRequest) -> Iterator[Line]:
    """Give each header, but only the names of those that a library adds to every request."""
    shown, routine, folded = [], [], []
    for name, value in (payload.get("headers") or {}).items():
        if payload.get("verbatim") and _USUAL_HEADER.fullmatch(f"{name}: {value}"):
            folded.append(re.sub("(?i)^(x-stainless-).*", r"\1*", name))
        elif (name.lower(), value) == ("authorization", MASK) and request.stand_in:
            routine.append(f"{name}: {value}")  # The row `as` names that key.
        elif isinstance(value, str):
            shown.append(f"{name}: {value}")
    if folded:
        usual = f"the usual {', '.join(dict.fromkeys(folded))}"
        routine.append(f"and {usual}" if shown or routine else usual)
    for index, text in enumerate(shown + routine):
        for line in text_lines("" if index else "headers", text, "faint"):
            yield line._replace(is_routine=index >= len(shown))


def _carried_texts(request: HttpRequest, body: Any) -> Iterator[str]:
    """What the body holds in a form that nobody could read."""
    yield from request.texts
    match body:
        case {"content": str(content)} if request.encodes == "file":
            with suppress(ValueError):
                yield base64.b64decode(content.replace("\n", ""), validate=True).decode()


def _mail(request: HttpRequest, body: Any) -> Object | None:
    match body:
        case {"raw": str(raw)} | {"message": {"raw": str(raw)}} if request.encodes == "mail":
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


def _command(facts: Facts, command: ShellCommand, payload: Object) -> Iterator[Line]:
    yield from text_lines("in", displayable(facts.binding.cwd))
    yield from _fields("env", payload.get("env") or {})
    yield from text_lines("$", command.line, "strong")
    if payload.get("stdin"):
        yield from text_lines("stdin", str(payload["stdin"]))


def _text_of_type(payload: Object, mime: str) -> str | None:
    headers = payload.get("headers") or {}
    types = [str(value) for name, value in headers.items() if name.lower() == "content-type"]
    is_of_type = len(types) == 1 and re.fullmatch(rf"{mime}(; ?charset=utf-8)?", types[0].lower())
    body = payload.get("body")
    return body if is_of_type and isinstance(body, str) and payload.get("json") is None else None


def _json_in(payload: Object) -> Object | None:
    text = _text_of_type(payload, r"application/([\w.-]+\+)?json")
    try:
        value = json.loads(text or "", object_pairs_hook=_plain_object, parse_float=_exact)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and value else None


def _plain_object(pairs: list[tuple[str, Any]]) -> Object:
    members = dict(pairs)
    if len(members) < len(pairs) or "__blob" in members:
        raise ValueError("a member would be hidden")
    return members


def _exact(literal: str) -> float:
    if repr(float(literal)) != literal:
        raise ValueError("a number would be shown otherwise")
    return float(literal)


def _form_in(payload: Object) -> list[tuple[str, str]] | None:
    text = _text_of_type(payload, "application/x-www-form-urlencoded") or ""
    try:
        return parse_qsl(text, True, errors="strict") if _FORM.fullmatch(text) else None
    except ValueError:
        return None


def _name_of_part(head: str) -> str:
    """`picture (a.png, image/png)`, or the header lines themselves if they say more."""
    if not (usual := _USUAL_PART.fullmatch(head)):
        return json.dumps(head, ensure_ascii=False)
    details = ", ".join(filter(None, usual.groups()[1:]))
    return f"{usual[1]} ({details})" if details else usual[1]
