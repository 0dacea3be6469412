"""What a mask hid goes on the wire, and a mask never does."""

import base64

import pytest

from anyruntime.model.errors import UsageError
from anyruntime.model.holds import Decision
from anyruntime.store import holds
from tests.support.server import Reply
from tests.support.steps import approve, edit, in_turn, paths, program

POST = "return attempt(lambda: http.post(U, headers=H).status)"
OLD = {"Authorization": "Bearer old-token-1"}


def with_password(server):
    return server.url.replace("//", "//u:hunter22@")


def test_a_typed_header_lasts_through_redirects_that_park(home, server):
    server.routes["/a"] = Reply("", 307, {"Location": "/b"})
    server.routes["/b"] = Reply("", 308, {"Location": "/c"})
    home.run(program(POST, U=server.url + "/a", H=OLD))
    edit(headers={"Authorization": "Bearer typed-token-2"})(home.store, home.pending()[0])
    for _ in range(2):
        assert home.resume().status == "parked"
        approve(home.store, *home.pending())
    assert home.resume().value == 200 == home.replay().value
    sent = [(hit.path, hit.headers["Authorization"]) for hit in server.hits]
    assert sent == [(path, "Bearer typed-token-2") for path in ("/a", "/b", "/c")]
    assert "typed-token" not in "".join(home.store.connection.iterdump())


def test_a_password_survives_an_edit_of_its_url(home, server):
    def move(store, hold):
        url = hold.question.input["url"]
        assert "u:***@" in url
        edit(url=url.replace("/a", "/b"))(store, hold)

    assert home.value(program(POST, U=with_password(server) + "/a", H={}), in_turn(move)) == 200
    (hit,) = server.hits
    assert hit.path == "/b"
    assert base64.b64decode(hit.headers["Authorization"].split()[1]) == b"u:hunter22"


@pytest.mark.parametrize(
    "headers", [{"authorization": "***"}, {"X-Token": "***"}, {"Cookie": "id=***"}], ids=str
)
def test_a_mask_that_was_moved_is_refused(home, server, headers):
    home.run(program(POST, U=server.url, H=OLD))
    (hold,) = home.pending()
    with pytest.raises(UsageError, match="leave it in its place"):
        edit(headers=headers)(home.store, hold)
    unchecked = Decision("approve", edited={**hold.question.input, "headers": headers})
    holds.decide(home.store, hold.id, unchecked)
    assert home.resume().value == "ValueError" and not server.hits


def test_stars_in_a_body_are_text(home, server):
    assert home.value(program(POST, U=server.url, H=OLD), edit(body="***bold***")) == 200
    assert server.hits[0].body == b"***bold***"


def test_a_location_is_never_followed_in_scrubbed_form(home, server):
    server.routes["/a"] = Reply("", 302, {"Location": "/b?token=old-token-1"})
    body = "return attempt(lambda: http.get(U, headers=H).status)"
    value = home.value(program(body, U=server.url + "/a", H=OLD))
    assert value == "URLError" == home.replay().value and paths(server.hits) == ["/a"]
