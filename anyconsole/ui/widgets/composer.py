"""The chat's one-line field, which keeps the lines of a paste."""

from textual import events
from textual.widgets import Input

_LINE_BREAK = "⏎"


class Composer(Input):
    """The field that a message is written in."""

    def __init__(self) -> None:
        super().__init__(id="composer", compact=True, select_on_focus=False)

    def on_paste(self, event: events.Paste) -> None:
        # Input's own handler comes next, and would drop all but the first line.
        event.text = _LINE_BREAK.join(event.text.splitlines())

    @property
    def message(self) -> str:
        return self.value.replace(_LINE_BREAK, "\n")
