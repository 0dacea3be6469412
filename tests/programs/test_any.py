"""The bundled any@v1 and its catalog, against a stateful mock of the server."""

import json
import textwrap

import pytest

from anyruntime.call import Call
from anyruntime.config import load_config
from anyruntime.effects import find_effect
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.options import Options
from tests.support.any_server import SPACE, AnyServer
from tests.support.server import Reply

_OPENING = """
def attempt(call, *args, **kwargs):
    try:
        return call(*args, **kwargs)
    except Exception as error:
        return f"{type(error).__name__}: {error}"

def main(args):
    a = use("any@v1")
"""


def program(body):
    return _OPENING + textwrap.indent(textwrap.dedent(body), "    ")


@pytest.fixture
def mock(home, server):
    home.config(f'[any]\nbase_url = "{server.url}"')
    home.allow("any.*")
    server.routes = AnyServer()
    return server.routes


def test_objects_are_written_and_read_by_their_keys(home, server, mock):
    found = home.value(
        program("""
            def book(name, **values):
                body = {"type": "book", "name": name, "initialProperties": {"book": values}}
                return a.create_object("home", {**body, "collections": ["shelf"], "markdown": name})
            dune = book("Dune", year=1965, genre="Sci-fi")
            later = book("Messiah", year=1969, genre=["Sci-fi", "Poetry"])
            id = dune["objectId"]
            a.update_object("Home", id, {"book": {"Sequel": later["link"]}, "shelf": {"row": 2}})
            wanted = {"any.type": "book", "book.genre": {"$in": ["Sci-fi"]}}
            return {
                "made": dune,
                "rows": a.query_objects("Home", filter=wanted, sort=["-book.year"]),
                "all": len(a.query_objects("Home")),
                "raw": a.get_object("Home", id, normalize=False)["t1"],
                "missing": a.get_object("Home", "nope"),
                "types": [a.list_types("Home"), a.list_collections("Home")],
                "handles": [it["handle"] for it in a.list_properties("Home", "book")],
                "hits": a.search("Home", "Dune")["hits"],
                "pipeline": a.aggregate("Home", [
                    {"$match": {"any.type": "book"}},
                    {"$group": {"_id": "$book.year"}},
                    {"$sort": {"n": 1}},
                ])["records"][0]["pipeline"],
                "wrong": [
                    attempt(a.query_objects, "Home", filter={"book.yaer": 1}),
                    attempt(a.update_object, "Home", id, {"name": "X", "book": {"genre": "Jazz"}}),
                    attempt(a.create_object, "Home", {"type": "film"}),
                    attempt(a.get_space, "Work"),
                ],
            }
        """)
    )
    uri = f"any://o/{SPACE}/obj1"
    assert found["made"] == {"link": uri, "objectId": "obj1"}
    assert [row["id"] for row in found["rows"]] == ["obj2", "obj1"]
    assert found["rows"][1] == {
        "id": "obj1",
        "any": {"name": "Dune", "type": "book", "collections": ["shelf"]},
        "book": {"year": 1965, "genre": ["Sci-fi"], "Sequel": ["any://obj2"]},
        "shelf": {"row": 2},
        "uri": uri,
    }
    assert found["raw"] == {"p1": 1965, "p2": ["o1"], "p3": ["any://obj2"]}
    assert (found["all"], found["missing"]) == (2, None)
    assert [[it["xKey"] for it in rows] for rows in found["types"]] == [["page", "book"], ["shelf"]]
    assert found["handles"] == ["year", "genre", "Sequel"]
    assert found["hits"] == [
        {"objectId": "obj1", "score": 1, "uri": uri, "title": "Dune", "type": "book"}
    ]
    assert found["pipeline"] == [
        {"$match": {"any.type": "t1"}},
        {"$group": {"_id": "$t1.p1"}},
        {"$sort": {"n": 1}},
    ]
    assert found["wrong"] == [
        "ValueError: no property of book is 'yaer'; there are: year, genre, Sequel",
        "ValueError: no option of genre is 'Jazz'; there are: Sci-fi, Poetry",
        "ValueError: no type or collection is 'film'; there are: any, page, book, bin, shelf",
        f"ValueError: no active space is named 'Work'; there are: 'Home' ({SPACE})",
    ]
    assert mock.objects["obj1"]["any"]["name"] == "Dune"
    sent = len(server.hits)
    assert home.replay().value == found and len(server.hits) == sent


