import json
import os
import re
import threading
import time

import pytest

from anyconsole.ui import session
from anyconsole.ui.screens.run import RunScreen
from anyconsole.ui.widgets.hold_card import HoldCard
from tests.support import control
from tests.support.console import console
from tests.support.server import DROP


def posts(server, *paths):
    return f"""
for path in {paths!r}:
    try:
        http.post("{server.url}" + path, json={{"text": "hello"}})
    except EffectError as error:
        print(error)
"""


async def test_nothing_is_sent_before_y_and_one_write_after(home, server, running):
    async with running(posts(server, "/send")) as ui:
        await ui.see("Held · http.post", f"{server.url}/send", 'text: "hello"', "inbox 1")
        assert ui.app.focused is ui.app.screen.tree_view
        await ui.decide("enter")
        await ui.press("escape")
        assert not server.hits
        await ui.decide("y")
        await ui.see("✓ ok", "approved 200", "inbox 0")
    assert [hit.json() for hit in server.hits] == [{"text": "hello"}]


async def test_a_denial_and_its_reason_reach_the_program(home, server, running):
    async with running(posts(server, "/a", "/b")) as ui:
        await ui.see("Held", "/a")
        await ui.decide("n")
        await ui.see("Held", "/b")
        await ui.read()
        await ui.type("rwrong day, sorry")
        await ui.press("enter")
        await ui.see("✓ ok")
    assert [record["error"]["message"] for record in home.effects("http")] == [
        "http.post was denied",
        "http.post was denied: wrong day, sorry",
    ]
    assert not server.hits


async def test_typing_as_a_hold_arrives_approves_nothing(home, server, running):
    async with running("mailbox.drain(wait=True)" + posts(server, "/send")) as ui:
        await ui.see("Nothing but upkeep")
        await ui.press("/")
        control.send(home.store, home.find(), "go")
        await ui.see("Held", "esc, then")
        await ui.read()
        await ui.type("yay")
        await ui.see(" yay")
        await ui.press("enter")
        await ui.see("Matches for yay")
        await ui.press("j", "y", "y", "enter")
        await ui.settle()
        assert len(home.pending()) == 1
    assert not server.hits


async def test_a_key_pressed_before_the_card_was_shown_does_not_answer_it(home, server, running):
    before = time.monotonic()
    async with running(posts(server, "/send")) as ui:
        await ui.see("Held")
        await ui.read()
        await ui.press("y", times=[before])
        await ui.settle()
        assert len(home.pending()) == 1


async def test_a_key_that_is_held_down_approves_one_write(home, server, running):
    async with running(posts(server, "/a", "/b")) as ui:
        await ui.see("Held", "/a")
        await ui.decide("y")
        await ui.see("approved", "Held", "/b")
        await ui.read()
        # A keyboard's first repeat comes late enough for the second card to have armed.
        now = time.monotonic()
        ui.app.session.key_timing.note("y", now - 0.66)
        await ui.press(*"yyyyy", times=[now + index * 0.03 for index in range(5)])
        await ui.settle()
        assert [hit.path for hit in server.hits] == ["/a"]
        await ui.decide("y")
        await ui.see("✓ ok")
    assert [hit.path for hit in server.hits] == ["/a", "/b"]


async def test_leaving_parks_the_run_and_approving_it_later_resumes_it(home, server, running):
    async with running(posts(server, "/send")) as ui:
        await ui.see("Held")
        await ui.press("q")
    assert (home.find().status, len(home.pending()), server.hits) == ("parked", 1, [])
    async with console(home.places, run_id=home.find().id) as ui:
        await ui.see("‖ parked", "Held")
        await ui.decide("y")
        await ui.see("✓ ok")
    assert len(server.hits) == 1


async def test_a_card_decided_in_another_terminal_vanishes(home, server, running):
    async with running(posts(server, "/send")) as ui:
        await ui.see("Held")
        control.deny(home.store, home.pending()[0])
        await ui.lose("Held")
        await ui.press("y")
        await ui.see("✓ ok", "denied")
    assert not server.hits


async def test_padding_is_counted_and_the_tail_stays_in_sight(running):
    source = 'sh("echo ok" + " " * 300 + "\\n" * 60 + "touch TAIL")'
    async with running(source, shell=True) as ui:
        await ui.see("echo ok‹300 spaces›", "‹59 blank lines›", "touch TAIL")
        # Where the folder's name wraps depends on the machine.
        assert os.getcwd() in re.sub(r"[\s║│↪]", "", ui.text)


async def test_lines_that_do_not_fit_are_counted_beside_the_keys(running):
    source = 'sh("".join(f"echo line-{n}\\n" for n in range(60)) + "touch TAIL")'
    async with running(source, shell=True) as ui:
        await ui.see("touch TAIL")
        await ui.read()
        screen = await ui.see("touch TAIL", "unseen")
        unseen = int(re.search(r"y approve.* (\d+) lines unseen", screen)[1])
        assert unseen == 60 - screen.count("echo line-")
        for number in range(60):
            if f"line-{number} " not in ui.text:
                await ui.press("]")
                await ui.see(f"line-{number} ")


