import threading

import pytest
from textual import events

from tests.support.console import NARROW, WIDE, console
from tests.support.providers import Anthropic, Turn

REPLY = "## Fixed\n\n- it is **done**\n- see [the log](http://example.com/log)\n\n`a` is set"


@pytest.mark.long
async def test_a_chat_is_steered_approved_and_priced(home, server):
    provider = Anthropic(server).script(Turn("On it.", "config.set('a', 1)"), REPLY, "Any time.")
    plan = provider.plan(home, args={"interactive": True})
    async with console(home.places, plan, size=WIDE) as ui:
        await ui.until(lambda: getattr(ui.app.screen, "is_typing", False))
        await ui.type("set a, yes")
        await ui.press("enter")
        await ui.see("▎ set a, yes", "On it.", "│ config.set('a', 1)", "Held · config.set")
        await ui.decide("y")
        await ui.see("Fixed", "• it is done", "the log (http://example.com/log)", "$0.0090")
        await ui.until(lambda: ui.app.screen.is_typing)
        await ui.type("thanks")
        await ui.press("enter")
        await ui.see("Any time.")
        await ui.until(lambda: ui.app.screen.is_typing)
        await ui.press("escape", "u")
        await ui.see("Cost by turn", "turn 3")
        await ui.press("escape")
        last_call = home.effects("http")[-1]["seq"]
        await ui.type(f"#{last_call}")
        await ui.press("enter")
        await ui.be_at("POST")
        await ui.press("enter")
        screen = await ui.see("New in this turn", "Reply", "Earlier")
        assert screen.index("New in this turn") < screen.index("Earlier")
        await ui.press("ctrl+s")
        await ui.see("✓ ok")
    assert len(home.effects("mailbox")) < 10


async def test_a_message_resumes_a_parked_chat_on_a_small_screen(home, server):
    provider = Anthropic(server).script("Hello.", Turn("Writing.", "config.set('a', 1)"))
    run_id = home.execute(provider.plan(home, "hi", args={"interactive": True})).run_id
    async with console(home.places, run_id=run_id, size=NARROW) as ui:
        await ui.see("‖ parked", "Hello.")
        await ui.type("mgo on")
        await ui.press("enter")
        await ui.see("Held · config.set", "y approve", "config.set('a', 1)")


async def test_the_field_keeps_the_keys_and_a_paste_keeps_its_lines(home, server):
    answered = threading.Event()
    cell = "config.set('a', 1)"
    provider = Anthropic(server).script(
        lambda _: answered.wait(60) and "Hm.", Turn("", cell), "So."
    )
    async with console(home.places, provider.plan(home, args={"interactive": True})) as ui:
        await ui.until(lambda: getattr(ui.app.screen, "is_typing", False))
        ui.app.post_message(events.Paste("Traceback:\r\n  line 2"))
        await ui.see("Traceback:⏎  line 2")
        await ui.press("enter")
        await ui.until(lambda: provider.requests)
        await ui.type("also quit")
        await ui.press("enter")
        answered.set()
        await ui.see("Held · config.set")
        assert "Traceback:\n  line 2" in provider.heard(0) and "also quit" in provider.heard(1)
        await ui.decide("n")
        await ui.see("├ ⊘ config.set a denied", "└ ✗ EffectError: approval_denied", "So.")
        assert ui.app.screen.is_typing
