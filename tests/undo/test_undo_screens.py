"""The list of writes, and undo, in the console."""

import copy
from pathlib import Path

import pytest

from anyconsole.demo.service import Service
from anyconsole.demo.stage import staged
from tests.support import control
from tests.support.agents.stand_in import StandIn, answer_of
from tests.support.console import console


@pytest.mark.long
async def test_the_demo_offers_to_undo_one_write_or_all_that_it_did(home, client):
    with Service(latency=0) as service, staged(client, service, with_consent=False) as start:
        notes = Path(start.options.workspace) / "TRIAGE.md"
        before = (copy.deepcopy(service.issues), notes.read_text())
        run = home.execute(start, control.approve).run_id
        async with console(home.places, run_id=run) as ui:
            await ui.see("Z undoes what it did")
            await ui.press("H")
            await ui.see("Edit TRIAGE.md", "Label acme/widgets#31 bug", "by command")
            await ui.press("/")
            await ui.type("state:x")
            await ui.press("enter")
            await ui.hear("state:x is no filter")
            await ui.press("/")
            await ui.type("action:*update since:1h")
            await ui.press("enter")
            await ui.be_at("Close acme/widgets#35")
            await ui.press("Z")
            await ui.see("Held ·", '"open"')
            await ui.decide("y")
            await ui.see("✓ ok")
            assert service.issues[35]["state"] == "open" and service.issues[35]["labels"]

            await ui.press("escape", "escape")
            await ui.see("Z undoes what it did")
            await ui.press("Z")
            await ui.until(home.pending)

            def approve_the_rest():
                for hold in home.pending():
                    control.approve(home.store, hold)
                return not home.find().is_live

            await ui.until(approve_the_rest)
        assert (service.issues, notes.read_text()) == before


@pytest.mark.long
async def test_a_doubtful_step_starts_unticked_and_a_step_goes_out_with_the_one_it_needs(
    home, undo
):
    home.allow("sh.run", "fs.*")
    agent = StandIn(home)
    for text, in_background in (("1", False), ("2", True)):
        hook = agent.ask("Bash", {"command": "make", "run_in_background": in_background})
        assert answer_of(hook)["permissionDecision"] == "allow"
        home.write("built", text)
        agent.send("PostToolUse", **hook.use, tool_response={})
    home.write("mine", "by hand")
    agent.end()
    async with console(home.places, run_id=undo("last", dry_run=True).run_id) as ui:
        await ui.see("L review")
        await ui.press("L")
        await ui.see("Plan · 2 of 3 writes", "Left out at first", "[ ] #8  Remove mine")
        assert "#-" not in ui.text
        await ui.press("t", "j", "t")
        await ui.see("Plan · 1 of 3 writes", "needs #16")
        await ui.send_plan()
    assert Path("built").read_text() == "2" and not Path("mine").exists()
