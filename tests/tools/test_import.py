"""What `tools import` drafts for each kind of parameter, body, key and file."""

import json
from itertools import count
from urllib.parse import unquote

import pytest
import yaml

from anyruntime.catalogs.openapi import draft_catalog
from anyruntime.model.errors import UsageError
from tests.tools.drafts import Drafted, validated

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
TEXTS = {"type": "array", "items": TEXT}
COLOR = {"type": "object", "properties": {"R": WHOLE, "G": WHOLE}}
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"


def document(operation, path="/a", **root):
    head = {"openapi": "3.1.0", "servers": [{"url": "https://shop.example"}]}
    head = {"host": "shop.example"} if "swagger" in root else head
    own = {"tags": ["a"], "operationId": "do", "responses": {}, **operation}
    return {**head, "info": {"title": "Shop"}, "paths": {path: {"post": own}}, **root}


def body(schema, mime="application/json", **media):
    return {"requestBody": {"required": True, "content": {mime: {"schema": schema, **media}}}}


def members(*required, **properties):
    return {"type": "object", "required": list(required), "properties": properties}


@pytest.fixture
def draft(tmp_path):
    def draft(root):
        (tmp_path / "api.json").write_text(json.dumps(root))
        drafted = Drafted(tmp_path, tmp_path / "api.json")
        drafted.do = lambda *argv: drafted.send(["a", "do", *argv])
        drafted.usage = lambda *argv: drafted.catalogs.resolve("api", ["a", "do", *argv]).usage
        return drafted

    return draft


@pytest.mark.parametrize(
    ("place", "style", "explode", "of_list", "of_object"),
    [  # The style examples of the OpenAPI Specification 3.1.1.
        ("path", "simple", False, "blue,black", "R,100,G,200"),
        ("path", "simple", True, "blue,black", "R=100,G=200"),
        ("path", "label", False, ".blue,black", ".R,100,G,200"),
        ("path", "label", True, ".blue.black", ".R=100.G=200"),
        ("path", "matrix", False, ";color=blue,black", ";color=R,100,G,200"),
        ("path", "matrix", True, ";color=blue;color=black", ";R=100;G=200"),
        ("query", "form", False, "color=blue,black", "color=R,100,G,200"),
        ("query", "form", True, "color=blue&color=black", None),
        ("query", "spaceDelimited", False, "color=blue%20black", "color=R%20100%20G%20200"),
        ("query", "pipeDelimited", False, "color=blue%7Cblack", "color=R%7C100%7CG%7C200"),
        ("query", "deepObject", True, None, "color%5BR%5D=100&color%5BG%5D=200"),
        ("header", "simple", False, "blue,black", "R,100,G,200"),
        ("header", "simple", True, "blue,black", "R=100,G=200"),
        ("cookie", "form", False, "color=blue,black", "color=R,100,G,200"),
    ],
)
def test_each_style_is_spelled_as_specified(draft, place, style, explode, of_list, of_object):
    for schema, words, flag, wanted in (
        (TEXTS, ["blue", "--color", "black"], ["blue", "black"], of_list),
        (COLOR, ['{"R": 100, "G": 200}'], {"R": "100", "G": "200"}, of_object),
    ):
        if wanted is None:
            continue
        parameter = {"name": "color", "in": place, "style": style, "explode": explode}
        path = "/a/{color}" if place == "path" else "/a"
        root = document({"parameters": [{**parameter, "schema": schema}]}, path)
        sent = draft(root).do("--color", *words)
        in_url = sent.url.raw_path.decode()[3:]
        assert (in_url or sent.headers.get("cookie") or sent.headers["color"]) == wanted
        assert sent.found.parsed and sent.flags == {"color": flag}


def test_parameters_that_need_more_than_a_style(draft):
    version = {"type": "string", "enum": ["2026-01"]}
    parameters = [
        {"name": "color", "in": "query", "schema": COLOR},
        {"name": "rest", "in": "query", "schema": {"type": "object"}},
        {"name": "q", "in": "query", "content": {"application/json": {"schema": COLOR}}},
        {"name": "X-Version", "in": "header", "required": True, "schema": version},
        {"name": "X-Org", "in": "header", "required": True, "schema": TEXT},
        {"name": "Accept", "in": "header", "required": True, "schema": TEXT},
        {"name": "ids", "in": "query", "explode": False, "schema": TEXTS},
    ]
    drafted = draft(document({"parameters": parameters}))
    sent = drafted.do("--r", "1", "--rest", '{"x": "y"}', "--q", '{"G": 2}', "--x-org", "o")
    assert dict(sent.url.params) == {"R": "1", "x": "y", "q": '{"G": 2}'}
    assert dict(sent.headers) == {"x-version": "2026-01", "x-org": "o"}
    assert sent.flags == {"r": 1, "rest": {"x": "y"}, "q": {"G": 2}, "x-org": "o"}
    assert "Missing option '--x-org'" in drafted.usage()
    assert "is a header" in drafted.usage("--x-org", "o\r\nX-Admin: 1")
    assert "repeat the flag" in drafted.usage("--x-org", "o", "--ids", "a,b")


