"""An upload that is rebuilt with another multipart boundary is the same write."""

import pytest

from tests.support.server import Reply
from tests.support.steps import program

UPLOAD = """
from random import getrandbits
from urllib.request import HTTPError, Request, urlopen

def upload(content):
    outer, inner = f"outer-{getrandbits(60)}", f"==============={getrandbits(60)}=="
    lines = [f"--{outer}", f'Content-Type: multipart/mixed; boundary="{inner}"', ""]
    lines += [f"--{inner}", "", content, f"--{inner}--", f"--{outer}--", ""]
    text, media_type = END.join(lines), f'multipart/related; boundary="{outer}"'
    if FORM == "typed blob":
        return http.post(U, body=blob.from_bytes(text.encode(), media_type)).status
    if FORM == "library":
        try:
            return urlopen(Request(U, text.encode(), {"content-type": media_type})).status
        except HTTPError as error:
            return error.code
    body = blob.from_bytes(text.encode() + bytes([255])) if FORM == "blob" else text
    return http.post(U, body=body, headers={"Content-Type": media_type}).status

return [attempt(upload, content) for content in CONTENTS]
"""
pytestmark = [
    pytest.mark.parametrize("end", ["\n", "\r\n"]),
    pytest.mark.parametrize("form", ["text", "blob", "typed blob", "library"]),
]


def uploading(server, form, end, *contents):
    return program(UPLOAD, U=server.url, FORM=form, END=end, CONTENTS=contents)


def test_a_retry_asks_and_another_upload_does_not(home, server, form, end):
    home.allow("http.post")
    server.routes["/"] = Reply("busy", 502)
    source = uploading(server, form, end, "boundary=1", "boundary=2", "boundary=1")
    assert home.run(source).status == "parked" and len(server.hits) == 2
    assert "may have happened" in home.pending()[0].question.note


def test_a_mock_answers_it_once(home, server, form, end):
    home.allow("http.post")
    server.routes["/"] = lambda hit: Reply(status=200 + len(server.hits))
    recorded = home.run(uploading(server, form, end, "a", "b")).run_id
    statuses = home.value(uploading(server, form, end, "b", "a", "a"), mock=recorded)
    assert statuses[:2] == [202, 201] and len(server.hits) == 2
    assert home.effects("http")[2]["error"]["type"] == "mock_unmatched"
