"""What the sandbox gets for an environment and a `.env` file: no secret, and all else."""

import pytest

from anyruntime.auth.scrub import Scrubber
from anyruntime.auth.stand_ins import stand_ins_in
from anyruntime.auth.variables import SandboxSecrets
from anyruntime.config import UserConfig

RANDOM = "q7Zp2LxV9mKd4TnB8wRc1YhF6sJg3AeU"


def hiding(*allowed):
    scrubber = Scrubber()
    return scrubber, SandboxSecrets(scrubber, UserConfig(), allowed)


@pytest.mark.parametrize(
    ("name", "before", "secret", "after"),
    [
        ("ANTHROPIC_API_KEY", "", f"sk-ant-api03-{RANDOM}", ""),
        ("STRIPE_SECRET_KEY", "", "sk_live_abc123abc123", ""),
        ("PGPASSWORD", "", "swordfish", ""),
        ("npm_config__authToken", "", "0123456789abcdef", ""),
        ("AWS_SECRET_ACCESS_KEY", "", "wJal/K7MDENG/bPxRfiCY", ""),
        ("DEPLOY", "", f"ghp_{RANDOM}", ""),
        ("INNOCENT", "", RANDOM, ""),
        ("DATABASE_URL", "postgres://hunter22:", "hunter22", "@db/hunter22"),
        ("REMOTE", "https://", f"ghp_{RANDOM}", "@github.com/a/b"),
        ("FEED", "https://example.com/?a=1&api_key=", "abc123abc", "&b=2"),
        ("HOOK", "https://hooks.slack.com/services/T0/B0/", RANDOM, ""),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer ", RANDOM, ",a=b"),
        ("PEM", "", "-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----", ""),
    ],
)
def test_a_secret_becomes_a_stand_in(name, before, secret, after):
    scrubber, secrets = hiding()
    given = secrets.variables({name: before + secret + after})[name]
    (stand_in,) = stand_ins_in(given)
    assert given.startswith(before) and given.endswith(f"{stand_in}{after}")
    assert secret not in given.removeprefix(before).removesuffix(after)
    assert (scrubber.behind(stand_in), secrets.hidden) == (secret, {name})


@pytest.mark.parametrize("start", ["sk-", "sk-ant-api03-", "sk-proj-", "ghp_", "hf_", "xoxb-"])
def test_a_stand_in_keeps_the_start_that_libraries_check(start):
    given = hiding()[1].variables({"SOME_TOKEN": start + RANDOM})["SOME_TOKEN"]
    assert given.startswith(f"{start}anyconsole_key__")


def test_other_variables_just_pass():
    variables = {
        "PATH": "/usr/bin:/opt/sk-tools-0123456789abcdef/bin",
        "PWD": "/home/me/My Files (old)",
        "OLDPWD": "/",
        "OPENAI_API_KEY": "ollama",
        "GITHUB_TOKEN": "",
        "LLM_API_KEY": "not-needed",
        "MAX_TOKENS": "200000",
        "TOKENIZERS_PARALLELISM": "false",
        "SSH_AUTH_SOCK": "/run/agent.1",
        "GOOGLE_APPLICATION_CREDENTIALS": "/home/me/key.json",
        "TOKEN_URL": "https://example.com/token",
        "GIT_AUTHOR_NAME": "A. Person",
        "GITHUB_SHA": "0123456789abcdef0123456789abcdef01234567",
        "SHEET_ID": RANDOM,
        "MODEL": "meta-llama/Meta-Llama-3-70B-Instruct-Turbo",
        "DATABASE_URL": "postgres://postgres:postgres@localhost/app",
        "LATIN": "caf\udce9",
    }
    assert hiding()[1].variables(variables) == variables


def test_a_lent_variable_is_real_unless_a_credential_names_it():
    real = {"STRIPE_KEY": RANDOM, "GITHUB_TOKEN": "gh-0123456789", "COPY": "is gh-0123456789"}
    given = hiding("STRIPE_KEY", "GITHUB_TOKEN")[1].variables(real)
    assert given["STRIPE_KEY"] == RANDOM
    assert given["COPY"] == f"is {given['GITHUB_TOKEN']}" and "0123456789" not in given["COPY"]


def test_a_key_in_the_keyring_gets_its_variable():
    given = hiding()[1].variables({}, ["llm.key.openai", "local.key.other"])
    assert given == {"OPENAI_API_KEY": "anyconsole_key__llm.key.openai__"}


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_dotenv_file_differs_only_in_its_secrets(codec):
    text = (
        "\ufeffA_TOKEN={}\r\n\r\n# é\r\nexport DB_PASSWORD = '{}' # mine\r\n# OLD_KEY={}\r\n"
        'PRIVATE_KEY="{}"\r\nDEBUG=1\r\nB_TOKEN=${{A_TOKEN}}\r\nLENT_KEY=lent-0123456789\r\n'
    )
    values = [RANDOM, "two words", "old-0123456789", "line one\nline two"]
    scrubber, secrets = hiding("LENT_KEY")
    given = secrets.dotenv(text.format(*values).encode(codec)).decode(codec)
    assert given == text.format(*stand_ins_in(given))
    assert list(map(scrubber.behind, stand_ins_in(given))) == values


@pytest.mark.parametrize("value", ["ollama", "lm-studio", "sk-no-key-required", "development"])
def test_a_value_that_is_plainly_no_secret_is_left_in_text(value):
    assert Scrubber().including([value]).text(f"run {value} pull") == f"run {value} pull"