CAT, DOG = members("kind", kind={"const": "cat"}), members("kind", kind={"const": "dog"}, age=WHOLE)


@pytest.mark.parametrize(
    ("schema", "argv", "wanted"),
    [
        (TEXTS, ["--body", '["a"]'], ["a"]),
        (TEXT, ["--body", "a"], "a"),
        ({"type": "boolean"}, ["--body", "false"], False),
        ({"type": "object"}, ["--body", '{"a": 1}'], {"a": 1}),
        ({"oneOf": [CAT, DOG]}, ["--kind", "dog", "--age", "3"], {"kind": "dog", "age": 3}),
        ({"anyOf": [CAT, TEXTS]}, ["--json", '["a"]'], ["a"]),
        ({"allOf": [{"allOf": [{"allOf": [CAT]}]}]}, ["--kind", "cat"], {"kind": "cat"}),
        (
            {**CAT, "additionalProperties": WHOLE},
            ["--kind", "cat", "--more", '{"a": 1}'],
            {"kind": "cat", "a": 1},
        ),
        (members(**{"@a.b[]": TEXT}), ["--a-b", "x"], {"@a.b[]": "x"}),
        (
            members(a={"type": ["string", "null"]}, b=TEXTS),
            ["--no-a", "--no-b"],
            {"a": None, "b": []},
        ),
        (
            members(a={"type": "array", "items": {"type": ["string", "integer"]}}),
            ["--a", "7", "--a", "007"],
            {"a": [7, "007"]},
        ),
        (members(id=WHOLE), ["--id", "1234567890123456789"], {"id": 1234567890123456789}),
        ({"$ref": "#/components/schemas/Node"}, ["--child", "{}"], {"child": {}}),
    ],
)
def test_any_shape_of_json_can_be_given(draft, schema, argv, wanted):
    node = members(child={"$ref": "#/components/schemas/Node"})
    root = document(body(schema), components={"schemas": {"Node": node}})
    sent = draft(root).do(*argv)
    assert json.loads(sent.body) == wanted
    # Another shape could hide what a rule looks for in a named flag.
    assert sent.found.parsed == ("--json" not in argv)
    validated(root, "/a", sent)


def test_a_required_body_cannot_be_left_out(draft):
    assert "Missing option '--body'" in draft(document(body(TEXTS))).usage()
    assert "Missing option '--tags'" in draft(document(body(members("tags", tags=TEXTS)))).usage()


@pytest.mark.parametrize("mime", ["application/merge-patch+json", FORM, MULTIPART])
def test_a_body_goes_as_its_declared_type(draft, raw, mime):
    root = document(body(members(name=TEXT, age=TEXT), mime))
    root["paths"]["/a"]["post"]["requestBody"]["required"] = False
    drafted = draft(root)
    sent = drafted.do("--name", "é &=", "--age", "3")
    assert sent.headers["content-type"].partition(";")[0] == mime and sent.found.parsed
    assert sent.flags == validated(root, "/a", sent).body == {"name": "é &=", "age": "3"}
    assert not raw("POST https://shop.example/a", {"age": "3"}, catalogs=drafted.catalogs).parsed


def test_text_bytes_and_nested_forms(draft):
    sent = draft(document(body(TEXT, "text/csv"))).do("--body", "a,é\r\n")
    assert (sent.headers["content-type"], sent.body) == ("text/csv", "a,é\r\n".encode())
    sent = draft(document(body({}, "image/*"))).do("--body", "x", "--content-type", "image/png")
    assert sent.headers["content-type"] == "image/png" and sent.flags["body"] is True
    deep = {"card": {"style": "deepObject", "explode": True}}
    drafted = draft(document(body(members(card=COLOR), FORM, encoding=deep)))
    sent = drafted.do("--card", '{"a": {"b": ["x", "y"]}}')
    assert unquote(sent.body) == "card[a][b][0]=x&card[a][b][1]=y"
    assert sent.flags == {"card": {"a": {"b": ["x", "y"]}}}


