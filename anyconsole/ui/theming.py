"""Theme files, and the styles that hand-drawn widgets take from them."""

from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from rich.style import Style
from textual.dom import DOMNode
from textual.theme import Theme

from anyruntime.client.system import read_toml
from anyruntime.model.errors import UsageError

SHIPPED = Path(__file__).parent.parent / "themes"
DEFAULT = "dusk"

_Hex = Annotated[str, msgspec.Meta(pattern=r"^#[0-9a-fA-F]{6}\Z")]


class Colors(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """A theme's colours, named for what they mean."""

    background: _Hex
    surface: _Hex
    selection: _Hex
    border: _Hex
    foreground: _Hex
    faint: _Hex
    accent: _Hex
    read: _Hex
    mutate: _Hex
    held: _Hex
    denied: _Hex
    error: _Hex
    ok: _Hex


class Palette:
    """A theme's colours as styles."""

    def __init__(self, colors: Colors) -> None:
        self.plain = Style(color=colors.foreground)
        self.strong = Style(color=colors.foreground, bold=True)
        self.faint = Style(color=colors.faint)
        self.guide = Style(color=colors.border)
        self.accent = Style(color=colors.accent)
        self.key = Style(color=colors.accent, bold=True)
        self.read = Style(color=colors.read)
        self.mutate = Style(color=colors.mutate, bold=True)
        self.held = Style(color=colors.held, bold=True)
        self.denied = Style(color=colors.denied)
        self.error = Style(color=colors.error)
        self.ok = Style(color=colors.ok)
        self.selected = Style(bgcolor=colors.selection)
        self.tones = {
            "plain": self.plain,
            "strong": self.strong,
            "faint": self.faint,
            "warning": Style(color=colors.held),
            "final": self.error,
            "added": self.ok,
            "removed": self.error,
        }

    def status(self, status: str) -> tuple[str, Style]:
        """A mark and a style for a run's state, so that colour is never the only sign."""
        return {
            "running": ("●", self.accent),
            "waiting": ("◆", self.held),
            "parked": ("‖", self.held),
            "ok": ("✓", self.ok),
            "error": ("✗", self.error),
            "crashed": ("!", self.error),
            "diverged": ("≠", self.denied),
        }.get(status, ("■", self.faint))


class _Theme(Theme):
    """Textual's theme, with the same colours as styles for what is drawn by hand."""

    palette: Palette


def palette_of(node: DOMNode) -> Palette:
    theme = node.app.current_theme
    assert isinstance(theme, _Theme)
    return theme.palette


class ThemeFile(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """A theme as it is written in TOML."""

    dark: bool
    colors: Colors

    def for_textual(self, name: str) -> Theme:
        colors = self.colors
        theme = _Theme(
            name,
            primary=colors.accent,
            secondary=colors.read,
            accent=colors.accent,
            warning=colors.held,
            error=colors.error,
            success=colors.ok,
            foreground=colors.foreground,
            background=colors.background,
            surface=colors.surface,
            panel=colors.surface,
            dark=self.dark,
            variables={
                "warning": colors.held,
                "error": colors.error,
                "border-blurred": colors.border,
                "text-muted": colors.faint,
                "block-cursor-background": colors.selection,
                "block-cursor-foreground": colors.foreground,
                "footer-description-foreground": colors.faint,
            },
        )
        theme.palette = Palette(colors)
        return theme


def read_theme(path: Path) -> ThemeFile:
    try:
        return msgspec.convert(read_toml(path), ThemeFile)
    except msgspec.ValidationError as error:
        raise UsageError(
            f'{path}: {error}. A theme has `dark` and every one of its [colors], as "#rrggbb".'
        ) from error


class Themes(NamedTuple):
    """The themes that could be read, and what is wrong with the rest."""

    by_name: dict[str, ThemeFile]
    faults: list[str]


def find_themes(user_folder: Path) -> Themes:
    """A user's file takes the place of a shipped one with the same name."""
    themes = Themes({}, [])
    for path in (*sorted(SHIPPED.glob("*.toml")), *sorted(user_folder.glob("*.toml"))):
        try:
            themes.by_name[path.stem] = read_theme(path)
        except UsageError as error:
            themes.faults.append(str(error))
    return themes
