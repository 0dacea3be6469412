import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from anyruntime.catalogs.openapi import draft_catalog
from tests.support.server import DROP, Reply
from tests.tools.samples import OPENAPI

SHOP = """
id = "shop"
base_url = "https://shop.example"
[[command]]
name = "orders"
route = "GET /orders"
"""


@pytest.fixture
def tools(tmp_path):
    (tmp_path / "tools").mkdir()

    def tools(*argv, code=0):
        done = subprocess.run(
            [sys.executable, "-m", "anyconsole", "tools", *argv],
            cwd=tmp_path,
            env={**os.environ, "ANYCONSOLE_HOME": str(tmp_path)},
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return tools


def test_ls(tools):
    assert len(json.loads(tools("ls", "--json").stdout)) == 4
    assert re.search(r"calendar\.freebusy +read", tools("ls", "calendar").stdout)
    assert "the tools are calendar" in tools("ls", "jira", code=2).stderr


def test_lint_reports_every_file(tools, tmp_path):
    assert "Problems: 0" in tools("lint").stdout
    (tmp_path / "tools/a.toml").write_text(SHOP)
    (tmp_path / "tools/b.toml").write_text("id = ")
    problems = json.loads(tools("lint", "--json", code=1).stdout)
    assert [(it["rule"], it["command"]) for it in problems] == [
        ("leaf-side-effect", "orders"),
        ("format", None),
    ]


def test_snapshot_detects_drift(tools, tmp_path):
    catalog = tmp_path / "tools/shop.toml"
    catalog.write_text(SHOP)
    tools("snapshot", "pinned.json")
    assert tools("snapshot", "--check", "pinned.json").stdout == "No drift.\n"
    catalog.write_text(SHOP + 'side_effect = false\n[[command]]\nname = "pay"\nroute = "POST /p"')
    assert tools("snapshot", "--check", "pinned.json", code=1).stdout.splitlines() == [
        "changed shop.orders: sideEffect true -> false",
        "added shop.pay (write)",
    ]


def test_no_other_file_is_overwritten(tools, tmp_path):
    (tmp_path / "notes").write_text("mine")
    tools("snapshot", "notes", code=2)
    tools("import", "api.json", "-o", "notes", code=2)
    assert (tmp_path / "notes").read_text() == "mine"


def test_import_drafts_a_working_catalog_of_writes(tools, tmp_path, load):
    (tmp_path / "api.json").write_text(json.dumps(OPENAPI), encoding="utf-8-sig")
    done = tools("import", "api.json")
    assert "Skipped POST /uploads: it is on another server" in done.stderr
    catalogs = load(done.stdout)
    assert {row["command"]: row["sideEffect"] for row in catalogs.commands("pet-cafe")} == {
        "pets list-pets": True,
        "pets create": True,
        "pets list-pets-2": True,
    }
    created = catalogs.resolve("pet-cafe", ["pets", "create", "--name", "Rex", "--tags", "a"])
    assert created.request["url"] == "https://pets.example/v1/pets"
    assert created.request["json"] == {"name": "Rex", "tags": ["a"]}

    tools("import", "api.json", "--id", "zoo", "--get-reads", "-o", "tools/zoo.toml")
    assert [row["sideEffect"] for row in load().commands("zoo")] == [False, True, True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("openapi: 3.0.0", "--base-url"),
        ("openapi: [", "cannot be read as JSON or YAML"),
        ("[]", "not an OpenAPI"),
        ('{"openapi": 3}', "--base-url"),
    ],
)
def test_import_explains_a_bad_document(tools, tmp_path, text, cause):
    (tmp_path / "api.json").write_text(text)
    assert cause in tools("import", "api.json", code=2).stderr


def test_the_draft_of_a_url_is_installed_and_replaces_nothing(tools, tmp_path, server):
    server.routes["/old"] = Reply(status=302, headers={"Location": "/docs/api.json"})
    server.routes["/docs/api.json"] = OPENAPI | {"servers": [{"url": "/v2"}]}
    url, installed = f"{server.url}/old", tmp_path / "tools/pet-cafe.toml"
    assert f'base_url = "{server.url}/v2"' in tools("import", url, "-o", "-").stdout
    assert not installed.exists()
    for _ in range(2):
        assert str(installed) in tools("import", url).stderr
    assert "pet-cafe.pets_create" in tools("ls", "pet-cafe").stdout
    installed.write_text(edited := installed.read_text() + "# Mine\n")
    for taken in ("pet-cafe", "github"):
        assert "another --id" in tools("import", url, "--id", taken, code=2).stderr
    assert installed.read_text() == edited


def test_the_draft_of_a_file_is_installed_on_request(tools, tmp_path):
    (tmp_path / "api.json").write_text(json.dumps(OPENAPI))
    assert "--install" in tools("import", "api.json").stderr
    assert (
        "must be letters" in tools("import", "api.json", "--install", "--id", "a/b", code=2).stderr
    )
    assert not list((tmp_path / "tools").iterdir())
    assert tools("import", "api.json", "--install").stdout == ""
    assert "pet-cafe" in tools("ls").stdout


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(status=401), "answered 401"),
        (Reply("<html>Sign in</html>"), "not an OpenAPI"),
        (Reply(b"\xff\xfe"), "cannot download"),
        (DROP, "cannot download"),
    ],
)
def test_import_explains_a_bad_download(tools, server, reply, cause):
    server.routes["/api.json"] = reply
    assert cause in tools("import", f"{server.url}/api.json", code=2).stderr


def test_the_documented_catalog_works(load):
    page = (Path(__file__).parents[2] / "docs/reference/catalogs.md").read_text(encoding="utf-8")
    catalogs = load(re.search(r"```toml\n(id = .*?)```", page, re.DOTALL)[1])
    found = catalogs.resolve("billing", ["invoices", "send", "--invoice", "7", "--to", "a@b.com"])
    assert found.request["json"] == {"recipients": [{"email": "a@b.com"}]}


@pytest.mark.parametrize(
    ("operation", "cause"),
    [
        ({"parameters": [{"in": "frame", "name": "X-Org", "required": True}]}, "parameter X-Org"),
        ({"parameters": [{"$ref": "#/nowhere"}]}, "#/nowhere leads nowhere"),
        ({"requestBody": {"content": {"multipart/mixed": {}}}}, "its body is multipart/mixed"),
    ],
)
def test_import_skips_what_it_could_not_send_whole(tmp_path, operation, cause):
    paths = {"/a": {"get": {}, "post": operation}}
    document = tmp_path / "api.json"
    document.write_text(json.dumps({"openapi": "3.0.0", "paths": paths}))
    draft = draft_catalog(document, base_url="https://api.example.com")
    assert draft.commands == 1 and cause in draft.skipped[0]
