"""What the console and the commands say of a wrapped agent's run."""

import pytest

from tests.support.agents.stand_in import StandIn, answer_of
from tests.support.console import console


@pytest.mark.long
async def test_failed_commands_are_errors_and_the_edits_can_be_undone(home):
    home.allow("sh.run")
    agent = StandIn(home)
    for command in ("make one", "touch made", "make two"):
        answer_of(hook := agent.ask("Bash", {"command": command}))
        if command == "touch made":
            made = home.write("made", "")
            agent.send("PostToolUse", **hook.use, tool_response={"stdout": ""})
        else:
            agent.send("PostToolUseFailure", **hook.use, error="Exit code 2\nno rule")
    async with console(home.places, run_id=home.find().id) as ui:
        assert "Z undo" not in await ui.see("make two")
        await ui.press("Z")
        await ui.hear("it is still running")
    agent.end()
    assert "No call to a model is on its record" in home.cli("trace", "stats", "last").stdout
    async with console(home.places, run_id=home.find().id) as ui:
        await ui.see("make two")
        await ui.press("g")
        for key, command in (("x", "make two"), ("X", "make one")):
            await ui.press(key)
            await ui.be_at(command)
        await ui.press("Z")
        await ui.see("Held", "made")
        await ui.decide("y")
        await ui.until(lambda: not made.exists())
