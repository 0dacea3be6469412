"""A triage of 20 issues on a real Gitea is reviewed on one screen, and sent word for word."""

import os

import pytest

from anyruntime.client import Client
from tests.support.console import WIDE, console
from tests.support.gitea import Gitea

SHOP = "/repos/ana/shop"
TRIAGE = """
def main(args):
    key = {"ref": "local.key.gitea", "prefix": "token "}
    for issue in http.get(args["issues"], credential=key).json():
        prompt = {"model": "m", "messages": [{"role": "user", "content": issue["title"]}]}
        reply = http.post(args["model"], json=prompt).json()["content"][0]["text"]
        at = f"{args['issues']}/{issue['number']}"
        http.post(f"{at}/labels", json={"labels": ["bug"]}, credential=key)
        http.post(f"{at}/comments", json={"body": reply}, credential=key)
"""


@pytest.mark.long
@pytest.mark.parametrize("route", ["dry_run", "queue"])
async def test_what_was_reviewed_is_what_gitea_gets(home, server, tmp_path, monkeypatch, route):
    def reply(hit):
        text = f"Thanks for “{hit.json()['messages'][0]['content']}”, {os.urandom(3).hex()}."
        return {"content": [{"type": "text", "text": text}]}

    server.routes["/v1/messages"] = reply
    (folder := tmp_path / "gitea").mkdir()
    with Gitea(folder) as gitea:
        gitea.api.post("/user/repos", json={"name": "shop"}).raise_for_status()
        gitea.api.post(f"{SHOP}/labels", json={"name": "bug", "color": "#ff0000"})
        for number in range(20):
            gitea.api.post(f"{SHOP}/issues", json={"title": f"Fault {number}"}).raise_for_status()
        home.config(f'[credentials."local.key.gitea"]\nhosts = ["{gitea.host}"]\nenv = "GITEA"')
        monkeypatch.setenv("GITEA", gitea.token)

        def comments():
            return [it["body"] for it in gitea.api.get(f"{SHOP}/issues/comments").json()]

        args = {"issues": f"{gitea.base_url}{SHOP}/issues", "model": f"{server.url}/v1/messages"}
        run = home.find(home.run(TRIAGE, args=args, **{route: True}).run_id)
        with Client() as client:
            sent = [step.question.input["json"] for step in client.plans.of(run).steps]
        reviewed = [each["body"] for each in sent if "body" in each]
        assert (run.status, len(set(reviewed)), comments()) == ("ok", 20, [])
        async with console(home.places, run_id=run.id, size=WIDE) as ui:
            await ui.see("L review")
            await ui.press("L")
            await ui.see("40 of 40 writes")
            await ui.press("J")
            await ui.see(reviewed[0])
            await ui.decide("y")
            await ui.until(lambda: home.find().id != run.id and home.find().status == "ok")
        assert sorted(comments()) == sorted(reviewed) and len(server.hits) == 20
        assert all(issue["labels"] for issue in gitea.api.get(f"{SHOP}/issues").json())
    assert gitea.token.encode() not in home.stored_bytes()
