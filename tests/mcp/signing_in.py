"""The client that the conformance suite starts: python -m tests.mcp.signing_in URL

It does as a user would: calls a tool through the relay, and connects when it is told to.
"""

import json
import os
import re
import sys
import tempfile
from pathlib import Path

import httpx
import keyring

from anyruntime.client import Client
from tests.mcp.scenes import HELLO, NEW_ERA, Relayed, table
from tests.support.home import Home
from tests.support.keyrings import Memory


def attempt(home):
    """The first refusal, if there is one."""
    is_new = os.environ.get("MCP_CONFORMANCE_PROTOCOL_VERSION", "") >= "2026"
    client = Relayed(home, meta=NEW_ERA if is_new else None)
    try:
        if not is_new and "error" in (hello := client.request("initialize", **HELLO)):
            return json.dumps(hello)
        if not is_new:
            client.send(method="notifications/initialized")
        tools = client.request("tools/list")
        answer = tools if "error" in tools else client.call(tools["result"]["tools"][0]["name"])
        return json.dumps(answer) if "auth connect" in json.dumps(answer) else None
    finally:
        client.end()


def connect(home, refusal):
    given = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    client = {name: given.get(name) for name in ("client_id", "client_secret")}
    with Client(home.places) as console:
        scopes = re.findall(r"--scope ([^ `]+)", refusal)
        prompt = console.accounts.begin_consent("notes", scopes=scopes, **client)
    httpx.get(prompt.url, follow_redirects=True, trust_env=False)
    prompt.wait()


with tempfile.TemporaryDirectory() as folder:
    os.environ["ANYCONSOLE_HOME"] = folder
    keyring.set_keyring(Memory())
    with Home(Path(folder)) as home:
        home.config(table(url=sys.argv[-1]))
        home.allow("mcp.*")
        for _ in range(3):
            if not (refusal := attempt(home)):
                break
            connect(home, refusal)
