"""A call in words. The text is raw: whoever shows it makes it displayable."""

import re
import shlex
from typing import Any, NamedTuple

from anyruntime.model.earlier_facts import earlier_wording
from anyruntime.model.facts import Facts, FileAccess, Flag, HttpRequest, McpTool, ShellCommand
from anyruntime.model.holds import Intent
from anyruntime.model.record import Record, Title
from anyruntime.model.values import Object, dumps

SLOT = re.compile(r"\{([^{}\[\]]*)\}")
OPTIONAL = re.compile(r"\[([^\[\]]*)\]")
"""A part of a template that is left out unless all of its flags are set."""

RECIPIENT_KEY = re.compile(
    r"(?i)(?:to|b?cc)(?:[_-]?(?:recipients?|address(?:es)?|emails?|account))?"
    r"|(?:\w*[_-])?(?:recipients?|participants|attendees|payee|beneficiary|iban|account[_-]?number)"
)
"""The name of an argument that says to whom something goes."""

_LONGEST_VALUE = 60
_LONGEST_ADDRESS = 200
_MOST_VALUES = 3
_LEAD_IN = re.compile(r"(?:\s+(?:on|in|to|of|from|for|with|at|as))?\W*$")
_SUBJECT_FIELDS = ("cmd", "path", "line", "spec", "key", "name", "provider", "handle", "seconds")
_TOOL_SUBJECT_FIELDS = (
    *("command", "file_path", "notebook_path", "pattern", "path", "url", "query"),
    *("description", "message"),
)


class Words(NamedTuple):
    """What was done, and to what: ("GET", "api.example.com/items")."""

    verb: str
    subject: str

    def __str__(self) -> str:
        return " ".join(filter(None, self))


def title_of(facts: Facts, input: Any) -> Title:
    """Put a call into words. Scrub both first: a secret cut short here would not be known later."""
    fields = input if isinstance(input, dict) else {}
    match facts.subject:
        case HttpRequest(method, url) if not facts.wording:
            return _of_request(method, url)
        case HttpRequest(named=named):
            return _filled(facts.wording, facts.flags | {k: Flag(v) for k, v in named.items()})
        case McpTool(server, tool):
            return _of_tool(server, tool, facts.flags)
        case FileAccess(names):
            joint = " to " if facts.binding.to else ", "
            subject = joint.join(_short(name, _LONGEST_ADDRESS) for name in names[:_MOST_VALUES])
            subject += f" and {len(names) - _MOST_VALUES:,} more" if names[_MOST_VALUES:] else ""
        case ShellCommand(line):
            subject = _short(line, _LONGEST_ADDRESS)
        case _:
            subject = _short(_subject_in(fields, ""), _LONGEST_ADDRESS)
    flags = {name: Flag(value) for name, value in fields.items()} | facts.flags
    return _filled(facts.wording or f"{facts.action} {{}}", flags, subject)


def title_of_record(record: Record) -> Title:
    """An import, and a record of release 0.1.0, have only their input to go by."""
    if record.meta.title:
        return Title(record.meta.title, record.meta.title_kind or record.meta.title)
    return title_of_input(record.name, record.edited or record.brief_input)


def title_of_intent(intent: Intent) -> Title:
    return intent.title or title_of_input(intent.effect, intent.input)


def title_of_input(effect: str, input: Any) -> Title:
    """Put into words a write that was stored without a title."""
    verb, subject = words_of(effect, input)
    if verb.isupper():
        return _of_request(verb, subject)
    wording = earlier_wording(effect, input) or f"{verb} {{}}"
    return _filled(wording, {}, _short(subject, _LONGEST_ADDRESS))


def is_telling(title: Title, effect: str, action: str | None) -> bool:
    """Whether a title says more than the call's own name or address does."""
    plain = (effect, action, effect.removeprefix("http.").upper())
    return title.kind.partition(" ")[0] not in plain and effect != "config.set"


def words_of(effect: str, input: Any) -> Words:
    """Put into words a record that has no title, as a read has none. It goes by the names and
    fields of the trace format, since a record may come from any release, or from anyrt."""
    fields = input if isinstance(input, dict) else {}
    match effect.partition(".")[0], fields:
        case "http", {"url": url}:
            url = re.sub(r"^https?://([^/?#]*@)?", "", compact(url))
            if isinstance(params := fields.get("params"), dict) and params:
                url += "&" if "?" in url else "?"
                url += "&".join(f"{key}={compact(value)}" for key, value in params.items())
            return Words(effect.removeprefix("http.").upper(), url)
        case "tool", {"argv": list(argv)}:
            words = (compact(word, _LONGEST_VALUE) for word in argv)
            return Words(compact(fields.get("tool")), compact(shlex.join(words)))
        case "fs", {"to": to}:
            return Words(effect, f"{compact(fields.get('path'))} to {compact(to)}")
        case "mcp", {"server": server, "tool": tool}:
            arguments = compact(_named_values(fields.get("arguments") or {}))
            return Words(f"mcp.{compact(server)}.{compact(tool)}", arguments)
        case "agent", {"input": dict()}:
            return Words(compact(fields.get("tool")), _agent_subject(fields))
        case "kernel", _:
            return Words(effect, "")
    subject = _subject_in(fields, input)
    return Words(effect, "" if subject in ({}, None) else compact(subject))


