"""Replies that are bad, paused, refused or laid out in a server's own way."""

import json

import pytest

from tests.support.providers import Turn
from tests.support.server import Reply

ASK_EACH = """
llm = use("llm@v1")
def ask(args):
    try:
        return llm.chat("hello", **args)
    except llm.LlmError as error:
        return {"kind": error.kind, "text": str(error)}
def main(args):
    return [ask(args) for _ in range(args.pop("times"))]
"""


def ask_each(home, provider, steps, times=None, **args):
    args = provider.script(*steps).args | {"times": times or len(steps), **args}
    return home.value(ASK_EACH, args=args)


def chat(home, provider, *steps, **args):
    return home.execute(provider.script(*steps).plan(home, "do it", args))


def cells(home):
    begun = (r for r in home.records() if r.get("name") == "cell" and r["phase"] == "begin")
    return [record["input"]["code"] for record in begun]


def sse(*events, gap="\n\n", kind="text/event-stream"):
    lines = (f"data: {it if isinstance(it, str) else json.dumps(it)}{gap}" for it in events)
    return Reply("".join(lines), headers={"Content-Type": kind})


def stopped(provider, turn, reason, is_streamed):
    """`turn`, ended for another reason."""
    sent = json.dumps(list(provider.events(turn)) if is_streamed else provider.body(turn))
    for usual in ("tool_use", "tool_calls", "end_turn", "stop"):
        sent = sent.replace(f'_reason": "{usual}"', f'_reason": "{reason}"')
    return sse(*json.loads(sent)) if is_streamed else json.loads(sent)


def whole(finish="stop", **message):
    return {"choices": [{"message": message, "finish_reason": finish}]}


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def call(arguments, name="python", **more):
    return {"function": {"name": name, "arguments": arguments}, **more}


def test_no_call_of_a_bad_reply_runs(home, provider):
    other = "a_reason_to_come" if provider.name == "anthropic" else "x: MALFORMED_FUNCTION_CALL"
    for is_streamed in (False, True):
        bad = [
            stopped(provider, Turn("Spoilt.", "'bad'"), "schema_enforcement_failed", is_streamed),
            stopped(provider, Turn("", "'bad'"), other, is_streamed),
            stopped(provider, Turn("I will."), "tool_use", is_streamed),
        ]
        assert chat(home, provider, *bad, Turn("", "'good'"), "Done.").value == "Done."
        assert cells(home) == ["'good'"]
        assert "schema_enforcement_failed" in provider.heard(-4)
        assert "held none" in provider.heard(-2)
        assert "Spoilt" not in json.dumps(provider.requests)
    assert "malformed" in chat(home, provider, *bad * 2).error["message"]


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_paused_turn_goes_back_unchanged_and_goes_on(home, anthropic, is_streamed):
    turn = Turn("Let me look", ("web_search", {"query": "tea"}))
    anthropic.flaw = lambda messages: None
    usual = anthropic.body

    def body(turn):
        return json.loads(json.dumps(usual(turn)).replace('e": "tool_use', 'e": "server_tool_use'))

    anthropic.body = body
    paused, blocks = stopped(anthropic, turn, "pause_turn", is_streamed), body(turn)["content"]
    assert chat(home, anthropic, paused, "Found it.").value == "Found it."
    assert anthropic.requests[1]["messages"][1:] == [{"role": "assistant", "content": blocks}]
    plain = stopped(anthropic, Turn("Let me look"), "pause_turn", is_streamed)
    assert "--max-turns" in chat(home, anthropic, *[plain] * 6, max_turns=6).error["message"]


WRITTEN = '{"name": "python", "arguments": {"code": "print(`1`)"}}'


