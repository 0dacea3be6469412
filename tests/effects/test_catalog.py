"""Every syscall, once, through the real cage. A new effect needs a row here and in the docs."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple
from unittest.mock import ANY

from anyruntime.effects import all_effects
from anyruntime.model import limits
from anyruntime.model.values import key_of
from tests.auth.scenes import Console, Mock, agree
from tests.mcp import scenes
from tests.mcp.notes import Notes
from tests.support.keyrings import memory_keyring, use_keyring
from tests.support.programs import require
from tests.support.steps import program

__all__ = ["memory_keyring", "use_keyring"]

REFERENCE = Path(__file__).parents[2] / "docs/reference/effects.md"
DOOR_ONLY = {"batch", "print", "span.begin", "span.end"}
BODY = """
    outputs = []
    for name, payload in CALLS:
        if payload.get("handle"):
            payload["handle"] = next(o["handle"] for o in outputs if "handle" in o)
        try:
            outputs.append(effect(name, payload))
        except EffectError as error:
            outputs.append({"failed": error.type})
    return outputs
"""
CATALOG = """
id = "desk"
summary = "A help desk"
base_url = "%s"
unlisted_get_reads = true
[[command]]
name = "close"
summary = "Close the ticket"
route = "POST /close"
side_effect = true
"""


class OfType:
    """Equal to any value of a type."""

    def __init__(self, kind):
        self.kind = kind

    def __eq__(self, other):
        return isinstance(other, self.kind)


class Row(NamedTuple):
    name: str
    payload: dict
    output: dict
    kind: str = "read"
    capability: str | None = None
    """None stands for the effect's own name."""
    recorded: dict | None = None
    """Where the record differs from what the program sent and received."""


