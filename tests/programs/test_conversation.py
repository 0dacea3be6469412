import json
import random

from anyruntime.client.conversation import Message, conversation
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
    assert conversation(first).new == [Message("user", "add")]
    reply, new, (system, *history) = conversation(second)
    assert reply == [Message("error", "no")]
    assert new == [Message("tool", "cell c1: ok\nvalue:\n2")]
    assert (system.role, history) == (
        "system",
        [Message("user", "add"), *conversation(first).reply],
    )
    assert conversation(home.effects("bao.status")[0]) is None

    dice, turn = random.Random(1), Turn("Hi", "1")
    for _ in range(500):
        documents = dice.choice([[provider.body(turn)], list(provider.events(turn))])
        body = "".join(f"data: {json.dumps(mutated(d, dice))}\n\n" for d in documents)
        record = mutated(dice.choice(records) | {"output": {"body": body}}, dice)
        for messages in conversation(record) or ():
            assert all(type(m.role) is type(m.text) is str for m in messages)
