"""The inverses that `tools import` drafts, and those that it leaves to a person."""

import json
import tomllib

import pytest

from anyruntime.catalogs.openapi import draft_catalog
from tests.support import control, specs
from tests.tools.test_import import TEXT, TEXTS, WHOLE, body, members

NOTE = members(id=WHOLE, text=TEXT, tags=TEXTS, updated_at=TEXT)


def answering(schema, **operation):
    return {
        "responses": {"200": {"content": {"application/json": {"schema": schema}}}},
        **operation,
    }


def below(root, path, **operations):
    root["paths"].setdefault(path, {}).update(operations)
    return root


def notes(shown=NOTE, item="/notes/{note_id}", update="patch", **given):
    given = body(members(text=TEXT, **given))
    return {
        "openapi": "3.0.0",
        "paths": {
            "/notes": {"post": answering(shown, **given)},
            item: {"get": answering(shown), update: answering(shown, **given), "delete": {}},
        },
    }


@pytest.fixture
def drafted(tmp_path):
    def drafted(root, url="https://notes.example"):
        (tmp_path / "api.json").write_text(json.dumps(root))
        return draft_catalog(tmp_path / "api.json", "notes", url, get_reads=True).toml

    return drafted


def inverses(toml):
    commands = tomllib.loads(toml)["command"]
    return {it["route"]: it["undo"] for it in commands if "undo" in it}


def test_a_wrapped_thing_gets_both_inverses_each_marked_for_review(drafted):
    toml = drafted(notes(members(note=NOTE, links={"type": "object"})))
    created, updated = inverses(toml).values()
    assert created["flags"] == {"note-id": "response.note.id"}
    assert list(created["same"]) == ["note.id", "note.text", "note.updated_at"]
    assert updated["sets"] == {"text": "note.text"}
    assert toml.count("# Review:") == 2


MAY_EXIST = answering(NOTE, **body(members(text=TEXT)))
MAY_EXIST["responses"]["201"] = MAY_EXIST["responses"]["200"]


@pytest.mark.parametrize(
    ("root", "left"),
    [
        (notes(item="/notes/{number}"), "POST"),
        (notes(item="/archive/notes/{id}"), "POST"),
        (notes(members(id=WHOLE, size=WHOLE)), "POST"),
        (notes(to=TEXT), "POST"),
        (notes(members(text=TEXT), item="/notes/{text}"), "POST"),
        (below(notes(), "/notes/{note_id}/pages", get={}, post={}), "POST"),
        (below(notes(to=TEXT), "/notes/{note_id}", post=answering(NOTE, **body(NOTE))), "POST"),
        (below(notes(), "/notes", post=MAY_EXIST), "POST"),
        (notes(update="put", secret=TEXT), "PUT"),
        (notes(members(id=WHOLE, text={"type": "object"})), "PATCH"),
    ],
)
def test_a_doubt_drafts_nothing(drafted, root, left):
    assert left not in [route.split()[0] for route in inverses(drafted(root))]


def test_the_inverse_of_a_put_gives_back_the_fields_that_it_cleared(home, server, drafted):
    began = {"id": 1, "text": "old", "tags": ["a"]}
    note = dict(began)

    def replace(hit):
        note.update({"tags": []} | hit.json() if hit.body else {})
        return note

    server.routes["/notes/1"] = replace
    home.places.tools.mkdir(exist_ok=True)
    (home.places.tools / "notes.toml").write_text(
        drafted(notes(update="put", tags=TEXTS), server.url)
    )
    url = f"{server.url}/notes/1"
    home.run(f"http.get('{url}'); http.put('{url}', json={{'text': 'new'}})", control.approve)
    home.allow("notes.*")
    assert len(home.json("undo", "last")["value"]["undone"]) == 1
    assert note == began


@pytest.mark.long
def test_github_s_description_gives_the_inverses_that_its_shipped_catalog_has():
    found = inverses(draft_catalog(specs.github(), get_reads=True).toml)
    issue = "/repos/{owner}/{repo}/issues/{issue-number}"
    assert found[f"POST {issue}/comments"]["by"] == "issues delete-comment"
    assert found[f"PATCH {issue}"]["sets"]["state"] == "state"
    assert found["POST /user/gpg_keys"]["flags"] == {"gpg-key-id": "response.id"}
    assert f"POST {issue}/labels" not in found


def test_a_thing_that_holds_others_is_deleted_only_while_it_shows_no_more_of_them(drafted):
    root = notes(members(id=WHOLE, text=TEXT, pages_count=WHOLE, pages_url=TEXT))
    undo = inverses(drafted(below(root, "/notes/{note_id}/pages", get={}, post={})))["POST /notes"]
    assert list(undo["same"]) == ["id", "text", "pages_count"]


def test_what_the_run_had_read_is_not_deleted_as_its_own(home, server, drafted):
    server.routes["/notes"] = server.routes["/notes/1"] = {"id": 1, "text": "old"}
    home.places.tools.mkdir(exist_ok=True)
    (home.places.tools / "notes.toml").write_text(drafted(notes(), server.url))
    home.allow("notes.*")
    url = f"{server.url}/notes"
    home.value(f"http.get('{url}/1'); http.post('{url}', json={{'text': 'old'}})")
    (skipped,) = home.json("undo", "last")["value"]["skipped"]
    assert "did not make it" in skipped["why"] and len(server.hits) == 2


def test_a_switch_that_an_update_turned_off_on_its_way_is_turned_on_again(home, server, drafted):
    began = {"id": 1, "text": "old", "locked": True}
    note = dict(began)
    server.routes["/notes/1"] = lambda hit: (
        note.update({"locked": False} | hit.json() if hit.body else {}) or note
    )
    home.places.tools.mkdir(exist_ok=True)
    locked = {"type": "boolean"}
    catalog = drafted(notes(members(id=WHOLE, text=TEXT, locked=locked), locked=locked), server.url)
    (home.places.tools / "notes.toml").write_text(catalog)
    url = f"{server.url}/notes/1"
    home.run(f"http.get('{url}'); http.patch('{url}', json={{'text': 'new'}})", control.approve)
    home.allow("notes.*")
    home.json("undo", "last")
    assert note == began
