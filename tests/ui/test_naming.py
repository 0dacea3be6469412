"""Runs and holds are known by their folder, and by their first prompt or their MCP client."""

import os

import pytest
from msgspec.structs import replace

from anyruntime.model.runs import NEW_CHAT
from tests.mcp.notes import Notes
from tests.mcp.scenes import NEW_ERA, Relayed, command_of, table
from tests.support.console import console
from tests.support.home import COMMAND
from tests.support.providers import Anthropic
from tests.support.tmux import Tmux


@pytest.fixture
def two_folders(home, server):
    for folder in ("shop", "shop-old"):
        agent = home.write(f"{folder}/agent.py", f"http.post('{server.url}/{folder}')")
        os.chdir(agent.parent)
        assert home.cli("run", agent).returncode == 3
    os.chdir(home.workspace / "shop")


@pytest.mark.long
def test_runs_and_holds_are_listed_and_filtered_by_folder(home, two_folders):
    def folders(*terms):
        return [os.path.basename(run["workspace"]) for run in home.json("ls", *terms, "--json")]

    assert folders() == folders("folder:SHOP") == folders("folder:..") == ["shop-old", "shop"]
    assert (folders("folder:."), folders("folder:old")) == (["shop"], ["shop-old"])
    assert folders("calls>0") == folders("effects>0") == folders()
    assert len(home.json("pending", "folder:.", "--json")) == 1
    assert "agent.py shop-old/" in home.cli("pending", "folder:old").stdout


async def test_the_inbox_names_each_holds_folder_and_filters_by_it(home, two_folders):
    async with console(home.places) as ui:
        await ui.see("agent.py shop/", "agent.py shop-old/")
        await ui.press("i")
        await ui.see("─ Inbox ─", "agent.py shop/", "agent.py shop-old/")
        await ui.type("/folder:old")
        await ui.press("enter")
        await ui.see("Inbox · folder:old")
        await ui.lose("agent.py shop/")
        await ui.press("escape")
        await ui.see("─ Inbox ─", "agent.py shop/")


async def test_a_chat_takes_the_name_of_its_first_message_and_shows_it_once(home, server):
    provider = Anthropic(server).script("Hello.", "Fine.")
    plan = provider.plan(home, args={"interactive": True})
    plan = replace(plan, options=replace(plan.options, title=NEW_CHAT))
    async with console(home.places, plan, size=(160, 45)) as ui:
        for text, reply in (("good morning", "Hello."), ("and you", "Fine.")):
            await ui.until(lambda: getattr(ui.app.screen, "is_typing", False))
            await ui.type(text)
            await ui.press("enter")
            await ui.see(f"agent {reply}")
        assert "you good morning" in ui.text and "message good morning" not in ui.text
    assert home.find().title == "good morning"


@pytest.mark.parametrize(
    "meta", [None, NEW_ERA | {"io.modelcontextprotocol/clientInfo": {"name": "test"}}]
)
def test_a_relay_takes_the_name_of_its_client(home, tmp_path, meta):
    home.config(table(command=command_of(Notes(tmp_path)), trust_hints=True))
    client = Relayed(home, meta=meta).greet()
    client.call("look", text="x")
    client.own.leave()
    client.end()
    assert home.json("ls", "--json")[0]["title"] == "test"


def test_open_last_passes_over_a_replay_that_matched(home):
    run = home.run("pass").run_id
    home.replay()
    with Tmux([*COMMAND, "open", "last"]) as terminal:
        assert run in terminal.wait_for("✓ ok").splitlines()[0]
