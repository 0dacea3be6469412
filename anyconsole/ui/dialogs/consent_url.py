"""The consent URL with nothing around it, for terminals that refuse the clipboard."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import ModalScreen
from textual.style import Style
from textual.widgets import Static

from anyconsole.display import displayable

_ADVICE = (
    "Copied, if your terminal allows that. Otherwise click it, or hold Shift and select it; "
    "a browser drops the line breaks. Esc goes back."
)


class ConsentUrlDialog(ModalScreen[None]):
    """The URL, to click or to select."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,enter,q", "dismiss")]

    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = displayable(url)

    def compose(self) -> ComposeResult:
        yield Static(Content(self._url).stylize(Style(link=self._url)))
        yield Static(Content(_ADVICE), classes="advice")
