import json

import pytest
from click.testing import CliRunner

from anyconsole.cli.doctor import doctor_command
from tests.support.keyrings import Locked, Memory


def findings(home, code=0, **env):
    done = home.cli("doctor", "--json", env=env)
    assert done.returncode == code, done.stderr
    return {row["check"]: (row["status"], row["detail"]) for row in json.loads(done.stdout)}


@pytest.mark.long
def test_a_missing_keyring_or_browser_is_a_warning_with_its_fix(home):
    found = findings(home, BROWSER="", DISPLAY="", WAYLAND_DISPLAY="", PATH="")
    assert found["keyring"][0] == "warning" and "gnome-keyring" in found["keyring"][1]
    assert found["browser"][0] == "warning" and "$BROWSER" in found["browser"][1]
    assert {found[check][0] for check in ("interpreter", "store", "config", "policy")} == {"ok"}
    assert findings(home)["browser"] == ("ok", "true")


@pytest.mark.parametrize(
    "backend, line", [(Memory, "✓ keyring      answers"), (Locked, "! keyring      The keyring is")]
)
def test_it_asks_the_keyring(home, use_keyring, backend, line):
    use_keyring(backend())
    assert line in CliRunner().invoke(doctor_command).output


def test_it_names_every_broken_file_in_one_go(home):
    home.config('[keys]\napprove = "enter"')
    home.policy('[[rule]]\naction = "*"\ndecision = "maybe"')
    for folder in (home.places.tools, home.places.themes):
        folder.mkdir()
        (folder / "mine.toml").write_text("colour = 1")
    home.places.store.write_text("not a database, though long enough to be read as one" * 20)
    found = findings(home, code=1)
    expected = {
        "config": ("error", "Enter never decides"),
        "policy": ("error", "policy.toml"),
        "catalogs": ("error", "mine.toml"),
        "themes": ("warning", "mine.toml"),
        "store": ("error", "move it aside"),
    }
    for check, (status, words) in expected.items():
        assert found[check][0] == status and words in found[check][1], found[check]


def test_it_finds_damage_inside_a_store_that_opens(home):
    home.value("for n in range(300): print('line', n)")
    home.store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with home.places.store.open("r+b") as file:
        file.seek(-4096, 2)
        file.write(b"\xff" * 4096)
    status, detail = findings(home, code=1)["store"]
    assert status == "error" and "is damaged" in detail
