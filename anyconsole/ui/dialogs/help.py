"""`?`: the keys of the screen beneath, as they are bound now."""

from collections.abc import Iterable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from anyconsole.ui import drawing
from anyconsole.ui.keys import GROUPS, Keymap
from anyconsole.ui.theming import Palette
from anyconsole.ui.widgets.base import caption


class _Scroller(VerticalScroll):
    """Scrolls by the console's own keys too."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "scroll_down"),
        Binding("k", "scroll_up"),
        Binding("space", "page_down"),
    ]


class HelpDialog(ModalScreen[None]):
    """Each key, by group, with its id."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,question_mark,q", "dismiss")]

    def __init__(self, groups: Iterable[str], keymap: Keymap, palette: Palette) -> None:
        super().__init__()
        self.lines: list[Content] = []
        for group in groups:
            self.lines.append(drawing.content([(group, palette.strong)]))
            for key in GROUPS[group]:
                shown = [(f"  {keymap.shown(key.id, 3):<13}", palette.key)]
                words = [(f"{key.help:<43}", palette.plain), (key.id, palette.faint)]
                self.lines.append(drawing.content(shown + words))
            self.lines.append(Content())

    def compose(self) -> ComposeResult:
        with _Scroller(classes="dialog") as dialog:
            caption(dialog, "Keys", "remap by id under [keys] in config.toml · esc closes")
            yield Static(Content("\n").join(self.lines[:-1]))