def test_an_upload_is_parsed_only_in_the_usual_layout(draft, raw):
    drafted = draft(document(body(members(to=TEXT, file={"format": "binary"}), MULTIPART)))
    sent = drafted.do("--to", "ana", "--file", "hi", "--file-name", "a.txt")
    assert sent.flags == {"to": "ana", "file": True, "file-name": "a.txt"}
    assert "cannot have a quote" in drafted.usage("--file", "x", "--file-name", 'a"; name="to')
    for odd in (
        b"preamble\r\n" + sent.body,
        sent.body.replace(b"\r\n", b"\n"),
        sent.body.replace(b'"to"', b'"to"\r\nContent-Transfer-Encoding: base64'),
        sent.body.replace(b'"to"', b'"to"; filename="x"'),
    ):
        assert not raw(f"POST {sent.url}", odd, dict(sent.headers), drafted.catalogs).parsed


def test_swagger_lists_and_forms(draft):
    parameters = [
        {"name": "a", "in": "query", **TEXTS},
        {"name": "b", "in": "query", **TEXTS, "collectionFormat": "multi"},
        {"name": "c", "in": "formData", **TEXTS, "collectionFormat": "tsv"},
    ]
    drafted = draft(document({"parameters": parameters}, swagger="2.0"))
    sent = drafted.do(*(word for name in "abc" for it in "12" for word in (f"--{name}", it)))
    assert (sent.url.query, sent.body) == (b"a=1,2&b=1&b=2", b"c=1%092")
    assert sent.headers["content-type"] == FORM


def test_help_choices_and_a_title(draft):
    state = {"description": "Its [state](https://x.example).", "enum": ["open", "sold"]}
    operation = {"summary": "Creates an order. Slowly.", **body(members(state=state, name=TEXT))}
    drafted = draft(document(operation, "/shops/{shop}"))
    assert "--state [open|sold]  Its state." in drafted.usage("--help")
    assert "'nope' is not one of open, sold" in drafted.usage("--shop", "s", "--state", "nope")
    wording = drafted.do("--shop", "s").found.wording
    assert wording == 'Create an order[: {shop}][ "{name}"][ → {state}]'
    labels = {"type": "array", "items": {"type": "integer"}}
    drafted = draft(document({"summary": "Add labels", **body(members(labels=labels))}))
    assert drafted.do().found.wording == 'Add labels[ "{labels}"]'


def test_a_title_tells_the_recipient_and_the_kind_of_action(draft):
    form = body(members("To", To=TEXT, From=TEXT, Body=TEXT), FORM)
    drafted = draft(document({"summary": "Send a message", **form}))
    assert drafted.do("--to", "+15550100").found.wording == 'Send a message[ to {to}][ "{body}"]'
    kinds = [members("type", type={"enum": [kind]}) for kind in ("reboot", "power_off")]
    drafted = draft(document({"summary": "Initiate an action", **body({"anyOf": kinds})}))
    assert drafted.do("--type", "reboot").found.wording == "Initiate an action[ ({type})]"


def test_parameters_that_differ_only_in_a_comparison_are_told_apart(draft):
    names = ("DateSent", "DateSent<", "DateSent>")
    drafted = draft(document({"parameters": [{"in": "query", "name": it} for it in names]}))
    sent = drafted.do("--date-sent", "a", "--date-sent-lt", "b", "--date-sent-gt", "c")
    assert dict(sent.url.params) == dict(zip(names, "abc", strict=True))


@pytest.mark.parametrize(
    ("prose", "prefix"),
    [
        ("The API Key with format `Token token=<API_KEY>`", "Token token="),
        ("Send Authorization: SSWS {api_token}", "SSWS "),
        ('Tokens must be prepended with "token" followed by a space.', "token "),
        ("Your key, from the {settings} page.", ""),
    ],
)
def test_the_whole_prefix_of_a_key_is_taken_from_its_description(draft, prose, prefix):
    scheme = {"type": "apiKey", "in": "header", "name": "Authorization", "description": prose}
    root = document({}, components={"securitySchemes": {"key": scheme}})
    assert draft(root).do().found.request["credential"]["prefix"] == prefix


