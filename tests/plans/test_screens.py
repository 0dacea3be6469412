"""Plans, unsent writes, twins and policy trials, in the console."""

from tests.support.console import WIDE, console
from tests.support.steps import approve, deny, in_turn, paths, program


def posts(server, *names):
    return program("for name in NAMES: attempt(http.post, U + name)", U=server.url, NAMES=names)


async def test_a_plan_is_reviewed_trimmed_and_approved_once(home, server):
    dry = home.run(posts(server, "/a", "/b", "/None"), dry_run=True)
    async with console(home.places, run_id=dry.run_id) as ui:
        await ui.see("L plan")
        await ui.press("L", "y")
        await ui.see("Plan · 3 of 3 writes", f"{server.url}/a", "may differ", "rests on assumed")
        await ui.press("j", "J", "J", "K", "t")
        await ui.see("Plan · 2 of 3 writes", f"{server.url}/b", "left out", "y apply 2")
        await ui.decide("enter")
        assert home.find().id == dry.run_id
        await ui.decide("y")
        await ui.see("✓ ok", "left out of the plan")
    assert paths(server.writes) == ["/a", "/None"]


async def test_an_approved_write_stays_in_the_inbox_and_its_twin_hears_of_it(home, server):
    first, second = (home.run(posts(server, "/a")).run_id for _ in "12")
    async with console(home.places, size=WIDE) as ui:
        await ui.press("i")
        await ui.see(f"{second} holds this same write.")
        approve(home.store, home.pending()[1])
        await ui.see("approved and not yet sent.", "approved, not sent", "inbox 1 · 1 to send")
        await ui.press("j")
        await ui.see("Approved · http.post", "R resume")
        await ui.decide("n")
        await ui.press("R")
        await ui.see("✓ ok")
        await ui.press("escape")
        await ui.see(f"{second} sent this same write at #4", first)
        assert "to send" not in ui.text and len(server.writes) == 1


async def test_a_pattern_counts_the_past_and_a_draft_is_tried_on_it(home, server):
    past = posts(server, "/issues/1", "/issues/2", "/other")
    home.run(past, in_turn(approve, deny, approve))
    home.write("draft.toml", '[[rule]]\naction = "http.post"\ndecision = "allow"')
    parked = home.run(posts(server, "/issues/3"))
    async with console(home.places, run_id=parked.run_id) as ui:
        await ui.see("Held")
        await ui.decide("a")
        await ui.see("It would have covered 2 past calls. You denied 1 of them.")
        await ui.type("!")
        await ui.lose("It would have covered")
        await ui.press("escape")
        await ui.lose("Allow a pattern")
        await ui.press("ctrl+y")
        await ui.see("Policy file to try")
        await ui.type("draft.toml")
        await ui.press("enter")
        await ui.see("3 of", "draft.toml #1")
        assert "/issues/2" in ui.selected and "you denied it" in ui.selected
        await ui.press("enter")
        await ui.be_at("denied")