@pytest.mark.parametrize(
    ("hostile", "shown"),
    [
        ("a\x1b[2K\r\u202e\u200bz", r"a\x1b[2K\r\u202e\u200bz"),
        ("[/ [b [a=1,b=2] [@click=app.quit]x[/]", "[/ [b [a=1,b=2] [@click=app.quit]x[/]"),
    ],
)
async def test_hostile_text_is_shown_literally_and_sent_unchanged(server, running, hostile, shown):
    server.routes["/in"] = hostile
    source = f"""
    text = http.get("{server.url}/in").text
    bao.status(text)
    with span(text):
        print(text)
        http.post("{server.url}/out", body=text)
    """
    async with running(source, size=(200, 45)) as ui:
        await ui.see(f"body     {shown}", f"why      {shown}", f"▾ {shown}", f"› {shown}")
        assert ui.text.splitlines()[1].strip() == shown
        await ui.press(".", "k", "k")
        await ui.see(f"#6 {shown}")
        await ui.press("k", "k")
        await ui.see("Response 200", f"   {shown}")
        ui.app.session.complain(hostile)
        await ui.until(lambda: ui.text.count(shown) >= 8)
        assert not re.search("[\x1b\r\u202e\u200b]", ui.text)
        await ui.decide("y")
        await ui.see("✓ ok")
    assert server.writes[0].body.decode() == hostile


async def test_an_edit_is_shown_on_the_card_before_it_is_sent(home, server, running):
    async with running(posts(server, "/send")) as ui:
        await ui.see("Held")
        await ui.decide("e")
        await ui.see("Edit · http.post")
        await ui.type(", Zoë")
        await ui.press("ctrl+s")
        await ui.see("Edited · http.post", "hello, Zoë")
        assert not server.hits
        await ui.decide("y")
        await ui.see("✓ ok", "edited 200")
    assert server.hits[0].json() == {"text": "hello, Zoë"}
    assert home.effects("http")[0]["input"]["json"] == {"text": "hello"}


async def test_an_edit_that_is_broken_or_denied_keeps_its_text(home, server, running):
    home.policy('[[rule]]\naction = "http.post"\nwhen.path.eq = "/admin"\ndecision = "deny"')
    async with running(posts(server, "/send")) as ui:
        await ui.see("Held")
        await ui.decide("e")
        await ui.see("Edit ·")
        await ui.press('"', "ctrl+s")
        await ui.see("not valid JSON", 'hello""')
        ui.app.screen.area.text = json.dumps({"url": f"{server.url}/admin"})
        await ui.press("ctrl+s")
        await ui.see("the edit was not accepted")
        await ui.press("escape")
        await ui.see("Held · http.post", "/send")
    assert not server.hits


@pytest.mark.long
async def test_one_pattern_answers_thirty_writes_and_no_others(home, server, running):
    source = f"""
    for n in range(30):
        http.post(f"{server.url}/repos/o/r/issues/{{n}}/labels")
    http.post("{server.url}/repos/o/other/issues/1/labels")
    http.delete("{server.url}/repos/o/r/issues/1/labels")
    """
    async with running(source) as ui:
        await ui.see("Held")
        await ui.decide("a")
        await ui.see('glob = "/repos/o/r/issues/*/labels"')
        await ui.press("ctrl+s")
        await ui.see("Held", "/o/other/", "this run's rule")
        assert len(server.hits) == 30
        await ui.decide("y")
        await ui.see("Held · http.delete")
        await ui.decide("y")
        await ui.see("✓ ok")
    deciders = [record["meta"]["approval"]["by"] for record in home.effects("http")]
    assert deciders == ["user", *["rule"] * 29, "user", "user"]
    assert not home.places.policy_file.exists()


async def test_a_saved_pattern_keeps_the_users_comments(home, server, running):
    home.policy("# mine\n")
    async with running(posts(server, "/send")) as ui:
        await ui.see("Held")
        await ui.decide("a")
        await ui.see("Allow a pattern")
        await ui.press("ctrl+t")
        await ui.see("✓ ok")
    assert home.places.policy_file.read_text().startswith("# mine\n")
    assert (home.run(posts(server, "/send")).status, len(server.hits)) == ("ok", 2)


async def test_a_batch_is_one_list_with_items_to_leave_out(home, server, running):
    payloads = [{"url": f"{server.url}/{name}"} for name in "abc"]
    async with running(f"effect('batch', {{'name': 'http.post', 'payloads': {payloads}}})") as ui:
        await ui.see("a batch of 3", "approve 3")
        await ui.press("J", "t")
        await ui.see("2. http.post (left out)", "approve 2")
        await ui.decide("y")
        await ui.see("✓ ok")
    assert [hit.path for hit in server.hits] == ["/a", "/c"]
    assert home.effects("http")[1]["error"]["type"] == "approval_denied"


