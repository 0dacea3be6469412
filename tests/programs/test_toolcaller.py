import json

import pytest

from anyruntime.store.database import Store
from anyruntime.store.runs import find_run
from tests.support import control
from tests.support.providers import Turn


def spans(home, name, phase="begin"):
    return [r for r in home.records() if r.get("name") == name and r["phase"] == phase]


def said(home):
    return [(r["input"]["role"], r["input"]["text"]) for r in spans(home, "chat.message")]


def answer(home, provider, *steps, decide=None, **settings):
    result = home.execute(provider.script(*steps).plan(home, "do it", **settings), decide)
    assert result.status == "ok", result.error
    return result.value


def meanwhile(home, step, text=None):
    """A step during which the person sends `text`, or else a soft stop."""

    def interrupted(request):
        with Store(home.places) as store:
            run = find_run(store, "last")
            control.send(store, run, text) if text else control.stop(store, run, hard=False)
        return step

    return interrupted


def test_a_task_adapts_to_a_denial_then_replays_offline(home, provider):
    home.write("prices.txt", "tea 3\n")

    def decide(store, hold):
        if hold.question.effect == "fs.write":
            control.deny(store, hold, "edit it, do not overwrite it")
        else:
            control.approve(store, hold)

    value = answer(
        home,
        provider,
        Turn("I will look.", "# Read the prices\ntext = fs.read('prices.txt')\nprint(text)"),
        Turn("", "fs.write('prices.txt', text.upper())"),
        Turn("", "fs.edit('prices.txt', '3', '4')"),
        "Tea is now **4**.",
        decide=decide,
        shell=True,
    )
    assert (home.workspace / "prices.txt").read_text() == "tea 4\n"
    assert "tea 3" in provider.heard(1)
    assert "edit it, do not overwrite it" in provider.heard(2)
    assert "fs.edit prices.txt -> done" in provider.heard(3)
    assert said(home) == [("user", "do it"), ("assistant", "I will look."), ("assistant", value)]
    assert spans(home, "cell")[0]["input"]["preview"] == "Read the prices"
    ends = spans(home, "cell", "end")
    assert [end["ok"] for end in ends] == [True, False, True]
    assert ends[1]["output"]["digest"] == provider.heard(2)
    assert spans(home, "llm.chat", "end")[0]["output"]["usage"]["in"] == 1000
    assert not any(r["parent"] for r in home.records() if r.get("phase") == "begin")

    (home.workspace / "prices.txt").unlink()
    assert home.replay().value == value == "Tea is now **4**."
    home.write("prices.txt", "tea 3\n")
    assert answer(home, provider, shell=True, mock="last") == value
    assert len(provider.requests) == 4


def test_a_chat_parks_resumes_and_forks(home, anthropic):
    anthropic.script(Turn("", "config.set('a', 1)"), "Saved.", "Stored.")
    assert home.execute(anthropic.plan(home, "save")).status == "parked"
    control.approve(home.store, home.pending()[0])
    assert home.resume().value == "Saved."
    assert home.fork(spans(home, "llm.chat")[1]["seq"]).value == "Stored."
    assert anthropic.requests[1] == anthropic.requests[2]


def test_the_model_hears_of_a_caught_denial_and_of_an_edit(home, openai):
    def decide(store, hold):
        if hold.question.input["key"] == "a":
            control.deny(store, hold, "not today")
        else:
            control.approve(store, hold, {"key": "b", "value": "mine"})

    caught = "try:\n  with span('quiet'): config.set('a', 1)\nexcept EffectError: pass"
    answer(home, openai, Turn("", caught, "config.set('b', 1)"), "ok", decide=decide)
    assert "not today" in openai.heard()
    assert "the user edited it to {'key': 'b', 'value': 'mine'}" in openai.heard()


def test_malformed_and_cut_off_calls_are_answered_and_not_run(home, provider):
    bad = [("python", '{"code": "print(1'), ("python", {"code": 5}), ("bash", {"code": "1"})]
    cut_off = Turn("", "print('whole')", "print('half')", cut_off=True)
    assert answer(home, provider, Turn("", *bad), cut_off, "ok") == "ok"
    assert provider.heard(1).count("Not run") == 3
    assert "not a valid JSON object" in provider.heard(1)
    assert "cut off" in provider.heard(2)
    assert [cell["input"]["code"] for cell in spans(home, "cell")] == ["print('whole')"]


