import pytest
from rich.cells import cell_len
from textual.color import Color

from anyconsole.ui import theming
from anyconsole.ui.app import ConsoleApp
from anyconsole.ui.keys import GROUPS, SCREEN_GROUPS, Keymap, keys_in
from anyconsole.ui.screens.page import Page
from anyruntime.client import Client
from anyruntime.model.errors import UsageError
from tests.support.console import WIDE, console


def descendants(cls):
    return [each for child in cls.__subclasses__() for each in (child, *descendants(child))]


async def test_every_key_has_its_action_on_every_screen_that_binds_it(home):
    home.value("pass", dry_run=True)
    run = home.find()
    screens = descendants(Page)
    assert {screen.KIND for screen in screens} == set(SCREEN_GROUPS)
    async with console(home.places) as ui:
        for screen in screens:
            runs = {"run": [run], "compare": [run, run]}.get(screen.KIND, [])
            runs = [ui.app.client.plans.of(run), (), {}] if screen.KIND == "plan" else runs
            page = screen(ui.app.session, *runs)
            for key in keys_in(SCREEN_GROUPS[screen.KIND]):
                assert callable(page.handler_of(key.id)), (screen, key.id)


def test_the_manual_lists_every_key(pytestconfig):
    manual = (pytestconfig.rootpath / "docs/reference/console.md").read_text()
    for key in keys_in(GROUPS):
        keys = " ".join(f"`{name}`" for name in key.keys.split(","))
        assert f"| {keys} | {key.help} | `{key.id}` |" in manual


async def test_a_remapped_key_decides_and_the_card_and_help_say_so(home, running):
    home.config('[keys]\napprove = "Y"')
    async with running("config.set('a', 1)", size=WIDE) as ui:
        await ui.see("Y approve")
        await ui.press("?")
        await ui.see("Y            Approve", "Next write")
        await ui.press("escape")
        await ui.decide("y")
        assert home.pending()
        await ui.decide("Y")
        await ui.see("✓ ok")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"aprove": "Y"}, "no key has this id"),
        ({"approve": "enter"}, "Enter never"),
        ({"approve": "j"}, "approve and down: both use 'j'"),
        ({"approve": "yes"}, "not a key"),
        ({"approve": ""}, "not a key"),
    ],
)
def test_a_bad_keymap_names_its_fault(keys, cause):
    with pytest.raises(UsageError, match=cause):
        Keymap(keys)


async def test_the_palette_runs_commands_but_offers_no_decision(running):
    async with running("config.set('a', 1)") as ui:
        await ui.see("Held")
        titles = [command.title for command in ui.app.get_system_commands(ui.app.screen)]
        assert not any("Approve" in title or "Allow" in title for title in titles)
        await ui.press(":")
        await ui.see("Search for commands")
        await ui.type("inbox")
        await ui.until(lambda: "Inbox: every" in ui.text and "Accounts" not in ui.text)
        await ui.press("enter")
        await ui.see("─ Inbox ─")


async def test_a_users_theme_is_found_and_remembered_and_a_broken_one_is_named(home):
    home.places.themes.mkdir()
    shipped = (theming.SHIPPED / "paper.toml").read_text()
    saved_on_windows = "\ufeff" + shipped.replace("#fbfaf7", "#fefefe").replace("\n", "\r\n")
    (home.places.themes / "mine.toml").write_text(saved_on_windows)
    (home.places.themes / "broken.toml").write_text(shipped.replace("#fbfaf7", "white"))
    async with console(home.places) as ui:
        await ui.hear("broken.toml")
        await ui.hear("$.colors.background")
        while ui.app.theme != "mine":
            await ui.press("T")
    assert ConsoleApp(Client(home.places)).current_theme.background == "#fefefe"


def luminance(color):
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in color.normalized]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("name", ["contrast", "dusk", "ember", "paper", "signal"])
def test_shipped_themes_meet_wcag_contrast(name):
    colors = theming.read_theme(theming.SHIPPED / f"{name}.toml").colors
    for ground in ("background", "surface", "selection"):
        for ink in (
            "foreground",
            "faint",
            "accent",
            "read",
            "mutate",
            "held",
            "denied",
            "error",
            "ok",
        ):
            dark, light = sorted(luminance(Color.parse(getattr(colors, c))) for c in (ground, ink))
            assert (light + 0.05) / (dark + 0.05) >= (6.5 if name == "contrast" else 4.5), (
                ink,
                ground,
            )


async def test_no_color_leaves_no_hue_and_every_mark(running, server, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with running(f"http.get('{server.url}')\nhttp.post('{server.url}')") as ui:
        await ui.see("Held")
        await ui.press("k")
        await ui.see("○ GET", "Held", "▌")
        colors = {s.style.color for strip in ui.strips for s in strip if s.style and s.style.color}
        assert all(len(set(color.get_truecolor())) == 1 for color in colors)


@pytest.mark.parametrize("size", [(80, 24), (81, 24), WIDE, (40, 10)])
async def test_wide_characters_keep_every_line_in_its_frame(running, size):
    text = "日本語のテキスト🎉é" * 20
    source = (
        f"bao.status('{text}')\nwith span('{text}'):\n print('{text}')\n config.set('k', '{text}')"
    )
    async with running(source, size=size) as ui:
        await ui.see("y approve")
        assert {cell_len(strip.text) for strip in ui.strips} == {size[0]}
