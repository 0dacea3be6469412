"""What a console shows of a call before it has a record. The run is in another thread or process,
so all of it comes through the store."""

import json
import threading

import pytest

from tests.support.console import WIDE, console
from tests.support.home import eventually
from tests.support.providers import Anthropic, Turn
from tests.support.server import Reply

KEY = "sk-ant-canary-5f1c9a7e42b8d3"
PERSIAN, CODER = "می\u200cخواهم", "👩\u200d💻"


def dripping(provider, *pieces):
    """A reply that waits at each Event among its pieces."""
    start, block, *_, block_end, delta, stop = provider.events(Turn("x"))

    def events():
        yield from (start, block)
        for piece in pieces:
            if isinstance(piece, threading.Event):
                piece.wait(60)
            else:
                text = {"type": "text_delta", "text": piece}
                yield {"type": "content_block_delta", "index": 0, "delta": text}
        yield from (block_end, delta, stop)

    body = (f"data: {json.dumps(event)}\n\n".encode() for event in events())
    return Reply(body, headers={"Content-Type": "text/event-stream"})


@pytest.mark.long
async def test_a_reply_and_a_command_show_as_they_come_without_the_key(home, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    more = threading.Event()
    home.allow("sh.run")
    home.write("AGENTS.md", "\ufeffIndent with tabs.\r\n")
    # Outside the workspace, of which the file history keeps a copy.
    home.write("../key.txt", f"step one\n{KEY[:15]}")
    command = f"cat ../k*; until [ -e go ]; do sleep 0.05; done; echo {KEY[15:]}; echo fin''ished"
    provider = Anthropic(server)
    reply = dripping(
        provider, f"{PERSIAN} {CODER} a\u200db ", KEY[:15], more, KEY[15:], " The end."
    )
    provider.script(Turn("", f"sh({command!r})"), reply)
    chat = home.start(
        "chat",
        "go",
        "--shell",
        *provider.flags,
    )
    eventually(lambda: provider.requests)
    async with console(home.places, run_id=home.find().id, size=WIDE) as ui:
        assert KEY[:15] not in await ui.see("┊ step one")
        home.write("go", "")
        text = await ui.see("    finished", f"{PERSIAN} {CODER} a\\u200db")
        assert "The end." not in text and KEY[:15].encode() not in home.stored_bytes()
        more.set()
        await ui.see("*** The end.", "✓ ok")
    assert chat.wait() == 0 and KEY[:15].encode() not in home.stored_bytes()
    assert provider.requests[0]["system"][0]["text"].endswith("\nIndent with tabs.")
    assert [each["input"]["path"] for each in home.effects("fs.read")] == ["AGENTS.md"]
    assert len(home.effects("http.post")) == 2
    assert home.replay().value.endswith("*** The end.")


async def test_a_program_shows_the_latest_output_of_its_command(home, running):
    home.allow("sh.run")
    command = r"printf 'a 1%%\ra 99%%\n'; until [ -e go ]; do sleep 0.05; done"
    async with running(f"sh({command!r})", shell=True) as ui:
        await ui.see("┊ a 99%")
        home.write("go", "")
        await ui.see("✓ ok", "◆ Run printf")
        await ui.lose("┊ a 99%")


async def test_a_chat_between_turns_is_listed_as_waiting(home, server):
    plan = Anthropic(server).plan(home, args={"interactive": True})
    async with console(home.places, plan) as ui:
        await ui.until(lambda: getattr(ui.app.screen, "is_typing", False))
        await ui.press("escape", "escape")
        await ui.type("/status:waiting")
        await ui.see("Runs · status:waiting", "1 run ")
        await ui.be_at("◆ waiting")
