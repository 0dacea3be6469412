"""The whole story on a real Gitea: a dry run, its plan applied, the account of it, and an undo."""

import re

import pytest

from tests.support.gitea import Gitea

# What a user adds to the imported catalog, by the route of each command.
ISSUE = "/repos/{owner}/{repo}/issues/{index}"
DECLARED = {
    "GET /repos/{owner}/{repo}/issues": """
items = { of = "issue get-issue", flags = { index = "number" } }""",
    f"POST {ISSUE}/labels": """
undo.by = "issue remove-label"
undo.look = "issue get-issue"
undo.adds.labels = "labels[].name|id"
undo.flags.id = "item.id\"""",
    f"DELETE {ISSUE}/labels/{{id}}": """
undo.by = "issue add-label"
undo.look = "issue get-issue"
undo.removes.id = "labels[].id"
undo.flags.labels = "id\"""",
    f"PATCH {ISSUE}": """
undo = { by = "issue edit-issue", look = "issue get-issue", sets = { state = "state" } }""",
    f"POST {ISSUE}/comments": """
undo.by = "issue delete-comment"
undo.look = "issue get-comment"
undo.flags.id = "response.id"
undo.same.body = "body\"""",
}
TRIAGE = """
def main(args):
    def send(verb, path, **options):
        key = {"ref": "local.key.gitea", "prefix": "token "}
        return getattr(http, verb)(args["url"] + path, credential=key, **options)
    for issue in send("get", "").json():
        at = f"/{issue['number']}"
        send("post", f"{at}/labels", json={"labels": ["bug"]})
        for label in issue["labels"]:
            if label["name"] == "new":
                send("delete", f"{at}/labels/{label['id']}")
        here = ["--owner", "ana", "--repo", "shop", "--index", str(issue["number"])]
        tools.run("gitea", ["issue", "create-comment", *here, "--body", "Merci, c'est noté"])
        if "twice" in issue["title"]:
            tools.run("gitea", ["issue", "edit-issue", *here, "--state", "closed"])
"""
SHOP = "/repos/ana/shop"


@pytest.fixture
def gitea(tmp_path_factory):
    with Gitea(tmp_path_factory.mktemp("gitea")) as server:
        yield server


def tracker(gitea):
    issues = gitea.api.get(f"{SHOP}/issues", params={"state": "all"}).json()
    comments = gitea.api.get(f"{SHOP}/issues/comments").json()
    labelled = [(it["state"], sorted(label["name"] for label in it["labels"])) for it in issues]
    return labelled, [comment["body"] for comment in comments]


def test_the_tracker_ends_as_it_began(home, gitea, monkeypatch):
    gitea.api.post("/user/repos", json={"name": "shop"}).raise_for_status()
    bug, new = (
        gitea.api.post(f"{SHOP}/labels", json={"name": name, "color": "#ff0000"}).json()["id"]
        for name in ("bug", "new")
    )
    for title, labels in (("Known", [bug]), ("Fresh", [new]), ("Filed twice", [])):
        gitea.api.post(f"{SHOP}/issues", json={"title": title, "labels": labels}).raise_for_status()
    began = tracker(gitea)

    description = home.workspace / "gitea.json"
    description.write_bytes(gitea.api.get(f"{gitea.url}/swagger.v1.json").content)
    options = ("--id", "gitea", "--base-url", gitea.base_url, "--get-reads")
    catalog = home.cli("tools", "import", description, *options).stdout
    for route, lines in DECLARED.items():
        line = re.escape(f'route = "{route}"')
        catalog, count = re.subn(line, rf"\g<0>{lines}", catalog)
        assert count == 1, route
    home.places.tools.mkdir(exist_ok=True)
    (home.places.tools / "gitea.toml").write_text(catalog)
    home.config(f'[credentials."local.key.gitea"]\nhosts = ["{gitea.host}"]\nenv = "GITEA_TOKEN"')
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)

    args = {"url": f"{gitea.base_url}{SHOP}/issues"}
    plan = home.run(TRIAGE, args=args, dry_run=True).run_id
    assert tracker(gitea) == began
    assert home.json("apply", plan, "--yes")["status"] == "ok"
    applied = home.find().id
    assert tracker(gitea) == (
        [("closed", ["bug"]), ("open", ["bug"]), ("open", ["bug"])],
        ["Merci, c'est noté"] * 3,
    )
    writes = home.json("writes", "--json")
    assert [(it["run"], it["outcome"], it["via"]) for it in writes] == [
        (applied, "changed", "plan")
    ] * 8

    assert len(home.json("undo", applied, "--dry-run")["value"]["undone"]) == 7
    value = home.json("apply", "last", "--yes")["value"]
    assert tracker(gitea) == began
    assert [it["why"] for it in value["skipped"]] == [
        "it was so before, and this made no difference"
    ]
    assert home.json("undo", applied)["value"]["undone"] == []
    assert gitea.token.encode() not in home.stored_bytes()
