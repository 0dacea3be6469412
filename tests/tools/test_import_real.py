"""Gitea's and GitHub's own descriptions, drafted whole."""

import json
import re
from urllib.parse import parse_qsl, unquote

import jsonschema
import pytest

from anyruntime.catalogs.openapi import draft_catalog
from tests.support import specs
from tests.support.gitea import Gitea
from tests.tools.drafts import Drafted, validated

pytestmark = pytest.mark.long

SAMPLES = {"string": "a b&é", "integer": 7, "number": 1.5, "boolean": True, "file": "bytes"}
# GitHub's examples for these break their own schemas, or give as text what may also be typed.
ODD_EXAMPLES = """
codespaces_create-or-update-secret-for-authenticated-user
codespaces_create-with-pr-for-authenticated-user codespaces_publish-for-authenticated-user
codespaces_set-repositories-for-secret-for-authenticated-user dependabot_create-or-update-org-secret
gists_update migrations_update-import orgs_create-issue-field orgs_list-attestations-bulk
projects_add-field-for-org projects_add-field-for-user repos_create-deployment
security-advisories_update-repository-advisory users_create-public-ssh-key-for-authenticated-user
users_create-ssh-signing-key-for-authenticated-user users_list-attestations-bulk
"""


def followed(root, node):
    while "$ref" in node:
        *_, table, name = node["$ref"].split("/")
        node = root.get("components", root)[table][name]
    return node


def sample(root, schema, depth=0):
    """A value that fits, worked out from the document alone."""
    schema = followed(root, schema)
    if variants := schema.get("oneOf") or schema.get("anyOf"):
        return sample(root, variants[0], depth)
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type") == "array":
        return [sample(root, schema["items"], depth)]
    if schema.get("type", "object") == "object":
        properties = schema.get("properties", {}) if depth < 3 else {}
        return {key: sample(root, inner, depth + 1) for key, inner in properties.items()}
    if "pattern" in schema:
        fitting = ("1.2.3", "abc", "sha256:" + "a" * 64, "a" * 40, "abc:1f", "7")
        return next((it for it in fitting if re.search(schema["pattern"], it)), "?")
    formats = {"date-time": "2026-01-02T03:04:05Z", "date": "2026-01-02"}
    return formats.get(schema.get("format"), SAMPLES[schema["type"]])


def operations(root):
    for template, item in root["paths"].items():
        for method, operation in item.items():
            parameters = [followed(root, it) for it in operation.get("parameters", [])]
            yield method.upper(), template, operation, parameters


def argv_for(leaf, parameters, values, body):
    """Gives each value to the flag that has its key."""
    in_path = [it["name"] for it in parameters if it["in"] == "path"]
    given = {}
    for field in leaf.fields.values():
        if field.place == "path":
            (name,) = (it for it in in_path if bare(it) == bare(field.name))
            given[field] = values["path", name]
        elif field.place == "query":
            given[field] = values["query", field.wire_name]
        elif field.place == "body" and field.key:
            if isinstance(body, dict) and field.wire_name in body:
                given[field] = body[field.wire_name]
        elif field.place == "body" and body is not None:
            named = {it.wire_name for it in leaf.fields.values() if it.place == "body" and it.key}
            rest = {k: body[k] for k in body.keys() - named} if isinstance(body, dict) else body
            given |= {field: rest} if rest or not named else {}
    argv = list(leaf.spec.words)
    for field, value in given.items():
        is_cleared = field.clearable and value == ([] if field.repeat else None)
        if field.type == "boolean" or is_cleared:
            argv.append(f"--{'' if value else 'no-'}{field.name}")
            continue
        for each in value if field.repeat and isinstance(value, list) else [value]:
            is_text = isinstance(each, str) and (field.type != "json" or field.or_text)
            argv += [f"--{field.name}", each if is_text else json.dumps(each)]
    return argv


def bare(name):
    return name.lower().replace("_", "").replace("-", "")


def text(value):
    return value if isinstance(value, str) else json.dumps(value)


def check_address(sent, below, template, values):
    path = below + template
    for (place, name), value in values.items():
        path = path.replace(f"{{{name}}}", text(value)) if place == "path" else path
    assert unquote(sent.url.raw_path.decode().partition("?")[0]) == path
    assert sorted(parse_qsl(sent.url.query.decode())) == sorted(
        (name, text(each))
        for (place, name), value in values.items()
        if place == "query"
        for each in (value if isinstance(value, list) else [value])
    )


@pytest.fixture(scope="module")
def gitea(tmp_path_factory):
    with Gitea(tmp_path_factory.mktemp("gitea")) as server:
        server.description = tmp_path_factory.mktemp("gitea") / "swagger.json"
        server.description.write_bytes(server.api.get(f"{server.url}/swagger.v1.json").content)
        yield server


