import json

import pytest
from click.testing import CliRunner

from anyconsole.cli.main import cli
from anyruntime.model.errors import UsageError
from tests.support.steps import approve, program


def config(*args):
    return CliRunner().invoke(cli, ["config", *args], catch_exceptions=False)


def test_what_a_person_sets_is_what_a_program_gets(home):
    typed = {
        "tea": "tea",
        "café au lait": "café au lait",
        "007": "007",
        "NaN": "NaN",
        "": "",
        "a\x1b[2J\nb": "a\x1b[2J\nb",
        "-1.5": -1.5,
        "true": True,
        '"true"': "true",
        '"1"': "1",
        "null": None,
        '{"é": [1, "\u202e"]}': {"é": [1, "\u202e"]},
    }
    keys = [f"k{n}" for n in range(len(typed))]
    for key, text in zip(keys, typed, strict=True):
        config("set", key, text)
        shown = config("get", key).stdout
        assert shown.removesuffix("\n").isprintable()
        config("set", key, shown.removesuffix("\n"))
    assert home.value(program("return [config.get(k) for k in K]", K=keys)) == [*typed.values()]
    assert config("get", "k0").stdout == "tea\n"
    assert home.json("config", "get", "k6", "--json") == {
        "key": "k6",
        "value": -1.5,
        "default": False,
    }


def test_tiers_have_defaults_that_a_person_changes_and_gets_back(home):
    body = "return [config.get('llm.tier.' + t) for t in ('classify', 'codegen', 'vision')]"
    tiers = home.value(program(body))
    assert [tier["model"].split("-")[1] for tier in tiers] == ["haiku", "sonnet", "sonnet"]
    assert {(tier["provider"], tier["base_url"], tier["api_key_ref"]) for tier in tiers} == {
        ("anthropic", "https://api.anthropic.com", "llm.key.anthropic")
    }
    config("set", "llm.tier.codegen", '{"model": "mine"}')
    assert home.value(program(body))[1] == {"model": "mine"}
    assert [row["default"] for row in json.loads(config("ls", "--json").stdout)] == [1, 0, 1]
    sources = [line.split()[1] for line in config("ls").stdout.splitlines()[1:]]
    assert sources == ["default", "set", "default"]
    assert "back to its default" in config("rm", "llm.tier.codegen").stderr
    got = config("get", "llm.tier.codegen")
    assert json.loads(got.stdout) == tiers[1] and "default" in got.stderr


def test_an_unset_key_is_told_from_a_secret_by_its_words(home):
    source = """
        def main():
            for key in ("k", "llm.tier.other", "llm.key.anthropic"):
                try:
                    config.get(key)
                except EffectError as error:
                    print(error)
    """
    home.value(source)
    unset, tier, secret = (it["error"] for it in home.effects("config.get"))
    assert unset == {"type": "ConfigError", "message": 'no config value for "k"'}
    assert tier["message"] == 'no config value for "llm.tier.other"'
    assert "no config value" not in secret["message"]


def test_secrets_and_mistakes_are_refused_and_not_repeated(home, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "hunter22-hunter22")
    home.config('[credentials."local.key.shop"]\nhosts = ["shop.invalid"]\nenv = "SHOP_KEY"')
    for args, says in [
        (("set", "llm.key.anthropic", "hunter22", "more"), "anyconsole secret"),
        (("get", "mcp.key.x"), "names a secret"),
        (("rm", "connector.oauth.google"), "anyconsole auth"),
        (("set", "k", '{"key": "hunter22-hunter22"}'), "one of your keys"),
        (("set", "k", "{model: x}"), "starts like JSON"),
        (("set", "k", '{"a": 1, "a": 2}'), "same key twice"),
        (("set", "k", "two", "words"), "in quotes"),
        (("set", " ", "1"), "blank"),
        (("get", "k"), 'no config value for "k"'),
        (("rm", "k"), 'no config value for "k"'),
        (("rm", "llm.tier.vision"), "only its default"),
    ]:
        with pytest.raises(UsageError, match=says) as refusal:
            config(*args)
        assert "hunter22" not in str(refusal.value)
    assert b"hunter22" not in home.stored_bytes()


def test_removing_a_note_hides_no_later_one(home):
    home.value(program("m = use('memory@v1'); m.save('one'); m.save('two')"), approve)
    config("rm", "memory.note.1")
    assert "memory.note.1" not in config("ls").stdout
    assert home.value(program("return use('memory@v1').search()")) == [{"id": 2, "text": "two"}]