def _sha256(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def table(url, workspace):
    number, text, some_list = OfType(int | float), OfType(str), OfType(list)
    ref = {"__blob": _sha256(b"abc"), "bytes": 3, "mime": "a/b"}
    note, acme = str(workspace / "note.txt"), {"provider": "acme"}
    quiet = {"stdout": "", "stderr": "", "truncated": False}

    def response(path, body='{"ok": true}'):
        return {"status": 200, "headers": OfType(dict), "url": url + path, "body": body}

    # fmt: off
    return [
        Row("http.get", {"url": url + "/a"}, response("/a"), "read", "net.http"),
        Row("http.head", {"url": url + "/a"}, response("/a", ""), "read", "net.http"),
        *(Row(f"http.{verb}", {"url": url + "/a", "json": 1}, response("/a"), "mutate", "net.http")
          for verb in ("post", "put", "patch", "delete")),
        Row("tool.run", {"tool": "desk", "argv": ["close"]}, response("/close"), "mutate",
            "net.http"),
        Row("tool.list", {}, {"tools": some_list}),
        Row("mcp.tools", {"server": "notes"}, {"tools": some_list}, "read", "mcp.notes.tools/list"),
        Row("mcp.call", {"server": "notes", "tool": "save", "arguments": {}},
            {"content": [{"type": "text", "text": "{}"}], "isError": False}, "mutate",
            "mcp.notes.save"),
        Row("config.set", {"key": "k", "value": [1]}, {"ok": True}, "mutate"),
        Row("config.get", {"key": "k"}, {"value": [1]}),
        Row("runtime.get", {"key": "overlays.aliases"}, {"value": {}}),
        Row("env.get", {"name": "PATH"}, {"present": False, "value": None}),
        Row("mailbox.drain", {}, {"items": []}),
        Row("bao.status", {"line": " Busy "}, {"ok": True, "line": "Busy", "at": number}, "mutate"),
        Row("time.now", {}, {"epoch": number, "offset_s": number, "tz": OfType(str | None)}),
        Row("uuid4", {}, {"hex": text}),
        Row("sleep", {"seconds": 0.001}, {"slept": 0.001}),
        Row("fuel.state", {}, {"remaining": number, "budget": limits.DEFAULT_FUEL}),
        Row("module.resolve", {"spec": "part@v1"},
            {"spaceId": "local", "objectId": "part@v1", "marker": 0, "source": "x = 1",
             "sourceHash": _sha256(b"x = 1"), "cache": "miss", "path": "part@v1.py"}),
        Row("blob.put", {"data": "YWJj", "mime": "a/b"}, ref, recorded={"input": {"ref": ref}}),
        Row("blob.read", {"hash": ref["__blob"], "offset": 1}, {"data": "YmM=", "bytes": 2},
            recorded={"output": {"bytes": 2}}),
        Row("blob.join", {"hashes": [ref["__blob"]] * 2, "mime": "a/b"},
            {"__blob": _sha256(b"abcabc"), "bytes": 6, "mime": "a/b"}),
        Row("oauth.connect", {**acme, "scopes": ["read"]},
            {"ok": True, **acme, "grantedScopes": ["read"], "account": None}, "mutate"),
        Row("oauth.status", acme,
            {"connected": True, "pending": False, "scopes": ["read"], "account": None,
             "expiresAt": None}),
        Row("oauth.refresh", acme, {"failed": "host_only"}, "mutate", recorded={"output": None}),
        Row("oauth.disconnect", acme, {"ok": True, **acme, "revoked": False}, "mutate"),
        Row("trace.effects_of", {}, {"records": some_list}),
        Row("trace.effect_get", {"seq": 1},
            {"kind": "effect", "seq": 1, "effect": "kernel.boot", "cell": "main", "error": None,
             "key": text, "input": ANY, "output": ANY, "meta": ANY}),
        Row("trace.runs", {"program": "absent"}, {"runs": []}),
        Row("trace.stats", {}, {"run": OfType(dict), "turns": [], "total": OfType(dict)}),
        Row("trace.query", {"pipeline": [{"$count": "n"}], "coll": "runs"},
            {"records": [{"n": 1}]}),
        Row("sh.run", {"cmd": "echo hi"},
            {**quiet, "stdout": "hi\n", "pid": number, "exit": 0, "durationMs": number,
             "timedOut": False}, "mutate"),
        Row("sh.which", {"name": "bash"}, {"path": text}),
        Row("sh.spawn", {"cmd": "sleep 600"}, {"handle": text}, "mutate"),
        Row("sh.poll", {"handle": "spawned"}, {"running": True, **quiet}, "mutate",
            recorded={"input": {"handle": text}}),
        Row("sh.kill", {"handle": "spawned"}, {"killed": True}, "mutate",
            recorded={"input": {"handle": text}}),
        Row("fs.write", {"path": "note.txt", "content": "one\n"},
            {"path": note, "bytes": 4, "created": True}, "mutate"),
        Row("fs.edit", {"path": "note.txt", "old": "one", "new": "two"},
            {"path": note, "replacements": 1}, "mutate"),
        Row("fs.read", {"path": "note.txt"},
            {"path": note, "size": 4, "lines": 1, "offset": 1, "text": "two\n",
             "truncated": False}),
        Row("fs.list", {"path": ".", "glob": "*.txt"},
            {"path": str(workspace), "entries": [{"path": note, "kind": "file", "size": 4}],
             "truncated": False}),
        Row("fs.chmod", {"path": "note.txt", "mode": 0o600}, {"path": note}, "mutate"),
        Row("fs.touch", {"path": "note.txt", "mtime": 5}, {"path": note}, "mutate"),
        Row("fs.stat", {"path": "note.txt"},
            {"path": note, "kind": "file", "size": 4, "mode": 0o600, "mtime": 5, "writable": True}),
        Row("fs.mkdir", {"path": "a"}, {"path": f"{workspace}/a"}, "mutate"),
        Row("fs.copy", {"path": "note.txt", "to": "a/b"},
            {"path": note, "to": f"{workspace}/a/b"}, "mutate"),
        Row("fs.rename", {"path": "a", "to": "c"},
            {"path": f"{workspace}/a", "to": f"{workspace}/c"}, "mutate"),
        Row("fs.remove", {"path": "c", "recursive": True}, {"path": f"{workspace}/c"}, "mutate"),
        Row("undo.list", {}, {"failed": "unavailable"}, recorded={"output": None}),
        Row("fs.restore", {"run": "r", "changes": {"__blob": "sha256:0", "bytes": 1, "mime": ""}},
            {"failed": "unavailable"}, "mutate", recorded={"output": None}),
        Row("undo.step", {"seq": 1}, {"failed": "unavailable"}, recorded={"output": None}),
        Row("undo.outcome", {}, {"failed": "unavailable"}, recorded={"output": None}),
        Row("net.connect", {"host": "db.example", "port": 5432},
            {"failed": "unavailable"}, "mutate", recorded={"output": None}),
        Row("agent.call", {"agent": "claude", "tool": "Bash", "input": {}, "cwd": "."},
            {"failed": "unavailable"}, recorded={"output": None}),
    ]
    # fmt: on


def test_every_syscall(home, server, memory_keyring, tmp_path):
    require("bash")
    Mock(home, server).answers.append({"access_token": "access-canary"})
    notes = scenes.table(command=scenes.command_of(Notes(tmp_path)))
    home.config(f"{home.places.config_file.read_text()}\n{notes}")
    home.places.tools.mkdir()
    (home.places.tools / "desk.toml").write_text(CATALOG % server.url)
    home.write("part@v1.py", "x = 1")
    rows = table(server.url, home.workspace.resolve())
    assert sorted(row.name for row in rows) == sorted(all_effects())

    console = Console(home, agree)
    source = program(BODY, CALLS=[(row.name, row.payload) for row in rows])
    outputs = console.value(source, shell=True)
    records = home.effects()
    opening = [record["effect"] for record in records[:3]]
    assert opening == ["kernel.boot", "runtime.get", "module.resolve"]
    for row, output, record in zip(rows, outputs, records[3:], strict=True):
        assert output == row.output, row.name
        expected = {"effect": row.name, "input": row.payload, "output": output}
        expected.update(row.recorded or {})
        assert {field: record[field] for field in expected} == expected
        assert record["key"] == key_of(row.name, record["input"])
        assert (record["error"] or {}).get("type") == output.get("failed")
        meta = record["meta"]
        assert (meta["class"], meta["capability"]) == (row.kind, row.capability or row.name)
        is_judged = row.kind == "mutate" and output.get("failed") != "unavailable"
        assert ("approval" in meta) == is_judged, row.name

    hits = len(server.hits)
    assert home.replay().value == outputs and len(server.hits) == hits


def test_the_reference_has_every_effect_with_its_class():
    documented = {}
    for names, kind in re.findall(
        r"^\| (`.*?`) \| (read|mutate|—) \|", REFERENCE.read_text(), re.M
    ):
        documented.update(dict.fromkeys(re.findall("`(.*?)`", names), kind))
    declared = {name: "mutate" if it.mutates else "read" for name, it in all_effects().items()}
    assert documented == declared | dict.fromkeys(DOOR_ONLY, "—")