def test_every_operation_of_gitea_is_sent_as_declared(gitea, tmp_path):
    root = json.loads(gitea.description.read_text())
    drafted = Drafted(tmp_path, gitea.description, base_url=gitea.base_url)
    assert drafted.draft.skipped == []
    for leaf, (method, template, _, parameters) in drafted.beside(operations(root)):
        values = {(it["in"], it["name"]): sample(root, it.get("schema", it)) for it in parameters}
        body = next((value for (place, _), value in values.items() if place == "body"), None)
        form = {name: value for (place, name), value in values.items() if place == "formData"}
        sent = drafted.send(argv_for(leaf, parameters, values, form or body))
        assert sent.method == method
        check_address(sent, "/api/v1", template, values)
        if form:
            assert sent.headers["content-type"].startswith("multipart/form-data")
        elif isinstance(body, str):
            assert (sent.headers["content-type"], sent.body) == ("text/plain", body.encode())
        elif body is not None:
            (schema,) = (it["schema"] for it in parameters if it["in"] == "body")
            assert json.loads(sent.body) == body
            jsonschema.Draft4Validator({**schema, "definitions": root["definitions"]}).validate(
                body
            )


def test_a_program_works_gitea_through_its_draft(gitea, home, monkeypatch):
    draft = draft_catalog(gitea.description, "gitea", gitea.base_url, get_reads=True)
    home.places.tools.mkdir(exist_ok=True)
    (home.places.tools / "gitea.toml").write_text(draft.toml)
    home.config(f'[credentials."local.key.gitea"]\nhosts = ["{gitea.host}"]\nenv = "GITEA_TOKEN"')
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)
    home.allow("gitea.*")
    found = home.value("""
        def main(args):
            def run(line, *more):
                reply = tools.run("gitea", [*line.split(), *more])
                assert reply.status < 300, reply.text
                return reply
            here = "--owner ana --repo shop"
            run("repository create-current-user-repo --name shop")
            label = run(f"issue create-label {here} --name bug --color #ff0000").json()["id"]
            run(f"issue create-issue {here} --labels {label} --title", "Café is down")
            upload = f"issue create-issue-attachment {here} --index 1 --attachment-name é.png"
            asset = run(upload, "--attachment", blob.of(bytes(range(256)))).json()
            run(f"issue edit-issue {here} --index 1 --state closed")
            run(f"repository repo-create-file {here} --filepath a/b.txt --content aGk=")
            return {
                "asset": asset["browser_download_url"],
                "closed": run(f"issue list-issues {here} --state closed --labels bug").json(),
                "file": run(f"repository repo-get-raw-file {here} --filepath a/b.txt").text,
                "html": run("miscellaneous render-markdown-raw --body", "*é*").text,
            }
    """)
    assert gitea.api.get(found["asset"]).content == bytes(range(256))
    (issue,) = found["closed"]
    assert (issue["title"], issue["assets"][0]["name"]) == ("Café is down", "é.png")
    assert found["file"] == "hi" and "<em>é</em>" in found["html"]
    titles = [record["meta"].get("title") for record in home.effects("tool.run")]
    assert 'Create an issue: ana/shop "Café is down"' in titles


@pytest.mark.filterwarnings("ignore:.* parameter is deprecated")
@pytest.mark.parametrize("step", [10, pytest.param(1, marks=pytest.mark.long)])
def test_every_operation_of_github_is_sent_as_declared(tmp_path, step):
    # The validator would refuse a path parameter whose shared schema is marked read-only.
    root = json.loads(specs.github().read_text().replace('"readOnly": true', '"readOnly": false'))
    drafted = Drafted(tmp_path, specs.github())
    (skipped,) = drafted.draft.skipped
    assert skipped.endswith("assets: it is on another server, https://uploads.github.com")
    pairs = drafted.beside(it for it in operations(root) if "servers" not in it[2])
    for leaf, (method, template, operation, parameters) in pairs[::step]:
        values = {
            (it["in"], it["name"]): sample(root, it["schema"])
            for it in parameters
            if it["in"] in ("path", "query")
        }
        media = next(iter(operation.get("requestBody", {}).get("content", {}).values()), None)
        shown = (followed(root, it) for it in (media or {}).get("examples", {}).values())
        examples = [it["value"] for it in shown if "value" in it]
        for body in examples or [media and sample(root, media["schema"])]:
            sent = drafted.send(argv_for(leaf, parameters, values, body))
            assert sent.method == method
            check_address(sent, "", template, values)
            assert sent.found.parsed
            if leaf.action.removeprefix("api.") in ODD_EXAMPLES.split():
                continue
            if body and leaf.encoding == "json":
                assert json.loads(sent.body) == body
            validated(root, template, sent)
