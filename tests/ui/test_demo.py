import json

import keyring.backend
import pytest

from anyconsole.demo.service import Service
from anyconsole.demo.stage import staged
from anyruntime.client import Client
from tests.support.console import console

pytestmark = pytest.mark.long


class Untouchable(keyring.backend.KeyringBackend):
    priority = 0
    touched = False

    def get_password(self, *args):
        self.touched = True

    set_password = delete_password = get_password


async def test_the_demo_shows_a_pattern_an_edit_a_diff_and_consent(home, use_keyring):
    backend = use_keyring(Untouchable())
    with (
        Service(latency=0) as service,
        staged(Client(home.places), service, with_consent=True) as plan,
    ):
        async with console(home.places, plan) as ui:
            await ui.see("503", "Held · tracker.issues_label")
            await ui.decide("a")
            await ui.see("Allow a pattern")
            await ui.press("ctrl+t")
            await ui.see("Held · tracker.issues_comment")
            await ui.decide("e")
            await ui.see("Edit ·")
            await ui.press("!", "ctrl+s")
            await ui.see("Edited")
            await ui.decide("y")
            await ui.see("Held · tracker.issues_update")
            await ui.decide("n")
            await ui.see("-Nothing yet.")
            await ui.decide("y")
            await ui.see("Consent · demo-mail", "in memory")
            await ui.decide("y")
            await ui.see("to       team@acme.example", "subject  Triage is done")
            await ui.decide("y")
            await ui.see("✓ ok")
    assert all(issue["labels"] and issue["state"] == "open" for issue in service.issues.values())
    assert service.issues[31]["comments"][0].endswith("tomorrow.!")
    assert len(service.mail) == 1
    assert not backend.touched
    assert not home.places.policy_file.exists()
    assert home.replay().value == {"issues": 5, "labelled": 5}


def test_the_demo_runs_headless_and_leaves_nothing_waiting(home):
    assert home.json("demo", "--on-ask", "deny")["value"] == {"issues": 5, "labelled": 0}
    assert {write["demo"] for write in home.json("writes", "--json")} == {True}
    assert "(demo) Label" in home.cli("writes").stdout
    parked = home.cli("demo")
    assert (parked.returncode, json.loads(parked.stdout)["status"]) == (3, "parked")
    assert not home.pending()
