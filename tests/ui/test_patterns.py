"""The choices at the card of a command, an edit or an MCP tool."""

import tomllib

import pytest

from tests.mcp.notes import Notes
from tests.mcp.scenes import Relayed, command_of, table, text_of
from tests.support.console import console


async def test_a_command_is_edited_as_text(home, running):
    async with running("sh.run('echo \"a b\" > first')", shell=True) as ui:
        await ui.see("Held", "No rule on its programs")
        await ui.decide("e")
        assert '"cmd"' not in await ui.see("Edit · sh.run", 'echo "a b" > first')
        await ui.type("-edited")
        await ui.press("ctrl+s")
        await ui.see("Edited")
        await ui.decide("y")
        await ui.see("✓ ok")
    assert (home.workspace / "first-edited").read_text() == "a b\n"


async def test_reading_and_editing_are_allowed_for_this_workspace(home, running):
    source = """
        sh.run("ls | wc -l"), sh.run("pwd")
        fs.write("a", "1"), fs.write("b", "1"), fs.edit("b", "1", "2")
    """
    async with running(source, shell=True) as ui:
        for held, tabs, label in (
            ("sh.run", 2, "commands that only read"),
            ("fs.write", 1, "all edits here"),
        ):
            await ui.see("Held", held)
            await ui.decide("a")
            await ui.see("Allow a pattern", "for this workspace")
            await ui.press(*["tab"] * tabs)
            await ui.see(f"▶ {label}")
            await ui.press("ctrl+t")
            await ui.lose("Allow a pattern")
        await ui.see("✓ ok")
    saved = tomllib.loads(home.places.policy_file.read_text())["rule"]
    assert [rule["action"] for rule in saved] == ["sh.run", "fs.edit", "fs.write"]
    assert all(rule["workspace"].endswith(home.workspace.name) for rule in saved)
    assert home.run(source, shell=True).status == "ok"


@pytest.fixture
def client(home, tmp_path):
    home.config("# mine\n" + table(command=command_of(Notes(tmp_path))))
    client = Relayed(home)
    try:
        yield client.greet()
    finally:
        # A relay that is left running keeps Python from exiting.
        client.own.leave()
        client.end()


async def test_one_key_trusts_a_servers_marks_and_a_pattern_keeps_the_target(home, client):
    first = client.start_call("look")
    async with console(home.places, run_id=client.hold().run) as ui:
        await ui.see("marks this tool read-only", "M trust marks")
        await ui.decide("M")
        await ui.until(lambda: not home.pending())
        assert text_of(client.answer(first)) == text_of(client.call("look")) == "{}"
        write = client.start_call("save", text="a long note", shelf="top")
        assert "trust marks" not in await ui.see("Held", "a long note")
        await ui.decide("a")
        assert "when.text" not in await ui.see('when.shelf = { eq = "top" }', "this tool")
        await ui.press("ctrl+s")
        await ui.until(lambda: not home.pending())
    client.answer(write), client.call("save", text="another", shelf="top")
    client.start_call("save", text="another", shelf="bottom")
    assert client.hold().question.input["arguments"]["shelf"] == "bottom"
    assert [each["meta"]["class"] for each in home.effects()[:3]] == ["read", "read", "mutate"]
    config = home.places.config_file.read_text()
    assert config.startswith("# mine\n") and tomllib.loads(config)["mcp"]["notes"]["trust_hints"]
