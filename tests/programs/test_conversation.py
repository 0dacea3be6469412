import json
import random

import pytest
from openai.types import responses

from anyruntime.client.conversation import Utterance, conversation
from tests.support.providers import Turn


def mutated(value, dice):
    if dice.random() < 0.04:
        return dice.choice([None, 5, "text", [], {}, [[None]], {"type": []}, True])
    if isinstance(value, dict):
        return {key: mutated(item, dice) for key, item in value.items()}
    return [mutated(item, dice) for item in value] if isinstance(value, list) else value


def test_a_record_is_read_with_its_new_messages_apart_whatever_its_shape(home, provider):
    provider.script(Turn("Adding.", "1 + 1"), provider.failure(400, "no"))
    home.execute(provider.plan(home, "add"))
    first, second = records = home.effects("http.post")
    assert conversation(first).new == [Utterance("user", "add")]
    reply, new, (system, *history) = conversation(second)
    assert reply == [Utterance("error", "no")]
    assert new == [Utterance("tool", "cell c1: ok\nvalue:\n2")]
    assert (system.role, history) == (
        "system",
        [Utterance("user", "add"), *conversation(first).reply],
    )
    assert conversation(home.effects("bao.status")[0]) is None

    dice, turn = random.Random(1), Turn("Hi", "1")
    for _ in range(500):
        documents = dice.choice([[provider.body(turn)], list(provider.events(turn))])
        body = "".join(f"data: {json.dumps(mutated(d, dice))}\n\n" for d in documents)
        record = mutated(dice.choice(records) | {"output": {"body": body}}, dice)
        for messages in conversation(record) or ():
            assert all(type(m.role) is type(m.text) is str for m in messages)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_call_in_the_responses_format_is_read_too(is_streamed):
    said = responses.ResponseOutputText(type="output_text", text="It is 2.", annotations=[])
    answer = responses.ResponseOutputMessage(
        id="m", type="message", role="assistant", status="completed", content=[said]
    )
    asked = responses.ResponseFunctionToolCall(
        type="function_call", call_id="c", name="add", arguments='{"a": 1}'
    ).model_dump()
    thought = responses.ResponseReasoningItem(
        id="r", type="reasoning", summary=[{"type": "summary_text", "text": "Easy."}]
    )
    output = [thought.model_dump(), answer.model_dump()]
    events = ({"type": "response.output_item.done", "item": item} for item in output)
    stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    result = {"type": "function_call_output", "call_id": "c", "output": "2"}
    body = {
        "instructions": "Be brief.",
        "input": [{"role": "user", "content": "Add."}, asked, result],
    }
    record = {
        "meta": {"capability": "llm.chat"},
        "input": {"url": "https://model.invalid/v1/responses", "json": body},
        "output": {"body": stream if is_streamed else json.dumps({"output": output})},
    }
    call = Utterance("assistant", 'add({"a": 1})', code=True)
    assert conversation(record) == (
        [Utterance("thinking", "Easy."), Utterance("assistant", "It is 2.")],
        [Utterance("tool", "2")],
        [Utterance("system", "Be brief."), Utterance("user", "Add."), call],
    )
    body["input"] = "Hello"
    assert conversation(record).new == [Utterance("user", "Hello")]
    dice = random.Random(1)
    for _ in range(200):
        reply = {"body": json.dumps({"output": mutated([*output, asked], dice)})}
        for messages in conversation(mutated(record | {"output": reply}, dice)) or ():
            assert all(type(m.role) is type(m.text) is str for m in messages)
