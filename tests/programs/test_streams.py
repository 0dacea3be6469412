"""A streamed reply is read as the same reply would be, had it come whole."""

import json

import pytest

from tests.support.providers import Anthropic, OpenAI, Turn
from tests.support.server import Reply

ASK = """
    llm = use("anyconsole:llm@v1")
    def main(args):
        streams = args.pop("streams")
        return [llm.chat("hi", stream=stream, **args) for stream in streams]
"""


def stream_of(events):
    text = "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events)
    return Reply(f": keep-alive\r\n\r\n{text}", headers={"Content-Type": "text/event-stream"})


@pytest.mark.parametrize("kind", [Anthropic, OpenAI])
def test_a_stream_that_breaks_off_fails_or_is_refused_ends_in_the_same_reply(home, server, kind):
    turn, provider = Turn("Zoë 🙂 looks.", "a = 1", "b = 2", cached=7), kind(server)
    start = list(provider.events(turn))[:3]
    cut, failed = stream_of(start), stream_of([*start, {"error": {"message": "Overloaded"}}])
    cut.headers["Retry-After"] = failed.headers["Retry-After"] = 0
    provider.script(turn, cut, failed, turn, provider.body(turn))
    provider.script(provider.failure(400, "Cannot use tools with stream"), turn, turn)
    replies = home.value(ASK, args={**provider.args, "streams": [False, True, True, True, True]})
    for reply in replies:
        for call in (*reply["tool_calls"], *reply["message"]["tool_calls"]):
            assert call.pop("id")
    assert replies == [replies[0]] * 5 and len(replies[0]["tool_calls"]) == 2
    asked = [bool(request.get("stream")) for request in provider.requests]
    assert asked == [False, *[True] * 5, False, False]


def test_signed_reasoning_is_put_together_to_be_sent_back(home, server):
    provider = Anthropic(server)
    start, *rest = provider.events(Turn("So."))
    pieces = [{"thinking": "Hm, "}, {"thinking": "well."}, {"signature": "abc"}]
    empty = {"type": "thinking", "thinking": ""}
    thought = [{"type": "content_block_start", "index": 9, "content_block": empty}]
    thought += [{"type": "content_block_delta", "index": 9, "delta": piece} for piece in pieces]
    provider.script(stream_of([start, *thought, *rest]))
    (reply,) = home.value(ASK, args={**provider.args, "streams": [True]})
    assert reply["message"]["native"]["anthropic"] == [
        {"type": "thinking", "thinking": "Hm, well.", "signature": "abc"},
        {"type": "text", "text": "So."},
    ]