def test_a_call_written_as_text_is_no_answer(home, openai):
    texts = [
        f"Let me see. <tool_call>{WRITTEN}</tool_call>",
        WRITTEN,
        f"<think>Hm.</think>\n[{WRITTEN}]",
        f"I will run this:\n```json\n{WRITTEN}\n```\n",
        f"```\n<tool_call>\n{WRITTEN[:30]}",
        '{"parameters": {"code": "1"}, "name": "python"}',
        '{"name": "bash", "arguments": {"cmd": "ls"}}',
        '{"code": "print(1)"}',
        "<tool_call>\n<function=python>\n<parameter=code>1</parameter>\n</function>",
        '<invoke name="python"><parameter name="code">1</parameter></invoke>',
        '[TOOL_CALLS]python[ARGS]{"code": "1"}',
        "<|python_tag|>print(1)",
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>python",
        '[python(code="1")]',
        "```tool_code\nprint(1)\n```",
    ]
    steps = [step for text in texts for step in (text, Turn("", "'real'"))]
    assert chat(home, openai, *steps, "Done.").value == "Done."
    assert cells(home) == ["'real'"] * len(texts)
    assert all("written as text" in openai.heard(n) for n in range(1, len(steps), 2))
    assert "supports tool calls" in chat(home, openai, *[WRITTEN] * 4).error["message"]


def test_an_answer_may_speak_of_calls(home, anthropic):
    answers = [
        f"Qwen wraps calls in <tool_call> tags:\n```\n<tool_call>{WRITTEN}\n```\nThat is all.",
        'It sent `<tool_call>{"name": "python", "arguments": {}}`, as text.',
        '{"name": "python", "version": "3.14", "code_name": "pi"}',
        '{"code": "E42", "name": "Ana"}',
        "Use this:\n```python\nprint(1)\n```",
    ]
    for text in answers:
        assert chat(home, anthropic, text).value == text


def test_the_server_decides_whether_to_try_again(home, provider):
    def told(status, word, body=None):
        headers = {"x-should-retry": word, "Retry-After": 0}
        return Reply(body or {"error": {"message": "no"}}, status, headers)

    steps = [told(500, "false"), told(429, "false"), told(200, "false", '{"cho')]
    steps += [told(400, "true"), told(401, "true"), "hi"]
    *final, retried = ask_each(home, provider, steps, times=4)
    assert [error["kind"] for error in final] == ["unavailable"] * 3
    assert (retried["text"], len(provider.requests)) == ("hi", 6)


def test_a_spending_cap_is_named_at_the_first_attempt(home, anthropic):
    codes = [f"{whose}_spend_limit_reached" for whose in ("enforced", "linked_organization")]
    errors = [{"message": "Over.", "details": {"error_code": code}} for code in codes]
    codes += ["project_spend_limit_exceeded", "credit_balance_exhausted"]
    errors += [{"message": "Over.", "code": code} for code in codes[2:]]
    steps = [Reply({"error": error}, 429) for error in errors]
    steps += [sse({"type": "error", "error": error}) for error in errors]
    for code, error in zip(codes * 2, ask_each(home, anthropic, steps), strict=True):
        assert (
            error["kind"] == "rejected"
            and f"Over. A spending cap is reached ({code})" in error["text"]
        )
    capped = Reply({"error": {"details": {"error_code": "contract_spend_limit_reached"}}}, 429)
    look = Turn("", "blob.from_bytes(b'pixels', 'image/png')")
    assert "contract_spend" in chat(home, anthropic, look, capped, "unasked").error["message"]


def test_errors_are_read_in_each_servers_form(home, openai):
    def google(status, message, **detail):
        return Reply([{"error": {"message": message, "details": [{}, detail]}}], status)

    steps = [
        google(429, "Slow down.", retryDelay="0.04s"),
        google(429, "Come back tomorrow.", retryDelay="4000s"),
        google(400, "API key not valid.", reason="API_KEY_INVALID"),
        Reply({"object": "error", "message": "No such model."}, 404),
        Reply({"detail": [{"msg": "Field required"}]}, 422),
        sse(chunk(content="a"), {"error": {"type": "invalid_request_error", "message": "Bad."}}),
        {"choices": [{"error": {"code": "403", "message": "Flagged."}}]},
        Reply('error: {"code": 400, "message": "No slot."}\n\ndata: [DONE]\n\n'),
    ]
    errors = ask_each(home, openai, steps, times=7)
    assert [error["text"].partition(" answered ")[2].split(".")[0] for error in errors] == [
        "429: Come back tomorrow",
        "400: API key not valid",
        "404: No such model",
        "422: Field required",
        "400: Bad",
        "403: Flagged",
        "400: No slot",
    ]
    assert "wait of 4000 s" in errors[0]["text"] and errors[1]["kind"] == "auth"
    assert [record["input"]["seconds"] for record in home.effects("sleep")] == [0.04]


