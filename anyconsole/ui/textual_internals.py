"""The console's terminal, and every use of a name that Textual keeps private.

A test checks each such name against an upgrade.
"""

import codecs
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import IO, Any, cast

from rich.text import Text
from textual import events
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.driver import Driver
from textual.drivers import linux_driver
from textual.keys import Keys, _character_to_key
from textual.message import Message
from textual.screen import Screen

SAVE_TITLE, RESTORE_TITLE = "\x1b[22;0t", "\x1b[23;0t"


# In kitty's protocol, the key and its modifiers may each be followed by fields after a colon.
_KEY_WITH_SUBFIELDS = re.compile(
    r"(?P<key>\x1b\[\d*)(?::[\d:]*)?(?:(?P<modifiers>;\d*)(?::(?P<event>\d*))?)?"
    r"(?P<rest>(?:;[\d:]*)?[u~A-FHP-S])"
)
_RELEASED = "3"


def window_title(waiting: int) -> str:
    """Only our own words go in, since a title is part of an escape sequence."""
    return f"\x1b]2;{f'({waiting}) waiting · ' if waiting else ''}anyconsole\a"


class ForgivingOutput:
    """Textual's writer thread dies at its first failed write, and the app then blocks for ever."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self.fileno = file.fileno

    def write(self, text: str) -> None:
        with suppress(OSError):
            self._file.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._file.flush()


class ForgivingParser(XTermParser):
    """Drops input that it cannot read. Textual's own parser would raise, and end the app."""

    def _sequence_to_key_events(self, sequence: str, alt: bool = False) -> Iterable[events.Key]:
        ignored = [events.Key(Keys.Ignore, None)]
        if parts := _KEY_WITH_SUBFIELDS.fullmatch(sequence):
            if parts["event"] == _RELEASED:
                return ignored
            sequence = parts["key"] + (parts["modifiers"] or "") + parts["rest"]
        try:
            keys = list(super()._sequence_to_key_events(sequence, alt))
            "".join(key.key + (key.character or "") for key in keys).encode()
        except (ValueError, OverflowError):
            return ignored
        return keys

    def parse_mouse_code(self, code: str) -> Message | None:
        with suppress(ZeroDivisionError):  # A terminal may give its size in pixels as 0.
            return super().parse_mouse_code(code)
        return None


def textual_name(key: str) -> str:
    return _character_to_key(key) if len(key) == 1 else key


def bind_first(screen: Screen[Any], key: str, action: str, description: str) -> None:
    """Handled as the key arrives, so that what is typed next finds the focus moved."""
    screen._bindings.bind(textual_name(key), action, description, priority=True)


class PatchedApp(App[None]):
    """An app that outlives its terminal, and that words its own crash report."""

    def crash_report(self, error: Exception) -> Text:
        raise NotImplementedError

    def write_to_terminal(self, sequence: str) -> None:
        if self._driver and not self.is_headless:
            self._driver.write(sequence)

    def remove_toasts(self) -> None:
        self.clear_notifications()
        self.screen.query("ToastHolder").remove()  # Clearing leaves each one's row behind.

    def _build_driver(self, *args: Any, **kwargs: Any) -> Driver:
        # The driver has no hook for either. A byte that is not UTF-8 would end the app too.
        lenient = partial(codecs.getincrementaldecoder("utf-8"), errors="ignore")
        vars(linux_driver).update(
            XTermParser=ForgivingParser, getincrementaldecoder=lambda _: lenient
        )
        driver: Any = super()._build_driver(*args, **kwargs)
        if not driver.is_headless:
            driver._file = ForgivingOutput(driver._file)
        return cast(Driver, driver)

    def _handle_exception(self, error: Exception) -> None:
        self._return_code = 1
        if self._exception is None:
            self._exception = error
            self._exception_event.set()
        self.panic(self.crash_report(error))