def test_cut_off_empty_and_ill_encoded_replies_lead_to_an_answer(home, provider):
    steps = [Turn("One \ud800, ", cut_off=True), Turn(" "), "two."]
    assert answer(home, provider, *steps) == "One ?, two."


@pytest.mark.parametrize(
    ("step", "calls", "says"), [(Turn(""), 4, "try another"), (Turn("", "1"), 6, "--max-turns")]
)
def test_a_model_that_never_answers_is_stopped(home, openai, step, calls, says):
    result = home.execute(openai.script(*[step] * 9).plan(home, "go", {"max_turns": 6}))
    assert says in result.error["message"]
    assert len(openai.requests) == calls


def test_a_digest_is_bounded_and_the_value_stays_whole(home, openai):
    big = "for i in range(300): print('line', i, 'x' * 200)\nlist(range(50000))"
    many = "for i in range(40): config.set('k', i)\nraise ValueError('y' * 50000)"
    home.allow("config.set")
    answer(home, openai, Turn("", big), Turn("", many), Turn("", "len(values.get('c1'))"), "ok")
    assert max(len(openai.heard(1)), len(openai.heard(2))) <= 12_000
    assert all(part in openai.heard(1) for part in ("line 0 ", "line 299", "list[50000 × int]"))
    assert "and 28 more" in openai.heard(2)
    assert openai.heard(3).endswith("50000")


def test_tampering_cells_do_not_break_the_loop(home, openai):
    cells = [
        "use('anyconsole:llm@v1').chat = None; use('anyconsole:llm@v1').deliver = None",
        "http.post = bao.status = mailbox.drain = effects.of = values.get = None",
        "type(http).post = None",
        "import json, re; json.loads = json.dumps = json.JSONEncoder.encode = re.search = None",
        "import sys; sys.modules['digest'].clip = None; vars(sys.modules['toolcaller']).clear()",
        "import builtins; builtins.len = builtins.isinstance = None; 'value'",
        "import sys, io; sys.stdout = io.StringIO(); sys.setrecursionlimit(25)",
        "span('left open').__enter__()",
        "effect('span.end', {'ok': True})",
        "raise SystemExit(3)",
        "raise KeyboardInterrupt",
        "__builtins__.clear()",
        "globals().clear()",
    ]
    steps = [Turn("", cell) for cell in cells]
    assert answer(home, openai, *steps, Turn("", "print(http.get.__name__)"), "ok") == "ok"
    assert openai.heard().endswith("printed:\nget")
    assert not any(begin["parent"] for begin in spans(home, "llm.chat"))