async def test_a_file_write_is_a_diff_with_the_raw_payload_a_key_away(home, running):
    home.write("notes.txt", "old\n")
    async with running("fs.write('notes.txt', 'new\\n')", shell=True) as ui:
        await ui.see("-old", "+new")
        await ui.press("v")
        await ui.see('"content": "new\\n"')
        home.write("notes.txt", "changed meanwhile\n")
        await ui.decide("y")
        await ui.see("approval_stale")
    assert (home.workspace / "notes.txt").read_text() == "changed meanwhile\n"


async def test_the_retry_of_an_uncertain_write_says_so(home, server, running):
    home.allow("http.post")
    server.routes["/send"] = DROP
    async with running(posts(server, "/send", "/send")) as ui:
        await ui.see("outcome unknown", "Held", "is uncertain")
    assert len(server.hits) == 1


@pytest.mark.long
async def test_a_write_stopped_in_flight_can_be_marked_done(home, server, running):
    home.allow("http.post")
    server.routes["/send"] = server.stall
    async with running(posts(server, "/send") + "print('after')") as ui:
        await ui.until(lambda: server.hits)
        await ui.see("● running", "under way: POST")
        await ui.press("s")
        await ui.see("■ interrupted", "unknown  POST")
        await ui.press("R")
        await ui.see("Outcome unknown", "y send again  d mark done  n fail")
        await ui.decide("d")
        await ui.see("✓ ok", "marked done", "~› after")
    assert len(server.hits) == 1


async def test_the_inbox_holds_every_runs_cards(home, server):
    first, second = (home.run(posts(server, path)).run_id for path in ("/first", "/second"))
    async with console(home.places) as ui:
        await ui.see("inbox 2")
        await ui.press("i")
        await ui.see("Held", f"{server.url}/first")
        await ui.press("j")
        await ui.see(f"{server.url}/second")
        await ui.decide("y")
        await ui.see("inbox 1", f"{server.url}/first")
        await ui.until(lambda: home.find(second).status == "ok")
        await ui.press("enter")
        await ui.see(first)
        assert isinstance(ui.app.screen, RunScreen)
    assert [hit.path for hit in server.hits] == ["/second"]


@pytest.mark.parametrize("key", ["y", "n"])
async def test_the_inboxs_cursor_stays_with_the_run_that_was_answered(home, server, key):
    may_go_on = threading.Event()
    server.routes["/slow"] = lambda hit: may_go_on.wait(60) and {}
    home.run(posts(server, "/other"))
    slow = f"http.get('{server.url}/slow')"
    answered = home.run(posts(server, "/one") + slow + posts(server, "/two")).run_id
    async with console(home.places) as ui:
        await ui.press("i")
        await ui.see(f"{server.url}/other")
        await ui.press("j")
        await ui.see(f"{server.url}/one")
        await ui.decide(key)
        await ui.be_at("Its next hold will stand here")
        await ui.decide("y")
        await ui.settle()
        may_go_on.set()
        await ui.see(f"{server.url}/two")
        await ui.decide("y")
        await ui.until(lambda: home.find(answered).status == "ok")
        await ui.see(f"{server.url}/other")
    assert [hit.path for hit in server.writes] == ["/one"] * (key == "y") + ["/two"]


async def test_a_card_that_is_out_of_sight_takes_no_decision(home, server, running):
    async with running(posts(server, "/send")) as ui:
        await ui.see("Held")
        await ui.read()
        await ui.press("?")
        await ui.lose("y approve")
        await ui.pilot.pause(session.QUIET_SECONDS)
        await ui.press("y")
        await ui.settle()
        assert len(home.pending()) == 1


async def test_a_locked_store_refuses_the_decision_and_keeps_the_card(home, server, running):
    async with running(posts(server, "/send")) as ui:
        await ui.see("Held")
        ui.app.client.wait_at_most(0.01)
        with home.store.transaction():
            await ui.decide("y")
            await ui.hear("Nothing was changed")
        assert not server.hits
        await ui.decide("y")
        await ui.see("✓ ok")


@pytest.mark.long
async def test_a_notice_stays_clear_of_the_card(running):
    async with running("config.set('a', 1)") as ui:
        await ui.see("y approve")
        for theme in ("ember", "paper", "signal"):
            await ui.press("T")
            await ui.until(lambda theme=theme: f"Theme: {theme}" in ui.text.splitlines()[1])
        assert "v raw" in ui.text


async def test_a_card_has_its_full_height_in_its_first_frame(server, running, monkeypatch):
    heights, fit = set(), HoldCard.fit

    def noting(card, *room):
        heights.add(rows := fit(card, *room))
        return rows

    monkeypatch.setattr(HoldCard, "fit", noting)
    source = f'import time\ntime.sleep(0.5)\nhttp.post("{server.url}", body="line\\n" * 40)'
    async with running(source, size=(80, 24)) as ui:
        await ui.see("lines unseen")
        await ui.decide("n")
    assert len(heights) == 1
