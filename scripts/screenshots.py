"""Regenerate screenshots/ by driving the real app through real runs, in a throwaway home."""

import asyncio
import os
import re
import tempfile
from pathlib import Path

from anyconsole.demo.service import Service
from anyconsole.demo.stage import staged
from anyruntime.client import Client
from tests.support import agents, control
from tests.support.console import NARROW, Driver, console
from tests.support.home import Home, eventually
from tests.support.providers import Anthropic, Turn
from tests.support.server import Server

FOLDER = Path(__file__).resolve().parent.parent / "screenshots"
SIZE = (132, 34)


async def save(ui: Driver, name: str) -> None:
    if "┏━" in ui.text or "╔═" in ui.text:
        await ui.read()
    ui.app.clear_notifications()
    await ui.pilot.pause(0.3)
    assert tempfile.gettempdir() not in ui.text, ui.text
    picture = ui.app.export_screenshot(title="anyconsole")
    # Looking at a picture should fetch nothing.
    picture = re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)
    picture = picture.replace("<svg ", '<svg xml:space="preserve" ', 1)
    (FOLDER / f"{name}.svg").write_text(picture, encoding="utf-8")


async def demo(home: Home) -> None:
    with Service() as service, staged(Client(home.places), service, with_consent=True) as start:
        async with console(home.places, start, size=SIZE) as ui:
            await ui.see("Held")
            await ui.decide("a")
            await ui.see("Allow a pattern")
            await ui.press("ctrl+s")
            await ui.see("Held · tracker.issues_comment")
            await save(ui, "approval")
            await ui.decide("y")
            await ui.see("Held · tracker.issues_update")
            await ui.read()
            await ui.type("rit also reports lost data")
            await ui.press("enter")
            await ui.see("-Nothing yet.")
            await save(ui, "diff")
            await ui.decide("y")
            await ui.see("Consent ·")
            await save(ui, "consent")
            await ui.decide("y")
            await ui.see("Triage is done")
            await ui.decide("y")
            await ui.see("✓ ok")
            await save(ui, "receipt")


async def chat(home: Home) -> None:
    """The model's words are scripted. Everything that they cause is real."""
    home.write("total.py", "def total(prices):\n    return sum(prices[1:])\n")
    check = "from total import total\n\nprint('1 + 2 gives', total([1, 2]))\n"
    check += "exit(total([1, 2]) != 3)\n"
    home.write("check.py", check)
    home.policy(
        '[[rule]]\naction = "sh.run"\ndecision = "allow"\nwhen.argv.eq = ["python3", "check.py"]'
    )
    look = 'result = sh("python3 check.py")\nprint(result.code)\nsource = fs.read("total.py")'
    cause = "`total` slices its list, so it **skips the first price**."
    with Server() as server:
        provider = Anthropic(server).script(
            Turn("I'll run the check and read the code.", look),
            Turn(cause, 'fs.edit("total.py", "prices[1:]", "prices")'),
        )
        start = provider.plan(home, "Fix the failing check", {"interactive": True}, shell=True)
        async with console(home.places, start, size=SIZE) as ui:
            await ui.see("Held · fs.edit")
            await save(ui, "chat")


async def runs(home: Home) -> None:
    home.replay(home.store.execute("SELECT id FROM runs ORDER BY no").fetchone()[0])
    async with console(home.places, size=NARROW) as ui:
        ui.app.choose_theme("paper")
        await ui.see("2 runs", "+1 replay")
        await ui.press("j")
        await save(ui, "runs")


async def wrap(home: Home) -> None:
    """Claude Code itself, with a scripted model."""
    assert agents.has_only_loopback(), "`make screenshots` takes the network away"
    total, check = (str(home.workspace / name) for name in ("total.py", "check.py"))
    search = {"description": "Find the callers", "subagent_type": "Explore", "prompt": "callers"}
    fix = {"file_path": total, "old_string": "prices[1:]", "new_string": "prices"}
    script = {
        "Fix the failing check": [
            [("Bash", {"command": "python3 check.py"})],
            [("Agent", {**search, "run_in_background": False})],
            [("Read", {"file_path": total})],
            [("Bash", {"command": "rm check.py"})],
            [("Edit", fix)],
        ],
        "callers": [[("Bash", {"command": "ls"})], [("Read", {"file_path": check})]],
    }
    with Server() as server:
        agents.Model(server, script)
        variables = agents.fresh_environment(home.workspace.parent / "user", server)
        policy = FOLDER.parent / "examples" / "read-only-commands.toml"
        claude = home.start(
            *("wrap", "claude", "--policy", policy, "--", "-p", "Fix the failing check"),
            *("--permission-mode", "default"),
            env={**variables, "ANYCONSOLE_HOME": os.environ["ANYCONSOLE_HOME"]},
        )
        run = eventually(lambda: (last := home.find()).program == "claude" and last)
        hold = eventually(lambda: [it for it in home.pending() if it.run == run.id])[0]
        control.deny(home.store, hold, "keep the check")
        async with console(home.places, run_id=run.id, size=(96, 24)) as ui:
            await ui.see("Held · fs.edit")
            await save(ui, "wrap")
        claude.terminate()
        claude.wait()


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(ANYCONSOLE_HOME=f"{folder}/home", no_proxy="127.0.0.1")
        workspace = Path(folder, "shop")
        workspace.mkdir()
        os.chdir(workspace)
        with Home(workspace) as home:
            for scene in (demo, chat, runs, wrap):
                await scene(home)


if __name__ == "__main__":
    asyncio.run(main())