def sized(step, most=None, refusal=None):
    """A step that counts the request's tokens, and refuses more than `most`."""

    def counted(request):
        step.tokens = (len(json.dumps(request)) // 4, 10)
        return refusal if most and step.tokens[0] > most else step

    return counted


def test_the_history_is_cut_seldom_and_stays_well_formed(home, provider):
    steps = [Turn("thinking " * 60, "print('x' * 1200)", f"{n}") for n in range(30)]
    answer(home, provider, *map(sized, steps), "ok", args={"context": 8000})
    assert max(step.tokens[0] for step in steps) <= 8000
    lengths = [len(json.dumps(request)) for request in provider.requests]
    assert 1 <= sum(lengths[n + 1] < lengths[n] for n in range(30)) <= 6
    last = json.dumps(provider.requests[-1])
    assert "do it" in last and "Earlier steps were removed" in last


def test_an_overflow_shortens_the_history_and_goes_on(home, provider):
    overflow = provider.failure(400, "This model's maximum context length is 5000 tokens")
    steps = [Turn("", "print('x' * 9000)")] * 3 + [sized(Turn("ok"), 5000, overflow)] * 3
    assert answer(home, provider, *steps) == "ok"
    assert ("notice", "The context overflowed; shortened the history.") in said(home)

    provider.steps[:] = [overflow] * 9
    assert "maximum context" in home.execute(provider.plan(home, "x" * 9000)).error["message"]
    assert len(provider.steps) == 8


def test_an_image_is_shown_and_withdrawn_if_the_model_cannot_see(home, openai):
    look = Turn("", "blob.from_bytes(b'pixels', 'image/png')")
    assert answer(home, openai, look, openai.failure(400, "no vision"), "ok") == "ok"
    assert ["image_url" in str(sent) for sent in openai.requests] == [False, True, False]


def test_a_message_steers_before_the_next_cell_runs(home, provider):
    answer(home, provider, meanwhile(home, Turn("", "print('old plan')"), "use B"), "ok")
    assert provider.heard() == "Not run: the user interrupted.\nuse B"
    assert spans(home, "cell") == []


@pytest.mark.long
def test_an_interactive_chat_waits_survives_a_stop_and_an_error_and_ends(home, anthropic):
    anthropic.script(meanwhile(home, Turn("", "1")), meanwhile(home, anthropic.failure(401)))
    anthropic.script("Here.")
    assert home.execute(anthropic.plan(home, args={"interactive": True})).status == "parked"
    for text in ("first", "second", "third"):
        assert home.effects("bao.status")[-1]["input"]["line"] == "Waiting for your message"
        control.send(home.store, home.find(), text)
        assert home.resume().status == "parked"
    control.stop(home.store, home.find(), hard=False)
    assert home.resume().value == "Here."
    roles = ["user", "notice", "user", "notice", "user", "assistant"]
    assert [role for role, _ in said(home)] == roles
    assert sum(bool(r["input"]) for r in home.effects("mailbox.drain")) == 4
    assert home.replay().value == "Here."


def test_the_trace_explains_this_run_and_a_past_one(home, openai):
    home.allow("config.set")
    answer(home, openai, Turn("", "# Because of the invoice\nconfig.set('paid', True)"), "Paid.")
    past = home.find().id
    why = f"""
        assert {past!r} in [run['id'] for run in effects.runs(limit=10)]
        cell = [row for row in effects.of(all=True, run={past!r}) if row.get('name') == 'cell'][0]
        print(effects.get(effects.of(span=cell['span'], run={past!r})[0]['seq'], run={past!r}))
        print([row.get('name') for row in effects.of(all=True)])
    """.replace("        ", "")
    answer(home, openai, Turn("", why), "Because.")
    assert "'key': 'paid'" in openai.heard() and "llm.chat" in openai.heard()


def test_the_prompt_offers_only_what_the_run_has(home, anthropic):
    answer(home, anthropic, "ok", shell=True)
    answer(home, anthropic, Turn("", "1"), "ok", grants=["llm.chat", "module.resolve"])
    full, narrow = (request["system"][0]["text"] for request in anthropic.requests[:2])
    assert "fs.edit" in full and "- github:" in full
    assert "fs.edit" not in narrow and "github" not in narrow


def test_the_prompt_names_the_any_client_once_its_server_is_set(home, anthropic, server):
    answer(home, anthropic, "ok")
    home.config(f'[any]\nbase_url = "{server.url}"')
    answer(home, anthropic, "ok")
    without, told = (request["system"][0]["text"] for request in anthropic.requests)
    assert "any@v1" in told and "any@v1" not in without


def test_a_note_is_one_small_write_and_outlasts_its_run(home):
    def call(expression):
        source = f"def main(): m = use('memory@v1'); return {expression}"
        return home.value(source, control.approve)

    texts = ["Café opens at 9", "Ann likes tea", "Ann likes tea"]
    assert call(f"[m.save(text) for text in {texts}]") == [1, 2, 2]
    assert [hold.question.input["value"] for hold in home.person.asked][1:] == ["Ann likes tea"]
    assert call("m.search('CAFÉ hours')") == [{"id": 1, "text": "Café opens at 9"}]
    assert call("[m.forget(1), m.forget(7), m.search()]")[2] == [{"id": 2, "text": "Ann likes tea"}]
    assert call("[m.save('new'), len(m.search())]") == [1, 2]
    assert "2,000" in home.run("use('memory@v1').save('x' * 2001)").error["message"]
