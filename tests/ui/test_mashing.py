"""Seeded bursts of keys, faster than any screen can mount."""

import os
import random

import pytest

from anyconsole.ui.keys import GROUPS
from tests.support.console import NARROW, WIDE, console
from tests.support.exports import run_varied
from tests.support.providers import Anthropic, Turn

pytestmark = pytest.mark.long

SEEDS = 40 if os.environ.get("ANYCONSOLE_FULL_SWEEP") else 3
# Leaving would end the test, and connecting an account would name a real provider.
KEYS = [
    key
    for group in GROUPS.values()
    for entry in group
    if entry.id not in ("leave", "accounts", "palette")
    for key in entry.keys.split(",")
] + ["escape", "enter"] * 8


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_no_burst_crashes_the_console_or_sends_a_write(home, server, other_server, seed):
    run_varied(home, server)
    chat = Anthropic(server).script(Turn("On it.", "1 / 0"), "Done.")
    home.execute(chat.plan(home, "hi", args={"interactive": True}))
    plan = home.plan(f"with span('s'): http.post({other_server.url!r})")
    chance = random.Random(seed)
    async with console(home.places, plan, size=chance.choice([NARROW, WIDE])) as ui:
        await ui.see("Held")
        for _ in range(25):
            # Stamped as typed before the card appeared.
            keys = chance.choices(KEYS, k=chance.randint(1, 8))
            await ui.press(*keys, times=[0.0] * len(keys))
        assert ui.app.is_running
    assert not other_server.hits
