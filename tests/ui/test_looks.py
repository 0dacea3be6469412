"""A few screens, pinned cell by cell. ANYCONSOLE_UPDATE_SNAPSHOTS=1 rewrites them."""

import os
from pathlib import Path

import msgspec
import pytest
from rich.cells import cell_len

from anyconsole.ui import theming
from anyruntime.call import Call
from anyruntime.config import UserConfig
from anyruntime.effects import find_effect
from anyruntime.environment import Environment
from anyruntime.model.holds import Question
from anyruntime.model.options import Options
from anyruntime.store import holds, runs
from anyruntime.store.journal import Journal
from tests.support.console import NARROW, WIDE, console

SNAPSHOTS = Path(__file__).parent / "snapshots"
URL = "https://api.example.com/issues"
LETTERS = {"foreground": "t", "faint": "f", "border": "_", "accent": "a", "read": "r"}
LETTERS |= {"mutate": "m", "held": "h", "denied": "d", "error": "e", "ok": "o"}


def http(verb, path, t, status, error=None, **meta):
    meta |= {"class": "read" if verb == "get" else "mutate", "t": t, "durMs": 120}
    output = None if error else {"status": status, "headers": {}, "body": '{"open": true}'}
    record = {"kind": "effect", "effect": f"http.{verb}", "input": {"url": URL + path}}
    return record | {"output": output, "error": error, "meta": meta}


def span(phase, name, t, **meta):
    return {"kind": "span", "phase": phase, "name": name, "span": "s", "meta": {"t": t, **meta}}


@pytest.fixture
def fixed_run(home, monkeypatch):
    """Written straight to the store, since a real run's ids, ports and timings never repeat."""
    store, options = home.store, Options(program="triage.py", workspace="/")
    header = {"run": {"id": "run_0123456789ab", "program": options.program}}
    run = runs.create_run(store, header, options, origin="live", started_at=0, status="parked")
    journal, refusal = Journal(store, run.no), {"type": "approval_denied", "message": "no"}
    for record in (
        span("begin", "read", 0),
        http("get", "/1", 150, 200),
        http("get", "/2", 300, 503),
        span("end", "read", 310, durMs=310),
        {"kind": "print", "text": "2 issues", "meta": {"t": 320}},
        span("begin", "answer", 330),
        http("delete", "/2", 600, None, refusal),
        http("post", "/1/labels", 900, 201, approval={"decision": "allow", "by": "user"}),
    ):
        journal.append_record(record)
    runs.update_run(
        store, run.no, duration_ms=1000, status_line="Answering", **journal.totals._asdict()
    )
    call = Call(find_effect("http.post"), {"url": f"{URL}/1/comments", "json": {"body": "Hi"}}, "9")
    facts = call.describe(Environment(home.places, UserConfig(), options))
    monkeypatch.setattr(holds.secrets, "token_hex", lambda size: "ab" * size)
    question = Question("http.post", "approval", call.input, "", facts, spans=["answer"])
    holds.place(store, run.id, call.position, question)
    return run.id


def picture(ui):
    """The text, then a letter for the theme colour of each cell."""
    colors = msgspec.structs.asdict(
        theming.read_theme(theming.SHIPPED / f"{ui.app.theme}.toml").colors
    )
    letter_of = {colors[name]: letter for name, letter in LETTERS.items()}
    tinted = [
        "".join(
            " " * cell_len(c) if c == " " else letter_of.get(s.style.color.get_truecolor().hex, "?")
            for s in strip
            for c in s.text
        ).rstrip()
        for strip in ui.strips
    ]
    return "\n".join([ui.text, "", *tinted, ""])


@pytest.mark.parametrize(
    ("name", "size", "theme", "keys"),
    [
        ("hold-narrow", NARROW, "dusk", []),
        ("hold-wide", WIDE, "paper", []),
        ("details-narrow", NARROW, "dusk", ["enter"]),
    ],
)
async def test_the_screen_looks_as_it_did(home, fixed_run, name, size, theme, keys):
    home.store.remember("theme", theme)
    snapshot = SNAPSHOTS / f"{name}.txt"
    async with console(home.places, run_id=fixed_run, size=size) as ui:
        await ui.see("y approve")
        await ui.read()
        await ui.press(*keys)
        if os.environ.get("ANYCONSOLE_UPDATE_SNAPSHOTS"):
            await ui.settle()
            snapshot.write_text(picture(ui))
        await ui.until(lambda: picture(ui) == snapshot.read_text())
