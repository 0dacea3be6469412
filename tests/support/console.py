"""The real app under Pilot, driven by keys and read from its screen."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual import events

from anyconsole.ui import session
from anyconsole.ui.app import ConsoleApp
from anyconsole.ui.textual_internals import textual_name
from anyruntime.client import Client
from tests.support.home import PATIENCE

NARROW, WIDE = (80, 24), (160, 45)


class Driver:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text.rstrip() for strip in self.strips)

    @property
    def selected(self):
        return next(line for line in self.text.splitlines() if "▌" in line)

    async def until(self, look, seconds=PATIENCE):
        deadline = time.monotonic() + seconds
        while not (found := look()):
            assert self.app.is_running, "the app has ended"
            assert time.monotonic() < deadline, f"it never happened:\n{self.text}"
            await asyncio.sleep(0.02)
        return found

    async def see(self, *texts):
        await self.until(lambda: all(text in self.text for text in texts))
        return self.text

    async def lose(self, text):
        await self.until(lambda: text not in self.text)

    async def be_at(self, text):
        await self.until(lambda: "▌" in self.text and text in self.selected)

    async def hear(self, text):
        await self.until(lambda: any(text in each.message for each in self.app._notifications))

    async def press(self, *keys, times=None):
        """Keys in one burst. They are stamped first, so a slow machine cannot space them out."""
        burst = [events.Key(textual_name(key), _character(key)) for key in keys]
        for index, event in enumerate(burst):
            event.time = times[index] if times else burst[0].time
        for event in burst:
            self.app.post_message(event)
        await self.pilot.pause()

    async def click(self, text, times=1, button=1):
        """As a terminal reports it, on the last line that shows `text`, in one burst."""
        y, line = [each for each in enumerate(self.text.splitlines()) if text in each[1]][-1]
        place = (None, line.index(text), y, 0, 0, button, False, False, False)
        burst = [kind(*place) for kind in (events.MouseDown, events.MouseUp) * times]
        for event in burst:
            self.app.post_message(event)
        await self.pilot.pause()

    async def type(self, text):
        await self.press(*("space" if character == " " else character for character in text))

    async def read(self):
        """Leave the keys alone for as long as it takes to arm them."""
        card = self.app.screen.card
        await self.pilot.pause()
        await self.until(
            lambda: self.app.session.key_timing.is_armed(card.shown_at, time.monotonic())
        )

    async def decide(self, key):
        await self.read()
        await self.press(key)

    async def send_plan(self):
        """Apply it, and wait for that run's end. The run that made the plan shows ✓ ok too."""
        runs = self.app.client.runs
        earlier = runs.find("last").id
        await self.decide("y")
        await self.until(lambda: (last := runs.find("last")).id != earlier and not last.is_live)
        await self.see("✓ ok")
        assert runs.find("last").status == "ok"

    async def settle(self):
        """Outlast a decision that is waiting to see whether its key repeats."""
        await self.pilot.pause(session.NEXT_REPEAT_SECONDS * 2)


def _character(key):
    return " " if key == "space" else key if len(key) == 1 else None


@asynccontextmanager
async def console(places, start=None, run_id=None, size=NARROW):
    app = ConsoleApp(Client(places), run_id)
    if start:
        app.embed(start)
    try:
        async with app.run_test(size=size, notifications=True) as pilot:
            yield Driver(app, pilot)
    finally:
        app.leave()
        app.client.close()
