"""The keys on a card and in the footer can be clicked, and `?` leads with them."""

import pytest
from textual import events

from anyconsole.ui.dialogs.help import HelpDialog
from anyconsole.ui.keys import GROUPS, Keymap
from anyconsole.ui.theming import palette_of
from tests.support.console import console

TWO_WRITES = "http.post('{0}/one')\nhttp.post('{0}/two')"


async def test_a_click_approves_or_denies_and_the_footer_takes_one_too(running, server, home):
    async with running(TWO_WRITES.format(server.url)) as ui:
        await ui.see("/one", "y approve")
        await ui.read()
        await ui.click("approve")
        await ui.see("/two", "y approve")
        await ui.read()
        await ui.click("n deny")
        await ui.see("✗ error")
        await ui.click("? help")
        await ui.see("─ Keys ─")
    assert [hit.path for hit in server.writes] == ["/one"]


@pytest.mark.parametrize("stray", ["double", "after a key", "raises the window", "right button"])
async def test_a_stray_click_approves_nothing(running, server, home, stray):
    async with running(TWO_WRITES.format(server.url)) as ui:
        await ui.see("y approve")
        await ui.read()
        if stray == "after a key":
            ui.app.post_message(events.Key("f9", None))
        if stray == "raises the window":
            ui.app.post_message(events.AppFocus())
        await ui.click(
            "approve", 4 if stray == "double" else 1, 3 if stray == "right button" else 1
        )
        await ui.settle()
        await ui.until(home.pending)
        assert len(server.writes) <= (stray == "double")


async def test_help_leads_with_the_keys_that_matter_there(running, server, home):
    async with running(TWO_WRITES.format(server.url)) as ui:
        await ui.see("y approve")
        await ui.press("?")
        lines = (await ui.see("Here and now")).partition("Here and now")[2].splitlines()
        assert "Approve" in lines[1] and "Deny" in lines[2]
    async with console(home.places) as ui:
        await ui.see("enter open")
        await ui.press("?")
        assert "Open the run" in (await ui.see("Here and now")).partition("now")[2].splitlines()[1]


async def test_each_line_of_help_fits_80_columns_with_its_id_apart(home):
    async with console(home.places) as ui:
        dialog = HelpDialog(GROUPS, Keymap({}), palette_of(ui.app.screen))
    lines = [line.plain for line in dialog.lines]
    assert max(map(len, lines)) <= 75
    assert {key.id for keys in GROUPS.values() for key in keys} <= {
        line.rpartition(" ")[2] for line in lines
    }
