"""What any install must do. `make install-matrix` points these at commands outside the checkout."""

from pathlib import Path

import pytest

from tests.support.home import COMMAND
from tests.support.providers import Anthropic, Turn
from tests.support.tmux import Tmux

ROOT = Path(__file__).parents[2]


def test_the_demo_runs_and_replays(home):
    value = home.json("demo", "--on-ask", "deny")["value"]
    assert value == home.json("replay", "last")["value"] == {"issues": 5, "labelled": 0}


def test_the_themes_and_catalogs_ship(home):
    found = {row["check"]: row["detail"] for row in home.json("doctor", "--json")}
    assert found["themes"].split(", ") == sorted(path.stem for path in ROOT.glob("themes/*.toml"))
    assert found["catalogs"] == "calendar, github, gmail, slack"
    assert "google" in home.cli("auth", "connect", "nobody").stderr


def test_the_bundled_programs_ship(home, server):
    cell = 'import bs4\nprint(use("anyconsole:memory@v1").search("tea"), 6 * 7)'
    provider = Anthropic(server).script(Turn("", cell), "Done.")
    assert home.json("chat", "work it out", *provider.flags)["value"] == "Done."
    assert "[] 42" in provider.heard()


def test_the_console_holds_a_write_until_y(home, server):
    server.routes["/todos"] = [{"id": 1, "title": "Renew it", "overdue": True}]
    agent = home.write("agent.py", (ROOT / "examples" / "agent.py").read_text())
    with Tmux([*COMMAND, "run", agent, "--args", f'{{"url": "{server.url}"}}']) as terminal:
        terminal.wait_for("y approve")
        assert not server.writes
        terminal.press("y")
        terminal.wait_for("✓ ok")
    assert len(server.writes) == 1


def test_the_cage_is_shut(home, server, monkeypatch):
    monkeypatch.setenv("CANARY", "host-only")
    secret = home.write("secret.txt", "host-only")
    home.write(
        "escape.py",
        f"""
        def main():
            wrap = next(c for c in object.__subclasses__() if c.__name__ == "_wrap_close")
            os = wrap.__init__.__globals__
            attempts = (
                lambda: open({str(secret)!r}).read(),
                lambda: os["listdir"]("/"),
                lambda: os["system"]("touch escaped"),
                lambda: os["environ"]["CANARY"],
                lambda: __import__("socket").create_connection({server.server_address!r}),
            )
            return [outcome(attempt) for attempt in attempts]

        def outcome(attempt):
            try:
                return repr(attempt())
            except Exception:
                return "refused"
        """,
    )
    assert home.json("run", "escape.py")["value"] == ["refused"] * 5
    assert not server.hits and not (home.workspace / "escaped").exists()


def test_a_traceback_of_the_installed_command_would_be_noticed(home, tmp_path):
    (tmp_path / "sqlite3.py").write_text("raise RuntimeError('a broken install')")
    with pytest.raises(AssertionError, match="a broken install"):
        home.cli("trace", "ls", env={"PYTHONPATH": str(tmp_path)})
