"""A streamed reply passes event by event, and no key passes with it."""

import json
import re
from random import Random

import pytest

from anyruntime.auth.scrub import Scrubber
from anyruntime.effects.http.replies import (
    AWS_EVENTS,
    SERVER_SENT_EVENTS,
    documents_in,
    scrubbed_body,
)
from anyruntime.model.errors import EffectError
from tests.support.aws_events import frame
from tests.support.server import Reply

KEY = "sk-c4n4ry-Zm9v/key0123456789"
SCRUBBER = Scrubber().including([KEY])


def delta(text, index=0):
    event = {"id": "chat-1", "choices": [{"index": index, "delta": {"content": text}}]}
    return f"data: {json.dumps(event)}\r\n\r\n".encode()


def text_of(body, index=0):
    choices = (each["choices"][0] for each in documents_in(body))
    return "".join(each["delta"]["content"] for each in choices if each["index"] == index)


def passed(pieces, mime=SERVER_SENT_EVENTS, **options):
    return list(scrubbed_body(SCRUBBER, pieces, mime, **options))


def test_each_event_passes_at_once_and_unchanged():
    events = [delta("cats"), b": ping\n\n", delta(" cost 50%"), delta("sk-"), b"data: [DONE]\n\n"]
    assert passed(events) == events


def test_a_false_start_only_waits():
    events = [delta("sk-c4n"), delta("not"), delta("sk-c4n")]
    assert passed(events) == [events[0] + events[1], events[2]]


def test_a_key_in_any_events_and_chunks_reaches_nobody():
    random, text = Random(1), f"é it is {KEY}, and {KEY}"
    for _ in range(150):
        cuts = sorted(random.sample(range(len(text)), random.choice([1, 2, 9, 40])))
        body = b"".join(
            delta(text[start:end]) + b": ping\n\n" + delta("other ", index=1)
            for start, end in zip([0, *cuts], [*cuts, None], strict=True)
        )
        size = random.choice([7, 100, 5000])
        pieces = [body[at : at + size] for at in range(0, len(body), size)]
        given = b"".join(passed(pieces, is_model_reply=True))
        assert text_of(given) == "é it is ***, and ***"
        assert text_of(given, 1) == "other " * (len(cuts) + 1)
        assert re.fullmatch(
            r"é it is (s|sk|sk-)?\*{3}, and (s|sk|sk-)?\*{3}", text_of(b"".join(passed(pieces)))
        )


def test_a_models_word_that_ends_as_a_key_begins_waits_for_a_few_events_at_most():
    cats, purr, ping = delta("cats"), delta(" purr"), b": ping\n\n"
    given = passed([cats, purr, cats, *[ping] * 5, purr], is_model_reply=True)
    assert given == [cats + purr, cats + ping * 4, ping, purr]


def test_a_field_that_ends_as_a_key_begins_holds_no_model_back():
    events = [b'data: {"model": "opus", "delta": {"text": "Hi"}}\n\n'] * 3
    assert passed(events, is_model_reply=True) == events


def test_a_key_is_joined_across_json_lines_and_plain_events():
    halves = (KEY[:12], KEY[12:])
    lines = [json.dumps({"response": half}).encode() + b"\n" for half in halves]
    given = b"".join(passed(lines, "application/x-ndjson", is_model_reply=True))
    assert documents_in(given) == [{"response": "***"}, {"response": ""}]
    assert passed(f"data: {half}\n\n".encode() for half in halves) == [b"data: ***\n\ndata: \n\n"]


def test_the_elements_of_an_array_pass_as_they_end_and_a_key_is_joined_across_them():
    body = json.dumps([{"t": "é }"}, {"t": KEY[:12]}, {"t": KEY[12:]}], ensure_ascii=False).encode()
    given = passed((bytes([byte]) for byte in body), "application/json", is_model_reply=True)
    assert given[0] == '[{"t": "é }"}'.encode()
    assert json.loads(b"".join(given)) == [{"t": "é }"}, {"t": "***"}, {"t": ""}]
    whole = [b'{"t": ', b'"cats"} ']
    assert passed(whole, "application/json", is_model_reply=True) == whole


def test_a_declared_length_is_kept():
    body = f"a {KEY} b".encode()
    given = b"".join(passed([body[:9], body[9:]], "text/plain", keeps_length=True))
    assert given == b"a " + b"*" * len(KEY) + b" b"


@pytest.mark.parametrize(
    ("mime", "pieces"),
    [
        ("application/x-tar", [b"\0\1" + KEY[:12].encode(), KEY[12:].encode()]),
        (AWS_EVENTS, [frame({"delta": {"text": half}}) for half in (KEY[:12], KEY[12:])]),
    ],
    ids=["archive", "frames"],
)
def test_binary_data_with_a_key_is_refused_and_not_corrupted(mime, pieces):
    given = []
    with pytest.raises(EffectError, match="key_in_data"):
        given.extend(scrubbed_body(SCRUBBER, pieces, mime))
    assert b"sk-" not in b"".join(given)


HALVES = [{"response": KEY[:12]}, {"response": KEY[12:]}]
AS_LINES = "".join(json.dumps(each) + "\n" for each in HALVES)
AS_EVENTS = "".join(f"data: {json.dumps(each)}\n\n" for each in HALVES)


@pytest.fixture
def reply_in_the_cage(home, server, monkeypatch):
    """Runs a program that asks a model server for `body`, and returns the text that it got."""

    def run(body, mime, response):
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        server.routes["/api/generate"] = Reply(body, headers={"Content-Type": mime})
        payload = {"url": f"{server.url}/api/generate", "json": {"model": "m"}, **response}
        source = f"""
            def main():
                body = effect("http.post", {payload!r})["body"]
                return body if isinstance(body, str) else Blob.from_ref(body).text()
        """
        result = home.run(source)
        assert KEY[12:].encode() not in home.stored_bytes()
        return result

    return run


@pytest.mark.parametrize("response", [{}, {"response": "blob"}], ids=["as it comes", "as a blob"])
@pytest.mark.parametrize(
    ("mime", "body"),
    [
        ("application/x-ndjson", AS_LINES),
        ("application/jsonl", AS_LINES),
        (SERVER_SENT_EVENTS, AS_EVENTS),
        ("application/json", json.dumps(HALVES, indent=2)),
    ],
    ids=["ndjson", "jsonl", "events", "array"],
)
def test_a_split_key_does_not_reach_the_cage(reply_in_the_cage, mime, body, response):
    result = reply_in_the_cage(body, mime, response)
    assert documents_in(result.value) == [{"response": "***"}, {"response": ""}], result.error


def test_a_key_split_across_frames_is_refused_in_the_cage(reply_in_the_cage):
    result = reply_in_the_cage(b"".join(map(frame, HALVES)), AWS_EVENTS, {})
    assert "key_in_data" in result.error["message"]
