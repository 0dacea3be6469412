"""What a person changes in a review is kept, and is sent as the account that its card shows."""

import base64
import json

import pytest

import anyruntime
from anyruntime.client import Client
from anyruntime.model.errors import UsageError
from anyruntime.model.holds import Hold
from tests.support import control
from tests.support.console import console
from tests.support.steps import paths, program

KEY = "k3y-0f-the-service-91ab"
BODY = '{"id":12345678901234567890123,"x":1.10,"body":"We\\u2019ll look.\\n\\nWhich version?"}'
COMMENTS = """
    import os
    from urllib.request import Request, urlopen
    headers = {"Authorization": "Bearer " + os.environ["KEY"], "Content-Type": "application/json"}
    for n in range(COUNT):
        urlopen(Request(f"{U}/{n}", BODY.encode(), headers))
"""


@pytest.fixture(autouse=True)
def bound_key(home, server, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    home.config(f'[credentials."local.key.s"]\nenv = "KEY"\nhosts = ["{server.host}"]')


def comments(server, count=1):
    return program(COMMENTS, U=server.url, BODY=BODY, COUNT=count)


@pytest.mark.parametrize("route", ["queue", "dry_run", "hold"])
@pytest.mark.parametrize(
    "place",
    [
        "U, headers={'Authorization': 'Bearer ' + key}",
        "U, headers={'Authorization': 'Basic ' + base64.b64encode(f'a:{key}'.encode()).decode()}",
        "U.replace('//', f'//a:{key}@')",
    ],
    ids=["bearer", "basic", "url"],
)
def test_an_edit_keeps_the_key_behind_a_mask(home, server, route, place):
    body = f"import base64, os\nkey = os.environ['KEY']\nhttp.post({place}, body='theirs')"
    settings = {} if route == "hold" else {route: True}
    run = home.find(home.run(program(body, U=server.url), **settings).run_id)
    if route == "hold":
        [hold] = home.pending()
        control.approve(home.store, hold, hold.question.input | {"body": "mine"})
        assert home.resume(run.id).status == "ok"
    else:
        with Client() as client:
            [step] = client.plans.of(run).steps
            hold = Hold("", run.id, "", 0, step.question)
            edit = client.holds.check_body(hold, step.question.input, "mine")
            assert client.plans.edit(run, step, edit).shown.facts.binding.account == "local.key.s"
        assert anyruntime.apply(run.id).status == "ok"
    [hit] = server.hits
    basic = base64.b64encode(f"a:{KEY}".encode()).decode()
    assert hit.headers["Authorization"] in (f"Bearer {KEY}", f"Basic {basic}")
    assert hit.body == b"mine" and KEY.encode() not in home.stored_bytes()


def test_a_secret_beside_a_stand_in_is_not_stored_with_the_hold(home, server):
    body = "import os\nhttp.post(U, headers={'Cookie': f\"a={os.environ['KEY']}; b={'z9' * 9}\"})"
    assert home.run(program(body, U=server.url)).status == "parked"
    assert b"z9" * 9 not in home.stored_bytes()


@pytest.mark.parametrize("route", ["queue", "dry_run"])
async def test_what_was_left_out_stays_out_after_quitting(home, server, route):
    run = home.run(comments(server, 3), **{route: True}).run_id
    async with console(home.places, run_id=run) as ui:
        await ui.see("✓ ok")
        await ui.press("L")
        await ui.see("3 of 3 writes")
        await ui.press("t", "J", "t", "t")
        await ui.see("2 of 3 writes")
    assert anyruntime.apply(run).status == "ok"
    assert paths(server.hits) == ["/1", "/2"]


async def test_a_json_body_is_edited_as_json_and_keeps_its_bytes_if_unchanged(home, server):
    run = home.run(comments(server, 2), queue=True).run_id
    async with console(home.places, run_id=run) as ui:
        await ui.see("✓ ok")
        await ui.press("L", "e")
        await ui.see('  "body": "We’ll look.')
        assert "verbatim" not in ui.text
        await ui.press("ctrl+s")
        await ui.lose("Edit ·")
        await ui.press("J", "e")
        await ui.see("Edit ·")
        await ui.press('"', "ctrl+s")
        await ui.see("the body is not valid JSON")
        await ui.press("backspace")
        await ui.lose('?""')
        await ui.press("!", "ctrl+s")
        await ui.see("edited", "Which version?!")
        await ui.send_plan()
    assert len(server.hits) == 2
    assert server.hits[0].body == BODY.encode()
    spaced = BODY.replace('":', '": ').replace(',"', ', "')
    assert server.hits[1].body == spaced.replace("?", "?!").encode()


def test_a_payload_whose_json_body_was_broken_is_refused(home, server):
    home.run(comments(server))
    [hold] = home.pending()
    broken = hold.question.input | {"body": BODY[:-1]}
    with Client() as client:
        with pytest.raises(UsageError, match="the body is not valid JSON"):
            client.holds.check_edit(hold, json.dumps(broken))
        as_text = broken | {"headers": {"Content-Type": "text/plain"}}
        assert client.holds.check_edit(hold, json.dumps(as_text)).payload == as_text


async def test_a_small_screen_gives_the_text_the_room_of_the_usual_headers(home, server):
    body = json.dumps({"body": "We’ll look.\n\nWhich version?\n\nRegards\n\nAna"})
    run = home.run(program(COMMENTS, U=server.url, BODY=body, COUNT=12), queue=True).run_id
    async with console(home.places, run_id=run) as ui:
        await ui.see("✓ ok")
        await ui.press("L")
        await ui.see("local.key.s", "  Which version?", "  Regards")
        assert "/0  We’ll look. Which version?" in ui.selected
        assert "Authorization" not in ui.text and "unseen" not in ui.text


@pytest.mark.long
@pytest.mark.parametrize("reads", ["", "sys.stdin.read()"])
def test_an_apply_that_misses_a_write_names_standard_input_only_if_it_was_read(home, server, reads):
    body = f"import sys\n{reads}\nif http.get(U + '/due').text == 'yes': http.post(U)"
    server.routes["/due"] = "yes"
    home.json("run", home.write("a.py", program(body, U=server.url)), "--dry-run")
    server.routes["/due"] = "no"
    told = home.cli("apply", "last", "--yes").stderr
    assert "without coming to 1 write" in told and ("standard input" in told) == bool(reads)


@pytest.mark.parametrize("route", ["queue", "dry_run"])
def test_a_resumed_apply_heeds_a_review_that_came_after_its_approval(home, server, route):
    run = home.find(home.run(comments(server, 4), **{route: True}).run_id)
    with Client() as client:
        assert home.execute(client.plans.apply(run, max_mutations=1)).status == "parked"
        *_, third, fourth = client.plans.of(run).steps
        client.plans.leave_out(run, third, is_out=True)
        hold = Hold("", run.id, "", 0, fourth.question)
        client.plans.edit(run, fourth, client.holds.check_body(hold, fourth.question.input, "[]"))
        assert home.resume(decide=control.approve).status == "ok"
        assert client.plans.of(run).left_out_before == [third.seq]
    assert paths(server.hits) == ["/0", "/1", "/3"] and server.hits[-1].body == b"[]"


@pytest.mark.parametrize("route", ["queue", "dry_run"])
def test_a_review_cannot_change_what_a_live_apply_is_sending(home, server, route):
    run = home.find(home.run(comments(server, 2), **{route: True}).run_id)

    def review_then_approve(store, hold):
        with Client() as client:
            last = client.plans.of(run).steps[-1]
            with pytest.raises(UsageError, match="Stop it first"):
                client.plans.leave_out(run, last, is_out=True)
            with pytest.raises(UsageError, match="Stop it first"):
                client.plans.edit(run, last, None)
        control.approve(store, hold)

    with Client() as client:
        start = client.plans.apply(run, max_mutations=1)
    assert home.execute(start, review_then_approve).status == "ok"
    assert len(home.person.asked) == 1 and paths(server.hits) == ["/0", "/1"]
