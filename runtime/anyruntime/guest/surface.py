"""Every name that program code finds without importing it."""

import datetime
import random
import tempfile
from typing import Any

from anyruntime.guest import (
    blobs,
    cells,
    clock,
    describing,
    door,
    facades,
    modules,
    output,
    shell,
    spans,
    web,
)
from anyruntime.guest.launch import launch

RESERVED: dict[str, Any] = {
    "BinaryBody": web.BinaryBody,
    "Blob": blobs.Blob,
    "EffectError": door.EffectError,
    "blob": blobs.blob,
    "describe": describing.describe,
    "effect": door.effect,
    "effects": facades.Effects(),
    "env": facades.env,
    "fmt_ts": clock.fmt_ts,
    "help": describing.help,
    "http": web.http,
    "inferSchema": describing.infer_schema,
    "instant": clock.instant,
    "now": clock.now,
    "print": output.print,
    "rand": random.random,
    "span": spans.span,
    "subcell": cells.subcell,
    "ts_s": clock.ts_s,
    "tz_offset": clock.tz_offset,
    "uuid4": facades.uuid4,
    "values": cells.Values(),
}
RESERVED_WITH_SHELL: dict[str, Any] = {
    "ShellError": shell.ShellError,
    "fs": shell.Files(),
    "sh": shell.Shell(),
}
# Cells written for anyrt are free to use these names for their own variables.
ORDINARY: dict[str, Any] = {
    "bao": facades.Bao(),
    "config": facades.Config(),
    "datetime": datetime,
    "fuel": facades.Fuel(),
    "mailbox": facades.Mailbox(),
    "mcp": facades.Mcp(),
    "oauth": facades.OAuth(),
    "runtime": facades.Runtime(),
    "tempfile": tempfile,
    "tools": web.tools,
}


def install() -> None:
    modules.surface.update(RESERVED | RESERVED_WITH_SHELL | ORDINARY)
    # Each module gets a `use` of its own.
    cells.reserved.update(RESERVED, ["use"])


def boot() -> None:
    if not launch.is_like_python:
        del modules.surface["mcp"]
    answer = door.effect("runtime.get", {"key": "shell"})
    if files := answer.get("files") or answer["value"]:
        launch.has_files, launch.cwd, launch.home = True, files["cwd"], files["home"]
        launch.program_file = files.get("program")
        launch.umask = files.get("umask", 0o022) if launch.is_strict else 0
        cells.reserved.add("fs")
    if launch.is_strict:
        launch.variables = answer.get("variables", [])
    if wiring := answer["value"]:
        shell.wiring.update(wiring)
        cells.reserved.update(RESERVED_WITH_SHELL)