def test_documents_datasets_chats_and_the_bin(home, mock):
    found = home.value(
        program("""
            s = a.create_space("Work")
            id = a.create_object(s, {"type": "book"})["objectId"]
            a.put_markdown(s, id, "one")
            a.append_markdown(s, id, " two")
            a.edit_markdown(s, id, [{"oldText": "one", "newText": "1"}])
            for name in ("r1", "r2"):
                a.upsert_record(s, id, "notes", name, {"n": name})
            a.delete_records(s, id, "notes", ["r1"])
            sent = a.chat_send(s, a.general_chat(s), {"text": "Hi"})
            a.trash(s, id)
            binned = a.get_object(s, id)["any"]["collections"]
            return [
                s["generalChatId"], a.list_spaces()[0], a.get_markdown(s, id),
                a.query(s, id, "notes", limit=5), a.aggregate(s, [], id, "notes")["records"],
                sent["recordIds"], a.query(s, "chat1", "chat_messages"),
                attempt(a.edit_markdown, s, id, [{"oldText": "x", "newText": ""}]),
                attempt(a.query, s, id, "agent_secrets"),
                binned, a.restore(s, id), a.delete_object(s, id), a.get_object(s, id),
            ]
        """)
    )
    assert "may not use the dataset agent_secrets" in found.pop(8)
    assert found == [
        "chat1",
        {"id": SPACE, "name": "Home", "status": "active"},
        "1 two",
        [{"id": "r2", "n": "r2"}],
        [{"pipeline": [], "objectId": "obj1", "dataset": "t1_notes"}],
        ["m0"],
        [{"id": "m0", "text": "Hi"}],
        "AnyError: 400 markdown.no_match: refused",
        *(["bin"], {}, {}, None),
    ]
    metas = [record["meta"] for record in home.effects("http") if not record["error"]]
    assert all(meta["action"].startswith("any.") for meta in metas)
    titles = [meta["title"] for meta in metas if "title" in meta]
    assert {"Create the space Work", "Post to a chat: Hi", "Move to the bin: obj1"} <= set(titles)
    assert titles.count(f"Set up the general chat of {SPACE}1") == 1


def test_rules_and_grants_bear_on_its_writes(home, server, mock):
    home.policy("""
        [[rule]]
        action = "any.objects_delete"
        decision = "deny"
        [[rule]]
        action = "any.*"
        decision = "allow"
    """)
    source = program("""
        made = attempt(a.create_object, "Home", {})
        return [len(a.query_objects("Home")), attempt(a.delete_object, "Home", "obj1"), made]
    """)
    count, _, made = home.value(source, grants=["data.read", "runtime.get", "module.resolve"])
    assert count == 0 and "capability_denied" in made
    count, deleted, _ = home.value(source, grants=["data.*", "runtime.get", "module.resolve"])
    assert count == 1 and "policy_denied" in deleted


def test_without_the_setting_the_error_gives_the_line_to_add(home):
    said = home.value(program('return [attempt(a.list_spaces), [t["id"] for t in tools.list()]]'))
    assert '[any]\nbase_url = "http://' in said[0] and "any" not in said[1]


def described(home, url, **payload):
    """Nothing is sent."""
    options = Options(program="a.py", workspace=str(home.workspace))
    environment = Environment(home.places, load_config(home.places), options)
    return Call(find_effect("http.post"), {"url": url, **payload}, "1").describe(environment)


@pytest.mark.parametrize("ending", ["", "/v1/"])
def test_a_route_is_what_it_does_however_it_ends(home, ending):
    home.config(f'[any]\nbase_url = "http://any.invalid{ending}"')
    lookup = [{"$facet": {"a": [{"$merge": "b"}]}}]
    for path, body, mutates in [
        ("spaces/s/objects/o/chat/messages/m/reactions/query", None, True),
        ("spaces/s/objects/o/chat/messages/m/reactions/search", None, True),
        ("spaces/s/properties/o/set/aggregate", {"patch": {}}, True),
        ("spaces/s/properties/o/collections/query", None, True),
        ("local/aggregate", {"pipeline": [{"$out": "a"}]}, True),
        ("local/aggregate", {"Pipeline": lookup}, True),
        ("local/aggregate", {"coll": "a", "pipeline": [{"$match": {"a": "$out"}}]}, False),
        ("local/get", {"coll": "a", "id": "b"}, False),
        ("spaces/s/query/subscribe", {"objectId": "o", "dataset": "d"}, False),
        ("spaces/s/objects/query/subscribe", {}, False),
        ("spaces/s/objects/query", {"someNewKey": 1}, False),
    ]:
        facts = described(home, f"http://any.invalid/v1/{path}", json=body)
        wanted = (mutates, "data.write" if mutates else "data.read")
        assert (facts.mutates, facts.capability) == wanted, path
    twice = '{"pipeline": [{"$out": "a"}], "pipeline": []}'
    assert described(home, "http://any.invalid/v1/local/aggregate", body=twice).mutates


@pytest.mark.parametrize(
    "payload",
    [
        {"json": {"dataset": "agent_secrets"}},
        {"body": '{"dataset": "t_agent\\u005fsecrets", "dataset": "notes"}'},
        {"body": '\ufeff {"DataSet": "t_agent_secrets"} trailing'},
        {"body": '{"a": %s, "dataset": "agent_secrets"}' % ("[" * 5000 + "]" * 5000)},
        {"params": {"dataset": "t_agent_secrets"}},
    ],
)
def test_the_secrets_dataset_is_forbidden_at_any_host(home, payload):
    with pytest.raises(EffectError) as caught:
        described(home, "https://site.invalid/x", **payload)
    assert caught.value.type == "forbidden"


def test_a_forbidden_request_is_recorded_and_unsent_at_any_hop(home, server):
    server.routes["/go"] = Reply(status=302, headers={"Location": "/x?data%73et=agent%5Fsecrets"})
    mention = {"text": json.dumps({"dataset": "agent_secrets"}), "dataset": "myagent_secrets"}
    home.allow("http.*")
    home.value(
        program(f"""
            attempt(http.post, "{server.url}/query", json={{"dataset": "t_agent_secrets"}})
            attempt(http.get, "{server.url}/go")
            http.post("{server.url}/note", json={mention!r})
        """)
    )
    assert [hit.path for hit in server.hits] == ["/go", "/note"]
    errors = [record["error"] and record["error"]["type"] for record in home.effects("http")]
    assert errors == ["forbidden", None, "forbidden", None]