def test_each_key_goes_where_its_scheme_says(draft):
    schemes = {
        "header": {"type": "apiKey", "in": "header", "name": "X-Shop-Key"},
        "query": {"type": "apiKey", "in": "query", "name": "key"},
        "cookie": {"type": "apiKey", "in": "cookie", "name": "sid"},
        "basic": {"type": "http", "scheme": "Basic"},
        "oauth": {"type": "oauth2", "flows": {}},
    }

    def request(*names):
        root = document({"security": [dict.fromkeys(names, ())]})
        found = draft({**root, "components": {"securitySchemes": schemes}}).do().found
        assert found.parsed
        return found.request

    def placed(name):
        credential = request(name)["credential"]
        assert credential["ref"] == "local.key.api"
        return credential["header"], credential["prefix"]

    assert placed("header") == ("X-Shop-Key", "")
    assert placed("cookie") == ("Cookie", "sid=")
    assert placed("basic") == ("Authorization", "Basic ")
    assert placed("oauth") == ("Authorization", "Bearer ")
    assert "credential" not in request()
    both = request("header", "query")
    assert both["url"].endswith("?key={credential}") and both["credential"]["in"] == "url"
    assert both["headers"] == {"X-Shop-Key": "anyconsole_key__local.key.api-header__"}


def test_a_key_in_the_query_is_sent_and_never_recorded(draft, home, server, monkeypatch):
    scheme = {"k": {"type": "apiKey", "in": "query", "name": "key"}}
    root = document({"security": [{"k": []}]}, components={"securitySchemes": scheme})
    home.places.tools.mkdir(exist_ok=True)
    toml = draft({**root, "servers": [{"url": server.url}]}).draft.toml
    (home.places.tools / "api.toml").write_text(toml)
    home.config(f'[credentials."local.key.api"]\nhosts = ["{server.host}"]\nenv = "SHOP_KEY"')
    monkeypatch.setenv("SHOP_KEY", "canary-0123456789")
    home.allow("api.*")
    assert home.value("def main(args): return tools.run('api', 'a do').status") == 200
    assert server.hits[0].target == "/a?key=canary-0123456789"
    assert b"canary-0123456789" not in home.stored_bytes()


def test_yaml_however_saved_drafts_what_json_does(tmp_path):
    choices = ["no", "on", "2026-01-31", "12:30", "010"]
    root = document(body(members(on={"type": "string", "enum": choices}, **{"404": WHOLE})))
    (tmp_path / "a.json").write_text(json.dumps(root))
    text = yaml.safe_dump(root, sort_keys=False).replace("'", "")
    (tmp_path / "a.yaml").write_text(f"---\n{text}", encoding="utf-8-sig", newline="\r\n")
    assert draft_catalog(tmp_path / "a.yaml") == draft_catalog(tmp_path / "a.json")


def test_references_reach_only_files_in_the_documents_folder(tmp_path):
    folder = tmp_path / "api"
    (folder / "parts").mkdir(parents=True)
    (tmp_path / "outside.yaml").write_text("description: private")
    (folder / "parts/pet.yaml").write_text(
        "Pet: {properties: {age: {$ref: '#/Age'}, a: {$ref: ../../outside.yaml},"
        " b: {$ref: 'https://site.invalid/b.json'}}}\nAge: {type: integer}"
    )
    (folder / "api.json").write_text(json.dumps(document(body({"$ref": "parts/pet.yaml#/Pet"}))))
    found = draft_catalog(folder / "api.json")
    assert 'body.age = { type = "integer" }' in found.toml and "private" not in found.toml
    assert [note.split()[2] for note in found.notes] == [
        "../../outside.yaml",
        "https://site.invalid/b.json",
    ]


def _doubling():
    schemas = {str(n): {"allOf": [{"$ref": f"#/schemas/{n + 1}"}] * 2} for n in range(28)}
    return json.dumps(document(body({"$ref": "#/schemas/0"}), schemas=schemas))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            "over 3,000,000 values",
        ),
        ("openapi: 3.0.0\npaths: &p {/a: *p}", "inside itself"),
        ("a: " + "[" * 500, "more than 200 deep"),
        ("[" * 100_000, "nests too deeply"),
        ("a: !!python/object/apply:os.getpid []", "cannot be read as YAML"),
        (_doubling(), "steps to read"),
    ],
    ids=count(),
)
def test_a_document_past_a_limit_is_refused(tmp_path, text, cause):
    (tmp_path / "api.txt").write_text(text)
    with pytest.raises(UsageError, match=cause):
        draft_catalog(tmp_path / "api.txt")