def test_a_whole_stream_is_read_whatever_was_asked_for(home, provider):
    turn = Turn("Café.", "1", "2")
    events, body = list(provider.events(turn)), provider.body(turn)
    lines = "\n".join(map(json.dumps, events))
    steps = [
        sse(*events),
        sse(*events, gap="\n"),
        sse("ping", *events, "[DONE]", gap="\r\n\r\n", kind="application/json"),
        sse(*events, kind="application/octet-stream"),
        sse(*(json.dumps(it, indent=1).replace("\n", "\ndata: ") for it in events)),
        sse(body, "[DONE]"),
        Reply(lines, headers={"Content-Type": "application/x-ndjson"}),
        Reply(events),
        Reply([body]),
        Reply(f"\ufeff: working\n\n: working\n\n{json.dumps(body)}"),
    ]
    for reply in ask_each(home, provider, steps):
        assert (reply["text"], reply["stop"], reply["usage"]["out"]) == ("Café.", "tool_calls", 100)
        assert [it["arguments"] for it in reply["tool_calls"]] == [{"code": "1"}, {"code": "2"}]
    costs = [record["meta"]["usage"]["costUsd"] for record in home.effects("http.post")]
    assert costs[0] and set(costs) == {costs[0]}


def test_all_of_a_completion_is_read_however_it_is_laid_out(home, openai):
    one, two = '{"code": "1"}', '{"code": "2"}'
    both = [call(one, id="a"), call(two, id="b")]
    hi, end = chunk(content="Hi"), chunk("stop")
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}

    def pieces(*calls):
        return sse(hi, *(chunk(tool_calls=it) for it in calls), end)

    pairs = [
        whole(content=[thought, {"type": "text", "text": "H"}, "i"], tool_calls=both),
        whole(content="Hi", tool_calls=[call({"code": "1"}), call(json.dumps(two))]),
        whole(content="Hi", tool_calls=[it["function"] for it in both]),
        {"choices": whole(content="Hi")["choices"] + whole(tool_calls=both)["choices"]},
        {"data": whole(None, content="Hi", tool_calls=both)},
        sse(hi, chunk(tool_calls=both), "[DONE]"),
        sse(chunk(content=[thought]), chunk(content="H"), chunk(content="i", tool_calls=both), end),
        sse(hi, whole(content="Hi", tool_calls=both)),
        sse(hi, end, {"choices": [{"index": 1, "delta": {"tool_calls": both}}]}),
        pieces([call(one)], [call(two)]),
        pieces([call(one, index=0, id="a")], [call(two, index=0, id="a")]),
        pieces(call("{}", index=0), call(one, None, index=0), call(two, index=1)),
        pieces([call(one[:5], id="a")], [call(two, id="b")], [call(one[5:], None, id="a")]),
        pieces([call("", "py", index=0, id="x")], [call(one, "thon", index=0)], both[1:]),
        pieces([call(one[:5], id="x")], [call(one[5:], "", id="y")], both[1:], both[1:]),
    ]
    singles = [
        whole("function_call", content="Hi", function_call=both[0]["function"]),
        whole(content={"type": "text", "text": "Hi"}, tool_calls=both[0]),
        sse(hi, *(chunk(function_call=call(it)["function"]) for it in (one[:5], one[5:])), end),
    ]
    read = [
        (reply["text"], [(it["name"], it["arguments"]) for it in reply.get("tool_calls", ())])
        for reply in ask_each(home, openai, pairs + singles)
    ]
    calls = [("python", {"code": "1"}), ("python", {"code": "2"})]
    assert read == [("Hi", calls)] * len(pairs) + [("Hi", calls[:1])] * len(singles)


def test_alternatives_stay_apart_and_unseen_reasoning_is_counted(home, openai):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 5110}
    body = {"choices": whole(content="A")["choices"] + whole(content="B")["choices"]}
    (reply,) = ask_each(home, openai, [body | {"usage": usage}], options={"n": 2})
    assert (reply["text"], reply["usage"]["out"]) == ("A", 5010)
    assert reply.keys() == {"text", "tool_calls", "stop", "usage", "model", "message"}
