"""A run reads as what it did: the held call first, no upkeep, and copies apart."""

from textual import events

from tests.support import control
from tests.support.console import NARROW, WIDE, console

CANARY = "pplx-5f1c9a7e42"


async def test_the_held_call_is_the_subject_and_its_keys_work_from_its_details(server, running):
    posts = "".join(f"http.post('{server.url}/{n}', json={{'n': 'body {n}'}})\n" for n in (1, 2))
    async with running(f"print('before')\n{posts}") as ui:
        await ui.see("Held · http.post")
        assert "▌" not in ui.text
        await ui.press("k")
        await ui.be_at("before")
        await ui.press("j", "enter")
        await ui.see("Held call", "y approve", 'n: "body 1"')
        await ui.decide("y")
        await ui.see(f"held     POST {server.host}/2", 'n: "body 2"', "y approve")
        await ui.decide("n")
        await ui.see("✗ error")
    assert [hit.path for hit in server.hits] == ["/1"]


async def test_upkeep_is_behind_a_key_but_for_the_failure_that_ends_the_run(home):
    home.run("try:\n    import absent\nexcept ImportError:\n    print(now() > 0)\nimport missing")
    async with console(home.places, run_id=home.find().id, size=WIDE) as ui:
        text = await ui.see("› True", "module.resolve", ". shows upkeep")
        rows = [line for line in text.splitlines() if "module.resolve" in line]
        assert len(rows) == 1 and "missing" in rows[0]
        assert "kernel.boot" not in text and "time.now" not in text
        await ui.press(".")
        await ui.see("kernel.boot", "time.now", "absent")
        await ui.press("g", ".")
        await ui.be_at("› True")
        await ui.type("#1")
        await ui.press("enter")
        await ui.be_at("kernel.boot")


async def test_replays_are_folded_into_the_run_that_sent_the_write(home, server):
    real = home.run(f"http.post('{server.url}/needle')", control.approve).run_id
    home.replay(real)
    home.replay(real)
    async with console(home.places, size=NARROW) as ui:
        await ui.see("1 run ", "+2 replays", ". shows replays")
        await ui.press(".")
        await ui.see("3 runs", "1 not sent")
        await ui.type("/colour:red")
        await ui.see("colour is none of", '"colour:red"')
        await ui.press("escape", "ctrl+f")
        await ui.until(lambda: getattr(ui.app.screen, "is_typing", False))
        await ui.type("needle")
        await ui.press("enter")
        await ui.see("+2 copies")
        await ui.press("enter")
        await ui.see(real)


async def test_only_a_deliberate_key_or_a_paste_opens_the_field_for_a_secret(server, running):
    credential = {"ref": "local.key.billing", "about": {"hosts": [server.host]}}
    async with running(f"http.get('{server.url}', credential={credential})") as ui:
        await ui.see("Key needed", "p type or paste the key")
        await ui.read()
        await ui.type("sk-keep typing, quit")
        await ui.read()
        await ui.settle()
        assert not ui.app.screen.is_typing and "Key needed" in ui.text
        await ui.decide("p")
        assert (ui.app.screen.is_typing, ui.app.focused.value) == (True, "")
        await ui.press("escape")
        await ui.read()
        ui.app.post_message(events.Paste(f"{CANARY}\n"))
        await ui.until(lambda: ui.app.screen.is_typing)
        assert CANARY not in ui.text
        await ui.press("enter")
        await ui.see("✓ ok")
    assert server.hits[0].headers["Authorization"] == CANARY
