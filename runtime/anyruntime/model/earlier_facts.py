"""Reading the calls that releases 0.1.0 and 0.2.0 stored, whose facts had no typed subject."""

from typing import Any

from anyruntime.model.values import Object

_WORDING = {
    "config.set": "Set {}",
    "fs.chmod": "Set the permissions of {}",
    "fs.copy": "Copy {}",
    "fs.edit": "Edit {}",
    "fs.mkdir": "Make the folder {}",
    "fs.remove": "Remove {}",
    "fs.rename": "Move {}",
    "fs.touch": "Touch {}",
    "fs.write": "Write {}",
    "oauth.connect": "Sign in to {}",
    "oauth.disconnect": "Sign out of {}",
    "sh.kill": "Stop the command {}",
    "sh.run": "Run {}",
    "sh.spawn": "Start {}",
}


def earlier_wording(effect: str, input: Any) -> str:
    if effect == "fs.write" and isinstance(input, dict) and input.get("append"):
        return "Append to {}"
    return _WORDING.get(effect, "")


def with_typed_facts(question: Object) -> Object:
    """A stored hold's or step's question, with its `preview` turned into today's fields."""
    facts, input = dict(question["facts"]), question["input"]
    if "preview" not in facts:
        return question
    preview, fields = facts.pop("preview"), input if isinstance(input, dict) else {}
    facts["subject"] = _subject(question, preview, fields)
    facts["wording"] = preview.get("wording") or earlier_wording(facts["action"], input)
    facts["warnings"] = list(filter(None, [preview.get("warning"), *preview.get("notes", ())]))
    facts |= {name: preview[name] for name in ("summary", "hint") if preview.get(name)}
    facts["undo"] = None if preview.get("undo") == "This cannot be undone." else preview.get("undo")
    return question | {"facts": facts}


def _subject(question: Object, preview: Object, fields: Object) -> Object | None:
    facts = question["facts"]
    match preview:
        case {"ref": _, "hostsAreBound": is_bound}:
            return preview | {"type": "KeyWanted", "hosts_are_bound": is_bound}
        case {"provider": _, "scopes": _}:
            return preview | {"type": "ConsentWanted"}
        case {"url": _}:
            is_mail, is_file = (
                facts["action"].startswith("gmail."),
                "contents_put" in facts["action"],
            )
            return preview | {
                "type": "HttpRequest",
                "texts": list(preview.get("blobs", {}).values()),
                "encodes": "mail" if is_mail else "file" if is_file else None,
            }
        case {"confined": is_confined}:
            return {
                "type": "ShellCommand",
                "line": fields.get("cmd", ""),
                "is_confined": is_confined,
            }
    if question["effect"] == "mcp.call" and {"server", "tool"} <= fields.keys():
        return preview | {"type": "McpTool", "server": fields["server"], "tool": fields["tool"]}
    if question["effect"].startswith("fs.") and "path" in facts.get("flags", {}):
        named = facts["flags"]["path"][0]
        return {
            "type": "FileAccess",
            "names": named if isinstance(named, list) else [named],
            "diff": preview.get("diff"),
            "is_diffed_from_disk": question["effect"] in ("fs.edit", "fs.copy", "fs.rename"),
            "new_mode": fields.get("mode") if question["effect"] == "fs.write" else None,
        }
    return None
