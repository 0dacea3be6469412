import json

import pytest
from click.testing import CliRunner

from anyconsole.cli import chat
from anyruntime.client.models import DEFAULT_MODELS
from anyruntime.effects.http.usage import usage_of
from anyruntime.model.errors import UsageError

KEY = "sk-canary-0123456789"


@pytest.fixture
def planned(home, monkeypatch):
    """The args that a command line would start the agent with. Nothing is launched."""
    plans = []
    monkeypatch.setattr(chat, "launch", lambda places, plan, *rest: plans.append(plan))

    def args_of(*words):
        CliRunner().invoke(chat.chat_command, words, catch_exceptions=False)
        return plans.pop().options.args

    return args_of


@pytest.mark.long
def test_a_headless_chat_answers_without_leaking_the_key_and_remembers(home, provider, server):
    for impostor in ("anyconsole:toolcaller@v1", "toolcaller@v1.py", "llm@v1.py", "history.py"):
        home.write(impostor, "raise SystemExit('impostor')")
    env = {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}
    provider.script("Hello.", provider.failure(401, "bad key"))
    done = home.cli("chat", "greet", *provider.flags, env=env)
    assert (json.loads(done.stdout)["value"], home.find().title) == ("Hello.", "greet")
    assert KEY not in str(server.hits[0].headers)

    home.config(f'[credentials."llm.key.{provider.name}"]\nhosts = ["{server.host}"]')
    done = home.cli("chat", "again", env=env)
    assert done.returncode == 1 and f"secret set llm.key.{provider.name}" in done.stderr
    header, value = ("x-api-key", KEY)
    if provider.name == "openai":
        header, value = ("authorization", f"Bearer {KEY}")
    assert server.hits[1].headers[header] == value
    assert KEY.encode() not in home.stored_bytes()


def test_the_default_comes_from_a_key_and_then_stays(home, planned, monkeypatch):
    done = home.cli("chat", "hi")
    assert done.returncode == 2 and "\n  Use Ollama" in done.stderr
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert planned("hi") == {"model": "openai:gpt-5.5", "task": "hi", "interactive": False}
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    assert planned("hi")["model"] == "openai:gpt-5.5"
    planned("hi", "--model", "ollama:qwen3:8b")
    assert planned("hi")["model"] == "ollama:qwen3:8b"


def test_the_default_models_are_priced_and_known_to_the_sdks():
    from anthropic.types import Model
    from openai.types import ChatModel

    assert repr(DEFAULT_MODELS["anthropic"]) in str(Model)
    assert repr(DEFAULT_MODELS["openai"]) in str(ChatModel)
    body = json.dumps({"usage": {"prompt_tokens": 5, "completion_tokens": 5}})
    hosts = ["api.anthropic.com", "api.openai.com", "openrouter.ai"]
    for host, model in zip(hosts, DEFAULT_MODELS.values(), strict=True):
        assert usage_of(f"https://{host}/", {"model": model}, body)["costUsd"] > 0


def test_a_remote_server_works_once_the_advice_is_followed(home, planned, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    words = ("hi", "--model", "openai:big", "--base-url", "https://llm.example/v1/chat/completions")
    with pytest.raises(UsageError, match="origins") as refusal:
        planned(*words)
    home.config(str(refusal.value).partition("\n\n")[2])
    args = planned(*words)
    assert (args["credential"], args["base_url"]) == ("llm.key.custom", "https://llm.example/v1")


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["hi", "--model", "gpt-4o"], "PROVIDER:NAME"),
        (["hi", "--model", "ollama"], "PROVIDER:NAME"),
        (["hi", "--model", "compatible:x"], "needs --base-url"),
        (["hi", "--base-url", "http://127.0.0.1:1"], "needs --model"),
        (["hi", "--model", "ollama:x", "--base-url", "localhost:1"], "bad URL"),
        (["hi", "--model", "ollama:x", "--base-url", "http://a:b@127.0.0.1:1"], "no password"),
        ([" ", "--model", "ollama:x"], "needs a task"),
    ],
)
def test_bad_usage_is_explained_and_not_remembered(planned, words, says):
    with pytest.raises(UsageError, match=says):
        planned(*words)
    with pytest.raises(UsageError, match="no model is set up"):
        planned("hi")


@pytest.mark.long
def test_a_parked_chat_shows_its_reply_and_a_failed_one_no_traceback(home, anthropic):
    anthropic.script("First.", anthropic.failure(429), "Second.", anthropic.failure(401, "bad key"))
    home.execute(anthropic.plan(home, "hi", args={"interactive": True}))
    home.cli("send", "last", "more")
    told = home.cli("resume", "last").stderr
    assert "Trying again" in told and "Second." in told
    told = home.cli("chat", "hi", *anthropic.flags).stderr
    assert "bad key" in told and "Traceback" not in told
