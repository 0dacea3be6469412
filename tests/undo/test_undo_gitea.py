"""The whole story on a real Gitea: a dry run, its plan applied, the account of it, and an undo."""

import re

import pytest

from tests.support.gitea import Gitea

pytestmark = pytest.mark.long

# What a user adds for labels to the imported catalog, by the route of each command.
ISSUE = "/repos/{owner}/{repo}/issues/{index}"
DECLARED = {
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


def test_an_import_alone_lets_a_comment_and_a_close_be_undone(home, gitea, monkeypatch):
    # The first repository's issue makes the shop's ids differ from its numbers.
    for name in ("other", "shop"):
        gitea.api.post("/user/repos", json={"name": name}).raise_for_status()
        for title in ("One", "Two"):
            gitea.api.post(f"/repos/ana/{name}/issues", json={"title": title}).raise_for_status()
    began = tracker(gitea)
    done = home.cli(
        "tools", "import", f"{gitea.url}/swagger.v1.json", "--id", "gitea", "--get-reads"
    )
    assert (done.returncode, done.stdout) == (0, "") and "Inverses drafted" in done.stderr
    home.config(f'[credentials."local.key.gitea"]\nhosts = ["{gitea.host}"]\nenv = "GITEA_TOKEN"')
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)
    home.allow("gitea.*")
    home.value(f"""
        import os
        url = "{gitea.base_url}{SHOP}/issues"
        headers = {{"Authorization": "token " + os.environ["GITEA_TOKEN"]}}
        for issue in http.get(url, headers=headers).json():
            at = f"{{url}}/{{issue['number']}}"
            http.post(f"{{at}}/comments", json={{"body": "Closing"}}, headers=headers)
            http.patch(at, json={{"state": "closed"}}, headers=headers)
    """)
    assert tracker(gitea) == ([("closed", [])] * 2, ["Closing"] * 2)
    value = home.json("undo", "last")["value"]
    assert (len(value["undone"]), value["skipped"]) == (4, [])
    assert tracker(gitea) == began


def test_the_undo_of_an_update_loses_no_other_field(home, gitea, monkeypatch):
    """Gitea's PATCH clears much of what it leaves out, and that of a team needs its name."""
    api = gitea.api
    for org in ({"username": "acme", "full_name": "Acme Ltd"}, {"username": "bare"}):
        api.post("/orgs", json=org | {"description": "old"}).raise_for_status()
    team = {"name": "t", "description": "old", "permission": "read", "units": ["repo.code"]}
    team = f"/teams/{api.post('/orgs/acme/teams', json=team).json()['id']}"
    api.post("/user/repos", json={"name": "shop", "auto_init": True}).raise_for_status()
    api.post(f"{SHOP}/releases", json={"tag_name": "v1"}).raise_for_status()
    hook = {"url": "http://127.0.0.1:9/", "content_type": "json"}
    hook = {"type": "gitea", "config": hook, "events": ["push", "fork"], "branch_filter": "main"}
    api.post(f"{SHOP}/hooks", json=hook).raise_for_status()
    home.cli("tools", "import", f"{gitea.url}/swagger.v1.json", "--id", "gitea", "--get-reads")
    home.config(f'[credentials."local.key.gitea"]\nhosts = ["{gitea.host}"]\nenv = "GITEA_TOKEN"')
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)
    home.allow("gitea.*")
    new = {"description": "new"}
    updates = {"/orgs/acme": new, "/orgs/bare": new, team: new | {"name": "t"}}
    updates[f"{SHOP}/hooks/1"] = {"active": True}
    updates[f"{SHOP}/releases/1"] = {"body": "Gitea never empties this again"}
    home.value(f"""
        key = {{"ref": "local.key.gitea", "prefix": "token "}}
        for path, body in {updates}.items():
            http.get("{gitea.base_url}" + path, credential=key)
            http.patch("{gitea.base_url}" + path, json=body, credential=key)
    """)
    api.patch("/orgs/bare", json=new | {"location": "Rome"}).raise_for_status()
    api.patch(team, json={"name": "mine"}).raise_for_status()

    value = home.json("undo", "last")["value"]
    undone, (skipped,) = value["undone"], value["skipped"]
    acme, bare, team, hook, release = (api.get(path).json() for path in updates)
    assert release["body"] and "shows another --body" in skipped["why"]
    assert [it["description"] for it in (acme, bare, team)] == ["old"] * 3
    assert (acme["full_name"], bare["location"], team["name"]) == ("Acme Ltd", "Rome", "mine")
    assert (hook["active"], hook["branch_filter"]) == (False, "main")
    assert ["--events has changed" in it.get("note", "") for it in undone] == [True, *[False] * 3]
