"""`?`: the keys of the screen beneath, as they are bound now."""

from collections.abc import Mapping
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from anyconsole.ui import drawing
from anyconsole.ui.keys import KeyBinding, Keymap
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

    def __init__(
        self, groups: Mapping[str, list[KeyBinding]], keymap: Keymap, palette: Palette
    ) -> None:
        super().__init__()
        self.lines: list[Content] = []
        for group, keys in groups.items():
            self.lines.append(drawing.content([(group, palette.strong)]))
            for key in keys:
                names = keymap.shown(key.id, 3)
                names = names if len(names) <= 12 else keymap.shown(key.id, 2)
                shown = [(f"  {names:<12} ", palette.key)]
                words = [(f"{key.help:<41} ", palette.plain), (key.id, palette.faint)]
                self.lines.append(drawing.content(shown + words))
            self.lines.append(Content())

    def compose(self) -> ComposeResult:
        with _Scroller(classes="dialog") as dialog:
            caption(dialog, "Keys", "remap by id under [keys] in config.toml · esc closes")
            yield Static(Content("\n").join(self.lines[:-1]))
