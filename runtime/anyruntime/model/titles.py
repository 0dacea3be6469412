"""A write in words. The text is raw: whoever shows it makes it displayable."""

import re
from typing import Any

from anyruntime.model.facts import Facts, Flag
from anyruntime.model.holds import Intent
from anyruntime.model.record import Record, Title
from anyruntime.model.values import dumps

SLOT = re.compile(r"\{([^{}\[\]]*)\}")
OPTIONAL = re.compile(r"\[([^\[\]]*)\]")
"""A part of a template that is left out unless all of its flags are set."""

_LONGEST_VALUE = 60
_LONGEST_ADDRESS = 200
_MOST_VALUES = 3
_LEAD_IN = re.compile(r"(?:\s+(?:on|in|to|of|from|for|with|at|as))?\W*$")
_FILE_VERBS = {
    "fs.write": "Write",
    "fs.edit": "Edit",
    "fs.mkdir": "Make the folder",
    "fs.remove": "Remove",
    "fs.rename": "Move",
    "fs.copy": "Copy",
    "fs.chmod": "Set the permissions of",
    "fs.touch": "Touch",
}
_VERBS = {
    "sh.run": "Run",
    "sh.spawn": "Start",
    "sh.kill": "Stop the command",
    "oauth.connect": "Sign in to",
    "oauth.disconnect": "Sign out of",
    "config.set": "Set",
}
_SUBJECTS = ("cmd", "provider", "key", "name", "handle", "path")


def title_of(facts: Facts, input: Any) -> Title:
    """Both must be scrubbed first: a secret that is cut short here would not be known later."""
    if template := facts.preview.get("wording"):
        return _filled(template, facts.flags)
    if facts.action.startswith("mcp.") and facts.action.count(".") > 1:
        _, server, tool = facts.action.split(".", 2)
        return _of_tool(server, tool, facts.flags)
    fields = dict(input) if isinstance(input, dict) else {}
    if "cmd" in facts.preview:
        fields["cmd"] = facts.preview["cmd"]
    if "url" in facts.preview:
        return _of_request(facts.preview["method"], facts.preview["url"])
    if facts.action in _FILE_VERBS and (named := facts.flags.get("path")):
        names = named.value if isinstance(named.value, list) else [named.value]
        fields.update(zip(("path", "to"), names, strict=False))
    return title_of_input(facts.action, fields)


def title_of_record(record: Record) -> Title:
    """An import, and a record of release 0.1.0, have only their input to go by."""
    if record.meta.title:
        return Title(record.meta.title, record.meta.title_kind or record.meta.title)
    return title_of_input(record.name, record.edited or record.brief_input)


def title_of_intent(intent: Intent) -> Title:
    return intent.title or title_of_input(intent.effect, intent.input)


def title_of_input(effect: str, input: Any) -> Title:
    fields = input if isinstance(input, dict) else {}
    if effect.startswith("http.") and "url" in fields:
        return _of_request(effect.removeprefix("http.").upper(), str(fields["url"]))
    if effect == "tool.run" and isinstance(fields.get("argv"), list):
        line = " ".join(_short(word) for word in [fields.get("tool"), *fields["argv"]])
        return Title(_short(line, _LONGEST_ADDRESS), line.partition(" -")[0])
    if effect in _FILE_VERBS:
        verb = "Append to" if fields.get("append") else _FILE_VERBS[effect]
        paths = [_short(fields[end], _LONGEST_ADDRESS) for end in ("path", "to") if end in fields]
        return Title(f"{verb} {' to '.join(paths)}".rstrip(), _kind(verb))
    verb = _VERBS.get(effect, effect)
    subject = next((fields[name] for name in _SUBJECTS if name in fields), "")
    return Title(f"{verb} {_short(subject, _LONGEST_ADDRESS)}".rstrip(), _kind(verb))


def _of_request(method: str, url: str) -> Title:
    address = re.sub(r"^\w+://([^/?#]*@)?", "", url)
    host = re.split("[/?#]", address)[0]
    return Title(f"{method} {_short(address, _LONGEST_ADDRESS)}", f"{method} {_short(host)}")


def _of_tool(server: str, tool: str, flags: dict[str, Flag]) -> Title:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]+", " ", tool).strip().capitalize()
    kind = f"{_short(words)} ({_short(server)})"
    values = [flag.value for flag in flags.values() if type(flag.value) in (str, int, float)]
    return Title(f"{kind}: {_short(values)}" if values else kind, kind)


def _filled(template: str, flags: dict[str, Flag]) -> Title:
    def if_set(part: re.Match[str]) -> str:
        named = [flags.get(name) for name in SLOT.findall(part[1])]
        return part[1] if all(it and it.set and it.value not in ("", []) for it in named) else ""

    def value(slot: re.Match[str]) -> str:
        flag = flags.get(slot[1])
        return "…" if flag is None or flag.value in (None, []) else _short(flag.value)

    text = SLOT.sub(value, OPTIONAL.sub(if_set, template))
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
