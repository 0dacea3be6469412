"""Every use of a name that Textual keeps private. A test checks each one against an upgrade."""

from typing import Any, cast

from rich.text import Text
from textual.app import App
from textual.driver import Driver
from textual.keys import _character_to_key
from textual.screen import Screen

from anyconsole.ui.terminal import ForgivingOutput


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
