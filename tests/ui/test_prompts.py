import asyncio
import json

import pytest

from anyruntime.auth.keys import has_secret
from anyruntime.config import load_config
from tests.support.console import WIDE, console
from tests.support.oidc import PROGRAM

CANARY = "canary-5f1c9a7e42"


def fetch(server, hosts):
    credential = {"ref": "local.key.billing", "prefix": "Bearer ", "about": {"hosts": hosts}}
    return f"print(http.get('{server.url}/echo', credential={credential}).text)"


async def type_in(ui, text):
    await ui.until(lambda: ui.app.screen.is_typing)
    await ui.type(text)
    assert text not in ui.text or not ui.app.focused.password
    await ui.press("enter")


async def test_a_missing_key_is_typed_unseen_and_the_run_goes_on(
    home, server, running, memory_keyring
):
    server.routes["/echo"] = lambda hit: hit.headers["Authorization"]
    async with running(fetch(server, [server.host])) as ui:
        await ui.see("Key needed", f"goes to  {server.host}", "In your keyring")
        await ui.decide("p")
        await type_in(ui, CANARY)
        await ui.see("✓ ok", "› Bearer ***")
    assert server.hits[0].headers["Authorization"] == f"Bearer {CANARY}"
    assert has_secret(home.places, load_config(home.places), "local.key.billing")
    assert CANARY.encode() not in home.stored_bytes()


async def test_the_programs_hosts_are_only_a_proposal(home, server, running):
    async with running(fetch(server, ["elsewhere.example"])) as ui:
        await ui.see("Key needed")
        assert "It needs this key" in home.cli("pending").stdout
        await ui.see("elsewhere.example", "No keyring was found", "type or paste the key")
        await ui.decide("e")
        await type_in(ui, server.host)
        await ui.see(f"goes to  {server.host}")
        await ui.decide("p")
        await ui.see("Paste the key")
        await type_in(ui, CANARY)
        await ui.see("✓ ok")
    assert len(server.hits) == 1


async def consent_url(ui):
    await ui.see("Consent · acme", "left")
    await ui.press("U")
    await ui.see("Copied, if")
    await ui.press("escape")
    await ui.see("Consent · acme")
    return ui.app.clipboard


@pytest.mark.long
async def test_connect_in_the_console_reuse_refresh_and_revoke(home, running, oidc, gnome_keyring):
    home.config(oidc.config())
    oidc.set_lifetime(4)
    async with running(PROGRAM, args={"url": oidc.protected}) as ui:
        await ui.see("Held · oauth.connect")
        await ui.decide("y")
        url = await consent_url(ui)
        await asyncio.to_thread(oidc.browse, url)
        await ui.see("✓ ok", '200,"ada"')
    home.allow("oauth.connect")
    oidc.set_lifetime(3600)
    await asyncio.sleep(2)  # Past half its life, a token is due for a refresh.
    earlier = oidc.grants
    result = home.json("run", "agent.py", "--args", json.dumps({"url": oidc.protected}))
    assert result["value"][1:] == [200, "ada"]
    assert oidc.grants == [*earlier, "refresh_token"]
    async with console(home.places) as ui:
        await ui.press("A")
        await ui.be_at("✓ connected")
        await ui.press("x")
        await type_in(ui, "yes")
        await ui.hear("Revoked and forgotten")
        await ui.be_at("not connected")
    stored = home.stored_bytes()
    assert oidc.secrets and not any(secret.encode() in stored for secret in oidc.secrets)


@pytest.mark.long
async def test_without_a_keyring_or_a_browser_the_redirect_is_pasted(home, running, oidc):
    home.config(oidc.config())
    home.allow("oauth.connect")
    async with running(PROGRAM, args={"url": oidc.protected}) as ui:
        await ui.see("No keyring was found", "y keep the grant in memory")
        await ui.decide("y")
        redirect = await asyncio.to_thread(oidc.consent, await consent_url(ui))
        await ui.press("p")
        await type_in(ui, "http://127.0.0.1/?code=x&state=wrong")
        await ui.hear("another attempt")
        await ui.press("p")
        await type_in(ui, redirect)
        await ui.see("✓ ok")


async def test_consent_can_be_cancelled(home, running, oidc, memory_keyring):
    home.config(oidc.config())
    home.allow("oauth.connect")
    async with running(PROGRAM, args={"url": oidc.protected}) as ui:
        await ui.see("Consent · acme", "openid email")
        await ui.decide("n")
        await ui.see("✗ error", "consent_denied")


async def test_a_named_account_connects_from_the_accounts_screen(home, oidc, memory_keyring):
    home.config(oidc.config())
    async with console(home.places, size=WIDE) as ui:
        await ui.press("A")
        await ui.be_at("acme")
        await ui.press("+")
        await type_in(ui, "work")
        await asyncio.to_thread(oidc.browse, await consent_url(ui))
        await ui.see("acme work", "✓ connected")
        await ui.lose("Consent · acme")
        await ui.press("g", "j", "c")
        await ui.see("The ID of the OAuth client that you registered with github")
