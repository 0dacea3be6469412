"""Holds of each kind as release 0.2.0 stored them, with the title that it gave each."""

import json
from pathlib import Path

import msgspec
import pytest

from anyconsole.views.cards import describe_hold
from anyruntime.call import Call
from anyruntime.client.inspection import offline_environment
from anyruntime.effects import find_effect
from anyruntime.model.earlier_facts import with_typed_facts
from anyruntime.model.holds import Hold, Question
from anyruntime.model.titles import title_of

STORED = (Path(__file__).parent / "releases/0.2.0/holds.json").read_text(encoding="utf-8")
TITLES = [each["title"] for each in json.loads(STORED)]


@pytest.mark.parametrize("title", TITLES)
def test_it_keeps_its_title_its_binding_and_what_its_card_is_about(home, title):
    home.write("a.txt", "one\n").chmod(0o644)
    home.write("b.txt", "two\n")
    stored = json.loads(STORED.replace("/example", str(home.workspace)))[TITLES.index(title)]
    question = msgspec.convert(with_typed_facts(stored["question"]), Question)
    call = Call(find_effect(question.effect), question.input, "1")
    then, now = question.facts, call.describe(offline_environment(home.places))
    assert title_of(then, question.input).text == title
    assert type(then.subject) is type(now.subject) and then.diff == now.diff
    assert then.binding.paths == now.binding.paths and then.binding.account == now.binding.account
    assert describe_hold(Hold("hold_1", "run_1", "1", 0, question)).lines
