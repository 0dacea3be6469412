"""One service for every script."""

import gzip
import json
from collections import deque

import pytest

from tests.support.providers import Anthropic, OpenAI, Turn
from tests.support.server import Reply


def _turn(request):
    """Calls the tool once, if there is one."""
    wants_tool = request.get("tools") and not any(m["role"] == "tool" for m in request["messages"])
    return Turn("", ("remind", {"text": "é"})) if wants_tool else "héllo"


def _respond(hit):
    request = hit.json()
    text = {"type": "output_text", "text": "héllo", "annotations": []}
    item = {"type": "message", "role": "assistant", "status": "completed", "content": [text]}
    if request.get("tools") and b"function_call_output" not in hit.body:
        arguments = json.dumps({"text": "é"})
        item = {"type": "function_call", "call_id": "c1", "name": "remind", "arguments": arguments}
    usage = {
        "input_tokens": 1000,
        "output_tokens": 100,
        "total_tokens": 1100,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    response = {"id": "r1", "model": "gpt-4o", "output": [item | {"id": "i1"}], "usage": usage}
    if not request.get("stream"):
        return response
    event = json.dumps({"type": "response.completed", "response": response})
    return Reply(f"data: {event}\n\n", headers={"Content-Type": "text/event-stream"})


@pytest.fixture
def service(server):
    def issues(hit):
        page = 2 if "page=2" in hit.target else 1
        issue = {"title": f"né {page}", "url": f"{server.url}/repos/you/yours/issues/{page}"}
        link = f'<{server.url}{hit.path}?page=2>; rel="next"' if page == 1 else None
        return Reply([issue], headers={"Link": link})

    def text(data, charset):
        return Reply(data, headers={"Content-Type": f"text/plain; charset={charset}"})

    cookies = [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2; Path=/")]
    odd = [("X-Twice", "1, 2"), ("X-Twice", "3"), ("ETag", '"e"'), ("X-Old", "é")]
    server.routes |= {
        "/moved": Reply("", 302, [("Location", "/page"), *cookies]),
        "/page": Reply(headers=[*odd, ("Link", '</page?2>; rel="next"')]),
        "/latin": text(b"caf\xe9 \x80\x81", "iso-8859-1"),
        "/bom": text("é\r\n".encode("utf-8-sig"), "latin-1"),
        "/binary": bytes(range(256)),
        "/zipped": Reply(gzip.compress(b"small"), headers={"Content-Encoding": "gzip"}),
        "/missing": Reply("no such thing", 404),
        "/stall": server.stall,
        "/repos/you/yours/issues": issues,
        "/v1/responses": _respond,
        "/v1/files": {"id": "f1"},
        "/v1/messages/count_tokens": {"input_tokens": 7},
        "/v1/messages/batches/b1/cancel": {"id": "b1"},
    }
    for provider in (Anthropic(server), OpenAI(server)):
        # Its ids count the requests, and must be the same in each run of a script.
        provider.requests = deque(maxlen=1)
        provider.script(*[_turn] * 20)
    return server