def compact(value: Any, longest: int = 300) -> str:
    text = value if isinstance(value, str) else dumps(value)
    return text if len(text) <= longest else text[:longest] + "…"


def _subject_in(fields: Object, default: Any) -> Any:
    return next((fields[name] for name in _SUBJECT_FIELDS if name in fields), default)


def _named_values(arguments: Any) -> str:
    if not isinstance(arguments, dict):
        return compact(arguments)
    return " ".join(f"{name}={compact(value, _LONGEST_VALUE)}" for name, value in arguments.items())


def _agent_subject(use: Object) -> str:
    input = use["input"]
    field = next((field for field in _TOOL_SUBJECT_FIELDS if field in input), None)
    subject = input[field] if field else input or ""
    if use.get("tool") == "apply_patch":
        return compact(", ".join(re.findall(r"(?m)^\s*\*\*\* \w+ File: (.*)", str(subject))))
    if field and field.endswith("path"):
        subject = str(subject).removeprefix(f"{use.get('cwd')}/")
    return compact(subject)


def _of_request(method: str, url: str) -> Title:
    address = re.sub(r"^\w+://([^/?#]*@)?", "", url)
    host = re.split("[/?#]", address)[0]
    return Title(f"{method} {_short(address, _LONGEST_ADDRESS)}", f"{method} {_short(host)}")


def _of_tool(server: str, tool: str, flags: dict[str, Flag]) -> Title:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]+", " ", tool).strip().capitalize()
    kind = f"{_short(words)} ({_short(server)})"
    to, rest = [], []
    for name, flag in flags.items():
        fields = recipient_fields({name: flag.value})
        if recipients := [each for field in fields for each in _plain_values(field)]:
            to += recipients
        elif not isinstance(flag.value, dict) and (values := _plain_values(flag.value)):
            rest.append(_short(values))
    parts = [f"to {_short(to)}" if to else "", _short(rest)]
    return Title(f"{kind}: {', '.join(filter(None, parts))}" if to or rest else kind, kind)


def recipient_fields(value: Any) -> list[Any]:
    """Find the fields that name recipients, empty or not, as deep as `message.toRecipients`."""
    if isinstance(value, list):
        return [each for item in value for each in recipient_fields(item)]
    return [
        each
        for key, item in (value.items() if isinstance(value, dict) else ())
        for each in ([item] if RECIPIENT_KEY.fullmatch(key) else recipient_fields(item))
    ]


def _plain_values(value: Any, depth: int = 0) -> list[Any]:
    """The texts and numbers in an argument, as far down as a list of objects."""
    if isinstance(value, dict | list) and depth < 3:
        items = value.values() if isinstance(value, dict) else value
        return [each for item in items for each in _plain_values(item, depth + 1)]
    return [value] if type(value) in (str, int, float) and value != "" else []


def _filled(template: str, flags: dict[str, Flag], subject: str = "") -> Title:
    def if_set(part: re.Match[str]) -> str:
        named = [flags.get(name) for name in SLOT.findall(part[1])]
        return part[1] if all(it and it.set and it.value not in ("", []) for it in named) else ""

    def value(slot: re.Match[str]) -> str:
        if not slot[1]:
            return subject
        flag = flags.get(slot[1])
        return "…" if flag is None or flag.value in (None, []) else _short(flag.value)

    text = SLOT.sub(value, OPTIONAL.sub(if_set, template)).rstrip()
    return Title(text, _kind(re.split(r"[{\[]", template)[0]) or text)


def _kind(opening: str) -> str:
    return _LEAD_IN.sub("", opening)


def _short(value: Any, longest: int = _LONGEST_VALUE) -> str:
    if isinstance(value, list):
        more = len(value) - _MOST_VALUES
        first = (each if isinstance(each, str) else dumps(each) for each in value[:_MOST_VALUES])
        shown = ", ".join(map(_short, first))
        return shown + (f" and {more:,} more" if more > 0 else "")
    text = value if isinstance(value, str) else dumps(value)
    line = " ".join(text[: longest * 4].split())
    return line if len(line) <= longest and len(text) <= longest * 4 else line[:longest] + "…"
