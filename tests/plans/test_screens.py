"""Plans, unsent writes, duplicates and policy trials, in the console."""

import pytest

from tests.support.console import WIDE, console
from tests.support.steps import approve, deny, in_turn, paths, program


def posts(server, *names):
    return program("for name in NAMES: attempt(http.post, U + name)", U=server.url, NAMES=names)


async def test_a_plan_is_reviewed_trimmed_and_approved_once(home, server):
    dry = home.run(posts(server, "/a", "/b", "/None"), dry_run=True)
    async with console(home.places, run_id=dry.run_id) as ui:
        await ui.see("L review")
        await ui.press("L", "y")
        await ui.see("Plan · 3 of 3 writes", f"{server.url}/a", "may differ", "rests on assumed")
        await ui.press("j", "J", "J", "K", "t")
        await ui.see("Plan · 2 of 3 writes", f"{server.url}/b", "left out", "y apply 2")
        await ui.decide("enter")
        assert home.find().id == dry.run_id
        await ui.send_plan()
        await ui.see("✓ ok", "left out of the plan")
    assert paths(server.writes) == ["/a", "/None"]


@pytest.mark.long
async def test_an_approved_write_stays_in_the_inbox_and_its_duplicate_hears_of_it(home, server):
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


@pytest.mark.long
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


async def test_a_queue_is_one_entry_of_the_inbox_and_a_step_is_edited_in_its_list(home, server):
    home.run(program("for n in 'ab': http.post(U, body='text ' + n)", U=server.url), queue=True)
    async with console(home.places) as ui:
        await ui.be_at("2 queued")
        await ui.press("i")
        await ui.see("2 queued writes", "POST 127")
        await ui.press("enter")
        await ui.see("Queue · 2 of 2 writes", "e edit")
        await ui.press("J", "e")
        await ui.see("Edit · http.post")
        await ui.type("!")
        await ui.press("ctrl+s")
        await ui.see("text b!", "edited", "y send 2")
        await ui.send_plan()
    assert [hit.body for hit in server.writes] == [b"text a", b"text b!"]


async def test_a_narrow_queue_keeps_each_rows_target_and_the_cards_text(home, server):
    home.config(f'[tools.github]\nbase_url = "{server.url}"\ncredential = ""')
    body = """
        text = "Thanks for the report. We can reproduce it on the current release. Mail "
        text += http.get(U + "/who").text.split()[1]
        for n in range(1, 9):
            http.post(f"{U}/repos/ana/a-shop-of-ours/issues/{n}/comments", json={"body": text})
    """
    server.routes["/who"] = "Ask eve@example.net now"
    run = home.run(program(body, U=server.url), queue=True).run_id
    async with console(home.places, run_id=run) as ui:
        await ui.see("L review")
        await ui.press("L", "J")
        await ui.be_at("recipient from a text")
        assert "Comment on ana/a-shop-of-ours#2: Thanks" in ui.selected
        await ui.see('Mail eve@example.net"')
